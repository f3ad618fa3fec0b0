"""A dense tensor seen as lines along one axis, which cumsum, arg max and top k all walk."""

from math import prod
from typing import NamedTuple

from primdnn.cdefs import lib
from primdnn.engine.jobs.program import Program, Ref, Tensor
from primdnn.engine.tensor.layout import Dims, ceil_div, round_up
from primdnn.primitives.common.dense import ITEM_FLOATS, Grid, even_piece


class Scan(NamedTuple):
    """C's `struct scan_params`."""

    src: Ref
    dst: Ref
    type: int
    grid: Grid
    length: int


def scan_of(program: Program, dst: Tensor, order: Dims, axis: int, band: int = 1) -> Scan:
    """`src` is dense in `order`. An item takes whole lines; contiguous ones, `band` at a time."""
    src, place = program.tensors["src"], order.index(axis)
    outer, inner = (prod(src.dims[a] for a in axes) for axes in (order[:place], order[place + 1 :]))
    share = ceil_div(outer * inner, program.threads)
    length, width = src.dims[axis], even_piece(inner, max(64, min(share, lib.SCAN_COLUMNS)))
    rows = max(1, ITEM_FLOATS // (length * width))
    if inner == 1 and share >= band:
        rows = round_up(rows, band)
    return Scan(src.at, dst.at, src.dtype.code, Grid(outer, inner, rows, width), length)
