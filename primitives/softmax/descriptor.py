"""`SoftmaxDesc`, and its problem."""

from dataclasses import dataclass

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_prop_kind, parse_tensor
from primdnn.engine.describe.problem import Problem, output_desc
from primdnn.engine.enums import PropKind
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.primitives.common.gradients import check_data_gradient


@dataclass(frozen=True, kw_only=True)
class SoftmaxDesc(Descriptor):
    """Softmax along one axis, or with `log` its logarithm. A row that is all -inf gives zeros."""

    kind = "softmax"
    parsers = {
        "prop_kind": parse_prop_kind,
        "src": parse_tensor,
        "axis": parse.integer,
        "log": parse.flag,
    }

    prop_kind: PropKind | str = PropKind.FORWARD_INFERENCE
    src: MemoryDesc
    axis: int = -1
    log: bool = False

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return SoftmaxProblem(self, attr)


class SoftmaxProblem(Problem):
    """`data` names the input other than a gradient: `src`, or `dst` in the backward pass."""

    def __init__(self, desc: SoftmaxDesc, attr: Attr) -> None:
        prop_kind, src = PropKind(desc.prop_kind), desc.src
        dst = output_desc("dst", desc.dst, src.dims, src.dtype)
        self.dims, self.log = src.dims, desc.log
        self.axis = parse.axis_of("axis", desc.axis, len(src.dims))
        self.is_forward = prop_kind.is_forward
        self.data = "src" if self.is_forward else "dst"
        if self.is_forward:
            in_place = [("dst", "src")]
            super().__init__(attr, {"src": src}, {"dst": dst}, post_ops=True, in_place=in_place)
        else:
            check_data_gradient(desc.kind, prop_kind, src, dst)
            inputs = {"dst": dst, "diff_dst": dst}
            super().__init__(attr, inputs, {"diff_src": src}, in_place=[("diff_src", "diff_dst")])
