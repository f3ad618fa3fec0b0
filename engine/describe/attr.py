"""`Attr` and `PostOp`: what a primitive does beyond its descriptor."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from primdnn.engine import parse, pickles
from primdnn.engine.describe.eltwise import ELTWISE_ALGORITHMS
from primdnn.engine.errors import invalid
from primdnn.engine.tensor.memory_desc import MemoryDesc

COMPARISONS = ("ge", "gt", "le", "lt", "eq", "ne")
BINARY_ALGORITHMS = (
    *("add", "sub", "mul", "div", "max", "min", *COMPARISONS),
    *("pow", "mod", "fmod", "div_trunc", "div_floor", "and", "or", "xor", "prelu"),
)


@pickles.restores("PostOp")
@dataclass(frozen=True, kw_only=True, repr=False)
class PostOp:
    """An operation on a primitive's result, before it is stored. Build one with a class method."""

    kind: str
    algorithm: str | None = None
    alpha: float | None = None
    beta: float | None = None
    scale: float = 1.0
    zero_point: int = 0
    desc: MemoryDesc | None = None

    def __post_init__(self) -> None:
        given = self.__dict__
        for name, parser in _POST_OP_PARSERS[_parse_kind("kind", self.kind)].items():
            given[name] = parser(name, given[name])

    @classmethod
    def eltwise(
        cls, algorithm: str, alpha: float | None = None, beta: float | None = None
    ) -> "PostOp":
        """An activation. None stands for the algorithm's usual value."""
        return cls(kind="eltwise", algorithm=algorithm, alpha=alpha, beta=beta)

    @classmethod
    def sum(cls, scale: float = 1.0, zero_point: int = 0) -> "PostOp":
        """Adds `scale * (dst - zero_point)`, with `dst` as it was before the run."""
        return cls(kind="sum", scale=scale, zero_point=zero_point)

    @classmethod
    def binary(cls, algorithm: str, desc: MemoryDesc) -> "PostOp":
        """Combines with a tensor, broadcast as in NumPy. At index i, its name is `post_op_i`."""
        return cls(kind="binary", algorithm=algorithm, desc=desc)

    @classmethod
    def prelu(cls, desc: MemoryDesc) -> "PostOp":
        """Multiplies the negative values by a tensor of slopes, as a binary post-op."""
        return cls.binary("prelu", desc)

    def __reduce__(self) -> pickles.Reduced:
        return pickles.reduced("PostOp", **vars(self))

    def __repr__(self) -> str:
        arguments = {
            "eltwise": (self.algorithm, self.alpha, self.beta),
            "sum": (self.scale, self.zero_point),
            "binary": (self.algorithm, self.desc),
        }[self.kind]
        return f"PostOp.{self.kind}({', '.join(map(repr, arguments))})".replace(", None, None", "")


def int32(name: str, value: Any) -> int:
    """Parses an integer that s32 can hold."""
    code = parse.integer(name, value)
    if not -(1 << 31) <= code < 1 << 31:
        raise invalid(name, value, "it must fit in s32")
    return code


_NUMBERS: dict[str, parse.Parser[Any]] = {
    "alpha": parse.optional(parse.exact_number),
    "beta": parse.optional(parse.exact_number),
    "scale": parse.number,
    "zero_point": int32,
}
_POST_OP_PARSERS: dict[str, dict[str, parse.Parser[Any]]] = {
    "eltwise": {**_NUMBERS, "algorithm": parse.one_of(ELTWISE_ALGORITHMS)},
    "sum": _NUMBERS,
    "binary": {
        **_NUMBERS,
        "algorithm": parse.one_of(BINARY_ALGORITHMS),
        "desc": parse.instance_of(MemoryDesc),
    },
}
_parse_kind = parse.one_of(_POST_OP_PARSERS)


class AxesByArgument(Mapping[str, tuple[int, ...]]):
    """A frozen map from an argument's name to the axes along which a value varies."""

    def __init__(self, name: str, axes: Any) -> None:
        if not isinstance(axes, Mapping) or not all(isinstance(key, str) for key in axes):
            raise invalid(name, axes, "it must map argument names to axes, as in {'weights': (0,)}")
        self._axes = {key: parse.integers(f"{name}[{key!r}]", axes[key]) for key in sorted(axes)}

    def __getitem__(self, argument: str) -> tuple[int, ...]:
        return self._axes[argument]

    def __contains__(self, argument: object) -> bool:
        return argument in self._axes

    def __iter__(self) -> Iterator[str]:
        return iter(self._axes)

    def __len__(self) -> int:
        return len(self._axes)

    def __hash__(self) -> int:
        return hash(tuple(self._axes.items()))

    def __repr__(self) -> str:
        return repr(self._axes)


_NOTHING = AxesByArgument("", {})


def _axes_by_argument(name: str, axes: Any) -> AxesByArgument:
    return axes if type(axes) is AxesByArgument else AxesByArgument(name, axes)


@pickles.restores("Attr")
@dataclass(frozen=True, kw_only=True)
class Attr:
    """Post-ops, quantization, and who provides the scratchpad (`library` or `user`).

    `scales` and `zero_points` map an argument to the axes along which its value varies. The values
    arrive at execution, as `src_scale=` (f32) and `src_zero_point=` (s32).

    `groups` maps an argument to how many consecutive indices of each axis share one such value.
    A matmul's weights take it: `{"weights": (32, 1)}` is for groups of 32 along K.
    """

    post_ops: Sequence[PostOp] = ()
    scales: Mapping[str, Sequence[int]] = _NOTHING
    zero_points: Mapping[str, Sequence[int]] = _NOTHING
    scratchpad: str = "library"
    groups: Mapping[str, Sequence[int]] = _NOTHING

    def __post_init__(self) -> None:
        given = self.__dict__
        for name, parser in _ATTR_PARSERS.items():
            given[name] = parser(name, given[name])

    def __reduce__(self) -> pickles.Reduced:
        axes = {name: dict(getattr(self, name)) for name in ("scales", "zero_points", "groups")}
        return pickles.reduced("Attr", **vars(self) | axes)


_ATTR_PARSERS: dict[str, parse.Parser[Any]] = {
    "post_ops": parse.tuple_of(parse.instance_of(PostOp)),
    "scales": _axes_by_argument,
    "zero_points": _axes_by_argument,
    "groups": _axes_by_argument,
    "scratchpad": parse.one_of(("library", "user")),
}
NO_ATTR = Attr()
