"""Problems that are one call of `primdnn.functional`, and the same call in each peer.

Each peer's module has a table from our function's name to a function with our signature.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from primdnn.cli.operands import checked_operand, operand
from primdnn.cli.problem import Problem, Tensor


def call(function: str, *tensors: str, **options: Any) -> Problem:
    """`F.function(*tensors, **options)`. A tensor is written `DIMS[:TYPE[:LAYOUT]]`.

    For example, `8x3x32x32:u8:acdb` is channels last, and `64x64::ba` is a transposed f32 matrix.
    The option `prop_kind="backward_data"` asks for the gradient of the first tensor instead, and
    `"backward_weights"` for that of the second.
    """
    shown = (
        [f"{len(tensors)} of {tensors[0]}"]
        if len(tensors) > 2 and len({*tensors}) == 1
        else tensors
    )
    text = " ".join([*shown, *(f"{name}={value}" for name, value in options.items())])
    parsed = {f"input{index}": _tensor(tensor) for index, tensor in enumerate(tensors)}
    return Problem("call", text.replace(", ", ","), parsed, options, name=function)


def _tensor(text: str) -> Tensor:
    dims, dtype, layout = [*text.split(":"), "", ""][:3]
    return Tensor(tuple(map(int, dims.split("x"))), dtype or "f32", layout or None)


def arguments(problem: Problem) -> tuple[list[NDArray[Any]], dict[str, Any]]:
    """The call's seeded arrays, each in its layout, and its keywords."""
    arrays = []
    for name, tensor in problem.tensors.items():
        array = operand(name, tensor.dims, tensor.dtype)
        if name == "input1" and problem.name.startswith(("gather", "scatter")):
            size = problem.tensors["input0"].dims[problem.options.get("axis", 0)]
            array = checked_operand("indices", tensor.dims, tensor.dtype, size)
        if tensor.layout:
            order = [ord(letter) - ord("a") for letter in tensor.layout]
            array = array.transpose(order).copy().transpose(np.argsort(order))
        arrays.append(array)
    return arrays, {name: value for name, value in problem.options.items() if name != "prop_kind"}


def gradient_like(result: NDArray[Any]) -> NDArray[Any]:
    """A seeded f32 gradient with the dims and the layout of an array."""
    gradient = np.empty_like(result)
    gradient[...] = operand("diff_dst", result.shape, "f32")
    return gradient
