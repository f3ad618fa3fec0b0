"""The pickle format: a version, a type's public name, and its state as keywords.

Saved pickles name `restore` and nothing else of ours, so it must stay in this module.
"""

import sys
from collections.abc import Callable
from enum import StrEnum
from typing import Any, TypeVar

from primdnn.engine.errors import UnimplementedError, shown

FORMAT_VERSION = 1
# What builds each type from its state.
RESTORERS: dict[str, Callable[..., Any]] = {}

Reduced = tuple[Any, ...]
_Restorer = TypeVar("_Restorer", bound=Callable[..., Any])


def restores(name: str) -> Callable[[_Restorer], _Restorer]:
    """Marks the function or class that builds a type from its state."""

    def register(restorer: _Restorer) -> _Restorer:
        RESTORERS[name] = restorer
        return restorer

    return register


def reduced(name: str, /, **state: Any) -> Reduced:
    """What `__reduce__` returns."""
    plain = {key: str(v) if isinstance(v, StrEnum) else v for key, v in state.items()}
    return restore, (FORMAT_VERSION, name, plain)


def restore(version: int, name: str, state: dict[str, Any]) -> Any:
    """Builds the object again, through the same checks as a new one."""
    # Types and packed formats register when their modules load, which the package leaves until use.
    package = sys.modules["primdnn"]
    for public in package.__all__:
        getattr(package, public)
    if version != FORMAT_VERSION or name not in RESTORERS:
        raise UnimplementedError(
            f"this pickle holds {shown(name)} in format {shown(version)}, but this release reads "
            f"only its own types in format {FORMAT_VERSION}: upgrade primdnn"
        )
    return RESTORERS[name](**state)
