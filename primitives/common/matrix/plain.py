"""Products with plain weights that are too small, or used too few times, to repay packing them."""

from primdnn.engine.dispatch.implementation import Config
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div, round_up
from primdnn.engine.tensor.memory_desc import dense
from primdnn.primitives.common.matrix.base import (
    MatrixProduct,
    add_matmul_job,
    lies_in_rows,
    step_along,
)
from primdnn.primitives.common.matrix.converting import add_converting_product, converting_cycles
from primdnn.primitives.common.product.blocking import (
    Blocking,
    even_block,
    unpacked_cycles,
    with_weights,
)
from primdnn.primitives.common.product.output import output_of

# The most columns and the longest sum that `SmallGemm` takes, and the rows of its items.
SMALL_COLS, SMALL_DEPTH, SMALL_ROWS = 8, 256, 512


class PlainGemm(MatrixProduct[Config]):
    """The register tile. Each item copies a few panels at a time, which stay in its cache."""

    name = "plain"

    def accept(self) -> Config:
        problem, shape = self.problem, self.problem.shape
        self.require_floats()
        self.require(shape.depth > 0, "needs products to sum")
        layouts = self.in_place(problem.right) | self.in_rows(problem.result)
        # The tile can also walk down columns, which is faster than a copy if they are short.
        left, axes = problem.args[problem.left], problem.axes[problem.left]
        if shape.depth <= 128 and lies_in_rows(left, axes.transposed()):
            return Config(layouts | self.in_columns(problem.left, F32))
        return Config(layouts | self.in_rows(problem.left, F32))

    def _copies_rows(self) -> bool:
        problem = self.problem
        return step_along(problem.args[problem.right], problem.axes[problem.right].cols) == 1

    def cycles(self, config: Config) -> float:
        each = 3 if self._copies_rows() else 4
        cycles = 1.05 * converting_cycles(self.isa, self.problem.tall_shape, each)
        return with_weights(cycles, self.streamed_bytes(config))

    def plan_product(self, config: Config, program: Program) -> None:
        product = self.product(program).merged()
        # Either way, the weights are read in runs of several cache lines.
        depth, cols = (128, 256) if self._copies_rows() else (512, 1)
        add_converting_product(
            program,
            "plain_gemm",
            product,
            self.output(program),
            cycles=self.cycles(config),
            block_depth=even_block(product.shape.depth, depth, 16),
            panel_cols=cols,
        )


class SmallGemm(MatrixProduct[Config]):
    """Few columns and short sums, for tall matrices or for large batches of small ones."""

    name = "small"

    def accept(self) -> Config:
        problem, shape = self.problem, self.problem.shape
        self.require(shape.cols <= SMALL_COLS, f"needs at most {SMALL_COLS} columns")
        self.require(shape.depth <= SMALL_DEPTH, f"needs sums of at most {SMALL_DEPTH} products")
        self.require_floats()
        weights = self.in_columns if self._takes_dots() else self.in_rows
        layouts = weights(problem.right, F32) | self.in_rows(problem.left, F32)
        return Config(layouts | self.in_rows(problem.result))

    def _row_cycles(self) -> tuple[float, float]:
        """The time of a row as dot products, and as a sum of the weights' rows."""
        shape, vlen = self.problem.shape, self.isa.vlen
        dots = shape.cols * (3 + 0.7 * ceil_div(shape.depth, vlen))
        return dots, ceil_div(shape.cols, vlen) * (3 + 0.7 * shape.depth)

    def _takes_dots(self) -> bool:
        dots, rows = self._row_cycles()
        return dots < rows

    def cycles(self, config: Config) -> float:
        shape = self.problem.tall_shape
        cycles = shape.matrices * (20 + shape.rows * min(self._row_cycles()))
        cycles += unpacked_cycles(self.problem.args[self.problem.right])
        return with_weights(cycles, self.streamed_bytes(config))

    def plan_product(self, config: Config, program: Program) -> None:
        product, epilogue = self.product(program).merged(), self.epilogue(program)
        shape, dst, last = product.shape, epilogue.operands[0], len(self.problem.shape.batch) + 1
        row_blocks = ceil_div(shape.rows, SMALL_ROWS)
        blocking = Blocking(shape.rows, shape.cols, row_blocks, shape.cols, rows_fastest=False)
        block_matrices = min(shape.matrices, max(1, SMALL_ROWS // shape.rows))
        block_rows = block_matrices * min(shape.rows, blocking.block_rows(self.isa))
        add_matmul_job(
            program,
            "small_gemm",
            product,
            blocking,
            output_of(program, epilogue, range(last), last),
            cycles=self.cycles(config),
            sums=block_rows * round_up(shape.cols, self.isa.vlen),
            block_matrices=block_matrices,
            is_direct=not epilogue.stages and dst.desc == dense(dst.dims, F32),
        )
