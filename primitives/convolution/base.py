"""What the implementations that compute an activation share."""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import accumulate

from primdnn.engine.dispatch.implementation import C, Implementation
from primdnn.engine.jobs.isa import vector_passes
from primdnn.engine.jobs.program import Program, Ref, Tensor
from primdnn.engine.tensor.memory_desc import strided
from primdnn.primitives.common.product.blocking import with_weights
from primdnn.primitives.common.product.epilogue import ProductEpilogue, product_epilogue
from primdnn.primitives.common.product.image import add_zero_point_check
from primdnn.primitives.common.product.output import Output, output_of
from primdnn.primitives.common.product.panels import Steps
from primdnn.primitives.convolution.phases import Phase, Taps
from primdnn.primitives.convolution.problem import ConvolutionProblem, Direction

# Each phase is a job, so an adjoint with larger strides goes by col2im.
MAX_PHASES = 64


class ActivationImplementation(Implementation[ConvolutionProblem, C]):
    """Computes y or x, with the result's channels as its columns."""

    def require_activation(self, *, is_winograd: bool = False) -> None:
        """Declines a weight gradient, and a problem that asks for another algorithm."""
        problem = self.problem
        self.require(problem.direction is not Direction.WEIGHTS, "needs an activation as result")
        excluded = "direct" if is_winograd else "winograd"
        self.require(problem.algorithm != excluded, f"algorithm={excluded!r} excludes it")

    def require_phases(self) -> None:
        """Declines an adjoint with too many."""
        few = self.problem.phase_count <= MAX_PHASES
        self.require(few, f"needs strides whose product is at most {MAX_PHASES}")

    def with_weights(self, cycles: float, config: C) -> float:
        """The time of arithmetic during which the weights are fetched.

        Costs count two vectors a cycle, so where vectors take longer, memory counts for less.
        """
        return with_weights(cycles, config.layouts["weights"].nbytes // vector_passes(self.isa))

    def channel_steps(self) -> tuple[Steps, Steps, Steps]:
        """In the weights: the groups, a group's source channels, and its result channels."""
        problem = self.problem
        x, y = ((problem.x_channels, 1, 1),), ((problem.y_channels, 0, 1),)
        groups = ((problem.groups, 0, problem.y_channels),)
        return (groups, y, x) if problem.direction is Direction.ADJOINT else (groups, x, y)

    def tap_steps(self, kernel: tuple[Taps, ...]) -> tuple[tuple[int, ...], Steps]:
        """In the weights: the index of a kernel's first element, and its taps."""
        own = kernel[5 - self.problem.rank :]
        steps = tuple([(taps.size, axis, taps.step) for axis, taps in enumerate(own, 2)])
        return (0, 0, *[taps.first for taps in own]), steps

    def check_zero_point(self, program: Program) -> None:
        """Adds the job that makes sure that the source's zero point is one of its codes."""
        problem = self.problem
        if problem.has_source_zero_point:
            dtype = problem.args[problem.source].dtype
            add_zero_point_check(program, f"{problem.source}_zero_point", dtype)

    def output(self, program: Program, epilogue: ProductEpilogue) -> Output:
        """The `struct output` whose rows are the result's pixels."""
        rows = self.problem.channels_last[:-1]
        return output_of(program, epilogue, rows, 1, integer=self.problem.is_integer)

    def phase_jobs(
        self, program: Program, sizes: Sequence[int]
    ) -> Iterator[tuple[Phase, Ref, Output]]:
        """Each phase, with its packed weights and the `struct output` of its part of the result.

        `sizes` has the packed bytes of each of the phases' kernels.
        """
        weights, starts = program.ref("weights"), [0, *accumulate(sizes)]
        for phase, part in self.phase_epilogues(program):
            yield phase, weights.plus(starts[phase.kernel or 0]), self.output(program, part)

    def phase_epilogues(self, program: Program) -> Iterator[tuple[Phase, ProductEpilogue]]:
        """Each phase, with the epilogue of its part of the result."""
        whole = product_epilogue(self.problem, program)
        for phase in self.problem.phases.phases:
            part = whole
            if phase.step != (1, 1, 1):
                part = copy(whole)
                part.operands = [_sliced(operand, phase) for operand in whole.operands]
            yield phase, part


def _sliced(tensor: Tensor, phase: Phase) -> Tensor:
    own = slice(5 - len(tensor.dims), None)
    strides = tensor.strides
    offset = sum([i * s for i, s in zip(phase.first[own], strides[2:], strict=True)])
    dims = tensor.dims[:2] + tuple([w.output for w in phase.windows[own]])
    steps = strides[:2] + tuple([k * s for k, s in zip(phase.step[own], strides[2:], strict=True)])
    return Tensor(tensor.at.plus(offset * tensor.dtype.size), strided(dims, tensor.dtype, steps))
