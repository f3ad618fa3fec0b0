"""Plans the register tile on weights that each item converts for itself, a few panels at a time."""

from typing import Any

from primdnn.cdefs import lib
from primdnn.engine.jobs.isa import Isa
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div, round_up
from primdnn.primitives.common.matrix.base import Product, add_matmul_job
from primdnn.primitives.common.matrix.problem import Shape
from primdnn.primitives.common.product.blocking import (
    MIN_ITEM_CYCLES,
    Blocking,
    tile_cycles,
)
from primdnn.primitives.common.product.output import Output

# Finding a panel's place in the result takes about this long.
PANEL_CYCLES = 70
# The fewest rows that repay a conversion of the weights for one thread alone.
_SHARE_ROWS = 60


def converting_cycles(isa: Isa, shape: Shape, cycles_per_vector: float) -> float:
    """The time of the arithmetic, where a vector of weights takes this long to convert."""
    vectors = (shape.depth + 1) * ceil_div(shape.cols, isa.vlen)
    converting = vectors * cycles_per_vector + ceil_div(shape.cols, isa.tile_cols) * PANEL_CYCLES
    each = tile_cycles(isa, shape.rows, shape.cols, shape.depth)
    each += shape.rows * (10 if shape.cols % isa.vlen else 1)
    if shape.matrices == 1 and shape.cols <= isa.tile_cols and shape.rows < 4 * isa.tile_rows:
        each *= 2  # it is one item, which threads cannot share
    return shape.matrices * (each + ceil_div(shape.rows, lib.MAX_BLOCK_ROWS) * converting)


def add_converting_product(
    program: Program,
    kernel: str,
    product: Product,
    output: Output,
    *,
    cycles: float,
    block_depth: int,
    panel_cols: int,
    keeps_rows: bool = False,
    **fields: Any,
) -> None:
    """Items are as tall as they can be, since each converts all the weights that it needs.

    With `keeps_rows`, each thread takes a run of rows instead, if there are enough to repay that.
    """
    shape, isa = product.shape, program.isa
    wanted = max(1, min(8 * program.threads, int(cycles / MIN_ITEM_CYCLES)))
    row_blocks, panels = (
        ceil_div(shape.rows, lib.MAX_BLOCK_ROWS),
        ceil_div(shape.cols, isa.tile_cols),
    )
    col_blocks = max(ceil_div(shape.cols, 256), ceil_div(wanted, shape.matrices * row_blocks))
    block_cols = round_up(ceil_div(panels, col_blocks) * isa.tile_cols, lib.NARROW_COLS)
    # Rows are cut too where whole panels would leave some threads with half the work of others.
    if shape.matrices * panels < 2 * program.threads and shape.matrices * panels % program.threads:
        row_blocks = max(
            row_blocks, min(wanted, program.threads, shape.rows // (2 * isa.tile_rows))
        )
    shares = min(program.threads, shape.rows // _SHARE_ROWS) if keeps_rows else 1
    blocking = Blocking(shape.rows, shape.cols, max(row_blocks, shares), block_cols, shares < 2)
    panel_cols = min(round_up(panel_cols, isa.tile_cols), block_cols)
    add_matmul_job(
        program,
        kernel,
        product,
        blocking,
        output,
        cycles=cycles,
        sums=blocking.block_rows(isa) * block_cols,
        block_matrices=max(1, min(int(shape.matrices * MIN_ITEM_CYCLES / (cycles + 1)), 256)),
        block_depth=block_depth,
        panel_cols=panel_cols,
        panels=program.book("panels", block_depth * panel_cols, F32, per_thread=True),
        **fields,
    )
