"""Tensors of the same dims, seen as the rows and columns that a kernel walks."""

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

from primdnn.engine.jobs.epilogue import Operand
from primdnn.engine.jobs.program import Tensor
from primdnn.engine.tensor.layout import Dims
from primdnn.primitives.common.dense import Grid, streaming_grid


class Walk(NamedTuple):
    """C's `struct row_walk`."""

    grid: Grid
    row_rank: int
    row_dims: Dims
    operands: Sequence[Operand]


def walk_of(tensors: Sequence[Tensor], cut: Callable[[int, int], Grid] = streaming_grid) -> Walk:
    """The last axis is the columns. `cut` turns the counts of rows and columns into items."""
    dims = tensors[0].dims
    row_dims = dims[:-1] or (1,)
    operands = [Operand(t.at, t.dtype.code, t.strides[-1], t.strides[:-1]) for t in tensors]
    return Walk(cut(prod(row_dims), dims[-1]), len(row_dims), row_dims, operands)
