"""Matmul's implementations."""

from math import prod

from primdnn.engine.dispatch.implementation import C, Config, Implementation, Reference
from primdnn.engine.jobs.epilogue import broadcast
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.layout import dense_strides, reshaped_strides
from primdnn.engine.tensor.memory_desc import MemoryDesc, strided
from primdnn.primitives.common.product.epilogue import product_epilogue
from primdnn.primitives.common.product.matrices import (
    Shape,
    add_gemv,
    add_packed_product,
    gemv_cycles,
    packed_cycles,
    require_gemv,
)
from primdnn.primitives.common.product.output import Output, output_of
from primdnn.primitives.common.product.panels import Matrices, PanelConfig, panel_layout, word_for
from primdnn.primitives.common.product.reference import add_contraction
from primdnn.primitives.matmul.descriptor import MatmulProblem


def _batched(tensor: Tensor, shape: Shape) -> Tensor:
    return broadcast(tensor, shape.batch + tensor.dims[-2:])


class _Matmul(Implementation[MatmulProblem, C]):
    def row_major(self, name: str) -> dict[str, MemoryDesc]:
        order = range(len(self.problem.args[name].dims))
        return {name: self.contiguous(name, order)}

    def output(self, program: Program) -> Output:
        problem, rank = self.problem, len(self.problem.shape.batch) + 2
        epilogue = product_epilogue(problem, program)
        return output_of(program, epilogue, range(rank - 1), rank - 1, integer=problem.is_integer)


class PackedMatmul(_Matmul[PanelConfig]):
    """The register tile, on weights that are packed beforehand or on each run."""

    name = "gemm"

    def accept(self) -> PanelConfig:
        src, weights = self.problem.args["src"], self.problem.args["weights"]
        word = word_for(self.isa, src.dtype, weights.dtype)
        *batch, k, n = ((size, axis, 1) for axis, size in enumerate(weights.dims))
        matrices = Matrices((0,) * len(weights.dims), tuple(batch), (k,), (n,), k[0])
        layouts = {"weights": panel_layout(weights, self.isa, word, [matrices])}
        return PanelConfig(
            layouts | self.row_major("src") | self.row_major("dst"), word, [matrices]
        )

    def cycles(self, config: PanelConfig) -> float:
        shape = self.problem.shape
        if prod(config.layouts["weights"].dims[:-2]) == 1:
            shape = shape._replace(batch=(), rows=prod(shape.batch) * shape.rows)
        return packed_cycles(self.isa, shape, config.word, config.layouts["weights"].nbytes)

    def plan(self, config: PanelConfig, program: Program) -> None:
        shape = self.problem.shape
        src, batch = _batched(program.tensors["src"], shape), config.layouts["weights"].dims[:-2]
        matrix_bytes = config.matrices[0].matrix_bytes(config.word, self.isa.vlen)
        steps = (0,) * (len(shape.batch) - len(batch)) + tuple(
            [matrix_bytes * s * (n > 1) for n, s in zip(batch, dense_strides(batch), strict=True)]
        )
        # A batch that shares its weights is one tall matrix, if its rows are evenly spaced.
        tall = (prod(shape.batch) * shape.rows, shape.depth)
        if prod(batch) == 1 and (strides := reshaped_strides(src.dims, src.strides, tall)):
            src, steps = Tensor(src.at, strided(tall, src.dtype, strides)), ()
            shape = shape._replace(batch=(), rows=tall[0])
        add_packed_product(program, shape, src, steps, config.word, self.output(program))


class Gemv(_Matmul[Config]):
    """A few rows, on plain weights that are read once and never packed."""

    name = "gemv"

    def accept(self) -> Config:
        weights = self.problem.args["weights"]
        require_gemv(self, self.problem.shape.rows, weights)
        return Config({"weights": weights} | self.row_major("src") | self.row_major("dst"))

    def cycles(self, config: Config) -> float:
        return gemv_cycles(self.isa, self.problem.shape, self.problem.args["weights"].nbytes)

    def plan(self, config: Config, program: Program) -> None:
        shape = self.problem.shape
        src, weights = (_batched(program.tensors[name], shape) for name in ("src", "weights"))
        add_gemv(program, shape, src, weights, self.output(program))


class ReferenceMatmul(Reference[MatmulProblem]):
    """One sum at a time, in double precision."""

    def plan(self, config: Config, program: Program) -> None:
        shape = self.problem.shape
        src, weights = (_batched(program.tensors[name], shape) for name in ("src", "weights"))
        a, b = src.strides, weights.strides
        factors = [(src, (*a[:-1], 0), a[-1:]), (weights, (*b[:-2], 0, b[-1]), b[-2:-1])]
        epilogue = product_epilogue(self.problem, program, widens_bias=False)
        add_contraction(program, epilogue, (shape.depth,), factors)
