"""Gathers: slices or single elements, picked along an axis by a tensor of indices."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_tensor
from primdnn.engine.describe.problem import Problem, broadcast_dims, of_any_type, output_desc
from primdnn.engine.dispatch.implementation import Config, Implementation
from primdnn.engine.errors import invalid
from primdnn.engine.jobs.epilogue import broadcast
from primdnn.engine.jobs.program import Program
from primdnn.engine.jobs.short_rows import merged
from primdnn.engine.tensor.data_type import S64
from primdnn.engine.tensor.memory_desc import (
    MAX_DIMS,
    MemoryDesc,
    axis_order,
    undecided,
)
from primdnn.primitives.common.dense import streaming_grid
from primdnn.primitives.common.walk import walk_of
from primdnn.primitives.indexing.indices import add_index_check, check_index_type, view


@dataclass(frozen=True, kw_only=True)
class GatherDesc(Descriptor):
    """`np.take`: the dims of `indices` replace that axis of `src`."""

    kind = "gather"
    parsers = {"src": parse_tensor, "indices": parse_tensor, "axis": parse.integer}

    src: MemoryDesc
    indices: MemoryDesc
    axis: int = 0

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return GatherProblem(self, attr, picks_slices=True)


@dataclass(frozen=True, kw_only=True)
class GatherElementsDesc(Descriptor):
    """`np.take_along_axis`: `indices` has the rank of `src`, and their other axes broadcast."""

    kind = "gather_elements"
    parsers = GatherDesc.parsers

    src: MemoryDesc
    indices: MemoryDesc
    axis: int = 0

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return GatherProblem(self, attr, picks_slices=False)


class GatherProblem(Problem):
    """An index picks a whole slice of `src` if it `picks_slices`, and otherwise one element."""

    def __init__(
        self, desc: GatherDesc | GatherElementsDesc, attr: Attr, *, picks_slices: bool
    ) -> None:
        src, indices = desc.src, desc.indices
        self.axis = axis = parse.axis_of("axis", desc.axis, len(src.dims))
        self.picks_slices = picks_slices
        check_index_type("indices", indices)
        before, after = src.dims[:axis], src.dims[axis + 1 :]
        if picks_slices:
            dims = (*before, *indices.dims, *after)
            if len(dims) > MAX_DIMS:
                raise invalid("indices", indices, f"dst may have at most {MAX_DIMS} dims")
        elif len(indices.dims) != len(src.dims):
            raise invalid("indices", indices, f"it must have {len(src.dims)} dims, as src has")
        else:
            others = undecided((*before, 1, *after), src.dtype)
            dims = broadcast_dims({f"src without axis {axis}": others, "indices": indices})
        dst = output_desc("dst", desc.dst, dims, src.dtype)
        types = of_any_type("src", "indices", "dst")
        super().__init__(attr, {"src": src, "indices": indices}, {"dst": dst}, types=types)


class VectorGather(Implementation[GatherProblem, Config]):
    """Reads `src` where it lies, and copies a contiguous slice as one run."""

    name = "vector"
    kernel: ClassVar[str] = "gather"

    def accept(self) -> Config:
        src = self.plain("src")
        keeps_axes = self.problem.picks_slices and len(self.problem.args["indices"].dims) == 1
        rank = len(self.problem.args["dst"].dims)
        dst = self.plain("dst", axis_order(src) if keeps_axes else range(rank), src.dtype)
        return Config({"src": src, "indices": self.dense("indices", dtype=S64), "dst": dst})

    def plan(self, config: Config, program: Program) -> None:
        src, indices, dst = (program.tensors[name] for name in ("src", "indices", "dst"))
        axis, picks_slices = self.problem.axis, self.problem.picks_slices
        add_index_check(
            program, "indices", src.dims[axis], f"axis {axis} of src", self.is_reference
        )
        before, after = src.strides[:axis], src.strides[axis + 1 :]
        table = view(
            src, dst.dims, (*before, *[0] * (len(indices.dims) if picks_slices else 1), *after)
        )
        if picks_slices:
            indices = view(indices, dst.dims, (*[0] * axis, *indices.strides, *[0] * len(after)))
        tensors = merged([dst, table, broadcast(indices, dst.dims)])
        walk = walk_of(tensors, partial(streaming_grid, size=dst.dtype.size))
        is_run = tensors[1].strides[-1] == 1 and tensors[2].strides[-1] == 0
        program.add_job(
            self.kernel,
            {"walk": walk, "length": src.dims[axis], "table_stride": src.strides[axis]},
            items=walk.grid.items,
            cycles=walk.grid.rows * 20 + dst.desc.size * (dst.dtype.size / 8 if is_run else 2),
        )


class ReferenceGather(VectorGather):
    """One element at a time."""

    name = "ref"
    is_reference = True
    kernel = "reference_gather"
