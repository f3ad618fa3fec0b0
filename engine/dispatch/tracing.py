"""The hook through which `PRIMDNN_VERBOSE` sees primitives being created and run."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

# Takes the seconds that one execution took.
OnRun = Callable[[float], None]
# Gives the name of each implementation that declines, and its reason.
Refusals = Callable[[], Sequence[tuple[str, str]]]


class Tracer(Protocol):
    """Each method takes a `PrimitiveDesc`."""

    def initialised(self, pd: Any, seconds: float, cause: str, refusals: Refusals) -> None:
        """Called once `init` has decided, for better or worse."""

    def on_run(self, pd: Any) -> OnRun:
        """What to call after each execution of a new primitive."""


tracer: Tracer | None = None
