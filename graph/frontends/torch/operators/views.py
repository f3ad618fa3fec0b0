"""Views, and arithmetic on sizes. Neither moves anything."""

import operator as python
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import torch

from primdnn.engine.errors import UnimplementedError, require
from primdnn.engine.tensor.layout import Dims
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.torch.registry import OPERATORS, Call, aten, operator
from primdnn.graph.frontends.torch.tensors import fixed, memory_order, order_of
from primdnn.graph.ir import Value
from primdnn.graph.sizes import Shape, Size


def _on_sizes(function: Callable[..., Size]) -> Callable[..., Size]:
    def apply(call: Call, *numbers: Any) -> Size:
        require(isinstance(call.node.meta["val"], int | torch.SymInt), "it is not on integers")
        return function(*numbers)

    return apply


for _function in (python.add, python.sub, python.mul, python.floordiv, python.mod, python.neg):
    operator(_function, is_free=True)(_on_sizes(_function))
operator(torch.sym_max, is_free=True)(_on_sizes(sizes.maximum))
operator(torch.sym_min, is_free=True)(_on_sizes(sizes.minimum))


@operator(aten.sym_size.int, is_free=True)
def sym_size(call: Call, x: Value, dim: int) -> Size:
    return x.dims[dim]


@operator(aten.alias.default, aten.detach.default, is_free=True)
def alias(call: Call, x: Value) -> Value:
    return x


@operator(aten.view.default, aten._unsafe_view.default, is_free=True)  # noqa: SLF001
def view(call: Call, x: Value, size: Sequence[Size]) -> Value:
    return ops.reshape(x, size)


@operator(aten.as_strided.default, is_free=True)
def as_strided(call: Call, x: Value, size: Shape, stride: Shape, offset: Any = None) -> Value:
    own, asked = _whole_orders(call, 1, offset)
    return _relaid(x, own, size, asked)


@operator(aten.as_strided_scatter.default, promotes=True)
def as_strided_scatter(
    call: Call, x: Value, part: Value, size: Shape, stride: Shape, offset: Any = None
) -> Value:
    own, asked = _whole_orders(call, 2, offset)
    return _relaid(part, asked, x.dims, own)


def _whole_orders(call: Call, position: int, offset: Any) -> tuple[Dims, Dims]:
    """The orders of the first argument and of the size and strides at `position`.

    Those must name each of its elements once, as they do when global pooling sets its strides.
    """
    x, size, stride = map(call.example, (0, position, position + 1))
    own, asked = memory_order(x), order_of(size, stride)
    # An input's offset in its storage may differ from call to call.
    source = OPERATORS.get(call.node.args[0].target)
    is_made = source is not None and not source.is_free
    starts_there = offset is None or (offset == fixed(x.storage_offset()) == 0 and is_made)
    if own is None or asked is None or not starts_there or fixed(prod(size) - x.numel()) != 0:
        raise UnimplementedError("it reads memory by strides of its own")
    return own, asked


def _relaid(x: Value, order: Dims, dims: Shape, new_order: Dims) -> Value:
    """The same memory, as a tensor of `dims` whose axes lie in `new_order`."""
    y = ops.reshape(transposed(x, order), [dims[axis] for axis in new_order])
    inverse = sorted(range(len(dims)), key=new_order.__getitem__)
    return ops.reshape(transposed(y, inverse), dims)


def transposed(x: Value, order: Sequence[int]) -> Value:
    """A value whose row-major elements are those of the transpose. Axes of size 1 need not move."""
    long_axes = [axis for axis in order if x.dims[axis] != 1]
    return x if long_axes == sorted(long_axes) else ops.transpose(x, order)


@operator(aten.permute.default, is_free=True)
def permute(call: Call, x: Value, dims: Sequence[int]) -> Value:
    return ops.transpose(x, dims)


@operator(aten.t.default, is_free=True)
def t(call: Call, x: Value) -> Value:
    return ops.transpose(x)


@operator(aten.transpose.int, is_free=True)
def transpose(call: Call, x: Value, dim0: int, dim1: int) -> Value:
    order, a, b = list(range(x.rank)), ops.axis_of(x, dim0), ops.axis_of(x, dim1)
    order[a], order[b] = b, a
    return ops.transpose(x, order)


@operator(aten.expand.default, is_free=True)
def expand(call: Call, x: Value, size: Sequence[Size], *, implicit: bool = False) -> Value:
    dims = [x.dims[axis] if n == -1 else n for axis, n in enumerate(size, -len(size))]
    return ops.broadcast_to(x, dims)


@operator(aten.unsqueeze.default, is_free=True)
def unsqueeze(call: Call, x: Value, dim: int) -> Value:
    return ops.unsqueeze(x, [dim])


@operator(aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims, is_free=True)
def squeeze(call: Call, x: Value, dim: int | Sequence[int] | None = None) -> Value:
    axes = range(x.rank) if dim is None else [dim] if isinstance(dim, int) else dim
    return ops.squeeze(x, [axis for axis in axes if x.dims[ops.axis_of(x, axis)] == 1])


@operator(aten.slice.Tensor, is_free=True)
def slice_(
    call: Call,
    x: Value,
    dim: int = 0,
    start: Size | None = None,
    end: Size | None = None,
    step: int = 1,
) -> Value:
    require(isinstance(step, int), "its step depends on a size")
    return ops.slice_axis(x, dim, start, end, step)


@operator(aten.select.int, is_free=True)
def select(call: Call, x: Value, dim: int, index: Size) -> Value:
    return ops.pick(x, dim, index)


@operator(aten.split.Tensor, is_free=True)
def split(call: Call, x: Value, split_size: Size, dim: int = 0) -> list[Value]:
    whole = len(call.node.meta["val"]) - 1
    return ops.split(x, dim, [*[split_size] * whole, x.dims[dim] - whole * split_size])


@operator(aten.split_with_sizes.default, is_free=True)
def split_with_sizes(call: Call, x: Value, lengths: Sequence[Size], dim: int = 0) -> list[Value]:
    return ops.split(x, dim, lengths)


@operator(aten.unbind.int, is_free=True)
def unbind(call: Call, x: Value, dim: int = 0) -> list[Value]:
    return [ops.pick(x, dim, index) for index in range(len(call.node.meta["val"]))]
