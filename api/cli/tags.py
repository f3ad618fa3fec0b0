"""Layout tags as oneDNN spells them."""

import re
import string

from primdnn.engine.errors import Error
from primdnn.engine.tensor.layout import format_tag, parse_tag

from .problem import UnsupportedError, quote


def tag_rank(tag: str) -> int:
    """How many axes a tag names."""
    return len(re.split("[0-9]", tag, maxsplit=1)[0])


def in_letters(tag: str) -> str:
    """A tag such as `nChw8c` in the letters a, b, c..., or nothing if it is no tag."""
    try:
        return format_tag(*parse_tag(tag, tag_rank(tag)))
    except Error:
        return ""


def parse_layout(tag: str, rank: int) -> str:
    """A tag for a tensor of this rank. The `x` of a tag such as `axb` is the remaining axes."""
    if tag in ("any", "undef"):
        return "any"
    if rank == 1 and tag in ("abx", "axb"):
        return "a"
    rest = "".join(c for c in string.ascii_lowercase[:rank] if c not in tag.lower())
    expanded = tag.replace("x", rest)
    # One list of tags often serves problems of several ranks.
    if tag_rank(expanded) != rank and ("x" in tag or in_letters(tag)):
        axes = tag_rank(expanded)
        raise UnsupportedError(f"layout {quote(tag)} names {axes} axes for a tensor of {rank} dims")
    return expanded


def own_weights_axes(axes: list[int], rank: int, *, transposed: bool) -> list[int] | None:
    """Turns an order of the axes of oneDNN's weights into an order of ours, if there is one.

    oneDNN's weights are (OC, IC, ...), or (groups, OC, IC, ...). Ours are (OC, IC, ...), or
    (IC, OC, ...) if `transposed`, and the groups are the outer part of the first axis.
    """
    if len(axes) == rank + 1:
        first = 2 if transposed else 1
        if axes.index(first) != axes.index(0) + 1:
            return None
        axes = [axis - 1 for axis in axes if axis]
    return [1 - axis if transposed and axis < 2 else axis for axis in axes]


def own_weights_tag(tag: str, rank: int, *, transposed: bool) -> str | None:
    """The same for a plain tag in letters."""
    axes = own_weights_axes(list(parse_tag(tag, len(tag))[0]), rank, transposed=transposed)
    return None if axes is None else format_tag(axes, ())
