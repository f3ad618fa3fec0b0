"""`ResamplingDesc`, and its problem."""

from dataclasses import dataclass

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_prop_kind, parse_tensor
from primdnn.engine.describe.problem import Problem, output_desc
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import InvalidArgumentsError, UnimplementedError, shown
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.primitives.common.gradients import check_data_gradient
from primdnn.primitives.common.window import PerAxis, per_axis, spatial_dims

# The longest spatial axis. Positions then fit in 32 bits, and products of two in 64.
MAX_SIZE = 1 << 30


@dataclass(frozen=True, kw_only=True)
class ResamplingDesc(Descriptor):
    """Resizes 1 to 3 spatial axes, with half-pixel centres and no antialiasing.

    `nearest` is PyTorch's `nearest-exact`, and `linear` is its `align_corners=False`.
    """

    kind = "resampling"
    parsers = {
        "prop_kind": parse_prop_kind,
        "algorithm": parse.one_of(("nearest", "linear")),
        "src": parse_tensor,
        "output_size": parse.integer_or_integers,
    }

    prop_kind: PropKind | str = PropKind.FORWARD_INFERENCE
    algorithm: str
    src: MemoryDesc
    output_size: PerAxis

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return ResamplingProblem(self, attr)


class ResamplingProblem(Problem):
    """`source` names the tensor that is read."""

    def __init__(self, desc: ResamplingDesc, attr: Attr) -> None:
        prop_kind, src = PropKind(desc.prop_kind), desc.src
        inputs = spatial_dims("src", src)
        outputs = per_axis("output_size", desc.output_size, len(inputs))
        if 0 in inputs:
            raise InvalidArgumentsError(
                f"src has dims {shown(src.dims)}, so it has nothing to sample"
            )
        if max(*inputs, *outputs) > MAX_SIZE:
            raise UnimplementedError(f"a spatial axis may have at most {MAX_SIZE} elements")
        dst = output_desc("dst", desc.dst, (*src.dims[:2], *outputs), src.dtype)
        self.is_linear, self.is_forward = desc.algorithm == "linear", prop_kind.is_forward
        self.source = "src" if self.is_forward else "diff_dst"
        if self.is_forward:
            super().__init__(attr, {"src": src}, {"dst": dst}, post_ops=True)
        else:
            check_data_gradient("resampling", prop_kind, src, dst)
            super().__init__(attr, {"diff_dst": dst}, {"diff_src": src})
