"""Jobs that run only if packing found the weights to be one way."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from primdnn.engine.jobs.program import Ref


class Guard(NamedTuple):
    """C's `struct guard`."""

    flag: Ref
    wanted: bool


def guarded(
    guard: Guard | None, kernel: str, params: Mapping[str, Any]
) -> tuple[str, Mapping[str, Any]]:
    """The kernel and the parameters of a job that has this guard."""
    return (f"guarded_{kernel}", {"guard": guard, "job": params}) if guard else (kernel, params)
