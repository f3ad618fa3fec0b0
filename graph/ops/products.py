"""Convolutions, matrix products, attention and recurrent layers."""

from collections.abc import Mapping
from typing import Any

from primdnn.engine.errors import InvalidArgumentsError, UnimplementedError
from primdnn.engine.tensor.data_type import F32, INT8_TYPES, S8, S32, DataType
from primdnn.graph import sizes
from primdnn.graph.ir import Node, Value
from primdnn.graph.ops.base import emit, from_sizes
from primdnn.graph.ops.elementwise import require_float
from primdnn.graph.ops.views import squeeze, unsqueeze
from primdnn.graph.ops.windows import Padding, geometry
from primdnn.primitives.attention import AttentionDesc
from primdnn.primitives.attention.growing import GrowingAttentionDesc
from primdnn.primitives.common.window import PerAxis, per_axis
from primdnn.primitives.convolution import ConvolutionDesc, DeconvolutionDesc
from primdnn.primitives.matmul import MatmulDesc
from primdnn.primitives.rnn import RnnDesc


def _result_type(x: Value, w: Value, bias: Value | None) -> DataType:
    if x.dtype in INT8_TYPES and w.dtype is S8:
        return S32 if bias is None else F32
    require_float(x, w)
    return x.dtype


def _check_layer(x: Value, w: Value, channels: sizes.Size) -> None:
    if x.rank > 5:
        raise UnimplementedError("it needs at most 3 spatial axes")
    if x.rank != w.rank or (sizes.is_static((x.dims[1], channels)) and x.dims[1] != channels):
        raise InvalidArgumentsError(f"weights with dims {w.dims} do not suit src with {x.dims}")


def convolution(
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    strides: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    algorithm: str = "auto",
) -> Value:
    """As `ConvolutionDesc`."""
    _check_layer(x, w, w.dims[1] * groups)
    window = geometry(x, w.dims[2:], strides, dilation, padding)
    return emit(
        ConvolutionDesc,
        {"src": x, "weights": w, "bias": bias},
        _result_type(x, w, bias),
        (x.dims[0], w.dims[0], *window.outputs()),
        strides=window.strides,
        padding=window.padding,
        dilation=window.dilation,
        groups=groups,
        algorithm=algorithm,
    )


def deconvolution(
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    strides: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    algorithm: str = "auto",
) -> Value:
    """As `DeconvolutionDesc`."""
    _check_layer(x, w, w.dims[0])
    window = geometry(x, w.dims[2:], strides, dilation, padding)
    extras = per_axis("output_padding", output_padding, x.rank - 2, lowest=0)
    outputs = [
        sizes.as_natural((size - 1) * stride + extent - before - after + extra)
        for size, extent, stride, _, (before, after), extra in zip(*window, extras, strict=True)
    ]
    return emit(
        DeconvolutionDesc,
        {"src": x, "weights": w, "bias": bias},
        _result_type(x, w, bias),
        (x.dims[0], w.dims[1] * groups, *outputs),
        strides=window.strides,
        padding=window.padding,
        output_padding=extras,
        dilation=window.dilation,
        groups=groups,
        algorithm=algorithm,
    )


def matmul(x: Value, w: Value, bias: Value | None = None) -> Value:
    """NumPy's `x @ w`, plus a bias that broadcasts to it."""
    if x.rank == 1 and w.rank and bias is None:
        return squeeze(matmul(unsqueeze(x, [0]), w), [-2 if w.rank > 1 else -1])
    if w.rank == 1 and x.rank and bias is None:
        return squeeze(matmul(x, unsqueeze(w, [1])), [-1])
    if min(x.rank, w.rank) < 2 or sizes.equal(x.dims[-1], w.dims[-2]) == 0:
        rule = "they must be (..., M, K) and (..., K, N)"
        raise InvalidArgumentsError(f"the factors have dims {x.dims} and {w.dims}, but {rule}")
    dims = (*sizes.broadcast_shapes(x.dims[:-2], w.dims[:-2]), x.dims[-2], w.dims[-1])
    return emit(MatmulDesc, {"src": x, "weights": w, "bias": bias}, _result_type(x, w, bias), dims)


def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    key_lengths: Value | None = None,
    **options: Any,
) -> Value:
    """As `AttentionDesc`, whose other fields are `options`."""
    require_float(query, key, value)
    inputs = {"query": query, "key": key, "value": value, "mask": mask, "key_lengths": key_lengths}
    return emit(AttentionDesc, inputs, query.dtype, (*query.dims[:3], value.dims[3]), **options)


def growing_attention(
    query: Value, key: Value, value: Value, key_lengths: Value, **options: Any
) -> Value:
    """As `GrowingAttentionDesc`. The key and the value must be results of `append`."""
    require_float(query, key, value)
    inputs = {"query": query, "key": key, "value": value, "key_lengths": key_lengths}
    inputs["rows"] = from_sizes(query.graph, [key.dims[2]])
    dims = (*query.dims[:3], value.dims[3])
    return emit(GrowingAttentionDesc, inputs, query.dtype, dims, **options)


def rnn(tensors: Mapping[str, Value | None], *, algorithm: str, **options: Any) -> list[Value]:
    """As `RnnDesc`, with its tensors by name. Returns `dst`, the state, and an LSTM's cell."""
    node = Node(RnnDesc, tensors, {"algorithm": algorithm, **options})
    x, (directions, _, units) = node.inputs["src"], node.inputs["weights_state"].dims
    require_float(x)
    steps, batch, _ = x.dims
    results = {"dst": (x.dtype, (steps, batch, directions * units))}
    for name in ("dst_state", "dst_cell")[: 2 if algorithm == "lstm" else 1]:
        results[name] = (x.dtype, (directions, batch, units))
    return list(x.graph.add(node, results).outputs.values())
