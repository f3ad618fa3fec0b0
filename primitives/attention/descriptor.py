"""`AttentionDesc`, and its problem."""

from dataclasses import dataclass

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_optional_tensor, parse_tensor
from primdnn.engine.describe.problem import Problem, check_broadcast, check_dims, output_desc
from primdnn.engine.errors import UnimplementedError, invalid
from primdnn.engine.tensor.data_type import FLOAT_TYPES
from primdnn.engine.tensor.memory_desc import MemoryDesc


@dataclass(frozen=True, kw_only=True)
class AttentionDesc(Descriptor):
    """`softmax(scale * query @ key.T + mask) @ value`, on (batch, heads, length, size).

    Neighbouring query heads share a key and value head where there are fewer of those. `mask`
    broadcasts to (batch, heads, queries, keys), and a fully masked row gives zeros. None for
    `scale` is 1/sqrt(size). With `causal`, query i sees keys 0 to i.
    """

    kind = "attention"
    parsers = {
        **dict.fromkeys(("query", "key", "value"), parse_tensor),
        "mask": parse_optional_tensor,
        "scale": parse.optional(parse.number),
        "causal": parse.flag,
    }

    query: MemoryDesc
    key: MemoryDesc
    value: MemoryDesc
    mask: MemoryDesc | None = None
    scale: float | None = None
    causal: bool = False

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return AttentionProblem(self, attr)


class AttentionProblem(Problem):
    """`score_dims` are (batch, heads, queries, keys)."""

    def __init__(self, desc: AttentionDesc, attr: Attr) -> None:
        inputs = {"query": desc.query, "key": desc.key, "value": desc.value}
        for name, tensor in inputs.items():
            if len(tensor.dims) != 4:
                raise invalid(name, tensor, "its dims must be (batch, heads, length, size)")
        batch, heads, queries, self.size = desc.query.dims
        _, key_heads, keys, _ = desc.key.dims
        self.value_size = desc.value.dims[3]
        check_dims("key", desc.key, (batch, key_heads, keys, self.size))
        check_dims("value", desc.value, (batch, key_heads, keys, self.value_size))
        if heads % key_heads if key_heads else heads:
            raise invalid("key", desc.key, f"its heads must divide the query's {heads}")
        self.score_dims = (batch, heads, queries, keys)
        if desc.mask is not None:
            check_broadcast("mask", desc.mask.dims, "the score matrix", self.score_dims)
        self.scale = (self.size or 1) ** -0.5 if desc.scale is None else desc.scale
        self.causal = desc.causal
        dims = (batch, heads, queries, self.value_size)
        dst = output_desc("dst", desc.dst, dims, desc.query.dtype)
        super().__init__(attr, {**inputs, "mask": desc.mask}, {"dst": dst})
        for name, tensor in self.args.items():
            if tensor.dtype not in FLOAT_TYPES:
                raise UnimplementedError(f"{name} is {tensor}, but it must have a floating type")
