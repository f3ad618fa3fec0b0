"""PyTorch's tensors: the examples that tracing leaves, and the real ones that a call brings."""

from collections.abc import Sequence
from typing import Any

import torch

from primdnn.engine.errors import UnimplementedError
from primdnn.engine.tensor.data_type import BF16, ELEMENT_TYPES, DataType
from primdnn.engine.tensor.layout import Dims, dense_strides
from primdnn.engine.tensor.memory import Array
from primdnn.engine.tensor.torch_view import view_of

_DATA_TYPES = {getattr(torch, dtype.numpy_name): dtype for dtype in ELEMENT_TYPES}
# Stands for a size that depends on data, where only the order of strides matters.
_ANY_SIZE = 16


def data_type_of(dtype: Any) -> DataType:
    """Ours for PyTorch's. Declines a type that the primitives lack."""
    if dtype not in _DATA_TYPES:
        raise UnimplementedError(f"the primitives have no {dtype}")
    return _DATA_TYPES[dtype]


def checked_type(example: Any) -> DataType:
    """An example's type. Declines anything but an ordinary tensor on the CPU."""
    if not isinstance(example, torch.Tensor):
        raise UnimplementedError(f"it has a value of type {type(example).__name__}")
    if example.device.type != "cpu":
        raise UnimplementedError(f"a tensor is on {example.device}")
    if example.layout != torch.strided or example.is_nested:
        raise UnimplementedError("a tensor is sparse or nested")
    return data_type_of(example.dtype)


def fixed(size: Any) -> int | None:
    """A size that is the same in every call, or else None. Unlike `int`, this adds no guard."""
    if not isinstance(size, torch.SymInt):
        return int(size)
    return None if size.node.expr.free_symbols else int(size.node.expr)


def example_size(size: Any) -> int:
    """What a size was when the model was traced."""
    if not isinstance(size, torch.SymInt):
        return int(size)
    if size.node.hint is not None:
        return int(size.node.hint)
    expression = size.node.expr
    return int(expression.subs(dict.fromkeys(expression.free_symbols, _ANY_SIZE)))


def memory_order(example: Any) -> Dims | None:
    """The axes of an example from the outermost in, or None if it has gaps or repeats elements."""
    return order_of(example.shape, example.stride())


def order_of(shape: Sequence[Any], steps: Sequence[Any]) -> Dims | None:
    """`memory_order`, for a shape and its strides."""
    dims, strides = ([*map(example_size, each)] for each in (shape, steps))
    order = tuple(sorted(range(len(dims)), key=lambda axis: (-strides[axis], dims[axis] == 1)))
    pairs = zip(dims, strides, dense_strides(dims, order), strict=True)
    return order if 0 in dims or all(size == 1 or a == b for size, a, b in pairs) else None


def in_order(tensor: Any, order: Sequence[int]) -> Any:
    """The tensor, or a copy of it, with its axes in this order in memory."""
    permuted = tensor.permute(order)
    if permuted.is_contiguous():
        return tensor
    return permuted.contiguous().permute(sorted(range(len(order)), key=order.__getitem__))


def as_array(tensor: Any) -> Array | None:
    """A view, or None for a tensor that is empty or is not plain memory."""
    array = view_of(tensor)
    return view_of(tensor.detach()) if array is None else array


def as_tensor(array: Array, dtype: DataType) -> Any:
    """A view. PyTorch cannot resize it, so it is not for a tensor that the user gets."""
    if dtype is BF16:
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)
