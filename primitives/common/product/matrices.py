"""Plans the product of plain matrices, for matmul and inner product."""

from math import prod
from typing import NamedTuple

from primdnn.engine.dispatch.implementation import Config, Implementation
from primdnn.engine.jobs.isa import Isa
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import Dims, ceil_div, round_up
from primdnn.engine.tensor.memory_desc import MemoryDesc, is_contiguous_along
from primdnn.primitives.common.product.blocking import even_block, tile_cycles, with_weights
from primdnn.primitives.common.product.gemm import Batch, add_gemm
from primdnn.primitives.common.product.image import Image
from primdnn.primitives.common.product.output import Output
from primdnn.primitives.common.product.panels import Word
from primdnn.primitives.common.product.problem import ProductProblem
from primdnn.primitives.common.window import NO_AXIS, Window

# Up to this many rows, reading plain weights once beats packing them.
GEMV_ROWS = 8
# The most products of bytes that f32 sums exactly.
EXACT_TERMS = 512


class Shape(NamedTuple):
    """A batch of (rows x depth) by (depth x cols)."""

    batch: Dims
    rows: int
    depth: int
    cols: int


def packed_cycles(isa: Isa, shape: Shape, word: Word, weights_bytes: int) -> float:
    """The time of `add_packed_product`."""
    cycles = prod(shape.batch) * tile_cycles(isa, shape.rows, shape.cols, word.count(shape.depth))
    return with_weights(cycles, weights_bytes)


def add_packed_product(
    program: Program,
    shape: Shape,
    src: Tensor,
    weights_strides: Dims,
    word: Word,
    output: Output,
) -> None:
    """`src` is (batch..., rows, depth). `weights_strides` are the batch's, in packed bytes."""
    *batch_strides, row_stride, step = (stride * src.dtype.size for stride in src.strides)
    step = step if shape.depth > 1 else src.dtype.size
    line = (NO_AXIS, NO_AXIS, Window(shape.rows, shape.rows, 1))
    image = Image(src.at, src.dtype, shape.depth, (0, step, 0, 0, row_stride), line, 1, 1, 0)
    holds_words = src.dtype is word.native and shape.depth % word.elements == 0
    add_gemm(
        program,
        image,
        program.ref("weights"),
        shape.cols,
        Batch(shape.batch, tuple(batch_strides), weights_strides, rows=shape.rows),
        output,
        word=word,
        shift=word.shift(src.dtype),
        gather=not holds_words or step != src.dtype.size,
    )


def require_gemv(
    impl: Implementation[ProductProblem, Config], rows: int, weights: MemoryDesc | None
) -> None:
    """Declines what `add_gemv` cannot take. `weights` is None if they are no matrix."""
    impl.require(rows <= GEMV_ROWS, f"needs at most {GEMV_ROWS} rows")
    impl.require(not impl.problem.has_weights_zero_point, "needs weights with no zero point")
    is_plain = weights is not None and any(is_contiguous_along(weights, axis) for axis in (-1, -2))
    impl.require(is_plain, "needs plain weights with contiguous rows or columns")


def gemv_cycles(isa: Isa, shape: Shape, weights_bytes: int) -> float:
    """The time of `add_gemv`."""
    vectors = prod(shape.batch) * shape.rows * shape.depth * ceil_div(shape.cols, isa.vlen)
    return with_weights(vectors, weights_bytes)


def add_gemv(program: Program, shape: Shape, src: Tensor, weights: Tensor, output: Output) -> None:
    """`src` has contiguous rows. `weights` has contiguous rows or columns."""
    *batch_weights, k_stride, n_stride = weights.strides
    by_rows = n_stride == 1 or (shape.cols == 1 and k_stride != 1)
    # Each item's sums stay in L1, and it reads the weights in runs that are as long as they can be.
    most = (
        min(1024, round_up(4096 // shape.rows, 64)) if by_rows else 16 if src.dtype is F32 else 64
    )
    block_cols = even_block(shape.cols, min(most, round_up(ceil_div(shape.cols, 4), 64)), 16)
    sums = 2 * (shape.rows + 1) * round_up(block_cols, program.isa.vlen)
    # A dot product keeps a vector of partial sums, so its blocks can be longer.
    block_depth = EXACT_TERMS if src.dtype.is_integer else 1024 if by_rows else 8192
    widened = 0 if src.dtype is F32 else (shape.rows + 1) * block_depth
    params = {
        "src": src.at,
        "weights": weights.at,
        "src_type": src.dtype.code,
        "block_depth": block_depth,
        "widened": program.book("widened", widened, F32, per_thread=True),
        "weights_type": weights.dtype.code,
        "rows": shape.rows,
        "cols": shape.cols,
        "depth": shape.depth,
        "block_cols": block_cols,
        "src_stride": src.strides[-2],
        "k_stride": k_stride if by_rows else 1,
        "n_stride": 1 if by_rows else n_stride,
        "by_rows": by_rows,
        "batch_rank": len(shape.batch),
        "batch_dims": shape.batch,
        "batch_src": src.strides[:-2],
        "batch_weights": batch_weights,
        "sums": program.book("sums", sums, F32, per_thread=True),
        "output": output,
    }
    items = prod(shape.batch) * ceil_div(shape.cols, block_cols)
    cycles = gemv_cycles(program.isa, shape, weights.desc.nbytes)
    program.add_job("gemv", params, items=items, cycles=cycles)
