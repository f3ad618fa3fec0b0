"""Checks what a caller feeds against what the file declares."""

from typing import Any

import numpy as np

from primdnn.engine.errors import InvalidArgumentsError, shown
from primdnn.engine.tensor.dlpack import as_ndarray
from primdnn.engine.tensor.memory import with_whole_strides
from primdnn.graph.frontends.onnx.source import Declared


def checked_feed(declared: Declared, value: Any) -> Any:
    """An array of the declared type. Lists and numbers are converted, but arrays are not."""
    dtype, dims = declared.dtype, declared.dims
    if dtype is None:
        return value
    array = value if type(value) is np.ndarray else _as_array(declared, value)
    if array.dtype != dtype:
        if dtype.kind != "O" or array.dtype.kind not in "US":
            raise _wrong(declared, f"{array.dtype} with shape {array.shape}")
        array = array.astype(str).astype(object)
    # Files declare no dims both for a scalar and for a tensor of any rank.
    if dims and array.shape != dims:
        pairs = zip(dims, array.shape, strict=False)
        if len(dims) != array.ndim or any(type(a) is int and a != b for a, b in pairs):
            raise _wrong(declared, f"{array.dtype} with shape {array.shape}")
    return array if array.flags.aligned else with_whole_strides(array)


def _as_array(declared: Declared, value: Any) -> Any:
    try:
        if isinstance(value, np.ndarray | np.generic):
            return np.asarray(value)
        if not isinstance(value, list | tuple | int | float | str):
            return as_ndarray(value)
        given = np.asarray(value)
        converted = given.astype(declared.dtype)
        is_float = converted.dtype.kind in "fV" and given.dtype.kind in "biuf"
        if is_float or np.array_equal(given, converted):
            return converted
        raise ValueError("that type cannot hold its values")
    except (ValueError, TypeError, OverflowError) as error:
        raise _wrong(declared, f"{shown(value)}: {error}") from None


def _wrong(declared: Declared, given: str) -> InvalidArgumentsError:
    shape = "" if declared.dims is None else f" with shape {shown(declared.dims)}"
    expected = f"{declared.dtype}{shape}"
    return InvalidArgumentsError(
        f"input {shown(declared.name)} must be {expected}, but it is {given}"
    )
