"""Reductions, running sums and searches along axes."""

from collections.abc import Sequence

from primdnn.engine import parse
from primdnn.engine.tensor.data_type import BOOL, S64, U8
from primdnn.graph import sizes
from primdnn.graph.ir import Node, Value
from primdnn.graph.ops.base import emit
from primdnn.graph.ops.elementwise import cast
from primdnn.graph.ops.views import axis_of
from primdnn.graph.sizes import Shape, Size
from primdnn.primitives.indexing import ArgMaxDesc, ArgMinDesc, CumsumDesc, TopKDesc
from primdnn.primitives.reduction import ReductionDesc


def _resized(x: Value, axes: Sequence[int], size: Size) -> Shape:
    return tuple([size if axis in axes else given for axis, given in enumerate(x.dims)])


def reduction(x: Value, algorithm: str, axes: Sequence[int], p: float = 2.0) -> Value:
    """As `ReductionDesc`. The axes stay, with size 1."""
    axes = tuple(sorted(parse.distinct_axes("axes", tuple(axes), x.rank)))
    if x.dtype is BOOL and algorithm == "max":  # of no elements, it must be false
        return cast(reduction(cast(x, U8), algorithm, axes), BOOL)
    wrap = x.dtype.is_integer and algorithm in ("sum", "mul")
    attrs = {"algorithm": algorithm, "axes": axes, "p": p, "wrap": wrap}
    return emit(ReductionDesc, {"src": x}, x.dtype, _resized(x, axes, 1), **attrs)


def cumsum(x: Value, axis: int) -> Value:
    """The running sum along an axis."""
    dtype = S64 if x.dtype.is_integer else x.dtype
    return cast(emit(CumsumDesc, {"src": x}, dtype, x.dims, axis=axis_of(x, axis)), x.dtype)


def arg_extreme(x: Value, axis: int, *, largest: bool) -> Value:
    """The index of the first largest or least element. The axis disappears."""
    axis = axis_of(x, axis)
    dims = x.dims[:axis] + x.dims[axis + 1 :]
    return emit(ArgMaxDesc if largest else ArgMinDesc, {"src": x}, S64, dims, axis=axis)


def top_k(x: Value, k: Size, axis: int, *, largest: bool) -> list[Value]:
    """The sorted values, and their indices."""
    axis = axis_of(x, axis)
    dims = _resized(x, [axis], sizes.as_natural(k))
    node = Node(TopKDesc, {"src": x}, {"k": k, "axis": axis, "largest": largest})
    return list(
        x.graph.add(node, {"dst": (x.dtype, dims), "indices": (S64, dims)}).outputs.values()
    )
