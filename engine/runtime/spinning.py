"""How long the pool's idle workers wait for the next run, before they sleep."""

from primdnn.cdefs import lib
from primdnn.engine import parse
from primdnn.engine.errors import invalid


def set_spin_time(seconds: float) -> float:
    """Sets that time for the whole process, and returns the one before. It starts at 0.0005.

    A spinning worker starts the next run sooner, but takes a core from other libraries' threads.
    """
    time = parse.number("seconds", seconds)
    if not 0 <= time <= 1:
        raise invalid("seconds", seconds, "it must be from 0 to 1")
    return float(lib.primdnn_set_spin_time(time))
