"""Convolutions whose groups are too small for the register tile."""

from math import gcd

from primdnn.cdefs import lib
from primdnn.engine.jobs.program import Program, Ref
from primdnn.engine.tensor.data_type import F16, F32
from primdnn.engine.tensor.layout import ceil_div, round_up
from primdnn.primitives.common.product.blocking import CACHED_BYTES, even_block
from primdnn.primitives.common.product.image import Image
from primdnn.primitives.common.product.output import Output
from primdnn.primitives.common.product.panels import F32_WORD, Matrices, PanelConfig, panel_layout
from primdnn.primitives.common.window import NO_AXIS, without_unit_axes
from primdnn.primitives.convolution.base import ActivationImplementation

RUN: int = lib.DEPTHWISE_RUN
# The outputs that are finished together, and the fewest that make an item.
BLOCK_FLOATS = 4096
# Integer sums are kept in f32, which is exact below this.
EXACT_F32 = 1 << 24


class Depthwise(ActivationImplementation[PanelConfig]):
    """Vectorised over output channels, each of which sums over its own group's inputs."""

    name = "depthwise"

    def accept(self) -> PanelConfig:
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
        matrices = [
            Matrices(start, (), summed + taps, groups + produced, 1)
            for start, taps in map(self.tap_steps, problem.phases.kernels)
        ]
        weights = problem.args["weights"]
        widened = F32 if problem.args[problem.source].dtype is F16 else None
        layouts = {
            "weights": panel_layout(weights, self.isa, F32_WORD, matrices, self.isa.vlen),
            problem.source: self.contiguous(problem.source, problem.channels_last, widened),
            problem.result: self.contiguous(problem.result, problem.channels_last),
        }
        return PanelConfig(layouts, F32_WORD, matrices)

    def cycles(self, config: PanelConfig) -> float:
        problem, vlen = self.problem, self.isa.vlen
        channels, cols = problem.source_channels, problem.result_channels
        widest = (ceil_div(vlen, cols) - (vlen % cols == 0 or cols % vlen == 0)) * channels
        if widest >= vlen or problem.groups * channels < vlen:
            per_tap = 2.0 * vlen
        else:
            per_tap = 0.65 if widest == 0 or channels == cols == 1 else 1.0
        cycles, each = 0.0, 9 if problem.is_integer else 2
        for phase in problem.phases.phases:
            d, h, w = without_unit_axes(phase.windows, problem.unit_axes, NO_AXIS)
            pixels = d.output * h.output * round_up(w.output, RUN)
            cycles += pixels * (each + channels * d.kernel * h.kernel * w.kernel * per_tap)
        return problem.images * ceil_div(problem.groups * cols, vlen) * cycles

    def plan(self, config: PanelConfig, program: Program) -> None:
        problem, vlen = self.problem, self.isa.vlen
        self.check_zero_point(program)
        sizes = [part.nbytes(F32_WORD, vlen) for part in config.matrices]
        for phase, weights, output in self.phase_jobs(program, sizes):
            src = Image.of(program.tensors[problem.source], phase.windows, problem.groups)
            src = src.without_unit_axes(problem.unit_axes)
            if phase.kernel is None:
                src = src._replace(windows=(src.windows[0]._replace(kernel=0), *src.windows[1:]))
            self._add_phase(config, program, src, weights, output)

    def _add_phase(
        self, config: PanelConfig, program: Program, src: Image, weights: Ref, output: Output
    ) -> None:
        problem, vlen, (d, h, w) = self.problem, self.isa.vlen, src.windows
        cols, has_ring = problem.groups * problem.result_channels, self._gains_from_ring(src)
        prefetches = src.dtype is F32 and program.tensors[problem.source].desc.nbytes > CACHED_BYTES
        if has_ring:
            most_cols, most_runs = (128, 8) if prefetches else (4 * vlen, 128 // vlen)
        else:
            # A block's weights stay in L1 while its pixels pass.
            most_cols, most_runs = max(1, 64 // (src.channels * problem.taps)) * 64, 8
        most_cols = min(most_cols, lib.DEPTHWISE_MAX_COLS)
        block_cols = even_block(round_up(cols, vlen), most_cols, 4 * vlen)
        width = even_block(w.output, most_runs * RUN, RUN)
        blocks = src.images * d.output * ceil_div(w.output, width) * ceil_div(cols, block_cols)
        height = cached_lines = even_block(h.output, max(1, BLOCK_FLOATS // (width * block_cols)))
        if has_ring:
            # Each item fills a ring afresh, so items are as tall as the threads allow.
            threads = program.threads
            cuts = round_up(ceil_div(4 * threads, blocks), threads // gcd(threads, blocks))
            height = max(height, ceil_div(h.output, cuts))
        sum_lines = cached_lines if width == w.output else 1
        params = {
            "src": src.struct(),
            "weights": weights,
            "cols": cols,
            "group_cols": problem.result_channels,
            "block_cols": block_cols,
            "block_height": height,
            "block_width": width,
            "sum_lines": sum_lines,
            "prefetches": prefetches,
            "sums": program.book("sums", sum_lines * width * block_cols, F32, per_thread=True),
            "output": output,
        }
        if has_ring:
            lines = max(1, h.extent)
            pixels = (round_up(width, RUN) - 1) * w.stride + max(1, w.extent)
            floats = d.kernel * lines * pixels * block_cols
            ring = program.book("ring", floats, F32, per_thread=True)
            params |= {"ring": ring, "ring_lines": lines, "ring_pixels": pixels}
        program.add_job(
            "depthwise" if has_ring else "small_groups",
            params,
            items=blocks * ceil_div(h.output, height),
            cycles=self.cycles(config) / len(problem.phases.phases),
        )

    def _gains_from_ring(self, src: Image) -> bool:
        """Whether to copy the inputs before they are used, as the kernel `depthwise` does."""
        d, h, w = src.windows
        if not src.channels == self.problem.result_channels == 1:
            return False
        if d.kernel * h.extent > lib.DEPTHWISE_MAX_LINES or w.extent > 64 or w.stride > 4:
            return False
        # A plain copy is not repaid by a strided window, which uses each input too seldom, or by
        # one that has an unrolled form. But pixels that lie a large power of two apart compete for
        # a few of L1's sets.
        is_plain = src.dtype is F32 and self.problem.groups % self.isa.vlen == 0
        is_unrolled = w.kernel in (3, 5, 7) and w.dilation == 1
        competes = src.strides[4] % max(1024, 128 * self.isa.vlen) == 0
        return not is_plain or competes or (w.stride == 1 and not is_unrolled)
