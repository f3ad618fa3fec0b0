"""Reductions, running sums and searches."""

from collections.abc import Callable, Sequence
from math import inf

from primdnn.engine.tensor.data_type import S64
from primdnn.graph import ops
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.ir import Value
from primdnn.graph.sizes import Size, element_count

Axes = Sequence[int]


def _sum(x: Value, axes: Axes) -> Value:
    return ops.reduction(x, "sum", axes)


def _mean(x: Value, axes: Axes) -> Value:
    if not x.dtype.is_integer:
        return ops.reduction(x, "mean", axes)
    count = element_count(x.dims[axis] for axis in axes)
    return ops.cast(ops.div(_sum(ops.cast(x, S64), axes), count), x.dtype)


def _l2(x: Value, axes: Axes) -> Value:
    ops.require_float(x)
    return ops.reduction(x, "norm_lp_sum", axes)


@ops.in_f32
def _log_sum_exp(x: Value, axes: Axes) -> Value:
    largest = ops.reduction(x, "max", axes)
    centre = ops.select(ops.binary(ops.eltwise(largest, "abs"), inf, "lt"), largest, 0)
    return ops.add(ops.eltwise(_sum(ops.eltwise(ops.sub(x, centre), "exp"), axes), "log"), centre)


_REDUCTIONS: dict[str, Callable[[Value, Axes], Value]] = {
    "ReduceSum": _sum,
    "ReduceMean": _mean,
    "ReduceMax": lambda x, axes: ops.reduction(x, "max", axes),
    "ReduceMin": lambda x, axes: ops.reduction(x, "min", axes),
    "ReduceProd": lambda x, axes: ops.reduction(x, "mul", axes),
    "ReduceL1": lambda x, axes: _sum(ops.eltwise(x, "abs"), axes),
    "ReduceL2": _l2,
    "ReduceSumSquare": lambda x, axes: _sum(ops.mul(x, x), axes),
    "ReduceLogSum": ops.in_f32(lambda x, axes: ops.eltwise(_sum(x, axes), "log")),
    "ReduceLogSumExp": _log_sum_exp,
}


def _reduction(function: Callable[[Value, Axes], Value]) -> Callable[..., Value]:
    """Later opsets take the axes as an input."""

    def apply(
        x: Value,
        given: Value | None = None,
        *,
        axes: Axes = (),
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Value:
        axes = axes if given is None else ops.numbers_in(given)
        axes = axes if axes or noop_with_empty_axes else range(x.rank)
        axes = sorted({ops.axis_of(x, axis) for axis in axes})
        y = function(x, axes)
        return y if keepdims else ops.squeeze(y, axes)

    return apply


def _arg_extreme(largest: bool) -> Callable[..., Value]:
    def apply(x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Value:
        if select_last_index:
            backwards = ops.slice_axis(x, axis, None, None, -1)
            indices = ops.sub(x.dims[axis] - 1, ops.arg_extreme(backwards, axis, largest=largest))
        else:
            indices = ops.arg_extreme(x, axis, largest=largest)
        return ops.unsqueeze(indices, [axis]) if keepdims else indices

    return apply


for _name, _function in _REDUCTIONS.items():
    operator(_name)(_reduction(_function))
operator("ArgMax")(_arg_extreme(largest=True))
operator("ArgMin")(_arg_extreme(largest=False))


@operator("TopK")
def top_k(
    x: Value,
    count: Value | None = None,
    *,
    k: Size = 0,
    axis: int = -1,
    largest: int = 1,
    sorted: int = 1,
) -> list[Value]:
    """The result is sorted whether or not it has to be."""
    (k,) = [k] if count is None else ops.sizes_in(count)
    return ops.top_k(x, k, axis, largest=bool(largest))


@operator("CumSum")
def cumsum(x: Value, along: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    (axis,) = ops.numbers_in(along)
    axis, step = ops.axis_of(x, axis), -1 if reverse else 1
    y = ops.cumsum(ops.slice_axis(x, axis, None, None, step), axis)
    if exclusive:
        padding = [(int(each == axis), 0) for each in range(x.rank)]
        y = ops.narrow(ops.pad(y, padding), axis, 0, x.dims[axis])
    return ops.slice_axis(y, axis, None, None, step)
