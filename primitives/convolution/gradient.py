"""The gradient of a convolution's weights and bias."""

from dataclasses import dataclass
from math import prod

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import C, Config, Implementation
from primdnn.engine.jobs.copy import copy_cycles
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import ABSENT, Program, Tensor
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import Dims, ceil_div
from primdnn.engine.tensor.memory_desc import is_contiguous_along
from primdnn.primitives.common.product.blocking import ENOUGH_ITEMS, even_block, tile_cycles
from primdnn.primitives.common.product.epilogue import ProductEpilogue
from primdnn.primitives.common.product.gradient import (
    add_bias_gradient,
    add_split_sum,
    add_weights_gradient,
)
from primdnn.primitives.common.product.image import Image, pack_source, padded_sizes
from primdnn.primitives.common.product.panels import F32_WORD
from primdnn.primitives.convolution.problem import ConvolutionProblem, Direction


class GradientImplementation(Implementation[ConvolutionProblem, C]):
    """The weights' rows are (tap, x channel), and their columns the channels of y."""

    def require_gradient(self, *, is_winograd: bool = False) -> None:
        """Declines any other direction, and a problem that asks for another algorithm."""
        problem = self.problem
        self.require(problem.direction is Direction.WEIGHTS, "needs prop_kind backward_weights")
        excluded = "direct" if is_winograd else "winograd"
        self.require(problem.algorithm != excluded, f"algorithm={excluded!r} excludes it")

    @property
    def row_axes(self) -> Dims:
        """The axes of the weights that make up a row."""
        return (*range(2, self.problem.rank), 1)

    @property
    def pixels(self) -> int:
        """The length of each sum."""
        return self.problem.images * prod([w.output for w in self.problem.windows])

    def product_cycles(self, *, swaps: bool = False) -> float:
        """The time of the tiles, and of packing their columns."""
        problem = self.problem
        rows, cols = problem.taps * problem.x_channels, problem.y_channels
        if swaps:
            rows, cols = cols, rows
        packing = self.pixels * ceil_div(rows, lib.MAX_BLOCK_ROWS) * (4 + cols / 4)
        return problem.groups * (tile_cycles(self.isa, rows, cols, self.pixels) + packing)

    def plan(self, config: C, program: Program) -> None:
        problem, tensors = self.problem, program.tensors
        bias = tensors.get("diff_bias")
        if self.pixels == 0 or tensors["diff_weights"].desc.size == 0:
            add_split_sum(program, ABSENT, 0, Epilogue(tensors["diff_weights"]), self.row_axes, 0)
        else:
            x = Image.of(tensors[problem.x], problem.windows, problem.groups)
            y = Image.pointwise(tensors[problem.y], problem.groups)
            if self.plan_weights(config, program, x, y, None if problem.transposed else bias):
                bias = bias if problem.transposed else None
        if bias is not None:
            add_bias_gradient(program, tensors["diff_dst"], bias)

    def plan_weights(
        self, config: C, program: Program, x: Image, y: Image, y_sums: Tensor | None
    ) -> bool:
        """Adds the jobs for the weights, and returns whether they also fill `y_sums`."""
        raise NotImplementedError


@dataclass(frozen=True)
class DirectGradientConfig(Config):
    """`packs_source` says that x is first copied, as f32 and with its padding.

    With `swaps`, the channels of y are the rows, and those of x the columns.
    """

    packs_source: bool
    swaps: bool


class DirectGradient(GradientImplementation[DirectGradientConfig]):
    """Reads x where it lies, or from one padded copy."""

    name = "direct"

    def accept(self) -> DirectGradientConfig:
        problem, order = self.problem, self.problem.channels_last
        self.require_gradient()
        packs_source = (
            any(w.is_padded for w in problem.windows) or problem.args[problem.x].dtype is not F32
        )
        inputs = prod([w.input for w in problem.windows])
        modest = prod(padded_sizes(problem.windows)) <= 4 * inputs + 64
        self.require(modest, "needs less padding")
        layouts = {
            problem.x: self.contiguous(problem.x, order),
            problem.y: self.contiguous(problem.y, order),
        }
        orders = {False: (*self.row_axes, 0)}
        is_pointwise = problem.taps == problem.groups == 1 and not packs_source
        if (
            is_pointwise
            and problem.args[problem.y].dtype is F32
            and "diff_bias" not in problem.args
        ):
            orders[True] = order
        given, configs = problem.args["diff_weights"], dict[float, DirectGradientConfig]()
        for swaps, axes in orders.items():
            weights = self.contiguous("diff_weights", axes)
            copying = 0 if given.is_any or given == weights else copy_cycles(weights, given)
            config = DirectGradientConfig(layouts | {"diff_weights": weights}, packs_source, swaps)
            configs.setdefault(self.cycles(config) + copying, config)
        return configs[min(configs)]

    def cycles(self, config: DirectGradientConfig) -> float:
        problem = self.problem
        x = problem.args[problem.y if config.swaps else problem.x]
        cycles = self.product_cycles(swaps=config.swaps) * (
            1 + 0.7 / max(1, problem.windows[2].output) * (problem.taps > 1)
        )
        if config.packs_source:
            return cycles + 2000 + x.size * 0.4
        # Pixels a large power of two apart compete for a few cache sets.
        return cycles * (1.3 if x.dims[1] * problem.windows[2].stride % 256 == 0 else 1)

    def plan_weights(
        self,
        config: DirectGradientConfig,
        program: Program,
        x: Image,
        y: Image,
        y_sums: Tensor | None,
    ) -> bool:
        if config.packs_source:
            # A spare cache line keeps pixels from competing for a few sets.
            floats = x.channels * x.groups
            floats += 16 if floats % 64 == 0 else 0
            x = pack_source(program, x, F32_WORD, ABSENT, pad=True, pixel_bytes=4 * floats)
        weights = ProductEpilogue(program.tensors["diff_weights"])
        if config.swaps:
            rows = (0, *range(2, self.problem.rank))
            add_weights_gradient(program, y, x, weights, rows, 1, gather=False)
            return False
        add_weights_gradient(
            program, x, y, weights, self.row_axes, column_sums=y_sums, gather=False
        )
        return True


class Im2colGradient(GradientImplementation[Config]):
    """Each item gathers x into a column buffer, from any layout and float type."""

    name = "gemm"

    def accept(self) -> Config:
        problem = self.problem
        self.require_gradient()
        layouts = {
            problem.x: self.plain(problem.x, problem.channels_last),
            problem.y: self.plain(problem.y, problem.channels_last),
            "diff_weights": self.plain("diff_weights", (*self.row_axes, 0)),
        }
        return Config(layouts)

    def cycles(self, config: Config) -> float:
        problem, layouts = self.problem, config.layouts
        vectors = is_contiguous_along(layouts[problem.x], 1) and problem.x_channels >= self.isa.vlen
        each = 4 + problem.x_channels * (0.2 if vectors else 1.5)
        cycles = (
            self.pixels * problem.groups * problem.taps * each * ceil_div(problem.y_channels, 128)
        )
        if not is_contiguous_along(layouts[problem.y], 1):
            cycles += (
                layouts[problem.y].size
                * 3
                * ceil_div(problem.taps * problem.x_channels, lib.MAX_BLOCK_ROWS)
            )
        if not is_contiguous_along(layouts["diff_weights"], 0):
            cycles += layouts["diff_weights"].size * 3
        return self.product_cycles() + cycles

    def plan_weights(
        self, config: Config, program: Program, x: Image, y: Image, y_sums: Tensor | None
    ) -> bool:
        weights = ProductEpilogue(program.tensors["diff_weights"])
        add_weights_gradient(
            program, x.with_merged_taps(F32_WORD), y, weights, self.row_axes, column_sums=y_sums
        )
        return True


class DepthwiseGradient(GradientImplementation[Config]):
    """Vectorised over channels, for groups of one input and one output."""

    name = "depthwise"

    def accept(self) -> Config:
        problem, order = self.problem, self.problem.channels_last
        self.require_gradient()
        is_depthwise = problem.groups > 1 and problem.x_channels == problem.y_channels == 1
        self.require(is_depthwise, "needs groups of one input and one output channel")
        return Config(
            {
                problem.x: self.contiguous(problem.x, order, F32),
                problem.y: self.contiguous(problem.y, order, F32),
                "diff_weights": self.plain("diff_weights", (*self.row_axes, 0)),
            }
        )

    def _is_3x3(self) -> bool:
        """Whether only the first and the last window of a line meet padding, with one tap."""
        _, h, w = self.problem.windows
        overhang = (w.output - 1) * w.stride + 3 - w.before - w.input
        is_square = self.problem.rank == 4 and h.kernel == w.kernel == h.extent == w.extent == 3
        return is_square and 2 <= w.output <= 4096 and w.before in (0, 1) and overhang <= 1

    def cycles(self, config: Config) -> float:
        return self.pixels * self.problem.taps * 1.5 * ceil_div(self.problem.groups, self.isa.vlen)

    def plan_weights(
        self, config: Config, program: Program, x: Image, y: Image, y_sums: Tensor | None
    ) -> bool:
        channels, is_3x3 = self.problem.groups, self._is_3x3()
        block_cols = even_block(channels, 256, 16) if is_3x3 else 64
        lines, blocks = y.pixels // y.windows[2].output, ceil_div(channels, block_cols)
        splits = max(1, min(ceil_div(ENOUGH_ITEMS, blocks), lines, y.pixels // 64))
        kernel = "depthwise_gradient_3x3" if is_3x3 else "depthwise_gradient"
        parts = program.book("partial weights", splits * x.taps * channels, F32)
        params = {
            "src": x.struct(),
            "gradient": y.struct(),
            "parts": parts,
            "channels": channels,
            "block_cols": block_cols,
            "lines": lines,
            "splits": splits,
        }
        program.add_job(kernel, params, items=splits * blocks, cycles=self.cycles(config))
        add_split_sum(
            program, parts, splits, Epilogue(program.tensors["diff_weights"]), self.row_axes, 0
        )
        return False
