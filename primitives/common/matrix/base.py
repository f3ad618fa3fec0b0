"""What the implementations of a product of matrices share."""

from copy import copy
from typing import Any, NamedTuple

from primdnn.engine.dispatch.implementation import C, Implementation
from primdnn.engine.jobs.program import Program, Ref, Tensor
from primdnn.engine.tensor.data_type import F32, DataType
from primdnn.engine.tensor.layout import Dims, ceil_div, merge_axes
from primdnn.engine.tensor.memory_desc import MemoryDesc, strided
from primdnn.primitives.common.matrix.problem import Axes, MatrixProblem, Shape
from primdnn.primitives.common.product.blocking import Blocking
from primdnn.primitives.common.product.epilogue import ProductEpilogue, product_epilogue
from primdnn.primitives.common.product.gradient import add_bias_gradient
from primdnn.primitives.common.product.image import Image
from primdnn.primitives.common.product.output import Output, output_of
from primdnn.primitives.common.window import NO_AXIS, Window


class Matrix(NamedTuple):
    """A batch of matrices. Strides count bytes."""

    at: Ref
    dtype: DataType
    row_stride: int
    col_stride: int
    batch_strides: Dims

    def struct(self) -> tuple[Any, ...]:
        """C's `struct matrix`."""
        return (self.at, self.dtype.code, *self[2:])

    def as_image(self, rows: int, cols: int) -> Image:
        """The first matrix, with each row as a pixel."""
        line = (NO_AXIS, NO_AXIS, Window(rows, rows, 1))
        strides = (0, self.col_stride, 0, 0, self.row_stride)
        return Image(self.at, self.dtype, cols, strides, line, 1, 1, 0)

    def transposed(self) -> "Matrix":
        """With rows and columns exchanged."""
        return self._replace(row_stride=self.col_stride, col_stride=self.row_stride)


class Product(NamedTuple):
    """Two factors, with a stride on each axis of the shape's batch."""

    shape: Shape
    left: Matrix
    right: Matrix

    def merged(self) -> "Product":
        """With as few batch axes as can be. Matrices that share weights become one tall one."""
        shape, left, right = self
        if not shape.batch:
            return self
        batch, (ours, theirs) = merge_axes(shape.batch, [left.batch_strides, right.batch_strides])
        if theirs[-1] == 0 and (shape.rows == 1 or ours[-1] == shape.rows * left.row_stride):
            left = left._replace(row_stride=ours[-1] if shape.rows == 1 else left.row_stride)
            shape = shape._replace(rows=shape.rows * batch[-1])
            batch, ours, theirs = batch[:-1], ours[:-1], theirs[:-1]
        return Product(
            shape._replace(batch=batch),
            left._replace(batch_strides=ours),
            right._replace(batch_strides=theirs),
        )


def step_along(desc: MemoryDesc, axes: Dims) -> int | None:
    """The one stride that walks these axes, if there is one. It is 1 for a single element."""
    if desc.strides is None:
        return None
    if len(axes) == 1:
        return desc.strides[axes[0]] if desc.dims[axes[0]] > 1 else 1
    sizes, (steps,) = merge_axes(desc.dims, [desc.placement], axes)
    return 1 if sizes == (1,) or 0 in desc.dims else steps[0] if len(sizes) == 1 else None


def lies_in_rows(desc: MemoryDesc, axes: Axes) -> bool:
    """Whether a layout is that of matrices whose rows are contiguous."""
    return step_along(desc, axes.cols) == 1 and step_along(desc, axes.rows) is not None


class MatrixProduct(Implementation[MatrixProblem, C]):
    """A subclass plans the product itself, in `plan_product`."""

    def in_rows(self, name: str, dtype: DataType | None = None) -> dict[str, MemoryDesc]:
        """Asks for an argument with contiguous rows."""
        return self._laid_out(name, self.problem.axes[name], dtype)

    def in_columns(self, name: str, dtype: DataType | None = None) -> dict[str, MemoryDesc]:
        """Asks for an argument with contiguous columns."""
        return self._laid_out(name, self.problem.axes[name].transposed(), dtype)

    def _laid_out(self, name: str, axes: Axes, dtype: DataType | None) -> dict[str, MemoryDesc]:
        given = self.problem.args[name]
        if dtype in (None, given.dtype) and lies_in_rows(given, axes):
            return {name: given}
        return {name: self.dense(name, axes.batch + axes.rows + axes.cols, dtype)}

    def in_place(self, name: str) -> dict[str, MemoryDesc]:
        """Asks for an argument as it is, or declines if it has no contiguous rows or columns."""
        given, axes = self.problem.args[name], self.problem.axes[name]
        is_plain = lies_in_rows(given, axes) or lies_in_rows(given, axes.transposed())
        self.require(is_plain, f"needs plain {name} with contiguous rows or columns")
        return {name: given}

    def require_floats(self) -> None:
        """Declines integer weights."""
        self.require(not self.problem.args[self.problem.right].dtype.is_integer, "needs floats")

    def streamed_bytes(self, config: C) -> int:
        """The size of the larger factor, which is taken to come from memory."""
        return max(config.layouts[name].nbytes for name in (self.problem.left, self.problem.right))

    def matrix(self, tensor: Tensor, name: str) -> Matrix:
        """A tensor with the axes of this argument, broadcast over the whole batch."""
        axes, size, strides = self.problem.axes[name], tensor.dtype.size, tensor.strides
        rows, cols = step_along(tensor.desc, axes.rows), step_along(tensor.desc, axes.cols)
        assert rows is not None and cols is not None, "the implementation must ask for a matrix"
        batch = self.over_batch([strides[axis] * size for axis in axes.batch])
        return Matrix(tensor.at, tensor.dtype, rows * size, cols * size, batch)

    def over_batch(self, strides: list[int]) -> Dims:
        """An argument's batch strides, with zeros for the leading axes that it lacks."""
        return (0,) * (len(self.problem.shape.batch) - len(strides)) + tuple(strides)

    def product(self, program: Program, packed_bytes: int | None = None) -> Product:
        """The factors. Packed weights are matrices of `packed_bytes`, one after another."""
        problem, weights = self.problem, program.tensors[self.problem.right]
        left = self.matrix(program.tensors[problem.left], problem.left)
        if packed_bytes is None:
            return Product(problem.shape, left, self.matrix(weights, problem.right))
        strides: list[int] = []
        for axis in reversed(problem.axes[problem.right].batch):
            strides.insert(0, packed_bytes if weights.dims[axis] > 1 else 0)
            packed_bytes *= weights.dims[axis]
        right = Matrix(weights.at, weights.dtype, 0, 0, self.over_batch(strides))
        return Product(problem.shape, left, right)

    def epilogue(self, program: Program) -> ProductEpilogue:
        """The problem's epilogue, on tensors with dims (batch..., rows, cols)."""
        problem, shape = self.problem, self.problem.shape
        epilogue, dims = product_epilogue(problem, program), (*shape.batch, shape.rows, shape.cols)
        axes = problem.axes[problem.result]
        if len(axes.rows) == len(axes.cols) == 1:
            return epilogue
        reshaped = copy(epilogue)
        reshaped.operands = []
        for operand in epilogue.operands:
            at, dtype, rows, cols, batch = self.matrix(operand, problem.result)
            strides = tuple([stride // dtype.size for stride in (*batch, rows, cols)])
            reshaped.operands.append(Tensor(at, strided(dims, dtype, strides)))
        return reshaped

    def output(self, program: Program) -> Output:
        """The `struct output` whose rows are those of all the matrices."""
        last, is_integer = len(self.problem.shape.batch) + 1, self.problem.is_integer
        return output_of(program, self.epilogue(program), range(last), last, integer=is_integer)

    def plan(self, config: C, program: Program) -> None:
        if program.tensors[self.problem.result].desc.size:
            self.plan_product(config, program)
        if "diff_bias" in program.tensors:
            add_bias_gradient(program, program.tensors["diff_dst"], program.tensors["diff_bias"])

    def plan_product(self, config: C, program: Program) -> None:
        """Adds the jobs that write the result, which is not empty."""
        raise NotImplementedError


def add_matmul_job(
    program: Program,
    kernel: str,
    product: Product,
    blocking: Blocking,
    output: Output,
    *,
    cycles: float,
    sums: int,
    block_matrices: int = 1,
    **fields: Any,
) -> None:
    """Adds a kernel of `struct matmul_params`, whose items each keep `sums` floats."""
    shape = product.shape
    params = {
        "src": product.left.struct(),
        "weights": product.right.struct(),
        "depth": shape.depth,
        "matrices": shape.matrices,
        "block_matrices": block_matrices,
        "blocking": blocking,
        "batch_rank": len(shape.batch),
        "batch_dims": shape.batch,
        "sums": program.book("sums", sums, F32, per_thread=True),
        "output": output,
        **fields,
    }
    items = ceil_div(shape.matrices, block_matrices) * blocking.items
    program.add_job(kernel, params, items=items, cycles=cycles)
