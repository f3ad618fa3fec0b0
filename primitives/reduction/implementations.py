"""Reduction's implementations."""

from primdnn.cdefs import lib
from primdnn.engine.describe.eltwise import resolve_eltwise
from primdnn.engine.dispatch.implementation import Config, Reference
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32, INT8_TYPES
from primdnn.engine.tensor.memory_desc import dense
from primdnn.primitives.common.dense import DenseImplementation, permuted
from primdnn.primitives.reduction.descriptor import ReductionProblem
from primdnn.primitives.reduction.passes import Reduction, add_reduction


def _epilogue(problem: ReductionProblem, program: Program) -> Epilogue:
    epilogue = Epilogue(program.tensors["dst"])
    for step in problem.last_steps:
        epilogue.eltwise(resolve_eltwise(*step))
    return epilogue.finish(problem, program)


class VectorReduction(DenseImplementation[ReductionProblem]):
    """Reduces along rows or down columns. Integers that f32 could round go through doubles."""

    name = "vector"

    def _needs_exact(self) -> bool:
        problem, dtype = self.problem, self.problem.args["src"].dtype
        if dtype not in INT8_TYPES or problem.power or problem.op == lib.REDUCE_MUL:
            return dtype.is_integer
        return problem.op == lib.REDUCE_SUM and problem.length >= 1 << 15

    def accept(self) -> Config:
        order = self.order()
        src = self.dense("src", order, None if self._needs_exact() else F32)
        return Config({"src": src, "dst": self.dense("dst", order)})

    def plan(self, config: Config, program: Program) -> None:
        problem, order, exact = self.problem, self.order(), self._needs_exact()
        src, dst, power = program.tensors["src"], program.tensors["dst"], problem.power
        if power not in (0, 1, 2) and not exact and problem.length:
            powers = program.book_tensor("powers", src.desc)
            raising = Epilogue(powers)
            raising.eltwise(resolve_eltwise("abs", None, None))
            raising.eltwise(resolve_eltwise("pow", 1, power))
            raising.add_map(program, src, 30)
            src, power = powers, 0
        raw = dst
        if problem.last_steps or problem.attr.post_ops or not (exact or dst.dtype is F32):
            raw = program.book_tensor("raw result", dense(dst.dims, F32, order))
        types = (src.dtype, raw.dtype) if exact else None
        how = Reduction(problem.op, power, problem.divisor, types)
        add_reduction(
            program, how, src.at, raw.at, [(src.dims[a], a in problem.axes) for a in order]
        )
        if raw is not dst:
            _epilogue(problem, program).add_map(program, raw)


class ReferenceReduction(Reference[ReductionProblem]):
    """One result at a time."""

    def plan(self, config: Config, program: Program) -> None:
        problem, src = self.problem, program.tensors["src"]
        order = sorted(range(len(src.dims)), key=lambda axis: axis in problem.axes)
        program.add_job(
            "reference_reduction",
            {"op": problem.op, "power": problem.power, "divisor": problem.divisor}
            | {"src": permuted(src, order).struct(), "length": problem.length}
            | {"epilogue": _epilogue(problem, program).reference_struct(program)},
            items=program.tensors["dst"].desc.size,
            cycles=src.desc.size * 50,
        )
