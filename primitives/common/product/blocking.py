"""Cuts a matrix product into items, and estimates its time."""

from typing import NamedTuple

from primdnn.cdefs import lib
from primdnn.engine.jobs.isa import Isa
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.layout import ceil_div, round_up
from primdnn.engine.tensor.memory_desc import MemoryDesc

# The items to aim for, unless that would make one shorter than MIN_ITEM_CYCLES. Where items
# split a sum, this alone sets their number, so that the bits do not depend on the threads.
ENOUGH_ITEMS = 64
MIN_ITEM_CYCLES = 12_000
# Words of the reduction that one pass of the tile takes. It also bounds the rounding error.
BLOCK_DEPTH = 512
# In a whole network, weights come from memory at about this rate on each thread.
WEIGHT_BYTES_PER_CYCLE = 4.5
# A larger source is likely to come from memory, and is worth fetching ahead.
CACHED_BYTES = 4 << 20


class Blocking(NamedTuple):
    """C's `struct blocking`."""

    rows: int
    cols: int
    row_blocks: int
    block_cols: int
    rows_fastest: bool

    @property
    def items(self) -> int:
        """The blocks of one matrix."""
        return self.row_blocks * ceil_div(self.cols, self.block_cols)

    def block_rows(self, isa: Isa) -> int:
        """The most rows that a block has."""
        return ceil_div(ceil_div(self.rows, isa.tile_rows), self.row_blocks) * isa.tile_rows


def longest_pass(isa: Isa) -> int:
    """The words to sum in one pass: BLOCK_DEPTH, or twice that if the panel is narrow."""
    return 2 * BLOCK_DEPTH if isa.tile_cols <= 16 else BLOCK_DEPTH


def even_block(total: int, most: int, multiple: int = 1) -> int:
    """The size of the fewest equal blocks of at most `most`, in multiples that divide `most`."""
    if total <= most:
        return total
    return ceil_div(ceil_div(total, ceil_div(total, most)), multiple) * multiple


def shortest_item(items: int, threads: int) -> float:
    """In cycles. Where many threads would starve, an item's overhead is the lesser loss."""
    return MIN_ITEM_CYCLES / (min(4, max(1, threads / 4)) if items < 2 * threads else 1)


def cut(
    program: Program,
    rows: int,
    cols: int,
    depth: int,
    batches: int,
    *,
    rows_fastest: bool,
    keep_wide: bool,
    narrowest: int,
    is_quick: bool = False,
) -> Blocking:
    """Blocks that stay in L2, made smaller until there are enough of them.

    Each thread takes a run of items. `rows_fastest` makes that a run of columns, so that it reads
    only its share of the weights. `keep_wide` is for rows that each item must copy first.
    `narrowest` is the fewest columns that a block should be cut to. Columns that halve evenly are
    cut first, since starting a panel costs the same however few its rows. `is_quick` is
    for bytes, beside whose products that start weighs more, so they take fewer blocks.
    """
    isa, enough = program.isa, max(ENOUGH_ITEMS // (4 if is_quick else 2), 4 * program.threads)
    tiles, panels = ceil_div(rows, isa.tile_rows), ceil_div(cols, isa.tile_cols)
    block_tiles = even_block(tiles, (96 if keep_wide else lib.MAX_BLOCK_ROWS) // isa.tile_rows)
    least_panels = ceil_div(narrowest, isa.tile_cols)
    block_panels = even_block(panels, 256 // isa.tile_cols, least_panels)
    tile_cycles = 40 + depth * isa.tile_rows * isa.tile_cols / isa.vlen / 2
    while True:
        items = batches * ceil_div(tiles, block_tiles) * ceil_div(panels, block_panels)
        cycles = block_tiles * block_panels * tile_cycles
        if items >= enough or cycles < 2 * shortest_item(items, program.threads):
            break
        by_columns = not keep_wide and (rows_fastest or block_panels % (2 * least_panels) == 0)
        if block_panels > least_panels and (by_columns or block_tiles <= 8):
            block_panels = round_up(ceil_div(block_panels, 2), least_panels)
        elif block_tiles > 2:
            block_tiles = ceil_div(block_tiles, 2)
        else:
            break
    row_blocks = ceil_div(tiles, block_tiles)
    return Blocking(rows, cols, row_blocks, block_panels * isa.tile_cols, rows_fastest)


def tile_cycles(isa: Isa, rows: int, cols: int, depth: int, taps: int = 1) -> float:
    """The time that the tiles take, at two multiplications a cycle with a latency of four."""
    if rows == 0:
        return 0
    tiles = ceil_div(rows, isa.tile_rows)
    height, widest = rows / tiles, isa.tile_cols // isa.vlen
    panels, rest = divmod(ceil_div(cols, isa.vlen), widest)
    step = panels * max(4, height * widest / 2) + (max(4, height * rest / 2) if rest else 0)
    overhead = (panels + bool(rest)) * (4 * taps + 25 * ceil_div(taps * depth + 1, BLOCK_DEPTH))
    return tiles * (taps * depth * step + overhead)


def unpacked_cycles(weights: MemoryDesc) -> float:
    """The handicap of leaving `any` weights plain, since packed ones serve more sizes well."""
    return 30_000 if weights.is_any else 0


def with_weights(cycles: float, nbytes: int) -> float:
    """The time of arithmetic during which weights are fetched."""
    fetch = nbytes / WEIGHT_BYTES_PER_CYCLE
    return max(cycles, fetch) + 0.2 * min(cycles, fetch)
