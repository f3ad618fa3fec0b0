"""Inner product's implementations, which see each tensor as a matrix."""

from math import prod

from primdnn.engine.dispatch.implementation import C, Config, Implementation, Reference
from primdnn.engine.jobs.program import ABSENT, Program, Tensor
from primdnn.engine.tensor.layout import reshaped_strides
from primdnn.engine.tensor.memory_desc import MemoryDesc, is_contiguous_along, strided
from primdnn.primitives.common.product.epilogue import ProductEpilogue, product_epilogue
from primdnn.primitives.common.product.gradient import (
    add_bias_gradient,
    add_split_sum,
    add_weights_gradient,
)
from primdnn.primitives.common.product.image import Image
from primdnn.primitives.common.product.matrices import (
    add_gemv,
    add_packed_product,
    gemv_cycles,
    packed_cycles,
    require_gemv,
)
from primdnn.primitives.common.product.output import Output, output_of
from primdnn.primitives.common.product.panels import Matrices, PanelConfig, panel_layout, word_for
from primdnn.primitives.common.product.reference import add_channel_sums, add_contraction
from primdnn.primitives.inner_product.descriptor import InnerProductProblem


def _flattened(desc: MemoryDesc) -> MemoryDesc | None:
    dims = (desc.dims[0], prod(desc.dims[1:]))
    strides = None if desc.strides is None else reshaped_strides(desc.dims, desc.strides, dims)
    return None if strides is None else strided(dims, desc.dtype, strides)


def _matrix(program: Program, name: str) -> Tensor:
    desc = _flattened(program.tensors[name].desc)
    assert desc is not None
    return Tensor(program.ref(name), desc)


class _InnerProduct(Implementation[InnerProductProblem, C]):
    def as_matrix(self, name: str) -> dict[str, MemoryDesc]:
        flat = _flattened(self.problem.args[name])
        if flat is not None and is_contiguous_along(flat, 1):
            return {name: self.problem.args[name]}
        return {name: self.dense(name)}

    def activations(self) -> dict[str, MemoryDesc]:
        problem = self.problem
        self.require(not problem.is_weights_gradient, "needs an activation as result")
        return self.as_matrix(problem.source) | self.as_matrix(problem.result)

    def output(self, program: Program) -> Output:
        problem = self.problem
        if not problem.is_forward:
            return output_of(program, ProductEpilogue(_matrix(program, problem.result)), (0,), 1)
        return output_of(
            program, product_epilogue(problem, program), (0,), 1, integer=problem.is_integer
        )


class PackedInnerProduct(_InnerProduct[PanelConfig]):
    """The register tile, on weights that are packed beforehand or on each run."""

    name = "gemm"

    def accept(self) -> PanelConfig:
        problem, layouts = self.problem, self.activations()
        weights = problem.args["weights"]
        word = word_for(self.isa, problem.args[problem.source].dtype, weights.dtype)
        steps = tuple([(size, axis, 1) for axis, size in enumerate(weights.dims)])
        k, n = (steps[1:], steps[:1]) if problem.is_forward else (steps[:1], steps[1:])
        matrices = Matrices((0,) * len(steps), (), k, n, problem.shape.depth)
        layouts["weights"] = panel_layout(weights, self.isa, word, [matrices])
        return PanelConfig(layouts, word, [matrices])

    def cycles(self, config: PanelConfig) -> float:
        return packed_cycles(
            self.isa, self.problem.shape, config.word, config.layouts["weights"].nbytes
        )

    def plan(self, config: PanelConfig, program: Program) -> None:
        src = _matrix(program, self.problem.source)
        add_packed_product(program, self.problem.shape, src, (), config.word, self.output(program))


class GemvInnerProduct(_InnerProduct[Config]):
    """A small batch, on plain weights that are read once and never packed."""

    name = "gemv"

    def accept(self) -> Config:
        problem, layouts = self.problem, self.activations()
        require_gemv(self, problem.shape.rows, _flattened(problem.args["weights"]))
        return Config(layouts | {"weights": problem.args["weights"]})

    def cycles(self, config: Config) -> float:
        return gemv_cycles(self.isa, self.problem.shape, self.problem.args["weights"].nbytes)

    def plan(self, config: Config, program: Program) -> None:
        problem, weights = self.problem, _matrix(program, "weights")
        if problem.is_forward:
            weights = Tensor(weights.at, weights.desc.permute((1, 0)))
        src = _matrix(program, problem.source)
        add_gemv(program, problem.shape, src, weights, self.output(program))


class InnerProductGradient(_InnerProduct[Config]):
    """`diff_dst`, transposed, times `src`."""

    name = "gemm"

    def accept(self) -> Config:
        self.require(self.problem.is_weights_gradient, "needs prop_kind backward_weights")
        return Config(
            self.as_matrix("src") | self.as_matrix("diff_dst") | self.as_matrix("diff_weights")
        )

    def plan(self, config: Config, program: Program) -> None:
        src, gradient = (Image.pointwise(_matrix(program, n)) for n in ("src", "diff_dst"))
        weights, bias = _matrix(program, "diff_weights"), program.tensors.get("diff_bias")
        if src.images and src.channels:
            add_weights_gradient(program, gradient, src, weights, (0,), 1)
        else:
            add_split_sum(program, ABSENT, 0, weights, (0,), 1)
        if bias is not None:
            add_bias_gradient(program, program.tensors["diff_dst"], bias)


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
