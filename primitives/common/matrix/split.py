"""A transposed matrix times a plain one, as in a weight gradient. Items share out a long sum."""

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Config
from primdnn.engine.jobs.program import ABSENT, Program
from primdnn.engine.tensor.layout import ceil_div
from primdnn.primitives.common.matrix.base import MatrixProduct, lies_in_rows
from primdnn.primitives.common.product.blocking import tile_cycles, with_weights
from primdnn.primitives.common.product.gradient import add_split_sum, add_weights_gradient


class SplitGemm(MatrixProduct[Config]):
    """Each item copies a block of both factors, and the parts of a sum are added in order."""

    name = "split"

    def accept(self) -> Config:
        problem = self.problem
        left, axes = problem.args[problem.left], problem.axes[problem.left]
        self.require(not problem.is_weights_gradient, "needs an activation as result")
        self.require(lies_in_rows(left, axes.transposed()), "needs a transposed source")
        # With more, the number of rows would change the split, and so the order of a sum.
        is_small = not problem.shape.batch and problem.shape.rows <= lib.MAX_BLOCK_ROWS
        self.require(is_small, f"needs one matrix of at most {lib.MAX_BLOCK_ROWS} rows")
        self.require_floats()
        self.in_place(problem.right)
        return self._config()

    def _config(self) -> Config:
        problem = self.problem
        layouts = self.in_columns(problem.left) | self.in_rows(problem.right)
        return Config(layouts | self.in_rows(problem.result))

    def cycles(self, config: Config) -> float:
        _, rows, depth, cols = self.problem.shape
        copies = ceil_div(rows, lib.MAX_BLOCK_ROWS) * (8 + cols / 4)
        copies += ceil_div(cols, 128) * (8 + rows / 4)
        cycles = 1.1 * tile_cycles(self.isa, rows, cols, depth) + depth * copies + rows * cols / 4
        return with_weights(cycles, self.streamed_bytes(config))

    def plan_product(self, config: Config, program: Program) -> None:
        (shape, left, right), epilogue = self.product(program), self.epilogue(program)
        if shape.depth == 0:
            add_split_sum(program, ABSENT, 0, epilogue, (0,), 1)
            return
        src = left.transposed().as_image(shape.depth, shape.rows)
        add_weights_gradient(
            program, src, right.as_image(shape.depth, shape.cols), epilogue, (0,), 1
        )


class GradientGemm(SplitGemm):
    """The same for a weight gradient, of any size and in any layout."""

    name = "gemm"

    def accept(self) -> Config:
        self.require(self.problem.is_weights_gradient, "needs prop_kind backward_weights")
        return self._config()
