"""Plans a copy between any two layouts and types."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

from primdnn.engine.errors import UnimplementedError
from primdnn.engine.jobs.packing import format_of
from primdnn.engine.jobs.program import Program, Ref, Tensor
from primdnn.engine.jobs.strided_copy import add_strided_copy
from primdnn.engine.tensor.layout import Axis, blocked_axes, ceil_div
from primdnn.engine.tensor.memory_desc import MemoryDesc, axis_order, dense, strided

BLOCK_BYTES = 1 << 15


def copy_cycles(src: MemoryDesc, dst: MemoryDesc) -> float:
    """The rough time of `add_copy` on one thread."""
    nbytes = src.size * src.dtype.size + dst.nbytes
    if dst.packing or (src.strides is None and dst.strides is None):
        return 1000 + nbytes / 4
    # Narrow elements are bound by their shuffles, and wide ones by the last level of cache.
    return 1000 + max(nbytes / 9, src.size / 3)


def add_zeros(program: Program, at: Ref, nbytes: int) -> None:
    """Adds the job that clears a run of bytes."""
    params = {"dst": at, "bytes": nbytes, "block": BLOCK_BYTES}
    program.add_job("zero", params, items=ceil_div(nbytes, BLOCK_BYTES), cycles=nbytes / 24)


def add_copy(program: Program, src: Tensor, dst: Tensor) -> None:
    """Adds the jobs that copy `src` to `dst`, which has the same dims and does not overlap it.

    Between equal types the bits move unchanged. The padding of a blocked `dst` is cleared.
    """
    if src.desc.packing:
        raise UnimplementedError(f"cannot read {src.desc}, which another implementation packed")
    if dst.desc.packing:
        if src.desc.strides is None or src.dtype != dst.dtype:
            src = _through_plain(program, src, dense(src.dims, dst.dtype))
        format_of(dst.desc).pack(program, src, dst)
    elif src.desc.size == 0:
        return
    elif src.desc.strides is not None and dst.desc.strides is not None:
        add_strided_copy(program, src, dst)
    elif src.desc.strides is not None or dst.desc.strides is not None:
        _add_blocked(program, src, dst)
    elif src.desc == dst.desc and src.desc.nbytes == src.desc.size * src.dtype.size:
        flat = dense((src.desc.size,), src.dtype)
        add_strided_copy(program, Tensor(src.at, flat), Tensor(dst.at, flat))
    else:
        middle = dense(src.dims, src.dtype, axis_order(dst.desc))
        _add_blocked(program, _through_plain(program, src, middle), dst)


def add_reference_copy(
    program: Program, src: Tensor, dst: Tensor, *, is_cast: bool = False
) -> None:
    """A copy between plain layouts, in plain C."""
    count, block = dst.desc.size, 1024
    params = {"src": src.struct(), "dst": dst.struct(), "is_cast": is_cast, "count": count}
    program.add_job(
        "reference_copy", params | {"block": block}, items=ceil_div(count, block), cycles=count * 50
    )


def _through_plain(program: Program, src: Tensor, desc: MemoryDesc) -> Tensor:
    middle = program.book_tensor("plain copy", desc)
    add_copy(program, src, middle)
    return middle


class _Piece(NamedTuple):
    """Part of one axis that is evenly spaced in a blocked layout and in a plain one."""

    first: int
    blocked_offset: int
    # Size, step in the index and stride in the blocked layout.
    parts: tuple[tuple[int, int, int], ...]


def _pieces(size: int, axis: Axis) -> Iterator[_Piece]:
    """Whole blocks first, then whole blocks of the next size down in what is left."""
    parts = [(n, prod(m for m, _ in axis[i + 1 :]), s) for i, (n, s) in enumerate(axis)]
    first = offset = 0
    for level, (_, step, stride) in enumerate(parts):
        count = (size - first) // step
        if count:
            yield _Piece(first, offset, ((count, step, stride), *parts[level + 1 :]))
        first, offset = first + count * step, offset + count * stride


def _add_blocked(program: Program, src: Tensor, dst: Tensor) -> None:
    """One side is blocked, and the other is plain."""
    blocked, plain = (src, dst) if src.desc.strides is None else (dst, src)
    size = blocked.dtype.size
    if blocked is dst and dst.desc.nbytes > dst.desc.size * size:
        add_zeros(program, dst.at, dst.desc.nbytes)
    axes = blocked_axes(blocked.dims, str(blocked.desc.layout))
    for pieces in product(*map(_pieces, src.dims, axes)):
        pairs = list(zip(pieces, plain.strides, strict=True))
        dims = tuple(n for piece in pieces for n, _, _ in piece.parts)
        views = [
            Tensor(
                blocked.at.plus(size * sum(piece.blocked_offset for piece in pieces)),
                strided(dims, blocked.dtype, tuple(s for p in pieces for _, _, s in p.parts)),
            ),
            Tensor(
                plain.at.plus(
                    plain.dtype.size * sum(piece.first * stride for piece, stride in pairs)
                ),
                strided(dims, plain.dtype, tuple(k * s for p, s in pairs for _, k, _ in p.parts)),
            ),
        ]
        source, target = views if blocked is src else views[::-1]
        add_strided_copy(program, source, target)
