"""What stands behind a stream: whose turn it is, the queue, and the recording."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from primdnn.cdefs import ffi
from primdnn.engine.errors import InvalidArgumentsError
from primdnn.engine.runtime.event import FINISHED, RECORDED, Event
from primdnn.engine.runtime.runner import Runner
from primdnn.engine.runtime.schedule import Batch, Execution, Operation
from primdnn.engine.runtime.work_queue import WorkQueue


class Recording:
    """The executions so far. `batch` has them once the recording has ended cleanly."""

    def __init__(self) -> None:
        self.executions: list[Execution] = []
        self.batch: Batch | None = None


class Executor:
    """Runs, queues or records executions, in order."""

    def __init__(self, runner: Runner, queue: WorkQueue | None = None) -> None:
        self.runner = runner
        self.queue = queue
        self.turn = threading.Lock()
        self.recording: Recording | None = None
        _executors.add(self)

    @property
    def defers(self) -> bool:
        """Whether buffers are read after `execute` returns."""
        return self.queue is not None or self.recording is not None

    def execute(self, operation: Operation, addresses: list[int], owners: object) -> Event:
        """Takes one execution. `owners` keeps the addresses valid."""
        if self.defers:
            return self.submit(Batch([Execution(operation, addresses, owners)]))
        with self.turn:
            self.runner.run_one(operation, addresses)
        return FINISHED

    def submit(self, batch: Batch, seconds: Any = ffi.NULL) -> Event:
        """Takes several executions. `seconds` gets the time of each."""
        if (recording := self.recording) is not None:
            recording.executions += batch.executions
            return RECORDED

        def in_turn() -> None:
            with self.turn:
                self.runner.run(batch.schedule, batch.bases, seconds)

        if self.queue is not None:
            return self.queue.put(in_turn)
        in_turn()
        return FINISHED

    def wait(self) -> None:
        """Returns when all the work so far is done. Raises a fault in its data, once."""
        if self.queue is not None:
            self.queue.wait()
        else:
            with self.turn:
                pass

    def drain(self) -> None:
        """Waits for queued work, and leaves its faults to `wait`."""
        if self.queue is not None:
            self.queue.drain()

    @contextmanager
    def record(self) -> Iterator[Recording]:
        """Inside this block, executions go to the recording."""
        recording = self.recording = Recording()
        try:
            yield recording
            recording.batch = Batch(recording.executions)
        finally:
            self.recording = None

    def refuse_while_recording(self, action: str) -> None:
        """Raises for an action that needs results."""
        if self.recording is not None:
            raise InvalidArgumentsError(f"{action} cannot be used while the stream is recording")


_executors: "weakref.WeakSet[Executor]" = weakref.WeakSet()


def _reset_in_child() -> None:
    """The thread that held a stream's turn does not exist in a forked child."""
    for executor in _executors:
        executor.turn = threading.Lock()
        if executor.queue is not None:
            executor.queue.abandon_in_child()


os.register_at_fork(after_in_child=_reset_in_child)
