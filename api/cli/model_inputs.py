"""The inputs of `primdnn run`: read from .npy files, or made up from a seed."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Sequence
from tokenize import TokenError
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .problem import InputError, parse_int, quote

if TYPE_CHECKING:
    from primdnn.graph.frontends.onnx.source import Declared

MAX_SEEDED_ELEMENTS = 1 << 28
# For an axis that the file leaves open, other than a batch.
_OPEN_SIZE = 64

Shape = tuple[int, ...]


def by_name(option: str, texts: Sequence[str], declared: Sequence[Declared]) -> dict[str, str]:
    """Splits each NAME=VALUE. Either side may hold a `=`, so the model's names decide where."""
    names = sorted((each.name for each in declared), key=len, reverse=True)
    values: dict[str, str] = {}
    for text in texts:
        name = next((name for name in names if text.startswith(f"{name}=")), None)
        if name is None:
            known = ", ".join(quote(each.name) for each in declared[:20]) or "none"
            rule = f"must start with an input's name and =, and the inputs are {known}"
            raise InputError(f"{option} {quote(text)} {rule}")
        if name in values:
            raise InputError(f"{option} gives {quote(name)} twice")
        values[name] = text.removeprefix(f"{name}=")
    return values


def read_npy(path: str) -> NDArray[Any]:
    """The array in a file, in this machine's byte order. A pickle is never loaded."""
    try:
        with open(path, "rb") as file:
            if file.peek(2).startswith(b"PK"):
                raise ValueError("it is an archive, such as .npz, so save the array with np.save")
            array: NDArray[Any] = np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise InputError(f"cannot read {quote(path)}: {error.strerror or error}") from None
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError, MemoryError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"cannot read {quote(path)} as a .npy file: {cause}") from None
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def parse_shape(text: str) -> Shape:
    """Sizes joined by x, as in 1x3x224x224. No text is a scalar's shape."""
    sizes = re.split("[x,]", text) if text else []
    return tuple(parse_int(size, f"each size in --shape {quote(text)}") for size in sizes)


def seeded_inputs(
    declared: Sequence[Declared], given: dict[str, NDArray[Any]], shapes: dict[str, Shape]
) -> dict[str, NDArray[Any]]:
    """The inputs that are not given. An axis has the size that its name has in another input."""
    known = shapes | {name: array.shape for name, array in given.items()}
    named = {
        axis: size
        for each in declared
        for axis, size in zip(each.dims or (), known.get(each.name, ()), strict=False)
        if isinstance(axis, str) and axis.isidentifier()
    }
    return {
        each.name: _seeded(each, known[each.name] if each.name in known else _shape(each, named))
        for each in declared
        if each.name not in given and not each.type.startswith("optional")
    }


def _shape(declared: Declared, named: dict[str, int]) -> Shape:
    if declared.dims is None and declared.dtype is not None:
        raise InputError(f"the file gives no shape for {quote(declared.name)}: use --shape")
    shape = []
    for place, axis in enumerate(declared.dims or ()):
        size = 1 if place == 0 or "batch" in str(axis).lower() else _OPEN_SIZE
        if isinstance(axis, str) and axis.isidentifier():
            size = named.setdefault(axis, size)
        shape.append(axis if isinstance(axis, int) else size)
    return tuple(shape)


def _seeded(declared: Declared, shape: Shape) -> NDArray[Any]:
    """Integers are 0 or 1, which index any table. Masks, lengths and lone integers are 1."""
    name, dtype = declared.name, declared.dtype
    if dtype is None or dtype.kind == "O":
        hint = "" if dtype is None else ": use --input"
        raise InputError(f"cannot make up {quote(name)}, which is a {declared.type}{hint}")
    count = math.prod(size or 1 for size in shape)
    if count > MAX_SEEDED_ELEMENTS or len(shape) > 32:
        limits = f"{MAX_SEEDED_ELEMENTS} elements or 32 axes"
        raise InputError(f"cannot make up {quote(name)}, since it would have over {limits}")
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    if dtype.kind not in "iub":
        return np.asarray(rng.standard_normal(shape, np.float32), dtype)
    if count == 1 or re.search("mask|len", name, re.IGNORECASE):
        return np.ones(shape, dtype)
    return np.asarray(rng.integers(0, 2, shape, np.int8), dtype)
