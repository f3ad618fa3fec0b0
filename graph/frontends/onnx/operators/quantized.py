"""Quantizing, and the products of integer codes."""

from typing import Any

import numpy as np

from primdnn.engine.errors import require
from primdnn.engine.tensor.data_type import F32, INT8_TYPES, S8, S32, U8, DataType
from primdnn.graph import ops
from primdnn.graph.frontends.onnx.operators.layers import conv
from primdnn.graph.frontends.onnx.operators.low_bit import blocked_matrix
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.frontends.onnx.tensors import native_type
from primdnn.graph.ir import Graph, Value
from primdnn.graph.ops import Quantizer


def _quantizer(x: Value, scale: Value | None, zero_point: Value | None, axis: int) -> Quantizer:
    return Quantizer.of(scale, zero_point, axis % max(x.rank, 1))


def _per_element(x: Value, values: Value, axis: int, block_size: int) -> Value:
    """Values that each serve `block_size` neighbours on an axis, with the dims of `x`."""
    blocks = ops.div(ops.arange(x.graph, x.dims[axis]), block_size)
    return ops.gather(values, blocks, axis)


def _rounded_first(x: Value, quantizer: Quantizer, dtype: DataType) -> Value:
    """ONNX rounds before it adds the zero point, and the primitives after. That moves ties."""
    if quantizer.scale is None or quantizer.zero_point is None:
        return ops.quantize(x, quantizer, dtype)
    scale, axes = quantizer.scale, quantizer.axes
    scale = ops.along_axis(scale, axes[0], x.rank) if axes else ops.reshape(scale, ())
    steps = ops.eltwise(ops.div(ops.cast(x, F32), scale), "round")
    return ops.quantize(steps, quantizer._replace(scale=None), dtype)


@operator("QuantizeLinear")
def quantize_linear(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    """`saturate` matters only to 8-bit floats."""
    dtype = zero_point.dtype if zero_point else native_type(output_dtype) if output_dtype else U8
    require(dtype in INT8_TYPES, f"its codes are {dtype}")
    require(not block_size, "its scales are by block")
    require(precision == 1 if precision else scale.dtype is F32, "it divides in 16 bits")
    quantizer = _quantizer(x, scale, zero_point, axis)
    zeros = np.zeros(1, int) if zero_point is None else zero_point.array
    # An even zero point moves no tie, and a result that a kernel has rounded has no exact ties.
    if zeros is not None and (x.base.node.descriptor or not (zeros % 2).any()):
        return ops.quantize(x, quantizer, dtype)
    return _rounded_first(x, quantizer, dtype)


@operator("DequantizeLinear", any_constant=True)
def dequantize_linear(
    x: Any,
    scale: Any,
    zero_point: Any = None,
    *,
    graph: Graph,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    if block_size and isinstance(scale, Value):
        dtype = native_type(output_dtype) if output_dtype else scale.dtype
        if matrix := blocked_matrix(graph, x, scale, zero_point, axis, block_size, dtype):
            return matrix
    x, scale, zero_point = (_widened(graph, each) for each in (x, scale, zero_point))
    require(x.dtype.is_integer, f"its codes are {x.dtype}")
    dtype = native_type(output_dtype) if output_dtype else scale.dtype
    if not block_size:
        return ops.dequantize(x, _quantizer(x, scale, zero_point, axis), dtype)
    y = ops.cast(x, F32)
    y = (
        ops.sub(y, _per_element(x, ops.cast(zero_point, F32), axis, block_size))
        if zero_point
        else y
    )
    return ops.cast(ops.mul(y, _per_element(x, scale, axis, block_size)), dtype)


def _widened(graph: Graph, value: Any) -> Any:
    """A constant of 4-bit or 16-bit integers, in a type that the primitives have."""
    if not isinstance(value, np.ndarray):
        return value
    require(
        "int" in value.dtype.name and value.itemsize <= 2, f"the primitives have no {value.dtype}"
    )
    return ops.constant(graph, value, S8 if value.itemsize == 1 else S32)


@operator("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Value) -> list[Value]:
    low, high = (
        ops.binary(ops.reshape(ops.reduction(x, end, range(x.rank)), ()), 0, end)
        for end in ("min", "max")
    )
    scale = ops.div(ops.sub(high, low), 255)
    scale = ops.select(ops.binary(scale, 0, "eq"), 1, scale)
    zero_point = ops.quantize(ops.eltwise(low, "neg"), Quantizer.of(scale, None, 0), U8)
    return [_rounded_first(x, Quantizer.of(scale, zero_point, 0), U8), scale, zero_point]


def _require_vectors(*values: Value | None) -> None:
    require(
        all(v is None or v.rank <= 1 for v in values), "its quantization varies along a batch axis"
    )


@operator("MatMulInteger")
def matmul_integer(
    a: Value, b: Value, a_zero_point: Value | None = None, b_zero_point: Value | None = None
) -> Value:
    _require_vectors(a_zero_point, b_zero_point)
    require(min(a.rank, b.rank) >= 2 and a.dtype in INT8_TYPES, "a factor is not a matrix of bytes")
    b, columns = ops.signed_weights(b, _quantizer(b, None, b_zero_point, -1))
    return ops.with_quantizers(
        ops.matmul(a, b), _quantizer(a, None, a_zero_point, -2), columns, S32
    )


@operator("ConvInteger")
def conv_integer(
    x: Value,
    w: Value,
    x_zero_point: Value | None = None,
    w_zero_point: Value | None = None,
    **window: Any,
) -> Value:
    require(x.dtype in INT8_TYPES, f"its source is {x.dtype}")
    w, channels = ops.signed_weights(w, _quantizer(w, None, w_zero_point, 0))
    return ops.with_quantizers(
        conv(x, w, **window), _quantizer(x, None, x_zero_point, 0), channels, S32
    )


def real(x: Value, scale: Value, zero_point: Value | None, axis: int = 0) -> Value:
    """The f32 values of codes. A pass moves the conversion into the operator that reads them."""
    _require_vectors(scale, zero_point)
    require(x.dtype.is_integer, f"its codes are {x.dtype}")
    return ops.dequantize(x, _quantizer(x, scale, zero_point, axis))


def codes(
    x: Value, scale: Value, zero_point: Value | None, dtype: DataType, axis: int = 0
) -> Value:
    """The inverse of `real`. The zero point's type wins over `dtype`."""
    _require_vectors(scale, zero_point)
    return ops.quantize(
        x, _quantizer(x, scale, zero_point, axis), zero_point.dtype if zero_point else dtype
    )


@operator("QLinearMatMul")
def qlinear_matmul(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    y_scale: Value,
    y_zero: Value,
) -> Value:
    y = ops.matmul(real(a, a_scale, a_zero, -2), real(b, b_scale, b_zero, -1))
    return codes(y, y_scale, y_zero, a.dtype, -2)


@operator("QLinearConv")
def qlinear_conv(
    x: Value,
    x_scale: Value,
    x_zero: Value,
    w: Value,
    w_scale: Value,
    w_zero: Value,
    y_scale: Value,
    y_zero: Value,
    b: Value | None = None,
    **window: Any,
) -> Value:
    bias = b and real(b, ops.mul(w_scale, x_scale), None)
    y = conv(real(x, x_scale, x_zero), real(w, w_scale, w_zero), bias, **window)
    return codes(y, y_scale, y_zero, x.dtype)
