"""`LrnDesc`, and its problem."""

from dataclasses import dataclass
from math import isfinite

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_prop_kind, parse_tensor
from primdnn.engine.describe.problem import Problem, check_type, output_desc
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import invalid
from primdnn.engine.tensor.data_type import FLOAT_TYPES
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.primitives.common.gradients import check_data_gradient
from primdnn.primitives.common.window import MAX_WINDOW_VALUE, spatial_dims


@dataclass(frozen=True, kw_only=True)
class LrnDesc(Descriptor):
    """`src / (k + alpha * the window's mean square) ** beta`, with zeros outside the tensor.

    The window is `size` channels, or with `within_channel` that many places on each spatial axis.
    An even one reaches further back than forward, as in PyTorch.
    """

    kind = "lrn"
    parsers = {
        "prop_kind": parse_prop_kind,
        "algorithm": parse.one_of(("across_channels", "within_channel")),
        "src": parse_tensor,
        "size": parse.integer,
        **dict.fromkeys(("alpha", "beta", "k"), parse.number),
    }

    prop_kind: PropKind | str = PropKind.FORWARD_INFERENCE
    algorithm: str = "across_channels"
    src: MemoryDesc
    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    k: float = 1.0

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return LrnProblem(self, attr)


class LrnProblem(Problem):
    """The window spans `axes`. `factor` multiplies its sum of squares."""

    def __init__(self, desc: LrnDesc, attr: Attr) -> None:
        prop_kind, src = PropKind(desc.prop_kind), desc.src
        self.axes: tuple[int, ...] = (1,)
        if desc.algorithm == "within_channel":
            self.axes = tuple(range(2, 2 + len(spatial_dims("src", src))))
        elif len(src.dims) < 2:
            raise invalid("src", src, "its dims must start with (N, C)")
        if not 1 <= desc.size <= MAX_WINDOW_VALUE:
            raise invalid("size", desc.size, f"it must be from 1 to {MAX_WINDOW_VALUE}")
        for name in ("alpha", "beta", "k"):
            if not isfinite(getattr(desc, name)):
                raise invalid(name, getattr(desc, name), "it must be finite")
        self.size, self.beta, self.k = desc.size, desc.beta, desc.k
        self.factor = desc.alpha / desc.size ** len(self.axes)
        self.is_forward = prop_kind.is_forward
        dst = output_desc("dst", desc.dst, src.dims, src.dtype)
        for name, tensor in (("src", src), ("dst", dst)):
            check_type(name, tensor, FLOAT_TYPES)
        if self.is_forward:
            super().__init__(attr, {"src": src}, {"dst": dst})
        else:
            check_data_gradient(desc.kind, prop_kind)
            super().__init__(attr, {"src": src, "diff_dst": dst}, {"diff_src": src})
