"""Layer and RMS norm."""

from primdnn.engine.dispatch.implementation import Config
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import Dims, dense_strides
from primdnn.primitives.common.dense import ITEM_FLOATS, DenseImplementation, Grid
from primdnn.primitives.norm.common import norm_struct, plan_empty
from primdnn.primitives.norm.descriptor import NormProblem
from primdnn.primitives.reduction.passes import Reduction, add_reduction


class LayerNorm(DenseImplementation[NormProblem]):
    """Each row is read from memory once. Rows may come in any order."""

    name = "vector"

    def order(self) -> Dims:
        last = self.problem.channel_axis
        return (*(axis for axis in self.given_order() if axis != last), last)

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        if plan_empty(problem, program):
            return
        rows, length, row_axes = problem.statistics, problem.length, self.order()[:-1]
        gradients = [name for name in ("diff_scale", "diff_shift") if name in problem.args]
        # Each item writes a row of partial sums for each gradient, so it must cover more rows.
        height = max(16 if gradients else 1, 2 * ITEM_FLOATS // length)
        grid = Grid(rows, 1, height, 1)
        partial = {name: program.book(name, grid.items * length, F32) for name in gradients}
        strides = dense_strides(problem.dims[:-1])
        with self.raw_result(program) as result:
            program.add_job(
                "layer_norm" if problem.is_forward else "layer_norm_backward",
                {
                    "norm": norm_struct(problem, program) | partial,
                    **{name: program.ref(name) for name in ("src", "diff_dst")},
                    "dst": result,
                    "grid": grid,
                    "row_rank": len(row_axes),
                    "row_dims": [problem.dims[axis] for axis in row_axes],
                    "statistic_strides": [strides[axis] for axis in row_axes],
                },
                items=grid.items,
                cycles=rows * (30 + length * 6 / self.isa.vlen),
            )
        for name, rows_at in partial.items():
            axes = [(grid.items, True), (length, False)]
            add_reduction(program, Reduction(), rows_at, program.ref(name), axes)
