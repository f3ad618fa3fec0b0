"""Arg max, arg min and top k: the best elements along an axis, and where they are."""

from dataclasses import dataclass
from math import log, log2
from typing import ClassVar

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_tensor
from primdnn.engine.describe.problem import Problem, of_any_type, output_desc
from primdnn.engine.dispatch.implementation import Config, Implementation
from primdnn.engine.errors import invalid, shown
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import (
    S64,
)
from primdnn.engine.tensor.layout import Dims
from primdnn.engine.tensor.memory_desc import MemoryDesc, axis_order, undecided
from primdnn.primitives.indexing.indices import check_index_type
from primdnn.primitives.indexing.scan import scan_of


@dataclass(frozen=True, kw_only=True)
class ArgMaxDesc(Descriptor):
    """`np.argmax`: the s64 index of the first largest element, or of the first NaN."""

    kind = "arg_max"
    parsers = {"src": parse_tensor, "axis": parse.integer}

    src: MemoryDesc
    axis: int

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return ArgProblem(self, attr, largest=True)


@dataclass(frozen=True, kw_only=True)
class ArgMinDesc(Descriptor):
    """`np.argmin`: the s64 index of the first smallest element, or of the first NaN."""

    kind = "arg_min"
    parsers = ArgMaxDesc.parsers

    src: MemoryDesc
    axis: int

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return ArgProblem(self, attr, largest=False)


@dataclass(frozen=True, kw_only=True)
class TopKDesc(Descriptor):
    """The `k` largest or smallest elements in `dst`, best first, and their places in s64 `indices`.

    The lower index wins a tie, and NaN is larger than any number.
    """

    kind = "top_k"
    parsers = {
        "src": parse_tensor,
        "k": parse.integer,
        "axis": parse.integer,
        "largest": parse.flag,
    }

    src: MemoryDesc
    k: int
    axis: int = -1
    largest: bool = True

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return TopKProblem(self, attr)


class ArgProblem(Problem):
    """Finds the `largest` element along `axis`, or else the smallest."""

    def __init__(self, desc: ArgMaxDesc | ArgMinDesc, attr: Attr, *, largest: bool) -> None:
        src, self.largest = desc.src, largest
        self.axis = axis = parse.axis_of("axis", desc.axis, len(src.dims))
        length = src.dims[axis]
        if not length:
            raise invalid(
                "axis", desc.axis, f"src has dims {src.dims}, and that axis must not be empty"
            )
        dst = output_desc("dst", desc.dst, src.dims[:axis] + src.dims[axis + 1 :], S64)
        check_index_type("dst", dst)
        if length - 1 > dst.dtype.limits[1]:
            raise invalid("dst", dst, f"its type must hold the last index, {length - 1}")
        super().__init__(attr, {"src": src}, {"dst": dst}, types=of_any_type("src", "dst"))


class TopKProblem(Problem):
    """Finds the `k` `largest` elements along `axis`, or else the smallest."""

    def __init__(self, desc: TopKDesc, attr: Attr) -> None:
        src, self.k, self.largest = desc.src, desc.k, desc.largest
        self.axis = axis = parse.axis_of("axis", desc.axis, len(src.dims))
        if not 0 <= desc.k <= src.dims[axis]:
            raise invalid(
                "k", desc.k, f"it must be from 0 to the axis's size, {shown(src.dims[axis])}"
            )
        dims = (*src.dims[:axis], desc.k, *src.dims[axis + 1 :])
        outputs = {
            "dst": output_desc("dst", desc.dst, dims, src.dtype),
            "indices": undecided(dims, S64),
        }
        super().__init__(attr, {"src": src}, outputs, types=of_any_type("src", *outputs))


class VectorArgMax(Implementation[ArgProblem, Config]):
    """Passes over whole vectors that cannot beat the best so far."""

    name = "vector"
    kernel: ClassVar[str] = "arg_max"

    def accept(self) -> Config:
        axis, order = self.problem.axis, axis_order(self.problem.args["src"])
        kept = [a - (a > axis) for a in order if a != axis]
        return Config({"src": self.dense("src", order), "dst": self.dense("dst", kept, S64)})

    def plan(self, config: Config, program: Program) -> None:
        problem, src = self.problem, self.problem.args["src"]
        scan = scan_of(program, program.tensors["dst"], axis_order(src), problem.axis)
        params = {"scan": scan, "largest": problem.largest, "nan_is_best": True, "k": 1}
        cycles = src.size * (0.25 if scan.length >= 128 else 2)
        program.add_job(self.kernel, params, items=scan.grid.items, cycles=cycles)


class ReferenceArgMax(VectorArgMax):
    """One element at a time."""

    name = "ref"
    is_reference = True
    kernel = "reference_top_k"


class VectorTopK(Implementation[TopKProblem, Config]):
    """Keeps the best in a heap, and passes over vectors that cannot enter it. A large k sorts."""

    name = "vector"
    kernel: ClassVar[str] = "top_k"
    _HEAP_ENTRY_BYTES = 16

    def _order(self) -> Dims:
        axis = self.problem.axis
        return (*[a for a in axis_order(self.problem.args["src"]) if a != axis], axis)

    def accept(self) -> Config:
        order, dtype = self._order(), self.problem.args["src"].dtype
        types = {"src": dtype, "dst": dtype, "indices": S64}
        return Config({name: self.dense(name, order, types[name]) for name in types})

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        scan = scan_of(program, program.tensors["indices"], self._order(), problem.axis)
        # Of a row in random order, about this many elements enter the heap.
        entering = problem.k * (2 + log(scan.length / problem.k))
        heap_cycles, sort_cycles = (
            scan.length / 4 + entering * 12 * log2(2 * problem.k),
            8000 + 20 * scan.length,
        )
        can_sort = not self.is_reference and scan.type != S64.code and scan.length < 2**32
        sorts = can_sort and sort_cycles < heap_cycles
        entries = scan.length if sorts else problem.k
        heap = program.book("heap", entries * self._HEAP_ENTRY_BYTES, per_thread=True)
        program.add_job(
            "top_k_by_sorting" if sorts else self.kernel,
            {"scan": scan, "largest": problem.largest, "nan_is_best": problem.largest}
            | {"k": problem.k, "values": program.ref("dst"), "heap": heap},
            items=scan.grid.items,
            cycles=scan.grid.rows * min(heap_cycles, sort_cycles),
        )


class ReferenceTopK(VectorTopK):
    """Searches the whole line for each result."""

    name = "ref"
    is_reference = True
    kernel = "reference_top_k"
