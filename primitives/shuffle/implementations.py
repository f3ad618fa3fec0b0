"""Shuffle's implementations. Split in two, the axis is a matrix that a copy transposes."""

from primdnn.engine.dispatch.implementation import Config, Implementation, Reference
from primdnn.engine.jobs.copy import add_copy, copy_cycles
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.layout import ceil_div
from primdnn.engine.tensor.memory_desc import strided
from primdnn.primitives.common.dense import leading_order
from primdnn.primitives.shuffle.descriptor import ShuffleProblem

# The longest axis that `RowShuffle` takes, and about what one of its items moves.
_LONGEST_ROW = 8192


def _views(problem: ShuffleProblem, program: Program) -> tuple[Tensor, Tensor]:
    """The source and the result, each as (the other axes..., place in a group, group)."""
    axis, groups = problem.axis, problem.groups
    sizes = problem.args[problem.source].dims
    others = [other for other, size in enumerate(sizes) if other != axis and size > 1]
    run = sizes[axis] // groups

    def view(name: str, place_step: int, group_step: int) -> Tensor:
        tensor = program.tensors[name]
        dims = (*(sizes[other] for other in others), run, groups)
        strides = [tensor.strides[other] for other in others]
        strides += (place_step * tensor.strides[axis], group_step * tensor.strides[axis])
        return Tensor(tensor.at, strided(dims, tensor.dtype, tuple(strides)))

    return view(problem.source, 1, run), view(problem.result, groups, 1)


class CopyShuffle(Implementation[ShuffleProblem, Config]):
    """One copy, between any plain layouts."""

    name = "copy"

    def accept(self) -> Config:
        order = leading_order(self.problem.args.values())
        return Config({name: self.plain(name, order) for name in self.problem.args})

    def cycles(self, config: Config) -> float:
        return copy_cycles(*config.layouts.values())

    def plan(self, config: Config, program: Program) -> None:
        add_copy(program, *_views(self.problem, program))


class RowShuffle(Implementation[ShuffleProblem, Config]):
    """For the innermost axis, whose matrices are too small for a copy's tiles."""

    name = "rows"

    def accept(self) -> Config:
        problem, order = self.problem, leading_order(self.problem.args.values())
        source = self.dense(problem.source, order)
        size = source.dims[problem.axis]
        self.require(1 < problem.groups < size <= _LONGEST_ROW, "needs a short axis that changes")
        element_bytes = source.placement[problem.axis] * source.dtype.size
        self.require(element_bytes in (1, 2, 4, 8), "needs 1, 2, 4 or 8 bytes within the axis")
        return Config({problem.source: source, problem.result: source})

    def cycles(self, config: Config) -> float:
        return copy_cycles(*config.layouts.values()) / 2

    def plan(self, config: Config, program: Program) -> None:
        problem, source = self.problem, program.tensors[self.problem.source]
        size = source.dims[problem.axis]
        element_bytes = source.strides[problem.axis] * source.dtype.size
        count, block = source.desc.nbytes // (size * element_bytes), ceil_div(_LONGEST_ROW, size)
        params = {"src": source.at, "dst": program.ref(problem.result), "count": count}
        params |= {"block": block, "groups": problem.groups, "run": size // problem.groups}
        program.add_job(
            "shuffle",
            {**params, "element_bytes": element_bytes},
            items=ceil_div(count, block),
            cycles=count * size / 2,
        )


class ReferenceShuffle(Reference[ShuffleProblem]):
    """One element at a time."""

    def plan(self, config: Config, program: Program) -> None:
        source, result = _views(self.problem, program)
        Epilogue(result).add_reference_map(program, source)
