"""Convolutions whose groups are too small for the register tile."""

from itertools import accumulate
from math import prod

from primdnn.cdefs import lib
from primdnn.engine.enums import F32
from primdnn.engine.implementation import Layouts
from primdnn.engine.layout import ceil_div, round_up
from primdnn.engine.program import Program, Ref
from primdnn.primitives.convolution.base import ActivationImplementation
from primdnn.primitives.product.blocking import even_block
from primdnn.primitives.product.image import Image
from primdnn.primitives.product.output import Struct
from primdnn.primitives.product.panels import F32_LANE, Matrices, panel_layout
from primdnn.primitives.window import Window

RUN: int = lib.DEPTHWISE_RUN
# What an item stages, in floats: the aim, and the most.
BLOCK_FLOATS, MAX_FLOATS = 1 << 13, 1 << 18
# Integer sums are kept in f32, which is exact below this.
EXACT_F32 = 1 << 24
T: dict = {}


class Depthwise(ActivationImplementation):
    """Vectorised over output channels, each of which sums over its own group's inputs."""

    name = "depthwise"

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
        smallest = self._staged_floats(problem.windows, 1, RUN, self.isa.vlen)
        self.require(smallest <= MAX_FLOATS, "needs a smaller window")
        groups, summed, produced = self.channel_steps()
        self.matrices = [
            Matrices(start, (), summed + taps, groups + produced, 1)
            for start, taps in map(self.tap_steps, problem.phases.kernels)
        ]
        weights = problem.args["weights"]
        return {
            "weights": panel_layout(weights, self.isa, F32_LANE, self.matrices, self.isa.vlen),
            problem.source: self.contiguous(problem.source, problem.channels_last),
            problem.result: self.contiguous(problem.result, problem.channels_last),
        }

    def _staged_floats(
        self, windows: tuple[Window, ...], height: int, width: int, cols: int
    ) -> int:
        d, h, w = windows
        lines, line = (height - 1) * h.stride + h.extent, (width - 1) * w.stride + w.extent
        return cols * self.problem.source_channels * d.kernel * lines * line

    def cycles(self) -> float:
        problem, vlen = self.problem, self.isa.vlen
        vectors = ceil_div(problem.groups * problem.result_channels, vlen)
        spanned = (ceil_div(vlen, problem.result_channels) - 1) * problem.source_channels + 1
        cycles = 0.0
        for phase in problem.phases.phases:
            d, h, w = phase.windows
            pixels = d.output * h.output * round_up(w.output, RUN)
            staging = d.kernel * h.stride * w.stride * (2 if spanned <= vlen else 3 * vlen)
            products = d.kernel * h.kernel * w.kernel * 0.6
            cycles += pixels * (2 + problem.source_channels * (staging + products))
        return problem.images * vectors * cycles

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
        block_cols = even_block(round_up(cols, vlen), T.get("cols", 32), vlen)
        width = round_up(even_block(w.output, 8 * RUN), RUN)
        height = h.output

        def floats() -> int:
            return self._staged_floats(src.windows, height, width, block_cols)

        def items() -> int:
            blocks = (
                ceil_div(h.output, height),
                ceil_div(w.output, width),
                ceil_div(cols, block_cols),
            )
            return src.images * d.output * prod(blocks)

        # Halo lines are staged twice, so the height is the last thing to make small.
        lowest = T.get("low", 8)
        while floats() > T.get("floats", BLOCK_FLOATS) or height * width > 1024:
            if height > lowest:
                height = ceil_div(height, 2)
            elif block_cols > 16:
                block_cols = round_up(block_cols // 2, vlen)
            elif floats() <= MAX_FLOATS // 4:
                break
            elif height > 1:
                height = ceil_div(height, 2)
            elif width > RUN:
                width = round_up(width // 2, RUN)
            else:
                block_cols = vlen
                break
        line_stride = ((width - 1) * w.stride + max(1, w.extent)) * vlen
        plane_stride = (
            ((height - 1) * h.stride + max(1, h.extent)) * line_stride // 16 + 1 | 1
        ) * 16
        planes = block_cols // vlen * src.channels * d.kernel
        params = {
            "src": src.struct(),
            "weights": weights,
            "cols": cols,
            "group_cols": problem.result_channels,
            "block_cols": block_cols,
            "block_height": height,
            "block_width": width,
            "line_stride": line_stride,
            "plane_stride": plane_stride,
            "staged": program.book("staged", planes * plane_stride, F32, per_thread=True),
            "sums": program.book("sums", height * width * block_cols, F32, per_thread=True),
            "output": output,
        }
        cycles = self.cycles() / len(problem.phases.phases)
        program.add_job("depthwise", params, items=items(), cycles=cycles)
