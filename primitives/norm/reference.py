"""The reference of every norm."""

from math import prod

from primdnn.engine.dispatch.implementation import Config, Reference
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import Program
from primdnn.primitives.common.dense import permuted
from primdnn.primitives.norm.common import norm_struct, plan_empty
from primdnn.primitives.norm.descriptor import NormProblem


class ReferenceNorm(Reference[NormProblem]):
    """One mean and variance at a time."""

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        if plan_empty(problem, program):
            return
        order = list(range(len(problem.dims)))
        if problem.across_batch:
            order[:2] = 1, 0
        after_channel = order[order.index(problem.channel_axis) + 1 :]
        epilogue = Epilogue(program.tensors[problem.result]).finish(problem, program)
        params = {
            "norm": norm_struct(problem, program),
            "channel_step": prod(problem.dims[axis] for axis in after_channel),
            "epilogue": epilogue.struct(program, order, None),
        }
        for name in {"src", "diff_dst"} & {*problem.args}:
            params[name] = permuted(program.tensors[name], order).struct()
        cycles = prod(problem.dims) * 150
        if {"diff_scale", "diff_shift"} & {*problem.args}:
            program.add_job("reference_norm_weights", params, items=problem.channels, cycles=cycles)
        kernel = "reference_norm" if problem.is_forward else "reference_norm_backward"
        program.add_job(kernel, params, items=problem.statistics, cycles=cycles)
