"""Copies that move, join or convert elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import primdnn as dnn
from primdnn.engine import parse
from primdnn.engine.errors import invalid
from primdnn.engine.tensor.data_type import DataTypeLike
from primdnn.engine.tensor.memory import Array, TensorLike
from primdnn.engine.untraced import untraced
from primdnn.functional._call import call, call_on_list, numbered


@untraced
def reorder(
    x: TensorLike,
    *,
    dtype: DataTypeLike | None = None,
    layout: str | None = None,
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """A copy in another type and plain layout, row-major by default. Integers saturate."""
    return call(_reorder_desc, {"src": x}, out, post_ops, operands, dtype=dtype, layout=layout)


@untraced
def cast(x: TensorLike, dtype: DataTypeLike, *, out: TensorLike | None = None) -> Array:
    """A copy in another type, as NumPy's `astype`: floats truncate, and integers wrap."""
    return call(_cast_desc, {"src": x}, out, dtype=dtype)


@untraced
def transpose(
    x: TensorLike, axes: Sequence[int] | None = None, *, out: TensorLike | None = None
) -> Array:
    """A copy whose axis i is `axes[i]` of `x`. None reverses them."""
    return call(dnn.TransposeDesc, {"src": x}, out, axes=axes)


@untraced
def reshape(x: TensorLike, shape: Sequence[int], *, out: TensorLike | None = None) -> Array:
    """A copy with the same elements in row-major order. One size may be -1."""
    return call(dnn.ReshapeDesc, {"src": x}, out, shape=shape)


@untraced
def shuffle(x: TensorLike, groups: int, axis: int = 1, *, out: TensorLike | None = None) -> Array:
    """Cuts an axis into `groups` equal runs, and takes one element from each in turn."""
    return call(dnn.ShuffleDesc, {"src": x}, out, groups=groups, axis=axis)


@untraced
def concat(srcs: Sequence[TensorLike], axis: int, *, out: TensorLike | None = None) -> Array:
    """Joins tensors along an axis."""
    return _join(srcs, out, (), {}, descriptor=dnn.ConcatDesc, axis=axis)


@untraced
def sum(
    srcs: Sequence[TensorLike],
    *,
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """Adds tensors of the same dims."""
    return _join(srcs, out, post_ops, operands, descriptor=dnn.SumDesc)


def _reorder_desc(
    src: dnn.MemoryDesc,
    dtype: DataTypeLike | None,
    layout: str | None,
    dst: dnn.MemoryDesc | None = None,
) -> dnn.Descriptor:
    wanted = dnn.MemoryDesc(src.dims, (dst or src).dtype if dtype is None else dtype, layout)
    if dst and (dst.dtype != wanted.dtype or (layout and dst != wanted)):
        raise dnn.InvalidArgumentsError(f"out is {dst}, but dtype and layout ask for {wanted}")
    return dnn.ReorderDesc(src=src, dst=dst or wanted)


def _cast_desc(
    src: dnn.MemoryDesc, dtype: DataTypeLike, dst: dnn.MemoryDesc | None = None
) -> dnn.Descriptor:
    wanted = dnn.MemoryDesc(src.dims, dtype, "any")
    if dst and dst.dtype != wanted.dtype:
        raise dnn.InvalidArgumentsError(f"out is {dst}, but dtype asks for {wanted.dtype}")
    return dnn.CastDesc(src=src, dst=dst or wanted)


def _join(
    srcs: Sequence[TensorLike],
    out: TensorLike | None,
    post_ops: Sequence[dnn.PostOp],
    operands: dict[str, Any],
    **options: Any,
) -> Array:
    if not parse.is_sequence(srcs):
        raise invalid("srcs", srcs, "it must be a sequence")
    srcs = tuple(srcs)
    is_bare = out is None and type(post_ops) is tuple and not post_ops and not operands
    if is_bare and (dst := call_on_list(_joined_desc, srcs, **options)) is not None:
        return dst
    return call(_joined_desc, numbered(srcs), out, post_ops, operands, **options)


def _joined_desc(descriptor: type[dnn.Descriptor], **fields: Any) -> dnn.Descriptor:
    fields["srcs"] = [fields.pop(name) for name in list(fields) if name.startswith("src")]
    return descriptor(**fields)
