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


def load_descriptors() -> list[Any]:
    """Every public descriptor class. Loading them registers the formats of packed weights."""
    package = sys.modules["primdnn"]
    loaded = [getattr(package, name) for name in package.__all__ if name.endswith("Desc")]
    return [each for each in loaded if issubclass(each, package.Descriptor)]


def restore(version: int, name: str, state: dict[str, Any]) -> Any:
    """Builds the object again, through the same checks as a new one."""
    # A type registers when its module loads, and using its public name loads that module.
    getattr(sys.modules["primdnn"], name, None)
    if version != FORMAT_VERSION or name not in RESTORERS:
        raise UnimplementedError(
            f"this pickle holds {shown(name)} in format {shown(version)}, but this release reads "
            f"only its own types in format {FORMAT_VERSION}: upgrade primdnn"
        )
    return RESTORERS[name](**state)
