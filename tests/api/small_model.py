"""A small ONNX file for the tests of its doors: y = relu(x * gain), and each row's sum."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def small_model(x="x", y="y", node="scale"):
    def floats(name, shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    nodes = [
        helper.make_node("Mul", [x, "gain"], ["scaled"], node),
        helper.make_node("Relu", ["scaled"], [y], "clip"),
        helper.make_node("ReduceSum", [y, "axes"], ["sums"], "add", keepdims=0),
    ]
    constants = {"gain": np.float32([1, 2, 3]), "axes": np.int64([1])}
    graph = helper.make_graph(
        nodes,
        "small",
        [floats(x, ["rows", 3]), floats("gain", [3])],
        [floats(y, ["rows", 3]), floats("sums", [None])],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8, producer_name="tests")
    helper.set_model_props(model, {"labels": "a b c"})
    return model.SerializeToString()
