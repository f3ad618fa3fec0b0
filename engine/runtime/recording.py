"""The recordings that each thread has under way."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from primdnn.engine.errors import callers_level
from primdnn.engine.runtime.schedule import Batch, Execution


class Recording:
    """The executions so far. `batch` has them once the recording has ended cleanly."""

    def __init__(self) -> None:
        self.executions: list[Execution] = []
        self.batch: Batch | None = None


class _ThisThread(threading.local):
    def __init__(self) -> None:
        # By the executor that each one records.
        self.recordings: dict[object, Recording] = {}


THIS_THREAD = _ThisThread()


@contextmanager
def record(executor: object) -> Iterator[Recording]:
    """Inside this block, this thread's executions on the executor go to the recording."""
    recordings = THIS_THREAD.recordings
    try:
        recording = recordings[executor] = Recording()
        yield recording
        recording.batch = Batch(recording.executions)
    finally:
        recordings.pop(executor, None)


@contextmanager
def unrecorded() -> Iterator[None]:
    """For work that is done once by contract, such as packing weights, and that no plan misses."""
    recordings = THIS_THREAD.recordings
    try:
        THIS_THREAD.recordings = {}
        yield
    finally:
        THIS_THREAD.recordings = recordings


def warn_of_omission(batch: Batch) -> None:
    """Warns, at the user's own line, that a call runs now and is not recorded."""
    names = ", ".join(dict.fromkeys(operation.name for operation in batch.schedule.operations))
    warnings.warn(
        f"this call ({names}) runs now and is not in the plan that is being recorded, so the plan "
        "will not repeat it; use a Primitive, or a layer that was prepared on the recording stream",
        RuntimeWarning,
        stacklevel=callers_level(),
    )
