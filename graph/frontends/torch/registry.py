"""The table of the ATen operators that run on the primitives.

An operator is a function of a `Call` and of ATen's own arguments, with values for tensors. It
raises `UnimplementedError` to leave a node to PyTorch. Its results are cast to the types that
PyTorch gives them, and a result that nothing uses may be None.
"""

import inspect
from collections.abc import Callable
from math import isfinite
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from primdnn.engine.errors import require
from primdnn.engine.tensor.data_type import BOOL, F32, DataType
from primdnn.graph import ops
from primdnn.graph.frontends.torch.tensors import data_type_of
from primdnn.graph.ir import Graph, Value
from primdnn.graph.sizes import Expr

aten = torch.ops.aten
_Function = TypeVar("_Function", bound=Callable[..., Any])
_LARGEST_F32 = float(np.finfo(np.float32).max)


class Call(NamedTuple):
    """A node of PyTorch's graph, on its way into `graph`. `algorithm` is for convolutions."""

    node: Any
    graph: Graph
    algorithm: str

    @property
    def dtype(self) -> DataType:
        """The type of the first result."""
        result = self.node.meta["val"]
        return data_type_of((result[0] if isinstance(result, tuple | list) else result).dtype)

    def example(self, index: int) -> Any:
        """A positional argument as tracing saw it."""
        return torch.fx.map_arg(self.node.args[index], lambda node: node.meta["val"])

    def uses(self, *indices: int) -> bool:
        """Whether anything reads one of these results."""
        return any(user.args[1] in indices and user.users for user in self.node.users)

    def filled(self, number: Any, dims: Any = (), dtype: DataType | None = None) -> Value:
        """A number as a tensor, of the result's type unless another is given."""
        dtype = dtype or self.dtype
        if isinstance(number, Value):
            return ops.broadcast_to(ops.cast(number, dtype), dims)
        if isinstance(number, Expr):
            return self.filled(ops.from_sizes(self.graph, [number], dims=()), dims, dtype)
        require(isinstance(number, int | float), f"it has the number {number!r}")
        lowest, highest = dtype.limits if dtype.is_integer else (-_LARGEST_F32, _LARGEST_F32)
        fits = lowest <= number <= highest or not (dtype.is_integer or isfinite(number))
        require(fits or dtype is BOOL, f"the number {number} does not fit in {dtype}")
        exact = ops.constant(self.graph, number, dtype if dtype.is_integer else F32)
        return ops.broadcast_to(ops.cast(exact, dtype), dims)


class Operator(NamedTuple):
    """A view or a size `is_free`: each side computes it for itself, so aliases stay aliases.

    One that `promotes` gets its tensors in the result's type.
    """

    function: Callable[..., Any]
    signature: inspect.Signature
    is_free: bool
    promotes: bool
    takes_empty: bool


OPERATORS: dict[Any, Operator] = {}


def operator(
    *targets: Any, is_free: bool = False, promotes: bool = False, takes_empty: bool = False
) -> Callable[[_Function], _Function]:
    """Makes a function the meaning of these overloads."""

    def register(function: _Function) -> _Function:
        entry = Operator(function, inspect.signature(function), is_free, promotes, takes_empty)
        OPERATORS.update(dict.fromkeys(targets, entry))
        return function

    return register
