"""Computes operators on small tensors of sizes, while a graph is being built.

Exporters spell a reshape's dims as a chain of operators on the result of `Shape`. Following that
chain here leaves a symbolic size in the graph, and no step to run.
"""

import operator
from collections.abc import Callable, Mapping
from functools import cache, reduce
from typing import Any

import numpy as np

from primdnn.engine.tensor.data_type import BOOL, F32, S32, S64, DataType
from primdnn.engine.tensor.layout import Dims
from primdnn.engine.tensor.memory import Array
from primdnn.graph import sizes
from primdnn.graph.ir import Node
from primdnn.graph.sizes import Expr, Size, apply


def _trunc_div(a: int, b: int) -> int:
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1) if b else 0


def _truncating(a: Size, b: Size) -> Any:
    return a // b if sizes.is_natural(a) and sizes.is_natural(b - 1) else apply(_trunc_div, a, b)


def _mod(a: int, b: int) -> int:
    return a % b if b else 0


_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": lambda a: sizes.maximum(a, -a),
    "min": sizes.minimum,
    "max": sizes.maximum,
    "div_trunc": _truncating,
    "div_floor": sizes.floor_div,
    "mod": lambda a, b: apply(_mod, a, b, natural=sizes.is_natural(b)),
    "eq": sizes.equal,
    "ne": lambda a, b: 1 - sizes.equal(a, b),
    "lt": sizes.less,
    "gt": lambda a, b: sizes.less(b, a),
    "ge": lambda a, b: 1 - sizes.less(a, b),
    "le": lambda a, b: 1 - sizes.less(b, a),
}
_ON_BOOLS: dict[str, Callable[..., Any]] = {
    "not": lambda a: 1 - a,
    "and": operator.mul,
    "or": sizes.maximum,
}
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "min": np.minimum,
    "max": np.maximum,
    "neg": np.negative,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "reciprocal": np.reciprocal,
}


@cache
def _in_f32(function: Callable[..., Any]) -> Callable[..., float]:
    def compute(*args: float) -> float:
        with np.errstate(all="ignore"):
            return float(function(*map(np.float32, args)))

    return compute


def _wrapped(number: int, dtype: DataType) -> int:
    lowest, highest = dtype.limits
    return (number - lowest) % (highest - lowest + 1) + lowest


@cache
def _converter(source: DataType, target: DataType) -> Callable[[Any], Any]:
    def convert(number: Any) -> Any:
        if target is BOOL:
            return int(number != 0)
        if target.is_integer:
            return _wrapped(int(number), target) if np.isfinite(float(number)) else 0
        return float(np.float32(number))

    return convert


def _cast(element: Any, source: DataType, target: DataType) -> Any:
    # A size is taken to fit in 32 bits where the model says that it does.
    is_size = target is S32 and isinstance(element, Expr) and sizes.is_natural(element)
    if source is target or (source.is_integer and (target is S64 or is_size)):
        return element
    return apply(_converter(source, target), element)


def _choose(condition: Any, x: Any, y: Any) -> Any:
    return x if condition else y


def _select(condition: Any, x: Any, y: Any) -> Any:
    if not isinstance(condition, Expr) or x == y:
        return _choose(condition, x, y)
    return apply(_choose, condition, x, y)


def _each(function: Callable[..., Any], *arrays: Array) -> Array:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _scalar_function(node: Node, algorithm: str, result: DataType) -> Callable[..., Any] | None:
    types = {value.dtype for value in node.inputs.values()}
    if types == {BOOL} and algorithm in _ON_BOOLS:
        return _ON_BOOLS[algorithm]
    if types == {F32} and result is F32 and algorithm in _ON_FLOATS:
        return lambda *args: apply(_in_f32(_ON_FLOATS[algorithm]), *args)
    may_overflow = algorithm in ("add", "sub", "mul", "neg", "abs", "div_trunc", "div_floor")
    is_exact = node.attrs.get("wrap") or not may_overflow
    if all(dtype.is_integer for dtype in (*types, result)) and is_exact:
        return _ON_INTEGERS.get(algorithm)
    return None


def view_of(node: Node, array: Array, dims: Dims) -> Array:
    """What a view whose sizes are all known makes of an array."""
    if node.kind == "view_transpose":
        return array.transpose(node.attrs["axes"])
    if node.kind == "view_slice":
        for axis, (start, step) in enumerate(
            zip(node.attrs["starts"], node.attrs["steps"], strict=True)
        ):
            array = array.swapaxes(0, axis)[start::step][: dims[axis]].swapaxes(0, axis)
        return array
    return array.reshape(dims) if node.kind == "view_reshape" else np.broadcast_to(array, dims)


def compute(node: Node, inputs: Mapping[str, Array], dtype: DataType, dims: Dims) -> Array | None:
    """A node's result from its inputs' elements, or None for an operator that is not followed."""
    attrs, arrays = node.attrs, list(inputs.values())
    if not node.is_plain or not sizes.is_static(tuple(attrs.values())):
        return None
    match node.kind:
        case "view_reshape" | "view_transpose" | "view_slice" | "view_broadcast":
            return view_of(node, inputs["src"], dims)
        case "concat":
            return np.concatenate(arrays, attrs["axis"])
        case "gather":
            source, indices = arrays
            length = source.shape[attrs["axis"]]
            if all(not isinstance(i, Expr) and -length <= i < length for i in indices.flat):
                return np.asarray(source.take(indices.astype(np.int64), attrs["axis"]), object)
        case "select":
            return _each(_select, *arrays)
        case "cast" if dtype.is_integer or dtype is F32:
            source_type = node.inputs["src"].dtype
            return _each(lambda element: _cast(element, source_type, dtype), *arrays)
        case "binary" | "eltwise":
            if function := _scalar_function(node, attrs["algorithm"], dtype):
                return _each(function, *arrays)
        case "reduction" if inputs["src"].size and dims == (1,) * len(dims):
            algorithm = {"sum": "add"}.get(attrs["algorithm"], attrs["algorithm"])
            if dtype.is_integer and (function := _scalar_function(node, algorithm, dtype)):
                return np.full(dims, reduce(function, inputs["src"].flat), object)
    return None


def as_array(elements: list[Any], dtype: DataType, dims: Dims) -> Array:
    """Python numbers as a tensor. Integers wrap."""
    if dtype.is_integer:
        elements = [_wrapped(int(element), dtype) for element in elements]
    return np.array(elements, dtype.numpy).reshape(dims)
