"""A cache that is bounded in bytes."""

from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from typing import Generic, Protocol, TypeVar


class Sized(Protocol):
    """Anything that knows roughly how much memory it holds."""

    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=Sized)


class BoundedCache(Generic[T]):
    """Drops the least recently used first. Any thread may `get`, but only one at a time `put`."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.nbytes = 0
        self._entries: OrderedDict[Hashable, T] = OrderedDict()

    def get(self, key: Hashable) -> T | None:
        """The entry, if it is here."""
        entry = self._entries.get(key)
        if entry is not None:
            with suppress(KeyError):  # another thread has just dropped it
                self._entries.move_to_end(key)
        return entry

    def put(self, key: Hashable, entry: T) -> T:
        """Keeps an entry. The newest one stays even if it alone is over the limit."""
        if replaced := self._entries.pop(key, None):
            self.nbytes -= replaced.nbytes
        while self._entries and self.nbytes + entry.nbytes > self.limit:
            self.nbytes -= self._entries.popitem(last=False)[1].nbytes
        self._entries[key] = entry
        self.nbytes += entry.nbytes
        return entry
