"""`Stream`: runs executions in order. `Plan`: executions that were recorded on one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from primdnn.cdefs import ffi
from primdnn.engine import parse
from primdnn.engine.dispatch.engine import Engine, thread_count
from primdnn.engine.errors import InvalidArgumentsError
from primdnn.engine.profile import Profile, StepTime
from primdnn.engine.runtime.event import Event
from primdnn.engine.runtime.executor import Executor
from primdnn.engine.runtime.recording import Recording, record
from primdnn.engine.runtime.runner import Runner
from primdnn.engine.runtime.schedule import Batch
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
        runner = Runner(self._threads, parse.flag("flush_denormals", flush_denormals))
        queue = WorkQueue() if parse.flag("asynchronous", asynchronous) else None
        self.executor = Executor(runner, queue)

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
        return self.executor.queue is not None

    @property
    def recording(self) -> bool:
        """Whether this thread's executions are being recorded and not run."""
        return self.executor.is_recording

    @property
    def scratch_size(self) -> int:
        """The bytes of scratch that the stream is keeping for its next run."""
        return self.executor.runner.arena_bytes

    def wait(self) -> None:
        """Returns when all the work so far is done. Raises a fault in its data, once.

        Where threads share the stream, each gets the faults of its own executions. A thread that
        has queued nothing since its last wait gets those of all.
        """
        self.executor.refuse_while_recording("wait()")
        self.executor.wait()

    def release_scratch(self) -> None:
        """Frees the scratch arena, after the work so far. The next run allocates what it needs."""
        self.executor.drain()
        with self.executor.turn:
            self.executor.runner.release()

    @contextmanager
    def record(self) -> Iterator["Plan"]:
        """Inside this block, this thread's executions are checked and recorded, and none runs.

        A call that runs elsewhere meanwhile, such as one from `functional`, gets a warning.
        """
        self.executor.refuse_while_recording("record()")
        with record(self.executor) as recording:
            yield Plan(recording)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.wait()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a Stream belongs to one process; make a new one from its engine")

    def __repr__(self) -> str:
        return f"Stream({self._engine}, asynchronous={self.asynchronous}, threads={self._threads})"


class Plan:
    """Recorded executions. It keeps their buffers alive, and reads them afresh on each run."""

    def __init__(self, recording: Recording | None = None) -> None:
        self._recording = recording or Recording()

    def run(self, stream: Stream) -> Event:
        """Replays every step, in one C call."""
        return parse.instance_of(Stream)("stream", stream).executor.submit(self._finished())

    def profile(self, stream: Stream) -> Profile:
        """Runs the plan once, and returns each step's name, implementation and time."""
        executor = parse.instance_of(Stream)("stream", stream).executor
        executor.refuse_while_recording("profile()")
        batch = self._finished()
        seconds = ffi.new("double[]", len(batch.executions))
        executor.submit(batch, seconds, wait=True)
        return Profile(
            StepTime(operation.name, operation.impl_name, time)
            for operation, time in zip(batch.schedule.operations, seconds, strict=True)
        )

    def __len__(self) -> int:
        return len(self._recording.batch.executions) if self._recording.batch else 0

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a Plan holds this process's addresses; record it again where it is needed")

    def __repr__(self) -> str:
        return f"<Plan of {len(self)} steps>"

    def _finished(self) -> Batch:
        if self._recording.batch is None:
            raise InvalidArgumentsError("the plan cannot run until its recording has ended cleanly")
        return self._recording.batch
