"""One module per library under test. Each has a `Library` class that the worker drives.

This module must not import NumPy: oneDNN has to be loaded first.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


class UnsupportedError(Exception):
    """The library is missing, or does not take this problem."""


@dataclass(frozen=True)
class Settings:
    """What a library is held to for a whole run."""

    threads: int
    isa: str | None = None
    impl: str | None = None
    time_creation: bool = False


@dataclass(frozen=True)
class Loaded:
    """A problem that is ready: `call` is what gets timed, and `result` reads its output."""

    impl: str
    call: Callable[[], object]
    result: Callable[[], Any] | None = None

    @classmethod
    def returning(cls, call: Callable[[], Any], impl: str = "") -> "Loaded":
        """For a call that returns its output."""
        return cls(impl, call, call)
