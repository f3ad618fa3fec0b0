"""The queue and the thread behind an asynchronous stream.

Ctrl-C can interrupt a caller between any two operations. So a caller holds no lock that anyone
depends on: it changes the queue by single operations on a deque, and waits with a timeout.
"""

import atexit
import contextlib
import queue
import threading
import weakref
from collections import deque
from collections.abc import Callable

from primdnn.engine.errors import Error
from primdnn.engine.runtime.event import Event

# The thread ends after this long without work, so an unused stream holds none.
IDLE_SECONDS = 1.0
_POLL_SECONDS = 0.1


class _Task:
    """One piece of work, and how it ended."""

    def __init__(self, work: Callable[[], None], is_awaited: bool) -> None:
        self.work: Callable[[], None] | None = work
        self.is_awaited = is_awaited
        self.submitter = threading.current_thread()
        self.has_started = self.is_done = self.is_dropped = self.is_lost = False
        self.fault: Exception | None = None
        # The threads in which the fault has been raised.
        self.told: set[threading.Thread] = set()
        # Held until the work is done, so that waiters wake at once.
        self.latch = threading.Lock()
        self.latch.acquire()

    def run(self) -> None:
        self.has_started = True
        try:
            if self.is_dropped or self.work is None:
                raise Error(
                    "this work had not started when the interpreter began to exit, and was dropped"
                )
            self.work()
        except Exception as error:
            self.fault = error.with_traceback(None)

    def finish(self) -> None:
        self.work = None  # its arguments are free before its event is ready
        self.is_done = True
        self.latch.release()


class WorkQueue:
    """Runs work in order on one thread."""

    def __init__(self) -> None:
        self._has_dropped = False
        self._start_empty()
        _queues.add(self)

    def put(self, work: Callable[[], None], *, is_awaited: bool = False) -> Event:
        """Queues work. With `is_awaited`, the caller waits on the event, and only that raises."""
        task = _Task(work, is_awaited)
        if not is_awaited:
            self._caller.has_submitted = True
        self._tasks.append(task)
        self._hand_over()
        return Event(lambda: task.is_done, lambda: self._wait_for(task))

    def drain(self) -> None:
        """Waits for all the work that is queued now."""
        try:
            last = self._tasks[-1]
        except IndexError:
            return
        self._block_on(last)

    def wait(self) -> None:
        """Drains, and raises the earliest of the caller's faults. Later ones are noted on it.

        A caller that has queued nothing since its last wait collects every thread's faults, and
        any caller collects those of threads that have ended.
        """
        self.drain()
        if self._has_dropped:
            _end_daemon_thread()
        caller = threading.current_thread()
        collects = not getattr(self._caller, "has_submitted", False)
        self._caller.has_submitted = False
        failed = [
            task
            for task in self._unreported.copy()
            if collects or task.submitter is caller or not task.submitter.is_alive()
        ]
        if failed:
            self._raise(*failed)

    def stop(self) -> None:
        """Drops the work that has not started, and waits for the rest."""
        for task in self._tasks.copy():
            if not task.has_started:
                self._has_dropped = task.is_dropped = True
        self.drain()

    def abandon_in_child(self) -> None:
        """After a fork, the child has neither the thread nor the parent's work."""
        for task in self._tasks:
            task.is_lost, task.is_done, task.work = not task.is_done, True, None
        self._start_empty()

    def _start_empty(self) -> None:
        # A task stays here until it is done.
        self._tasks: deque[_Task] = deque()
        # The failed tasks that no wait has raised yet, in order.
        self._unreported: dict[_Task, None] = {}
        self._caller = threading.local()
        self._wake_ups: queue.SimpleQueue[None] = queue.SimpleQueue()
        # Held by the thread that is running the tasks.
        self._serving = threading.Lock()

    def _wait_for(self, task: _Task) -> None:
        self._block_on(task)
        if task.is_dropped:
            _end_daemon_thread()
        if task.is_lost:
            raise Error("this work was queued before a fork, and runs only in the parent")
        if task.fault is not None and threading.current_thread() not in task.told:
            self._raise(task)

    def _block_on(self, task: _Task) -> None:
        while not task.is_done:
            if task.latch.acquire(timeout=_POLL_SECONDS):
                task.latch.release()
            else:  # `put` may have been interrupted before it woke the thread
                self._hand_over()

    def _raise(self, *tasks: _Task) -> None:
        for task in tasks:
            task.told.add(threading.current_thread())
            self._unreported.pop(task, None)
        first, *later = (task.fault for task in tasks if task.fault is not None)
        if later:
            first.add_note(f"{len(later)} later failed too, the next with: {later[0]}")
        raise first

    def _hand_over(self) -> None:
        """Sees that someone runs the tasks. If no thread can be started, the caller does."""
        if self._serving.locked():
            self._wake_ups.put(None)
        elif not self._start_thread():
            self._serve(0)

    def _start_thread(self) -> bool:
        if _exiting.is_set():
            return False
        try:
            threading.Thread(
                target=self._serve, args=(IDLE_SECONDS,), name="primdnn-stream", daemon=True
            ).start()
        except (RuntimeError, MemoryError) as error:
            # Ctrl-C inside `start` can surface as an error about one of its locks.
            if isinstance(error.__context__, KeyboardInterrupt):
                raise error.__context__ from None
            return False
        return True

    def _serve(self, patience: float) -> None:
        # A task that comes just before the lock is released starts no thread, so look once more.
        while self._tasks and self._serving.acquire(blocking=False):
            try:
                with contextlib.suppress(queue.Empty):
                    while True:
                        while self._tasks:
                            self._run_first()
                        self._wake_ups.get(timeout=patience)
            finally:
                self._serving.release()

    def _run_first(self) -> None:
        task = self._tasks[0]
        try:
            task.run()
        finally:
            if task.fault is not None and not task.is_awaited:
                self._unreported[task] = None
            task.finish()
            self._tasks.popleft()


def _end_daemon_thread() -> None:
    """Exit is about to end such a thread anyway, and this way it prints nothing."""
    if threading.current_thread().daemon:
        raise SystemExit


_queues: "weakref.WeakSet[WorkQueue]" = weakref.WeakSet()
_exiting = threading.Event()


@atexit.register
def _stop_all() -> None:
    """Drops work that has not started, and lets running kernels finish before arrays are freed."""
    _exiting.set()
    for work_queue in list(_queues):
        work_queue.stop()
