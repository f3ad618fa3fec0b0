"""Seeded inputs for a problem: the same in every process, so that results can be compared."""

import functools
import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from primdnn import DataType

from .problem import Problem

# Longer tensors repeat the same values. A prime period never lines up with rows or channels.
_PERIOD = 65521
# What rounding explains, as a share of the largest value.
TOLERANCES = {"float32": 1e-4, "float16": 2e-3, "bfloat16": 1.6e-2}
_CODE_RANGES = {"s8": (-128, 128), "u8": (0, 256), "bool": (0, 2), "s4": (-8, 8), "u4": (0, 16)}
_CODE_RANGES |= dict.fromkeys(("s32", "s64"), (-1000, 1000))


def output_names(problem: Problem) -> tuple[str, ...]:
    """The results that the problem's direction writes."""
    if problem.direction == "backward_weights":
        return ("diff_weights", "diff_bias") if "bias" in problem.tensors else ("diff_weights",)
    return ("diff_src",) if problem.direction.startswith("backward") else ("dst",)


@functools.lru_cache(maxsize=64)
def _values(name: str, dtype: str) -> NDArray[Any]:
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    if name.endswith("_zero_point") and dtype == "s32":
        return rng.integers(1, 9, _PERIOD, np.int32)
    if dtype in _CODE_RANGES:
        return rng.integers(*_CODE_RANGES[dtype], _PERIOD).astype(DataType(dtype).numpy)
    low = 0.5 if name.endswith(("variance", "_scale")) and name != "diff_scale" else -1
    return rng.uniform(low, 1, _PERIOD).astype(DataType(dtype).numpy)


def operand(name: str, dims: tuple[int, ...], dtype: str, *, narrow: bool = False) -> NDArray[Any]:
    """A row-major array of codes over the whole range, or of floats between -1 and 1.

    With `narrow`, no two s8 weights add up to more than 128, so a library that sums in 16 bits gets
    them right. One is still beyond 7 bits, so that primdnn runs as it does at full range.
    """
    values = _values(name, dtype)
    if narrow and (name, dtype) == ("weights", "s8"):
        values = values // 2
        values[0] = 65
    return np.resize(values, dims)


def is_checked(name: str) -> bool:
    """Whether an argument's values must lie within some axis of another."""
    return name.endswith(("indices", "positions", "lengths", "rois"))


def checked_operand(name: str, dims: tuple[int, ...], dtype: str, size: int) -> NDArray[Any]:
    """Indices, lengths or boxes that suit an axis of this size."""
    rng = np.random.default_rng(0)
    if name.endswith("lengths"):
        values = np.full(dims, size)
    elif name == "rois":  # rows of batch index, x1, y1, x2, y2
        values = np.sort(rng.integers(0, size, dims), axis=-1)
        values[..., 0] = 0
    else:
        values = rng.integers(0, size, dims)
    return values.astype(DataType(dtype).numpy)


def quantization_operands(problem: Problem) -> dict[str, NDArray[Any]]:
    """The scales and zero points, sized so that results use the range of an 8-bit type."""

    def count(name: str, axes: tuple[int, ...]) -> int:
        return math.prod(problem.tensors[name].dims[axis] for axis in axes)

    operands: dict[str, NDArray[Any]] = {}
    for name, axes in problem.scales.items():
        step = 1 / 64 / (math.sqrt(problem.reduction or 1) if name == "weights" else 1)
        spread = operand(f"{name}_spread", (count(name, axes),), "f32") / 4
        operands[f"{name}_scale"] = (step * (1 + spread)).astype(np.float32)
    for name, axes in problem.zero_points.items():
        codes = operand(f"{name}_zero_point", (count(name, axes),), "u8")
        operands[f"{name}_zero_point"] = (codes % 8 + 1).astype(np.int32)
    return operands


def mismatch(result: NDArray[Any], expected: NDArray[Any], *, slack: float = 1) -> str | None:
    """How a result differs from the expected one by more than rounding explains, or None."""
    if result.shape != expected.shape:
        return f"shape {result.shape}, expected {expected.shape}"
    dtype = expected.dtype
    got, want = result.astype(np.float64), expected.astype(np.float64)
    largest = np.abs(want[np.isfinite(want)]).max(initial=0)
    tolerance = 1 + 1e-6 * largest if dtype.kind in "iub" else TOLERANCES[dtype.name] * largest
    with np.errstate(invalid="ignore"):
        right = (np.abs(got - want) <= slack * tolerance) | (got == want)
    wrong = ~(right | (np.isnan(got) & np.isnan(want)))
    if not wrong.any():
        return None
    first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    example = f"{first} is {got[first]:g}, not {want[first]:g}"
    return f"{wrong.sum()} of {wrong.size} values differ; {example}"
