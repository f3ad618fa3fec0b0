"""`select`: chooses the implementation of a problem, and plans it."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

from primdnn.engine.describe.attr import NO_ATTR, Attr
from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.describe.problem import Problem, check_size
from primdnn.engine.dispatch.adapter import Candidate
from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.dispatch.implementation import Implementation, Layouts
from primdnn.engine.errors import UnimplementedError
from primdnn.engine.jobs.isa import AVAILABLE, Isa
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import U8
from primdnn.engine.tensor.memory import MAX_BYTES
from primdnn.engine.tensor.memory_desc import MemoryDesc, dense

Rivals = Iterable[type[Implementation[Any, Any]]]


@dataclass(frozen=True, eq=False)
class Selection:
    """A problem, the implementation that will run it, and the program that it planned.

    `args` has each argument's layout, with `any` resolved. `in_place_program` is for a run in which
    an output is an input, and is usually `program` itself.
    """

    candidate: Candidate
    args: Layouts
    program: Program
    in_place_program: Program
    scratch_bytes: int

    @classmethod
    def of(cls, candidate: Candidate, args: Layouts, threads: int) -> "Selection":
        """Plans a candidate for arguments with these layouts."""
        implementation = candidate.implementation
        programs = []
        for in_place in (False, True) if candidate.plans_in_place else (False,):
            programs.append(Program(implementation.isa, args, threads))
            candidate.plan(programs[-1], in_place=in_place)
            programs[-1].seal()
        scratch_bytes = max([program.scratch_bytes for program in programs])
        if implementation.problem.attr.scratchpad == "user":
            args = {**args, "scratchpad": dense((scratch_bytes,), U8)}
        return cls(candidate, args, programs[0], programs[-1], scratch_bytes)

    @property
    def implementation(self) -> Implementation[Any, Any]:
        """The technique that was chosen."""
        return self.candidate.implementation

    @property
    def problem(self) -> Problem:
        """The checked problem."""
        problem: Problem = self.implementation.problem
        return problem

    @property
    def kernel_layouts(self) -> Layouts:
        """The layouts that the kernels work in. An argument in another is converted."""
        return self.candidate.inner

    @property
    def cycles(self) -> float:
        """The rough time of a run on one thread."""
        return self.candidate.cycles()

    @cached_property
    def name(self) -> str:
        """`technique:isa`, ending in `+reorder` where a layout is converted inside."""
        name = _label(type(self.implementation), self.program.isa_name)
        converts = self.candidate.converted(self.args) and not self.implementation.is_reference
        return f"{name}+reorder" if converts else name

    def plan(self, program: Program) -> None:
        """Adds the jobs to another program, for `Program.include`."""
        self.candidate.plan(program)

    def with_layouts(self, layouts: Layouts) -> "Selection":
        """The same implementation, behind copies to and from these layouts."""
        args = {**self.candidate.args, **layouts}
        return Selection.of(self.candidate, args, self.program.threads)


class Refusal(NamedTuple):
    """An implementation that declines, and why."""

    name: str
    reason: str


def select(
    engine: Engine, desc: Descriptor, attr: Attr = NO_ATTR, *, rivals: Rivals | None = None
) -> Selection:
    """The fastest implementation by the cost model, among `rivals` or all of the descriptor's.

    Raises `InvalidArgumentsError` for a broken rule, and `UnimplementedError` if none accepts.
    """
    refusals: list[Refusal] = []
    rivals = desc.rivals() if rivals is None else rivals
    for selection in ranked(engine, checked_problem(desc, attr), rivals, refusals):
        return selection
    reasons = "".join(f"\n  {name}: declined: {reason}" for name, reason in refusals)
    raise UnimplementedError(f"{desc.kind}: no implementation accepts this problem{reasons}")


def checked_problem(desc: Descriptor, attr: Attr, hint: Selection | None = None) -> Problem:
    """The descriptor's problem. `hint` is the forward pass of a backward one."""
    for name, field in vars(desc).items():
        for value in field if name == "srcs" else (field,):
            # An axis this long would overflow the arithmetic that checks the problem.
            if isinstance(value, MemoryDesc) and sum(value.dims) > MAX_BYTES:
                check_size(name, value)
    if hint is None:
        return desc.problem(attr, None)
    forward = copy(hint.problem)
    forward.args = dict(hint.args)
    return desc.problem(attr, forward)


def candidates(
    problem: Problem, rivals: Rivals, isa: Isa, refusals: list[Refusal]
) -> list[Candidate]:
    """Those that accept, the fastest first and the reference last. The rest join `refusals`."""
    accepted = []
    for rival in rivals:
        try:
            accepted.append(Candidate.of(rival(problem, isa)))
        except UnimplementedError as reason:
            refusals.append(Refusal(_label(rival, isa.name), str(reason)))
    if len(accepted) > 1:
        accepted.sort(key=lambda c: inf if c.implementation.is_reference else c.cycles())
    return accepted


def ranked(
    engine: Engine, problem: Problem, rivals: Rivals, refusals: list[Refusal], prefix: str = ""
) -> Iterator[Selection]:
    """Plans those that accept, best first and only when asked for. The rest join `refusals`.

    `prefix` admits only implementations whose name starts so.
    """
    isa, excluded = AVAILABLE[engine.isa], f"impl={prefix!r} excludes it"
    fast, references = [], []
    for rival in rivals:
        if prefix and not f"{rival.name}:".startswith(prefix[: len(rival.name) + 1]):
            refusals.append(Refusal(_label(rival, isa.name), excluded))
        elif not rival.is_reference:
            fast.append(rival)
        elif engine.allow_reference:
            references.append(rival)
        else:
            reason = "the engine has allow_reference=False"
            refusals.append(Refusal(_label(rival, isa.name), reason))
    for group in (fast, references):
        for candidate in candidates(problem, group, isa, refusals):
            try:
                selection = Selection.of(candidate, candidate.args, engine.threads)
                if prefix and not selection.name.startswith(prefix):
                    raise UnimplementedError(excluded)
            except UnimplementedError as reason:
                name = _label(type(candidate.implementation), isa.name)
                refusals.append(Refusal(name, str(reason)))
            else:
                yield selection


def _label(rival: type[Implementation[Any, Any]], isa_name: str) -> str:
    return f"{rival.name}:{'any' if rival.is_reference else isa_name}"
