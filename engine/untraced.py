"""Keeps `torch.compile` out of the library when a user's compiled function calls it.

PyTorch would trace our Python, and put tensors of its own in place of the arrays whose addresses
we take. This never imports PyTorch.
"""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
Function = TypeVar("Function", bound=Callable[..., Any])


def _not_inlined(function: Function) -> Function:
    """PyTorch ends its graph at a call of a function with this mark."""
    vars(function)["_torchdynamo_disable"] = True
    return function


@_not_inlined
def _hide(function: Callable[..., Any], door: Callable[..., Any]) -> Any:
    dynamo = sys.modules["torch._dynamo"]
    dynamo.eval_frame.skip_code(door.__code__)
    return dynamo.disable(function)


def untraced(function: Callable[P, R]) -> Callable[P, R]:
    """The function, as one that ends PyTorch's graph and then runs as plain Python."""
    hidden: list[Callable[P, R]] = []

    @_not_inlined
    @wraps(function)
    def door(*args: P.args, **named: P.kwargs) -> R:
        if not hidden:
            if not hasattr(sys.modules.get("torch._dynamo"), "disable"):
                return function(*args, **named)
            hidden.append(_hide(function, door))
        return hidden[0](*args, **named)

    return door
