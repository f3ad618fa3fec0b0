"""`ShuffleDesc`, and its problem."""

from dataclasses import dataclass

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_prop_kind, parse_tensor
from primdnn.engine.describe.problem import Problem, of_any_type, output_desc
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import UnimplementedError, invalid
from primdnn.engine.tensor.memory_desc import MAX_DIMS, MemoryDesc
from primdnn.primitives.common.gradients import check_data_gradient


@dataclass(frozen=True, kw_only=True)
class ShuffleDesc(Descriptor):
    """Cuts an axis into `groups` equal runs, and takes one element from each in turn.

    With two groups, 0 1 2 3 4 5 becomes 0 3 1 4 2 5. It is PyTorch's `channel_shuffle`.
    """

    kind = "shuffle"
    parsers = {
        "prop_kind": parse_prop_kind,
        "src": parse_tensor,
        "groups": parse.integer,
        "axis": parse.integer,
    }

    prop_kind: PropKind | str = PropKind.FORWARD_INFERENCE
    src: MemoryDesc
    groups: int
    axis: int = 1

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return ShuffleProblem(self, attr)


class ShuffleProblem(Problem):
    """`source` is read as `groups` runs. A backward pass is the shuffle that undoes the forward."""

    def __init__(self, desc: ShuffleDesc, attr: Attr) -> None:
        prop_kind, src = PropKind(desc.prop_kind), desc.src
        self.axis = parse.axis_of("axis", desc.axis, len(src.dims))
        size = src.dims[self.axis]
        if desc.groups < 1 or size % desc.groups:
            raise invalid(
                "groups", desc.groups, f"it must be positive, and divide the axis's {size}"
            )
        if sum(n > 1 for n in src.dims) == MAX_DIMS:
            raise UnimplementedError(f"src is {src}, but at most {MAX_DIMS - 1} axes may exceed 1")
        dst = output_desc("dst", desc.dst, src.dims, src.dtype)
        if prop_kind.is_forward:
            self.source, self.groups = "src", desc.groups
            super().__init__(attr, {"src": src}, {"dst": dst}, types=of_any_type("src", "dst"))
        else:
            check_data_gradient(desc.kind, prop_kind, src, dst)
            self.source, self.groups = "diff_dst", size // desc.groups
            super().__init__(attr, {"diff_dst": dst}, {"diff_src": src})
