"""Attention over a cache whose size is data. Only the graph layer uses it."""

from dataclasses import dataclass
from typing import Any

from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import parse_optional_tensor
from primdnn.engine.describe.problem import Problem
from primdnn.engine.tensor.memory import MAX_BYTES
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.primitives.attention.descriptor import AttentionDesc, AttentionProblem


@dataclass(frozen=True, kw_only=True)
class GrowingAttentionDesc(AttentionDesc):
    """`rows` holds one s64, the number of rows in each head of `key` and `value`, which are dense.

    A run goes by that, and not by the dims that it was planned for. It needs `key_lengths`, and
    takes no mask.
    """

    parsers = {**AttentionDesc.parsers, "rows": parse_optional_tensor}

    rows: MemoryDesc

    def rivals(self) -> tuple[Any, ...]:
        """The reference's scratch grows with the keys, so it cannot serve."""
        return tuple([each for each in self.implementations if not each.is_reference])

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        problem = AttentionProblem(self, attr)
        problem.args["rows"] = self.rows
        problem.window = min(self.window or 0, MAX_BYTES)
        return problem
