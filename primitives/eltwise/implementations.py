"""Eltwise's implementations."""

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Config, Reference
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div
from primdnn.engine.tensor.memory_desc import dense
from primdnn.primitives.common.dense import (
    ITEM_FLOATS,
    DenseImplementation,
    has_arithmetic,
    with_contiguous_rows,
)
from primdnn.primitives.common.exact import Chain, Step, add_exact, eltwise_steps, exact_chain
from primdnn.primitives.eltwise.descriptor import EltwiseProblem


def _epilogue(problem: EltwiseProblem, program: Program) -> Epilogue:
    epilogue = Epilogue(program.tensors["dst"])
    epilogue.dequantize(problem, program, "src")
    epilogue.eltwise(problem.op)
    return epilogue.finish(problem, program)


def _chain(problem: EltwiseProblem) -> Chain | None:
    if not problem.args[problem.data].dtype.is_integer:
        return None
    steps = eltwise_steps(problem.algorithm, problem.op.alpha, problem.op.beta)
    return exact_chain(problem, [Step("add", "src"), *steps], wraps=problem.wraps)


def _only_changes_signs(problem: EltwiseProblem) -> bool:
    return problem.algorithm in ("abs", "neg") or (
        problem.algorithm == "relu" and not problem.op.alpha
    )


class VectorEltwise(DenseImplementation[EltwiseProblem]):
    """Dense f32 goes straight through, integers are exact, and the rest takes the epilogue."""

    name = "vector"

    def accept(self) -> Config:
        if not self.problem.is_forward:
            return super().accept()
        order = self.order()
        return Config(
            {n: with_contiguous_rows(self.problem.args[n], order) for n in ("src", "dst")}
        )

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        if chain := _chain(problem):
            add_exact(program, chain)
            return
        data, result = program.tensors[problem.data], program.tensors[problem.result]
        count = data.desc.size
        per_vector = 12 if problem.op.algorithm >= lib.ELTWISE_EXP else 3
        is_flat = data.desc == result.desc == dense(data.dims, data.dtype, self.order())
        is_direct = is_flat and not has_arithmetic(problem)
        params: dict[str, object]
        if is_direct and data.dtype is F32:
            kernel = "eltwise" if problem.is_forward else "eltwise_backward"
            params = {
                "op": problem.op,
                "use_dst": problem.data == "dst",
                "diff_dst": program.ref("diff_dst"),
            }
        elif is_direct and not data.dtype.is_integer and _only_changes_signs(problem):
            kernel, params = (
                "eltwise_signs",
                {"algorithm": problem.op.algorithm, "type": data.dtype.code},
            )
        else:
            _epilogue(problem, program).add_map(program, data, per_vector)
            return
        block = ITEM_FLOATS * F32.size // data.dtype.size
        program.add_job(
            kernel,
            params | {"src": data.at, "dst": result.at, "count": count, "block": block},
            items=ceil_div(count, block),
            cycles=count / self.isa.vlen * per_vector,
        )


class ReferenceEltwise(Reference[EltwiseProblem]):
    """One element at a time, through the C library's functions."""

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        data = program.tensors[problem.data]
        if chain := _chain(problem):
            add_exact(program, chain, is_reference=True)
            return
        if problem.is_forward:
            _epilogue(problem, program).add_reference_map(program, data)
            return
        count = data.desc.size
        program.add_job(
            "reference_eltwise_backward",
            {"op": problem.op, "use_dst": problem.data == "dst", "data": data.struct()}
            | {name: program.tensors[name].struct() for name in ("diff_dst", "diff_src")}
            | {"count": count, "block": ITEM_FLOATS},
            items=ceil_div(count, ITEM_FLOATS),
            cycles=count * 100,
        )
