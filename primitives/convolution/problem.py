"""Every direction of convolution and deconvolution, as one of three computations."""

from enum import IntEnum
from functools import cached_property
from math import prod

from primdnn.cdefs import lib
from primdnn.engine.describe.attr import Attr
from primdnn.engine.enums import PropKind
from primdnn.engine.tensor.memory_desc import MemoryDesc, channels_last
from primdnn.primitives.common.product.problem import ProductProblem
from primdnn.primitives.common.window import Window, as_3d
from primdnn.primitives.convolution.phases import Phases, adjoint_phases, forward_phases

MAX_OVERLAP = 4096


class Direction(IntEnum):
    """With y the convolution of x with the weights, what is computed from the other two."""

    FORWARD = lib.CONVOLUTION_FORWARD
    ADJOINT = lib.CONVOLUTION_ADJOINT
    WEIGHTS = lib.CONVOLUTION_WEIGHTS


class ConvolutionProblem(ProductProblem):
    """A deconvolution is the adjoint of a convolution with the same weights, so x and y swap.

    `x` and `y` name those arguments. `x_channels` and `y_channels` are per group.
    """

    channel_axis = 1

    def __init__(
        self,
        attr: Attr,
        prop_kind: PropKind,
        tensors: tuple[MemoryDesc, MemoryDesc, MemoryDesc | None, MemoryDesc],
        windows: tuple[Window, ...],
        groups: int,
        algorithm: str,
        *,
        transposed: bool,
    ) -> None:
        super().__init__(attr, prop_kind, *tensors)
        weights = tensors[1].dims
        self.rank = len(weights)
        self.windows = as_3d(windows)
        # With no channels at all, any number of groups is the same.
        self.groups = groups if weights[0] or weights[1] else 1
        self.algorithm = algorithm
        self.transposed = transposed
        self.images = tensors[0].dims[0]
        self.x_channels, self.y_channels = weights[1], weights[0] // groups
        self.taps = prod(weights[2:])
        self.channels_last = channels_last(self.rank)

        if self.is_weights_gradient:
            self.direction = Direction.WEIGHTS
            self.x, self.y = ("diff_dst", "src") if transposed else ("src", "diff_dst")
        elif prop_kind.is_forward != transposed:
            self.direction, self.x, self.y = Direction.FORWARD, self.source, self.result
        else:
            self.direction, self.x, self.y = Direction.ADJOINT, self.result, self.source

        is_adjoint = self.direction is Direction.ADJOINT
        # The most that there are, whatever the size of the image.
        self.phase_count = prod([w.stride for w in self.windows]) if is_adjoint else 1
        # The channels of a group that are summed over, and that are produced.
        self.source_channels = self.y_channels if is_adjoint else self.x_channels
        self.result_channels = self.x_channels if is_adjoint else self.y_channels
        self.result_groups = self.groups if is_adjoint else 1
        if self.quantization or self.is_integer:
            by_channel = {0: 1}
            if is_adjoint:
                by_channel = {0: 1, 1: 1} if self.y_channels == 1 else {1: 1}
            self.result_axes = {
                self.source: {0: 0},
                f"{self.source}_zero_point": {},
                "weights": by_channel,
                "weights_zero_point": by_channel,
            }
            self.check_quantization(self.taps * self.source_channels)

    @property
    def has_long_overlap(self) -> bool:
        """Whether so many windows read one input that its adjoint cannot add them one by one."""
        reach = [w.overlap for w in self.windows]
        return prod(reach) > MAX_OVERLAP

    @cached_property
    def unit_axes(self) -> int:
        """How many of the last spatial axes have one pixel and one tap. The first never counts."""
        count = 0
        for w in self.windows[: 5 - self.rank : -1]:
            if not (w.input == w.output == w.kernel == 1 and w.before == 0):
                break
            count += 1
        return count

    @cached_property
    def phases(self) -> Phases:
        """The result as plain forward convolutions of the source."""
        split = adjoint_phases if self.direction is Direction.ADJOINT else forward_phases
        return split(self.windows)
