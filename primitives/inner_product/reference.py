"""Inner product in plain C, in every direction."""

from primdnn.engine.dispatch.implementation import Config, Reference
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.primitives.common.product.epilogue import product_epilogue
from primdnn.primitives.common.product.reference import add_channel_sums, add_contraction
from primdnn.primitives.inner_product.descriptor import InnerProductProblem


class ReferenceInnerProduct(Reference[InnerProductProblem]):
    """One sum at a time, in double precision."""

    def plan(self, config: Config, program: Program) -> None:
        problem, tensors = self.problem, program.tensors
        none = (0,) * len(problem.features)
        names = ("diff_dst", "src") if problem.is_weights_gradient else (problem.source, "weights")
        first, second = (tensors[name] for name in names)
        a, b = first.strides, second.strides
        factors: list[tuple[Tensor, tuple[int, ...], tuple[int, ...]]]
        if problem.is_forward:
            reduced = problem.features
            factors = [(first, (a[0], 0), a[1:]), (second, (0, b[0]), b[1:])]
        else:
            kept = int(problem.is_weights_gradient)
            reduced = second.dims[:1]
            factors = [(first, (a[kept], *none), (a[1 - kept],)), (second, (0, *b[1:]), b[:1])]
        add_contraction(
            program, product_epilogue(problem, program, widens_bias=False), reduced, factors
        )
        if "diff_bias" in tensors:
            add_channel_sums(program, first, tensors["diff_bias"])
