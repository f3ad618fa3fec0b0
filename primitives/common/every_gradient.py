"""`prop_kind="backward"` for a layer with weights: its two backward passes, as one program."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar

from primdnn.engine.describe.attr import NO_ATTR, Attr
from primdnn.engine.describe.problem import Problem
from primdnn.engine.dispatch.adapter import Candidate
from primdnn.engine.dispatch.implementation import Config, Implementation
from primdnn.engine.dispatch.selection import Refusal, candidates
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import UnimplementedError
from primdnn.engine.jobs.program import Program

Kinds = tuple[type[Implementation[Any, Any]], ...]


class EveryGradientProblem(Problem):
    """`passes` are the problems of `backward_data` and of `backward_weights`."""

    def __init__(self, desc: Any, attr: Attr) -> None:
        # Winograd suits fewer weights' gradients, so asking for it binds only the data's gradient.
        lenient = {"algorithm": "auto"} if getattr(desc, "algorithm", "") == "winograd" else {}
        self.passes: tuple[Problem, Problem] = (
            replace(desc, prop_kind=PropKind.BACKWARD_DATA).problem(NO_ATTR, None),
            replace(desc, prop_kind=PropKind.BACKWARD_WEIGHTS, **lenient).problem(NO_ATTR, None),
        )
        inputs = {n: d for p in self.passes for n, d in p.args.items() if n not in p.outputs}
        super().__init__(attr, inputs, {n: p.args[n] for p in self.passes for n in p.outputs})


@dataclass(frozen=True)
class BothPassesConfig(Config):
    """The implementations of the data's gradient and of the weights'."""

    parts: tuple[Candidate, Candidate]


class BothPasses(Implementation[EveryGradientProblem, BothPassesConfig]):
    """The data's gradient by the technique in `name`; the weights' by that too, or the fastest."""

    kinds: ClassVar[Kinds]

    def accept(self) -> BothPassesConfig:
        data, weights = self.problem.passes
        own = tuple(kind for kind in self.kinds if kind.name == self.name)
        fast = tuple(kind for kind in self.kinds if not kind.is_reference)
        first = self._fastest(data, own)
        try:
            second = self._fastest(weights, own)
        except UnimplementedError:
            second = self._fastest(weights, fast)
        return BothPassesConfig({**second.inner, **first.inner}, (first, second))

    def _fastest(self, problem: Problem, kinds: Kinds) -> Candidate:
        refusals: list[Refusal] = []
        accepted = candidates(problem, kinds, self.isa, refusals)
        self.require(accepted, "; ".join(dict.fromkeys(reason for _, reason in refusals)))
        return accepted[0]

    def cycles(self, config: BothPassesConfig) -> float:
        parts = [part for part in config.parts if not part.implementation.problem.is_empty]
        return sum(part.implementation.cycles(part.config) for part in parts)

    def plan(self, config: BothPassesConfig, program: Program) -> None:
        for part in config.parts:
            program.include(part, program.tensors)


@cache
def both_passes(kinds: Kinds) -> Kinds:
    """An implementation of every gradient for each technique among these of single passes."""
    is_reference = {kind.name: kind.is_reference for kind in kinds}
    return tuple(
        type(name, (BothPasses,), {"name": name, "kinds": kinds, "is_reference": flag})
        for name, flag in is_reference.items()
    )
