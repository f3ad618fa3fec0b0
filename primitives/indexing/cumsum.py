"""Cumsum: running sums along an axis."""

from dataclasses import dataclass
from typing import ClassVar

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_tensor
from primdnn.engine.describe.problem import Problem, of_any_type, output_desc
from primdnn.engine.dispatch.implementation import Config, Implementation
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import (
    F32,
    S64,
)
from primdnn.engine.tensor.memory_desc import (
    MemoryDesc,
)
from primdnn.primitives.common.dense import leading_order
from primdnn.primitives.indexing.scan import scan_of


@dataclass(frozen=True, kw_only=True)
class CumsumDesc(Descriptor):
    """`np.cumsum`. Floats are summed in double precision. Integers give s64."""

    kind = "cumsum"
    parsers = {"src": parse_tensor, "axis": parse.integer}

    src: MemoryDesc
    axis: int

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return CumsumProblem(self, attr)


class CumsumProblem(Problem):
    """`axis` counts from the start."""

    def __init__(self, desc: CumsumDesc, attr: Attr) -> None:
        src = desc.src
        self.axis = parse.axis_of("axis", desc.axis, len(src.dims))
        dst = output_desc("dst", desc.dst, src.dims, S64 if src.dtype.is_integer else src.dtype)
        types = of_any_type("src", "dst")
        super().__init__(attr, {"src": src}, {"dst": dst}, in_place=[("dst", "src")], types=types)


class VectorCumsum(Implementation[CumsumProblem, Config]):
    """Each lane of a vector sums one line."""

    name = "vector"
    kernel: ClassVar[str] = "cumsum"

    def accept(self) -> Config:
        args = self.problem.args
        order, dtype = leading_order(args.values()), S64 if args["src"].dtype.is_integer else F32
        return Config({name: self.dense(name, order, dtype) for name in args})

    def plan(self, config: Config, program: Program) -> None:
        dst, order = program.tensors["dst"], leading_order(self.problem.args.values())
        scan = scan_of(program, dst, order, self.problem.axis, band=max(1, self.isa.vlen))
        program.add_job(self.kernel, scan._asdict(), items=scan.grid.items, cycles=dst.desc.size)


class ReferenceCumsum(VectorCumsum):
    """One element at a time."""

    name = "ref"
    is_reference = True
    kernel = "reference_cumsum"
