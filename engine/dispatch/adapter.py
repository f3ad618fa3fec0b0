"""Gives every implementation every layout, by wrapping it in copies through scratch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Implementation, Layouts
from primdnn.engine.errors import UnimplementedError
from primdnn.engine.jobs.copy import add_copy, copy_cycles
from primdnn.engine.jobs.program import Program, Ref, Tensor
from primdnn.engine.tensor.memory_desc import MemoryDesc, axis_order, dense


class Programs(NamedTuple):
    """The program, and the one for an output that is an input where that differs."""

    usual: Program
    in_place: Program | None


class Candidate:
    """An implementation that accepts a problem, with the layouts on both sides of the adapter.

    `args` are the caller's, with `any` resolved. `inner` are those that the implementation sees.
    Raises `UnimplementedError` with the reason if it declines.
    """

    def __init__(self, impl: Implementation[Any]) -> None:
        self.impl = impl
        problem = impl.problem
        wanted = impl.accept()
        self.inner: Layouts = {}
        self.args: Layouts = {}
        for name, given in problem.args.items():
            if name in problem.operands and impl.name != "ref":
                inner = operand_layout(given, self.inner[problem.result])
            else:
                inner = wanted.get(name) or (given if given.strides == (1,) else impl.dense(name))
            if given.packing and given != inner and name not in problem.outputs:
                raise UnimplementedError(f"cannot read the packed layout of {name}")
            if given.packing and name == problem.result and problem.has_sum:
                raise UnimplementedError(f"cannot add to the packed layout of {name}")
            self.inner[name] = inner
            self.args[name] = _resolved(given, inner) if given.is_any else given

    def converted(self, args: Mapping[str, MemoryDesc]) -> list[str]:
        """The arguments that are copied on each run."""
        return [name for name, d in self.inner.items() if args[name] is not d and args[name] != d]

    def cycles(self) -> float:
        """The rough time of a run, conversions included."""
        if self.impl.problem.is_empty:
            return 0
        copies = (copy_cycles(self.args[n], self.inner[n]) for n in self.converted(self.args))
        return self.impl.cycles() + sum(copies)

    def build(self, args: Mapping[str, MemoryDesc], threads: int) -> Programs:
        """Plans a run on arguments with these layouts."""
        usual = self._build(args, threads, in_place=False)
        assert usual is not None
        return Programs(
            usual, self._build(args, threads, in_place=True) if self._may_differ() else None
        )

    def _may_differ(self) -> bool:
        overrides = type(self.impl).plan_in_place is not Implementation.plan_in_place
        return overrides and bool(self.impl.problem.in_place)

    def _build(
        self, args: Mapping[str, MemoryDesc], threads: int, *, in_place: bool
    ) -> Program | None:
        problem = self.impl.problem
        outer = {
            name: Tensor(Ref(slot), args[name])
            for slot, name in enumerate(self.inner, lib.SLOT_FIRST_ARGUMENT)
        }
        if lib.SLOT_FIRST_ARGUMENT + len(outer) > lib.MAX_SLOTS:
            raise UnimplementedError(f"needs fewer than {lib.MAX_SLOTS} arguments")
        program = Program(self.impl.isa, outer, threads)
        if not problem.is_empty:
            converted = self.converted(args)
            for name, inner in self.inner.items():
                if args[name] is inner:
                    continue
                if name not in converted:
                    program.tensors[name] = Tensor(outer[name].at, inner)
                    continue
                program.tensors[name] = program.book_tensor(name, inner)
                if name not in problem.outputs or (name == problem.result and problem.has_sum):
                    add_copy(program, outer[name], program.tensors[name])
            if not in_place:
                self.impl.plan(program)
            elif not self.impl.plan_in_place(program):
                return None
            for name in converted:
                if name in problem.outputs:
                    add_copy(program, program.tensors[name], outer[name])
        program.seal()
        return program


def _resolved(given: MemoryDesc, inner: MemoryDesc) -> MemoryDesc:
    if inner.dtype == given.dtype:
        return inner
    return dense(given.dims, given.dtype, axis_order(inner))


def operand_layout(given: MemoryDesc, result: MemoryDesc) -> MemoryDesc:
    """A post-op's operand, laid out so that the epilogue can read it in vectors."""
    missing = len(result.dims) - len(given.dims)
    order = [axis - missing for axis in axis_order(result) if result.dims[axis] > 1]
    if given.strides is not None:
        inner = order[-1] if order else -1
        if inner < 0 or given.dims[inner] == 1 or given.strides[inner] in (0, 1):
            return given
    rest = [axis for axis in range(len(given.dims)) if axis not in order]
    return dense(given.dims, given.dtype, rest + [axis for axis in order if axis >= 0])
