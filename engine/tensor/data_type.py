"""The table of element types. `cdefs/data_types.h` has the same rows in C."""

from contextlib import suppress
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from primdnn.cdefs import lib
from primdnn.engine.errors import invalid


class DataType(StrEnum):
    """The type of a tensor's elements. `size` counts bytes, and `code` is its name in C.

    `bool` counts as an integer. `limits` are an integer's lowest and highest values. `s4` and `u4`
    are for a matmul's weights. They take a byte each in a plain layout, and half when packed.
    """

    bits: int
    size: int
    is_integer: bool
    limits: tuple[int, int]
    code: int
    numpy_name: str

    # Our name, NumPy's name, the bits, and an integer's limits.
    F32 = "f32", "float32", 32
    BF16 = "bf16", "bfloat16", 16
    F16 = "f16", "float16", 16
    S32 = "s32", "int32", 32, (-(2**31), 2**31 - 1)
    S8 = "s8", "int8", 8, (-128, 127)
    U8 = "u8", "uint8", 8, (0, 255)
    S64 = "s64", "int64", 64, (-(2**63), 2**63 - 1)
    BOOL = "bool", "bool", 8, (0, 1)
    S4 = "s4", "int4", 4, (-8, 7)
    U4 = "u4", "uint4", 4, (0, 15)

    def __new__(cls, name: str, *_: object) -> Self:
        member = str.__new__(cls, name)
        member._value_ = name
        return member

    def __init__(
        self, name: str, numpy_name: str = "", bits: int = 0, limits: tuple[int, int] = (0, 0)
    ) -> None:
        self.bits, self.size, self.numpy_name = bits, (bits + 7) // 8, numpy_name
        self.limits, self.is_integer = limits, limits != (0, 0)
        self.code = getattr(lib, f"TYPE_{name.upper()}")

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy dtype; for bf16, s4 and u4, that of ml_dtypes."""
        if self.numpy_name not in np.sctypeDict:
            import ml_dtypes  # noqa: F401  (registers the name)
        return np.dtype(self.numpy_name)

    @classmethod
    def of_numpy(cls, dtype: np.dtype[Any]) -> "DataType | None":
        """The type that a NumPy dtype stands for, if there is one."""
        return _of_numpy(dtype)

    @classmethod
    def _missing_(cls, value: object) -> "DataType":
        return data_type("dtype", value)


F32, BF16, F16, S32, S8, U8, S64, BOOL, S4, U4 = DataType
FLOAT_TYPES = (F32, BF16, F16)
INT8_TYPES = (S8, U8)
NIBBLE_TYPES = (S4, U4)
# What weights may be beside a float source.
CODE_TYPES = (*NIBBLE_TYPES, *INT8_TYPES)
# The integers that f32 would round.
WIDE_INTEGERS = (S32, S64)
# What an argument may be, unless its problem says otherwise.
USUAL_TYPES = (*FLOAT_TYPES, S32, *INT8_TYPES)
# Those whose elements are whole bytes, which copies and the epilogue take.
ELEMENT_TYPES = (*USUAL_TYPES, S64, BOOL)
DataTypeLike = DataType | str | DTypeLike

_BY_NAME = {dtype.value: dtype for dtype in DataType}


@lru_cache(maxsize=64)
def _of_numpy(dtype: np.dtype[Any]) -> DataType | None:
    name = dtype.name if dtype.isnative else None
    return next((row for row in DataType if row.numpy_name == name), None)


def data_type(name: str, value: Any) -> DataType:
    """Parses a data type. A string is always ours, since NumPy's "u8" is 64 bits wide."""
    found = None
    if isinstance(value, str):
        found = _BY_NAME.get(value)
    elif isinstance(value, np.dtype | type):
        with suppress(TypeError, ValueError):
            found = DataType.of_numpy(np.dtype(value))
    if found is None:
        rule = f"it must be one of {', '.join(DataType)}, in native byte order"
        raise invalid(name, value, rule)
    return found


def narrowest_integer(lowest: int, highest: int) -> DataType | None:
    """The smallest integer type other than bool that holds this range, if any does."""
    fitting = (t for t in (U8, S8, S32, S64) if t.limits[0] <= lowest and highest <= t.limits[1])
    return next(fitting, None)
