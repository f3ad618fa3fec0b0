"""`PrimitiveDesc`: chooses an implementation for a problem, or says why none fits."""

from collections.abc import Iterator, Mapping
from time import perf_counter
from types import MappingProxyType
from typing import NamedTuple

from primdnn.engine import parse, pickles
from primdnn.engine.describe.attr import NO_ATTR, Attr
from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.describe.problem import Problem
from primdnn.engine.dispatch import tracing
from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.dispatch.selection import Refusal, Selection, checked_problem, ranked
from primdnn.engine.enums import Status
from primdnn.engine.errors import Error, InvalidArgumentsError, UnimplementedError
from primdnn.engine.tensor.memory_desc import MemoryDesc

_parse_engine = parse.instance_of(Engine)
_parse_desc = parse.instance_of(Descriptor)
_parse_attr = parse.optional(parse.instance_of(Attr))
_parse_impl = parse.optional(parse.instance_of(str))


class _Outcome(NamedTuple):
    status: Status
    cause: str = ""
    selection: Selection | None = None
    problem: Problem | None = None


@pickles.restores("PrimitiveDesc")
class PrimitiveDesc:
    """A problem on an engine, and after `init` the implementation that will run it.

    `hint` is the forward `PrimitiveDesc` of a backward problem. `impl` admits only implementations
    whose name starts so.
    """

    def __init__(
        self,
        engine: Engine,
        desc: Descriptor,
        attr: Attr | None = None,
        *,
        hint: "PrimitiveDesc | None" = None,
        impl: str | None = None,
    ) -> None:
        self._engine = _parse_engine("engine", engine)
        self._desc = _parse_desc("desc", desc)
        self._attr = _parse_attr("attr", attr) or NO_ATTR
        self._hint = None if hint is None else parse.instance_of(PrimitiveDesc)("hint", hint)
        self._impl = _parse_impl("impl", impl)
        self._outcome: _Outcome | None = None

    @property
    def engine(self) -> Engine:
        """The engine."""
        return self._engine

    @property
    def desc(self) -> Descriptor:
        """The descriptor, as given."""
        return self._desc

    @property
    def attr(self) -> Attr:
        """The attributes."""
        return self._attr

    @property
    def impl(self) -> str | None:
        """The start of the names of the implementations that are admitted, or None for all."""
        return self._impl

    def init(self) -> Status:
        """Chooses an implementation. A bad or unsupported problem gives a status, not an error."""
        return self._decided().status

    def explain(self) -> str:
        """The rule that the problem breaks, or what became of each implementation."""
        outcome = self._decided()
        lines = [f"{self._desc.kind}: {outcome.status}: {outcome.cause}"]
        selections, refusals = self._survey()
        for selection in selections:
            verdict = "chosen" if selection is outcome.selection else "accepts, but was not chosen"
            lines.append(f"  {selection.name}: {verdict}")
        lines += [f"  {name}: declined: {reason}" for name, reason in refusals]
        return "\n".join(lines)

    @property
    def selection(self) -> Selection:
        """All that `init` chose. Initialises if nobody has, and raises if that fails."""
        outcome = self._decided()
        if outcome.selection is None:
            is_invalid = outcome.status is Status.INVALID_ARGUMENTS
            raise (InvalidArgumentsError if is_invalid else UnimplementedError)(self.explain())
        return outcome.selection

    @property
    def impl_name(self) -> str:
        """`technique:isa`, ending in `+reorder` where a layout is converted inside."""
        return self.selection.name

    @property
    def args(self) -> Mapping[str, MemoryDesc]:
        """Each argument of `execute`, with `any` resolved."""
        return MappingProxyType(self.selection.args)

    @property
    def scratchpad_size(self) -> int:
        """The bytes of scratch that one execution needs."""
        return self.selection.scratch_bytes

    def implementations(self) -> list["PrimitiveDesc"]:
        """An initialised `PrimitiveDesc` for each implementation that accepts, best first."""
        return [self.with_selection(selection) for selection in self._survey()[0]]

    def with_selection(self, selection: Selection) -> "PrimitiveDesc":
        """The same problem, settled on another of its selections."""
        impl = f"{selection.implementation.name}:"
        other = PrimitiveDesc(self._engine, self._desc, self._attr, hint=self._hint, impl=impl)
        other._outcome = _succeeded(selection)
        return other

    def __reduce__(self) -> pickles.Reduced:
        inputs = {"engine": self._engine, "desc": self._desc, "attr": self._attr}
        return pickles.reduced("PrimitiveDesc", **inputs, hint=self._hint, impl=self._impl)

    def __repr__(self) -> str:
        state = "new"
        if outcome := self._outcome:
            state = outcome.selection.name if outcome.selection else outcome.status
        return f"<PrimitiveDesc {self._desc.kind}: {state}>"

    def _decided(self) -> _Outcome:
        if self._outcome is None:
            start = perf_counter()
            self._outcome = self._decide()
            if tracer := tracing.tracer:
                seconds = perf_counter() - start
                tracer.initialised(self, seconds, self._outcome.cause, lambda: self._survey()[1])
        return self._outcome

    def _decide(self) -> _Outcome:
        try:
            problem = checked_problem(self._desc, self._attr, self._forward_pass())
            selection = next(self._ranked(problem, []), None)
        except InvalidArgumentsError as error:
            return _Outcome(Status.INVALID_ARGUMENTS, str(error))
        except UnimplementedError as error:
            return _Outcome(Status.UNIMPLEMENTED, str(error))
        if selection is None:
            cause = "no implementation accepts this problem"
            return _Outcome(Status.UNIMPLEMENTED, cause, None, problem)
        return _succeeded(selection)

    def _forward_pass(self) -> Selection | None:
        hint = self._hint
        if hint is None:
            return None
        if type(hint.desc) is not type(self._desc):
            raise InvalidArgumentsError(f"hint is {hint}, but its kind must be {self._desc.kind}")
        try:
            return hint.selection
        except Error as error:
            raise InvalidArgumentsError(f"hint does not initialise: {error}") from None

    def _ranked(self, problem: Problem, refusals: list[Refusal]) -> Iterator[Selection]:
        return ranked(self._engine, problem, self._desc.rivals(), refusals, self._impl or "")

    def _survey(self) -> tuple[list[Selection], list[Refusal]]:
        """Those that accept, from the chosen one down, and why each of the others declines."""
        _, _, chosen, problem = self._decided()
        refusals: list[Refusal] = []
        selections = [] if problem is None else list(self._ranked(problem, refusals))
        if chosen:
            kind = type(chosen.implementation)
            selections = [chosen, *(s for s in selections if type(s.implementation) is not kind)]
        return selections, refusals


def _succeeded(selection: Selection) -> _Outcome:
    return _Outcome(Status.SUCCESS, f"runs on {selection.name}", selection, selection.problem)
