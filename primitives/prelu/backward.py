"""PReLU's backward pass."""

from primdnn.engine.describe.problem import Problem
from primdnn.engine.dispatch.adapter import operand_layout
from primdnn.engine.dispatch.implementation import Config, Reference
from primdnn.engine.jobs.epilogue import broadcast
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.jobs.short_rows import merged, with_long_rows
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import Dims
from primdnn.primitives.common.dense import DenseImplementation, permuted
from primdnn.primitives.common.parts import fastest_part
from primdnn.primitives.common.walk import walk_of
from primdnn.primitives.reduction import ReductionDesc


def _at_rank(tensor: Tensor, rank: int) -> Tensor:
    return broadcast(tensor, (1,) * (rank - len(tensor.dims)) + tensor.dims)


def _shared_axes(problem: Problem) -> Dims:
    """The axes of `src` along which one slope serves."""
    dims, slopes = problem.args["src"].dims, problem.args["weights"].dims
    padded = (1,) * (len(dims) - len(slopes)) + slopes
    return tuple([axis for axis, size in enumerate(dims) if padded[axis] != size])


class VectorPreluBackward(DenseImplementation[Problem]):
    """One pass gives `diff_src` and the terms of `diff_weights`, which a reduction adds."""

    name = "vector"

    def accept(self) -> Config:
        layouts = dict(super().accept().layouts)
        layouts["weights"] = operand_layout(self.plain("weights", dtype=F32), layouts["src"])
        if "diff_weights" in layouts:
            layouts["diff_weights"] = self.plain("diff_weights")
        return Config(layouts)

    def plan(self, config: Config, program: Program) -> None:
        tensors, src = program.tensors, program.tensors["src"]
        diff_src = tensors.get("diff_src") or program.book_tensor("unused gradient", src.desc)
        operands = [diff_src, src, broadcast(tensors["weights"], src.dims), tensors["diff_dst"]]
        if has_terms := "diff_weights" in tensors:
            operands.append(program.book_tensor("terms", src.desc))
        for views in with_long_rows(program, merged(operands)) if src.desc.size else ():
            walk, cycles = walk_of(views), views[0].desc.size * 8 / self.isa.vlen
            params = {"walk": walk, "has_terms": has_terms}
            program.add_job("prelu_backward", params, items=walk.grid.items, cycles=cycles)
        if has_terms:
            terms, sums = operands[-1], _at_rank(tensors["diff_weights"], len(src.dims))
            axes = _shared_axes(self.problem)
            desc = ReductionDesc(algorithm="sum", src=terms.desc, dst=sums.desc, axes=axes)
            program.include(fastest_part(self.isa, desc), {"src": terms, "dst": sums})


class ReferencePreluBackward(Reference[Problem]):
    """One slope at a time, in double precision."""

    def plan(self, config: Config, program: Program) -> None:
        src, shared = program.tensors["src"], _shared_axes(self.problem)
        rank, slopes = len(src.dims), self.problem.args["weights"].size
        order = sorted(range(rank), key=lambda axis: axis in shared)
        params = {
            n: permuted(_at_rank(t, rank), order).struct() for n, t in program.tensors.items()
        }
        program.add_job(
            "reference_prelu_backward",
            {**params, "sharers": src.desc.size // (slopes or 1)},
            items=slopes,
            cycles=src.desc.size * 100,
        )
