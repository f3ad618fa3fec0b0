"""The public enums. A member's string works wherever the member does."""

from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from primdnn.cdefs import lib
from primdnn.engine.errors import invalid


class Status(StrEnum):
    """What `PrimitiveDesc.init` found."""

    SUCCESS = "success"
    UNIMPLEMENTED = "unimplemented"
    INVALID_ARGUMENTS = "invalid_arguments"


class PropKind(StrEnum):
    """The direction of a problem. `backward` means every gradient."""

    FORWARD_TRAINING = "forward_training"
    FORWARD_INFERENCE = "forward_inference"
    BACKWARD_DATA = "backward_data"
    BACKWARD_WEIGHTS = "backward_weights"
    BACKWARD = "backward"

    @property
    def is_forward(self) -> bool:
        """Whether this is one of the two forward kinds."""
        return self.startswith("forward")


class DataType(StrEnum):
    """The type of a tensor's elements. `size` counts bytes, and `code` is its name in C."""

    F32 = "f32"
    BF16 = "bf16"
    F16 = "f16"
    S32 = "s32"
    S8 = "s8"
    U8 = "u8"

    def __init__(self, value: str) -> None:
        self.size = int(value.lstrip("bfsu")) // 8
        self.is_integer = value[0] in "su"
        self.code: int = getattr(lib, f"TYPE_{value.upper()}")

    @property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy dtype; for bf16, that of ml_dtypes."""
        if self is DataType.BF16:
            import ml_dtypes

            bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
            return bfloat16
        return _NUMPY_TYPES[self]

    @classmethod
    def _missing_(cls, value: object) -> "DataType":
        return data_type("dtype", value)


F32, BF16, F16, S32, S8, U8 = DataType
FLOAT_TYPES = (F32, BF16, F16)
INT8_TYPES = (S8, U8)
DataTypeLike = DataType | str | DTypeLike

_NUMPY_TYPES: dict[DataType, np.dtype[Any]] = {
    ours: np.dtype(theirs)
    for ours, theirs in {F32: "f4", F16: "f2", S32: "i4", S8: "i1", U8: "u1"}.items()
}
_OUR_TYPES = {theirs: ours for ours, theirs in _NUMPY_TYPES.items()}
_NAMED_TYPES = {dtype.value: dtype for dtype in DataType}


def data_type(name: str, value: Any) -> DataType:
    """Parses a data type. A string is always ours, since NumPy's "u8" is 64 bits wide."""
    if isinstance(value, str):
        if value in _NAMED_TYPES:
            return _NAMED_TYPES[value]
    elif isinstance(value, np.dtype | type):
        try:
            dtype = np.dtype(value)
        except (TypeError, ValueError):
            dtype = np.dtype(object)
        if dtype in _OUR_TYPES:
            return _OUR_TYPES[dtype]
        if dtype.name == "bfloat16" and dtype.isnative:
            return BF16
    raise invalid(name, value, f"it must be one of {', '.join(DataType)}, in native byte order")
