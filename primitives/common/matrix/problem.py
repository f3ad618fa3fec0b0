"""A product whose tensors can be seen as batches of matrices."""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

from primdnn.engine.tensor.layout import Dims
from primdnn.primitives.common.product.problem import ProductProblem


class Shape(NamedTuple):
    """A batch of (rows x depth) by (depth x cols)."""

    batch: Dims
    rows: int
    depth: int
    cols: int

    @property
    def matrices(self) -> int:
        """The size of the batch."""
        return prod(self.batch)


class Axes(NamedTuple):
    """Which of a tensor's axes make up its batch, its rows and its columns."""

    batch: Dims
    rows: Dims
    cols: Dims

    def transposed(self) -> "Axes":
        """With rows and columns exchanged."""
        return Axes(self.batch, self.cols, self.rows)


class MatrixProblem(ProductProblem):
    """The result is the argument `left` times the argument `right`. `axes` describes all three."""

    takes_code_weights = True
    shape: Shape
    left: str
    right: str
    axes: Mapping[str, Axes]
    # Whether the source may be rounded to 8 bits.
    quantize_src = False
    # How many consecutive k share a value of `weights_scale` or `weights_zero_point`, where such an
    # argument is a (groups, N) tensor.
    group: int | None = None

    @property
    def shares_weights(self) -> bool:
        """Whether one matrix of weights serves the whole batch."""
        dims = self.args[self.right].dims
        return all(dims[axis] == 1 for axis in self.axes[self.right].batch)

    @property
    def tall_shape(self) -> Shape:
        """The shape, with a batch that shares its weights as one tall matrix."""
        shape = self.shape
        if shape.batch and self.shares_weights:
            return Shape((), shape.matrices * shape.rows, shape.depth, shape.cols)
        return shape
