"""Puts the thread pool under threadpoolctl's `threadpool_limits`, where that is installed."""

import re
from typing import Any

from primdnn.cdefs import lib
from primdnn.engine.errors import Error
from primdnn.engine.jobs.cpu import MAX_THREADS, default_threads


class _Unlimited(int):
    """The count that is reported while no limit is set. Restoring it lifts the limit again."""


def register(version: str) -> None:
    """Adds the controller. threadpoolctl has no entry points, so it has to be imported."""
    try:
        import threadpoolctl
    except ImportError:
        return
    # Before 3.3 it told libraries apart by file name alone, and many are called `_native`.
    if tuple(map(int, re.findall(r"\d+", threadpoolctl.__version__)[:2])) < (3, 3):
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "primdnn"
        filename_prefixes = ("_native",)
        check_symbols = ("primdnn_limit_threads",)

        def get_num_threads(self) -> int:
            try:
                return int(lib.primdnn_thread_limit()) or _Unlimited(default_threads().threads)
            except Error:  # a bad PRIMDNN_NUM_THREADS is for `Engine` to report
                return _Unlimited(1)

        def set_num_threads(self, num_threads: Any) -> None:
            is_limit = num_threads > 0 and not isinstance(num_threads, _Unlimited)
            lib.primdnn_limit_threads(min(num_threads, MAX_THREADS) if is_limit else 0)

        def get_version(self) -> str:
            return version

    threadpoolctl.register(Controller)
