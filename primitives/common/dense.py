"""What the primitives that stream through dense f32 tensors share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from primdnn.engine.describe.problem import Problem
from primdnn.engine.dispatch.implementation import Config, Implementation, P
from primdnn.engine.jobs.copy import add_copy
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import Program, Ref, Tensor
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import Dims, ceil_div, round_up
from primdnn.engine.tensor.memory_desc import MemoryDesc, axis_order, dense

# The floats in one work item: few enough to stay in L1, and enough to hide the cost of claiming it.
ITEM_FLOATS = 4096


class Grid(NamedTuple):
    """C's `struct grid`: a matrix that is cut into one patch for each item."""

    rows: int
    cols: int
    patch_rows: int
    patch_cols: int

    @property
    def items(self) -> int:
        """The number of patches."""
        return ceil_div(self.rows, self.patch_rows) * ceil_div(self.cols, self.patch_cols)


def even_piece(length: int, most: int) -> int:
    """The size of the fewest even pieces of at most `most`, in whole cache lines of floats."""
    return round_up(ceil_div(length, ceil_div(length, most)), 16) if length > most else length or 1


def streaming_grid(rows: int, cols: int, size: int = F32.size) -> Grid:
    """Patches that are each one run of a row-major matrix, whose elements have this `size`."""
    elements = ITEM_FLOATS * F32.size // size
    if rows * cols >= 64 * elements:
        elements *= 2
    patch_cols = even_piece(cols, elements)
    return Grid(rows, cols, max(1, elements // patch_cols), patch_cols)


def with_contiguous_rows(given: MemoryDesc, order: Sequence[int]) -> MemoryDesc:
    """The layout itself if it is contiguous along the innermost axis of `order`; or a dense one."""
    inner = [axis for axis in order if given.dims[axis] > 1][-1:]
    if given.strides is not None and (not inner or given.strides[inner[0]] == 1):
        return given
    return dense(given.dims, given.dtype, order)


def has_arithmetic(problem: Problem) -> bool:
    """Whether there are post-ops, scales or zero points."""
    return bool(problem.attr.post_ops or problem.quantization)


def leading_order(descs: Iterable[MemoryDesc]) -> Dims:
    """The axis order of the first of these whose layout is given, or else row-major."""
    return axis_order(min(descs, key=lambda desc: desc.is_any))


def permuted(tensor: Tensor, order: Sequence[int]) -> Tensor:
    """The same memory, with its axes in this order."""
    return Tensor(tensor.at, tensor.desc.permute(order))


class DenseImplementation(Implementation[P, Config]):
    """Reads and writes f32 with no gaps. Its full-size tensors share one axis order."""

    FULL_SIZE = ("src", "dst", "diff_dst", "diff_src")

    def given_order(self) -> Dims:
        """The caller's axis order."""
        args = self.problem.args
        return leading_order(args[name] for name in self.FULL_SIZE if name in args)

    def order(self) -> Dims:
        """The axis order that it works in."""
        return self.given_order()

    def accept(self) -> Config:
        problem, order = self.problem, self.order()
        layouts = {
            name: self.dense(name, order if name in self.FULL_SIZE else None, F32)
            for name in problem.args
            if name not in problem.quantization and name not in problem.operands
        }
        if problem.attr.post_ops:
            layouts["dst"] = self.dense("dst", order)
        return Config(layouts)

    def source(self, program: Program, name: str, order: Dims) -> Ref:
        """Where jobs find a full-size input, if there is one, in this axis order."""
        given = program.tensors.get(name)
        if given is None or given.desc == (wanted := dense(given.dims, F32, order)):
            return program.ref(name)
        copy = program.book_tensor(name, wanted)
        add_copy(program, given, copy)
        return copy.at

    @contextmanager
    def raw_result(self, program: Program, order: Dims | None = None) -> Iterator[Ref]:
        """Where jobs put the result. Any post-ops, or a copy from another order, follow them."""
        dst, post_ops = program.tensors[self.problem.result], self.problem.attr.post_ops
        wanted = dense(dst.dims, F32, order or self.order())
        if not post_ops and dst.desc == wanted:
            yield dst.at
            return
        raw = program.book_tensor("raw result", wanted)
        yield raw.at
        if post_ops:
            Epilogue(dst).finish(self.problem, program).add_map(program, raw)
        else:
            add_copy(program, raw, dst)
