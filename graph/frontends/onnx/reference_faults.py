"""The nodes to which `onnx.reference` would give a wrong answer with no error. They are refused."""

from collections.abc import Mapping
from typing import Any

from primdnn.graph.frontends.onnx.source import SourceNode

_USUAL_ACTIVATIONS = {
    "LSTM": ("sigmoid", "tanh", "tanh"),
    "GRU": ("sigmoid", "tanh"),
    "RNN": ("tanh",),
}

_RIGHT_SINCE = {"BatchNormalization": 14, "Resize": 11, "RoiAlign": 16}


def fault_of_reference(node: SourceNode, opset: int, feeds: Mapping[str, Any]) -> str | None:
    """What the reference gets wrong about this node with these inputs, if anything."""
    attrs, inputs = node.attrs, [feeds.get(name) for name in node.inputs]
    if node.domain or not inputs or inputs[0] is None:
        return None
    if usual := _USUAL_ACTIVATIONS.get(node.op_type):
        named = tuple([name.lower() for name in attrs.get("activations", ())])
        if named not in ((), usual, usual * 2) or "clip" in attrs or attrs.get("input_forget"):
            return "ignores activations, clip and input_forget"
        lengths, steps = [*inputs[4:], None][0], inputs[0].shape[attrs.get("layout", 0)]
        if lengths is not None and (lengths != steps).any():
            return "ignores sequence_lens"
    if node.op_type in ("Softmax", "LogSoftmax", "Hardmax") and opset < 13:
        is_last = attrs.get("axis", 1) in (-1, inputs[0].ndim - 1)
        return None if is_last else "has only the meaning of opset 13"
    if opset < _RIGHT_SINCE.get(node.op_type, 0):
        return f"has only the meaning of opset {_RIGHT_SINCE[node.op_type]}"
    if node.op_type == "MaxPool":
        is_dense = max((1, *attrs.get("strides", ()), *attrs.get("dilations", ()))) == 1
        if is_dense and len(node.outputs) > 1:
            return "gives wrong indices"
        if attrs.get("auto_pad") == "SAME_LOWER" or (
            is_dense and len({*attrs.get("pads", ())}) > 1
        ):
            return "misplaces the padding"
    if node.op_type == "AveragePool" and attrs.get("ceil_mode") and attrs.get("count_include_pad"):
        return None if "pads" in attrs else "counts a window's overhang as padding"
    return None
