"""Python integers, and lists of them, where f32 would round them. Tensors pass through."""

from typing import Any

import numpy as np

from primdnn.engine.errors import invalid
from primdnn.engine.tensor.data_type import S64, DataType, narrowest_integer
from primdnn.functional._call import as_array
from primdnn.graph.frontends.trace.markers import TracedNumber

NUMBERS = (int, float, list, tuple, range, np.generic, TracedNumber)
# f32 holds every integer up to this size.
EXACT_IN_F32 = 1 << 24


def integer_type(name: str, tensor: Any) -> DataType | None:
    """The type of an integer tensor. None for a float one, and for Python's numbers."""
    if type(tensor) is np.ndarray:
        known = DataType.of_numpy(tensor.dtype)
        return known if known and known.is_integer else None
    if tensor is None or (isinstance(tensor, NUMBERS) and not isinstance(tensor, np.generic)):
        return None
    dtype = getattr(tensor, "dtype", None)
    if isinstance(tensor, np.generic) or not isinstance(dtype, np.dtype | DataType):
        dtype = as_array(name, tensor).dtype
    found = dtype if isinstance(dtype, DataType) else DataType.of_numpy(dtype)
    return found if found and found.is_integer else None


def exactly(value: Any, dtype: DataType) -> Any:
    """Integers as an array of this type, or of a wider one if they need it. Others as they are."""
    if type(value) is int and dtype.limits[0] <= value <= dtype.limits[1]:
        return np.array(value, dtype.numpy)
    if not isinstance(value, NUMBERS):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) > EXACT_IN_F32:
        whole = _integers(int(value))
    else:
        whole = _integers(value)
    if whole is None:
        return value
    lowest, highest = (
        (int(whole.min()), int(whole.max())) if whole.size > 1 else (int(whole.sum()),) * 2
    )
    if not dtype.limits[0] <= lowest <= highest <= dtype.limits[1]:
        dtype = (
            narrowest_integer(min(lowest, dtype.limits[0]), max(highest, dtype.limits[1])) or S64
        )
    return whole.astype(dtype.numpy)


def beside(value: Any, name: str, tensor: Any) -> Any:
    """Python's integers exactly, if the other operand is an integer tensor."""
    dtype = integer_type(name, tensor) if isinstance(value, NUMBERS) else None
    return exactly(value, dtype) if dtype else value


def as_indices(name: str, value: Any) -> Any:
    """An index, or a list of indices or lengths, as s64."""
    if not isinstance(value, NUMBERS):
        return value
    for number in value if isinstance(value, list | tuple) else [value]:
        if isinstance(number, TracedNumber):
            return number.indices_of(value)
    whole = _integers(value)
    if whole is None:
        raise invalid(
            name, value, "it must be a tensor, or a regular list of integers that fit s64"
        )
    return whole


def _integers(value: Any) -> np.ndarray[Any, Any] | None:
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    fits = array.dtype.kind == "i" or (array.dtype.kind == "u" and (array < 1 << 63).all())
    return array.astype(np.int64, copy=False) if fits or not array.size else None
