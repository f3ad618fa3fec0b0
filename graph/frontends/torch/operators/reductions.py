"""Reductions, running sums and searches."""

from collections.abc import Callable, Sequence
from typing import Any

from primdnn.engine.errors import require
from primdnn.engine.tensor.data_type import BOOL, F32
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.torch.registry import Call, aten, operator
from primdnn.graph.ir import Value

Axes = int | Sequence[int] | None


def _axes(x: Value, dim: Axes) -> Sequence[int]:
    """None and an empty list both mean every axis."""
    require(x.rank, "its tensor has no axes")
    return [dim] if isinstance(dim, int) else dim or range(x.rank)


def _kept(y: Value, axes: Sequence[int], keepdim: bool) -> Value:
    return y if keepdim else ops.squeeze(y, axes)


def _reduction(algorithm: str) -> Callable[..., Value]:
    def reduce(
        call: Call, x: Value, dim: Axes = None, keepdim: bool = False, *, dtype: Any = None
    ) -> Value:
        is_logical = algorithm in ("max", "min")
        require(x.dtype is not BOOL or is_logical, "it is arithmetic on bool")
        axes = _axes(x, dim)
        return _kept(ops.reduction(x, algorithm, axes), axes, keepdim)

    return reduce


operator(aten.sum.default, aten.sum.dim_IntList, promotes=True)(_reduction("sum"))
operator(aten.mean.default, aten.mean.dim, promotes=True)(_reduction("mean"))
operator(aten.amax.default, aten.max.default)(_reduction("max"))
operator(aten.amin.default, aten.min.default)(_reduction("min"))


@operator(aten.any.default, aten.any.dim)
def any_(call: Call, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    return _reduction("max")(call, ops.cast(x, BOOL), dim, keepdim)


@operator(aten.all.default, aten.all.dim)
def all_(call: Call, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    return _reduction("min")(call, ops.cast(x, BOOL), dim, keepdim)


def _degrees_of_freedom(count: int, correction: float) -> float:
    return max(count - correction, 0)


@operator(aten.var.correction)
def var(
    call: Call, x: Value, dim: Axes = None, *, correction: Any = None, keepdim: bool = False
) -> Value:
    x, axes = ops.cast(x, F32), _axes(x, dim)
    squares = ops.eltwise(ops.sub(x, ops.reduction(x, "mean", axes)), "square")
    count = sizes.element_count(x.dims[axis] for axis in axes)
    divisor = sizes.apply(_degrees_of_freedom, count, 1 if correction is None else correction)
    return _kept(ops.div(ops.reduction(squares, "sum", axes), divisor), axes, keepdim)


@operator(aten.std.correction)
def std(call: Call, x: Value, dim: Axes = None, **options: Any) -> Value:
    return ops.eltwise(var(call, x, dim, **options), "sqrt")


@operator(aten.linalg_vector_norm.default, promotes=True)
def vector_norm(
    call: Call, x: Value, p: Any = 2, dim: Axes = None, keepdim: bool = False, *, dtype: Any = None
) -> Value:
    require(p in (1, 2), "its order is not 1 or 2")
    axes = _axes(x, dim)
    return _kept(ops.reduction(x, "norm_lp_sum", axes, float(p)), axes, keepdim)


@operator(aten.argmax.default, aten.argmin.default)
def arg_extreme(call: Call, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    largest = call.node.target in (aten.argmax.default, aten.max.dim)
    if dim is None:
        index = ops.arg_extreme(ops.reshape(x, [-1]), 0, largest=largest)
        return ops.reshape(index, [1] * x.rank * keepdim)
    indices = ops.arg_extreme(x, dim, largest=largest)
    return ops.unsqueeze(indices, [dim]) if keepdim else indices


@operator(aten.max.dim, aten.min.dim)
def extreme(call: Call, x: Value, dim: int, keepdim: bool = False) -> list[Value]:
    values = _reduction("max" if call.node.target is aten.max.dim else "min")
    return [values(call, x, dim, keepdim), arg_extreme(call, x, dim, keepdim)]


@operator(aten.cumsum.default, promotes=True)
def cumsum(call: Call, x: Value, dim: int, *, dtype: Any = None) -> Value:
    require(x.dtype is not BOOL, "it is arithmetic on bool")
    return ops.cumsum(x, dim)
