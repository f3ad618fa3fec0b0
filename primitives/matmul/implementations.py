"""Matmul's implementations."""

from math import prod

from primdnn.engine.dispatch.implementation import Implementation, Layouts, Reference
from primdnn.engine.jobs.epilogue import broadcast
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.layout import dense_strides, reshaped_strides
from primdnn.engine.tensor.memory_desc import strided
from primdnn.primitives.common.product.matrices import (
    Shape,
    add_gemv,
    add_packed_product,
    gemv_cycles,
    packed_cycles,
    require_gemv,
)
from primdnn.primitives.common.product.output import Struct, output_struct
from primdnn.primitives.common.product.panels import Matrices, panel_layout, word_for
from primdnn.primitives.common.product.reference import add_contraction
from primdnn.primitives.matmul.descriptor import MatmulProblem


def _batched(tensor: Tensor, shape: Shape) -> Tensor:
    return broadcast(tensor, shape.batch + tensor.dims[-2:])


class _Matmul(Implementation[MatmulProblem]):
    def row_major(self, name: str) -> Layouts:
        order = range(len(self.problem.args[name].dims))
        return {name: self.contiguous(name, order)}

    def output(self, program: Program) -> Struct:
        problem, rank = self.problem, len(self.problem.shape.batch) + 2
        problem.widen_bias(program)
        epilogue = problem.epilogue(program)
        return output_struct(epilogue, range(rank - 1), rank - 1, integer=problem.is_integer)


class PackedMatmul(_Matmul):
    """The register tile, on weights that are packed beforehand or on each run."""

    name = "gemm"

    def accept(self) -> Layouts:
        src, weights = self.problem.args["src"], self.problem.args["weights"]
        self.word = word_for(self.isa, src.dtype, weights.dtype)
        *batch, k, n = ((size, axis, 1) for axis, size in enumerate(weights.dims))
        self.matrices = Matrices((0,) * len(weights.dims), tuple(batch), (k,), (n,), k[0])
        self.weights = panel_layout(weights, self.isa, self.word, [self.matrices])
        return {"weights": self.weights} | self.row_major("src") | self.row_major("dst")

    def cycles(self) -> float:
        shape = self.problem.shape
        if prod(self.weights.dims[:-2]) == 1:
            shape = shape._replace(batch=(), rows=prod(shape.batch) * shape.rows)
        return packed_cycles(self.isa, shape, self.word, self.weights.nbytes)

    def plan(self, program: Program) -> None:
        shape = self.problem.shape
        src, batch = _batched(program.tensors["src"], shape), self.weights.dims[:-2]
        matrix_bytes = self.matrices.matrix_bytes(self.word, self.isa.vlen)
        steps = (0,) * (len(shape.batch) - len(batch)) + tuple(
            [matrix_bytes * s * (n > 1) for n, s in zip(batch, dense_strides(batch), strict=True)]
        )
        # A batch that shares its weights is one tall matrix, if its rows are evenly spaced.
        tall = (prod(shape.batch) * shape.rows, shape.depth)
        if prod(batch) == 1 and (strides := reshaped_strides(src.dims, src.strides, tall)):
            src, steps = Tensor(src.at, strided(tall, src.dtype, strides)), ()
            shape = shape._replace(batch=(), rows=tall[0])
        add_packed_product(program, shape, src, steps, self.word, self.output(program))


class Gemv(_Matmul):
    """A few rows, on plain weights that are read once and never packed."""

    name = "gemv"

    def accept(self) -> Layouts:
        weights = self.problem.args["weights"]
        require_gemv(self, self.problem.shape.rows, weights)
        return {"weights": weights} | self.row_major("src") | self.row_major("dst")

    def cycles(self) -> float:
        return gemv_cycles(self.isa, self.problem.shape, self.problem.args["weights"].nbytes)

    def plan(self, program: Program) -> None:
        shape = self.problem.shape
        src, weights = (_batched(program.tensors[name], shape) for name in ("src", "weights"))
        add_gemv(program, shape, src, weights, self.output(program))


class ReferenceMatmul(Reference[MatmulProblem]):
    """One sum at a time, in double precision."""

    def plan(self, program: Program) -> None:
        shape = self.problem.shape
        src, weights = (_batched(program.tensors[name], shape) for name in ("src", "weights"))
        a, b = src.strides, weights.strides
        factors = [(src, (*a[:-1], 0), a[-1:]), (weights, (*b[:-2], 0, b[-1]), b[-2:-1])]
        add_contraction(program, self.problem.epilogue(program), (shape.depth,), factors)
