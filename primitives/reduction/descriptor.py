"""`ReductionDesc`, and its problem."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, prod
from typing import NamedTuple

from primdnn.cdefs import lib
from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_tensor
from primdnn.engine.describe.problem import Problem, check_wrap, of_any_type, output_desc
from primdnn.engine.errors import invalid
from primdnn.engine.tensor.memory_desc import MemoryDesc

NORMS = ("norm_lp_max", "norm_lp_sum", "norm_lp_power_p_max", "norm_lp_power_p_sum")
_OPS = {"max": lib.REDUCE_MAX, "min": lib.REDUCE_MIN, "mul": lib.REDUCE_MUL}


@dataclass(frozen=True, kw_only=True)
class ReductionDesc(Descriptor):
    """Reduces some axes, which stay with size 1. The sum or mean of nothing is 0.

    The algorithms are `sum`, `mean`, `max`, `min`, `mul` and oneDNN's four norms. With s the sum of
    `abs(x) ** p`, `norm_lp_power_p_max` is `max(s, epsilon)` and `norm_lp_power_p_sum` is
    `s + epsilon`; `norm_lp_max` and `norm_lp_sum` are their p-th roots.

    With `wrap`, a sum or product of integers keeps its low bits and does not saturate.
    """

    kind = "reduction"
    parsers = {
        "algorithm": parse.one_of(("sum", "mean", *_OPS, *NORMS)),
        "src": parse_tensor,
        "axes": parse.integer_or_integers,
        "p": parse.number,
        "epsilon": parse.number,
        "wrap": parse.flag,
    }

    algorithm: str
    src: MemoryDesc
    axes: int | Sequence[int]
    p: float = 2.0
    epsilon: float = 0.0
    wrap: bool = False

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return ReductionProblem(self, attr)


class Rule(NamedTuple):
    """C's `struct reduction_rule`.

    It reduces x, or `abs(x) ** power` if that is not 0, to s. The result is `s / divisor`.
    A norm then takes `max(s + added, least)`, and its root if it `has_root`.
    """

    op: int
    has_root: bool = False
    power: float = 0
    divisor: int = 1
    added: float = 0
    least: float = -inf


class ReductionProblem(Problem):
    """Each result reduces `length` elements by the `rule`."""

    def __init__(self, desc: ReductionDesc, attr: Attr) -> None:
        src, algorithm = desc.src, desc.algorithm
        axes = (desc.axes,) if isinstance(desc.axes, int) else tuple(desc.axes)
        self.axes = parse.distinct_axes("axes", axes, len(src.dims))
        self.length = prod(src.dims[axis] for axis in self.axes)
        self.wraps = desc.wrap and self.length > 0
        check_wrap(desc.wrap, attr)
        if algorithm in NORMS:
            if not 1 <= desc.p < 1e37:
                raise invalid("p", desc.p, "it must be finite, and at least 1")
            epsilon = {"least" if algorithm.endswith("max") else "added": desc.epsilon}
            self.rule = Rule(lib.REDUCE_SUM, "power" not in algorithm, desc.p, 1, **epsilon)
        else:
            divisor = max(1, self.length) if algorithm == "mean" else 1
            self.rule = Rule(_OPS.get(algorithm, lib.REDUCE_SUM), divisor=divisor)
        dims = tuple([1 if axis in self.axes else size for axis, size in enumerate(src.dims)])
        dst = output_desc("dst", desc.dst, dims, src.dtype)
        super().__init__(
            attr, {"src": src}, {"dst": dst}, post_ops=True, types=of_any_type("src", "dst")
        )
