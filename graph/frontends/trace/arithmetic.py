"""Python's operators as NumPy defines them, but with f32 wherever NumPy would give float64."""

from primdnn.engine.describe.attr import COMPARISONS
from primdnn.engine.errors import InvalidArgumentsError, UnimplementedError, shown
from primdnn.engine.tensor.data_type import BOOL, F32, S8, S64, DataType, narrowest_integer
from primdnn.graph import ops
from primdnn.graph.ir import Value
from primdnn.graph.ops.base import Operand
from primdnn.graph.sizes import Expr

_LOGICAL = ("and", "or", "xor")
_ON_BOOLS = {"add": "or", "mul": "and"}


def promoted(a: DataType, b: DataType) -> DataType:
    """The type in which two tensors meet."""
    if a is b or BOOL in (a, b):
        return a if b is BOOL else b
    if a.is_integer and b.is_integer:
        lowest, highest = zip(a.limits, b.limits, strict=True)
        return narrowest_integer(min(lowest), max(highest)) or S64
    narrow, wide = sorted((a, b), key=lambda dtype: dtype.size)
    return wide if narrow.size == 1 else F32


def _type_beside(number: float | Expr, dtype: DataType, algorithm: str) -> DataType:
    """A Python number takes the tensor's type, if that is of its kind."""
    if not dtype.is_integer or isinstance(number, bool):
        return dtype
    if isinstance(number, float) or algorithm == "div":
        return F32
    if dtype is BOOL or algorithm in COMPARISONS:
        dtype = S64
    if isinstance(number, int) and not dtype.limits[0] <= number <= dtype.limits[1]:
        raise InvalidArgumentsError(f"the Python integer {shown(number)} does not fit in {dtype}")
    return dtype


def _as_values(x: Operand, y: Operand, algorithm: str) -> list[Value]:
    like = x if isinstance(x, Value) else y
    assert isinstance(like, Value), "one operand must be a tensor"
    return [
        each
        if isinstance(each, Value)
        else ops.from_sizes(like.graph, [each], _type_beside(each, like.dtype, algorithm), ())
        for each in (x, y)
    ]


def binary(left: Operand, right: Operand, algorithm: str) -> Value:
    """`algorithm` is `BinaryDesc`'s name for the operator, or `matmul`."""
    x, y = _as_values(left, right, algorithm)
    if algorithm in COMPARISONS:
        return ops.binary(x, y, algorithm)
    dtype = promoted(x.dtype, y.dtype)
    if algorithm in _LOGICAL and dtype is not BOOL:
        raise UnimplementedError(f"&, | and ^ take bool tensors, but these come to {dtype}")
    if algorithm == "div" and dtype.is_integer:
        dtype = F32
    elif dtype is BOOL and algorithm == "sub":
        raise InvalidArgumentsError("bool tensors cannot be subtracted: use ^")
    elif dtype is BOOL:
        algorithm = _ON_BOOLS.get(algorithm, algorithm)
        dtype = BOOL if algorithm in (*_LOGICAL, "matmul") else S8
    x, y = ops.cast(x, dtype), ops.cast(y, dtype)
    if algorithm != "matmul":
        return ops.binary(x, y, algorithm)
    return _integer_matmul(x, y) if dtype.is_integer else ops.matmul(x, y)


def _integer_matmul(x: Value, w: Value) -> Value:
    """The primitive takes only 8-bit integers, and saturates. This is exact, and wraps."""
    if not x.rank or not w.rank:
        raise InvalidArgumentsError("@ needs factors with at least one axis")
    graph, dtype = x.graph, x.dtype
    depths = graph.concrete(x.dims[-1]), graph.concrete(w.dims[-2:][0])
    if depths[0] != depths[1]:
        raise InvalidArgumentsError(f"@ needs one K, but the factors have {shown(depths)}")
    axis = -2 if w.rank > 1 else -1
    if w.rank > 1:
        x, w = ops.unsqueeze(x, [-1]), ops.unsqueeze(w, [-3]) if x.rank > 1 else w
    products = ops.mul(ops.cast(x, S64), ops.cast(w, S64))
    return ops.cast(ops.squeeze(ops.reduction(products, "sum", [axis]), [axis]), dtype)


def unary(x: Value, algorithm: str) -> Value:
    """`neg`, `abs` or `not`."""
    if algorithm == "not" and x.dtype is not BOOL:
        if not x.dtype.is_integer:
            raise InvalidArgumentsError(f"~ takes a bool or integer tensor, but this is {x.dtype}")
        return ops.sub(ops.eltwise(x, "neg"), 1)
    if algorithm == "neg" and x.dtype is BOOL:
        raise InvalidArgumentsError("a bool tensor cannot be negated: use ~")
    return ops.eltwise(x, algorithm)
