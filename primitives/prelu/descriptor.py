"""`PreluDesc`, and the problem of its backward pass. Its forward pass is a binary problem."""

from dataclasses import dataclass
from typing import Any, ClassVar

from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_prop_kind, parse_tensor
from primdnn.engine.describe.problem import Problem, check_broadcast, output_desc
from primdnn.engine.enums import PropKind
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.primitives.binary.descriptor import BinaryProblem
from primdnn.primitives.common.gradients import check_data_gradient


@dataclass(frozen=True, kw_only=True)
class PreluDesc(Descriptor):
    """`src` where it is positive, and elsewhere `src * weights`.

    `weights` broadcasts to `src` as in NumPy, so a slope for each channel of an image is (C, 1, 1).
    """

    kind = "prelu"
    parsers = {"prop_kind": parse_prop_kind, "src": parse_tensor, "weights": parse_tensor}
    backward_implementations: ClassVar[tuple[Any, ...]]

    prop_kind: PropKind | str = PropKind.FORWARD_INFERENCE
    src: MemoryDesc
    weights: MemoryDesc

    def rivals(self) -> tuple[Any, ...]:
        """The implementations to choose from."""
        is_forward = PropKind(self.prop_kind).is_forward
        return self.implementations if is_forward else self.backward_implementations

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        prop_kind, src, weights = PropKind(self.prop_kind), self.src, self.weights
        check_broadcast("weights", weights.dims, "src", src.dims)
        inputs = {"src": src, "weights": weights}
        if prop_kind.is_forward:
            return BinaryProblem(attr, "prelu", inputs, self.dst, src.dims)
        dst = output_desc("dst", self.dst, src.dims, src.dtype)
        check_data_gradient(self.kind, PropKind.BACKWARD_DATA, src, weights, dst)
        gradients = {
            "diff_src": None if prop_kind is PropKind.BACKWARD_WEIGHTS else src,
            "diff_weights": None if prop_kind is PropKind.BACKWARD_DATA else weights,
        }
        return Problem(attr, {**inputs, "diff_dst": dst}, gradients)
