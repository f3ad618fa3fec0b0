"""Rotary embedding: turns pairs of elements by angles that depend on their position."""

from dataclasses import dataclass
from math import prod
from typing import ClassVar

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_optional_tensor, parse_tensor
from primdnn.engine.describe.problem import Problem, check_dims, output_desc
from primdnn.engine.dispatch.implementation import Config, Implementation
from primdnn.engine.errors import invalid
from primdnn.engine.jobs.epilogue import broadcast
from primdnn.engine.jobs.program import Program
from primdnn.engine.jobs.short_rows import merged
from primdnn.engine.tensor.data_type import F32, FLOAT_TYPES, S64
from primdnn.engine.tensor.memory_desc import (
    MemoryDesc,
)
from primdnn.primitives.common.dense import ITEM_FLOATS, Grid, leading_order
from primdnn.primitives.common.walk import walk_of
from primdnn.primitives.indexing.indices import INDEX_TYPES, add_index_check, check_index_type, view


@dataclass(frozen=True, kw_only=True)
class RotaryDesc(Descriptor):
    """Turns `src`, which is (batch, heads, length, size), by tables of (positions, pairs).

    The first 2 x pairs elements of each vector turn, and the rest are copied. Element i pairs with
    i + pairs, or if `interleaved` with its neighbour. `positions` is (batch, length) or (length,),
    and None is 0, 1, 2...
    """

    kind = "rotary"
    parsers = {
        **dict.fromkeys(("src", "cos", "sin"), parse_tensor),
        "positions": parse_optional_tensor,
        "interleaved": parse.flag,
    }

    src: MemoryDesc
    cos: MemoryDesc
    sin: MemoryDesc
    positions: MemoryDesc | None = None
    interleaved: bool = False

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return RotaryProblem(self, attr)


class RotaryProblem(Problem):
    """Every tensor but `positions` holds floats."""

    def __init__(self, desc: RotaryDesc, attr: Attr) -> None:
        src, cos, positions = desc.src, desc.cos, desc.positions
        self.interleaved = desc.interleaved
        if len(src.dims) != 4:
            raise invalid("src", src, "its dims must be (batch, heads, length, size)")
        batch, _, length, size = src.dims
        if len(cos.dims) != 2 or 2 * cos.dims[1] > size:
            raise invalid("cos", cos, f"its dims must be (positions, at most {size // 2})")
        check_dims("sin", desc.sin, cos.dims)
        if positions is not None:
            check_index_type("positions", positions)
            if positions.dims not in ((batch, length), (1, length), (length,)):
                raise invalid(
                    "positions", positions, f"its dims must be {(batch, length)} or {(length,)}"
                )
        elif cos.dims[0] < length:
            raise invalid("cos", cos, f"with no positions, it needs at least {length} rows")
        super().__init__(
            attr,
            {"src": src, "cos": cos, "sin": desc.sin, "positions": positions},
            {"dst": output_desc("dst", desc.dst, src.dims, src.dtype)},
            in_place=[("dst", "src")],
            types={
                **dict.fromkeys(("src", "cos", "sin", "dst"), FLOAT_TYPES),
                "positions": INDEX_TYPES,
            },
        )


class VectorRotary(Implementation[RotaryProblem, Config]):
    """Reads every tensor where it lies, if its last axis is contiguous."""

    name = "vector"
    kernel: ClassVar[str] = "rotary"

    def accept(self) -> Config:
        args = self.problem.args
        order = (*[axis for axis in leading_order([args["src"], args["dst"]]) if axis != 3], 3)
        dtype = args["src"].dtype if args["src"].dtype is args["dst"].dtype else F32
        tables = dtype if args["cos"].dtype is args["sin"].dtype is dtype else F32
        layouts = {name: self.contiguous(name, order, dtype) for name in ("src", "dst")}
        layouts |= {name: self.contiguous(name, (0, 1), tables) for name in ("cos", "sin")}
        if "positions" in args:
            layouts["positions"] = self.dense("positions", dtype=S64)
        return Config(layouts)

    def plan(self, config: Config, program: Program) -> None:
        src, cos, sin, dst = (program.tensors[name] for name in ("src", "cos", "sin", "dst"))
        rows, size = src.dims[:3], src.dims[3]
        positions = program.tensors.get("positions")
        if positions is None:
            positions = program.book_dense("positions", rows[2:], S64)
            program.add_job("count_up", {"dst": positions.at, "count": rows[2]}, items=1, cycles=0)
        else:
            add_index_check(program, "positions", cos.dims[0], "axis 0 of cos", self.is_reference)
        batch_stride, step = broadcast(positions, (rows[0], rows[2])).strides
        tensors = [view(tensor, rows, tensor.strides[:3]) for tensor in (dst, src)]
        tensors = merged([*tensors, view(positions, rows, (batch_stride, 0, step))])
        grid = Grid(prod(rows), 1, max(1, ITEM_FLOATS // size), 1)
        walk = walk_of([view(t, (*t.dims, 1), (*t.strides, 0)) for t in tensors], lambda *_: grid)
        program.add_job(
            self.kernel,
            {"walk": walk, "cos": cos.struct(), "sin": sin.struct(), "size": size}
            | {
                "length": cos.dims[0],
                "pairs": cos.dims[1],
                "interleaved": self.problem.interleaved,
            },
            items=grid.items,
            cycles=src.desc.size / 2,
        )


class ReferenceRotary(VectorRotary):
    """One pair at a time."""

    name = "ref"
    is_reference = True
    kernel = "reference_rotary"
