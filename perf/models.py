"""The files that whole models are loaded from.

The harness makes them beforehand, so that making them counts in no library's peak memory.
"""

from pathlib import Path
from typing import Any

import numpy as np

import resnet50_data as resnet50

from .libraries import UnsupportedError

_FOLDER = Path(__file__).parents[1] / "build" / "perf"
RESNET50_ARRAYS, RESNET50_ONNX = _FOLDER / "resnet50.npz", _FOLDER / "resnet50.onnx"


def resnet50_weights(layer: resnet50.Layer) -> tuple[resnet50.Floats, resnet50.Floats]:
    """One layer's weights and bias, read from the file."""
    with np.load(RESNET50_ARRAYS) as arrays:
        return arrays[f"{layer.name}.weight"], arrays[f"{layer.name}.bias"]


def minilm_onnx() -> Path:
    """MiniLM as exported for ONNX Runtime, from the hub."""
    try:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    except Exception as error:  # the hub's client has many ways to say that it is out of reach
        raise UnsupportedError(f"cannot download MiniLM: {error}") from None


def write_resnet50() -> None:
    """Write ResNet-50 with seeded weights and batch norm folded, as arrays and as ONNX."""
    if RESNET50_ONNX.exists() and RESNET50_ARRAYS.exists():
        return
    from onnx import TensorProto, helper, numpy_helper

    nodes: list[Any] = []
    arrays: dict[str, resnet50.Floats] = {}

    def node(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"t{len(nodes)}"], **attributes))
        return f"t{len(nodes) - 1}"

    def parameters(layer: resnet50.Layer) -> list[str]:
        names = [f"{layer.name}.weight", f"{layer.name}.bias"]
        arrays.update(zip(names, resnet50.seeded_weights(layer), strict=True))
        return names

    def conv(layer: resnet50.Layer, x: str) -> str:
        window = {"strides": [layer.stride] * 2, "pads": [layer.dims[-1] // 2] * 4}
        return node("Conv", x, *parameters(layer), **window)

    x = node("Relu", conv(resnet50.STEM, "src"))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for reduce, spatial, expand, shortcut in resnet50.bottlenecks():
        y = conv(expand, node("Relu", conv(spatial, node("Relu", conv(reduce, x)))))
        x = node("Relu", node("Add", y, conv(shortcut, x) if shortcut else x))
    x = node("Flatten", node("GlobalAveragePool", x))
    x = node("Gemm", x, *parameters(resnet50.CLASSIFIER), transB=1)
    graph = helper.make_graph(
        nodes,
        "resnet50",
        [helper.make_tensor_value_info("src", TensorProto.FLOAT, (1, 3, 224, 224))],
        [helper.make_tensor_value_info(x, TensorProto.FLOAT, (1, 1000))],
        [numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    _FOLDER.mkdir(parents=True, exist_ok=True)
    np.savez(RESNET50_ARRAYS, allow_pickle=False, **arrays)
    partial = RESNET50_ONNX.with_suffix(".partial")
    partial.write_bytes(serialize(graph))
    partial.replace(RESNET50_ONNX)


def serialize(graph: Any) -> bytes:
    """An ONNX model of a graph, in a version that every peer reads."""
    from onnx import helper

    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())
