"""Writes a convolution, or its adjoint, as plain forward convolutions of the source.

The adjoint of stride S has S phases on an axis. The results S apart that make up a phase are all
reached by the same taps, so they are a convolution of stride 1 with those taps reversed.
"""

from collections.abc import Sequence
from itertools import product
from math import gcd
from typing import NamedTuple

from primdnn.engine.tensor.layout import ceil_div
from primdnn.primitives.common.window import Window


class Taps(NamedTuple):
    """Some of a kernel's taps on one axis."""

    first: int
    size: int
    step: int


class Phase(NamedTuple):
    """The results from `first` on, `step` apart. `kernel` indexes the kernels, or is None."""

    windows: tuple[Window, ...]
    first: tuple[int, ...]
    step: tuple[int, ...]
    kernel: int | None


class Phases(NamedTuple):
    """`kernels` depend on neither the image's size nor its padding, so one pack serves all."""

    kernels: list[tuple[Taps, ...]]
    phases: list[Phase]


def forward_phases(windows: Sequence[Window]) -> Phases:
    """One phase, with the whole kernel."""
    kernel = tuple([Taps(0, w.kernel, 1) for w in windows])
    return Phases([kernel], [Phase(tuple(windows), (0, 0, 0), (1, 1, 1), 0)])


def adjoint_phases(windows: Sequence[Window]) -> Phases:
    """Up to the product of the strides."""
    taps = [_tap_classes(w) for w in windows]
    kernels = list(product(*taps))
    steps = tuple([w.stride for w in windows])
    phases = []
    for axes in product(*map(_axis_phases, windows, taps)):
        firsts, used, phase_windows = zip(*axes, strict=True)
        phases.append(
            Phase(phase_windows, firsts, steps, None if None in used else kernels.index(used))
        )
    return Phases(kernels, phases)


def _tap_classes(w: Window) -> list[Taps]:
    step = w.stride // gcd(w.stride, w.dilation)
    sizes = [ceil_div(w.kernel - first, step) for first in range(min(step, w.kernel))]
    return [Taps(first + (size - 1) * step, size, -step) for first, size in enumerate(sizes)]


def _axis_phases(w: Window, classes: list[Taps]) -> list[tuple[int, Taps | None, Window]]:
    phases: list[tuple[int, Taps | None, Window]] = []
    for first in range(min(w.stride, w.input)):
        outputs = ceil_div(w.input - first, w.stride)
        phases.append((first, None, Window(w.output, outputs, 0)))
        for taps in classes:
            before, misses = divmod(taps.first * w.dilation - first - w.before, w.stride)
            if not misses:
                dilation = w.dilation // gcd(w.stride, w.dilation)
                phases[-1] = (
                    first,
                    taps,
                    Window(w.output, outputs, taps.size, 1, dilation, before),
                )
    return phases
