"""The register tile over a convolution's windows: read in place, or through im2col."""

from math import prod

from primdnn.engine.enums import F32
from primdnn.engine.implementation import Layouts
from primdnn.engine.memory_desc import is_contiguous_along
from primdnn.engine.program import Program
from primdnn.primitives.convolution.base import ActivationImplementation
from primdnn.primitives.convolution.problem import ConvolutionProblem, Direction
from primdnn.primitives.product.blocking import tile_cycles, with_weights
from primdnn.primitives.product.gemm import Batch, add_gemm
from primdnn.primitives.product.image import Image, padded_sizes, stage
from primdnn.primitives.product.panels import Matrices, lane_for, panel_layout

# Below this many lanes a tap is too short a loop, so a window's line is made one run.
FEW_LANES = 16
# An image of so few lanes may be staged with any padding that leaves it this small.
FEW_PIXELS = 4096


class TiledConvolution(ActivationImplementation):
    """Rows are output pixels, columns are channels, and the reduction is (tap, channel)."""

    def choose_lane(self) -> None:
        """Sets `lane`, and `depth`, the lanes of one tap."""
        problem = self.problem
        source, weights = problem.args[problem.source], problem.args["weights"]
        self.lane = lane_for(self.isa, source.dtype, weights.dtype)
        self.depth = self.lane.count(problem.source_channels)
        whole_lanes = problem.source_channels % self.lane.elements == 0
        self.holds_lanes = source.dtype is self.lane.native and whole_lanes

    def choose_weights(self, run_taps: int = 1) -> Layouts:
        """Sets `matrices`, and returns the weights' layout. `run_taps` taps fill whole lanes."""
        problem = self.problem
        groups, summed, produced = self.channel_steps()
        self.matrices = [
            Matrices(start, groups, taps + summed, produced, run_taps * problem.source_channels)
            for start, taps in map(self.tap_steps, problem.phases.kernels)
        ]
        self.weights = panel_layout(problem.args["weights"], self.isa, self.lane, self.matrices)
        return {"weights": self.weights}

    def product_cycles(self, *, folded: bool) -> float:
        """The time of the tiles and of fetching their weights."""
        problem, cycles = self.problem, 0.0
        for phase in problem.phases.phases:
            d, h, w = phase.windows
            rows = problem.images * d.output * h.output * w.output
            taps, depth = d.kernel * h.kernel, self.depth
            taps, depth = (taps, depth * w.kernel) if folded else (taps * w.kernel, depth)
            cycles += tile_cycles(self.isa, rows, problem.result_channels, depth, taps)
            cycles += rows * (taps * (1 if folded else 3) + 2)
        return with_weights(problem.groups * cycles, self.weights.nbytes)

    def add_phases(self, program: Program, src: Image, *, gather: bool) -> None:
        """One job for each phase. A staged source of a single phase has its windows already."""
        problem, lane, vlen = self.problem, self.lane, self.isa.vlen
        sizes = [part.nbytes(lane, vlen) for part in self.matrices]
        cols = problem.result_channels
        for phase, weights, output in self.phase_jobs(program, sizes):
            matrix_bytes = 0 if phase.kernel is None else sizes[phase.kernel] // problem.groups
            add_gemm(
                program,
                src if problem.phase_count == 1 else src._replace(windows=phase.windows),
                weights,
                cols,
                Batch((problem.groups,), (src.group_stride,), (matrix_bytes,), cols=cols),
                output,
                lane=lane,
                shift=lane.shift(problem.args[problem.source].dtype),
                gather=gather,
            )

    def source(self, program: Program) -> Image:
        """The source under its first phase's windows, after any check of its zero point."""
        problem = self.problem
        phases = problem.phases.phases
        if problem.has_source_zero_point:
            is_padded = any(w.is_padded for phase in phases for w in phase.windows)
            pads_lanes = problem.source_channels % self.lane.elements
            if is_padded or (pads_lanes and problem.has_weights_zero_point):
                self.check_zero_point(program)
        return Image.of(program.tensors[problem.source], phases[0].windows, problem.groups)


class Direct(TiledConvolution):
    """Reads channels-last pixels where they lie; padding is a pointer to zeros.

    A source that must be widened, or has few channels, is first staged once with its padding.
    """

    name = "direct"

    def accept(self) -> Layouts:
        problem = self.problem
        self.require_activation()
        self.require_phases()
        self.choose_lane()
        source, order, w = problem.source, problem.channels_last, problem.windows[2]
        is_short = 0 < self.depth < FEW_LANES and problem.groups == problem.phase_count == 1
        can_fold = is_short and w.kernel > 1 and w.dilation == 1
        self.pads = (can_fold or not self.holds_lanes) and self._has_modest_padding()
        self.folds = can_fold and self.pads
        # Integer pixels need not be whole lanes: what is read of the next one meets a zero weight.
        self.is_tight = (
            can_fold
            and problem.is_integer
            and problem.source_channels % self.lane.elements != 0
            and not problem.has_weights_zero_point
        )
        self.stages = not self.holds_lanes
        if self.folds:
            given = problem.args[source]
            is_dense = given.is_any or given == self.dense(source, order)
            self.stages |= problem.phases.phases[0].windows[2].is_padded or not is_dense

        layouts = self.choose_weights(w.kernel if self.is_tight else 1)
        if self.is_tight:
            self.require(self.folds or problem.is_empty, "needs less padding")
            layouts[source] = self.dense(source, order)
        elif self.stages and problem.args[source].dims[1] < FEW_LANES:
            layouts[source] = self.plain(source, order)
        else:
            layouts[source] = self.contiguous(source, order)
        return layouts | {problem.result: self.contiguous(problem.result, order)}

    def _has_modest_padding(self) -> bool:
        """Whether a staged copy of the source can hold the padding too."""
        problem = self.problem
        if problem.phase_count > 1 or problem.is_empty:
            return False
        windows = problem.phases.phases[0].windows
        inputs = prod([w.input for w in windows])
        few_pixels = FEW_PIXELS if self.depth < FEW_LANES else 0
        return prod(padded_sizes(windows)) <= max(2 * inputs, few_pixels)

    def cycles(self) -> float:
        problem = self.problem
        cycles = self.product_cycles(folded=self.folds)
        if self.stages:
            pixels = problem.args[problem.source].size / max(1, problem.source_channels)
            cycles += 2000 + pixels * self.depth * (
                1.5 if self.depth < FEW_LANES and not self.is_tight else 0.3
            )
        return cycles

    def plan(self, program: Program) -> None:
        src = self.source(program)
        if self.stages:
            zero_point = program.ref(f"{self.problem.source}_zero_point")
            tight_bytes = self.is_tight * src.channels * 4 // self.lane.elements
            src = stage(program, src, self.lane, zero_point, pad=self.pads, pixel_bytes=tight_bytes)
        self.add_phases(program, src, gather=False)


class Im2col(TiledConvolution):
    """Each item gathers its windows into a column buffer, from any layout and type.

    The copy is skipped where the source already is the matrix.
    """

    name = "gemm"

    @classmethod
    def is_likely(cls, problem: ConvolutionProblem) -> bool:
        source, result = problem.args[problem.source], problem.args[problem.result]
        return not (source.dtype is F32 and source.is_any and result.is_any)

    def accept(self) -> Layouts:
        problem = self.problem
        self.require_activation()
        self.require(problem.direction is Direction.FORWARD, "im2col needs the forward direction")
        self.choose_lane()
        layouts = self.choose_weights()
        for name in (problem.source, problem.result):
            layouts[name] = self.plain(name, problem.channels_last)
        self.source_is_contiguous, self.result_is_contiguous = (
            is_contiguous_along(layouts[name], 1) for name in (problem.source, problem.result)
        )
        is_pointwise = problem.taps == 1 and not any(w.is_padded for w in problem.windows)
        self.gather = not (is_pointwise and self.holds_lanes and self.source_is_contiguous)
        return layouts

    def cycles(self) -> float:
        problem = self.problem
        cycles = self.product_cycles(folded=False) + 1
        result = problem.args[problem.result]
        if self.gather:
            vectors = self.source_is_contiguous and self.depth >= self.isa.vlen
            each = 4 + (self.depth * 0.2 if vectors else problem.source_channels * 1.5)
            copies = max(1, problem.result_channels / 96)
            cycles += result.size / problem.result_channels * problem.taps * each * copies
        return cycles + (0 if self.result_is_contiguous else 2 * result.size)

    def plan(self, program: Program) -> None:
        self.add_phases(program, self.source(program), gather=self.gather)
