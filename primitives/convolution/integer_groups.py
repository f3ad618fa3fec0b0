"""Integer convolutions whose groups have a few inputs, and as many outputs."""

from dataclasses import dataclass
from math import gcd
from typing import NamedTuple

import numpy as np

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Config
from primdnn.engine.errors import UnimplementedError
from primdnn.engine.jobs.isa import AVAILABLE, Isa
from primdnn.engine.jobs.packing import FORMATS, PackedFormat
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import S32
from primdnn.engine.tensor.layout import ceil_div, round_up
from primdnn.engine.tensor.memory import Array, Memory
from primdnn.engine.tensor.memory_desc import Packing, packed
from primdnn.primitives.common.product.blocking import MIN_ITEM_CYCLES, even_block
from primdnn.primitives.common.product.epilogue import product_epilogue
from primdnn.primitives.common.product.image import Image
from primdnn.primitives.common.window import as_5d
from primdnn.primitives.convolution.base import ActivationImplementation
from primdnn.primitives.convolution.problem import Direction

FORMAT, VERSION = "integer_groups", 1
# The words of an item's input lines should stay in L1.
HELD_BYTES = 24 << 10
# A multiple of the outputs that the kernel sums at once, on any instruction set.
RUNS = 12
# Each line is copied whole, so the copy must not be mostly pixels that no tap reads.
MAX_EXTENT, MAX_STRIDE = 128, 4


class GroupWords(NamedTuple):
    """C's `struct group_words`, which says what each field means."""

    stacks: bool
    channels: int
    bundle: int
    lines: int
    taps: int
    steps: int

    @property
    def held_lines(self) -> int:
        """The lines of words that one window takes."""
        return self.lines if not self.stacks else self.steps // self.taps

    @property
    def pixel_vectors(self) -> int:
        """The vectors of words that one input pixel takes in each of them."""
        return 4 if self.stacks else self.steps // (self.lines * self.taps)


@dataclass(frozen=True)
class IntegerGroupsConfig(Config):
    """How the words are filled."""

    words: GroupWords


def _per_word(isa: Isa) -> int:
    return 2 if isa.int8_source is None else 4


class IntegerGroups(ActivationImplementation[IntegerGroupsConfig]):
    """Each lane sums words of its own group, so one instruction serves many groups."""

    name = "integer_groups"

    def accept(self) -> IntegerGroupsConfig:
        problem, (d, h, w) = self.problem, self.problem.windows
        self.require(problem.is_integer, "needs integers")
        self.require_activation()
        self.require(problem.direction is Direction.FORWARD, "needs the forward direction")
        self.require(problem.groups > 1, "needs groups")
        channels, lines = problem.source_channels, d.kernel * h.kernel
        fits = channels == problem.result_channels and channels in (1, 2, 4, 8, 16)
        self.require(fits, "needs 1, 2, 4, 8 or 16 inputs to a group, and as many outputs")
        self.require(not problem.has_weights_zero_point, "needs weights with no zero point")
        each, bundle, stacks = _per_word(self.isa), max(channels, 4), channels == 1 and lines > 1
        steps = w.kernel * (ceil_div(lines, each) if stacks else lines * bundle // each)
        is_small = lines <= lib.GROUPS_MAX_LINES and 0 < steps <= lib.GROUPS_MAX_STEPS
        is_dense = w.extent <= MAX_EXTENT and w.stride <= MAX_STRIDE
        self.require(is_small and is_dense, "needs a smaller window")
        words = GroupWords(stacks, channels, bundle, lines, w.kernel, steps)
        nbytes = 4 * round_up(problem.groups * channels, 4 * self.isa.vlen) * (steps + 1)
        packing = Packing(FORMAT, VERSION, (self.isa.vlen, each, *words), nbytes)
        layouts = {"weights": packed(problem.args["weights"], packing)}
        for name in (problem.source, problem.result):
            layouts[name] = self.contiguous(name, problem.channels_last)
        return IntegerGroupsConfig(layouts, words)

    def _pixel_cycles(self, words: GroupWords) -> float:
        """For one output pixel of one span."""
        _, h, w = self.problem.windows
        fresh = words.held_lines if words.stacks else min(words.lines, h.stride * h.dilation)
        return 10 + 2.4 * words.steps + fresh * w.stride * words.pixel_vectors

    def cycles(self, config: IntegerGroupsConfig) -> float:
        problem, (d, h, w) = self.problem, self.problem.windows
        spans = ceil_div(problem.groups * problem.result_channels, 4 * self.isa.vlen)
        lines = problem.images * d.output * h.output * spans
        return lines * (60 + w.output * self._pixel_cycles(config.words))

    def plan(self, config: IntegerGroupsConfig, program: Program) -> None:
        problem, words, span = self.problem, config.words, 4 * self.isa.vlen
        src = Image.of(program.tensors[problem.source], problem.windows, problem.groups)
        d, h, w = src.windows
        if src.is_padded:
            self.check_zero_point(program)
        cols = problem.groups * words.channels
        column_bytes = words.held_lines * words.pixel_vectors * span
        widest = max(1, HELD_BYTES // (column_bytes * w.stride * RUNS)) * RUNS
        width = even_block(w.output, widest, RUNS)
        pixels = (width - 1) * w.stride + w.extent
        blocks = src.images * d.output * ceil_div(w.output, width) * ceil_div(cols, span)
        threads = program.threads
        cuts = round_up(ceil_div(8 * threads, blocks), threads // gcd(threads, blocks))
        fewest = ceil_div(MIN_ITEM_CYCLES // 4, int(width * self._pixel_cycles(words)))
        height = even_block(h.output, max(fewest, ceil_div(h.output, cuts)))
        height += height % 2 * (cols % span == span // 2)  # half a span takes two lines at once
        params = {
            "src": src.struct(),
            "weights": program.ref("weights"),
            "words": words,
            "cols": cols,
            "block_height": height,
            "block_width": width,
            "pixels": pixels,
            "held": program.book("held lines", pixels * column_bytes, per_thread=True),
            "sums": program.book("sums", width * span, S32, per_thread=True),
            "output": self.output(program, product_epilogue(problem, program)),
        }
        items = blocks * ceil_div(h.output, height)
        program.add_job("integer_groups", params, items=items, cycles=self.cycles(config))


def _pack(program: Program, plain: Tensor, dst: Tensor) -> None:
    assert dst.desc.packing is not None
    vlen, each, *words = dst.desc.packing.params
    isas = [i for i in (program.isa, *AVAILABLE.values()) if (i.vlen, _per_word(i)) == (vlen, each)]
    if not isas:
        raise UnimplementedError("the layout was packed for another CPU; give the weights as 'any'")
    cols, _, _, height, _ = as_5d(plain.dims, 1)
    params = {
        "src": plain.at,
        "dst": dst.at,
        "words": words,
        "cols": cols,
        "kernel_height": height,
        "strides": as_5d(plain.strides),
    }
    items, cycles = ceil_div(cols, 4 * vlen), 10 * dst.desc.nbytes
    program.add_job("pack_groups", params, items=items, cycles=cycles, isa=isas[0])


def _unpack(memory: Memory) -> Array:
    assert memory.desc.packing is not None
    vlen, each, *fields = memory.desc.packing.params
    words, cols = GroupWords(*fields), memory.desc.dims[0]
    spans = memory.raw().view(np.int8 if each == 4 else np.int16)
    spans = spans.reshape(-1, words.steps + 1, 4, vlen, each)[:, :-1]
    # As (channel, held line, tap, element).
    filters = spans.transpose(0, 3, 2, 1, 4).reshape(4 * vlen * len(spans), -1)[:cols]
    filters = filters.reshape(cols, words.held_lines, words.taps, -1)
    if words.stacks:
        weights = filters.swapaxes(2, 3).reshape(cols, -1, words.taps)[:, : words.lines]
    else:
        col = np.arange(cols)[:, None]
        own = col % words.bundle - col % words.channels + np.arange(words.channels)
        weights = filters[col, :, :, own]
    return weights.astype(np.int8).reshape(memory.desc.dims)


FORMATS[FORMAT] = PackedFormat(VERSION, _pack, _unpack)
