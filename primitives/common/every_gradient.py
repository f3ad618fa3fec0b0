"""`prop_kind="backward"` for a layer with weights: its two backward passes, as one program."""

from dataclasses import replace
from functools import cache
from typing import Any, ClassVar

from primdnn.engine.describe.attr import NO_ATTR, Attr
from primdnn.engine.describe.problem import Problem
from primdnn.engine.dispatch.adapter import Candidate
from primdnn.engine.dispatch.implementation import Implementation, Layouts
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import UnimplementedError
from primdnn.engine.jobs.copy import add_copy
from primdnn.engine.jobs.program import Program

Kinds = tuple[type[Implementation[Any]], ...]


class EveryGradientProblem(Problem):
    """`passes` are the problems of `backward_data` and of `backward_weights`."""

    def __init__(self, desc: Any, attr: Attr) -> None:
        # Winograd has no weights' gradient, so a demand for it holds for the data's alone.
        lenient = {"algorithm": "auto"} if getattr(desc, "algorithm", "") == "winograd" else {}
        self.passes: tuple[Problem, Problem] = (
            replace(desc, prop_kind=PropKind.BACKWARD_DATA).problem(NO_ATTR, None),
            replace(desc, prop_kind=PropKind.BACKWARD_WEIGHTS, **lenient).problem(NO_ATTR, None),
        )
        inputs = {n: d for p in self.passes for n, d in p.args.items() if n not in p.outputs}
        super().__init__(attr, inputs, {n: p.args[n] for p in self.passes for n in p.outputs})
        self.implementations = _pairings(desc.implementations)


class BothPasses(Implementation[EveryGradientProblem]):
    """The data's gradient by the technique in `name`; the weights' by that too, or the fastest."""

    kinds: ClassVar[Kinds]

    def accept(self) -> Layouts:
        data, weights = self.problem.passes
        own = tuple(kind for kind in self.kinds if kind.name == self.name)
        fast = tuple(kind for kind in self.kinds if kind.name != "ref")
        first = self._fastest(data, own)
        try:
            second = self._fastest(weights, own)
        except UnimplementedError:
            second = self._fastest(weights, fast)
        self.parts = (first, second)
        return second.inner | first.inner

    def _fastest(self, problem: Problem, kinds: Kinds) -> Candidate:
        accepted, reasons = [], []
        for kind in kinds:
            try:
                accepted.append(Candidate(kind(problem, self.isa)))
            except UnimplementedError as reason:
                reasons.append(str(reason))
        self.require(accepted, "; ".join(dict.fromkeys(reasons)))
        return min(accepted, key=Candidate.cycles)

    def cycles(self) -> float:
        return sum(part.impl.cycles() for part in self.parts if not part.impl.problem.is_empty)

    def plan(self, program: Program) -> None:
        tensors = program.tensors
        for part in self.parts:
            if part.impl.problem.is_empty:
                continue
            program.tensors = {name: tensors[name] for name in part.inner}
            # The one argument that both read.
            given, wanted = tensors["diff_dst"], part.inner["diff_dst"]
            program.tensors["diff_dst"] = given._replace(desc=wanted)
            if given.desc != wanted:
                program.tensors["diff_dst"] = program.book_tensor("diff_dst", wanted)
                add_copy(program, given, program.tensors["diff_dst"])
            part.impl.plan(program)
        program.tensors = tensors


@cache
def _pairings(kinds: Kinds) -> Kinds:
    names = dict.fromkeys(kind.name for kind in kinds)
    return tuple(type(name, (BothPasses,), {"name": name, "kinds": kinds}) for name in names)
