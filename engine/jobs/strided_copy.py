"""Plans a copy between two plain layouts: merges their axes, and picks a kernel and its tiles."""

from collections.abc import Mapping, Sequence
from functools import cache
from math import prod
from typing import Any, NamedTuple

from primdnn.cdefs import lib
from primdnn.engine.jobs.program import Program, Ref, Tensor
from primdnn.engine.tensor.data_type import BF16, F32, NIBBLE_TYPES, U8, DataType
from primdnn.engine.tensor.layout import ceil_div, merge_axes

# What an item moves, in bytes of the narrower type.
TILE_BYTES = 1 << 14
# The widest vector of any instruction set, and the part of one that transposes load at a time.
VECTOR_BYTES, SEGMENT_BYTES = 64, 16
# Rows a multiple of this many bytes apart share a few sets of the cache, and evict each other.
ALIASING_BYTES = 1024


class _Axis(NamedTuple):
    """Strides count bytes."""

    size: int
    src: int
    dst: int


class _Split(NamedTuple):
    """C's `struct copy_split`."""

    size: int
    block: int
    pieces: int


def _split(size: int, block: int, least: int = 1) -> _Split:
    """A remainder below `least` joins the piece before it."""
    return _Split(size, block, max(1, ceil_div(size - least + 1, block)))


def _struct(axes: Sequence[_Axis]) -> tuple[Any, ...]:
    """C's `struct copy_axes`."""
    return (len(axes), *zip(*axes, strict=True))


def lies_across(src: Tensor, dst: Tensor) -> bool:
    """Whether `src` is contiguous along one axis, and has gaps along the one that `dst` walks."""
    steps = [(abs(d), abs(s)) for s, d in zip(src.strides, dst.strides, strict=True) if d]
    return bool(steps) and min(steps)[1] > 1 and any(s == 1 for _, s in steps)


def add_strided_copy(
    program: Program,
    src: Tensor,
    dst: Tensor,
    quantization: Mapping[str, Ref] | None = None,
    *,
    is_cast: bool = False,
) -> None:
    """Adds the job that copies a tensor that is not empty.

    `quantization` has single scales and zero points, by the names of `struct conversion`. A cast
    truncates and wraps.
    """
    copy = _Copy(src, dst, quantization or {})
    kernel, fields, splits = copy.interleave() or copy.transpose() or copy.rows()
    conversion = {
        "src_type": copy.src_type.code,
        "dst_type": copy.dst_type.code,
        "is_cast": is_cast,
        **(quantization or {}),
    }
    params = {"src": copy.src, "dst": copy.dst, "conversion": conversion, **fields, **splits}
    items = prod(axis.size for axis in copy.axes) * prod(s.pieces for s in splits.values())
    nbytes = src.desc.size * (src.dtype.size + dst.dtype.size)
    program.add_job(kernel, params | {"outer": _struct(copy.axes)}, items=items, cycles=nbytes / 12)


_Plan = tuple[str, dict[str, Any], dict[str, _Split]]


class _Copy:
    """A copy in its simplest form. `axes` run upwards through dst, outermost first.

    A method that plans the copy removes the axes that an item covers, and leaves the outer ones.
    """

    def __init__(self, src: Tensor, dst: Tensor, quantization: Mapping[str, Ref]) -> None:
        self.src, self.dst = src.at, dst.at
        self.src_type, self.dst_type = src.dtype, dst.dtype
        self.converts = src.dtype is not dst.dtype or bool(quantization)
        if src.dtype in NIBBLE_TYPES and not self.converts:
            self.src_type = self.dst_type = U8
        axes = [
            _Axis(size, s * src.dtype.size, d * dst.dtype.size)
            for size, s, d in zip(src.dims, src.strides, dst.strides, strict=True)
        ]
        axes = sorted([self._flipped(a) if a.dst < 0 else a for a in axes], key=lambda a: -a.dst)
        sizes, *strides = zip(_Axis(1, 0, 0), *axes, strict=True)
        sizes, strides = merge_axes(sizes, strides)
        self.axes = list(map(_Axis, sizes, *strides))
        run, size = self.axes[-1], src.dtype.size
        # A run of two or four bytes moves as one element.
        wider: dict[int, DataType] = {2: BF16, 4: F32}
        is_short = run.src == run.dst == size and run.size * size in wider
        if is_short and len(self.axes) > 1 and not self.converts:
            self.src_type = self.dst_type = wider[self.axes.pop().size * size]
        self.size = min(self.src_type.size, self.dst_type.size)

    def _flipped(self, axis: _Axis) -> _Axis:
        self.src = self.src.plus((axis.size - 1) * axis.src)
        self.dst = self.dst.plus((axis.size - 1) * axis.dst)
        return _Axis(axis.size, -axis.src, -axis.dst)

    def _crossing(self) -> tuple[_Axis, _Axis] | None:
        """The axes along which src and dst are contiguous, if they are two."""
        write, size = self.axes[-1], self.src_type.size
        if write.dst != self.dst_type.size or abs(write.src) in (0, size):
            return None
        for index, read in enumerate(self.axes):
            if abs(read.src) == size:
                self.axes[index] = read if read.src > 0 else self._flipped(read)
                return self.axes[index], write
        return None

    def interleave(self) -> _Plan | None:
        """For a few planes, interleaved on one side."""
        crossing = self._crossing()
        if crossing is None:
            return None
        read, write = crossing
        src_is_interleaved = read.size < write.size
        planes, pixels = (read, write) if src_is_interleaved else (write, read)
        is_interleaved = (
            write.src == read.size * read.src
            if src_is_interleaved
            else read.dst == write.size * write.dst
        )
        is_few = planes.size * self.size < SEGMENT_BYTES or (
            planes.size < 8 and not src_is_interleaved
        )
        if self.size == 8 or not (
            is_interleaved and is_few and pixels.size * self.size >= VECTOR_BYTES
        ):
            return None
        self.axes = [axis for axis in self.axes if axis is not read and axis is not write]
        fields = {
            "planes": planes.size,
            "src_is_interleaved": src_is_interleaved,
            "plane_stride": planes.dst if src_is_interleaved else planes.src,
            "shuffles": _shuffles(planes.size, self.size, src_is_interleaved),
        }
        least = VECTOR_BYTES // self.size
        block = TILE_BYTES // (planes.size * VECTOR_BYTES) * least
        return "interleave", fields, {"pixels": _split(pixels.size, block, least)}

    def transpose(self) -> _Plan | None:
        """For tiles that are transposed in registers."""
        crossing = self._crossing()
        if crossing is None:
            return None
        reads, writes = [crossing[0]], [crossing[1]]
        rest = [axis for axis in self.axes if axis is not reads[0] and axis is not writes[0]]
        read, write = reads[0].size, writes[0].size
        # The shorter side takes in the axis that continues it, until neither can.
        while True:
            next_read = next((a for a in rest if a.src == read * self.src_type.size), None)
            next_write = next((a for a in rest if a.dst == write * self.dst_type.size), None)
            if next_read and (read <= write or not next_write):
                reads.insert(0, rest.pop(rest.index(next_read)))
                read *= next_read.size
            elif next_write:
                writes.insert(0, rest.pop(rest.index(next_write)))
                write *= next_write.size
            else:
                break
        if read * self.size < SEGMENT_BYTES or write < 3:
            return None
        self.axes = rest
        least = VECTOR_BYTES // self.size
        write_block = min(write, 64)
        pitch = max(write_block * self.size, VECTOR_BYTES)
        read_block = min(TILE_BYTES // pitch // least * least, 256)
        src_aliases = writes[-1].src % ALIASING_BYTES == 0
        dst_aliases = reads[-1].dst % ALIASING_BYTES == 0
        fields = {
            "reads": _struct(reads),
            "writes": _struct(writes),
            "is_buffered": self.converts or (src_aliases and dst_aliases and self.size > 1),
            "follows_dst": self.converts or not src_aliases,
        }
        splits = {
            "read": _split(read, read_block, SEGMENT_BYTES // self.size),
            "write": _split(write, write_block, least // 2),
        }
        return "transpose", fields, splits

    def rows(self) -> _Plan:
        """For any copy: rows along dst's innermost axis, in tiles that keep src close together."""
        axes, absent = self.axes, _Axis(1, 0, 0)
        run = axes.pop()
        if axes and run.size < min(4, axes[-1].size) and run.src != self.src_type.size:
            run, axes[-1] = axes[-1], run
        fast = axes.pop() if axes else absent
        slow = min(reversed(axes), key=lambda axis: abs(axis.src), default=absent)
        if axes:
            axes.remove(slow)
        is_across = any(0 < abs(axis.src) < abs(run.src) for axis in (fast, slow))
        is_contiguous = (run.src, run.dst) == (self.src_type.size, self.dst_type.size)
        widest = max(4, self.src_type.size, self.dst_type.size)
        elements = TILE_BYTES // (self.size if is_contiguous else widest)
        run_block = min(run.size, 128 if is_across else elements)
        rows = min(elements // run_block, lib.COPY_ROWS)
        slow_share = min(slow.size, 16) if abs(slow.src) < abs(fast.src) else 1
        fast_block = min(fast.size, max(rows // slow_share, 1))
        fields = {
            "src_strides": (slow.src, fast.src, run.src),
            "dst_strides": (slow.dst, fast.dst, run.dst),
        }
        splits = {
            "slow": _split(slow.size, rows // fast_block),
            "fast": _split(fast.size, fast_block),
            "run": _split(run.size, run_block),
        }
        return "copy", fields, splits


@cache
def _shuffles(planes: int, size: int, src_is_interleaved: bool) -> bytes:
    """The table of `struct interleave_params`."""
    table = bytearray(b"\x80" * (planes * planes * SEGMENT_BYTES))
    for plane in range(planes):
        for byte in range(SEGMENT_BYTES):
            piece, place = divmod((byte // size * planes + plane) * size + byte % size, 16)
            if src_is_interleaved:
                table[(plane * planes + piece) * SEGMENT_BYTES + byte] = place
            else:
                table[(piece * planes + plane) * SEGMENT_BYTES + place] = byte
    return bytes(table)
