"""What stands behind a stream: whose turn it is, and where an execution goes."""

import os
import threading
import weakref
from typing import Any

from primdnn.cdefs import ffi
from primdnn.engine.errors import InvalidArgumentsError
from primdnn.engine.runtime.event import FINISHED, RECORDED, Event
from primdnn.engine.runtime.recording import THIS_THREAD, warn_of_omission
from primdnn.engine.runtime.runner import Runner
from primdnn.engine.runtime.schedule import Batch, Execution, Operation
from primdnn.engine.runtime.work_queue import WorkQueue


class Executor:
    """Runs, queues or records executions, in order."""

    def __init__(self, runner: Runner, queue: WorkQueue | None = None) -> None:
        self.runner = runner
        self.queue = queue
        self.turn = threading.Lock()
        _executors.add(self)

    @property
    def is_recording(self) -> bool:
        """Whether this thread's executions are being recorded. Other threads' are not."""
        return self in THIS_THREAD.recordings

    @property
    def defers(self) -> bool:
        """Whether buffers are read after `execute` returns."""
        return self.queue is not None or self in THIS_THREAD.recordings

    def execute(
        self, operation: Operation, addresses: list[int], owners: object, wait: bool = False
    ) -> Event:
        """Takes one execution. `owners` keeps the addresses valid."""
        if self.queue is not None or THIS_THREAD.recordings:
            return self.submit(Batch([Execution(operation, addresses, owners)]), wait=wait)
        with self.turn:
            self.runner.run_one(operation, addresses)
        return FINISHED

    def submit(self, batch: Batch, seconds: Any = ffi.NULL, *, wait: bool = False) -> Event:
        """Takes several executions. `seconds` gets the time of each.

        With `wait`, work that is not recorded is done on return, and its fault is raised only here.
        """
        if self.is_recording:
            THIS_THREAD.recordings[self].executions += batch.executions
            return RECORDED
        if THIS_THREAD.recordings and batch.executions:
            warn_of_omission(batch)

        def in_turn() -> None:
            with self.turn:
                self.runner.run(batch.schedule, batch.bases, seconds)

        if self.queue is None:
            in_turn()
            return FINISHED
        event = self.queue.put(in_turn, is_awaited=wait)
        if wait:
            event.wait()
        return event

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

    def refuse_while_recording(self, action: str) -> None:
        """Raises for an action that needs results."""
        if self.is_recording:
            raise InvalidArgumentsError(f"{action} cannot be used while the stream is recording")


_executors: "weakref.WeakSet[Executor]" = weakref.WeakSet()


def _reset_in_child() -> None:
    """The thread that held a stream's turn does not exist in a forked child."""
    for executor in _executors:
        executor.turn = threading.Lock()
        if executor.queue is not None:
            executor.queue.abandon_in_child()


os.register_at_fork(after_in_child=_reset_in_child)
