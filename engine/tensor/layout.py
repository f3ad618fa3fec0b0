"""Where elements lie: layout tags, and arithmetic on dims and strides. Strides count elements."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import gcd, prod

import numpy as np

from primdnn.engine.errors import invalid

Dims = tuple[int, ...]
# One logical axis as (size, stride) parts, outermost first. A plain axis has one part.
Axis = tuple[tuple[int, int], ...]

# Each spells the logical order of its letters.
_ALPHABETS = ("ncdhw", "goidhw", "tnc", "ldigo", "ldnc", "x")
_LETTERS = "abcdefghijkl"
_MAX_BLOCKS = 6


def ceil_div(a: int, b: int) -> int:
    """The quotient, rounded up."""
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    """The least multiple that is at least `a`."""
    return -(-a // multiple) * multiple


def odd_lines(floats: int) -> int:
    """A pitch of an odd number of cache lines, which spreads rows over every set of the cache."""
    return (ceil_div(floats, 16) | 1) * 16


def dense_strides(dims: Sequence[int], order: Iterable[int] | None = None) -> Dims:
    """The strides of a tensor with no gaps. `order` lists its axes, outermost first."""
    strides = [0] * len(dims)
    stride = 1
    for axis in range(len(dims))[::-1] if order is None else tuple(order)[::-1]:
        strides[axis] = stride
        stride *= dims[axis] or 1
    return tuple(strides)


@lru_cache(maxsize=256)
def parse_tag(tag: str, rank: int) -> tuple[Dims, tuple[tuple[int, int], ...]]:
    """A oneDNN tag's outer axes, and its inner blocks as (axis, size), both outermost first."""
    match = re.fullmatch(r"([a-zA-Z]*)((?:[1-9][0-9]{0,5}[a-z])*)", tag)
    if not match:
        raise invalid("layout", tag, "it must be 'any' or a tag such as nhwc, acdb or nChw16c")
    outer = match[1].lower()
    letters = set(outer)
    alphabet = next((a for a in (_LETTERS[: len(outer)], *_ALPHABETS) if letters <= set(a)), None)
    if alphabet is None or len(letters) != len(outer):
        raise invalid("layout", tag, "its letters must name each axis once, as in nhwc or acdb")
    if len(outer) != rank:
        raise invalid("layout", tag, f"it names {len(outer)} axes for a tensor of {rank} dims")
    logical = [letter for letter in alphabet if letter in letters]
    blocks = re.findall(r"([0-9]+)([a-z])", match[2])
    if {letter for _, letter in blocks} != {c.lower() for c in match[1] if c.isupper()}:
        raise invalid("layout", tag, "the blocked axes, and only those, must be capitals")
    if len(blocks) > _MAX_BLOCKS:
        raise invalid("layout", tag, f"it may have at most {_MAX_BLOCKS} inner blocks")
    return (
        tuple(map(logical.index, outer)),
        tuple((logical.index(letter), int(size)) for size, letter in blocks),
    )


def format_tag(order: Sequence[int], blocks: Sequence[tuple[int, int]]) -> str:
    """The inverse of `parse_tag`, in the letters a, b, c..."""
    blocked = {axis for axis, _ in blocks}
    outer = (_LETTERS[axis].upper() if axis in blocked else _LETTERS[axis] for axis in order)
    return "".join(outer) + "".join(f"{size}{_LETTERS[axis]}" for axis, size in blocks)


def blocked_axes(dims: Dims, tag: str) -> tuple[Axis, ...]:
    """Each axis of a blocked layout, rounded up to whole blocks."""
    order, blocks = parse_tag(tag, len(dims))
    outer = [(a, ceil_div(dims[a], prod(n for b, n in blocks if b == a))) for a in order]
    parts = [*outer, *blocks]
    strides = dense_strides([size for _, size in parts])
    return tuple(
        tuple((size, s) for (a, size), s in zip(parts, strides, strict=True) if a == axis)
        for axis in range(len(dims))
    )


def merge_axes(
    dims: Sequence[int], strides: Sequence[Sequence[int]], axes: Iterable[int] | None = None
) -> tuple[Dims, list[Dims]]:
    """Drops axes of size 1, and joins neighbours that every tensor steps through evenly.

    `strides` has one entry per tensor. `axes` picks and orders some. At least one is left.
    """
    sizes: list[int] = []
    steps: list[Dims] = []
    by_axis = list(zip(*strides, strict=True))
    for axis in range(len(dims)) if axes is None else axes:
        size, step = dims[axis], by_axis[axis]
        if size == 1:
            continue
        if steps and steps[-1] == tuple([s * size for s in step]):
            sizes[-1] *= size
            steps[-1] = step
        else:
            sizes.append(size)
            steps.append(step)
    if not sizes:
        return (1,), [(0,)] * len(strides)
    return tuple(sizes), list(zip(*steps, strict=True))


def reshaped_strides(dims: Dims, strides: Dims, new_dims: Dims) -> Dims | None:
    """Strides under which `new_dims` walk the same elements in the same order, if there are any."""
    if 0 in dims:
        return dense_strides(new_dims)
    sizes, (steps,) = merge_axes(dims, [strides])
    runs = list(zip(sizes, steps, strict=True))
    left, stride = 1, 1
    result = []
    for size in reversed(new_dims):
        if left == 1 and size > 1:
            left, stride = runs.pop()
        if left % size:
            return None
        result.append(stride)
        left, stride = left // size, stride * size
    return tuple(reversed(result))


def splits_elements(dims: Dims, byte_strides: Dims, size: int) -> bool:
    """Whether a stride is no multiple of the element size, as for a field of packed records."""
    if size < 2 or gcd(size, *byte_strides) == size or 0 in dims:
        return False
    return any(n > 1 and stride % size for n, stride in zip(dims, byte_strides, strict=True))


@lru_cache(maxsize=256)
def may_repeat(dims: Dims, strides: Dims) -> bool:
    """Whether two elements share an address. A large, interleaved layout is assumed to."""
    if 0 in dims:
        return False
    steps = sorted([(abs(s), n) for n, s in zip(dims, strides, strict=True) if n > 1])
    reach = 0
    for stride, size in steps:
        if stride <= reach:
            break
        reach += stride * (size - 1)
    else:
        return False
    if prod(dims) > 1 << 20:
        return True
    offsets = np.zeros(1, np.int64)
    for stride, size in steps:
        offsets = np.add.outer(offsets, np.arange(size) * stride).ravel()
    return np.unique(offsets).size < offsets.size
