"""Pad: a tensor inside a border."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan, prod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from primdnn.cdefs import lib
from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_tensor
from primdnn.engine.describe.problem import (
    Problem,
    check_type,
    of_any_type,
    output_desc,
)
from primdnn.engine.dispatch.implementation import Config, Implementation
from primdnn.engine.errors import invalid
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import (
    BOOL,
    ELEMENT_TYPES,
    DataType,
)
from primdnn.engine.tensor.layout import Dims
from primdnn.engine.tensor.memory_desc import (
    MemoryDesc,
)
from primdnn.primitives.common.dense import (
    leading_order,
    streaming_grid,
)

MODES = ("constant", "reflect", "edge", "wrap")
Widths = int | Sequence[int] | Sequence[Sequence[int]]


def _parse_padding(name: str, value: Any) -> object:
    parser = (
        parse.tuple_of(parse.integer_or_integers) if parse.is_sequence(value) else parse.integer
    )
    return parser(name, value)


def _parse_value(name: str, value: Any) -> float:
    """A number, or NaN. That is always one object, so that equal descriptors compare equal."""
    if isinstance(value, float | np.floating) and value != value:
        return nan
    return parse.exact_number(name, bool(value) if isinstance(value, np.bool_) else value)


@dataclass(frozen=True, kw_only=True)
class PadDesc(Descriptor):
    """`np.pad`. `padding` is one width, one (before, after) pair, or a pair for each axis.

    `mode` is `constant`, which fills with `value`, or `reflect`, `edge` or `wrap`.
    """

    kind = "pad"
    parsers = {
        "src": parse_tensor,
        "padding": _parse_padding,
        "mode": parse.one_of(MODES),
        "value": _parse_value,
    }

    src: MemoryDesc
    padding: Widths
    mode: str = "constant"
    value: float = 0

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return PadProblem(self, attr)


class PadProblem(Problem):
    """`padding` has a pair for each axis, and `bits` are those of the constant in `src`'s type."""

    def __init__(self, desc: PadDesc, attr: Attr) -> None:
        src, self.mode = desc.src, desc.mode
        check_type("src", src, ELEMENT_TYPES)
        self.padding = _pairs(desc.padding, len(src.dims))
        self.bits = _bits(desc.value, src.dtype) if desc.mode == "constant" else 0
        dims = tuple([size + sum(pair) for size, pair in zip(src.dims, self.padding, strict=True)])
        if desc.mode != "constant" and any(
            n and not size for n, size in zip(dims, src.dims, strict=True)
        ):
            raise invalid(
                "mode",
                desc.mode,
                f"only constant can pad an empty axis, and src has dims {src.dims}",
            )
        dst = output_desc("dst", desc.dst, dims, src.dtype)
        super().__init__(attr, {"src": src}, {"dst": dst}, types=of_any_type("src", "dst"))


def _pairs(padding: Widths, rank: int) -> list[list[int]]:
    try:
        pairs: list[list[int]] = np.broadcast_to(np.array(padding, object), (rank or 1, 2))[
            :rank
        ].tolist()
    except ValueError:
        pairs = [[-1]]
    if not all(isinstance(width, int) and width >= 0 for pair in pairs for width in pair):
        rule = f"it must be one width, one (before, after) pair or {rank} pairs, and none negative"
        raise invalid("padding", padding, rule)
    return pairs


def _bits(value: float, dtype: DataType) -> int:
    """As in NumPy, an integer drops a fraction."""
    low, high = dtype.limits
    if dtype.is_integer and dtype is not BOOL:
        if not low - 1 < value < high + 1:
            raise invalid("value", value, f"{dtype} holds only {low} to {high}")
        return int(value)
    with np.errstate(over="ignore"):
        return int.from_bytes(np.array(float(value)).astype(dtype.numpy).tobytes(), "little")


class _Axis(NamedTuple):
    """C's `struct pad_axis`."""

    src_size: int
    dst_size: int
    before: int
    src_stride: int


class VectorPad(Implementation[PadProblem, Config]):
    """Writes each row of `dst` once: its border, and a run of `src`."""

    name = "vector"
    kernel: ClassVar[str] = "pad"

    def accept(self) -> Config:
        args = self.problem.args
        order = leading_order([args["src"], args["dst"]])
        src, packed = self.plain("src", order), self.dense("src", order)
        inner = order[self._last_padded(order) :]
        if any(src.placement[axis] != packed.placement[axis] for axis in inner):
            src = packed
        return Config({"src": src, "dst": self.dense("dst", order, src.dtype)})

    def _last_padded(self, order: Dims) -> int:
        """Its place in `order`. From there on, a row of `src` is contiguous."""
        return max(
            (i for i, axis in enumerate(order) if any(self.problem.padding[axis])), default=0
        )

    def plan(self, config: Config, program: Program) -> None:
        problem, src, dst = self.problem, program.tensors["src"], program.tensors["dst"]
        order = leading_order([problem.args["src"], problem.args["dst"]])
        last = self._last_padded(order)
        unit = prod(src.dims[axis] for axis in order[last + 1 :])
        axes = [
            _Axis(src.dims[a], dst.dims[a], problem.padding[a][0], src.strides[a])
            for a in order[: last + 1]
            if dst.dims[a] > 1 or a == order[last] or not src.dims[a]
        ] or [_Axis(1, 1, 0, 0)]
        cols = axes[-1].dst_size * unit
        grid = streaming_grid(dst.desc.size // cols, cols, dst.dtype.size)
        program.add_job(
            self.kernel,
            {"mode": getattr(lib, f"PAD_{problem.mode.upper()}"), "type": dst.dtype.code}
            | {"src": src.at, "dst": dst.at, "grid": grid, "rank": len(axes), "axes": axes}
            | {"unit": unit, "value": problem.bits},
            items=grid.items,
            cycles=grid.rows * 20 + dst.desc.nbytes / 8,
        )


class ReferencePad(VectorPad):
    """One element at a time."""

    name = "ref"
    is_reference = True
    kernel = "reference_pad"
