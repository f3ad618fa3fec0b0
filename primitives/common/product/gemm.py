"""Plans the product of an image's windows with packed weights."""

from math import prod
from typing import NamedTuple

from primdnn.cdefs import lib
from primdnn.engine.jobs.cpu import l2_bytes
from primdnn.engine.jobs.isa import Isa, vector_passes
from primdnn.engine.jobs.program import Program, Ref
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import Dims, round_up
from primdnn.primitives.common.product.blocking import (
    CACHED_BYTES,
    cut,
    even_block,
    longest_pass,
    tile_cycles,
)
from primdnn.primitives.common.product.guard import Guard, guarded
from primdnn.primitives.common.product.image import Image
from primdnn.primitives.common.product.output import Output
from primdnn.primitives.common.product.panels import Word

# The words of bytes to sum in one pass. They are exact, so only the size of L2 limits it.
BYTES_PASS = 1280


class Batch(NamedTuple):
    """Matrices that are multiplied alike. Each moves the result on by `rows` and `cols`."""

    dims: Dims
    src_strides: Dims
    weights_strides: Dims
    rows: int = 0
    cols: int = 0


def _may_skip_zeros(isa: Isa, rows: int, cols: int, depth: int, taps: int) -> bool:
    """The sparse loop loads a vector for each product, so it needs x86's ratio of loads to sums.

    It also needs items of SPARSE_COLS columns, whose weights should still fit the cache.
    """
    fits = isa.tile_cols >= lib.SPARSE_COLS or 8 * lib.SPARSE_COLS * taps * depth <= l2_bytes()
    is_large = rows >= 24 and cols >= lib.SPARSE_COLS and depth >= 32
    return isa.vlen >= 8 and depth % isa.vlen == 0 and is_large and fits


def _sparse_density(isa: Isa, block_rows: int) -> float:
    """The share of nonzero words up to which skipping the others pays.

    One row's four vectors cannot keep two 512-bit multipliers busy. With few rows, bringing the
    weights into L1 costs more.
    """
    most = 0.36 if isa.vlen == 16 and vector_passes(isa) == 1 else 0.53
    return most if block_rows >= 48 else 0.8 * most


def add_gemm(
    program: Program,
    src: Image,
    weights: Ref,
    cols: int,
    batch: Batch,
    output: Output,
    *,
    word: Word,
    shift: int,
    gather: bool,
    guard: Guard | None = None,
) -> None:
    """With `gather`, items copy their rows to a column buffer; else `src` must hold words."""
    isa, rows, batches = program.isa, src.pixels, prod(batch.dims)
    src = src.with_merged_taps(word)
    taps, depth = src.taps, word.count(src.channels)
    if taps * depth == 0:
        taps = depth = 0
    most = BYTES_PASS if word.elements == 4 and not gather else longest_pass(isa)
    block_depth = even_block(depth, most, 16)
    block_taps = even_block(taps, max(1, min(most // max(depth, 1), lib.MAX_BLOCK_TAPS)))
    source_words = src.images * prod([w.input for w in src.windows]) * depth
    in_registers = output.fusion.kind == lib.FUSION_REGISTERS
    may_skip = word.code == lib.WORD_F32 and _may_skip_zeros(isa, rows, cols, depth, taps)
    blocking = cut(
        program,
        rows,
        cols,
        taps * depth,
        batches,
        rows_fastest=taps * depth * cols > min(source_words, rows * taps * depth),
        keep_wide=gather,
        narrowest=64 if gather or may_skip else 1 if in_registers else 4 * isa.vlen,
        is_quick=word.elements == 4,
    )
    block_rows, padded = blocking.block_rows(isa), taps > 0 and src.is_padded
    has_few_weights = 0 < 4 * taps * depth * cols <= l2_bytes() // 2
    is_blocked = block_taps * block_depth < taps * depth
    sums = block_rows * round_up(blocking.block_cols if is_blocked else 1, 4 * isa.vlen)
    params = {
        "src": src.struct(),
        "weights": weights,
        "word": word.code,
        "shift": shift,
        "padded": padded,
        "prefetches_source": 4 * source_words > CACHED_BYTES and has_few_weights,
        "taps": taps,
        "depth": depth,
        "block_taps": block_taps,
        "block_depth": block_depth,
        "blocking": blocking,
        "batch_rank": len(batch.dims),
        "batch_dims": batch.dims,
        "batch_src": batch.src_strides,
        "batch_weights": batch.weights_strides,
        "batch_rows": batch.rows,
        "batch_cols": batch.cols,
        "sums": program.book("sums", sums, F32, per_thread=True),
        "output": output,
    }
    if may_skip:
        params["sparse_density"] = _sparse_density(isa, block_rows)
        count = block_rows * lib.SPARSE_COLS
        params["sparse_sums"] = program.book("sparse sums", count, F32, per_thread=True)
    if gather:
        count = block_rows * (block_taps * block_depth + 32)
        params["columns"] = program.book("columns", count, F32, per_thread=True)
        params["table"] = program.book("row table", 8 * block_rows, per_thread=True)
    elif padded:
        params["padding"] = program.book("padding", block_depth, F32, per_thread=True)
        params["table"] = program.book("row table", 8 * block_rows * block_taps, per_thread=True)
    cycles = batches * tile_cycles(isa, rows, cols, depth, taps)
    job = guarded(guard, f"gemm_{word.suffix}", params)
    program.add_job(*job, items=batches * blocking.items, cycles=cycles)
