"""A process that has imported no runtime yet, for what happens only once in a process."""

import time
from pathlib import Path
from typing import Any

from ..onnx_feeds import Feeds
from ..runtimes import OPENERS
from . import Settings, UnsupportedError


class Library:
    """Times single calls."""

    version = ""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def first_result(self, runtime: str, path: Path, feeds: Feeds) -> float:
        """The seconds that it takes to import a runtime, open a file and run it once."""
        start = time.perf_counter()
        try:
            self.run = OPENERS[runtime](path, self.settings, feeds)
        except ModuleNotFoundError as error:
            raise UnsupportedError(f"{error.name} is not installed") from None
        self.run(feeds)
        return time.perf_counter() - start

    def call(self, feeds: Feeds) -> tuple[float, Any]:
        """The seconds that one more call takes, and its first output."""
        start = time.perf_counter()
        result = self.run(feeds)
        return time.perf_counter() - start, result
