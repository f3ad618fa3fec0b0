"""`InnerProductDesc`, and its problem."""

from dataclasses import dataclass
from math import prod

from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import (
    Descriptor,
    parse_optional_tensor,
    parse_prop_kind,
    parse_tensor,
)
from primdnn.engine.describe.problem import Problem, check_dims, output_desc
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import InvalidArgumentsError, UnimplementedError, shown
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.primitives.common.every_gradient import EveryGradientProblem, Kinds, both_passes
from primdnn.primitives.common.matrix.problem import Axes, MatrixProblem, Shape
from primdnn.primitives.common.product.problem import result_type


@dataclass(frozen=True, kw_only=True)
class InnerProductDesc(Descriptor):
    """A fully connected layer: `src` (N, IC, spatial...) and `weights` (OC, IC, spatial...)."""

    kind = "inner_product"
    parsers = {
        "prop_kind": parse_prop_kind,
        "src": parse_tensor,
        "weights": parse_tensor,
        "bias": parse_optional_tensor,
    }

    src: MemoryDesc
    weights: MemoryDesc
    bias: MemoryDesc | None = None
    prop_kind: PropKind | str = PropKind.FORWARD_INFERENCE

    def rivals(self) -> Kinds:
        """The implementations to choose from."""
        is_paired = self.prop_kind is PropKind.BACKWARD
        return both_passes(self.implementations) if is_paired else self.implementations

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        if self.prop_kind is PropKind.BACKWARD:
            return EveryGradientProblem(self, attr)
        return InnerProductProblem(self, attr)


class InnerProductProblem(MatrixProblem):
    """`features` are the dims after the first, which count as one axis of a matrix."""

    def __init__(self, desc: InnerProductDesc, attr: Attr) -> None:
        src, weights, prop_kind = desc.src.dims, desc.weights.dims, PropKind(desc.prop_kind)
        if not 2 <= len(src) <= 5 or src[1:] != weights[1:]:
            raise InvalidArgumentsError(
                f"src has dims {shown(src)} and weights {shown(weights)}, but they must be "
                "(N, IC, spatial...) and (OC, IC, spatial...), with up to 3 spatial axes"
            )
        if desc.bias is not None:
            check_dims("bias", desc.bias, weights[:1])
        self.is_forward = prop_kind.is_forward
        dtype = result_type(desc.src, desc.bias, attr) if self.is_forward else desc.src.dtype
        dst = output_desc("dst", desc.dst, (src[0], weights[0]), dtype)
        super().__init__(attr, prop_kind, desc.src, desc.weights, desc.bias, dst)

        self.features = src[1:]
        images, inputs, outputs = src[0], prod(self.features), weights[0]
        flat, pair = Axes((), (0,), tuple(range(1, len(src)))), Axes((), (0,), (1,))
        if self.is_forward:
            self.shape = Shape((), images, inputs, outputs)
            self.axes = {"src": flat, "weights": flat.transposed(), "dst": pair}
        elif self.is_weights_gradient:
            self.shape = Shape((), outputs, images, inputs)
            self.axes = {"diff_dst": pair.transposed(), "src": flat, "diff_weights": flat}
        else:
            self.shape = Shape((), images, outputs, inputs)
            self.axes = {"diff_dst": pair, "weights": flat, "diff_src": flat}
        self.left, self.right, _ = self.axes
        if not self.is_forward and (
            attr.scales or attr.zero_points or attr.post_ops or self.is_integer
        ):
            raise UnimplementedError("a backward inner product needs float types and no attributes")
        self.result_axes = {"src": {0: 0}, "src_zero_point": {0: 0}}
        self.result_axes |= {"weights": {0: 1}, "weights_zero_point": {0: 1}}
        self.check_quantization(self.shape.depth)
