"""Between real values and codes. Scales are worked out in f32, as MXNet does."""

from typing import Any

import numpy as np

from primdnn.engine.errors import InvalidArgumentsError, invalid
from primdnn.engine.runtime.stream import Stream
from primdnn.engine.tensor.data_type import (
    F32,
    INT8_TYPES,
    S8,
    S32,
    U8,
    DataType,
    DataTypeLike,
    data_type,
)
from primdnn.engine.tensor.memory import Array, TensorLike
from primdnn.primitives.reorder import ReorderDesc
from primdnn.quantized._request import Out, Request
from primdnn.quantized._tensor import QuantizedTensor, as_array, codes_of, parse_range, type_of

# The code that stands for the largest magnitude of a range.
_FULL_SCALE = {S8: 127.5, U8: 255.5, S32: 2.0**31 - 1}
_REQUANTIZED_FULL_SCALE = {S8: 127.0, U8: 255.0}

Range = tuple[float, float]


def quantize(
    x: TensorLike,
    dtype: DataTypeLike = "s8",
    *,
    min: float | None = None,
    max: float | None = None,
    stream: Stream | None = None,
    out: Out = None,
    req: str = "write",
) -> QuantizedTensor:
    """Real values to `s8` or `u8` codes, with no offset; negative values become 0 in `u8`.

    The range is `min` and `max` if both are given, and otherwise that of the data. `dtype="auto"`
    is `u8` for a given range that is not negative. 8-bit data passes through.
    """
    request, given = Request(stream, out, req), _calibration(min, max)
    x = as_array("x", x)
    if x.dtype == np.float64:
        with np.errstate(over="ignore"):
            x = x.astype(np.float32)
    source, target = data_type("x's dtype", x.dtype), _code_type(dtype, given)
    if source is S32:
        raise InvalidArgumentsError("x holds int32, but it must be floats; see requantize")
    if source in INT8_TYPES:
        full = _FULL_SCALE[source]
        codes = request.run(ReorderDesc, x, x.shape, source)
        return request.with_range(codes, *(given or (-full if source is S8 else 0.0, full)))
    low, high = given or _range_of(x)
    size = _magnitude(low, high)
    codes = request.run(ReorderDesc, x, x.shape, target, **_scales(1, _FULL_SCALE[target], size))
    return request.with_range(codes, *((0 - size, size) if target is S8 else (low, high)))


def dequantize(
    q: QuantizedTensor,
    *,
    stream: Stream | None = None,
    out: Array | None = None,
    req: str = "write",
) -> Array:
    """The f32 values that the codes stand for."""
    request, codes = Request(stream, out, req), codes_of("q", q, _FULL_SCALE)
    step = np.float32(_magnitude(q.min, q.max)) / np.float32(_FULL_SCALE[type_of(codes)])
    return request.run(ReorderDesc, codes, codes.shape, F32, src_scale=float(step))


def requantize(
    q: QuantizedTensor,
    dtype: DataTypeLike = "s8",
    *,
    min: float | None = None,
    max: float | None = None,
    stream: Stream | None = None,
    out: Out = None,
    req: str = "write",
) -> QuantizedTensor:
    """`s32` codes to `s8` or `u8` ones, whose full scale is 127 or 255.

    The new range reaches the larger magnitude of `min` and `max` if both are given, and otherwise
    the largest in the data.
    """
    request, given = Request(stream, out, req), _calibration(min, max)
    codes, target = codes_of("q", q, (S32,)), _code_type(dtype, given)
    step = np.float32(_magnitude(q.min, q.max)) / np.float32(2**31)
    size = _magnitude(*given) if given else float(step * np.float32(_magnitude(*_range_of(codes))))
    scales = _scales(float(step), _REQUANTIZED_FULL_SCALE[target], size)
    codes = request.run(ReorderDesc, codes, codes.shape, target, **scales)
    return request.with_range(codes, 0 - size if target is S8 else 0.0, size)


def _calibration(low: Any, high: Any) -> Range | None:
    return None if low is None or high is None else parse_range(low, high)


def _code_type(dtype: DataTypeLike, given: Range | None) -> DataType:
    if isinstance(dtype, str) and dtype == "auto":
        return U8 if given and given[0] >= 0 else S8
    target = data_type("dtype", dtype)
    if target not in INT8_TYPES:
        raise invalid("dtype", dtype, "it must be s8, u8 or auto")
    return target


def _range_of(x: Array) -> Range:
    """The least and the largest element. NaN is left out."""
    if x.itemsize == 2:
        x = x.astype(np.float32)
    low, high = (float(x.min()), float(x.max())) if x.size else (0.0, 0.0)
    if np.isnan(low):
        return _range_of(x[~np.isnan(x)])
    if np.isinf(low) or np.isinf(high):
        raise InvalidArgumentsError("x holds an infinity, so it needs both min and max")
    return low, high


def _magnitude(low: float, high: float) -> float:
    return float(np.abs(np.array([low, high], np.float32)).max())


def _scales(step: float, full_scale: float, size: float) -> dict[str, float]:
    """Multiplies by `step * (full_scale / size)`, or by zero for a range of zero."""
    if size == 0:
        return {"src_scale": 0.0}
    with np.errstate(over="ignore", invalid="ignore"):
        scale = np.float32(step) * (np.float32(full_scale) / np.float32(size))
    if np.isfinite(scale):
        return {"src_scale": float(scale)}
    return {"src_scale": step * full_scale, "dst_scale": size}
