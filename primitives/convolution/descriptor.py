"""`ConvolutionDesc` and `DeconvolutionDesc`."""

from dataclasses import dataclass

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import (
    Descriptor,
    parse_optional_tensor,
    parse_prop_kind,
    parse_tensor,
)
from primdnn.engine.describe.problem import Problem, check_dims, output_desc
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import InvalidArgumentsError, invalid, shown
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.primitives.common.every_gradient import EveryGradientProblem, Kinds, both_passes
from primdnn.primitives.common.product.problem import result_type
from primdnn.primitives.common.window import (
    Padding,
    PerAxis,
    Window,
    parse_padding,
    sliding_windows,
    spatial_dims,
    transposed_windows,
)
from primdnn.primitives.convolution.problem import ConvolutionProblem


@dataclass(frozen=True, kw_only=True)
class _WindowedDesc(Descriptor):
    parsers = {
        "prop_kind": parse_prop_kind,
        "src": parse_tensor,
        "weights": parse_tensor,
        "bias": parse_optional_tensor,
        "strides": parse.integer_or_integers,
        "padding": parse_padding,
        "dilation": parse.integer_or_integers,
        "groups": parse.integer,
        "algorithm": parse.one_of(("auto", "direct", "winograd")),
    }

    src: MemoryDesc
    weights: MemoryDesc
    bias: MemoryDesc | None = None
    strides: PerAxis = 1
    padding: Padding = 0
    dilation: PerAxis = 1
    groups: int = 1
    algorithm: str = "auto"
    prop_kind: PropKind | str = PropKind.FORWARD_INFERENCE

    def rivals(self) -> Kinds:
        """The implementations to choose from."""
        is_paired = self.prop_kind is PropKind.BACKWARD
        return both_passes(self.implementations) if is_paired else self.implementations

    def _check_weights(self, expected: str, *, transposed: bool) -> None:
        spatial_dims("src", self.src)
        src, weights, groups = self.src.dims, self.weights.dims, self.groups
        if groups < 1:
            raise invalid("groups", groups, "it must be at least 1")
        if len(weights) != len(src) or src[1] != (
            weights[0] if transposed else weights[1] * groups
        ):
            raise InvalidArgumentsError(
                f"weights has dims {shown(weights)}, but src {shown(src)} with groups="
                f"{shown(groups)} needs {expected}, with {len(src) - 2} kernel axes"
            )
        if weights[0] % groups:
            raise invalid("groups", groups, f"it must divide axis 0 of weights {shown(weights)}")

    def _problem(self, attr: Attr, windows: tuple[Window, ...], *, transposed: bool) -> Problem:
        weights, prop_kind = self.weights.dims, PropKind(self.prop_kind)
        if prop_kind is PropKind.BACKWARD:
            return EveryGradientProblem(self, attr)
        channels = weights[1] * self.groups if transposed else weights[0]
        dims = (self.src.dims[0], channels, *[w.input if transposed else w.output for w in windows])
        if self.bias is not None:
            check_dims("bias", self.bias, (channels,))
        dtype = result_type(self.src, self.bias, attr) if prop_kind.is_forward else self.src.dtype
        dst = output_desc("dst", self.dst, dims, dtype)
        tensors = (self.src, self.weights, self.bias, dst)
        return ConvolutionProblem(
            attr, prop_kind, tensors, windows, self.groups, self.algorithm, transposed=transposed
        )


@dataclass(frozen=True, kw_only=True)
class ConvolutionDesc(_WindowedDesc):
    """A convolution over 1 to 3 spatial axes. Weights are (OC, IC/groups, kernel...).

    `padding="same"` gives `ceil(size / stride)` outputs on each axis, with any odd zero at the end.

    `algorithm="auto"` may choose Winograd where windows overlap; `direct` forbids it, and
    `winograd` demands it. Its error follows the size of the inputs, and not that of the outputs.
    With R the largest input times the sum of a filter's absolute weights, it is usually near
    1e-6 R, and under 5e-4 R. It may overflow once R or an input passes 1e35, and it spreads a NaN
    over its tile.
    """

    kind = "convolution"

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        self._check_weights("(OC, IC/groups, kernel...)", transposed=False)
        windows = sliding_windows(
            self.src.dims[2:], self.weights.dims[2:], self.strides, self.dilation, self.padding
        )
        return self._problem(attr, windows, transposed=False)


@dataclass(frozen=True, kw_only=True)
class DeconvolutionDesc(_WindowedDesc):
    """A transposed convolution. Weights are (IC, OC/groups, kernel...), as in PyTorch and ONNX.

    `padding="same"` gives `size * stride` outputs on each axis. `algorithm` is as for convolution.
    """

    kind = "deconvolution"
    parsers = {**_WindowedDesc.parsers, "output_padding": parse.integer_or_integers}

    output_padding: PerAxis = 0

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        self._check_weights("(IC, OC/groups, kernel...)", transposed=True)
        windows = transposed_windows(
            self.src.dims[2:],
            self.weights.dims[2:],
            self.strides,
            self.dilation,
            self.padding,
            self.output_padding,
        )
        return self._problem(attr, windows, transposed=True)
