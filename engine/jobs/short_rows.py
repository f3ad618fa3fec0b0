"""Joins rows that are too short to fill vectors, such as the pixels of a channels-last image."""

from collections.abc import Iterator, Sequence

from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.jobs.strided_copy import add_strided_copy
from primdnn.engine.tensor.layout import Dims, merge_axes, round_up
from primdnn.engine.tensor.memory_desc import axis_order, strided

# About how many elements a joined row has.
LONG_ROW = 128


def merged(operands: Sequence[Tensor]) -> list[Tensor]:
    """Tensors of the same dims with the fewest axes, in the order of the first one's layout."""
    first = operands[0]
    dims, strides = merge_axes(first.dims, [o.strides for o in operands], axis_order(first.desc))
    return [
        Tensor(operand.at, strided(dims, operand.dtype, steps))
        for operand, steps in zip(operands, strides, strict=True)
    ]


def with_long_rows(
    program: Program, operands: Sequence[Tensor], short: int = 0
) -> Iterator[list[Tensor]]:
    """Views that together cover the operands, which all have the dims of the first, the result.

    Adds the copies that make an input run on from one row into the next. A kernel that is
    slow to start a row names the length below which one is `short`.
    """
    dims, vlen = operands[0].dims, program.isa.vlen
    cols = dims[-1]
    group = round_up(max(LONG_ROW, 8 * short) // cols, vlen)
    is_short = cols < short or (cols < 2 * vlen and cols % vlen)
    if not (is_short and len(dims) > 1 and dims[-2] >= 4 * group and _runs_on(operands[0])):
        yield list(operands)
        return
    groups, rest = divmod(dims[-2], group)
    yield [_joined(program, operand, groups, group) for operand in operands]
    if rest:
        yield [_view(x, (*dims[:-2], rest, cols), x.strides, groups * group) for x in operands]


def _runs_on(x: Tensor) -> bool:
    return x.strides[-2] == x.dims[-1] * x.strides[-1]


def _view(x: Tensor, dims: Dims, strides: Dims, first_row: int = 0) -> Tensor:
    at = x.at.plus(first_row * x.strides[-2] * x.dtype.size)
    return Tensor(at, strided(dims, x.dtype, strides))


def _joined(program: Program, x: Tensor, groups: int, group: int) -> Tensor:
    """The first `groups * group` rows, as `groups` long ones."""
    *outer, rows, cols = x.dims
    row_stride = x.strides[-2]
    if not _runs_on(x):
        # The copy keeps every broadcast, so a row that repeats takes only one group.
        sizes = [n if stride else 1 for n, stride in zip(outer, x.strides, strict=False)]
        dims = (*sizes, rows if row_stride else group, cols)
        given, x = _view(x, dims, x.strides), program.book_dense("joined rows", dims, x.dtype)
        add_strided_copy(program, given, x)
        row_stride = row_stride and cols
    strides = (*x.strides[:-2], group * row_stride, x.strides[-1])
    return _view(x, (*outer, groups, group * cols), strides)
