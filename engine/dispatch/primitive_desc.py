"""`PrimitiveDesc`: chooses an implementation for a problem, or says why none fits."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from time import perf_counter
from types import MappingProxyType
from typing import Any, NamedTuple

from primdnn.engine import parse, pickles
from primdnn.engine.describe.attr import NO_ATTR, Attr
from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.describe.problem import Problem
from primdnn.engine.dispatch import tracing
from primdnn.engine.dispatch.adapter import Candidate, Programs
from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.dispatch.implementation import Implementation
from primdnn.engine.enums import Status
from primdnn.engine.errors import Error, InvalidArgumentsError, UnimplementedError
from primdnn.engine.jobs.isa import AVAILABLE
from primdnn.engine.tensor.data_type import U8
from primdnn.engine.tensor.memory_desc import MemoryDesc, dense

_parse_engine = parse.instance_of(Engine)
_parse_desc = parse.instance_of(Descriptor)
_parse_attr = parse.optional(parse.instance_of(Attr))
_parse_impl = parse.optional(parse.instance_of(str))


class Choice(NamedTuple):
    """A candidate, planned for arguments with the layouts in `args`."""

    candidate: Candidate
    programs: Programs
    name: str
    args: Mapping[str, MemoryDesc]
    scratch_bytes: int


class _Outcome(NamedTuple):
    status: Status
    cause: str = ""
    choice: Choice | None = None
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

    def init(self) -> Status:
        """Chooses an implementation. A bad or unsupported problem gives a status, not an error."""
        return self._decided().status

    def explain(self) -> str:
        """The rule that the problem breaks, or what became of each implementation."""
        outcome = self._decided()
        lines = [f"{self._desc.kind}: {outcome.status}: {outcome.cause}"]
        choices, declined = self._survey()
        for choice in choices:
            verdict = "chosen" if choice is outcome.choice else "accepts, but was not chosen"
            lines.append(f"  {choice.name}: {verdict}")
        lines += [f"  {self._label(name)}: declined: {reason}" for name, reason in declined]
        return "\n".join(lines)

    @property
    def impl_name(self) -> str:
        """`technique:isa`, ending in `+reorder` where a layout is converted inside."""
        return self._choice().name

    @property
    def args(self) -> Mapping[str, MemoryDesc]:
        """Each argument of `execute`, with `any` resolved."""
        return MappingProxyType(self._choice().args)

    @property
    def scratchpad_size(self) -> int:
        """The bytes of scratch that one execution needs."""
        return self._choice().scratch_bytes

    def implementations(self) -> list["PrimitiveDesc"]:
        """An initialised `PrimitiveDesc` for each implementation that accepts, best first."""
        return [self._with_choice(choice) for choice in self._survey()[0]]

    def __reduce__(self) -> pickles.Reduced:
        inputs = {
            name: vars(self)[f"_{name}"] for name in ("engine", "desc", "attr", "hint", "impl")
        }
        return pickles.reduced("PrimitiveDesc", **inputs)

    def __repr__(self) -> str:
        outcome = self._outcome
        state = (outcome.choice.name if outcome.choice else outcome.status) if outcome else "new"
        return f"<PrimitiveDesc {self._desc.kind}: {state}>"

    def _choice(self) -> Choice:
        """Initialises if nobody has, and raises if that fails."""
        outcome = self._decided()
        if outcome.choice is None:
            is_invalid = outcome.status is Status.INVALID_ARGUMENTS
            raise (InvalidArgumentsError if is_invalid else UnimplementedError)(self.explain())
        return outcome.choice

    def _with_layouts(self, layouts: Mapping[str, MemoryDesc]) -> "PrimitiveDesc":
        """The same implementation, behind copies to and from these layouts."""
        candidate = self._choice().candidate
        return self._with_choice(self._planned(candidate, {**candidate.args, **layouts}))

    def _with_choice(self, choice: Choice) -> "PrimitiveDesc":
        other = copy(self)
        other._impl = f"{choice.candidate.impl.name}:"
        other._outcome = self._decided()._replace(choice=choice, cause=f"runs on {choice.name}")
        return other

    def __copy__(self) -> "PrimitiveDesc":
        other = object.__new__(PrimitiveDesc)
        other.__dict__.update(self.__dict__)
        return other

    def _label(self, technique: str) -> str:
        return "ref:any" if technique == "ref" else f"{technique}:{self._engine.isa}"

    def _decided(self) -> _Outcome:
        if self._outcome is None:
            start = perf_counter()
            try:
                self._outcome = self._choose(self._problem())
            except InvalidArgumentsError as error:
                self._outcome = _Outcome(Status.INVALID_ARGUMENTS, str(error))
            except UnimplementedError as error:
                self._outcome = _Outcome(Status.UNIMPLEMENTED, str(error))
            if tracing.tracer:
                tracing.tracer.initialised(self, perf_counter() - start)
        return self._outcome

    def _problem(self) -> Problem:
        self._desc._check_sizes()
        hint = self._hint
        if hint is None:
            return self._desc.problem(self._attr, None)
        if type(hint.desc) is not type(self._desc):
            raise InvalidArgumentsError(f"hint is {hint}, but its kind must be {self._desc.kind}")
        try:
            forward = copy(hint._choice().candidate.impl.problem)
        except Error as error:
            raise InvalidArgumentsError(f"hint does not initialise: {error}") from None
        forward.args = dict(hint.args)
        return self._desc.problem(self._attr, forward)

    def _choose(self, problem: Problem) -> _Outcome:
        kinds = problem.implementations or self._desc.implementations
        likely = [] if self._impl else [kind for kind in kinds if kind.is_likely(problem)]
        for tried in (likely, kinds):
            for choice in self._choices(problem, tried, []):
                return _Outcome(Status.SUCCESS, f"runs on {choice.name}", choice, problem)
        cause = "no implementation accepts this problem"
        return _Outcome(Status.UNIMPLEMENTED, cause, None, problem)

    def _survey(self) -> tuple[list[Choice], list[tuple[str, str]]]:
        """Those that accept, from the chosen one down, and why each of the others declines."""
        outcome = self._decided()
        declined: list[tuple[str, str]] = []
        if outcome.problem is None:
            return [], declined
        kinds = outcome.problem.implementations or self._desc.implementations
        choices = list(self._choices(outcome.problem, kinds, declined))
        if chosen := outcome.choice:
            kind = type(chosen.candidate.impl)
            choices = [chosen, *(c for c in choices if type(c.candidate.impl) is not kind)]
        return choices, declined

    def _choices(
        self,
        problem: Problem,
        kinds: Sequence[type[Implementation[Any]]],
        declined: list[tuple[str, str]],
    ) -> Iterator[Choice]:
        """Plans those that accept, best first and only when asked for."""
        isa, asked = AVAILABLE[self._engine.isa], self._impl or ""
        accepted = []
        for kind in kinds:
            try:
                if asked and not f"{kind.name}:".startswith(asked[: len(kind.name) + 1]):
                    raise UnimplementedError(f"impl={asked!r} excludes it")
                if kind.name == "ref" and not self._engine.allow_reference:
                    raise UnimplementedError("the engine has allow_reference=False")
                accepted.append(Candidate(kind(problem, isa)))
            except UnimplementedError as reason:
                declined.append((kind.name, str(reason)))
        if len(accepted) > 1:
            accepted.sort(key=lambda c: float("inf") if c.impl.name == "ref" else c.cycles())
        for candidate in accepted:
            try:
                choice = self._planned(candidate, candidate.args)
                if not choice.name.startswith(asked):
                    raise UnimplementedError(f"impl={asked!r} excludes it")
            except UnimplementedError as reason:
                declined.append((candidate.impl.name, str(reason)))
            else:
                yield choice

    def _planned(self, candidate: Candidate, args: Mapping[str, MemoryDesc]) -> Choice:
        programs = candidate.build(args, self._engine.threads)
        name = "ref:any"
        if candidate.impl.name != "ref":
            suffix = "+reorder" if candidate.converted(args) else ""
            name = f"{candidate.impl.name}:{programs.usual.isa_name}{suffix}"
        scratch = max([p.scratch_bytes(self._engine.threads) for p in programs if p is not None])
        if self._attr.scratchpad == "user":
            args = {**args, "scratchpad": dense((scratch,), U8)}
        return Choice(candidate, programs, name, args, scratch)
