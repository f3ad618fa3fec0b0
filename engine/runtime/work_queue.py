"""The queue and the thread behind an asynchronous stream."""

import atexit
import threading
import weakref
from collections import deque
from collections.abc import Callable

from primdnn.engine.errors import Error
from primdnn.engine.runtime.event import Event

# The thread ends after this long without work, so an unused stream holds none.
IDLE_SECONDS = 1.0


class WorkQueue:
    """Runs work in order on one thread. Work is numbered from 1, as it is put in."""

    def __init__(self) -> None:
        self._submitted = self._finished = 0
        self._faults: deque[tuple[int, BaseException]] = deque()
        self._lost: list[range] = []
        self._first_dropped: int | None = None
        self._start_empty()
        _queues.add(self)

    def put(self, work: Callable[[], None]) -> Event:
        """Queues work. If no thread can be started, the caller does it."""
        with self._lock:
            # In this order, Ctrl-C cannot come between the two.
            number = self._submitted = self._submitted + 1
            self._pending.append(work)
            self._hand_over()
        return Event(lambda: self._finished >= number, lambda: self.wait(number))

    def drain(self, number: int | None = None) -> int:
        """Waits for the work up to `number`, or for all that is queued now. Returns how far."""
        with self._lock:
            last = self._submitted if number is None else number
            # A timeout lets Ctrl-C in, whichever thread the signal was delivered to.
            while self._finished < last:
                if self._pending and self._thread is None:  # `put` was interrupted
                    self._hand_over()
                    continue
                self._changed.wait(0.1)
        return last

    def wait(self, number: int | None = None) -> None:
        """Drains, and raises the earliest fault so far. Later ones are noted on it."""
        last = self.drain(number)
        is_dropped = self._first_dropped is not None and last >= self._first_dropped
        if is_dropped and threading.current_thread().daemon:
            raise SystemExit  # exit is about to end this thread anyway, and this prints nothing
        if any(number in lost for lost in self._lost):
            raise Error("this work was queued before a fork, and runs only in the parent")
        with self._lock:
            faults = []
            while self._faults and self._faults[0][0] <= last:
                faults.append(self._faults.popleft()[1])
        if len(faults) > 1:
            faults[0].add_note(f"{len(faults) - 1} later failed too, the next with: {faults[1]}")
        if faults:
            raise faults[0]

    def abandon_in_child(self) -> None:
        """After a fork, the child has neither the thread nor the parent's work."""
        self._lost.append(range(self._finished + 1, self._submitted + 1))
        self._finished = self._submitted
        self._faults.clear()
        self._start_empty()

    def _start_empty(self) -> None:
        # Taken directly, since Ctrl-C can come between a Condition's `__exit__` and its lock's.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._pending: deque[Callable[[], None]] = deque()
        self._thread: threading.Thread | None = None

    def _hand_over(self) -> None:
        self._changed.notify_all()
        if self._thread is None and not self._start_thread():
            self._work_through(0)

    def _start_thread(self) -> bool:
        if _exiting.is_set():
            return False
        thread = threading.Thread(target=self._serve, name="primdnn-stream", daemon=True)
        try:
            thread.start()
        except (RuntimeError, MemoryError):
            return False
        self._thread = thread
        return True

    def _serve(self) -> None:
        with self._lock:
            # Ctrl-C in `start` can leave a thread that the queue never adopted.
            if self._thread is threading.current_thread():
                self._work_through(IDLE_SECONDS)
                self._thread = None

    def _work_through(self, patience: float) -> None:
        """Called with the lock held. Only the queue's own thread lets go of it meanwhile."""
        while self._changed.wait_for(lambda: self._pending, patience):
            work = self._pending.popleft()
            fault: Exception | None = None
            if patience:
                self._lock.release()
            try:
                work()
            except Exception as error:
                fault = error.with_traceback(None)
            finally:
                del work  # its arguments are free before its event is ready
                if patience:
                    self._lock.acquire()
                self._finished += 1
            if fault is not None:
                self._faults.append((self._finished, fault))
            self._changed.notify_all()

    def stop(self) -> None:
        """Drops the work that has not started, and waits for the rest."""
        with self._lock:
            if dropped := len(self._pending):
                self._first_dropped = self._submitted - dropped + 1
                self._pending = deque([_report_dropped] * dropped)
        self.drain()


def _report_dropped() -> None:
    raise Error("this work had not started when the interpreter began to exit, and was dropped")


_queues: "weakref.WeakSet[WorkQueue]" = weakref.WeakSet()
_exiting = threading.Event()


@atexit.register
def _stop_all() -> None:
    """Drops work that has not started, and lets running kernels finish before arrays are freed."""
    _exiting.set()
    for queue in list(_queues):
        queue.stop()
