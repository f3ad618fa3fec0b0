"""Plans a reduction of dense data as passes that each reduce one run of neighbouring axes."""

from collections.abc import Sequence
from itertools import groupby
from math import prod
from typing import NamedTuple

from primdnn.cdefs import lib
from primdnn.engine.jobs.program import Program, Ref, Tensor
from primdnn.engine.jobs.strided_copy import add_strided_copy
from primdnn.engine.tensor.data_type import BOOL, F32, DataType
from primdnn.engine.tensor.layout import ceil_div, round_up
from primdnn.engine.tensor.memory_desc import dense
from primdnn.primitives.common.dense import ITEM_FLOATS, Grid, even_piece

# A longer axis is reduced in chunks, which feeds more threads and keeps sums accurate.
_ROW_CHUNK = 8192
_COLUMN_CHUNK = 128
_INTEGER_COLUMN_CHUNK = 2048


class Reduction(NamedTuple):
    """Reduces `abs(x) ** power`, or x if that is 0, and then divides.

    Floats take a `power` of 0, 1 or 2, and give f32. Their product must be of f32, over one run of
    axes. Integers take no power, and give any type.
    """

    op: int = lib.REDUCE_SUM
    power: float = 0
    divisor: int = 1
    src_type: DataType = F32
    dst_type: DataType = F32
    wraps: bool = False


def add_reduction(
    program: Program, how: Reduction, src: Ref, dst: Ref, axes: Sequence[tuple[int, bool]]
) -> None:
    """Adds the jobs. `axes` has each size, outermost first, with whether it is reduced."""
    telling = [axis for axis in axes if axis[0] != 1]
    runs = [(prod(n for n, _ in run), key) for key, run in groupby(telling, lambda axis: axis[1])]
    if any(size == 0 for size, _ in runs):
        runs = [(0, True), (prod(size for size, reduced in runs if not reduced), False)]
    elif not any(reduced for _, reduced in runs):
        runs.insert(0, (1, True))
    sizes = [size for size, _ in runs]
    # The longest run goes first, so that later passes have the least to read.
    left = sorted((i for i, (_, reduced) in enumerate(runs) if reduced), key=sizes.__getitem__)
    is_integer, src_type, power = how.src_type.is_integer, how.src_type.code, how.power
    partial_type, partial_size = _partial_type(how)
    is_first = True
    while left:
        place = left[-1]
        outer, length, inner = prod(sizes[:place]), sizes[place], prod(sizes[place + 1 :])
        size = partial_size if src_type == partial_type else how.src_type.size
        if is_first and inner == 1 and outer >= 64 and 1 < length < _shortest_row(how, program):
            src, outer, inner = _transposed(program, how.src_type, src, outer, length), 1, outer
        kernel, most = _kernel(how, length, inner)
        elements = 2 * ITEM_FLOATS * F32.size // min(size, F32.size)
        is_flat = is_integer and 0 < length <= lib.REDUCE_FEW_ROWS
        chunk = even_piece(length, most)
        widest = lib.REDUCE_COLUMNS * (2 if is_integer and size <= 4 else 1)
        width = _even_width(inner, elements // length if is_flat else widest)
        chunks = sizes[place] = max(1, ceil_div(length, chunk))
        if chunks == 1:
            left.pop()
        grid = Grid(outer * chunks, inner, max(1, elements // (chunk * width)), width)
        result = program.book("partial results", prod(sizes) * partial_size) if left else dst
        program.add_job(
            kernel,
            {"op": how.op, "power": power, "divisor": 1 if left else how.divisor}
            | {"src": src, "dst": result, "src_type": src_type, "wraps": how.wraps}
            | {"dst_type": partial_type if left else how.dst_type.code}
            | {"grid": grid, "length": length, "chunk": chunk, "chunks": chunks},
            items=grid.items,
            cycles=outer * length * inner * 2 / program.isa.vlen,
        )
        src, src_type, power, is_first = result, partial_type, 0, False


def _partial_type(how: Reduction) -> tuple[int, int]:
    """The code and the size of a partial result's type."""
    if not how.src_type.is_integer:
        return F32.code, F32.size
    wraps = how.wraps and how.src_type is how.dst_type is not BOOL and how.divisor == 1
    if how.op in (lib.REDUCE_MAX, lib.REDUCE_MIN) or (how.op == lib.REDUCE_SUM and wraps):
        return how.src_type.code, how.src_type.size
    return lib.TYPE_NONE, 16


def _even_width(cols: int, most: int) -> int:
    """Pieces of whole vectors, even of bytes."""
    return min(cols or 1, round_up(even_piece(cols, most), 64))


def _shortest_row(how: Reduction, program: Program) -> int:
    """Shorter rows are quicker to transpose, and then to reduce as columns."""
    vlen = program.isa.vlen
    if how.src_type.is_integer:
        return 0 if how.op == lib.REDUCE_MUL else 4 * vlen // how.src_type.size
    return vlen if how.op == lib.REDUCE_MUL else 5


def _transposed(program: Program, dtype: DataType, src: Ref, rows: int, length: int) -> Ref:
    columns = program.book_tensor("columns", dense((rows, length), dtype, (1, 0)))
    add_strided_copy(program, Tensor(src, dense((rows, length), dtype)), columns)
    return columns.at


def _kernel(how: Reduction, length: int, inner: int) -> tuple[str, int]:
    """The kernel of a pass, and the longest chunk that it takes."""
    if how.src_type.is_integer:
        column_chunk = _COLUMN_CHUNK if _partial_type(how)[0] else _INTEGER_COLUMN_CHUNK
        return "reduce_integers", _ROW_CHUNK if inner == 1 else column_chunk
    if how.op == lib.REDUCE_MUL:
        return "reduce_product", length
    return ("reduce_rows", _ROW_CHUNK) if inner == 1 else ("reduce_columns", _COLUMN_CHUNK)
