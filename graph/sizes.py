"""Symbolic sizes, which let one graph serve inputs of every shape.

A size is an int, or a polynomial in atoms. An atom is a symbol, whose value a call brings, or a
function of other sizes. Sizes that compare equal are equal for every call. Others may still be.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from math import prod
from typing import Any
from weakref import WeakValueDictionary

from primdnn.engine.errors import InvalidArgumentsError
from primdnn.engine.tensor.memory import MAX_BYTES

_serials = count()


class Atom:
    """A symbol if `function` is None. Atoms are equal only if they are the same object."""

    __slots__ = ("__weakref__", "args", "function", "is_natural", "serial")

    def __init__(
        self, function: Callable[..., Any] | None, args: tuple["Size", ...], is_natural: bool
    ) -> None:
        self.function, self.args, self.serial = function, args, next(_serials)
        # Whether it is known to be an integer that is not negative.
        self.is_natural = is_natural


Monomial = tuple[Atom, ...]


class Expr:
    """A sum of terms, each a product of atoms times an integer. It is never a plain number."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Expr) and self.terms == other.terms)

    def __add__(self, other: "Size") -> "Size":
        return _sum([*self.terms.items(), *_terms(other).items()])

    def __mul__(self, other: "Size") -> "Size":
        if len(self.terms) * len(_terms(other)) > 64 or max(map(len, self.terms)) > 16:
            natural = is_natural(self) and is_natural(other)
            unexpanded: Size = apply(operator.mul, self, other, natural=natural)
            return unexpanded
        return _sum(
            (tuple(sorted(left + right, key=_by_serial)), a * b)
            for left, a in self.terms.items()
            for right, b in _terms(other).items()
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Size":
        return self * -1

    def __sub__(self, other: "Size") -> "Size":
        return self + other * -1

    def __rsub__(self, other: "Size") -> "Size":
        return self * -1 + other

    def __floordiv__(self, other: "Size") -> "Size":
        return floor_div(self, other)

    def __rfloordiv__(self, other: "Size") -> "Size":
        return floor_div(other, self)

    def __mod__(self, other: "Size") -> "Size":
        return self - floor_div(self, other) * other

    def __rmod__(self, other: "Size") -> "Size":
        return other - floor_div(other, self) * self

    def __repr__(self) -> str:
        return "?"

    @property
    def atom(self) -> Atom | None:
        """The atom, if this is nothing but one."""
        (monomial, factor), *rest = self.terms.items()
        return monomial[0] if not rest and factor == 1 and len(monomial) == 1 else None


Size = int | Expr
Shape = tuple[Size, ...]
_by_serial = operator.attrgetter("serial")
_applications: "WeakValueDictionary[tuple[Any, ...], Atom]" = WeakValueDictionary()


def _terms(size: Size) -> dict[Monomial, int]:
    return size.terms if isinstance(size, Expr) else {(): size}


def _sum(terms: Iterable[tuple[Monomial, int]]) -> Size:
    total: dict[Monomial, int] = {}
    for monomial, factor in terms:
        total[monomial] = total.get(monomial, 0) + factor
    total = {monomial: factor for monomial, factor in total.items() if factor}
    return Expr(total) if any(total) else total.get((), 0)


def symbol(*, natural: bool = True) -> Expr:
    """A new unknown. One that is not `natural` may be any number that is read from a tensor."""
    return Expr({(Atom(None, (), natural),): 1})


def apply(function: Callable[..., Any], *args: Any, natural: bool = False) -> Any:
    """`function(*args)`: now if they are all known, and otherwise when a call brings them."""
    if not any(isinstance(arg, Expr) for arg in args):
        return function(*args)
    atom = _applications.setdefault((function, *args), Atom(function, args, natural))
    return Expr({(atom,): 1})


def is_natural(size: Size) -> bool:
    """Whether the size is known never to be negative."""
    return all(
        factor >= 0 and all(atom.is_natural for atom in monomial)
        for monomial, factor in _terms(size).items()
    )


def as_natural(size: Size) -> Size:
    """The same size, for one that cannot be negative though its form does not show it."""
    return size if is_natural(size) else apply(_checked_natural, size, natural=True)


def _checked_natural(size: int) -> int:
    if size < 0:
        raise InvalidArgumentsError(f"a size comes to {size}, but it may not be negative")
    return size


def _floor_div(a: int, b: int) -> int:
    return a // b if b else 0


def floor_div(a: Size, b: Size) -> Size:
    """The quotient, rounded down. Division by zero gives zero, as in the kernels."""
    if isinstance(b, int) and b > 0:
        whole = _sum((m, f // b) for m, f in _terms(a).items() if not m or f % b == 0)
        rest = a - whole * b
        quotient: Size = apply(_floor_div, rest, b, natural=is_natural(rest))
        return whole + quotient
    unknown: Size = apply(_floor_div, a, b, natural=is_natural(a) and is_natural(b))
    return unknown


def exact_div(a: Size, b: Size) -> Size:
    """The quotient, for a `b` that is not zero. Common atoms cancel."""
    if a == b:
        return 1
    (divisor, factor), *rest = _terms(b).items()
    terms = []
    for monomial, coefficient in _terms(a).items():
        left = list(monomial)
        for atom in divisor:
            if atom in left:
                left.remove(atom)
        if rest or not factor or len(left) + len(divisor) != len(monomial):
            return floor_div(a, b)
        terms.append((tuple(left), coefficient))
    return floor_div(_sum(terms), factor)


def ceil_div(a: Size, b: Size) -> Size:
    """The quotient by a positive number, rounded up."""
    return floor_div(a + b - 1, b)


def _is_at_least(a: Size, b: Size) -> bool:
    """Whether that is known. No tensor is as long as the ends that mean "all the rest"."""
    is_beyond = isinstance(a, int) and a > MAX_BYTES and isinstance(b, Expr) and is_natural(b)
    return is_beyond or is_natural(a - b)


def minimum(a: Size, b: Size) -> Size:
    """The lesser."""
    if _is_at_least(a, b) or _is_at_least(b, a):
        return b if _is_at_least(a, b) else a
    least: Size = apply(min, a, b, natural=is_natural(a) and is_natural(b))
    return least


def maximum(a: Size, b: Size) -> Size:
    """The greater."""
    if _is_at_least(a, b) or _is_at_least(b, a):
        return a if _is_at_least(a, b) else b
    most: Size = apply(max, a, b, natural=is_natural(a) or is_natural(b))
    return most


def less(a: Size, b: Size) -> Size:
    """1 if `a < b`, and otherwise 0."""
    if is_natural(a - b) or is_natural(b - a - 1):
        return int(not is_natural(a - b))
    truth: Size = apply(operator.lt, a, b, natural=True)
    return truth


def equal(a: Size, b: Size) -> Size:
    """1 if they are equal, and otherwise 0."""
    if a == b or is_natural(a - b - 1) or is_natural(b - a - 1):
        return int(a == b)
    truth: Size = apply(operator.eq, a, b, natural=True)
    return truth


def _broadcast(*sizes: int) -> int:
    others = set(sizes) - {1}
    if len(others) > 1:
        listed = " and ".join(map(str, sorted(others)))
        raise InvalidArgumentsError(f"axes of sizes {listed} meet, but they must broadcast")
    return others.pop() if others else 1


def broadcast(a: Size, b: Size) -> Size:
    """The size that two axes stretch to, as in NumPy. A known size other than 1 must win."""
    if isinstance(a, int) and isinstance(b, int):
        return _broadcast(a, b)
    if isinstance(a, int) or isinstance(b, int):
        known, other = (a, b) if isinstance(a, int) else (b, a)
        return other if known == 1 else known
    parts: set[Size] = set()
    for size in (a, b):
        atom = size.atom
        parts.update(atom.args if atom and atom.function is _broadcast else [size])
    if len(parts) == 1:
        return a
    stretched: Size = apply(_broadcast, *sorted(parts, key=hash), natural=True)
    return stretched


def broadcast_shapes(*shapes: Shape) -> Shape:
    """The shape that these stretch to, as in NumPy."""
    result: list[Size] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            result[axis] = broadcast(result[axis], size)
    return tuple(result)


def element_count(shape: Iterable[Size]) -> Size:
    """The product of the sizes."""
    return prod(shape)


def expressions_in(value: Any) -> Iterator[Expr]:
    """The symbolic sizes in a size, or in nested tuples of them."""
    if isinstance(value, Expr):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from expressions_in(item)


def is_static(value: Any) -> bool:
    """Whether a size, or nested tuples of them, hold nothing symbolic."""
    return next(expressions_in(value), None) is None


def _atoms_in(sizes: Iterable[Any]) -> Iterator[Atom]:
    for size in sizes:
        if isinstance(size, Expr):
            for monomial in size.terms:
                yield from monomial


def symbols_in(sizes: Iterable[Size]) -> list[Atom]:
    """The symbols that these sizes depend on."""
    seen: set[Atom] = set()
    left = list(_atoms_in(sizes))
    while left:
        if (atom := left.pop()) not in seen:
            seen.add(atom)
            left += _atoms_in(atom.args)
    return sorted((atom for atom in seen if atom.function is None), key=_by_serial)


class UnboundError(Exception):
    """A size depends on a symbol whose value is not known yet."""


class Bindings(dict[Atom, Any]):
    """The values of symbols in one call. It remembers those of the atoms that it works out."""

    def evaluate(self, size: Any) -> Any:
        """The number that a size comes to. Anything else is returned as it is."""
        if type(size) is not Expr:
            return size
        total = 0
        for monomial, term in size.terms.items():
            for atom in monomial:
                term *= self[atom]
            total += term
        return total

    def resolve(self, value: Any) -> Any:
        """`evaluate`, inside nested tuples too."""
        return tuple(map(self.resolve, value)) if type(value) is tuple else self.evaluate(value)

    def __missing__(self, wanted: Atom) -> Any:
        # Sizes may be nested as deeply as the graph is long, so this keeps its own stack.
        stack = [wanted]
        while stack:
            atom = stack[-1]
            if atom.function is None:
                raise UnboundError
            if unknown := [inner for inner in _atoms_in(atom.args) if inner not in self]:
                stack += unknown
            else:
                self[stack.pop()] = atom.function(*map(self.evaluate, atom.args))
        return self[wanted]
