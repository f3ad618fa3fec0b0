"""Gives every implementation every layout, by wrapping it in copies through scratch."""

from typing import Any, NamedTuple

from primdnn.engine.dispatch.implementation import Config, Implementation, Layouts
from primdnn.engine.errors import UnimplementedError
from primdnn.engine.jobs.copy import add_copy, copy_cycles
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.memory_desc import MemoryDesc, axis_order, dense


class Candidate(NamedTuple):
    """An implementation that accepts a problem, with the layouts on both sides of the adapter.

    `args` are the caller's, with `any` resolved. `inner` are those that the implementation sees.
    """

    implementation: Implementation[Any, Any]
    config: Config
    inner: Layouts
    args: Layouts

    @classmethod
    def of(cls, implementation: Implementation[Any, Any]) -> "Candidate":
        """Raises `UnimplementedError` with the reason if the implementation declines."""
        problem, config = implementation.problem, implementation.accept()
        inner: dict[str, MemoryDesc] = {}
        args = {}
        for name, given in problem.args.items():
            if name in problem.operands and not implementation.is_reference:
                wanted = operand_layout(given, inner[problem.result])
            elif name in config.layouts:
                wanted = config.layouts[name]
            else:
                wanted = given if given.strides == (1,) else implementation.dense(name)
            if given.packing and given != wanted and name not in problem.outputs:
                raise UnimplementedError(f"cannot read the packed layout of {name}")
            if given.packing and name == problem.result and problem.has_sum:
                raise UnimplementedError(f"cannot add to the packed layout of {name}")
            inner[name] = wanted
            args[name] = _resolved(given, wanted) if given.is_any else given
        return cls(implementation, config, inner, args)

    def converted(self, args: Layouts) -> list[str]:
        """Which of these arguments are copied on each run."""
        return [name for name, desc in self.inner.items() if args[name] != desc]

    def cycles(self) -> float:
        """The rough time of a run on one thread, conversions included."""
        if self.implementation.problem.is_empty:
            return 0
        copies = (copy_cycles(self.args[n], self.inner[n]) for n in self.converted(self.args))
        return self.implementation.cycles(self.config) + sum(copies)

    @property
    def plans_in_place(self) -> bool:
        """Whether an output that is one of the inputs needs a program of its own."""
        overrides = type(self.implementation).plan_in_place is not Implementation.plan_in_place
        return overrides and bool(self.implementation.problem.in_place)

    def plan(self, program: Program, *, in_place: bool = False) -> None:
        """Adds the jobs, between the copies that the layouts of `program.tensors` call for."""
        implementation, outer = self.implementation, program.tensors
        problem = implementation.problem
        if problem.is_empty:
            return
        tensors, results = {}, []
        for name, desc in self.inner.items():
            if outer[name].desc == desc:
                tensors[name] = Tensor(outer[name].at, desc)
                continue
            tensors[name] = program.book_tensor(name, desc)
            if name not in problem.outputs or (name == problem.result and problem.has_sum):
                add_copy(program, outer[name], tensors[name])
            if name in problem.outputs:
                results.append(name)
        plan = implementation.plan_in_place if in_place else implementation.plan
        plan(self.config, program.with_tensors(tensors))
        for name in results:
            add_copy(program, tensors[name], outer[name])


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
