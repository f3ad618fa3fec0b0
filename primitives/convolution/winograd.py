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
from primdnn.primitives.common.product.epilogue import product_epilogue
from primdnn.primitives.common.product.image import Image
from primdnn.primitives.common.product.panels import packing_isa
from primdnn.primitives.common.window import Window, as_5d
from primdnn.primitives.convolution.points import PointProducts, Products
from primdnn.primitives.convolution.problem import Direction

FORMAT, VERSION = "winograd", 1


def tiles_along(w: Window, m: int) -> int:
    """How many tiles cover an axis, if each has m outputs that lie a dilation apart."""
    whole, rest = divmod(w.output, m * w.dilation)
    return whole * w.dilation + min(rest, w.dilation)


@dataclass(frozen=True)
class WinogradConfig(Config):
    """`depth` is the words of one depth tap, and `points` those of a transformed tile."""

    depth: int
    points: int


class Winograd(PointProducts[WinogradConfig]):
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

    def _products(self, config: WinogradConfig) -> Products:
        problem, (d, h, w) = self.problem, self.problem.phases.phases[0].windows
        wide, cols = tiles_along(w, self.m), problem.result_channels
        rows = problem.images * d.output * tiles_along(h, self.m) * wide
        return Products(config.points, rows, cols, config.depth, d.kernel, wide * h.dilation)

    def cycles(self, config: WinogradConfig) -> float:
        shape, vlen = self._products(config), self.isa.vlen
        vectors = shape.taps * ceil_div(shape.depth, vlen) + ceil_div(shape.cols, vlen)
        transforms = shape.rows * (150 + vectors * shape.points * 5)
        return self.with_weights(1.08 * self.product_cycles(shape), config) + transforms + 3000

    def plan(self, config: WinogradConfig, program: Program) -> None:
        problem = self.problem
        src = Image.of(program.tensors[problem.source], problem.phases.phases[0].windows)
        self.check_zero_point(program)
        params = {
            "form": lib.WINOGRAD_SQUARE,
            "src": src.struct(),
            "weights": program.ref("weights"),
            "m": self.m,
            "tiles_high": tiles_along(src.windows[1], self.m),
            "tiles_wide": tiles_along(src.windows[2], self.m),
            "output": self.output(program, product_epilogue(problem, program)),
        }
        self.add_products(program, self._products(config), params)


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
    params: dict[str, Any] = weights_params(plain, m, is_adjoint) | {"dst": dst.at}
    isa, cycles = packing_isa(program, vlen, tile_cols), dst.desc.nbytes / 4
    items = ceil_div(params["cols"], vlen)
    program.add_job("winograd_weights", params, items=items, cycles=cycles, isa=isa)


FORMATS[FORMAT] = PackedFormat(VERSION, _pack)
