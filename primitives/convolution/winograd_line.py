"""Winograd's minimal filtering along one axis, for any kernel, dilation or stride."""

from dataclasses import dataclass
from functools import cache
from itertools import chain, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Config
from primdnn.engine.jobs.packing import FORMATS, PackedFormat
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div, round_up
from primdnn.engine.tensor.memory_desc import Packing, packed
from primdnn.primitives.common.product.image import Image
from primdnn.primitives.common.product.panels import packing_isa
from primdnn.primitives.common.window import Window, as_5d
from primdnn.primitives.convolution.phases import Phase, Taps
from primdnn.primitives.convolution.points import PointProducts, Products
from primdnn.primitives.convolution.problem import Direction
from primdnn.primitives.convolution.winograd import tiles_along

FORMAT, VERSION = "winograd_line", 1
# The polynomials are evaluated at 0, at plus and minus each of these, and at infinity. They were
# chosen for the least error.
ROOTS = {6: (0.5**0.5, 2**0.5), 8: (0.5, 1, 2), 10: (0.45, 0.8, 1.25, 1 / 0.45)}
MAX_TAPS = 4096
# A model keeps the transformed weights beside the plain ones, so they must be worth their room.
CYCLES_PER_BYTE = 0.25
# The offset of a tap that counts as zero.
NO_TERM = -(1 << 63)


class Cut(NamedTuple):
    """A line of taps, as runs of `taps` that lie a stride apart. Zeros fill out the short runs.

    There are `chunks` runs for each phase of the stride. It does not depend on the image's size, so
    one pack serves all.
    """

    taps: int
    chunks: int

    @classmethod
    def of(cls, kernel: int, stride: int) -> "Cut":
        """The fewest runs, all of one length."""
        longest = ceil_div(kernel, stride)
        chunks = ceil_div(longest, lib.WINOGRAD_TERMS)
        return cls(ceil_div(longest, chunks), chunks)

    @property
    def points(self) -> int:
        """The multiplications of one run, which give 4 or 5 outputs."""
        return self.taps // 2 * 2 + 4

    @property
    def outputs(self) -> int:
        """Those of one tile."""
        return self.points - self.taps + 1


@dataclass(frozen=True)
class LineConfig(Config):
    """`axis` indexes the windows. `sizes` has the packed bytes of each of the phases' kernels."""

    axis: int
    sizes: list[int]


class WinogradLine(PointProducts[LineConfig]):
    """F(m, r): m + r - 1 multiplications for m outputs of a line, where direct takes m r.

    The taps of the other axes join the sum, and so do the phases of a stride.
    """

    name = "winograd_1d"

    def accept(self) -> LineConfig:
        problem, isa = self.problem, self.isa
        self.require_activation(is_winograd=True)
        self.require(problem.groups == 1, "needs one group")
        self.require(not problem.is_integer, "needs floats")
        _, h, w = problem.windows
        axis = 2 if w.kernel > w.stride or h.kernel <= h.stride else 1
        along = problem.windows[axis]
        self.require(along.kernel > along.stride, "needs more taps than the stride")
        self.require(problem.taps <= MAX_TAPS, f"needs at most {MAX_TAPS} taps")
        self.require(problem.source_channels > 0, "needs channels to sum over")
        # With fewer filters, the transforms cost more than they save.
        cols = problem.result_channels
        if any(each.stride > 1 for each in problem.windows):
            self.require(cols >= 32, "needs strides of 1, or 32 channels in the result")
        self.require(
            cols >= 16 or problem.algorithm == "winograd", "needs 16 channels in the result"
        )
        self.require(1 in (along.stride, along.dilation), "needs a stride or a dilation of 1")
        self.require_phases()
        kernels, phases = problem.phases
        is_reached = all(phase.kernel is not None for phase in phases)
        is_long = all(kernel[axis].size > 1 for kernel in kernels)
        self.require(is_reached and is_long, "needs two taps in each phase of the stride")

        is_adjoint = problem.direction is Direction.ADJOINT
        stride, sizes = 1 if is_adjoint else along.stride, []
        for kernel in kernels:
            cut = Cut.of(kernel[axis].size, stride)
            runs = kernel[0].size * kernel[3 - axis].size * cut.chunks * stride
            sizes.append(4 * cut.points * runs * problem.source_channels * round_up(cols, isa.vlen))
        taps = [tuple(map(tuple, kernel)) for kernel in kernels]
        key = (isa.vlen, isa.tile_cols, is_adjoint, axis, stride, *taps)
        layouts = {
            "weights": packed(problem.args["weights"], Packing(FORMAT, VERSION, key, sum(sizes))),
            problem.source: self.contiguous(problem.source, problem.channels_last, F32),
            problem.result: self.contiguous(problem.result, problem.channels_last),
        }
        return LineConfig(layouts, axis, sizes)

    def _products(self, axis: int, phase: Phase) -> tuple[Cut, list[int], Products]:
        """Also gives the tiles along each axis."""
        problem, windows = self.problem, phase.windows
        along = windows[axis]
        cut, tiles = Cut.of(along.kernel, along.stride), [w.output for w in windows]
        tiles[axis] = tiles_along(along, cut.outputs)
        runs = windows[0].kernel * windows[3 - axis].kernel * cut.chunks * along.stride
        rows, depth = problem.images * prod(tiles), runs * problem.source_channels
        band = tiles[2] * along.dilation if axis == 1 else 0
        return cut, tiles, Products(cut.points, rows, problem.result_channels, depth, 1, band)

    def cycles(self, config: LineConfig) -> float:
        vlen, products, transforms = self.isa.vlen, 0.0, 0.0
        for phase in self.problem.phases.phases:
            *_, shape = self._products(config.axis, phase)
            channels = self.problem.source_channels * phase.windows[config.axis].stride
            runs = shape.depth // channels
            vectors = runs * ceil_div(channels, vlen) + ceil_div(shape.cols, vlen)
            products += self.product_cycles(shape)
            transforms += 3000 + shape.rows * (40 + 15 * runs + 4 * vectors * shape.points)
        room = CYCLES_PER_BYTE * sum(config.sizes)
        return self.with_weights(1.15 * products, config) + transforms + room

    def plan(self, config: LineConfig, program: Program) -> None:
        problem, vlen = self.problem, self.isa.vlen
        for phase, weights, output in self.phase_jobs(program, config.sizes):
            cut, tiles, shape = self._products(config.axis, phase)
            windows = [_without_unread_end(w) for w in phase.windows]
            params = {
                "form": lib.WINOGRAD_LINE,
                "src": Image.of(program.tensors[problem.source], windows).struct(),
                "weights": weights,
                "m": cut.outputs,
                "tiles_high": tiles[1],
                "tiles_wide": tiles[2],
                "line": (config.axis, cut.chunks, *_tables(cut.points)),
                "output": output,
            }
            self.add_products(program, shape, params, spare=-problem.source_channels % vlen)


def _without_unread_end(w: Window) -> Window:
    """A tile may reach past the last window, and what lies there must not affect its outputs."""
    end = (w.output - 1) * w.stride + w.extent - w.before
    return w._replace(input=max(0, min(w.input, end)))


def _monic(roots: list[float]) -> Any:
    """The polynomial's coefficients from degree 0 on, less the last."""
    return np.poly(roots)[:0:-1].tolist()


@cache
def _tables(points: int) -> tuple[Any, ...]:
    """Those of `struct winograd_line`."""
    squares = [root**2 for root in ROOTS[points]]
    quotients = [_monic([each for each in squares if each != own]) for own in squares]
    powers = [[root**j for j in range(lib.WINOGRAD_OUTPUTS)] for root in ROOTS[points]]
    return _monic(squares), quotients, powers


def _factors(cut: Cut) -> list[list[float]]:
    """What each tap adds to each point. They take on the denominators of the interpolation."""
    points = [0, *[sign * root for root in ROOTS[cut.points] for sign in (1, -1)]]
    rows = [
        [own**tap / prod([own - each for each in points if each != own]) for tap in range(cut.taps)]
        for own in points
    ]
    return [*rows, [0.0] * (cut.taps - 1) + [1.0]]


def _offsets(
    kernel: list[Taps], strides: tuple[int, ...], axis: int, stride: int
) -> list[list[int]]:
    """Where the taps of each run lie, in the order in which the kernel transforms the runs."""
    places = [
        [(taps.first + i * taps.step) * step for i in range(taps.size)]
        for taps, step in zip(kernel, strides, strict=True)
    ]
    cut, line = Cut.of(kernel[axis].size, stride), places[axis]
    runs = [
        line[chunk * cut.taps * stride + phase :: stride][: cut.taps]
        for chunk, phase in product(range(cut.chunks), range(stride))
    ]
    return [
        [z + y + x for x in run] + [NO_TERM] * (cut.taps - len(run))
        for z, y, run in product(places[0], places[3 - axis], runs)
    ]


def _pack(program: Program, plain: Tensor, dst: Tensor) -> None:
    assert dst.desc.packing is not None
    vlen, tile_cols, is_adjoint, axis, stride, *kernels = dst.desc.packing.params
    order = slice(1, None, -1) if is_adjoint else slice(2)
    (cols, channels), (by_col, by_channel), at = plain.dims[order], plain.strides[order], dst.at
    isa = packing_isa(program, vlen, tile_cols)
    for each in kernels:
        kernel = [Taps(*taps) for taps in each]
        offsets = _offsets(kernel, as_5d(plain.strides)[2:], axis, stride)
        cut = Cut.of(kernel[axis].size, stride)
        params = {
            "src": plain.at,
            "dst": at,
            "type": plain.dtype.code,
            "cols": cols,
            "channels": channels,
            "col_stride": by_col,
            "channel_stride": by_channel,
            "points": cut.points,
            "runs": len(offsets),
            "terms": cut.taps,
            "offsets": program.table("int64_t", [*chain(*offsets)]),
            "factors": program.table("float", [*chain(*_factors(cut))]),
        }
        floats = cut.points * len(offsets) * channels * round_up(cols, vlen)
        items = ceil_div(cols, vlen)
        program.add_job("winograd_line_weights", params, items=items, cycles=floats, isa=isa)
        at = at.plus(4 * floats)


FORMATS[FORMAT] = PackedFormat(VERSION, _pack)
