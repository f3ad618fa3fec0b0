"""Softmax's implementations."""

from math import prod

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Config, Reference
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.layout import Dims
from primdnn.primitives.common.dense import (
    ITEM_FLOATS,
    DenseImplementation,
    Grid,
    even_piece,
    permuted,
)
from primdnn.primitives.softmax.descriptor import SoftmaxProblem

_FEW, _LONG_ROW = 16, 32
_WORTH_COPYING = 2048


class VectorSoftmax(DenseImplementation[SoftmaxProblem]):
    """Vectors run along the axis if it is innermost, and across it if not."""

    name = "vector"

    def _sizes(self, order: Dims) -> tuple[int, int, int]:
        """The elements outside the axis, along it and inside it."""
        dims, place = [self.problem.dims[axis] for axis in order], order.index(self.problem.axis)
        return prod(dims[:place]), dims[place], prod(dims[place + 1 :])

    def _working_order(self) -> Dims:
        """Where vectors would be mostly empty, copies move the axis to one end."""
        order, axis = self.order(), self.problem.axis
        outer, length, inner = self._sizes(order)
        others = [other for other in order if other != axis]
        if inner > self.isa.vlen // 2 or outer * length * inner < _WORTH_COPYING:
            return order
        if length >= _LONG_ROW or outer < _LONG_ROW:
            return (*others, axis)
        return order if inner == 1 and length >= _FEW else (axis, *others)

    def plan(self, config: Config, program: Program) -> None:
        problem, order = self.problem, self._working_order()
        outer, length, inner = self._sizes(order)
        src, diff_dst = (self.source(program, name, order) for name in (problem.data, "diff_dst"))
        if inner == 1:
            kernel, grid = "rows", Grid(outer, 1, max(1, 2 * ITEM_FLOATS // length), 1)
        else:
            # A patch is read three times, so it should stay in L2.
            width = even_piece(inner, max(64, min(lib.SOFTMAX_COLUMNS, (1 << 11) // length * 16)))
            height = max(1, ITEM_FLOATS // (length * width))
            kernel, grid = "columns", Grid(outer, inner, height, width)
        with self.raw_result(program, order) as result:
            program.add_job(
                f"softmax_{kernel}" if problem.is_forward else f"softmax_backward_{kernel}",
                {"src": src, "diff_dst": diff_dst}
                | {"dst": result, "grid": grid, "length": length, "log": problem.log},
                items=grid.items,
                cycles=prod(problem.dims) * 12 / self.isa.vlen + outer * 30,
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
