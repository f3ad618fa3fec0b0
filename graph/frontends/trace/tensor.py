"""`TracedTensor`: what a compiled function gets in place of each array."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any, NoReturn

import numpy as np

from primdnn.engine.errors import Error, InvalidArgumentsError, invalid
from primdnn.engine.tensor.data_type import BOOL, DataType, DataTypeLike, data_type
from primdnn.engine.tensor.torch_view import view_of
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.trace import arithmetic
from primdnn.graph.frontends.trace.markers import Traced
from primdnn.graph.frontends.trace.recorder import Recorder, Storage, View
from primdnn.graph.frontends.trace.size import TracedSize, as_size
from primdnn.graph.frontends.trace.slicing import indexed
from primdnn.graph.ir import Value
from primdnn.graph.ops.base import Operand
from primdnn.graph.sizes import Expr

# NumPy hands `array + tensor` over as one of these.
_ALGORITHMS: dict[Any, str] = {
    **{np.add: "add", np.subtract: "sub", np.multiply: "mul", np.divide: "div"},
    **{np.floor_divide: "div_floor", np.remainder: "mod", np.power: "pow", np.matmul: "matmul"},
    **{np.bitwise_and: "and", np.bitwise_or: "or", np.bitwise_xor: "xor"},
    **{np.equal: "eq", np.not_equal: "ne", np.less: "lt", np.less_equal: "le"},
    **{np.greater: "gt", np.greater_equal: "ge"},
}
_Method = Callable[["TracedTensor", Any], Any]


def _operators(algorithm: str) -> tuple[_Method, _Method, _Method]:
    """The methods for `x + y`, `y + x` and `x += y`."""

    def forward(self: "TracedTensor", other: Any) -> Any:
        return _combined(self.recorder, self, other, algorithm)

    def reflected(self: "TracedTensor", other: Any) -> Any:
        return _combined(self.recorder, other, self, algorithm)

    def in_place(self: "TracedTensor", other: Any) -> Any:
        result = _combined(self.recorder, self, other, algorithm).value
        dtype = self.value.dtype
        if _kind(result.dtype) > _kind(dtype):
            raise InvalidArgumentsError(f"the result is {result.dtype}, so it cannot go in {dtype}")
        self.store(result, ("src0", "src1") if algorithm != "matmul" else ())
        return self

    return forward, reflected, in_place


def _kind(dtype: DataType) -> int:
    return 0 if dtype is BOOL else 1 if dtype.is_integer else 2


class TracedTensor(Traced):
    """It has a shape and a type, but no values. Each use adds to the graph."""

    __slots__ = ("recorder", "view")

    def __init__(self, recorder: Recorder, view: View) -> None:
        self.recorder, self.view = recorder, view

    @classmethod
    def of(cls, recorder: Recorder, value: Value) -> "TracedTensor":
        """A tensor with memory of its own."""
        return cls(recorder, View(Storage(value)))

    @property
    def value(self) -> Value:
        """The graph's value for what the tensor holds now."""
        self.recorder.check_owns(self.recorder)
        return self.view.value

    @property
    def shape(self) -> tuple[Any, ...]:
        """Ints where the model fixes a size, and otherwise traced sizes."""
        return tuple(
            TracedSize(self.recorder, size, TracedTensor.of) if isinstance(size, Expr) else size
            for size in self.value.dims
        )

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self.value.rank

    @property
    def size(self) -> Any:
        """The number of elements."""
        return prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype."""
        return self.value.dtype.numpy

    @property
    def T(self) -> "TracedTensor":
        """A view with the axes reversed."""
        return self.transpose()

    def reshape(self, *shape: Any) -> "TracedTensor":
        """A view of the same elements in row-major order. One size may be -1."""
        dims = [as_size(self.recorder, size) for size in _unpacked(shape)]
        view = self._viewed("reshape", lambda x: ops.reshape(x, dims), may_copy=True)
        before, after = (self.recorder.example(each.value.dims) for each in (self, view))
        if prod(before) != prod(after):
            raise invalid("shape", shape, f"it must hold exactly the elements of {before}")
        return view

    def transpose(self, *axes: Any) -> "TracedTensor":
        """A view whose axis i is `axes[i]`. With none, they are reversed."""
        order = None if not axes or axes[0] is None else _unpacked(axes)
        return self._viewed("transpose", lambda x: ops.transpose(x, order))

    def swapaxes(self, first: int, second: int) -> "TracedTensor":
        """A view with two axes exchanged."""
        order = list(range(self.ndim))
        a, b = (ops.axis_of(self.value, axis) for axis in (first, second))
        order[a], order[b] = b, a
        return self.transpose(order)

    def astype(self, dtype: DataTypeLike) -> "TracedTensor":
        """A copy in another type. Floats truncate, and integers wrap."""
        self.recorder.begin("astype")
        x, wanted = self.value, data_type("dtype", _numpy_name_resolved(dtype))
        return self.of(self.recorder, ops.copy(x) if x.dtype is wanted else ops.cast(x, wanted))

    def copy(self) -> "TracedTensor":
        """A copy, which a later write to this tensor leaves alone."""
        return self.astype(self.dtype)

    def store(self, result: Value, in_place: tuple[str, ...] = ()) -> None:
        """Writes a result here, converted and broadcast as in NumPy's assignment."""
        target = self.value
        given, wanted = map(self.recorder.example, (result.dims, target.dims))
        pairs = zip(reversed(given), reversed(wanted), strict=False)
        if len(given) > len(wanted) or any(size not in (1, full) for size, full in pairs):
            raise InvalidArgumentsError(f"dims {given} cannot be written to dims {wanted}")
        fitted = ops.broadcast_to(ops.cast(result, target.dtype), target.dims)
        self.view.write(fitted if fitted.node.descriptor else ops.copy(fitted), in_place)

    def __getitem__(self, key: Any) -> "TracedTensor":
        return self._viewed("slice", lambda x: indexed(self.recorder, x, key))

    def __setitem__(self, key: Any, given: Any) -> None:
        is_whole = key is ... or (isinstance(key, slice) and key == slice(None))
        target = self if is_whole else self[key]
        self.recorder.begin("assignment")
        value = ops.as_value(_operand(self.recorder, given), target.value)
        # `x[key] += y` has already written, and then assigns the view to itself.
        if value is not target.value:
            target.store(ops.copy(value))

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a tensor with no axes has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator["TracedTensor"]:
        return (self[index] for index in range(len(self)))

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("sub")
    __mul__, __rmul__, __imul__ = _operators("mul")
    __truediv__, __rtruediv__, __itruediv__ = _operators("div")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("div_floor")
    __mod__, __rmod__, __imod__ = _operators("mod")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("and")
    __or__, __ror__, __ior__ = _operators("or")
    __xor__, __rxor__, __ixor__ = _operators("xor")
    __eq__: Any = _operators("eq")[0]
    __ne__: Any = _operators("ne")[0]
    __lt__, __le__ = _operators("lt")[0], _operators("le")[0]
    __gt__, __ge__ = _operators("gt")[0], _operators("ge")[0]

    def __neg__(self) -> "TracedTensor":
        return self._unary("neg")

    def __abs__(self) -> "TracedTensor":
        return self._unary("abs")

    def __invert__(self) -> "TracedTensor":
        return self._unary("not")

    def __pos__(self) -> "TracedTensor":
        return self.copy()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc not in _ALGORITHMS or method != "__call__" or options:
            self._refuse_value()
        left, right = inputs
        return _combined(self.recorder, left, right, _ALGORITHMS[ufunc])

    def _refuse_value(self, *_: object, **__: object) -> NoReturn:
        self.recorder.check_owns(self.recorder)
        raise Error(
            "a traced tensor was asked for its value, as `if`, float() and NumPy's functions do. "
            "It has none, because the function runs once to record steps that serve every input. "
            "Use F.select to choose by value, and primdnn.functional to compute."
        )

    __bool__ = __int__ = __index__ = __float__ = __complex__ = __contains__ = _refuse_value
    __array__ = __dlpack__ = __dlpack_device__ = __reduce__ = item = tolist = _refuse_value

    def __repr__(self) -> str:
        value = self.view.value
        return f"<traced {value.dtype} tensor with dims {value.dims}>"

    def _unary(self, algorithm: str) -> "TracedTensor":
        self.recorder.begin(algorithm)
        return self.of(self.recorder, arithmetic.unary(self.value, algorithm))

    def _viewed(
        self, name: str, derive: Callable[[Value], Value], *, may_copy: bool = False
    ) -> "TracedTensor":
        self.recorder.begin(name)
        return TracedTensor(self.recorder, self.view.derived(derive, may_copy=may_copy))


def _unpacked(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """`f(1, 2)` and `f((1, 2))` mean the same."""
    is_packed = len(arguments) == 1 and isinstance(arguments[0], list | tuple | np.ndarray | range)
    return tuple(arguments[0]) if is_packed else arguments


def _numpy_name_resolved(dtype: DataTypeLike) -> DataTypeLike:
    """`astype` also takes NumPy's names, such as "float32"."""
    named = (row for row in DataType if isinstance(dtype, str) and dtype == row.numpy_name)
    return next(named, dtype)


def _operand(recorder: Recorder, given: Any) -> Operand:
    if isinstance(given, TracedTensor):
        recorder.check_owns(given.recorder)
        return given.value
    if isinstance(given, TracedSize):
        return as_size(recorder, given)
    if isinstance(given, int | float):
        return given
    view = view_of(given)
    array = np.asarray(given) if view is None else view
    if DataType.of_numpy(array.dtype) is None:
        if array.dtype.kind not in "iuf":
            raise invalid("an operand", given, "it must be a tensor or a number")
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
    return recorder.constant(array)


def _combined(recorder: Recorder, left: Any, right: Any, algorithm: str) -> TracedTensor:
    recorder.begin(algorithm)
    x, y = _operand(recorder, left), _operand(recorder, right)
    if algorithm != "matmul":
        shapes = [recorder.example(each.dims) for each in (x, y) if isinstance(each, Value)]
        sizes.broadcast_shapes(*shapes)
    return TracedTensor.of(recorder, arithmetic.binary(x, y, algorithm))
