"""Concat's implementations."""

from collections.abc import Iterator
from math import prod

from primdnn.engine.dispatch.implementation import Config, Implementation, Reference
from primdnn.engine.jobs.copy import add_copy
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.jobs.strided_copy import TILE_BYTES, add_strided_copy
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div
from primdnn.engine.tensor.memory_desc import axis_order, dense, strided
from primdnn.primitives.common.dense import Grid
from primdnn.primitives.concat.descriptor import ConcatProblem

# The most bytes that a source may give to one row of dst, for all the sources to share a job.
_SHORT_ROW = 1024


def _parts(problem: ConcatProblem, program: Program, whole: Tensor) -> Iterator[tuple[str, Tensor]]:
    """Each source that is not empty, and its place in `whole`."""
    at = whole.at
    for name in problem.sources:
        dims = program.tensors[name].dims
        if dims[problem.axis]:
            yield name, Tensor(at, strided(dims, whole.dtype, whole.strides))
        at = at.plus(dims[problem.axis] * whole.strides[problem.axis] * whole.dtype.size)


def _chains(problem: ConcatProblem, program: Program) -> Iterator[tuple[Epilogue, Tensor]]:
    """Epilogues and their sources. Quantization that varies over dst is applied in a last pass."""
    dst = whole = program.tensors["dst"]
    if any(arg.axes for arg in problem.quantization.values() if arg.tensor == "dst"):
        whole = program.book_tensor("real dst", dense(dst.dims, F32, axis_order(dst.desc)))
    for name, part in _parts(problem, program, whole):
        epilogue = Epilogue(part)
        epilogue.dequantize(problem, program, name)
        yield epilogue.finish(problem, program) if whole is dst else epilogue, program.tensors[name]
    if whole is not dst:
        yield Epilogue(dst).finish(problem, program), whole


def _add_short_rows(problem: ConcatProblem, program: Program) -> bool:
    """Returns whether the sources are short dense rows like dst. If so, adds one job for all."""
    dst = program.tensors["dst"]
    order = axis_order(dst.desc)
    place = order.index(problem.axis)
    step = prod([dst.dims[axis] for axis in order[place + 1 :]]) * dst.dtype.size
    if not dst.desc.size or dst.desc != dense(dst.dims, dst.dtype, order):
        return False
    parts, row_bytes = [], 0
    for name in problem.sources:
        src = program.tensors[name]
        nbytes = src.dims[problem.axis] * step
        if nbytes > _SHORT_ROW or src.desc != dense(src.dims, dst.dtype, order):
            return False
        parts.append((src.at, nbytes, row_bytes))
        row_bytes += nbytes
    rows = dst.desc.nbytes // row_bytes
    # A block reads a few cache lines of each source at a time.
    height = min(rows, max(TILE_BYTES // row_bytes, ceil_div(256 * len(parts), row_bytes)))
    grid = Grid(rows, len(parts), height, ceil_div(TILE_BYTES * len(parts), height * row_bytes))
    program.add_job(
        "concat",
        {"dst": dst.at, "grid": grid, "row_bytes": row_bytes}
        | {"parts": program.table("struct concat_part", parts)},
        items=grid.items,
        cycles=rows * (len(parts) + row_bytes / 6),
    )
    return True


class Copies(Implementation[ConcatProblem, Config]):
    """Copies each source. `any` follows the largest tensor whose layout is given."""

    name = "copy"

    def accept(self) -> Config:
        args, sources = self.problem.args, self.problem.sources
        tensors = [args[name] for name in (*sources, "dst")]
        order = axis_order(max(tensors, key=lambda desc: -1 if desc.is_any else desc.size))
        layouts = {name: self.plain(name, order) for name in (*sources, "dst")}
        if not self.problem.quantization:
            layouts |= {n: args[n] for n in sources if not (args[n].is_any or args[n].packing)}
        return Config(layouts)

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        if problem.has_varying_quantization:
            for epilogue, source in _chains(problem, program):
                epilogue.add_map(program, source)
            return
        if not problem.quantization and _add_short_rows(problem, program):
            return
        for name, part in _parts(problem, program, program.tensors["dst"]):
            quantization = {
                f"{side}_{kind}": program.ref(f"{owner}_{kind}")
                for side, owner in (("src", name), ("dst", "dst"))
                for kind in ("scale", "zero_point")
                if f"{owner}_{kind}" in problem.quantization
            }
            if quantization:
                add_strided_copy(program, program.tensors[name], part, quantization)
            else:
                add_copy(program, program.tensors[name], part)


class ReferenceConcat(Reference[ConcatProblem]):
    """One element at a time."""

    def plan(self, config: Config, program: Program) -> None:
        for epilogue, source in _chains(self.problem, program):
            epilogue.add_reference_map(program, source)
