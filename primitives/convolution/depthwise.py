"""Convolutions whose groups are too small for the register tile."""

from itertools import accumulate

from primdnn.cdefs import lib
from primdnn.engine.enums import F16, F32
from primdnn.engine.implementation import Layouts
from primdnn.engine.layout import ceil_div, round_up
from primdnn.engine.program import Program, Ref
from primdnn.primitives.convolution.base import ActivationImplementation
from primdnn.primitives.convolution.problem import ConvolutionProblem
from primdnn.primitives.product.blocking import CACHED_BYTES, even_block
from primdnn.primitives.product.image import Image
from primdnn.primitives.product.output import Struct
from primdnn.primitives.product.panels import F32_LANE, Matrices, panel_layout

RUN: int = lib.DEPTHWISE_RUN
# The outputs of one item.
BLOCK_FLOATS = 4096
# Integer sums are kept in f32, which is exact below this.
EXACT_F32 = 1 << 24


class Depthwise(ActivationImplementation):
    """Vectorised over output channels, each of which sums over its own group's inputs."""

    name = "depthwise"

    @classmethod
    def is_likely(cls, problem: ConvolutionProblem) -> bool:
        return problem.groups > 1

    def accept(self) -> Layouts:
        problem = self.problem
        self.require_activation()
        self.require(problem.groups > 1, "needs groups")
        self.require(problem.source_channels <= 16, "needs at most 16 input channels to a group")
        self.require_phases()
        terms = problem.taps * problem.source_channels
        self.require(0 < terms <= 4096, "needs from 1 to 4096 products to a sum")
        if problem.is_integer:
            self.require(terms * 255 * 128 < EXACT_F32, "needs a shorter sum to be exact")
            self.require(not problem.has_weights_zero_point, "needs weights with no zero point")
        groups, summed, produced = self.channel_steps()
        self.matrices = [
            Matrices(start, (), summed + taps, groups + produced, 1)
            for start, taps in map(self.tap_steps, problem.phases.kernels)
        ]
        weights = problem.args["weights"]
        widened = F32 if problem.args[problem.source].dtype is F16 else None
        return {
            "weights": panel_layout(weights, self.isa, F32_LANE, self.matrices, self.isa.vlen),
            problem.source: self.contiguous(problem.source, problem.channels_last, widened),
            problem.result: self.contiguous(problem.result, problem.channels_last),
        }

    def cycles(self) -> float:
        problem, vlen = self.problem, self.isa.vlen
        channels, cols = problem.source_channels, problem.result_channels
        widest = (ceil_div(vlen, cols) - (vlen % cols == 0 or cols % vlen == 0)) * channels
        if widest >= vlen or problem.groups * channels < vlen:
            per_tap = 2.0 * vlen
        else:
            per_tap = 0.65 if widest == 0 or channels == cols == 1 else 1.0
        cycles = 0.0
        for phase in problem.phases.phases:
            d, h, w = phase.windows
            pixels = d.output * h.output * round_up(w.output, RUN)
            cycles += pixels * (2 + channels * d.kernel * h.kernel * w.kernel * per_tap)
        return problem.images * ceil_div(problem.groups * cols, vlen) * cycles

    def plan(self, program: Program) -> None:
        problem, vlen = self.problem, self.isa.vlen
        self.check_zero_point(program)
        starts = [0, *accumulate([part.nbytes(F32_LANE, vlen) for part in self.matrices])]
        for phase, output in self.phase_outputs(program):
            src = Image.of(program.tensors[problem.source], phase.windows, problem.groups)
            if phase.kernel is None:
                src = src._replace(windows=(src.windows[0]._replace(kernel=0), *src.windows[1:]))
            self._add_phase(
                program, src, program.ref("weights").plus(starts[phase.kernel or 0]), output
            )

    def _add_phase(self, program: Program, src: Image, weights: Ref, output: Struct) -> None:
        problem, vlen, (d, h, w) = self.problem, self.isa.vlen, src.windows
        cols = problem.groups * problem.result_channels
        # A block's weights stay in L1 while its pixels pass.
        most = min(lib.DEPTHWISE_MAX_COLS, max(1, 4096 // (64 * src.channels * problem.taps)) * 64)
        # Pixels this far apart compete for a few of L1's sets, so each input is best read once.
        is_crowded = src.strides[4] % 2048 == 0 and src.dtype is F32 and cols % vlen == 0
        is_small = d.kernel == 1 and max(h.extent, w.extent, h.stride, w.stride) <= 7
        stages = is_crowded and is_small and src.channels == problem.result_channels == 1
        block_cols = even_block(round_up(cols, vlen), 4 * vlen if stages else most, 4 * vlen)
        width = even_block(w.output, 8 * RUN, RUN)
        blocks = src.images * d.output * ceil_div(w.output, width) * ceil_div(cols, block_cols)
        height = even_block(
            h.output, max(1, (2 if stages else 1) * BLOCK_FLOATS // (width * block_cols))
        )
        params = {
            "src": src.struct(),
            "weights": weights,
            "cols": cols,
            "group_cols": problem.result_channels,
            "block_cols": block_cols,
            "block_height": height,
            "block_width": width,
            "prefetches": program.tensors[problem.source].desc.nbytes > CACHED_BYTES,
            "sums": program.book("sums", height * width * block_cols, F32, per_thread=True),
            "output": output,
        }
        if stages:
            lines = (height - 1) * h.stride + max(1, h.extent)
            pixels = (round_up(width, RUN) - 1) * w.stride + max(1, w.extent)
            params["staged"] = program.book(
                "staged", lines * pixels * block_cols, F32, per_thread=True
            )
        cycles = self.cycles() / len(problem.phases.phases)
        program.add_job(
            "depthwise", params, items=blocks * ceil_div(h.output, height), cycles=cycles
        )
