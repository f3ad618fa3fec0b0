"""`AttentionDesc`, and its problem."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from primdnn.cdefs import lib
from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import (
    Descriptor,
    parse_optional_tensor,
    parse_prop_kind,
    parse_tensor,
)
from primdnn.engine.describe.problem import Problem, check_broadcast, check_dims, output_desc
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import InvalidArgumentsError, invalid
from primdnn.engine.jobs.epilogue import broadcast
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import BOOL, FLOAT_TYPES, DataType
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.primitives.common.gradients import check_data_gradient
from primdnn.primitives.common.lengths import LENGTH_TYPES, add_lengths_check, check_lengths_desc

_CAUSALITIES = {
    False: lib.CAUSAL_NONE,
    True: lib.CAUSAL_TOP_LEFT,
    "bottom_right": lib.CAUSAL_BOTTOM_RIGHT,
}


def _parse_causal(name: str, value: Any) -> bool | str:
    if isinstance(value, str) and value == "bottom_right":
        return str(value)
    try:
        return parse.flag(name, value)
    except InvalidArgumentsError:
        raise invalid(name, value, "it must be True, False or 'bottom_right'") from None


@dataclass(frozen=True, kw_only=True)
class AttentionDesc(Descriptor):
    """`softmax(scale * query @ key.T + mask) @ value`, on (batch, heads, length, size).

    Neighbouring query heads share a key and value head where there are fewer of those. `mask`
    broadcasts to (batch, heads, queries, keys); a bool one hides the keys where it is false. None
    for `scale` is 1/sqrt(size). `key_lengths` gives each batch entry's number of valid keys.

    With `causal=True`, query i sees keys 0 to i. With "bottom_right", the last query sees up to
    the last valid key. `window` keeps only that many of a causal query's newest keys. A hidden key
    or value never affects a query, even if it is NaN, and a query that sees nothing gives zeros.
    """

    kind = "attention"
    parsers = {
        **dict.fromkeys(("query", "key", "value"), parse_tensor),
        **dict.fromkeys(("mask", "key_lengths"), parse_optional_tensor),
        "scale": parse.optional(parse.number),
        "causal": _parse_causal,
        "window": parse.optional(parse.integer),
        "prop_kind": parse_prop_kind,
    }

    query: MemoryDesc
    key: MemoryDesc
    value: MemoryDesc
    mask: MemoryDesc | None = None
    scale: float | None = None
    causal: bool | str = False
    window: int | None = None
    key_lengths: MemoryDesc | None = None
    prop_kind: PropKind | str = PropKind.FORWARD_INFERENCE

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return AttentionProblem(self, attr)


class AttentionProblem(Problem):
    """`score_dims` are (batch, heads, queries, keys). `window` is 0 for none."""

    def __init__(self, desc: AttentionDesc, attr: Attr) -> None:
        inputs = {"query": desc.query, "key": desc.key, "value": desc.value}
        for name, tensor in inputs.items():
            if len(tensor.dims) != 4:
                raise invalid(name, tensor, "its dims must be (batch, heads, length, size)")
        batch, heads, queries, self.size = desc.query.dims
        _, self.key_heads, keys, _ = desc.key.dims
        self.value_size = desc.value.dims[3]
        check_dims("key", desc.key, (batch, self.key_heads, keys, self.size))
        check_dims("value", desc.value, (batch, self.key_heads, keys, self.value_size))
        if heads % self.key_heads if self.key_heads else heads:
            raise invalid("key", desc.key, f"its heads must divide the query's {heads}")
        self.score_dims = (batch, heads, queries, keys)
        if desc.mask is not None:
            check_broadcast("mask", desc.mask.dims, "the score matrix", self.score_dims)
        check_lengths_desc("key_lengths", desc.key_lengths, batch)
        if desc.window is not None and (desc.window < 1 or not desc.causal):
            raise invalid("window", desc.window, "it must be at least 1, and it needs causal")
        self.scale = (self.size or 1) ** -0.5 if desc.scale is None else desc.scale
        self.causal: int = _CAUSALITIES[desc.causal]
        self.window = min(desc.window or 0, queries + keys)
        dims = (batch, heads, queries, self.value_size)
        dst = output_desc("dst", desc.dst, dims, desc.query.dtype)
        types: dict[str, Collection[DataType]] = dict.fromkeys(
            (*inputs, "dst", "diff_dst"), FLOAT_TYPES
        )
        types |= {"mask": (*FLOAT_TYPES, BOOL), "key_lengths": LENGTH_TYPES}

        prop_kind, hiding = PropKind(desc.prop_kind), {"mask": desc.mask}
        hiding["key_lengths"] = desc.key_lengths
        self.is_forward = prop_kind.is_forward
        if self.is_forward:
            super().__init__(attr, {**inputs, **hiding}, {"dst": dst}, types=types)
        else:
            check_data_gradient(desc.kind, prop_kind)
            gradients = {f"diff_{name}": tensor for name, tensor in inputs.items()}
            super().__init__(attr, {**inputs, **hiding, "diff_dst": dst}, gradients, types=types)

    @property
    def scores(self) -> int:
        """Roughly how many scores one head works out."""
        _, _, queries, keys = self.score_dims
        return queries * min(keys, self.window or keys)

    def add_attention(self, program: Program, doubles: int) -> dict[str, Any]:
        """Adds the check of the lengths, and returns C's `struct attention`."""
        tensors = {name: program.tensors[name] for name in ("query", "key", "value")}
        tensors["dst"] = program.tensors["dst" if self.is_forward else "diff_dst"]
        if "mask" in program.tensors:
            tensors["mask"] = broadcast(program.tensors["mask"], self.score_dims)
        rows = program.ref("rows")
        return {name: tensor.struct() for name, tensor in tensors.items()} | {
            "scale": self.scale,
            "causal": self.causal,
            "window": self.window,
            "key_lengths": add_lengths_check(program, "key_lengths", self.score_dims[3], rows),
            "rows": rows,
            "doubles": program.book("doubles", 8 * doubles, per_thread=True),
        }
