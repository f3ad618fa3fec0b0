"""Takes the leaves out of nested tuples, lists and dicts, and puts others in their places."""

from collections.abc import Hashable, Iterator
from typing import Any

# None for a leaf. Otherwise the container's type, a dict's keys, and the items' structures.
Structure = tuple[type, tuple[Hashable, ...], tuple[Any, ...]] | None


def flatten(value: Any, leaves: list[Any]) -> Structure:
    """Appends the leaves, in order."""
    if isinstance(value, tuple | list):
        return type(value), (), tuple([flatten(item, leaves) for item in value])
    if isinstance(value, dict):
        return dict, tuple(value), tuple([flatten(item, leaves) for item in value.values()])
    leaves.append(value)
    return None


def rebuild(structure: Structure, leaves: Iterator[Any]) -> Any:
    """The inverse of `flatten`. Every kind of dict comes back as a plain one."""
    if structure is None:
        return next(leaves)
    kind, keys, parts = structure
    items = [rebuild(part, leaves) for part in parts]
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    return kind(*items) if hasattr(kind, "_fields") else kind(items)
