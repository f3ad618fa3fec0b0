"""`EltwiseDesc`, and its problem."""

from dataclasses import dataclass

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_prop_kind, parse_tensor
from primdnn.engine.describe.eltwise import ELTWISE_ALGORITHMS, resolve_eltwise
from primdnn.engine.describe.problem import Problem, check_wrap, of_any_type, output_desc
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import UnimplementedError, invalid
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.primitives.common.gradients import check_data_gradient

# Those whose slope can be told from their value.
SLOPE_FROM_DST = ("relu", "clip", "clip_v2", "linear", "sqrt", "exp", "tanh", "elu", "logistic")


@dataclass(frozen=True, kw_only=True)
class EltwiseDesc(Descriptor):
    """An activation, by oneDNN's name for it.

    None for `alpha` or `beta` is the usual value; `clip`, `linear` and `pow` need both. With
    `use_dst`, the backward pass reads `dst` and not `src`. With `wrap`, an integer result keeps
    its low bits and does not saturate.
    """

    kind = "eltwise"
    parsers = {
        "prop_kind": parse_prop_kind,
        "algorithm": parse.one_of(ELTWISE_ALGORITHMS),
        "src": parse_tensor,
        "alpha": parse.optional(parse.exact_number),
        "beta": parse.optional(parse.exact_number),
        "use_dst": parse.flag,
        "wrap": parse.flag,
    }

    prop_kind: PropKind | str = PropKind.FORWARD_INFERENCE
    algorithm: str
    src: MemoryDesc
    alpha: float | None = None
    beta: float | None = None
    use_dst: bool = False
    wrap: bool = False

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return EltwiseProblem(self, attr)


class EltwiseProblem(Problem):
    """`data` names the argument at which the function or its slope is taken."""

    def __init__(self, desc: EltwiseDesc, attr: Attr) -> None:
        prop_kind, src = PropKind(desc.prop_kind), desc.src
        dst = output_desc("dst", desc.dst, src.dims, src.dtype)
        self.algorithm, self.wraps = desc.algorithm, desc.wrap
        self.op = resolve_eltwise(desc.algorithm, desc.alpha, desc.beta)
        self.is_forward = prop_kind.is_forward
        self.data = "dst" if desc.use_dst and not self.is_forward else "src"
        if self.is_forward:
            check_wrap(desc.wrap, attr)
            super().__init__(
                attr,
                {"src": src},
                {"dst": dst},
                post_ops=True,
                quantized=("src", "dst"),
                in_place=[("dst", "src")],
                types=of_any_type("src", "dst"),
            )
            return
        check_data_gradient(desc.kind, prop_kind, src, dst)
        if desc.use_dst and desc.algorithm not in SLOPE_FROM_DST:
            raise UnimplementedError(
                f"algorithm is {desc.algorithm!r}, but use_dst serves {', '.join(SLOPE_FROM_DST)}"
            )
        if desc.use_dst and desc.algorithm in ("relu", "elu") and self.op.alpha < 0:
            raise invalid("alpha", desc.alpha, "with use_dst, it may not be negative")
        super().__init__(
            attr,
            {self.data: dst if desc.use_dst else src, "diff_dst": dst},
            {"diff_src": src},
            in_place=[("diff_src", "diff_dst")],
        )
