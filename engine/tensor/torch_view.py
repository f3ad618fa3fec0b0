"""NumPy views of PyTorch's ordinary tensors, in a fraction of the time that DLPack takes.

This never imports PyTorch. `Tensor.numpy()` would not do: it has no bf16, and it stops the tensor
from ever being resized.
"""

import ctypes
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from primdnn.engine.tensor.data_type import ELEMENT_TYPES
from primdnn.engine.tensor.layout import Dims

_TENSOR, _PARAMETER = ("torch", "Tensor"), ("torch.nn.parameter", "Parameter")


@lru_cache(maxsize=64)
def is_parameter(kind: type) -> bool:
    """Whether a class is `torch.nn.Parameter`, or derives from it."""
    return any((base.__module__, base.__name__) == _PARAMETER for base in kind.__mro__)


def view_of(tensor: Any) -> NDArray[Any] | None:
    """The view, or None for anything unusual. It is read-only if the tensor tracks a gradient."""
    kind: Any = type(tensor)
    if not _is_plain(kind) or not tensor.is_cpu or tensor.is_neg():
        return None
    try:
        address = tensor.data_ptr()
        layout = _layout(tensor.dtype, tensor.shape, tensor.stride())
    except RuntimeError:  # such as a sparse or a nested tensor
        return None
    is_tracked = tensor.requires_grad
    if not address or layout is None or (is_tracked and kind.__name__ != "Parameter"):
        return None
    span_type, dims, dtype, strides = layout
    span = span_type.from_address(address)
    # The storage is the owner, because `tensor.data = other` would free it under the tensor.
    span.owner = tensor.untyped_storage()
    array: NDArray[Any] = np.ndarray(dims, dtype, span, 0, strides)
    if is_tracked:
        array.setflags(write=False)
    return array


@lru_cache(maxsize=64)
def _is_plain(kind: type) -> bool:
    return (kind.__module__, kind.__name__) in (_TENSOR, _PARAMETER)


@lru_cache(maxsize=1024)
def _layout(torch_dtype: object, dims: Dims, strides: Dims) -> tuple[Any, Dims, Any, Dims] | None:
    """A ctypes array of the bytes that the tensor spans, and NumPy's shape, dtype and strides."""
    name = str(torch_dtype).removeprefix("torch.")
    dtype = next((row for row in ELEMENT_TYPES if row.numpy_name == name), None)
    if dtype is None or 0 in dims:
        return None
    span = 1 + sum((size - 1) * stride for size, stride in zip(dims, strides, strict=True))
    byte_strides = tuple(stride * dtype.size for stride in strides)
    return ctypes.c_char * (span * dtype.size), tuple(dims), dtype.numpy, byte_strides
