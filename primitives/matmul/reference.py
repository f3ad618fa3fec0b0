"""Matmul in plain C."""

from primdnn.engine.dispatch.implementation import Config, Reference
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.layout import Dims
from primdnn.primitives.common.matrix.groups import add_real_weights
from primdnn.primitives.common.product.epilogue import product_epilogue
from primdnn.primitives.common.product.reference import add_contraction
from primdnn.primitives.matmul.descriptor import MatmulProblem


class ReferenceMatmul(Reference[MatmulProblem]):
    """One sum at a time, in double precision. Weights in groups are first made f32."""

    def plan(self, config: Config, program: Program) -> None:
        problem, src = self.problem, program.tensors["src"]
        weights = program.tensors["weights"]
        if problem.group:
            weights = add_real_weights(program, problem, problem.group)
        ours, theirs, result = problem.axes.values()

        def strides(tensor: Tensor, axes: Dims, count: int) -> Dims:
            return (0,) * (count - len(axes)) + tuple([tensor.strides[axis] for axis in axes])

        batch, rows, cols = map(len, result)
        a = strides(src, ours.batch + ours.rows, batch + rows) + (0,) * cols
        b = strides(weights, theirs.batch, batch) + strides(weights, theirs.cols, rows + cols)
        factors = [(src, a, src.strides[-1:]), (weights, b, strides(weights, theirs.rows, 1))]
        epilogue = product_epilogue(problem, program, widens_bias=False)
        if problem.group:
            epilogue.weights_zero_point = 0
        add_contraction(program, epilogue, (problem.shape.depth,), factors)
