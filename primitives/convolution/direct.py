"""The register tile over a convolution's windows: read in place, or through im2col."""

from dataclasses import dataclass, replace
from math import prod
from typing import TypeVar

from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.memory_desc import MemoryDesc, is_contiguous_along
from primdnn.primitives.common.product.blocking import tile_cycles
from primdnn.primitives.common.product.byte_pairs import guards, may_pair, with_flag
from primdnn.primitives.common.product.gemm import Batch, add_gemm
from primdnn.primitives.common.product.guard import Guard
from primdnn.primitives.common.product.image import Image, pack_source, padded_sizes
from primdnn.primitives.common.product.panels import (
    BYTE_WORD,
    Matrices,
    PanelConfig,
    Word,
    panel_layout,
    word_for,
)
from primdnn.primitives.convolution.base import ActivationImplementation
from primdnn.primitives.convolution.problem import Direction

# With fewer words than this, one tap is too short a loop, so a line of taps is summed as one.
FEW_WORDS = 16
# A packed copy of the source may hold any amount of padding, as long as it stays this small.
FEW_PIXELS = 4096


@dataclass(frozen=True)
class DirectConfig(PanelConfig):
    """How the source reaches the tile."""

    # It is first copied as words, and the copy holds the padding too.
    packs_source: bool
    pads: bool
    # Each line of a window is one run, in which pixels need not be whole words.
    merges_taps: bool
    is_tight: bool


@dataclass(frozen=True)
class Im2colConfig(PanelConfig):
    """`gather` is false where the source already is the matrix."""

    gather: bool


Tiled = TypeVar("Tiled", bound=PanelConfig)


class TiledConvolution(ActivationImplementation[Tiled]):
    """Rows are output pixels, columns are channels, and the reduction is (tap, channel)."""

    def choose_word(self) -> Word:
        """How this instruction set multiplies the problem's types."""
        args = self.problem.args
        return word_for(self.isa, args[self.problem.source].dtype, args["weights"].dtype)

    def holds_words(self, word: Word) -> bool:
        """Whether the source's pixels already are whole words."""
        problem = self.problem
        is_native = problem.args[problem.source].dtype is word.native
        return is_native and problem.source_channels % word.elements == 0

    def choose_weights(self, word: Word, run_taps: int = 1) -> tuple[MemoryDesc, list[Matrices]]:
        """The weights' layout, and its matrices. `run_taps` taps fill whole words."""
        problem = self.problem
        groups, summed, produced = self.channel_steps()
        matrices = [
            Matrices(start, groups, taps + summed, produced, run_taps * problem.source_channels)
            for start, taps in map(self.tap_steps, problem.phases.kernels)
        ]
        weights = problem.args["weights"]
        layout = panel_layout(weights, self.isa, word, matrices)
        pairs = may_pair(self.isa, problem.args[problem.source], weights, problem.source_channels)
        return with_flag(layout) if pairs and len(matrices) == 1 else layout, matrices

    def product_cycles(self, config: Tiled, *, merges_taps: bool) -> float:
        """The time of the tiles and of fetching their weights."""
        problem, cycles = self.problem, 0.0
        for phase in problem.phases.phases:
            d, h, w = phase.windows
            rows = problem.images * d.output * h.output * w.output
            taps, depth = d.kernel * h.kernel, config.word.count(problem.source_channels)
            taps, depth = (taps, depth * w.kernel) if merges_taps else (taps * w.kernel, depth)
            cycles += tile_cycles(self.isa, rows, problem.result_channels, depth, taps)
            cycles += rows * (taps * (1 if merges_taps else 3) + 2)
        return self.with_weights(problem.groups * cycles, config)

    def add_byte_pairs(self, config: Tiled, program: Program, src: Image) -> Guard | None:
        """Adds the jobs for weights that may be packed as bytes, and returns the others' guard."""
        for_bytes, otherwise = guards(program.tensors["weights"]) or (None, None)
        if for_bytes:
            as_bytes = replace(config, word=BYTE_WORD)
            self.add_phases(as_bytes, program, src, for_bytes, gather=src.strides[1] != 1)
        return otherwise

    def add_phases(
        self, config: Tiled, program: Program, src: Image, guard: Guard | None, *, gather: bool
    ) -> None:
        """One job for each phase. A packed source of a single phase has its windows already."""
        problem, word, vlen = self.problem, config.word, self.isa.vlen
        sizes = [part.nbytes(word, vlen) for part in config.matrices]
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
                guard=guard,
            )

    def source(self, config: Tiled, program: Program) -> Image:
        """The source under its first phase's windows, after any check of its zero point."""
        problem = self.problem
        phases = problem.phases.phases
        if problem.has_source_zero_point:
            is_padded = any(w.is_padded for phase in phases for w in phase.windows)
            pads_words = problem.source_channels % config.word.elements
            if is_padded or (pads_words and problem.has_weights_zero_point):
                self.check_zero_point(program)
        return Image.of(program.tensors[problem.source], phases[0].windows, problem.groups)


class Direct(TiledConvolution[DirectConfig]):
    """Reads channels-last pixels where they lie; padding is a pointer to zeros.

    A source that must be widened, or has few channels, is first packed once with its padding.
    """

    name = "direct"

    def accept(self) -> DirectConfig:
        problem = self.problem
        self.require_activation()
        self.require_phases()
        word, channels = self.choose_word(), problem.source_channels
        source, order, w = problem.source, problem.channels_last, problem.windows[2]
        depth, packs_source = word.count(channels), not self.holds_words(word)
        is_short = 0 < depth < FEW_WORDS and problem.groups == problem.phase_count == 1
        can_merge = is_short and w.kernel > 1 and w.dilation == 1
        pads = (can_merge or packs_source) and self._has_modest_padding(depth)
        merges_taps = can_merge and pads
        # A word may run into the next integer pixel, since those bytes meet weights of zero.
        is_tight = (
            can_merge
            and problem.is_integer
            and channels % word.elements != 0
            and not problem.has_weights_zero_point
        )
        if merges_taps:
            given = problem.args[source]
            is_dense = given.is_any or given == self.dense(source, order)
            packs_source |= problem.phases.phases[0].windows[2].is_padded or not is_dense

        weights, matrices = self.choose_weights(word, w.kernel if is_tight else 1)
        layouts = {"weights": weights, problem.result: self.contiguous(problem.result, order)}
        if is_tight:
            self.require(merges_taps or problem.is_empty, "needs less padding")
            layouts[source] = self.dense(source, order)
        elif packs_source and problem.args[source].dims[1] < FEW_WORDS:
            layouts[source] = self.plain(source, order)
        else:
            layouts[source] = self.contiguous(source, order)
        return DirectConfig(layouts, word, matrices, packs_source, pads, merges_taps, is_tight)

    def _has_modest_padding(self, depth: int) -> bool:
        """Whether a packed copy of the source can hold the padding too."""
        problem = self.problem
        if problem.phase_count > 1 or problem.is_empty:
            return False
        windows = problem.phases.phases[0].windows
        inputs = prod([w.input for w in windows])
        few_pixels = FEW_PIXELS if depth < FEW_WORDS else 0
        return prod(padded_sizes(windows)) <= max(2 * inputs, few_pixels)

    def cycles(self, config: DirectConfig) -> float:
        problem = self.problem
        cycles = self.product_cycles(config, merges_taps=config.merges_taps)
        if config.packs_source:
            depth = config.word.count(problem.source_channels)
            pixels = problem.args[problem.source].size / max(1, problem.source_channels)
            cycles += 2000 + pixels * depth * (
                1.5 if depth < FEW_WORDS and not config.is_tight else 0.3
            )
        return cycles

    def plan(self, config: DirectConfig, program: Program) -> None:
        src = self.source(config, program)
        guard = self.add_byte_pairs(config, program, src)
        if config.packs_source:
            zero_point = program.ref(f"{self.problem.source}_zero_point")
            tight_bytes = config.is_tight * src.channels * 4 // config.word.elements
            src = pack_source(
                program,
                src,
                config.word,
                zero_point,
                pad=config.pads,
                pixel_bytes=tight_bytes,
                guard=guard,
            )
        self.add_phases(config, program, src, guard, gather=False)


class Im2col(TiledConvolution[Im2colConfig]):
    """Each item gathers its windows into a column buffer, from any layout and type.

    The copy is skipped where the source already is the matrix.
    """

    name = "gemm"

    def accept(self) -> Im2colConfig:
        problem = self.problem
        self.require_activation()
        self.require(problem.direction is Direction.FORWARD, "im2col needs the forward direction")
        word = self.choose_word()
        weights, matrices = self.choose_weights(word)
        layouts = {"weights": weights}
        for name in (problem.source, problem.result):
            layouts[name] = self.plain(name, problem.channels_last)
        is_pointwise = problem.taps == 1 and not any(w.is_padded for w in problem.windows)
        is_matrix = self.holds_words(word) and is_contiguous_along(layouts[problem.source], 1)
        return Im2colConfig(layouts, word, matrices, gather=not (is_pointwise and is_matrix))

    def cycles(self, config: Im2colConfig) -> float:
        problem = self.problem
        cycles = self.product_cycles(config, merges_taps=False) + 1
        result = config.layouts[problem.result]
        if config.gather:
            depth = config.word.count(problem.source_channels)
            shortest = 3 if problem.is_integer else self.isa.vlen
            vectors = is_contiguous_along(config.layouts[problem.source], 1) and depth >= shortest
            each = 4 + (depth * 0.2 if vectors else problem.source_channels * 1.5)
            copies = max(1, problem.result_channels / 96)
            cycles += result.size / problem.result_channels * problem.taps * each * copies
        return cycles + (0 if is_contiguous_along(result, 1) else 2 * result.size)

    def plan(self, config: Im2colConfig, program: Program) -> None:
        src = self.source(config, program)
        guard = self.add_byte_pairs(config, program, src)
        self.add_phases(config, program, src, guard, gather=config.gather)
