"""Builds small ONNX models, and evaluates them independently in float64."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator


def f32(*rows):
    return np.array(rows, np.float32)


def declared(name, dtype=np.float32, dims=None):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), dims
    )


class Builder:
    """`g.Add(x, 1.0)` adds a node, and returns its output's name. `feeds` has the inputs.

    A Python float is an f32 constant, and a Python int an s64 one.
    """

    def __init__(self, opset=21, seed=0, prefix="v"):
        self.opset, self.rng, self.prefix = opset, np.random.default_rng(seed), prefix
        self.nodes, self.inputs, self.constants, self.feeds = [], [], [], {}

    def input(self, array, dims=None):
        name = f"{self.prefix}_in{len(self.inputs)}"
        self.feeds[name] = array = np.asarray(array)
        self.inputs.append(declared(name, array.dtype, array.shape if dims is None else dims))
        return name

    def normal(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def constant(self, value):
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.float32)
        name = f"{self.prefix}_c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def __getattr__(self, op_type):
        def add(*inputs, outputs=1, **attrs):
            names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            name = f"{self.prefix}{len(self.nodes)}"
            results = [name] + [f"{name}_{index}" for index in range(1, outputs)]
            self.nodes.append(helper.make_node(op_type, names, results, name, **attrs))
            return name if outputs == 1 else results

        return add

    def graph(self, *outputs):
        infos = [
            helper.make_empty_tensor_value_info(o) if isinstance(o, str) else o for o in outputs
        ]
        return helper.make_graph(self.nodes, self.prefix, self.inputs, infos, self.constants)

    def model(self, *outputs):
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(each, 1) for each in {n.domain for n in self.nodes} - {""}]
        return helper.make_model(self.graph(*outputs), opset_imports=opsets, ir_version=10)


def _widened(array):
    return array.astype(np.float64) if array.dtype == np.float32 else array


def in_float64(model, feeds):
    """What `onnx.reference` gives when every f32 input and initializer is widened."""
    wide = onnx.ModelProto.FromString(model.SerializeToString())
    for tensor in wide.graph.initializer:
        tensor.CopyFrom(
            numpy_helper.from_array(_widened(numpy_helper.to_array(tensor)), tensor.name)
        )
    for attribute in (a for node in wide.graph.node for a in node.attribute):
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
            attribute.i = TensorProto.DOUBLE
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(wide).run(None, {k: _widened(v) for k, v in feeds.items()})


def assert_close(actual, expected, tolerance=1e-4):
    """Each result, to within `tolerance` of its largest finite element, or of 1."""
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        if theirs.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, theirs, strict=True)
        else:
            ours, theirs = ours.astype(float), theirs.astype(float)
            largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * largest)
