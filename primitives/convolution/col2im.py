"""The adjoint of a convolution as a matrix product, whose columns are added into the image."""

from dataclasses import dataclass
from math import prod

from primdnn.cdefs import lib
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div, round_up
from primdnn.engine.tensor.memory_desc import is_contiguous_along
from primdnn.primitives.common.product.blocking import (
    BLOCK_DEPTH,
    ENOUGH_ITEMS,
    even_block,
    tile_cycles,
)
from primdnn.primitives.common.product.epilogue import product_epilogue
from primdnn.primitives.common.product.image import Image
from primdnn.primitives.common.product.panels import (
    F32_WORD,
    Matrices,
    PanelConfig,
    panel_layout,
    word_for,
)
from primdnn.primitives.convolution.base import ActivationImplementation
from primdnn.primitives.convolution.phases import Taps
from primdnn.primitives.convolution.problem import Direction

# The sums that one item owns, in floats.
BLOCK_SUMS = 1 << 16


@dataclass(frozen=True)
class Col2imConfig(PanelConfig):
    """`gather` says that items copy their source pixels into words first."""

    gather: bool


class Col2im(ActivationImplementation[Col2imConfig]):
    """Items own disjoint parts of the result, so no sum is shared between threads."""

    name = "gemm"

    def accept(self) -> Col2imConfig:
        problem = self.problem
        self.require_activation()
        self.require(problem.direction is Direction.ADJOINT, "col2im needs the adjoint direction")
        self.require(
            problem.is_integer or not problem.has_long_overlap, "needs windows that overlap less"
        )
        source, weights = problem.args[problem.source], problem.args["weights"]
        word = word_for(self.isa, source.dtype, weights.dtype) if problem.is_integer else F32_WORD
        groups, summed, produced = self.channel_steps()
        start, taps = self.tap_steps(tuple([Taps(0, w.kernel, 1) for w in problem.windows]))
        matrices = Matrices(
            start, groups + taps[:-1], summed, taps[-1:] + produced, problem.y_channels
        )
        layouts = {
            "weights": panel_layout(weights, self.isa, word, [matrices]),
            problem.source: self.plain(problem.source, problem.channels_last),
            problem.result: self.plain(problem.result, problem.channels_last),
        }
        holds_words = source.dtype is word.native and problem.y_channels % word.elements == 0
        gather = not (holds_words and is_contiguous_along(layouts[problem.source], 1))
        return Col2imConfig(layouts, word, [matrices], gather)

    def cycles(self, config: Col2imConfig) -> float:
        problem, (d, h, w) = self.problem, self.problem.windows
        rows = problem.images * d.output * h.output * w.output * d.kernel * h.kernel
        depth = config.word.count(problem.y_channels)
        cycles = tile_cycles(self.isa, rows, w.kernel * problem.x_channels, depth)
        cycles += rows * (10 + 6 * w.kernel * ceil_div(problem.x_channels, self.isa.vlen))
        if config.gather:
            is_contiguous = is_contiguous_along(config.layouts[problem.source], 1)
            cycles += rows * (15 + problem.y_channels * (0.2 if is_contiguous else 1.5))
        result = config.layouts[problem.result]
        cycles = problem.groups * cycles + result.size * (
            0.3 if is_contiguous_along(result, 1) else 2
        )
        return self.with_weights(cycles, config)

    def plan(self, config: Col2imConfig, program: Program) -> None:
        problem, isa, word, (d, h, w) = self.problem, self.isa, config.word, self.problem.windows
        if problem.has_weights_zero_point and problem.y_channels % word.elements:
            self.check_zero_point(program)
        stride = round_up(problem.x_channels, isa.vlen)
        width = even_block(w.input, max(1, BLOCK_SUMS // stride))
        height = even_block(h.input, max(1, BLOCK_SUMS // (stride * width)))
        planes = problem.images * problem.groups * d.input
        # Makes the items smaller, as long as each has enough source pixels to fill its tiles.
        while planes * ceil_div(h.input, height) * ceil_div(w.input, width) < ENOUGH_ITEMS:
            if height * width < 96 * h.stride * w.stride:
                break
            if height > 1:
                height = ceil_div(height, 2)
            else:
                width = ceil_div(width, 2)
        depth = word.count(problem.y_channels)
        block_depth = even_block(depth, BLOCK_DEPTH, 16)
        source = program.tensors[problem.source]
        products = lib.MAX_BLOCK_ROWS * isa.tile_cols + isa.vlen
        params = {
            "src": Image.of(source, problem.windows, problem.groups).struct(),
            "weights": program.ref("weights"),
            "word": word.code,
            "shift": word.shift(source.dtype),
            "groups": problem.groups,
            "channels": problem.x_channels,
            "depth": depth,
            "block_depth": block_depth,
            "block_height": height,
            "block_width": width,
            "matrix_bytes": config.matrices[0].matrix_bytes(word, isa.vlen),
            "sums": program.book("sums", height * width * stride + isa.vlen, F32, per_thread=True),
            "products": program.book("products", products, F32, per_thread=True),
            "output": self.output(program, product_epilogue(problem, program)),
        }
        if config.gather:
            count = lib.MAX_BLOCK_ROWS * (block_depth + 32)
            params["columns"] = program.book("columns", count, F32, per_thread=True)
        items = prod((planes, ceil_div(h.input, height), ceil_div(w.input, width)))
        program.add_job(f"col2im_{word.suffix}", params, items=items, cycles=self.cycles(config))
