"""Moves a constant scale or shift for each channel, such as a batch norm, into the layer before."""

import numpy as np

from primdnn.engine.tensor.data_type import F32
from primdnn.graph import ops
from primdnn.graph.ir import Node, Value
from primdnn.graph.passes.rewriting import Match, rewrite

_LAYERS = ("convolution", "deconvolution", "matmul")


def _by_channel(operand: Value, result: Value, axis: int) -> Value | None:
    """A finite constant as one number for each channel, if it varies along no other axis."""
    array, channels = operand.array, result.dims[axis]
    if array is None or operand.dtype is not F32 or not isinstance(channels, int):
        return None
    dims = (1,) * (result.rank - operand.rank) + array.shape
    if len(dims) != result.rank or array.size != dims[axis] or not np.isfinite(array).all():
        return None
    return ops.constant(operand.graph, np.broadcast_to(array.reshape(-1), channels).copy())


def _scaled_weights(layer: Node, factors: Value, algorithm: str) -> Value:
    w = layer.inputs["weights"]
    if layer.kind == "matmul":
        return ops.binary(w, factors, algorithm)
    if layer.kind == "convolution":
        return ops.binary(w, ops.along_axis(factors, 0, w.rank), algorithm)
    groups = layer.attrs["groups"]
    grouped = ops.reshape(w, (groups, -1, *w.dims[1:]))
    factors = ops.reshape(factors, (groups, 1, -1) + (1,) * (w.rank - 2))
    return ops.reshape(ops.binary(grouped, factors, algorithm), w.dims)


def _is_constant(value: Value, depth: int = 8) -> bool:
    """Whether it is, or will be once the arithmetic that this pass adds is folded."""
    node = value.node
    if node.kind in ("binary", "view_reshape") and depth:
        return all(_is_constant(each, depth - 1) for each in node.inputs.values())
    return node.kind == "constant"


@rewrite("binary")
def scale_or_shift_into_layer(match: Match, node: Node) -> Value | None:
    """A shift joins any layer's bias. A scale needs constant f32 weights of its own."""
    algorithm, result = node.attrs["algorithm"], node.result
    if algorithm not in ("add", "sub", "mul", "div") or result.dtype is not F32:
        return None
    for x, operand in match.operands(result, algorithm):
        if x.node.kind not in _LAYERS or not x.node.is_plain or x.dims != result.dims:
            continue
        layer = match.take(x)
        vector = _by_channel(operand, x, -1 if layer.kind == "matmul" else 1)
        w, bias = layer.inputs["weights"], layer.inputs.get("bias")
        if vector is None or (bias and not (bias.dtype is F32 and _is_constant(bias))):
            continue
        if algorithm in ("add", "sub"):
            bias = ops.binary(bias or 0.0, vector, algorithm)
            return ops.emit_node(layer.copy(bias=bias), F32, x.dims)
        divides_by_zero = algorithm == "div" and not np.all(vector.array)
        if w.dtype is F32 and _is_constant(w) and len(w.readers) == 1 and not divides_by_zero:
            w = _scaled_weights(layer, vector, algorithm)
            bias = bias and ops.binary(bias, vector, algorithm)
            return ops.emit_node(layer.copy(weights=w, bias=bias), F32, x.dims)
    return None


REWRITES = (scale_or_shift_into_layer,)
