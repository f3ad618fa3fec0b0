"""Functions that pick, place or rank elements. An index may be negative, as in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import primdnn as dnn
from primdnn._quantized_weights import QuantizedWeights
from primdnn.engine.tensor.data_type import S64
from primdnn.engine.tensor.memory import Array, TensorLike
from primdnn.engine.untraced import untraced
from primdnn.functional._call import call, call_for_all
from primdnn.functional._numbers import NUMBERS, as_indices, beside, exactly
from primdnn.primitives.indexing.pad import Widths

Indices = TensorLike | int | Sequence[Any]


@untraced
def select(
    condition: TensorLike,
    x: TensorLike | float,
    y: TensorLike | float,
    *,
    out: TensorLike | None = None,
) -> Array:
    """`np.where`: `x` where the condition is not zero, and `y` elsewhere."""
    if isinstance(x, NUMBERS) and isinstance(y, NUMBERS):
        x, y = exactly(x, S64), exactly(y, S64)
    tensors = {"condition": condition, "src0": beside(x, "src1", y), "src1": beside(y, "src0", x)}
    return call(dnn.SelectDesc, tensors, out)


@untraced
def gather(
    x: TensorLike | QuantizedWeights,
    indices: Indices,
    axis: int = 0,
    *,
    out: TensorLike | None = None,
) -> Array:
    """`np.take`: the slices at these indices, such as the rows of an embedding table.

    `QuantizedWeights` give the real values of their columns, with `axis=1`.
    """
    tensors = {"indices": as_indices("indices", indices)}
    if isinstance(x, QuantizedWeights):
        return call(
            dnn.GatherWeightsDesc, {**x.tensors, **tensors}, out, (), None, x.attr, axis=axis
        )
    return call(dnn.GatherDesc, {"src": x, **tensors}, out, axis=axis)


@untraced
def gather_elements(
    x: TensorLike, indices: Indices, axis: int = 0, *, out: TensorLike | None = None
) -> Array:
    """`np.take_along_axis`: one element for each index."""
    tensors = {"src": x, "indices": as_indices("indices", indices)}
    return call(dnn.GatherElementsDesc, tensors, out, axis=axis)


@untraced
def scatter(
    data: TensorLike,
    indices: Indices,
    updates: TensorLike | float,
    axis: int = 0,
    *,
    accumulate: bool = False,
    out: TensorLike | None = None,
) -> Array:
    """`data` with the slices at the 1-D `indices` replaced, or with `accumulate` added to.

    The last of equal indices wins. With `out=data`, only those slices are touched.
    """
    return call(
        dnn.ScatterDesc, _scattered(data, indices, updates), out, axis=axis, accumulate=accumulate
    )


@untraced
def scatter_elements(
    data: TensorLike,
    indices: Indices,
    updates: TensorLike | float,
    axis: int = 0,
    *,
    accumulate: bool = False,
    out: TensorLike | None = None,
) -> Array:
    """`np.put_along_axis` on a copy of `data`. It is otherwise like `scatter`."""
    return call(
        dnn.ScatterElementsDesc,
        _scattered(data, indices, updates),
        out,
        axis=axis,
        accumulate=accumulate,
    )


@untraced
def pad(
    x: TensorLike,
    padding: Widths,
    mode: str = "constant",
    value: float = 0,
    *,
    out: TensorLike | None = None,
) -> Array:
    """`np.pad`, with `constant`, `reflect`, `edge` or `wrap`."""
    return call(dnn.PadDesc, {"src": x}, out, padding=padding, mode=mode, value=value)


@untraced
def rotary(
    x: TensorLike,
    cos: TensorLike,
    sin: TensorLike,
    positions: Indices | None = None,
    *,
    interleaved: bool = False,
    out: TensorLike | None = None,
) -> Array:
    """Rotary embedding of `x` (batch, heads, length, size), by tables of (positions, pairs)."""
    tensors = {"src": x, "cos": cos, "sin": sin, "positions": as_indices("positions", positions)}
    return call(dnn.RotaryDesc, tensors, out, interleaved=interleaved)


@untraced
def cumsum(x: TensorLike, axis: int, *, out: TensorLike | None = None) -> Array:
    """The running sums along an axis. Integers give s64."""
    return call(dnn.CumsumDesc, {"src": x}, out, axis=axis)


@untraced
def arg_max(x: TensorLike, axis: int, *, out: TensorLike | None = None) -> Array:
    """The index of the first largest element along an axis, or of the first NaN."""
    return call(dnn.ArgMaxDesc, {"src": x}, out, axis=axis)


@untraced
def arg_min(x: TensorLike, axis: int, *, out: TensorLike | None = None) -> Array:
    """The index of the first smallest element along an axis, or of the first NaN."""
    return call(dnn.ArgMinDesc, {"src": x}, out, axis=axis)


@untraced
def top_k(
    x: TensorLike, k: int, axis: int = -1, *, largest: bool = True, out: TensorLike | None = None
) -> tuple[Array, Array]:
    """The best `k` values along an axis, sorted, and their indices. `out` takes the values."""
    results = call_for_all(
        dnn.TopKDesc, {"src": x}, out, {"k": k, "axis": axis, "largest": largest}
    )
    return results["dst"], results["indices"]


def _scattered(data: TensorLike, indices: Indices, updates: TensorLike | float) -> dict[str, Any]:
    return {
        "src": data,
        "indices": as_indices("indices", indices),
        "updates": beside(updates, "src", data),
    }
