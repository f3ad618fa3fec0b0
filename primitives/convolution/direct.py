"""The register tile over a convolution's windows: read in place, or through im2col."""

from math import prod

from primdnn.engine.dispatch.implementation import Layouts
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.memory_desc import is_contiguous_along
from primdnn.primitives.common.product.blocking import tile_cycles, with_weights
from primdnn.primitives.common.product.gemm import Batch, add_gemm
from primdnn.primitives.common.product.image import Image, pack_source, padded_sizes
from primdnn.primitives.common.product.panels import Matrices, panel_layout, word_for
from primdnn.primitives.convolution.base import ActivationImplementation
from primdnn.primitives.convolution.problem import ConvolutionProblem, Direction

# Below this many words a tap is too short a loop, so a window's line is made one run.
FEW_WORDS = 16
# An image of so few words may be packed with any padding that leaves it this small.
FEW_PIXELS = 4096


class TiledConvolution(ActivationImplementation):
    """Rows are output pixels, columns are channels, and the reduction is (tap, channel)."""

    def choose_word(self) -> None:
        """Sets `word`, and `depth`, the words of one tap."""
        problem = self.problem
        source, weights = problem.args[problem.source], problem.args["weights"]
        self.word = word_for(self.isa, source.dtype, weights.dtype)
        self.depth = self.word.count(problem.source_channels)
        whole_words = problem.source_channels % self.word.elements == 0
        self.holds_words = source.dtype is self.word.native and whole_words

    def choose_weights(self, run_taps: int = 1) -> Layouts:
        """Sets `matrices`, and returns the weights' layout. `run_taps` taps fill whole words."""
        problem = self.problem
        groups, summed, produced = self.channel_steps()
        self.matrices = [
            Matrices(start, groups, taps + summed, produced, run_taps * problem.source_channels)
            for start, taps in map(self.tap_steps, problem.phases.kernels)
        ]
        self.weights = panel_layout(problem.args["weights"], self.isa, self.word, self.matrices)
        return {"weights": self.weights}

    def product_cycles(self, *, merges_taps: bool) -> float:
        """The time of the tiles and of fetching their weights."""
        problem, cycles = self.problem, 0.0
        for phase in problem.phases.phases:
            d, h, w = phase.windows
            rows = problem.images * d.output * h.output * w.output
            taps, depth = d.kernel * h.kernel, self.depth
            taps, depth = (taps, depth * w.kernel) if merges_taps else (taps * w.kernel, depth)
            cycles += tile_cycles(self.isa, rows, problem.result_channels, depth, taps)
            cycles += rows * (taps * (1 if merges_taps else 3) + 2)
        return with_weights(problem.groups * cycles, self.weights.nbytes)

    def add_phases(self, program: Program, src: Image, *, gather: bool) -> None:
        """One job for each phase. A packed source of a single phase has its windows already."""
        problem, word, vlen = self.problem, self.word, self.isa.vlen
        sizes = [part.nbytes(word, vlen) for part in self.matrices]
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
                word=word,
                shift=word.shift(problem.args[problem.source].dtype),
                gather=gather,
            )

    def source(self, program: Program) -> Image:
        """The source under its first phase's windows, after any check of its zero point."""
        problem = self.problem
        phases = problem.phases.phases
        if problem.has_source_zero_point:
            is_padded = any(w.is_padded for phase in phases for w in phase.windows)
            pads_words = problem.source_channels % self.word.elements
            if is_padded or (pads_words and problem.has_weights_zero_point):
                self.check_zero_point(program)
        return Image.of(program.tensors[problem.source], phases[0].windows, problem.groups)


class Direct(TiledConvolution):
    """Reads channels-last pixels where they lie; padding is a pointer to zeros.

    A source that must be widened, or has few channels, is first packed once with its padding.
    """

    name = "direct"

    def accept(self) -> Layouts:
        problem = self.problem
        self.require_activation()
        self.require_phases()
        self.choose_word()
        source, order, w = problem.source, problem.channels_last, problem.windows[2]
        is_short = 0 < self.depth < FEW_WORDS and problem.groups == problem.phase_count == 1
        can_merge = is_short and w.kernel > 1 and w.dilation == 1
        self.pads = (can_merge or not self.holds_words) and self._has_modest_padding()
        self.merges_taps = can_merge and self.pads
        # Integer pixels need not be whole words: what is read of the next one meets a zero weight.
        self.is_tight = (
            can_merge
            and problem.is_integer
            and problem.source_channels % self.word.elements != 0
            and not problem.has_weights_zero_point
        )
        self.packs_source = not self.holds_words
        if self.merges_taps:
            given = problem.args[source]
            is_dense = given.is_any or given == self.dense(source, order)
            self.packs_source |= problem.phases.phases[0].windows[2].is_padded or not is_dense

        layouts = self.choose_weights(w.kernel if self.is_tight else 1)
        if self.is_tight:
            self.require(self.merges_taps or problem.is_empty, "needs less padding")
            layouts[source] = self.dense(source, order)
        elif self.packs_source and problem.args[source].dims[1] < FEW_WORDS:
            layouts[source] = self.plain(source, order)
        else:
            layouts[source] = self.contiguous(source, order)
        return layouts | {problem.result: self.contiguous(problem.result, order)}

    def _has_modest_padding(self) -> bool:
        """Whether a packed copy of the source can hold the padding too."""
        problem = self.problem
        if problem.phase_count > 1 or problem.is_empty:
            return False
        windows = problem.phases.phases[0].windows
        inputs = prod([w.input for w in windows])
        few_pixels = FEW_PIXELS if self.depth < FEW_WORDS else 0
        return prod(padded_sizes(windows)) <= max(2 * inputs, few_pixels)

    def cycles(self) -> float:
        problem = self.problem
        cycles = self.product_cycles(merges_taps=self.merges_taps)
        if self.packs_source:
            pixels = problem.args[problem.source].size / max(1, problem.source_channels)
            cycles += 2000 + pixels * self.depth * (
                1.5 if self.depth < FEW_WORDS and not self.is_tight else 0.3
            )
        return cycles

    def plan(self, program: Program) -> None:
        src = self.source(program)
        if self.packs_source:
            zero_point = program.ref(f"{self.problem.source}_zero_point")
            tight_bytes = self.is_tight * src.channels * 4 // self.word.elements
            src = pack_source(
                program, src, self.word, zero_point, pad=self.pads, pixel_bytes=tight_bytes
            )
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
        self.choose_word()
        layouts = self.choose_weights()
        for name in (problem.source, problem.result):
            layouts[name] = self.plain(name, problem.channels_last)
        self.source_is_contiguous, self.result_is_contiguous = (
            is_contiguous_along(layouts[name], 1) for name in (problem.source, problem.result)
        )
        is_pointwise = problem.taps == 1 and not any(w.is_padded for w in problem.windows)
        self.gather = not (is_pointwise and self.holds_words and self.source_is_contiguous)
        return layouts

    def cycles(self) -> float:
        problem = self.problem
        cycles = self.product_cycles(merges_taps=False) + 1
        result = problem.args[problem.result]
        if self.gather:
            vectors = self.source_is_contiguous and self.depth >= self.isa.vlen
            each = 4 + (self.depth * 0.2 if vectors else problem.source_channels * 1.5)
            copies = max(1, problem.result_channels / 96)
            cycles += result.size / problem.result_channels * problem.taps * each * copies
        return cycles + (0 if self.result_is_contiguous else 2 * result.size)

    def plan(self, program: Program) -> None:
        self.add_phases(program, self.source(program), gather=self.gather)
