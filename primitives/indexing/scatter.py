"""Scatters: a tensor with some slices or single elements replaced, or added to."""

from dataclasses import dataclass
from functools import partial
from math import prod
from typing import ClassVar

from primdnn.cdefs import lib
from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_tensor
from primdnn.engine.describe.problem import Problem, check_broadcast, of_any_type, output_desc
from primdnn.engine.dispatch.implementation import Config, Implementation
from primdnn.engine.errors import invalid
from primdnn.engine.jobs.copy import add_copy
from primdnn.engine.jobs.epilogue import broadcast
from primdnn.engine.jobs.program import Program
from primdnn.engine.jobs.short_rows import merged
from primdnn.engine.tensor.data_type import F32, S64
from primdnn.engine.tensor.layout import ceil_div
from primdnn.engine.tensor.memory_desc import MemoryDesc, axis_order
from primdnn.primitives.common.dense import ITEM_FLOATS, Grid, even_piece
from primdnn.primitives.common.walk import walk_of
from primdnn.primitives.indexing.indices import add_index_check, check_index_type, view

# With no more indices than this, f32 is accurate enough for any slice's sum.
_FEW_INDICES = 2048


@dataclass(frozen=True, kw_only=True)
class ScatterDesc(Descriptor):
    """`src`, with its slices at the 1-D `indices` replaced by `updates`, which may broadcast.

    The last of equal indices wins, and `accumulate` adds them all. If `dst` is the very same tensor
    as `src`, only those slices are touched.
    """

    kind = "scatter"
    parsers = {
        **dict.fromkeys(("src", "indices", "updates"), parse_tensor),
        "axis": parse.integer,
        "accumulate": parse.flag,
    }

    src: MemoryDesc
    indices: MemoryDesc
    updates: MemoryDesc
    axis: int = 0
    accumulate: bool = False

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return ScatterProblem(self, attr, picks_slices=True)


@dataclass(frozen=True, kw_only=True)
class ScatterElementsDesc(Descriptor):
    """`np.put_along_axis` on a copy of `src`. It is otherwise like `ScatterDesc`."""

    kind = "scatter_elements"
    parsers = ScatterDesc.parsers

    src: MemoryDesc
    indices: MemoryDesc
    updates: MemoryDesc
    axis: int = 0
    accumulate: bool = False

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return ScatterProblem(self, attr, picks_slices=False)


class ScatterProblem(Problem):
    """`update_dims` are those of `src`, with one place on `axis` for each index."""

    def __init__(
        self, desc: ScatterDesc | ScatterElementsDesc, attr: Attr, *, picks_slices: bool
    ) -> None:
        src, indices = desc.src, desc.indices
        self.axis = axis = parse.axis_of("axis", desc.axis, len(src.dims))
        self.picks_slices, self.accumulates = picks_slices, desc.accumulate
        check_index_type("indices", indices)
        rank = 1 if picks_slices else len(src.dims)
        if len(indices.dims) != rank:
            raise invalid("indices", indices, f"it must be {rank}-D")
        count = indices.dims[0 if picks_slices else axis]
        self.update_dims = (*src.dims[:axis], count, *src.dims[axis + 1 :])
        if not picks_slices:
            check_broadcast("indices", indices.dims, "the indexed part", self.update_dims)
        check_broadcast("updates", desc.updates.dims, "the indexed part", self.update_dims)
        inputs = {"src": src, "indices": indices, "updates": desc.updates}
        dst = output_desc("dst", desc.dst, src.dims, src.dtype)
        types = of_any_type(*inputs, "dst")
        super().__init__(attr, inputs, {"dst": dst}, in_place=[("dst", "src")], types=types)


class VectorScatter(Implementation[ScatterProblem, Config]):
    """Threads share the other axes, and each takes the indices in order."""

    name = "vector"
    kernel: ClassVar[str] = "scatter"

    def accept(self) -> Config:
        src = self.plain("src")
        dtype = F32 if self.problem.accumulates and not src.dtype.is_integer else src.dtype
        dst = self.plain("dst", axis_order(src), dtype)
        indices, updates = self.dense("indices", dtype=S64), self.plain("updates", dtype=dtype)
        return Config({"src": src, "indices": indices, "updates": updates, "dst": dst})

    def plan(self, config: Config, program: Program) -> None:
        self._plan(program, copies=program.tensors["src"].at != program.tensors["dst"].at)

    def plan_in_place(self, config: Config, program: Program) -> None:
        src, dst = program.tensors["src"], program.tensors["dst"]
        # The adapter may have moved either into scratch, and then they are two tensors after all.
        self._plan(
            program, copies=src.at != dst.at and lib.SLOT_SHARED in (src.at.slot, dst.at.slot)
        )

    def _plan(self, program: Program, *, copies: bool) -> None:
        axis, dims = self.problem.axis, self.problem.update_dims
        indices, dst = program.tensors["indices"], program.tensors["dst"]
        add_index_check(
            program, "indices", dst.dims[axis], f"axis {axis} of src", self.is_reference
        )
        if copies:
            add_copy(program, program.tensors["src"], dst)
        if not dims[axis]:
            return
        if self.problem.picks_slices:
            indices = view(indices, dims, [int(a == axis) for a in range(len(dims))])
        indices, updates = broadcast(indices, dims), broadcast(program.tensors["updates"], dims)
        others = (*dims[:axis], 1, *dims[axis + 1 :])
        table, *lists = merged([view(t, others, t.strides) for t in (dst, updates, indices)])
        tensors = [lists[0], table, lists[1]]
        is_long = self.problem.accumulates and dst.dtype is F32 and dims[axis] > _FEW_INDICES
        # The kernel for long sums needs one index for a whole row.
        varies = is_long and tensors[2].strides[-1] != 0
        if varies or table.dims[-1] < 4 or 0 < abs(dst.strides[axis]) < abs(table.strides[-1]):
            # With one column, the kernel's inner loop goes along the indexed axis.
            tensors = [view(t, (*t.dims, 1), (*t.strides, 0)) for t in tensors]
        walk = walk_of(tensors, partial(_cut, count=dims[axis], threads=program.threads))
        kernel, params = (
            self.kernel,
            {"walk": walk, "length": dst.dims[axis], "table_stride": dst.strides[axis]},
        )
        params |= {"count": dims[axis], "accumulates": self.problem.accumulates}
        params |= {"list_stride": updates.strides[axis], "index_stride": indices.strides[axis]}
        if is_long and self.is_reference:
            params["sums"] = program.book("sums", 8 * dst.dims[axis], per_thread=True)
        elif is_long:
            rows = dims[axis] // lib.SCATTER_TERMS
            sizes = {
                "counts": dst.dims[axis],
                "owners": rows,
                "totals": rows * walk.grid.patch_cols,
            }
            scratch = {
                name: program.book(name, 8 * size, per_thread=True) for name, size in sizes.items()
            }
            kernel, params = "long_scatter", {"scatter": params, **scratch}
        program.add_job(
            kernel,
            params,
            items=walk.grid.items,
            cycles=prod(dims) * (0.5 if self.problem.picks_slices and walk.grid.cols > 1 else 2),
        )


def _cut(rows: int, cols: int, *, count: int, threads: int) -> Grid:
    """Rows are split only as far as it takes to feed the threads."""
    width = even_piece(cols, max(64, min(ceil_div(rows * cols, threads), ITEM_FLOATS)))
    return Grid(rows, cols, max(1, ITEM_FLOATS // (width * count)), width)


class ReferenceScatter(VectorScatter):
    """One element at a time."""

    name = "ref"
    is_reference = True
    kernel = "reference_scatter"
