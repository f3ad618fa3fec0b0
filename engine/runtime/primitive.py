"""`Primitive`: a problem that is ready to run."""

import warnings
from typing import Any

from primdnn.engine import parse, pickles
from primdnn.engine.dispatch import tracing
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.errors import PerformanceWarning, invalid
from primdnn.engine.runtime.binding import Binder
from primdnn.engine.runtime.event import Event
from primdnn.engine.runtime.runner import Operation
from primdnn.engine.runtime.stream import Stream

_parse_pd = parse.instance_of(PrimitiveDesc)


@pickles.restores("Primitive")
class Primitive:
    """An initialised problem. Immutable, and safe on many threads at once."""

    def __init__(self, pd: PrimitiveDesc) -> None:
        choice = _parse_pd("pd", pd)._choice()
        self._pd = pd
        self._binder = Binder(choice.candidate.impl.problem, choice.args)
        from_arena = 0 if "scratchpad" in choice.args else choice.scratch_bytes
        usual, in_place = choice.programs
        on_run = tracing.tracer.on_run(pd) if tracing.tracer else None
        self._operations = [
            Operation(pd.desc.kind, choice.name, program, pd.engine.threads, from_arena, on_run)
            for program in (usual, in_place or usual)
        ]
        if choice.name == "ref:any" and not pd._impl:
            message = f"falling back to the slow reference implementation\n{pd.explain()}"
            warnings.warn(message, PerformanceWarning, stacklevel=2)

    @property
    def pd(self) -> PrimitiveDesc:
        """The primitive descriptor."""
        return self._pd

    def execute(self, stream: Stream, **args: Any) -> Event:
        """Runs on the stream. Each argument is a `Memory` or an array that matches `pd.args`.

        Nothing is converted: a mismatch raises `InvalidArgumentsError` before anything is written.
        """
        if not isinstance(stream, Stream):
            raise invalid("stream", stream, "it must be of type Stream")
        slots, in_place = self._binder.bind(args, deferred=stream._defers)
        return stream._execute(self._operations[in_place], slots, args)

    def __reduce__(self) -> pickles.Reduced:
        return pickles.reduced("Primitive", pd=self._pd)

    def __repr__(self) -> str:
        return f"<Primitive {self._pd.desc.kind}: {self._pd.impl_name}>"
