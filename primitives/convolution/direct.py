"""The register tile over a convolution's windows: read in place, or through im2col."""

from itertools import accumulate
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


class TiledConvolution(ActivationImplementation):
    """Rows are output pixels, columns are channels, and the reduction is (tap, channel)."""

    def choose_weights(self) -> Layouts:
        """Sets `lane` and `matrices`, and returns the weights' layout."""
        problem = self.problem
        source, weights = problem.args[problem.source], problem.args["weights"]
        self.lane = lane_for(self.isa, source.dtype, weights.dtype)
        self.depth = self.lane.count(problem.source_channels)
        whole_lanes = problem.source_channels % self.lane.elements == 0
        self.holds_lanes = source.dtype is self.lane.native and whole_lanes
        groups, summed, produced = self.channel_steps()
        self.matrices = [
            Matrices(start, groups, taps + summed, produced, problem.source_channels)
            for start, taps in map(self.tap_steps, problem.phases.kernels)
        ]
        self.weights = panel_layout(weights, self.isa, self.lane, self.matrices)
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
        starts = [0, *accumulate([part.nbytes(lane, vlen) for part in self.matrices])]
        cols = problem.result_channels
        for phase, output in self.phase_outputs(program):
            index = phase.kernel or 0
            matrix_bytes = (
                0 if phase.kernel is None else self.matrices[index].matrix_bytes(lane, vlen)
            )
            add_gemm(
                program,
                src if problem.phase_count == 1 else src._replace(windows=phase.windows),
                program.ref("weights").plus(starts[index]),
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
        layouts = self.choose_weights()
        order = problem.channels_last
        self.pads = self.folds = False
        self.stages = not self.holds_lanes
        if (
            problem.phase_count == 1
            and (self.stages or self.depth < FEW_LANES)
            and not problem.is_empty
        ):
            windows = problem.phases.phases[0].windows
            inputs = prod([w.input for w in windows])
            modest = prod(padded_sizes(windows)) <= 2 * inputs
            w = windows[2]
            can_fold = modest and problem.groups == 1 and w.kernel > 1 and w.dilation == 1
            self.folds = can_fold and 0 < self.depth < FEW_LANES
            given = problem.args[problem.source]
            is_dense = given.is_any or (self.folds and given == self.dense(problem.source, order))
            self.stages |= self.folds and (w.is_padded or not is_dense)
            self.pads = modest
        if self.stages and problem.args[problem.source].dims[1] < FEW_LANES:
            layouts[problem.source] = self.plain(problem.source, order)
        else:
            layouts[problem.source] = self.contiguous(problem.source, order)
        return layouts | {problem.result: self.contiguous(problem.result, order)}

    def cycles(self) -> float:
        problem = self.problem
        cycles = self.product_cycles(folded=self.folds)
        if self.stages:
            pixels = problem.args[problem.source].size / max(1, problem.source_channels)
            cycles += 2000 + pixels * self.depth * (1.5 if self.depth < FEW_LANES else 0.3)
        return cycles

    def plan(self, program: Program) -> None:
        src = self.source(program)
        if self.stages:
            zero_point = program.ref(f"{self.problem.source}_zero_point")
            src = stage(program, src, self.lane, zero_point, pad=self.pads)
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
