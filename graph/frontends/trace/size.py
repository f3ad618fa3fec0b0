"""`TracedSize`: a size in a traced tensor's shape."""

import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from primdnn.engine.errors import invalid
from primdnn.engine.tensor.memory import Array
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.trace.markers import Traced, TracedNumber
from primdnn.graph.frontends.trace.recorder import Recorder
from primdnn.graph.ir import Value
from primdnn.graph.sizes import Expr, Size

_Binary = Callable[[Any, Any], Any]


def _method(
    on_numbers: _Binary, on_sizes: _Binary | None = None, *, reflected: bool = False
) -> Callable[["TracedSize", Any], Any]:
    """An operator. Without `on_sizes`, or beside a float, it needs the size's value."""

    def method(self: "TracedSize", other: Any) -> Any:
        order = -1 if reflected else 1
        if isinstance(other, Traced) and not isinstance(other, TracedSize):
            return NotImplemented
        if on_sizes is None or not isinstance(other, numbers.Integral):
            return on_numbers(*(int(self), other)[::order])
        result = on_sizes(*(self.expr, as_size(self.recorder, other))[::order])
        return self.with_size(result)

    return method


def _both(on_numbers: _Binary, on_sizes: _Binary | None = None) -> tuple[Any, Any]:
    return _method(on_numbers, on_sizes), _method(on_numbers, on_sizes, reflected=True)


def _comparison(on_numbers: _Binary, on_sizes: _Binary) -> Any:
    """The trace is tied to the answer, and serves every size that gives the same one."""
    compare = _method(on_numbers, on_sizes)

    def method(self: "TracedSize", other: Any) -> Any:
        answer = compare(self, other)
        return bool(answer) if isinstance(answer, numbers.Integral) else answer

    return method


class TracedSize(TracedNumber):
    """It stays symbolic under `+`, `-`, `*`, `//` and `%`. Any other use ties the trace to it."""

    __slots__ = ("_tensor_of", "expr", "recorder")

    def __init__(
        self, recorder: Recorder, expr: Expr, tensor_of: Callable[[Recorder, Value], Traced]
    ) -> None:
        self.recorder, self.expr, self._tensor_of = recorder, expr, tensor_of

    def with_size(self, size: Size) -> "TracedSize | int":
        """Another size of the same trace."""
        return TracedSize(self.recorder, size, self._tensor_of) if isinstance(size, Expr) else size

    def indices_of(self, numbers: Any) -> Traced:
        """An s64 tensor of a size, or of a list of sizes and ints, in the same trace."""
        is_list = isinstance(numbers, list | tuple)
        elements = [as_size(self.recorder, each) for each in (numbers if is_list else [numbers])]
        value = ops.from_sizes(self.recorder.graph, elements, dims=None if is_list else ())
        return self._tensor_of(self.recorder, value)

    __add__, __radd__ = _both(operator.add, operator.add)
    __sub__, __rsub__ = _both(operator.sub, operator.sub)
    __mul__, __rmul__ = _both(operator.mul, operator.mul)
    __floordiv__, __rfloordiv__ = _both(operator.floordiv, operator.floordiv)
    __mod__, __rmod__ = _both(operator.mod, operator.mod)
    __divmod__, __rdivmod__ = _both(divmod)
    __truediv__, __rtruediv__ = _both(operator.truediv)
    __pow__, __rpow__ = _both(operator.pow)
    __and__, __rand__ = _both(operator.and_)
    __or__, __ror__ = _both(operator.or_)
    __xor__, __rxor__ = _both(operator.xor)
    __lshift__, __rlshift__ = _both(operator.lshift)
    __rshift__, __rrshift__ = _both(operator.rshift)
    __eq__ = _comparison(operator.eq, sizes.equal)
    __ne__ = _comparison(operator.ne, lambda a, b: 1 - sizes.equal(a, b))
    __lt__ = _comparison(operator.lt, sizes.less)
    __gt__ = _comparison(operator.gt, lambda a, b: sizes.less(b, a))
    __le__ = _comparison(operator.le, lambda a, b: 1 - sizes.less(b, a))
    __ge__ = _comparison(operator.ge, lambda a, b: 1 - sizes.less(a, b))

    def __neg__(self) -> "TracedSize | int":
        return self.with_size(-self.expr)

    def __pos__(self) -> "TracedSize":
        return self

    def __abs__(self) -> "TracedSize | int":
        return self.with_size(sizes.maximum(self.expr, -self.expr))

    def __round__(self, digits: int | None = None) -> int:
        return round(int(self), digits)

    def __index__(self) -> int:
        return int(self.recorder.graph.concrete(self.expr))

    def __bool__(self) -> bool:
        return not self.recorder.graph.concrete(sizes.equal(self.expr, 0))

    def __hash__(self) -> int:
        return hash(int(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(int(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*map_sizes(inputs, int), **options)

    def __repr__(self) -> str:
        return f"<traced size, now {self.recorder.example((self.expr,))[0]}>"


numbers.Integral.register(TracedSize)


def as_size(recorder: Recorder, number: Any) -> Size:
    """An integer or a traced size, as the graph spells it."""
    if isinstance(number, TracedSize):
        recorder.check_owns(number.recorder)
        return number.expr
    try:
        return operator.index(number)
    except TypeError:
        raise invalid("a size or an index", number, "it must be an integer") from None


def map_sizes(value: Any, function: Callable[[TracedSize], Any]) -> Any:
    """Replaces the traced sizes in a value, or in nested lists and tuples."""
    if isinstance(value, list | tuple):
        items = [map_sizes(item, function) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return function(value) if isinstance(value, TracedSize) else value
