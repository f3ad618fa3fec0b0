"""Eltwise's implementations."""

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Config, Reference
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div
from primdnn.engine.tensor.memory_desc import dense
from primdnn.primitives.common.dense import ITEM_FLOATS, DenseImplementation, has_arithmetic
from primdnn.primitives.eltwise.descriptor import EltwiseProblem


def _epilogue(problem: EltwiseProblem, program: Program) -> Epilogue:
    epilogue = Epilogue(program.tensors["dst"])
    epilogue.dequantize(problem, program, "src")
    epilogue.eltwise(problem.op)
    return epilogue.finish(problem, program)


class VectorEltwise(DenseImplementation[EltwiseProblem]):
    """Dense f32 goes straight through. Other types, strides and attributes take the epilogue."""

    name = "vector"

    def accept(self) -> Config:
        if not self.problem.is_forward:
            return super().accept()
        order = self.order()
        layouts = {name: self.plain(name, order) for name in ("src", "dst")}
        inner = [axis for axis in order if layouts["src"].dims[axis] > 1][-1:]
        for name, desc in layouts.items():
            if desc.strides and inner and desc.strides[inner[0]] != 1:
                layouts[name] = self.dense(name, order)
        return Config(layouts)

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        data, result = program.tensors[problem.data], program.tensors[problem.result]
        count = data.desc.size
        per_vector = 12 if problem.op.algorithm >= lib.ELTWISE_EXP else 3
        is_flat = data.desc == result.desc == dense(data.dims, F32, self.order())
        if has_arithmetic(problem) or not is_flat:
            _epilogue(problem, program).add_map(program, data, per_vector)
            return
        params = {"src": data.at, "diff_dst": program.ref("diff_dst"), "dst": result.at}
        program.add_job(
            "eltwise" if problem.is_forward else "eltwise_backward",
            {"op": problem.op, "use_dst": problem.data == "dst", "count": count}
            | {"block": ITEM_FLOATS, **params},
            items=ceil_div(count, ITEM_FLOATS),
            cycles=count / self.isa.vlen * per_vector,
        )


class ReferenceEltwise(Reference[EltwiseProblem]):
    """One element at a time, through the C library's functions."""

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        data = program.tensors[problem.data]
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
