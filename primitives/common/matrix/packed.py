"""The register tile, on weights that are packed for it beforehand or on each run."""

from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32
from primdnn.primitives.common.matrix.base import MatrixProduct
from primdnn.primitives.common.product.blocking import tile_cycles, with_weights
from primdnn.primitives.common.product.byte_pairs import guards, may_pair, with_flag
from primdnn.primitives.common.product.gemm import Batch, add_gemm
from primdnn.primitives.common.product.guard import Guard
from primdnn.primitives.common.product.panels import (
    BYTE_WORD,
    F32_WORD,
    Matrices,
    PanelConfig,
    Word,
    panel_layout,
    word_for,
)

# Starting a matrix of the batch takes about this long.
MATRIX_CYCLES = 300
# More than any rival takes, so that weights are twice their size only on request.
WIDENED_CYCLES = 1e30


class PackedGemm(MatrixProduct[PanelConfig]):
    """It widens 16-bit weights to f32 unless the tile multiplies them, and then ranks last."""

    name = "gemm"

    def accept(self) -> PanelConfig:
        problem = self.problem
        self.require(not problem.is_weights_gradient, "needs an activation as result")
        self.require(not problem.is_weight_only, "needs two floats or two integers")
        weights = problem.args["weights"]
        word = word_for(self.isa, problem.args[problem.left].dtype, weights.dtype)
        batch, k, n = (
            tuple([(weights.dims[axis], axis, 1) for axis in axes])
            for axes in problem.axes["weights"]
        )
        matrices = [Matrices((0,) * len(weights.dims), batch, k, n, problem.shape.depth)]
        layouts = {"weights": panel_layout(weights, self.isa, word, matrices)}
        if may_pair(self.isa, problem.args[problem.left], weights, problem.shape.depth):
            layouts["weights"] = with_flag(layouts["weights"])
        layouts |= self.in_rows(problem.left) | self.in_rows(problem.result)
        return PanelConfig(layouts, word, matrices)

    def cycles(self, config: PanelConfig) -> float:
        if config.word is F32_WORD and config.layouts["weights"].dtype is not F32:
            return WIDENED_CYCLES
        shape = self.problem.tall_shape
        each = tile_cycles(self.isa, shape.rows, shape.cols, config.word.count(shape.depth))
        each += MATRIX_CYCLES + shape.rows * (10 if shape.cols % self.isa.vlen else 1)
        return with_weights(shape.matrices * each, self.streamed_bytes(config))

    def plan_product(self, config: PanelConfig, program: Program) -> None:
        for_bytes, otherwise = guards(program.tensors["weights"]) or (None, None)
        if for_bytes:
            self._add(config, program, BYTE_WORD, for_bytes)
        self._add(config, program, config.word, otherwise)

    def _add(self, config: PanelConfig, program: Program, word: Word, guard: Guard | None) -> None:
        matrix_bytes = config.matrices[0].matrix_bytes(word, self.isa.vlen)
        shape, src, weights = self.product(program, matrix_bytes).merged()
        add_gemm(
            program,
            src.as_image(shape.rows, shape.depth),
            weights.at,
            shape.cols,
            Batch(shape.batch, src.batch_strides, weights.batch_strides, rows=shape.rows),
            self.output(program),
            word=word,
            shift=word.shift(src.dtype),
            gather=src.dtype is not word.native or shape.depth % word.elements != 0,
            guard=guard,
        )
