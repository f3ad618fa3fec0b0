"""Plans a reduction of dense data as passes that each reduce one run of neighbouring axes."""

from collections.abc import Sequence
from itertools import groupby
from math import prod
from typing import NamedTuple

from primdnn.cdefs import lib
from primdnn.engine.jobs.program import Program, Ref
from primdnn.engine.tensor.data_type import F32, DataType
from primdnn.engine.tensor.layout import ceil_div
from primdnn.primitives.common.dense import ITEM_FLOATS, Grid, even_piece

# A longer axis is reduced in chunks, which feeds more threads and keeps sums accurate.
_ROW_CHUNK = 8192
_COLUMN_CHUNK = 128


class Reduction(NamedTuple):
    """Reduces `abs(x) ** power`, or x if that is 0, and then divides.

    Floats take a `power` of 0, 1 or 2. `exact_types` are those of the source and the result, for
    work in integers, which take no power; otherwise both are f32.
    """

    op: int = lib.REDUCE_SUM
    power: float = 0
    divisor: int = 1
    exact_types: tuple[DataType, DataType] | None = None
    wraps: bool = False


def add_reduction(
    program: Program, how: Reduction, src: Ref, dst: Ref, axes: Sequence[tuple[int, bool]]
) -> None:
    """Adds the jobs. `axes` has each size, outermost first, with whether it is reduced."""
    telling = [axis for axis in axes if axis[0] != 1]
    runs = [(prod(n for n, _ in run), key) for key, run in groupby(telling, lambda axis: axis[1])]
    if any(size == 0 for size, _ in runs):
        runs = [(0, True), (prod(size for size, reduced in runs if not reduced), False)]
    sizes = [size for size, _ in runs] + [1]
    # The longest run goes first, so that later passes have the least to read.
    left = sorted((i for i, (_, reduced) in enumerate(runs) if reduced), key=sizes.__getitem__)
    left = left or [len(runs)]
    src_type, dst_type = [dtype.code for dtype in how.exact_types or (F32, F32)]
    power = how.power
    while left:
        place = left[-1]
        outer, length, inner = prod(sizes[:place]), sizes[place], prod(sizes[place + 1 :])
        chunk = even_piece(length, _ROW_CHUNK if inner == 1 else _COLUMN_CHUNK)
        chunks = sizes[place] = max(1, ceil_div(length, chunk))
        if chunks == 1:
            left.pop()
        width = even_piece(inner, lib.REDUCE_COLUMNS)
        grid = Grid(outer * chunks, inner, max(1, 2 * ITEM_FLOATS // (chunk * width)), width)
        size = 16 if how.exact_types else 4
        result = program.book("partial results", prod(sizes) * size) if left else dst
        program.add_job(
            "reduce_integers"
            if how.exact_types
            else "reduce_rows"
            if inner == 1
            else "reduce_columns",
            {"op": how.op, "power": power, "divisor": 1 if left else how.divisor}
            | {"src": src, "dst": result, "src_type": src_type, "wraps": how.wraps}
            | {"dst_type": lib.TYPE_NONE if left else dst_type}
            | {"grid": grid, "length": length, "chunk": chunk, "chunks": chunks},
            items=grid.items,
            cycles=outer * length * inner * 2 / program.isa.vlen,
        )
        src, src_type, power = result, lib.TYPE_NONE, 0
