"""The operators of 4-bit and 8-bit language models, whose weights have a scale for each block."""

from typing import Any

import numpy as np

from primdnn.engine.errors import InvalidArgumentsError, invalid, require
from primdnn.engine.tensor.data_type import S4, S8, U4, U8, DataType
from primdnn.engine.tensor.layout import ceil_div
from primdnn.engine.tensor.memory import Array
from primdnn.graph import ops
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.ir import Graph, Value

_CODE_TYPES = {"int4": S4, "uint4": U4, "int8": S8, "uint8": U8}
# ONNX Runtime's accuracy level that allows rounding the source to 8 bits.
_INT8_ACCURACY = 4


def _known(tensor: Any) -> Array:
    array = tensor.array if isinstance(tensor, Value) else tensor
    require(array is not None, "its weights, scales and zero points must be constants")
    return np.asarray(array)


def _shaped(name: str, array: Array, rows: int, columns: int) -> Array:
    if array.size != rows * columns:
        raise invalid(
            f"the shape of {name}", array.shape, f"it must hold {rows} x {columns} values"
        )
    return array.reshape(rows, columns)


def _unpacked(stored: Array, bits: int) -> Array:
    """One code to a byte, along the last axis. The first of a byte's codes is in its low bits."""
    if stored.dtype != np.uint8:
        raise InvalidArgumentsError(f"packed codes are {stored.dtype}, but they must be uint8")
    codes = [stored >> shift & ((1 << bits) - 1) for shift in range(0, 8, bits)]
    return np.stack(codes, -1).reshape(*stored.shape[:-1], stored.shape[-1] * len(codes))


def _check_block(bits: int, block_size: int) -> None:
    require(bits in (2, 4, 8), f"its codes have {bits} bits")
    if block_size < 1:
        raise invalid("block_size", block_size, "it must be at least 1")


def _grouped(
    graph: Graph, codes: Array, dtype: DataType, scales: Array, zeros: Array | None, group: int
) -> ops.GroupedWeights:
    """From arrays that have a row for each of the weights' columns."""
    rows, blocks = len(codes), ceil_div(codes.shape[1], group)
    scales = _shaped("scales", scales, rows, blocks)
    zeros = (
        None if zeros is None or not zeros.any() else _shaped("zero_points", zeros, rows, blocks)
    )
    return ops.GroupedWeights(
        ops.constant(graph, codes.view(dtype.numpy).T),
        ops.constant(graph, scales.T),
        None if zeros is None else ops.constant(graph, zeros.T),
        group,
    )


def _from_bytes(
    graph: Graph, stored: Array, depth: int, scales: Any, zero_points: Any, bits: int, group: int
) -> ops.GroupedWeights:
    """From rows of packed unsigned codes, whose zero point is by default their middle."""
    codes, zeros = _unpacked(stored, bits)[:, :depth], None
    if zero_points is None:
        codes = (codes - np.uint8(1 << (bits - 1))).view(np.int8)
    elif (zeros := _known(zero_points)).dtype == np.uint8:
        blocks = ceil_div(depth, group)
        zeros = _shaped("zero_points", zeros, len(codes), ceil_div(blocks * bits, 8))
        zeros = _unpacked(zeros, bits)[:, :blocks]
    dtype = ((S4, U4) if bits < 8 else (S8, U8))[zero_points is not None]
    return _grouped(graph, codes, dtype, _known(scales), zeros, group)


def _from_tensor(
    graph: Graph, codes: Array, scales: Any, zero_points: Any, axis: int, group: int
) -> ops.GroupedWeights:
    """From a matrix of one of ONNX's integer types, whose blocks run along `axis`."""
    dtype = _CODE_TYPES[codes.dtype.name]
    codes, scales = np.moveaxis(codes, axis, 1), np.moveaxis(_known(scales), axis, 1)
    if scales.shape != (len(codes), ceil_div(codes.shape[1], group)):
        raise invalid("the shape of scales", scales.shape, "it must have one for each block")
    zeros = None if zero_points is None else np.moveaxis(_known(zero_points), axis, 1)
    if zeros is not None:
        zeros = zeros.astype(np.int8 if dtype in (S4, S8) else np.uint8)
    return _grouped(graph, codes, dtype, scales, zeros, group)


@operator("MatMulNBits", domain="com.microsoft")
def matmul_n_bits(
    a: Value,
    b: Value,
    scales: Value,
    zero_points: Value | None = None,
    g_idx: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Value:
    _check_block(bits, block_size)
    require(not weight_prepacked, "its weights are packed for a GPU")
    stored = _shaped("B", _known(b), N, ceil_div(K, block_size) * ceil_div(block_size * bits, 8))
    weights = _from_bytes(a.graph, stored, K, scales, zero_points, bits, block_size)
    if g_idx is None or np.array_equal(_known(g_idx)[:K], np.arange(K) // block_size):
        return ops.grouped_matmul(a, weights, bias, quantize_src=accuracy_level == _INT8_ACCURACY)
    # Each k names its own group, which the kernels cannot follow, so the weights become floats.
    groups = ops.narrow(g_idx, 0, 0, K)
    real = ops.constant(a.graph, _known(weights.codes).astype(np.float32))
    if weights.zero_points:
        real = ops.sub(real, ops.gather(weights.zero_points, groups))
    return ops.matmul(a, ops.cast(ops.mul(real, ops.gather(weights.scales, groups)), a.dtype), bias)


@operator("GatherBlockQuantized", domain="com.microsoft", any_constant=True)
def gather_block_quantized(
    data: Any,
    indices: Value,
    scales: Value,
    zero_points: Any = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Value:
    """For a table of embeddings: a matrix whose blocks run across the axis that is gathered."""
    table, graph = _known(data), indices.graph
    require(table.dtype.name in ("int4", "uint4", "uint8"), f"its codes are {table.dtype}")
    require(table.ndim == 2, "its data is not a matrix")
    require((gather_axis - quantize_axis) % 2, "it gathers along its blocks")
    _check_block(bits, block_size)
    if table.dtype == np.uint8:
        require(gather_axis % 2 == 0, "it gathers along packed bytes")
        depth = table.shape[1] * 8 // bits
        weights = _from_bytes(graph, table, depth, scales, zero_points, bits, block_size)
    else:
        weights = _from_tensor(graph, table, scales, zero_points, quantize_axis, block_size)
    columns = ops.grouped_columns(weights, indices, scales.dtype)
    return columns if gather_axis % 2 else ops.move_axis(columns, 0, -1)


def blocked_matrix(
    graph: Graph, x: Any, scale: Value, zero_point: Any, axis: int, block_size: int, dtype: DataType
) -> Value | None:
    """A blocked `DequantizeLinear` of a constant matrix, in the form that a matmul can absorb."""
    if block_size < 1 or any(
        isinstance(v, Value) and v.array is None for v in (x, scale, zero_point)
    ):
        return None
    codes = _known(x)
    if codes.ndim != 2 or codes.dtype.name not in _CODE_TYPES:
        return None
    weights = _from_tensor(graph, codes, scale, zero_point, axis, block_size)
    every_column = ops.constant(graph, np.arange(codes.shape[1 - axis % 2], dtype=np.int64))
    real = ops.grouped_columns(weights, every_column, dtype)
    return ops.transpose(real) if axis % 2 else real
