"""`Engine`: the CPU, with a thread count and an instruction set."""

import os
from typing import Any

from primdnn.engine import parse, pickles
from primdnn.engine.errors import UnimplementedError, invalid, shown
from primdnn.engine.jobs.cpu import MAX_THREADS, default_threads
from primdnn.engine.jobs.isa import AVAILABLE, FAMILIES

_parse_isa = parse.one_of(dict.fromkeys(name for family in FAMILIES for name in family))


def thread_count(name: str, value: Any) -> int:
    """Parses a number of threads."""
    count = parse.integer(name, value)
    if not 1 <= count <= MAX_THREADS:
        raise invalid(name, value, f"it must be from 1 to {MAX_THREADS}")
    return count


class Engine:
    """The CPU. `isa` caps the instruction set, and `allow_reference=False` forbids `ref:any`.

    Defaults come from `PRIMDNN_NUM_THREADS` (then `OMP_NUM_THREADS`) and `PRIMDNN_MAX_ISA`, and
    otherwise from the machine.
    """

    def __init__(
        self,
        kind: str = "cpu",
        *,
        threads: int | None = None,
        isa: str | None = None,
        allow_reference: bool = True,
    ) -> None:
        if parse.instance_of(str)("kind", kind) != "cpu":
            raise UnimplementedError(f"kind is {shown(kind)}, but the only engine is 'cpu'")
        if isa is not None and _parse_isa("isa", isa) not in AVAILABLE:
            raise UnimplementedError(f"isa is {isa!r}, but this CPU runs {', '.join(AVAILABLE)}")
        self._isa = str(isa or _default_isa())
        self._threads = (
            default_threads().threads if threads is None else thread_count("threads", threads)
        )
        self._allow_reference = parse.flag("allow_reference", allow_reference)
        self._asked = {"threads": threads and self._threads, "isa": isa and self._isa}

    @staticmethod
    def isas() -> list[str]:
        """The instruction sets that run on this CPU, from the least capable to the most."""
        return list(AVAILABLE)

    @property
    def kind(self) -> str:
        """Always "cpu"."""
        return "cpu"

    @property
    def threads(self) -> int:
        """The most threads that one execution uses."""
        return self._threads

    @property
    def isa(self) -> str:
        """The most capable instruction set that implementations may use."""
        return self._isa

    @property
    def allow_reference(self) -> bool:
        """Whether a problem may fall back to `ref:any`."""
        return self._allow_reference

    def __reduce__(self) -> pickles.Reduced:
        return pickles.reduced("Engine", **self._asked, allow_reference=self._allow_reference)

    def __repr__(self) -> str:
        return f"Engine('cpu', threads={self._threads}, isa='{self._isa}')"


@pickles.restores("Engine")
def _restore(isa: str | None, **settings: Any) -> Engine:
    """Defaults come from the machine where it lands, and `isa` is only a ceiling there."""
    family = next((family for family in FAMILIES if isa in family), ())
    runs_here = isa == "generic" or set(AVAILABLE) <= set(family)
    return Engine(isa=_best_up_to(isa, family) if isa and runs_here else None, **settings)


def _best_up_to(cap: str, family: tuple[str, ...]) -> str:
    return [name for name in family[: family.index(cap) + 1] if name in AVAILABLE][-1]


def _default_isa() -> str:
    """The best that runs here. The environment gives a ceiling, which may be above this CPU."""
    cap = os.environ.get("PRIMDNN_MAX_ISA", "").strip().lower()
    if not cap:
        return list(AVAILABLE)[-1]
    _parse_isa("PRIMDNN_MAX_ISA", cap)
    family = next(family for family in FAMILIES if cap in family)
    if not set(AVAILABLE) <= set(family) and cap != "generic":
        raise UnimplementedError(
            f"PRIMDNN_MAX_ISA is {cap!r}, but this CPU runs {', '.join(AVAILABLE)}"
        )
    return _best_up_to(cap, family)
