"""Chooses each step's implementation, and with it the layouts of its result and its weights.

A step takes its inputs as they lie, and leaves its result's layout to the implementation. So a
layout runs along a whole chain of steps, and conversions stay at the chain's ends.
"""

import warnings
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.describe.problem import Problem
from primdnn.engine.dispatch import tracing
from primdnn.engine.dispatch.adapter import Candidate
from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.dispatch.selection import Refusal, Selection, candidates, checked_problem
from primdnn.engine.errors import InvalidArgumentsError, PerformanceWarning, UnimplementedError
from primdnn.engine.jobs.isa import AVAILABLE
from primdnn.engine.runtime.schedule import Operation
from primdnn.engine.tensor.layout import may_repeat
from primdnn.engine.tensor.memory_desc import MemoryDesc, undecided
from primdnn.graph.ir import Node
from primdnn.graph.lowering import describe

# An implementation is kept while the result's size stays within this factor of a size at which
# it was chosen. Beyond that, a rival must be this much faster to be worth another packed copy.
SAME_SCALE = 4
WORTH_REPACKING = 1.2
# What a step's Python objects take, rounded up.
_STEP_BYTES = 6 << 10


class Kernels(NamedTuple):
    """A node, planned for tensors of definite dims and layouts.

    `args` are its slots in order. `outputs` are those that it writes, and `overwrites` the inputs
    that `dst` may replace. `accumulates` names an input that `dst` must be, and is added to.
    """

    operation: Operation
    args: Mapping[str, MemoryDesc]
    outputs: tuple[str, ...]
    overwrites: tuple[str, ...]
    accumulates: str | None
    converted: tuple[str, ...]
    nbytes: int


class _Choice(NamedTuple):
    size: int
    implementation: type[Any]


class Chooser:
    """Plans the steps of one model, and remembers which implementations they use."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._isa = engine, AVAILABLE[engine.isa]
        self._choices: dict[Hashable, list[_Choice]] = {}

    def plan(
        self,
        node: Node,
        layer: Hashable,
        tensors: Mapping[str, MemoryDesc],
        attrs: Mapping[str, Any],
        constants: frozenset[str],
        addend: str | None,
    ) -> Kernels:
        """`layer` is equal for nodes that differ only in their sizes and their weights' values.

        `addend` names the operand of a post-op that adds, if its memory may become the result.
        """
        given = {
            name: undecided(d.dims, d.dtype)
            if name in constants and "weights" in name and name not in node.axes and not d.packing
            else d
            for name, d in tensors.items()
        }
        result = next(iter(node.outputs), "dst")
        if addend and _is_dense_like(tensors[addend], tensors[result]):
            summed = {name: d for name, d in given.items() if name != addend}
            summed[result] = tensors[addend]
            desc, attr = describe(node, summed, attrs, int(addend.removeprefix("post_op_")))
            candidate = self._choose(desc, attr, layer)
            if candidate.inner[result] == tensors[addend]:
                return self._kernels(node, desc, attr, candidate, summed, constants, addend)
        desc, attr = describe(node, given, attrs)
        candidate = self._choose(desc, attr, layer)
        return self._kernels(node, desc, attr, candidate, given, constants, None)

    def _choose(self, desc: Descriptor, attr: Attr, layer: Hashable) -> Candidate:
        problem = checked_problem(desc, attr)
        size = problem.args[problem.result].size
        choices = self._choices.setdefault(layer, [])
        for choice in choices:
            is_near = size <= SAME_SCALE * choice.size and choice.size <= SAME_SCALE * size
            if is_near and (kept := candidates(problem, [choice.implementation], self._isa, [])):
                return kept[0]
        ranked = self._rank(desc, problem)
        used = {choice.implementation for choice in choices}
        best = next((c for c in ranked if type(c.implementation) in used), ranked[0])
        packed = best.inner.get("weights")
        is_packed_alike = packed is not None and packed == ranked[0].inner.get("weights")
        if is_packed_alike or best.cycles() > WORTH_REPACKING * ranked[0].cycles():
            best = ranked[0]
        if not best.implementation.is_reference:
            choices.append(_Choice(size, type(best.implementation)))
        return best

    def _rank(self, desc: Descriptor, problem: Problem) -> list[Candidate]:
        refusals: list[Refusal] = []
        rivals = desc.rivals()
        fast = candidates(problem, [r for r in rivals if not r.is_reference], self._isa, refusals)
        if fast:
            return fast
        reasons = "; ".join(f"{name} {reason}" for name, reason in refusals)
        slow = candidates(problem, [r for r in rivals if r.is_reference], self._isa, [])
        if not slow or not self._engine.allow_reference:
            raise UnimplementedError(f"no implementation of {desc.kind} accepts it: {reasons}")
        message = f"{desc.kind} falls back to the slow reference implementation: {reasons}"
        warnings.warn(message, PerformanceWarning, stacklevel=2)
        return slow

    def _kernels(
        self,
        node: Node,
        desc: Descriptor,
        attr: Attr,
        candidate: Candidate,
        given: Mapping[str, MemoryDesc],
        constants: frozenset[str],
        addend: str | None,
    ) -> Kernels:
        args = dict(candidate.args)
        for name, expected in candidate.args.items():
            actual = given.get(name) or given.get(f"forward_{name}", expected)
            if actual.dims != expected.dims:
                raise InvalidArgumentsError(f"{name} must be {expected}, but it is {actual}")
            if name in constants and not _is_broadcast(actual):
                args[name] = candidate.inner[name]
            elif not actual.is_any:
                args[name] = actual
        selection = Selection.of(candidate, args, self._engine.threads)
        problem = selection.problem
        program = selection.in_place_program if node.overwritten else selection.program
        on_run = None
        if tracing.tracer:
            pd = PrimitiveDesc(self._engine, desc, attr).with_selection(selection)
            on_run = tracing.tracer.on_run(pd)
        overwrites = [
            name
            for output, name in sorted(problem.in_place)
            if output == problem.result
            and args.get(name) == args[output]
            and not candidate.plans_in_place
        ]
        converted = tuple(candidate.converted(args))
        if "forward_dst" in given:
            args = {"forward_dst" if name == "dst" else name: d for name, d in args.items()}
        return Kernels(
            Operation(desc.kind, selection.name, program, selection.scratch_bytes, on_run),
            args,
            problem.outputs,
            tuple(overwrites),
            addend,
            converted,
            _STEP_BYTES + program.nbytes,
        )


def _is_broadcast(desc: MemoryDesc) -> bool:
    """A constant like this would grow if it were converted once and for all."""
    return desc.strides is not None and may_repeat(desc.dims, desc.strides)


def _is_dense_like(operand: MemoryDesc, result: MemoryDesc) -> bool:
    is_like = result.is_any and (operand.dims, operand.dtype) == (result.dims, result.dtype)
    return (
        is_like
        and operand.nbytes == operand.size * operand.dtype.size
        and not _is_broadcast(operand)
    )
