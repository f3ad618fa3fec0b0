"""The packed format that keeps weights in their own narrow type. It is the same on every CPU."""

from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np

from primdnn.cdefs import lib
from primdnn.engine.jobs.copy import add_copy
from primdnn.engine.jobs.packing import FORMATS, PackedFormat
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import BF16, F16, S4, S8, U4, U8, DataType
from primdnn.engine.tensor.layout import Dims, ceil_div, round_up
from primdnn.engine.tensor.memory import Array, Memory
from primdnn.engine.tensor.memory_desc import MemoryDesc, Packing, dense, packed
from primdnn.primitives.common.matrix.base import step_along
from primdnn.primitives.common.matrix.problem import Axes

FORMAT, VERSION = "narrow", 1
PANEL_COLS: int = lib.NARROW_COLS
MATRIX = Axes((), (0,), (1,))


class _Kind(NamedTuple):
    code: int
    bits: int
    offset: int


KINDS = {
    S4: _Kind(lib.NARROW_NIBBLES, 4, 8),
    U4: _Kind(lib.NARROW_NIBBLES, 4, 0),
    S8: _Kind(lib.NARROW_BYTES, 8, 128),
    U8: _Kind(lib.NARROW_BYTES, 8, 0),
    BF16: _Kind(lib.NARROW_BF16, 16, 0),
    F16: _Kind(lib.NARROW_F16, 16, 0),
}


class Narrow(NamedTuple):
    """The geometry of C's `struct narrow`. `places` is the depth with all its padding."""

    dtype: DataType
    depth: int
    cols: int
    group: int
    run: int
    block: int
    places: int

    @classmethod
    def of(cls, dtype: DataType, depth: int, cols: int, group: int | None) -> "Narrow":
        """None, or a group as long as a column, makes each column one group."""
        if not dtype.is_integer:
            return cls(dtype, depth, cols, max(1, depth), depth, 1, depth)
        if group is None or group >= depth:
            group, run = max(1, depth), round_up(depth or 1, lib.NARROW_BLOCK)
        else:
            run = round_up(group, 8)
        block, (whole, rest) = gcd(run, lib.NARROW_BLOCK), divmod(depth, group)
        return cls(dtype, depth, cols, group, run, block, whole * run + round_up(rest, block))

    @property
    def groups(self) -> int:
        """The groups in a column."""
        return ceil_div(self.depth, self.group)

    @property
    def panel_bytes(self) -> int:
        """The size of a panel."""
        return self.places * PANEL_COLS * KINDS[self.dtype].bits // 8

    @property
    def matrix_bytes(self) -> int:
        """The size of all the panels of a matrix."""
        return ceil_div(self.cols, PANEL_COLS) * self.panel_bytes

    def struct(
        self, scales: Tensor | None = None, zero_points: Tensor | None = None
    ) -> dict[str, Any]:
        """C's `struct narrow`. The tensors are laid out `by_panel`."""
        kind = KINDS[self.dtype]
        fields: dict[str, Any] = {
            "kind": kind.code,
            "offset": kind.offset,
            "depth": self.depth,
            "cols": self.cols,
            "group": self.group,
            "groups": self.groups,
            "run": self.run,
            "block": self.block,
            "panel_bytes": self.panel_bytes,
        }
        for name, values in (("scale", scales), ("zero_point", zero_points)):
            if values is not None:
                fields |= {f"{name}s": values.at, f"{name}_type": values.dtype.code}
        return fields


def narrow_layout(weights: MemoryDesc, axes: Axes, group: int | None) -> tuple[MemoryDesc, Narrow]:
    """The packed layout of weights whose rows and columns lie on these axes, and its geometry."""
    matrices, depth, cols = _sizes(weights.dims, axes)
    narrow = Narrow.of(weights.dtype, depth, cols, group)
    params = (tuple(axes), narrow.group)
    return packed(weights, Packing(FORMAT, VERSION, params, matrices * narrow.matrix_bytes)), narrow


def by_panel(values: MemoryDesc) -> MemoryDesc:
    """The layout of (groups, N) scales or zero points in which each panel's lie together."""
    return MemoryDesc(values.dims, values.dtype, f"Ba{PANEL_COLS}b")


def _sizes(dims: Dims, axes: Axes) -> list[int]:
    return [prod([dims[axis] for axis in part]) for part in axes]


def _geometry(desc: MemoryDesc) -> tuple[Axes, Narrow]:
    assert desc.packing is not None
    axes, group = desc.packing.params
    return Axes(*axes), narrow_layout(desc, Axes(*axes), group)[1]


def _pack(program: Program, plain: Tensor, dst: Tensor) -> None:
    (axes, narrow), size = _geometry(dst.desc), plain.dtype.size
    if plain.desc.size == 0:
        return
    k_step, n_step = step_along(plain.desc, axes.rows), step_along(plain.desc, axes.cols)
    if k_step is None or n_step is None:
        ordered = dense(plain.dims, plain.dtype, axes.batch + axes.rows + axes.cols)
        given, plain = plain, program.book_tensor("ordered weights", ordered)
        add_copy(program, given, plain)
        k_step, n_step = narrow.cols, 1
    batch_dims = [plain.dims[axis] for axis in axes.batch]
    batch_strides = [plain.strides[axis] * size for axis in axes.batch]
    params = {
        "src": (plain.at, plain.dtype.code, k_step * size, n_step * size, batch_strides),
        "narrow": narrow.struct(),
        "dst": dst.at,
        "batch_rank": len(batch_dims),
        "batch_dims": batch_dims,
    }
    items = prod(batch_dims) * ceil_div(narrow.cols, PANEL_COLS)
    program.add_job("pack_narrow", params, items=items, cycles=plain.desc.size / 2)


def _unpack(memory: Memory) -> Array:
    desc = memory.desc
    axes, narrow = _geometry(desc)
    if desc.size == 0:
        return np.zeros(desc.dims, desc.dtype.numpy)
    kind, panels = KINDS[desc.dtype], ceil_div(narrow.cols, PANEL_COLS)
    if kind.bits == 16:
        values = memory.raw().view(desc.dtype.numpy)
    else:
        words = memory.raw().reshape(-1, PANEL_COLS, 4)
        if kind.bits == 4:
            words = np.concatenate([words & 15, words >> 4], axis=-1)
        values = (words.swapaxes(1, 2) ^ kind.offset).view(desc.dtype.numpy)
    group, k = np.divmod(np.arange(narrow.depth), narrow.group)
    values = values.reshape(-1, panels, narrow.places, PANEL_COLS)[:, :, group * narrow.run + k]
    values = values.swapaxes(1, 2).reshape(-1, narrow.depth, panels * PANEL_COLS)
    order = axes.batch + axes.rows + axes.cols
    values = values[..., : narrow.cols].reshape([desc.dims[axis] for axis in order])
    weights: Array = values.transpose(np.argsort(order))
    return weights


FORMATS[FORMAT] = PackedFormat(VERSION, _pack, _unpack)
