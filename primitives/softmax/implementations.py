"""Softmax's implementations."""

from math import prod

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Config, Reference
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import Program
from primdnn.primitives.common.dense import (
    ITEM_FLOATS,
    DenseImplementation,
    Grid,
    even_piece,
    permuted,
)
from primdnn.primitives.softmax.descriptor import SoftmaxProblem


class VectorSoftmax(DenseImplementation[SoftmaxProblem]):
    """Vectors run along the axis if it is innermost, and across it if not."""

    name = "vector"

    def plan(self, config: Config, program: Program) -> None:
        problem, order = self.problem, self.order()
        dims = [problem.dims[axis] for axis in order]
        place = order.index(problem.axis)
        outer, length, inner = prod(dims[:place]), dims[place], prod(dims[place + 1 :])
        if inner == 1:
            kernel, grid = "rows", Grid(outer, 1, max(1, 2 * ITEM_FLOATS // length), 1)
        else:
            # A patch is read three times, so it should stay in L2.
            width = even_piece(inner, max(64, min(lib.SOFTMAX_COLUMNS, (1 << 11) // length * 16)))
            height = max(1, ITEM_FLOATS // (length * width))
            kernel, grid = "columns", Grid(outer, inner, height, width)
        with self.raw_result(program) as result:
            program.add_job(
                f"softmax_{kernel}" if problem.is_forward else f"softmax_backward_{kernel}",
                {"src": program.ref(problem.data), "diff_dst": program.ref("diff_dst")}
                | {"dst": result, "grid": grid, "length": length, "log": problem.log},
                items=grid.items,
                cycles=prod(dims) * 12 / self.isa.vlen + outer * 30,
            )


class ReferenceSoftmax(Reference[SoftmaxProblem]):
    """One row at a time."""

    def plan(self, config: Config, program: Program) -> None:
        problem, count = self.problem, prod(self.problem.dims)
        order = sorted(range(len(problem.dims)), key=lambda axis: axis == problem.axis)
        length = problem.dims[problem.axis]
        epilogue = Epilogue(program.tensors[problem.result]).finish(problem, program)
        inputs = {"data": problem.data} | ({} if problem.is_forward else {"diff_dst": "diff_dst"})
        program.add_job(
            "reference_softmax" if problem.is_forward else "reference_softmax_backward",
            {field: permuted(program.tensors[n], order).struct() for field, n in inputs.items()}
            | {
                "length": length,
                "log": problem.log,
                "epilogue": epilogue.struct(program, order, None),
            },
            items=count // length,
            cycles=count * 150,
        )
