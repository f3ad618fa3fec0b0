"""Parsers that turn a caller's value into its one canonical, hashable form, or say what is wrong.

Each takes the argument's name and its value.
"""

import numbers
import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from collections.abc import Set as AbstractSet
from enum import StrEnum
from typing import Any, TypeVar

import numpy as np

from primdnn.engine.errors import invalid

T = TypeVar("T")
E = TypeVar("E", bound=StrEnum)
Parser = Callable[[str, Any], T]


def integer(name: str, value: Any) -> int:
    """Any integer but a bool."""
    if type(value) is int:
        return value
    try:
        if not isinstance(value, bool | np.bool_):
            return operator.index(value)
    except TypeError:
        pass
    raise invalid(name, value, "it must be an integer")


def number(name: str, value: Any) -> float:
    """A real number that is not NaN, or a tensor with no axes that holds one."""
    if type(value) is float and value == value:
        return value
    try:
        real = value.item() if getattr(value, "ndim", None) == 0 else value
        if isinstance(real, numbers.Real) and real == real:
            return float(real)
    except OverflowError:
        pass
    raise invalid(name, value, "it must be a real number, and not NaN")


def exact_number(name: str, value: Any) -> float:
    """As `number`, but an integer that a float would round stays an integer."""
    rounded = number(name, value)
    real = value.item() if getattr(value, "ndim", None) == 0 else value
    return real if isinstance(real, int) and real != rounded else rounded


def flag(name: str, value: Any) -> bool:
    """True or false."""
    if isinstance(value, int | np.integer | np.bool_) and value in (0, 1):
        return bool(value)
    raise invalid(name, value, "it must be True or False")


def is_sequence(value: Any) -> bool:
    """Whether the value is an ordered run of items, as opposed to text or one number."""
    if type(value) is tuple or type(value) is list:
        return True
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Iterable) and not isinstance(
        value, str | bytes | Mapping | AbstractSet
    )


def tuple_of(parse: Parser[T]) -> Parser[tuple[T, ...]]:
    """A sequence of what `parse` takes."""

    def parse_all(name: str, value: Any) -> tuple[T, ...]:
        if not is_sequence(value):
            raise invalid(name, value, "it must be a sequence")
        return tuple([parse(f"{name}[{i}]", item) for i, item in enumerate(value)])

    return parse_all


def integers(name: str, value: Any) -> tuple[int, ...]:
    """A sequence of integers."""
    if type(value) is tuple and set(map(type, value)) == {int}:
        return value
    return tuple_of(integer)(name, value)


def integer_or_integers(name: str, value: Any) -> int | tuple[int, ...]:
    """One integer for every axis, or one each."""
    return integers(name, value) if is_sequence(value) else integer(name, value)


def optional(parse: Parser[T]) -> Parser[T | None]:
    """None, or what `parse` takes."""
    return lambda name, value: None if value is None else parse(name, value)


def instance_of(kind: type[T]) -> Parser[T]:
    """An object of this class."""

    def parse(name: str, value: Any) -> T:
        if not isinstance(value, kind):
            raise invalid(name, value, f"it must be of type {kind.__name__}")
        return value

    return parse


def one_of(choices: Collection[str]) -> Parser[str]:
    """One of these names."""

    def parse(name: str, value: Any) -> str:
        if not isinstance(value, str) or value not in choices:
            raise invalid(name, value, f"it must be one of {', '.join(choices)}")
        return str(value)

    return parse


def member_of(enum: type[E]) -> Parser[E]:
    """A member of this enum, or its string."""
    members = {member.value: member for member in enum}
    parse = one_of(members)
    return lambda name, value: members[parse(name, value)]


def axis_of(name: str, axis: int, rank: int) -> int:
    """An axis of a tensor of this rank, counted from the end if negative."""
    if not -rank <= axis < rank:
        axes = f"axes {-rank} to {rank - 1}" if rank else "no axes"
        raise invalid(name, axis, f"a tensor of {rank} dims has {axes}")
    return axis % rank


def distinct_axes(name: str, axes: tuple[int, ...], rank: int) -> tuple[int, ...]:
    """Axes of a tensor of this rank, none of them twice."""
    resolved = tuple(axis_of(f"{name}[{i}]", axis, rank) for i, axis in enumerate(axes))
    if len(set(resolved)) != len(resolved):
        raise invalid(name, axes, "no axis may be repeated")
    return resolved
