"""`PRIMDNN_VERBOSE`: lines in the v1 format of `ONEDNN_VERBOSE`, which `primdnn replay` reads."""

import os
import sys
import warnings

from primdnn._log_line import describe, kind_of
from primdnn.engine.dispatch import tracing
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.dispatch.tracing import OnRun, Refusals
from primdnn.engine.enums import Status


def install() -> None:
    """Starts printing if the environment asks for it."""
    level = os.environ.get("PRIMDNN_VERBOSE", "").strip()
    if level in ("1", "2"):
        tracing.tracer = Printer(int(level))
    elif level not in ("", "0"):
        warnings.warn(f"PRIMDNN_VERBOSE is {level!r}, but it must be 0, 1 or 2", stacklevel=2)


class Printer:
    """Level 1 prints each execution. Level 2 adds each creation and each refusal."""

    def __init__(self, level: int) -> None:
        self.level = level

    def initialised(
        self, pd: PrimitiveDesc, seconds: float, cause: str, refusals: Refusals
    ) -> None:
        """Prints the refusals, and then the creation if there was one."""
        if self.level < 2:
            return
        head = f"{kind_of(pd)},"
        for name, reason in refusals():
            _print(f"create:dispatch,{head}cpu,{name},{_one_field(reason)}")
        if pd.init() is Status.SUCCESS:
            _print(f"create:cache_miss,{describe(pd)},{seconds * 1e3:g}")
        else:
            _print(f"create:check,{head}{pd.init()}: {_one_field(cause)}")

    def on_run(self, pd: PrimitiveDesc) -> OnRun:
        """The line is put together once, so that printing it costs little."""
        description = describe(pd)
        return lambda seconds: _print(f"exec,{description},{seconds * 1e3:g}")


def _print(text: str) -> None:
    """One write per line keeps the lines of different threads whole."""
    if sys.stdout is not None:
        sys.stdout.write(f"onednn_verbose,v1,primitive,{text}\n")
        sys.stdout.flush()


def _one_field(text: str) -> str:
    return " ".join(text.replace(",", ";").split())
