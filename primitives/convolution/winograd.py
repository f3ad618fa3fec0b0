"""Winograd's minimal filtering, for 3 x 3 taps on the last two axes."""

from dataclasses import dataclass
from typing import Any, ClassVar

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Config
from primdnn.engine.jobs.packing import FORMATS, PackedFormat
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import F32, S8
from primdnn.engine.tensor.layout import ceil_div, round_up
from primdnn.engine.tensor.memory_desc import Packing, packed
from primdnn.primitives.common.product.blocking import (
    Blocking,
    even_block,
    tile_cycles,
    with_weights,
)
from primdnn.primitives.common.product.epilogue import product_epilogue
from primdnn.primitives.common.product.image import Image
from primdnn.primitives.common.product.panels import packing_isa
from primdnn.primitives.common.window import Window, as_5d
from primdnn.primitives.convolution.base import ActivationImplementation
from primdnn.primitives.convolution.problem import Direction

FORMAT, VERSION = "winograd", 1
# The transforms amplify rounding errors, so sums are blocked more finely than elsewhere.
BLOCK_DEPTH = 256
# The register tiles in an item that transforms its own inputs, and in one that does not.
FUSED_TILES, SHARED_TILES = 4, 9


@dataclass(frozen=True)
class WinogradConfig(Config):
    """`depth` is the words of one depth tap, and `points` those of a transformed tile."""

    depth: int
    points: int


class Winograd(ActivationImplementation[WinogradConfig]):
    """F(m x m, 3 x 3): (m + 2)^2 multiplications for m^2 outputs, where direct takes 9 m^2.

    A dilated problem is one of dilation 1 on each phase of the image. Depth taps join the sum.
    On integers, widened to s16, it is exact.
    """

    m: ClassVar[int]

    def accept(self) -> WinogradConfig:
        problem, isa = self.problem, self.isa
        self.require_activation(is_winograd=True)
        d, h, w = problem.windows
        self.require(h.kernel == w.kernel == 3, "needs 3 x 3 taps on the last two axes")
        self.require(d.stride == h.stride == w.stride == 1, "needs strides of 1")
        self.require(problem.groups == 1, "needs one group")
        if problem.is_integer:
            self.require(isa.int8_source is not S8, "gains nothing over Arm's dot product of bytes")
            self.require(not problem.has_weights_zero_point, "needs weights with no zero point")
            terms = problem.taps * problem.source_channels
            self.require(4 * terms * 255 * 128 < 1 << 31, "needs a shorter sum to be exact")
        depth = ceil_div(problem.source_channels, 2 if problem.is_integer else 1)
        self.require(problem.source_channels > 0, "needs channels to sum over")
        points = (self.m + 2) ** 2
        cols = round_up(problem.result_channels, isa.vlen)
        nbytes = 4 * points * d.kernel * depth * cols
        key = (self.m, isa.vlen, isa.tile_cols, problem.direction is Direction.ADJOINT)
        layouts = {
            "weights": packed(problem.args["weights"], Packing(FORMAT, VERSION, key, nbytes)),
            problem.source: self.contiguous(
                problem.source, problem.channels_last, None if problem.is_integer else F32
            ),
            problem.result: self.contiguous(problem.result, problem.channels_last),
        }
        return WinogradConfig(layouts, depth, points)

    def _tiles(self, w: Window) -> int:
        whole, rest = divmod(w.output, self.m * w.dilation)
        return whole * w.dilation + min(rest, w.dilation)

    def _rows(self) -> int:
        d, h, w = self.problem.phases.phases[0].windows
        return self.problem.images * d.output * self._tiles(h) * self._tiles(w)

    def cycles(self, config: WinogradConfig) -> float:
        problem, isa, rows = self.problem, self.isa, self._rows()
        depth_taps = problem.windows[0].kernel
        channels, cols = config.depth, problem.result_channels
        products = config.points * tile_cycles(isa, rows, cols, channels, depth_taps)
        vectors = depth_taps * ceil_div(channels, isa.vlen) + ceil_div(cols, isa.vlen)
        transforms = rows * (150 + vectors * config.points * 5)
        return with_weights(1.08 * products, config.layouts["weights"].nbytes) + transforms + 3000

    def plan(self, config: WinogradConfig, program: Program) -> None:
        problem, isa, rows = self.problem, self.isa, self._rows()
        src = Image.of(program.tensors[problem.source], problem.phases.phases[0].windows)
        cols = problem.result_channels
        row_stride = src.windows[0].kernel * round_up(config.depth, isa.vlen)
        if row_stride % 256 == 0:
            row_stride += 16
        blocking, is_fused = self._blocking(rows, cols, program.threads)
        block_rows = blocking.block_rows(isa)
        # An odd number of cache lines spreads the points over the cache's sets.
        point_stride = (ceil_div((block_rows if is_fused else rows) * row_stride, 16) | 1) * 16
        pass_cols = min(blocking.block_cols, 4 * isa.vlen if problem.is_integer else isa.tile_cols)
        products = config.points * (block_rows * pass_cols + 32)
        lines = self.m * lib.LINE_PIXELS * pass_cols
        self.check_zero_point(program)
        input_rows = ceil_div(256, row_stride)
        params = {
            "src": src.struct(),
            "weights": program.ref("weights"),
            "m": self.m,
            "depth": config.depth,
            "tiles_high": self._tiles(src.windows[1]),
            "tiles_wide": self._tiles(src.windows[2]),
            "point_stride": point_stride,
            "row_stride": row_stride,
            "input_rows": input_rows,
            "block_depth": even_block(config.depth, BLOCK_DEPTH, 16),
            "pass_cols": pass_cols,
            "blocking": blocking,
            "inputs": program.book(
                "inputs", config.points * point_stride, F32, per_thread=is_fused
            ),
            "products": program.book("products", products, F32, per_thread=True),
            "lines": program.book("lines", lines, F32, per_thread=True),
            "output": self.output(program, product_epilogue(problem, program)),
        }
        if not is_fused:
            cycles = rows * row_stride * config.points / 2
            program.add_job(
                "winograd_inputs", params, items=ceil_div(rows, input_rows), cycles=cycles
            )
        kernel = "winograd_int8" if problem.is_integer else "winograd"
        program.add_job(kernel, params, items=blocking.items, cycles=self.cycles(config))

    def _blocking(self, rows: int, cols: int, threads: int) -> tuple[Blocking, bool]:
        """Also says whether each item transforms its own inputs, which then stay in its cache.

        That is faster, but gives fewer items. Neither way changes the order of any sum.
        """
        isa, tiles = self.isa, ceil_div(rows, self.isa.tile_rows)
        if (row_blocks := tiles // FUSED_TILES) >= max(8, 4 * threads):
            row_blocks -= row_blocks % threads
            return Blocking(rows, cols, row_blocks, round_up(cols, isa.tile_cols), False), True
        block_cols = 4 * isa.vlen if self.problem.is_integer else isa.tile_cols
        wanted = ceil_div(max(8, 2 * threads), ceil_div(cols, block_cols))
        row_blocks = max(
            ceil_div(tiles, SHARED_TILES), min(wanted, ceil_div(tiles, 1 if threads > 8 else 3))
        )
        return Blocking(rows, cols, row_blocks, block_cols, rows_fastest=cols > rows), False


class WinogradF43(Winograd):
    """A quarter of the multiplications, and four times the weights."""

    name = "winograd_f43"
    m = 4


class WinogradF23(Winograd):
    """Needs 4/9 of the multiplications. Its weights are smaller, which suits small images."""

    name = "winograd_f23"
    m = 2


def weights_params(plain: Tensor, m: int, is_adjoint: bool) -> dict[str, Any]:
    """C's `struct winograd_weights_params`, but for `dst`."""
    cols, channels, *kernel = as_5d(plain.dims, 1)
    strides, at = as_5d(plain.strides), plain.at
    if is_adjoint:
        last = sum([(size - 1) * stride for size, stride in zip(kernel, strides[2:], strict=True)])
        cols, channels, at = channels, cols, at.plus(last * plain.dtype.size)
        strides = (strides[1], strides[0], *[-stride for stride in strides[2:]])
    return {
        "src": at,
        "type": plain.dtype.code,
        "m": m,
        "cols": cols,
        "channels": channels,
        "depth_taps": kernel[0],
        "strides": strides,
    }


def _pack(program: Program, plain: Tensor, dst: Tensor) -> None:
    assert dst.desc.packing is not None
    m, vlen, tile_cols, is_adjoint = dst.desc.packing.params
    params = weights_params(plain, m, is_adjoint) | {"dst": dst.at}
    isa, cycles = packing_isa(program, vlen, tile_cols), dst.desc.nbytes / 4
    items = ceil_div(params["cols"], vlen)
    program.add_job("winograd_weights", params, items=items, cycles=cycles, isa=isa)


FORMATS[FORMAT] = PackedFormat(VERSION, _pack)
