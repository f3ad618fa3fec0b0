"""The one cache of primitives, which serves `functional`, `quantized`, `reorder` and `Prepared`."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar

from primdnn.engine import parse
from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.errors import invalid
from primdnn.engine.runtime.executable import Executable
from primdnn.engine.runtime.executor import Executor
from primdnn.engine.runtime.runner import MAX_RETAINED_SCRATCH, Runner

Args = TypeVar("Args")
DEFAULT_LIMIT = 16 << 20
# What a primitive's Python objects take, and those of each of its arguments, rounded well up.
_BYTES_PER_PRIMITIVE, _BYTES_PER_ARGUMENT = 10 << 10, 2 << 10


class CacheInfo(NamedTuple):
    """The state of the cache. `nbytes` never exceeds `limit`; scratch has a bound of its own."""

    hits: int
    misses: int
    entries: int
    nbytes: int
    limit: int
    scratch_nbytes: int


class Cache:
    """Primitives by key, the least recently used first. Safe on many threads."""

    def __init__(self) -> None:
        self.limit = DEFAULT_LIMIT
        self.lock = threading.Lock()
        self.clear()

    def clear(self) -> None:
        """Forgets everything but the limit."""
        with self.lock:
            self._entries: dict[Hashable, Executable] = {}
            # Each one's key and size. Hashing a key again would take much of a small call's time.
            self._by_age: OrderedDict[Executable, tuple[Hashable, int]] = OrderedDict()
            self._hits = self._misses = self._nbytes = 0
            self._engine: Engine | None = None
            self._idle_executors: list[Executor] = []

    @property
    def engine(self) -> Engine:
        """The default engine, made on first use."""
        engine = self._engine = self._engine or Engine()
        return engine

    def get(self, key: Hashable) -> Executable | None:
        """The primitive, if it is here."""
        with self.lock:
            executable = self._entries.get(key)
            if executable is None:
                self._misses += 1
                return None
            self._hits += 1
            self._by_age.move_to_end(executable)
            return executable

    def put(self, key: Hashable, pd: PrimitiveDesc) -> Executable:
        """Makes the primitive, and keeps it unless it alone is over the limit."""
        executable, selection = Executable(pd), pd.selection
        programs = {selection.program, selection.in_place_program}
        nbytes = _BYTES_PER_PRIMITIVE + _BYTES_PER_ARGUMENT * len(selection.args)
        nbytes += sum(program.nbytes for program in programs)
        with self.lock:
            if key not in self._entries and nbytes <= self.limit:
                self.shrink_to(self.limit - nbytes)
                # Hashing the key may run Python, and so meet Ctrl-C. It therefore comes last.
                self._by_age[executable] = key, nbytes
                self._nbytes += nbytes
                self._entries[key] = executable
        return executable

    def shrink_to(self, nbytes: int) -> None:
        """Evicts until this many bytes are left. The caller holds the lock."""
        while self._nbytes > nbytes:
            executable, (key, size) = next(iter(self._by_age.items()))
            self._entries.pop(key, None)
            # Ctrl-C cannot come between these two, as it could after a call to `popitem`.
            del self._by_age[executable]
            self._nbytes -= size

    def execute(self, execute: Callable[[Executor, Args], object], args: Args) -> None:
        """Runs on an executor that nobody else is using, so that callers do not take turns."""
        idle = self._idle_executors
        try:
            executor = idle.pop()
        except IndexError:
            executor = Executor(Runner(self.engine.threads, flush_denormals=False))
        execute(executor, args)
        if not idle or executor.runner.arena_bytes + self._scratch() <= MAX_RETAINED_SCRATCH:
            idle.append(executor)

    def info(self) -> CacheInfo:
        """A snapshot."""
        with self.lock:
            counts = (self._hits, self._misses, len(self._entries))
            return CacheInfo(*counts, self._nbytes, self.limit, self._scratch())

    def _scratch(self) -> int:
        return sum(executor.runner.arena_bytes for executor in self._idle_executors.copy())


CACHE = Cache()


def _reset_in_child() -> None:
    """Another thread may have been changing the cache when the process forked."""
    if CACHE.lock.locked():
        CACHE.lock = threading.Lock()
        CACHE.clear()


os.register_at_fork(after_in_child=_reset_in_child)


def cache_info() -> CacheInfo:
    """The hits, misses and size of the cache of primitives."""
    return CACHE.info()


def cache_clear() -> None:
    """Frees the cached primitives and their scratch, and resets the counts."""
    CACHE.clear()


def set_cache_limit(nbytes: int) -> None:
    """Bounds the cache of primitives, 16 MiB at first. 0 turns it off."""
    limit = parse.integer("nbytes", nbytes)
    if limit < 0:
        raise invalid("nbytes", nbytes, "it must not be negative")
    with CACHE.lock:
        CACHE.limit = limit
        CACHE.shrink_to(limit)
