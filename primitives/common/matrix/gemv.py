"""A few rows, or a few columns, times a plain matrix that is read once and never packed."""

from primdnn.engine.dispatch.implementation import Config
from primdnn.engine.jobs.isa import Isa
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div, round_up
from primdnn.primitives.common.matrix.base import MatrixProduct, Product, step_along
from primdnn.primitives.common.matrix.problem import Shape
from primdnn.primitives.common.product.blocking import even_block, unpacked_cycles, with_weights
from primdnn.primitives.common.product.epilogue import ProductEpilogue
from primdnn.primitives.common.product.gradient import add_split_sum
from primdnn.primitives.common.product.output import output_of

# Up to this many rows, reading plain weights once beats packing them.
GEMV_ROWS = 8
# The most products of bytes that f32 sums exactly.
EXACT_TERMS = 512
# A long sum is split among up to this many items. A part that adds up the weights' rows reads
# whole ones, which is the order in which they lie.
MAX_SPLITS, SPLIT_OF_ROWS, SPLIT_OF_DOTS = 8, 512, 1 << 15


class Gemv(MatrixProduct[Config]):
    """For a source of a few rows."""

    name = "gemv"

    def accept(self) -> Config:
        problem = self.problem
        self.require(problem.shape.rows <= GEMV_ROWS, f"needs at most {GEMV_ROWS} rows")
        self.require(not problem.is_weight_only, "needs two floats or two integers")
        self.require(not problem.has_weights_zero_point, "needs weights with no zero point")
        layouts = self.in_place(problem.right) | self.in_rows(problem.left)
        return Config(layouts | self.in_rows(problem.result))

    def cycles(self, config: Config) -> float:
        problem, weights = self.problem, config.layouts[self.problem.right]
        axes = problem.axes[problem.right]
        steps = step_along(weights, axes.rows), step_along(weights, axes.cols)
        by_rows = _reads_by_rows(problem.shape, *steps)
        return _cycles(self.isa, problem.shape, self.streamed_bytes(config), by_rows=by_rows)

    def plan_product(self, config: Config, program: Program) -> None:
        last = len(self.problem.shape.batch) + 1
        product, epilogue = self.product(program), self.epilogue(program)
        _add_gemv(program, product, epilogue, last - 1, last, self.cycles(config))


class GemvOfColumns(MatrixProduct[Config]):
    """For weights of a few columns. It computes the transpose, with the factors exchanged."""

    name = "columns"

    def accept(self) -> Config:
        problem = self.problem
        self.require(problem.shape.cols <= GEMV_ROWS, f"needs at most {GEMV_ROWS} columns")
        self.require_floats()
        layouts = self.in_place(problem.left) | self.in_columns(problem.right)
        return Config(layouts | self.in_rows(problem.result))

    def _shape(self) -> Shape:
        batch, rows, depth, cols = self.problem.shape
        return Shape(batch, cols, depth, rows)

    def cycles(self, config: Config) -> float:
        problem, shape, src = self.problem, self._shape(), config.layouts[self.problem.left]
        axes = problem.axes[problem.left]
        by_rows = _reads_by_rows(shape, step_along(src, axes.cols), step_along(src, axes.rows))
        strided_stores = 2 * problem.args[problem.result].size * (shape.rows > 1)
        return (
            _cycles(self.isa, shape, self.streamed_bytes(config), by_rows=by_rows)
            + strided_stores
            + unpacked_cycles(problem.args[problem.right])
        )

    def plan_product(self, config: Config, program: Program) -> None:
        last = len(self.problem.shape.batch) + 1
        _, left, right = self.product(program)
        product = Product(self._shape(), right.transposed(), left.transposed())
        _add_gemv(program, product, self.epilogue(program), last, last - 1, self.cycles(config))


def _reads_by_rows(shape: Shape, k_step: int | None, n_step: int | None) -> bool:
    """Whether to add up the weights' rows, and not to take dot products with their columns."""
    return n_step == 1 and (shape.cols > 1 or k_step != 1)


def _cycles(isa: Isa, shape: Shape, weights_bytes: int, *, by_rows: bool) -> float:
    if by_rows:
        each = (shape.depth + 2) * (ceil_div(shape.cols, isa.vlen) + 2)
    else:
        each = round_up(shape.cols, 4) * (ceil_div(shape.depth, isa.vlen) + 5)
    return with_weights(shape.matrices * (200 + shape.rows * each), weights_bytes)


def _add_gemv(
    program: Program,
    product: Product,
    epilogue: ProductEpilogue,
    row_axis: int,
    col_axis: int,
    cycles: float,
) -> None:
    """The left factor has contiguous rows, and the right one contiguous rows or columns."""
    shape, src, weights = product
    size, is_integer = weights.dtype.size, src.dtype.is_integer
    by_rows = _reads_by_rows(shape, weights.row_stride // size, weights.col_stride // size)
    # The split depends on the depth alone, so that the order of a sum never varies.
    part = SPLIT_OF_ROWS if by_rows else SPLIT_OF_DOTS
    splits = 1 if is_integer else max(1, min(MAX_SPLITS, shape.depth // part))
    # Each item's sums stay in L1, and it reads the weights in runs that are as long as they can be.
    if by_rows:
        most = round_up(4096 // shape.rows, 64)
    else:
        most = max(16 if src.dtype is F32 else 64, min(1024, 16384 // (shape.depth + 1) // 16 * 16))
    wanted = ceil_div(2 * program.threads, splits * shape.matrices)
    block_cols = even_block(shape.cols, min(most, round_up(ceil_div(shape.cols, wanted), 64)), 16)
    sums = 2 * (shape.rows + 1) * round_up(block_cols, program.isa.vlen)
    # A dot product keeps a vector of partial sums, so its blocks can be longer.
    block_depth = EXACT_TERMS if is_integer else 1024 if by_rows else 4096
    widened = 0 if src.dtype is F32 else (shape.rows + 1) * block_depth
    row_axes = (*range(len(shape.batch)), row_axis)
    if splits == 1:
        output = output_of(program, epilogue, row_axes, col_axis, integer=is_integer)
    else:
        parts = program.book_dense("parts", (splits * shape.matrices * shape.rows, shape.cols), F32)
        output = output_of(program, ProductEpilogue(parts), (0,), 1)
    params = {
        "src": src.struct(),
        "weights": weights.struct(),
        "by_rows": by_rows,
        "rows": shape.rows,
        "cols": shape.cols,
        "depth": shape.depth,
        "matrices": shape.matrices,
        "block_cols": block_cols,
        "block_depth": block_depth,
        "split_depth": round_up(ceil_div(shape.depth, splits), 16),
        "batch_rank": len(shape.batch),
        "batch_dims": shape.batch,
        "sums": program.book("sums", sums, F32, per_thread=True),
        "widened": program.book("widened", widened, F32, per_thread=True),
        "output": output,
    }
    items = splits * shape.matrices * ceil_div(shape.cols, block_cols)
    program.add_job("gemv", params, items=items, cycles=cycles)
    if splits > 1:
        add_split_sum(program, parts.at, splits, epilogue, row_axes, col_axis)
