"""`PoolingDesc` and `AdaptivePoolingDesc`, and their problem."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from math import prod
from typing import Any

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_prop_kind, parse_tensor
from primdnn.engine.describe.problem import Problem, output_desc
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import InvalidArgumentsError, UnimplementedError, invalid
from primdnn.engine.tensor.data_type import S32, U8
from primdnn.engine.tensor.memory_desc import MemoryDesc, channels_last, dense
from primdnn.primitives.common.gradients import check_data_gradient
from primdnn.primitives.common.window import (
    MAX_WINDOW_VALUE,
    Padding,
    PerAxis,
    Window,
    parse_padding,
    per_axis,
    sliding_windows,
    spatial_dims,
)

ALGORITHMS = ("max", "avg_include_padding", "avg_exclude_padding")


def _parse_sizes(name: str, value: Any) -> int | tuple[int | None, ...]:
    if parse.is_sequence(value):
        return parse.tuple_of(parse.optional(parse.integer))(name, value)
    return parse.integer(name, value)


# The most gradients that a kernel adds to one input, one by one.
MAX_OVERLAP = 2048


@dataclass(frozen=True, kw_only=True)
class PoolingDesc(Descriptor):
    """Max or average pooling over 1 to 3 spatial axes. `strides=None` means the kernel.

    The overhang of `ceil_mode` never counts in an average. A window that holds only padding gives
    -inf or the least integer for `max`, and real zero for an average. NaN propagates. The gradient
    of `max` goes to the first largest element. `padding="same"` is as for convolution.
    """

    kind = "pooling"
    parsers = {
        "prop_kind": parse_prop_kind,
        "algorithm": parse.one_of(ALGORITHMS),
        "src": parse_tensor,
        "kernel": parse.integer_or_integers,
        "strides": parse.optional(parse.integer_or_integers),
        "padding": parse_padding,
        "dilation": parse.integer_or_integers,
        "ceil_mode": parse.flag,
    }

    prop_kind: PropKind | str = PropKind.FORWARD_INFERENCE
    algorithm: str
    src: MemoryDesc
    kernel: PerAxis
    strides: PerAxis | None = None
    padding: Padding = 0
    dilation: PerAxis = 1
    ceil_mode: bool = False

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        windows = sliding_windows(
            spatial_dims("src", self.src),
            self.kernel,
            self.kernel if self.strides is None else self.strides,
            self.dilation,
            self.padding,
            ceil_mode=self.ceil_mode,
        )
        return PoolingProblem(self, attr, hint, self.algorithm, windows)


@dataclass(frozen=True, kw_only=True)
class AdaptivePoolingDesc(Descriptor):
    """Average pooling to a given size, over 1 to 3 spatial axes, with PyTorch's uneven windows.

    On an axis of n inputs and m outputs, output i is the mean of the inputs from `floor(i * n / m)`
    up to, but not including, `ceil((i + 1) * n / m)`. None in `output_size` keeps that axis.
    """

    kind = "adaptive_pooling"
    parsers = {"prop_kind": parse_prop_kind, "src": parse_tensor, "output_size": _parse_sizes}

    prop_kind: PropKind | str = PropKind.FORWARD_INFERENCE
    src: MemoryDesc
    output_size: int | Sequence[int | None]

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        inputs, given = spatial_dims("src", self.src), self.output_size
        if min(inputs) < 1 or max(inputs) > MAX_WINDOW_VALUE:
            raise invalid("src", self.src, f"each spatial size must be 1 to {MAX_WINDOW_VALUE}")
        sizes: PerAxis = (
            given
            if isinstance(given, int)
            else [kept if size is None else size for size, kept in zip(given, cycle(inputs))]
        )
        pairs = list(zip(inputs, per_axis("output_size", sizes, len(inputs), 0), strict=True))
        is_even = all(m and n % m == 0 for n, m in pairs)
        windows = [
            Window(n, m, n // m, n // m) if is_even else Window(n, m, n + 1) for n, m in pairs
        ]
        average = "avg_exclude_padding"
        return PoolingProblem(self, attr, hint, average, tuple(windows), is_adaptive=not is_even)


class PoolingProblem(Problem):
    """`src` and `dst` name the larger tensor and the pooled one, which may be gradients.

    With `is_adaptive`, the windows are uneven, and only their `input` and `output` count.
    `window_sizes` are the most inputs that a window reads on each axis.
    """

    def __init__(
        self,
        desc: PoolingDesc | AdaptivePoolingDesc,
        attr: Attr,
        hint: Problem | None,
        algorithm: str,
        windows: tuple[Window, ...],
        *,
        is_adaptive: bool = False,
    ) -> None:
        prop_kind, src = PropKind(desc.prop_kind), desc.src
        self.algorithm, self.windows, self.is_adaptive = algorithm, windows, is_adaptive
        self.is_forward = prop_kind.is_forward
        kernels = [w.input // (w.output or 1) + 2 if is_adaptive else w.kernel for w in windows]
        self.taps = prod(kernels)
        self.window_sizes = tuple(map(min, kernels, [w.input for w in windows]))
        dims = (*src.dims[:2], *(w.output for w in self.windows))
        dst = output_desc("dst", desc.dst, dims, src.dtype)

        workspace = None
        if algorithm == "max" and prop_kind is not PropKind.FORWARD_INFERENCE:
            if self.taps >= 1 << 31:
                raise UnimplementedError(f"kernel has {self.taps} taps, too many for a workspace")
            # One layout whatever the implementation, so that any two passes can share it.
            workspace = dense(dims, U8 if self.taps <= 255 else S32, channels_last(len(dims)))

        if self.is_forward:
            self.src, self.dst = "src", "dst"
            outputs = {"dst": dst, "workspace": workspace}
            super().__init__(attr, {"src": src}, outputs, post_ops=True, quantized=("src", "dst"))
            return
        check_data_gradient("pooling", prop_kind, src, dst)
        if (
            workspace
            and isinstance(hint, PoolingProblem)
            and (hint.args.get("workspace"), hint.windows) != (workspace, self.windows)
        ):
            raise InvalidArgumentsError(
                "hint has no workspace for this problem: it must be the same max pooling, "
                "with prop_kind forward_training"
            )
        self.src, self.dst = "diff_src", "diff_dst"
        super().__init__(attr, {"diff_dst": dst, "workspace": workspace}, {"diff_src": src})

    def overlaps(self) -> list[int]:
        """On each axis, the most averages that share one input. Maxima do not count."""
        if self.algorithm == "max":
            return [1]
        if self.is_adaptive:
            return [w.output // w.input + 2 for w in self.windows]
        return [w.overlap for w in self.windows]
