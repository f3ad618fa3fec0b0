"""The base of every primitive's descriptor."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from primdnn.engine import parse, pickles
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.problem import Problem
from primdnn.engine.enums import PropKind
from primdnn.engine.tensor.memory_desc import MemoryDesc

parse_tensor = parse.instance_of(MemoryDesc)
parse_optional_tensor = parse.optional(parse_tensor)
parse_prop_kind = parse.member_of(PropKind)


@dataclass(frozen=True, kw_only=True)
class Descriptor:
    """What to compute. Frozen, hashable, picklable and keyword-only.

    A constructor rejects only a malformed value. `PrimitiveDesc.init` judges the whole problem.
    """

    # The primitive's name in profiles and logs.
    kind: ClassVar[str]
    # How each field other than `dst` is put into canonical form.
    parsers: ClassVar[Mapping[str, parse.Parser[Any]]]
    # Its `Implementation` classes, in order of preference where costs tie.
    implementations: ClassVar[tuple[Any, ...]]

    dst: MemoryDesc | None = None

    def __init_subclass__(cls) -> None:
        pickles.RESTORERS.setdefault(cls.__name__, cls)

    def __reduce__(self) -> pickles.Reduced:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return pickles.reduced(type(self).__name__, **state)

    def __post_init__(self) -> None:
        given = self.__dict__
        parse_optional_tensor("dst", given["dst"])
        for name, parser in self.parsers.items():
            given[name] = parser(name, given[name])

    def rivals(self) -> tuple[Any, ...]:
        """The implementations to choose from."""
        return self.implementations

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole. `hint` is the forward problem of a backward one."""
        raise NotImplementedError
