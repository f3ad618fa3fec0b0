"""The table of element types. `cdefs/include/core.h` gives each its code in C."""

from contextlib import suppress
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from primdnn.cdefs import lib
from primdnn.engine.errors import invalid


class DataType(StrEnum):
    """The type of a tensor's elements. `size` counts bytes, and `code` is its name in C."""

    size: int
    is_integer: bool
    code: int
    numpy_name: str

    # Our name, NumPy's name, the size, and whether it is an integer.
    F32 = "f32", "float32", 4, False
    BF16 = "bf16", "bfloat16", 2, False
    F16 = "f16", "float16", 2, False
    S32 = "s32", "int32", 4, True
    S8 = "s8", "int8", 1, True
    U8 = "u8", "uint8", 1, True

    def __new__(cls, name: str, *_: object) -> Self:
        member = str.__new__(cls, name)
        member._value_ = name
        return member

    def __init__(
        self, name: str, numpy_name: str = "", size: int = 0, is_integer: bool = False
    ) -> None:
        self.size, self.is_integer, self.numpy_name = size, is_integer, numpy_name
        self.code = getattr(lib, f"TYPE_{name.upper()}")

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy dtype; for bf16, that of ml_dtypes."""
        if not hasattr(np, self.numpy_name):
            import ml_dtypes  # noqa: F401  (registers the name)
        return np.dtype(self.numpy_name)

    @classmethod
    def of_numpy(cls, dtype: np.dtype[Any]) -> "DataType | None":
        """The type that a NumPy dtype stands for, if there is one."""
        rows = (row for row in cls if row.numpy_name == dtype.name)
        return next(rows, None) if dtype.isnative else None

    @classmethod
    def _missing_(cls, value: object) -> "DataType":
        return data_type("dtype", value)


F32, BF16, F16, S32, S8, U8 = DataType
FLOAT_TYPES = (F32, BF16, F16)
INT8_TYPES = (S8, U8)
DataTypeLike = DataType | str | DTypeLike

_BY_NAME = {dtype.value: dtype for dtype in DataType}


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
