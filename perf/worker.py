"""The process that holds one library, and loads and times problems as the harness asks."""

import ctypes
import importlib
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any

from .libraries import Loaded, Settings, UnsupportedError

_PR_SET_PDEATHSIG = 1
_SAMPLE_SIZE = 20011


class Server:
    """The requests that a worker answers."""

    library: Any
    loaded: Loaded

    def start(self, name: str, settings: Settings) -> str:
        """Load the library, and return its version."""
        try:
            module = importlib.import_module(f"{__package__}.libraries.{name}")
        except ModuleNotFoundError as error:
            raise UnsupportedError(f"{error.name} is not installed") from None
        self.library = module.Library(settings)
        return str(self.library.version)

    def load(self, problem: Any) -> tuple[str, Any]:
        """Run the problem once. Return the implementation's name and a sample of the result."""
        self.loaded = self.library.load(problem)
        self.loaded.call()
        if self.loaded.result is None:
            return self.loaded.impl, None
        values = self.loaded.result().ravel()
        return self.loaded.impl, values[:: values.size // _SAMPLE_SIZE | 1]

    def time(self, seconds: float) -> float:
        """The best time of the loaded problem within one slice."""
        from primdnn.cli.timing import best_time

        return best_time(self.loaded.call, seconds)

    def use(self, method: str, *args: Any) -> Any:
        """Call a method that only this worker's library has."""
        return getattr(self.library, method)(*args)

    def peak_memory(self) -> int | None:
        """The most that this process has had resident, in bytes, where Linux tells."""
        if sys.platform != "linux":
            return None
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))


def serve(connection: Connection) -> None:
    """Answer each (method, arguments) with (failure, value) until the harness hangs up."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":  # a paused worker would never notice that the harness has died
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    server = Server()
    while True:
        try:
            method, args = connection.recv()
        except EOFError:
            return
        try:
            connection.send((None, getattr(server, method)(*args)))
        except UnsupportedError as error:
            connection.send((error, None))
        except Exception:
            connection.send((RuntimeError(traceback.format_exc()), None))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
