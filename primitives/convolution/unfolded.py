"""Convolution as one product of matrices, with every window laid out in scratch.

The weights are a matrix as they lie, so nothing is packed. That wins where there are few pixels.
The adjoint also wins where the result has few channels, since its taps become columns too.
"""

from dataclasses import dataclass
from math import prod
from typing import ClassVar

from primdnn.engine.describe.attr import NO_ATTR
from primdnn.engine.dispatch.adapter import Candidate
from primdnn.engine.dispatch.implementation import Config, Implementation
from primdnn.engine.jobs.copy import add_zeros
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import Dims, ceil_div
from primdnn.engine.tensor.memory_desc import MemoryDesc, axis_order, dense, strided
from primdnn.primitives.common.matrix.base import MatrixProduct, step_along
from primdnn.primitives.common.matrix.gemv import Gemv
from primdnn.primitives.common.matrix.plain import PlainGemm
from primdnn.primitives.common.product.blocking import even_block, unpacked_cycles
from primdnn.primitives.common.product.epilogue import product_epilogue
from primdnn.primitives.common.product.gradient import add_bias_gradient
from primdnn.primitives.common.product.image import Image
from primdnn.primitives.convolution.problem import ConvolutionProblem, Direction
from primdnn.primitives.matmul.descriptor import MatmulDesc, MatmulProblem

# The most floats that the windows may take.
MAX_COLUMNS = 1 << 22
# With more pixels than this, packing the weights is a small part of the time.
FEW_PIXELS = 256


@dataclass(frozen=True)
class UnfoldedConfig(Config):
    """The product, and the matrices (group, rows, cols) that the arguments and the windows are."""

    product: Candidate
    matrices: dict[str, MemoryDesc]
    # Which of those are the product's `src`, `weights` and `dst`.
    roles: tuple[str, str, str]
    # In the windows: the strides of a group, a channel, a tap and a pixel.
    strides: Dims


class Unfolded(Implementation[ConvolutionProblem, UnfoldedConfig]):
    """With y (pixel, filter), the weights (filter, k) and the windows (pixel, k), each direction is
    the product of two that gives the third. k is a channel and a tap, in the weights' own order.
    """

    product: ClassVar[type[MatrixProduct[Config]]]

    def accept(self) -> UnfoldedConfig:
        problem, is_adjoint = self.problem, self.problem.direction is Direction.ADJOINT
        name = "diff_weights" if problem.is_weights_gradient else "weights"
        self.require(is_adjoint or not problem.args[name].is_any, f"needs plain {name}")
        self.require(problem.algorithm != "winograd", "algorithm='winograd' excludes it")
        self.require(not problem.is_integer, "needs floats")
        pixels = problem.images * prod([w.output for w in problem.windows])
        is_thin = is_adjoint and problem.x_channels < self.isa.vlen
        self.require(pixels <= FEW_PIXELS or is_thin, f"needs at most {FEW_PIXELS} pixels")
        groups, filters, depth = (
            problem.groups,
            problem.y_channels,
            problem.x_channels * problem.taps,
        )
        self.require(0 < groups * pixels * depth <= MAX_COLUMNS, "needs a smaller problem")
        self.require(filters and problem.args[problem.x].size, "needs tensors that are not empty")
        self.require(
            not (is_adjoint and problem.has_long_overlap), "needs windows that overlap less"
        )

        first, last = tuple(range(problem.rank)), problem.channels_last
        taps_first = step_along(problem.args[name], last[1:]) == 1
        weights = self._as_matrix(name, (0,), (last if taps_first else first)[1:])
        y = self._as_matrix(problem.y, last[:-1], (1,))
        channel, tap = (1, problem.x_channels) if taps_first else (problem.taps, 1)
        # Many pixels are best as the product's columns, and few as its rows.
        is_wide = is_adjoint and pixels > depth * problem.images
        pixel, k = (1, pixels) if is_wide else (depth, 1)
        row, col = _steps(weights, (0,), (last if taps_first else first)[1:])
        down, across = _steps(y, last[:-1], (1,))
        matrices = {
            "windows": strided((groups, pixels, depth), F32, (pixels * depth, pixel, k)),
            name: strided((groups, filters, depth), F32, (filters * row, row, col)),
            problem.y: strided((groups, pixels, filters), F32, (filters * across, down, across)),
        }
        roles: tuple[str, str, str]
        flipped: tuple[str, ...]
        if problem.is_weights_gradient:
            roles, flipped = (problem.y, "windows", name), (problem.y,)
        elif is_wide:
            roles, flipped = (name, problem.y, "windows"), tuple(matrices)
        elif is_adjoint:
            roles, flipped = (problem.y, name, "windows"), ()
        else:
            roles, flipped = ("windows", name, "sums"), (name,)
            matrices["sums"] = dense((groups, pixels, filters), F32, (1, 0, 2))
        matrices |= {each: matrices[each].permute((0, 2, 1)) for each in flipped}
        src, right, dst = (matrices[role] for role in roles)
        product = MatmulProblem(MatmulDesc(src=src, weights=right, dst=dst), NO_ATTR)
        candidate = Candidate.of(self.product(product, self.isa))

        layouts = {name: weights, problem.y: y, problem.x: self.plain(problem.x, last, F32)}
        if not problem.is_weights_gradient:
            layouts[problem.result] = self.plain(problem.result, last)
        strides = (pixels * depth, channel * k, tap * k, pixel)
        return UnfoldedConfig(layouts, candidate, matrices, roles, strides)

    def _as_matrix(self, name: str, rows: Dims, cols: Dims) -> MemoryDesc:
        given = self.problem.args[name]
        steps = step_along(given, rows), step_along(given, cols)
        if given.dtype is F32 and None not in steps and 1 in steps:
            return given
        return self.dense(name, rows + cols, F32)

    def cycles(self, config: UnfoldedConfig) -> float:
        # Far-apart values compete for the cache.
        moves = (2.5 if config.strides[-1] < 256 else 6) * config.matrices["windows"].size
        if not self.problem.is_weights_gradient:
            moves += unpacked_cycles(self.problem.args["weights"])
        return config.product.cycles() + moves + self.problem.args[self.problem.x].size + 4000

    def plan(self, config: UnfoldedConfig, program: Program) -> None:
        problem, tensors = self.problem, dict(program.tensors)
        for name in config.matrices.keys() & {"windows", "sums"}:
            tensors[name] = program.book_tensor(name, config.matrices[name])
        windows, image = tensors["windows"], tensors[problem.x]
        if problem.direction is not Direction.ADJOINT:
            if any(w.is_padded for w in problem.windows):
                add_zeros(program, windows.at, windows.desc.nbytes)
            self._add_moves(config, program, "unfold", image, windows)
        factors = [Tensor(tensors[role].at, config.matrices[role]) for role in config.roles]
        program.include(config.product, dict(zip(("src", "weights", "dst"), factors, strict=True)))
        if problem.is_weights_gradient:
            if "diff_bias" in tensors:
                add_bias_gradient(program, tensors["diff_dst"], tensors["diff_bias"])
            return
        result = tensors[problem.result].desc
        if problem.direction is Direction.ADJOINT:
            sums = program.book_tensor("sums", dense(result.dims, F32, axis_order(result)))
            add_zeros(program, sums.at, sums.desc.nbytes)
            self._add_moves(config, program, "fold", sums, windows)
        else:
            sums = Tensor(tensors["sums"].at, dense(result.dims, F32, problem.channels_last))
        product_epilogue(problem, program).add_map(program, sums)

    def _add_moves(
        self, config: UnfoldedConfig, program: Program, kernel: str, image: Tensor, windows: Tensor
    ) -> None:
        problem, (d, h, w) = self.problem, self.problem.windows
        width = even_block(w.input, 64 * max(64, min(w.stride, 1024)))
        height = even_block(h.input, max(1, 4096 // width))
        channels = even_block(problem.x_channels, max(1, min(128, 4096 // (width * height))))
        names = ("group_stride", "channel_stride", "tap_stride", "pixel_stride")
        params = {
            "image": Image.of(image, problem.windows, problem.groups).struct(),
            "columns": windows.at,
            "groups": problem.groups,
            "block_channels": channels,
            "block_height": height,
            "block_width": width,
            **dict(zip(names, config.strides, strict=True)),
        }
        items = problem.images * problem.groups * ceil_div(problem.x_channels, channels)
        items *= d.input * ceil_div(h.input, height) * ceil_div(w.input, width)
        program.add_job(kernel, params, items=items, cycles=2 * windows.desc.size)


class UnfoldedGemm(Unfolded):
    """Through the register tile."""

    name = "unfolded_gemm"
    product = PlainGemm


class UnfoldedGemv(Unfolded):
    """For a product of a few rows."""

    name = "unfolded_gemv"
    product = Gemv


def _steps(desc: MemoryDesc, rows: Dims, cols: Dims) -> tuple[int, int]:
    return step_along(desc, rows) or 0, step_along(desc, cols) or 0
