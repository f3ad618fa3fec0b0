"""Convolution with vectors along the width, for channels first or for few output channels."""

from math import gcd, prod
from typing import NamedTuple

from primdnn.cdefs import ffi, lib
from primdnn.engine.dispatch.implementation import Config
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div, round_up
from primdnn.primitives.common.product.blocking import even_block, unpacked_cycles
from primdnn.primitives.common.product.image import Image
from primdnn.primitives.common.window import NO_AXIS, Window, as_5d, without_unit_axes
from primdnn.primitives.convolution.base import ActivationImplementation
from primdnn.primitives.convolution.phases import Phase

# About how many outputs of one filter make an item, and the most products summed in one go.
ITEM_OUTPUTS, BLOCK_TERMS = 1024, 512
# The floats that an item's inputs should take, and the most that those of one channel may.
PATCH_FLOATS, MAX_PATCH_FLOATS = 1 << 15, 1 << 18
MAX_TAPS = 1024


class Patch(NamedTuple):
    """An item's outputs, and the copy of their inputs, as `struct planar_params` describes it."""

    height: int
    width: int
    parts: tuple[int, int]
    lines: int
    pitch: int
    channel_floats: int

    @classmethod
    def of(cls, windows: tuple[Window, ...], vlen: int) -> "Patch":
        """It depends on the windows alone, so the order of a sum never varies."""
        d, h, w = windows
        above, beside = (h.extent - 1) // h.stride, (w.extent - 1) // w.stride
        parts = _parts(h), _parts(w)
        width = even_block(w.output, ITEM_OUTPUTS if h.output == 1 else 256, vlen)
        pitch = round_up(width + beside, vlen if width >= 8 * vlen else 1)
        height = even_block(h.output, max(ITEM_OUTPUTS // pitch, 4 * above, 1))
        floats = d.kernel * parts[0] * parts[1] * (height + above) * pitch
        return cls(height, width, parts, height + above, pitch, floats)

    @property
    def length(self) -> int:
        """The outputs that are computed, with those between the lines."""
        return (self.height - 1) * self.pitch + self.width

    def count(self, windows: tuple[Window, ...]) -> int:
        """How many cover an image."""
        d, h, w = windows
        return d.output * ceil_div(h.output, self.height) * ceil_div(w.output, self.width)


def _parts(w: Window) -> int:
    return min(w.kernel, w.stride // gcd(w.stride, w.dilation))


class Planar(ActivationImplementation[Config]):
    """Multiplies a run of a line by one weight at a time, so the weights are read as they lie."""

    name = "planar"

    def accept(self) -> Config:
        problem, vlen = self.problem, self.isa.vlen
        self.require_activation()
        self.require(not problem.is_integer, "needs floats")
        source, result = problem.args[problem.source], problem.args[problem.result]
        is_thin = result.dims[1] < vlen
        self.require(is_thin or not source.is_any, "leaves `any` to channels last")
        self.require_phases()
        self.require(problem.taps <= MAX_TAPS, f"needs at most {MAX_TAPS} taps")
        self.require(source.size and result.size, "needs tensors that are not empty")
        for phase in problem.phases.phases:
            floats = Patch.of(self._windows(phase), vlen).channel_floats
            self.require(floats <= MAX_PATCH_FLOATS, "needs a window that spans less")
        order = (*self._row_axes(), self._col_axis())
        return Config(
            {
                "weights": self.plain("weights", None, F32),
                problem.source: self.contiguous(problem.source, order, F32),
                problem.result: self.contiguous(problem.result, order),
            }
        )

    def _col_axis(self) -> int:
        return self.problem.rank - 1 - self.problem.unit_axes

    def _row_axes(self) -> list[int]:
        return [axis for axis in range(self.problem.rank) if axis != self._col_axis()]

    def _windows(self, phase: Phase) -> tuple[Window, ...]:
        """A phase that no tap reaches has none in depth."""
        windows = without_unit_axes(phase.windows, self.problem.unit_axes, NO_AXIS)
        if phase.kernel is None:
            return tuple(
                [Window(w.input, w.output, min(axis, 1)) for axis, w in enumerate(windows)]
            )
        return windows

    def _phase_cycles(self, phase: Phase) -> float:
        problem, vlen, windows = self.problem, self.isa.vlen, self._windows(phase)
        patch, filters = Patch.of(windows, vlen), problem.result_channels
        per_tap = {1: 1.0, 2: 0.7}.get(filters, 0.62)
        vectors = round_up(ceil_div(patch.length, vlen), {1: 8, 2: 4}.get(filters, 3))
        taps, stride = prod([w.kernel for w in windows]), windows[2].stride
        loading = patch.channel_floats * ((1.5 / vlen if stride == 1 else 1.2) + 14 / patch.pitch)
        channel = loading + 30 + taps * (3 + filters * (vectors * per_tap + 2))
        storing = patch.height * (12 + patch.width * (4 / vlen if phase.step[2] == 1 else 2))
        each = 200 + problem.source_channels * channel + filters * (100 + storing)
        return problem.images * problem.groups * patch.count(windows) * each

    def cycles(self, config: Config) -> float:
        cycles = sum(map(self._phase_cycles, self.problem.phases.phases))
        cycles += unpacked_cycles(self.problem.args["weights"])
        return self.with_weights(cycles, config)

    def plan(self, config: Config, program: Program) -> None:
        problem, vlen, weights = self.problem, self.isa.vlen, program.tensors["weights"]
        filters, strides = problem.result_channels, [4 * s for s in as_5d(weights.strides)]
        by_group, by_channel, by_filter = (
            strides[axis] * step for ((_, axis, step),) in self.channel_steps()
        )
        for phase, epilogue in self.phase_epilogues(program):
            windows, kernel = self._windows(phase), problem.phases.kernels[phase.kernel or 0]
            patch, taps = Patch.of(windows, vlen), max(1, prod([w.kernel for w in windows]))
            src = Image.of(program.tensors[problem.source], phase.windows, problem.groups)
            src = src.without_unit_axes(problem.unit_axes)._replace(windows=windows)
            pairs = list(zip(kernel, strides[2:], strict=True))
            steps = without_unit_axes([t.step * s for t, s in pairs], problem.unit_axes, 0)
            most = min(BLOCK_TERMS // taps, PATCH_FLOATS // (patch.channel_floats + 1))
            channels = even_block(src.channels, max(1, most))
            patches = src.images * problem.groups * patch.count(windows)
            most = min(PATCH_FLOATS // patch.length, filters * patches // (2 * program.threads))
            block_filters = even_block(filters, round_up(max(1, most), 4), 4)
            slack = lib.PLANAR_VECTORS * vlen
            sums_stride = round_up(patch.length + slack, vlen)
            floats = max(channels * patch.channel_floats, patch.height * (patch.width + vlen))
            tap_bytes = 2 * ffi.sizeof("int64_t") * channels * taps
            params = {
                "src": src.struct(),
                "weights": weights.at.plus(sum([t.first * s for t, s in pairs])),
                "groups": problem.groups,
                "filters": filters,
                "weight_strides": (by_group, by_filter, by_channel, *steps),
                "block_filters": block_filters,
                "block_channels": channels,
                "block_height": patch.height,
                "block_width": patch.width,
                "parts": patch.parts,
                "lines": patch.lines,
                "pitch": patch.pitch,
                "sums_stride": sums_stride,
                "patch": program.book("patch", floats + slack, F32, per_thread=True),
                "taps": program.book("taps", tap_bytes, per_thread=True),
                "sums": program.book("sums", block_filters * sums_stride, F32, per_thread=True),
                "epilogue": epilogue.struct(program, self._row_axes(), self._col_axis()),
            }
            items = patches * ceil_div(filters, block_filters)
            program.add_job("planar", params, items=items, cycles=self._phase_cycles(phase))
