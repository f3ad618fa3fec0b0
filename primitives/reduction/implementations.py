"""Reduction's implementations."""

from primdnn.cdefs import lib
from primdnn.engine.describe.eltwise import resolve_eltwise
from primdnn.engine.dispatch.implementation import Config, Reference
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import BOOL, F32
from primdnn.engine.tensor.layout import Dims, ceil_div, merge_axes
from primdnn.engine.tensor.memory_desc import dense, strided
from primdnn.primitives.common.dense import ITEM_FLOATS, DenseImplementation, permuted
from primdnn.primitives.reduction.descriptor import ReductionProblem
from primdnn.primitives.reduction.passes import Reduction, add_reduction


def _stays_integer(problem: ReductionProblem) -> bool:
    """Whether integer arithmetic gives the result. The maximum of nothing is an infinity."""
    rule, dst = problem.rule, problem.args["dst"].dtype
    if not problem.args["src"].dtype.is_integer or rule.power or not problem.length:
        return False
    is_stored = dst.is_integer and not problem.attr.post_ops
    if rule.op == lib.REDUCE_MUL:
        return is_stored
    return dst is not BOOL or rule.divisor == 1


class VectorReduction(DenseImplementation[ReductionProblem]):
    """Reduces along rows or down columns, in f32 or in integers.

    A float result that left the range of f32 on the way is made again in double precision. So is
    every norm of integers.
    """

    name = "vector"

    def order(self) -> Dims:
        """A product of floats has no partial results, so its axes must be neighbours."""
        given, problem = self.given_order(), self.problem
        if problem.rule.op == lib.REDUCE_MUL and len(problem.axes) > 1:
            return tuple(sorted(given, key=lambda axis: axis in problem.axes))
        return given

    def accept(self) -> Config:
        order, dtype = self.order(), self.problem.args["src"].dtype
        needs_f32 = self.problem.rule.op == lib.REDUCE_MUL and not dtype.is_integer
        src = self.dense("src", order, F32 if needs_f32 else dtype)
        return Config({"src": src, "dst": self.dense("dst", order)})

    def plan(self, config: Config, program: Program) -> None:
        problem, src, dst = self.problem, program.tensors["src"], program.tensors["dst"]
        rule, raw = problem.rule, dst
        if problem.attr.post_ops or not (src.dtype.is_integer or dst.dtype is F32):
            raw = program.book_tensor("raw result", dense(dst.dims, F32, self.order()))
        axes = [(src.dims[axis], axis in problem.axes) for axis in self.order()]
        if _stays_integer(problem):
            how = Reduction(rule.op, 0, rule.divisor, src.dtype, raw.dtype, problem.wraps)
            add_reduction(program, how, src.at, raw.at, axes)
        elif src.dtype.is_integer:
            self._add_finish(program, raw, is_only_pass=True)
        else:
            power = rule.power if rule.power in (1, 2) else 0
            terms = src if power == rule.power else self._powers(program)
            add_reduction(
                program,
                Reduction(rule.op, power, rule.divisor, terms.dtype),
                terms.at,
                raw.at,
                axes,
            )
            if rule.op == lib.REDUCE_SUM:
                self._add_finish(program, raw, is_only_pass=False)
        if raw is not dst:
            Epilogue(dst).finish(problem, program).add_map(program, raw)

    def _powers(self, program: Program) -> Tensor:
        src = program.tensors["src"]
        powers = program.book_tensor("powers", dense(src.dims, F32, self.order()))
        raising = Epilogue(powers)
        raising.eltwise(resolve_eltwise("abs", None, None))
        raising.eltwise(resolve_eltwise("pow", 1, self.problem.rule.power))
        if self.problem.length:
            raising.add_map(program, src, 30)
        return powers

    def _add_finish(self, program: Program, results: Tensor, *, is_only_pass: bool) -> None:
        problem, src, count = self.problem, program.tensors["src"], results.desc.size
        views = {}
        for name, is_reduced in (("kept", False), ("reduced", True)):
            axes = [axis for axis in self.order() if (axis in problem.axes) == is_reduced]
            dims, (strides,) = merge_axes(src.dims, [src.strides], axes)
            views[name] = Tensor(src.at, strided(dims, src.dtype, strides)).struct()
        block = max(64, ITEM_FLOATS // max(1, problem.length))
        program.add_job(
            "finish_reduction",
            {"rule": problem.rule, "results": results.at, **views}
            | {"exact_type": results.dtype.code if is_only_pass else lib.TYPE_NONE}
            | {"count": count, "block": block, "length": problem.length},
            items=ceil_div(count, block),
            cycles=src.desc.size * 2 if is_only_pass else count / 2,
        )


class ReferenceReduction(Reference[ReductionProblem]):
    """One result at a time."""

    def plan(self, config: Config, program: Program) -> None:
        problem, src, dst = self.problem, program.tensors["src"], program.tensors["dst"]
        order = sorted(range(len(src.dims)), key=lambda axis: axis in problem.axes)
        program.add_job(
            "reference_reduction",
            {"rule": problem.rule, "is_exact": _stays_integer(problem), "wraps": problem.wraps}
            | {"src": permuted(src, order).struct(), "length": problem.length}
            | {"epilogue": Epilogue(dst).finish(problem, program).reference_struct(program)},
            items=dst.desc.size,
            cycles=src.desc.size * 50,
        )
