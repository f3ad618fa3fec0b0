"""`Event`: the end of one piece of work."""

from collections.abc import Callable

from primdnn.engine.errors import InvalidArgumentsError


class Event:
    """What `execute`, `reorder` and `Plan.run` return."""

    __slots__ = ("_is_ready", "_wait")

    def __init__(self, is_ready: Callable[[], bool], wait: Callable[[], None]) -> None:
        self._is_ready = is_ready
        self._wait = wait

    @property
    def ready(self) -> bool:
        """Whether the work has finished."""
        return self._is_ready()

    def wait(self) -> None:
        """Returns when the work has finished. Raises a fault in this work's own data, once."""
        self._wait()

    def __repr__(self) -> str:
        return f"<Event {'ready' if self.ready else 'pending'}>"


def _refuse_wait() -> None:
    raise InvalidArgumentsError("this execution was recorded and not run, so it has no result")


FINISHED = Event(lambda: True, lambda: None)
RECORDED = Event(lambda: False, _refuse_wait)
