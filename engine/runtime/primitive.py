"""`Primitive`: a problem that is ready to run."""

from typing import Any

from primdnn.engine import parse, pickles
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.errors import invalid
from primdnn.engine.runtime.event import Event
from primdnn.engine.runtime.executable import Executable
from primdnn.engine.runtime.stream import Stream

_parse_pd = parse.instance_of(PrimitiveDesc)


@pickles.restores("Primitive")
class Primitive:
    """An initialised problem. Immutable, and safe on many threads at once."""

    def __init__(self, pd: PrimitiveDesc) -> None:
        self._pd = _parse_pd("pd", pd)
        self._executable = Executable(pd)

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
        return self._executable.execute(stream.executor, args)

    def __reduce__(self) -> pickles.Reduced:
        return pickles.reduced("Primitive", pd=self._pd)

    def __repr__(self) -> str:
        return f"<Primitive {self._pd.desc.kind}: {self._pd.impl_name}>"
