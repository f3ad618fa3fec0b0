"""Timing a call."""

import math
import time
from collections.abc import Callable


def best_time(call: Callable[[], object], seconds: float, *, at_least: int = 2) -> float:
    """The shortest of as many calls as fit in `seconds`. Noise only ever adds time."""
    best, calls = math.inf, 0
    now = time.perf_counter()
    deadline = now + seconds
    while calls < at_least or now < deadline:
        start = time.perf_counter()
        call()
        now = time.perf_counter()
        best, calls = min(best, now - start), calls + 1
    return best
