"""Lets a caller watch the long loops of loading a model, as a progress bar does."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
# Takes a loop's items and what is being done to them, and yields the same items.
Watcher = Callable[[Sequence[Any], str], Iterable[Any]]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def tracked(items: Sequence[T], activity: str) -> Iterable[T]:
    """The items, passed through this thread's watcher if it has one."""
    watcher = _watcher.get()
    return watcher(items, activity) if watcher else items


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Sets this thread's watcher for a while."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
