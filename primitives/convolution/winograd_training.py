"""Winograd's F(4 x 4, 3 x 3) for training: with plain weights, and for their gradient."""

from typing import Any

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Config, Implementation
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div, round_up
from primdnn.primitives.common.product.blocking import Blocking, even_block, tile_cycles
from primdnn.primitives.common.product.epilogue import product_epilogue
from primdnn.primitives.common.product.gradient import add_split_sum
from primdnn.primitives.common.product.image import Image
from primdnn.primitives.convolution.base import ActivationImplementation
from primdnn.primitives.convolution.gradient import GradientImplementation
from primdnn.primitives.convolution.problem import ConvolutionProblem
from primdnn.primitives.convolution.winograd import weights_params

M, POINTS = 4, 36
SLICE: int = lib.WINOGRAD_SLICE
STRIP: int = lib.WINOGRAD_STRIP
# What one point may hold of a block, so that all of them stay in L2.
POINT_FLOATS = 2048


def _require_square(implementation: Implementation[ConvolutionProblem, Any]) -> None:
    problem, require = implementation.problem, implementation.require
    d, h, w = problem.windows
    require(h.kernel == w.kernel == 3 and problem.rank == 4, "needs 3 x 3 taps on two axes")
    require(d.stride == h.stride == w.stride == 1, "needs strides of 1")
    require(h.dilation == w.dilation == 1, "needs no dilation")
    require(problem.groups == 1, "needs one group")


def _tiling(src: Image) -> dict[str, Any]:
    """The fields of `struct winograd_params` that say where the tiles lie."""
    high, wide = [ceil_div(w.output, M) for w in src.windows[1:]]
    return {"src": src.struct(), "m": M, "tiles_high": high, "tiles_wide": wide}


class PlainWinograd(ActivationImplementation[Config]):
    """Transforms a few weights at a time, just before it uses them. It suits small images."""

    name = "winograd_plain"

    def accept(self) -> Config:
        problem = self.problem
        self.require_activation(is_winograd=True)
        _require_square(self)
        weights = problem.args["weights"]
        self.require(
            weights.strides is not None and weights.dtype is F32, "needs plain f32 weights"
        )
        self.require(0 < problem.source_channels <= 4096, "needs from 1 to 4096 channels to sum")
        return Config(
            {
                "weights": weights,
                problem.source: self.contiguous(problem.source, problem.channels_last, F32),
                problem.result: self.contiguous(problem.result, problem.channels_last),
            }
        )

    def _rows(self) -> tuple[int, int]:
        """The tiles, and the blocks that they are cut into. Each block transforms the weights."""
        _, h, w = self.problem.phases.phases[0].windows
        rows = self.problem.images * ceil_div(h.output, M) * ceil_div(w.output, M)
        return rows, ceil_div(rows, min(POINT_FLOATS * 3 // 2 // self.isa.tile_cols, 96))

    def cycles(self, config: Config) -> float:
        isa, depth, cols = self.isa, self.problem.source_channels, self.problem.result_channels
        rows, blocks = self._rows()
        vectors = ceil_div(cols, isa.vlen)
        products = POINTS * tile_cycles(isa, rows, cols, depth) * 1.45
        transforms = rows * (150 + (ceil_div(depth, isa.vlen) + vectors) * POINTS * 5)
        weights = (
            blocks
            * depth
            * vectors
            * (100 if 1 in (config.layouts["weights"].strides or ()) else 400)
        )
        return products + transforms + weights + 3000

    def plan(self, config: Config, program: Program) -> None:
        problem, isa = self.problem, self.isa
        src = Image.of(program.tensors[problem.source], problem.phases.phases[0].windows)
        depth, cols, (rows, blocks) = src.channels, problem.result_channels, self._rows()
        width = isa.tile_cols
        while width > isa.vlen and blocks * ceil_div(cols, width) < program.threads:
            width //= 2
        blocking = Blocking(rows, cols, blocks, width, rows_fastest=True)
        row_stride = (ceil_div(depth, 16) | 1) * 16
        point_stride = (rows * row_stride // 16 | 1) * 16
        sums = POINTS * (blocking.block_rows(isa) * width + 32)
        input_rows = ceil_div(256, row_stride)
        product = _tiling(src) | {
            "depth": depth,
            "point_stride": point_stride,
            "row_stride": row_stride,
            "input_rows": input_rows,
            "blocking": blocking,
            "inputs": program.book("inputs", POINTS * point_stride, F32),
            "products": program.book("products", sums, F32, per_thread=True),
            "lines": program.book("lines", (M + 1) * lib.LINE_PIXELS * width, F32, per_thread=True),
            "output": self.output(program, product_epilogue(problem, program)),
        }
        items, cycles = ceil_div(rows, input_rows), rows * row_stride * POINTS / 2
        program.add_job("winograd_inputs", product, items=items, cycles=cycles)
        is_adjoint = problem.result == problem.x
        params = {
            "product": product,
            "weights": weights_params(program.tensors["weights"], M, is_adjoint),
            "panel": program.book("panel", POINTS * (SLICE * width + 16), F32, per_thread=True),
        }
        program.add_job("winograd_plain", params, items=blocking.items, cycles=self.cycles(config))


class WinogradGradient(GradientImplementation[Config]):
    """At each point, multiplies the transforms of x and of y, and sums over the tiles."""

    name = "winograd_f43"

    def accept(self) -> Config:
        problem, order = self.problem, self.problem.channels_last
        self.require_gradient(is_winograd=True)
        _require_square(self)
        layouts = {name: self.contiguous(name, order, F32) for name in (problem.x, problem.y)}
        return Config(layouts | {"diff_weights": self.dense("diff_weights", order, F32)})

    def _blocks(self) -> tuple[int, int, int, int]:
        """The tiles, and those of a block; a block's x channels; and the splits of the tiles."""
        problem, (_, h, w) = self.problem, self.problem.windows
        tiles = problem.images * ceil_div(h.output, M) * ceil_div(w.output, M)
        block_x = round_up(even_block(max(1, problem.x_channels), 64, 16), 16)
        block_tiles = min(POINT_FLOATS // block_x, 64)
        others = ceil_div(problem.x_channels, block_x) * ceil_div(problem.y_channels, 64)
        splits = max(1, min(tiles // (2 * block_tiles), ceil_div(16, max(1, others))))
        return tiles, block_tiles, block_x, splits

    def cycles(self, config: Config) -> float:
        isa, x_channels, y_channels = self.isa, self.problem.x_channels, self.problem.y_channels
        tiles, block_tiles, block_x, splits = self._blocks()
        x_vectors, y_vectors = ceil_div(x_channels, isa.vlen), ceil_div(y_channels, isa.vlen)
        products = POINTS * tile_cycles(isa, y_channels, x_channels, tiles) * 1.15
        x_transforms = x_vectors * ceil_div(y_channels, 128) * 180
        y_transforms = (y_vectors * 120 + 100) * ceil_div(x_channels, block_x)
        results = (ceil_div(tiles, block_tiles) * 180 + splits * 20) * y_channels * x_vectors
        return products + tiles * (x_transforms + y_transforms) + results + 3000

    def plan_weights(
        self, config: Config, program: Program, x: Image, y: Image, y_sums: Tensor | None
    ) -> bool:
        weights = program.tensors["diff_weights"]
        tiles, block_tiles, block_x, splits = self._blocks()
        others = splits * ceil_div(x.channels, block_x)
        cuts = max(ceil_div(y.channels, 256), ceil_div(2 * program.threads, others))
        block_y = round_up(ceil_div(y.channels, cuts), STRIP)
        parts = weights.at
        if splits > 1:
            parts = program.book("partial weights", splits * weights.desc.size, F32)
        floats = {
            "x_points": block_tiles * block_x,
            "y_points": block_tiles * STRIP,
            "products": STRIP * self.isa.tile_cols,
        }
        params = {
            "x": _tiling(x),
            "y": y.struct(),
            "parts": parts,
            "tiles": tiles,
            "splits": splits,
        }
        params |= {"block_tiles": block_tiles, "block_x": block_x, "block_y": block_y}
        for name, count in floats.items():
            params[name] = program.book(name, POINTS * (count + 32), F32, per_thread=True)
        items = others * ceil_div(y.channels, block_y)
        program.add_job("winograd_gradient", params, items=items, cycles=self.cycles(config))
        if splits > 1:
            add_split_sum(program, parts, splits, Epilogue(weights), (0, 2, 3), 1)
        return False
