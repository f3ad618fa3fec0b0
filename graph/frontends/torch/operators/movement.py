"""Copies, joins and padding. A result's strides are set where it leaves the graph."""

from collections.abc import Sequence
from typing import Any

import torch

from primdnn.engine.errors import require
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.torch.registry import Call, aten, operator
from primdnn.graph.ir import Value
from primdnn.graph.sizes import Size
from primdnn.primitives.shuffle import ShuffleDesc


@operator(aten.clone.default, aten.lift_fresh_copy.default, takes_empty=True)
@operator(aten._to_copy.default)  # noqa: SLF001
def clone(call: Call, x: Value, **placement: Any) -> Value:
    return x


@operator(torch.ops.prims.convert_element_type.default)
def convert(call: Call, x: Value, dtype: Any) -> Value:
    return x


@operator(aten.copy.default)
def copy(call: Call, x: Value, source: Value, non_blocking: bool = False) -> Value:
    return call.filled(source, x.dims)


@operator(aten.cat.default, promotes=True, takes_empty=True)
def cat(call: Call, parts: Sequence[Value], dim: int = 0) -> Value:
    """PyTorch passes over an empty vector, whatever the rank of the others."""
    return ops.concat([part for part in parts if part.dims != (0,)] or parts, dim)


@operator(aten.stack.default, promotes=True)
def stack(call: Call, parts: Sequence[Value], dim: int = 0) -> Value:
    return ops.concat([ops.unsqueeze(part, [dim]) for part in parts], dim)


@operator(aten.repeat.default)
def repeat(call: Call, x: Value, counts: Sequence[Size]) -> Value:
    return ops.tile(ops.unsqueeze(x, range(len(counts) - x.rank)), counts)


@operator(aten.flip.default)
def flip(call: Call, x: Value, dims: Sequence[int]) -> Value:
    for axis in dims:
        x = ops.slice_axis(x, axis, None, None, -1)
    return x


@operator(aten.roll.default)
def roll(call: Call, x: Value, shifts: Sequence[Size], dims: Sequence[int] = ()) -> Value:
    require(dims, "it rolls the flattened tensor")
    for shift, axis in zip(shifts, dims, strict=True):
        length = x.dims[ops.axis_of(x, axis)]
        x = ops.concat(ops.split(x, axis, [length - shift % length, shift % length])[::-1], axis)
    return x


def _sides(x: Value, flat: Sequence[Size]) -> list[tuple[Size, Size]]:
    """PyTorch lists the sides from the last axis backwards."""
    pairs = list(zip(flat[::2], flat[1::2], strict=True))
    return [*[(0, 0)] * (x.rank - len(pairs)), *pairs[::-1]]


@operator(aten.constant_pad_nd.default)
def constant_pad(call: Call, x: Value, padding: Sequence[Size], number: Any = 0) -> Value:
    return ops.pad(x, _sides(x, padding), "constant", number)


def _register_padding(name: str, mode: str) -> None:
    @operator(*(getattr(aten, f"{name}_pad{rank}d").default for rank in (1, 2, 3)))
    def pad(call: Call, x: Value, padding: Sequence[Size]) -> Value:
        require(all(map(sizes.is_natural, padding)), "it may crop")
        return ops.pad(x, _sides(x, padding), mode)


_register_padding("reflection", "reflect")
_register_padding("replication", "edge")


@operator(aten.slice_scatter.default, promotes=True)
def slice_scatter(
    call: Call,
    x: Value,
    part: Value,
    dim: int = 0,
    start: Size | None = None,
    end: Size | None = None,
    step: int = 1,
) -> Value:
    require(step == 1, "its step is not 1")
    before = ops.slice_axis(x, dim, 0, start or 0)
    after = ops.slice_axis(x, dim, before.dims[dim] + part.dims[dim], None)
    return ops.concat([before, part, after], dim)


@operator(aten.select_scatter.default, promotes=True)
def select_scatter(call: Call, x: Value, part: Value, dim: int, index: Size) -> Value:
    return slice_scatter(call, x, ops.unsqueeze(part, [dim]), dim, index)


@operator(aten.slice_backward.default)
def slice_backward(call: Call, grad: Value, dims: Sequence[Size], *bounds: Any) -> Value:
    return slice_scatter(call, call.filled(0, dims), grad, *bounds)


@operator(aten.select_backward.default)
def select_backward(call: Call, grad: Value, dims: Sequence[Size], dim: int, index: Size) -> Value:
    return select_scatter(call, call.filled(0, dims), grad, dim, index)


@operator(aten.tril.default, aten.triu.default)
def triangle(call: Call, x: Value, diagonal: Size = 0) -> Value:
    rows = ops.unsqueeze(ops.arange(call.graph, x.dims[-2], diagonal), [1])
    side = "le" if call.node.target is aten.tril.default else "ge"
    return ops.select(ops.binary(ops.arange(call.graph, x.dims[-1]), rows, side), x, call.filled(0))


@operator(aten.pixel_shuffle.default)
def pixel_shuffle(call: Call, x: Value, factor: int) -> Value:
    *batch, channels, height, width = x.dims
    channels //= factor * factor
    cells = ops.reshape(x, (-1, channels, factor, factor, height, width))
    dims = (*batch, channels, height * factor, width * factor)
    return ops.reshape(ops.transpose(cells, (0, 1, 4, 2, 5, 3)), dims)


@operator(aten.pixel_unshuffle.default)
def pixel_unshuffle(call: Call, x: Value, factor: int) -> Value:
    *batch, channels, height, width = x.dims
    height, width = height // factor, width // factor
    cells = ops.reshape(x, (-1, channels, height, factor, width, factor))
    dims = (*batch, channels * factor * factor, height, width)
    return ops.reshape(ops.transpose(cells, (0, 1, 3, 5, 2, 4)), dims)


@operator(aten.channel_shuffle.default)
def channel_shuffle(call: Call, x: Value, groups: int) -> Value:
    return ops.emit(ShuffleDesc, {"src": x}, x.dtype, x.dims, groups=groups)
