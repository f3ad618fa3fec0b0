"""Sorts a call's arguments into arrays and settings, and checks those that will be written."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from primdnn.engine.errors import InvalidArgumentsError, invalid
from primdnn.engine.runtime.binding import described
from primdnn.engine.tensor.memory import Array, Memory

# NumPy gives up on an exact answer after this many steps, and the arrays then count as overlapping.
_OVERLAP_EFFORT = 10_000


def as_array(name: str, leaf: Any) -> Array | None:
    """A view of a tensor, or None for anything else."""
    if isinstance(leaf, np.ndarray):
        return np.asarray(leaf)
    if isinstance(leaf, type | np.generic):
        return None
    if not isinstance(leaf, Memory) and not hasattr(leaf, "__dlpack_device__"):
        return None
    tensor, _ = described(name, leaf)
    return tensor.numpy() if isinstance(tensor, Memory) else tensor


def setting_key(name: str, leaf: Any) -> tuple[object, object]:
    """What a trace remembers of an argument that is not a tensor. 1, 1.0 and True differ."""
    try:
        hash(leaf)
    except TypeError:
        rule = "it must be a tensor, a hashable value, or a tuple, list or dict of those"
        raise invalid(name, leaf, rule) from None
    return type(leaf), repr(leaf) if isinstance(leaf, float | np.floating) else leaf


def check_apart(arrays: Sequence[Array], written: Sequence[int]) -> None:
    """The graph assumes that a write to one argument changes no other."""
    for index in written:
        for other, array in enumerate(arrays):
            if other != index and _overlap(arrays[index], array):
                raise InvalidArgumentsError(
                    f"array argument {index} overlaps array argument {other}, but the function "
                    "writes it, so it must have memory of its own"
                )


def _overlap(a: Array, b: Array) -> bool:
    try:
        return bool(np.shares_memory(a, b, _OVERLAP_EFFORT))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
