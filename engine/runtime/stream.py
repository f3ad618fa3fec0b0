"""`Stream`: runs executions in order. `Plan`: executions that were recorded on one."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from primdnn.cdefs import ffi
from primdnn.engine import parse
from primdnn.engine.dispatch.engine import Engine, thread_count
from primdnn.engine.errors import InvalidArgumentsError
from primdnn.engine.profile import Profile, StepTime
from primdnn.engine.runtime.event import FINISHED, RECORDED, Event
from primdnn.engine.runtime.runner import Batch, Operation, Runner, Step
from primdnn.engine.runtime.work_queue import WorkQueue


class Stream:
    """Runs executions in order; callers on several threads take turns.

    By default `execute` returns when the work is done. An asynchronous stream queues it, keeps its
    arguments alive and returns at once. `threads` caps the engine's count. As a context manager,
    a stream waits on exit.
    """

    def __init__(
        self,
        engine: Engine,
        *,
        asynchronous: bool = False,
        threads: int | None = None,
        flush_denormals: bool = False,
    ) -> None:
        self._engine = parse.instance_of(Engine)("engine", engine)
        self._threads = engine.threads
        if threads is not None:
            self._threads = min(engine.threads, thread_count("threads", threads))
        self._runner = Runner(self._threads, parse.flag("flush_denormals", flush_denormals))
        self._queue = WorkQueue() if parse.flag("asynchronous", asynchronous) else None
        self._turn = threading.Lock()
        self._recording: list[Step] | None = None
        # Whether buffers are read after `execute` returns.
        self._defers = self._queue is not None
        _streams.add(self)

    @property
    def engine(self) -> Engine:
        """The engine."""
        return self._engine

    @property
    def threads(self) -> int:
        """The most threads that an execution on this stream uses."""
        return self._threads

    @property
    def asynchronous(self) -> bool:
        """Whether `execute` returns before the work is done."""
        return self._queue is not None

    @property
    def recording(self) -> bool:
        """Whether executions are being recorded and not run."""
        return self._recording is not None

    @property
    def scratch_size(self) -> int:
        """The bytes of scratch that the stream is keeping for its next run."""
        return self._runner.arena_bytes

    def wait(self) -> None:
        """Returns when all the work so far is done. Raises a fault in its data, once."""
        self._refuse_while_recording("wait()")
        if self._queue is not None:
            self._queue.wait()
        else:
            with self._turn:
                pass

    def release_scratch(self) -> None:
        """Frees the scratch arena, after the work so far. The next run allocates what it needs."""
        self._drain()
        with self._turn:
            self._runner.release()

    @contextmanager
    def record(self) -> Iterator["Plan"]:
        """Inside this block, executions are checked and recorded in the plan, and none runs."""
        self._refuse_while_recording("record()")
        plan = Plan()
        self._recording, self._defers = [], True
        try:
            yield plan
            plan._batch = Batch(self._recording)
        finally:
            self._recording, self._defers = None, self._queue is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.wait()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a Stream belongs to one process; make a new one from its engine")

    def __repr__(self) -> str:
        return f"Stream({self._engine}, asynchronous={self.asynchronous}, threads={self._threads})"

    def _drain(self) -> None:
        """Waits for queued work, and leaves its faults to `wait`."""
        if self._queue is not None:
            self._queue.drain()

    def _refuse_while_recording(self, action: str) -> None:
        if self._recording is not None:
            raise InvalidArgumentsError(f"{action} cannot be used while the stream is recording")

    def _execute(self, operation: Operation, slots: list[int], owners: object) -> Event:
        if self._defers:
            return self._submit(Batch([Step(operation, slots, owners)]))
        with self._turn:
            self._runner.run_one(operation, slots)
        return FINISHED

    def _submit(self, batch: Batch, seconds: Any = ffi.NULL) -> Event:
        if (recording := self._recording) is not None:
            recording.extend(batch.steps)
            return RECORDED
        return self._in_order(lambda: self._runner.run_batch(batch, seconds))

    def _in_order(self, work: Callable[[], None]) -> Event:
        def in_turn() -> None:
            with self._turn:
                work()

        if self._queue is not None:
            return self._queue.put(in_turn)
        in_turn()
        return FINISHED


class Plan:
    """Recorded executions. It keeps their buffers alive, and reads them afresh on each run."""

    def __init__(self) -> None:
        self._batch: Batch | None = None

    def run(self, stream: Stream) -> Event:
        """Replays every step, in one C call."""
        return parse.instance_of(Stream)("stream", stream)._submit(self._finished())

    def profile(self, stream: Stream) -> Profile:
        """Runs the plan once, and returns each step's name, implementation and time."""
        parse.instance_of(Stream)("stream", stream)._refuse_while_recording("profile()")
        batch = self._finished()
        seconds = ffi.new("double[]", len(batch.steps))
        stream._submit(batch, seconds).wait()
        return Profile(
            StepTime(step.operation.name, step.operation.impl_name, time)
            for step, time in zip(batch.steps, seconds, strict=True)
        )

    def __len__(self) -> int:
        return len(self._batch.steps) if self._batch else 0

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a Plan holds this process's addresses; record it again where it is needed")

    def __repr__(self) -> str:
        return f"<Plan of {len(self)} steps>"

    def _finished(self) -> Batch:
        if self._batch is None:
            raise InvalidArgumentsError("the plan cannot run until its recording has ended cleanly")
        return self._batch


_streams: "weakref.WeakSet[Stream]" = weakref.WeakSet()


def _reset_in_child() -> None:
    """The thread that held a stream's turn does not exist in a forked child."""
    for stream in _streams:
        stream._turn = threading.Lock()
        if stream._queue is not None:
            stream._queue.abandon_in_child()


os.register_at_fork(after_in_child=_reset_in_child)
