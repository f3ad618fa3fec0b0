"""Pooling's backward pass on channels-first tensors."""

from math import prod

from primdnn.engine.dispatch.implementation import Config, Implementation
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div
from primdnn.primitives.common.window import as_3d
from primdnn.primitives.pooling.descriptor import MAX_OVERLAP, PoolingProblem
from primdnn.primitives.pooling.params import pooling_params

# About how much of diff_src makes an item.
ITEM_FLOATS = 1 << 14


class PlanesBackward(Implementation[PoolingProblem, Config]):
    """Clears a band of a plane, and adds the gradients into it while it is in cache."""

    name = "planes"

    def accept(self) -> Config:
        problem = self.problem
        self.require(not problem.is_forward, "needs a backward pass")
        *others, width = problem.overlaps()
        is_long = prod(others) * width > MAX_OVERLAP
        self.require(
            is_long or not problem.args["diff_dst"].is_any, "leaves `any` to channels last"
        )
        # The gradients are summed along the width first.
        is_blocked = max(prod(others), width) <= MAX_OVERLAP
        self.require(is_blocked, f"needs at most {MAX_OVERLAP} windows over an input, each way")
        # The kernel finds a maximum's place in 32-bit lanes, from its tap's index as a float.
        reach = max([w.input + w.before + w.after + w.extent + w.stride for w in problem.windows])
        self.require(reach < 1 << 30 and problem.taps < 1 << 20, "needs smaller windows and axes")
        layouts = {name: self.dense(name, None, F32) for name in ("diff_src", "diff_dst")}
        if "workspace" in problem.args:
            layouts["workspace"] = self.dense("workspace")
        return Config(layouts)

    def cycles(self, config: Config) -> float:
        problem, (d, h, w) = self.problem, as_3d(self.problem.windows)
        inputs, outputs = problem.args["diff_src"], problem.args["diff_dst"]
        deep, high, wide = (1,) * (3 - len(problem.windows)) + problem.window_sizes
        if problem.algorithm == "max":
            row = 3.5 * w.output
        else:
            spreading = w.output * (8 + 1.5 * (wide % self.isa.vlen + wide // self.isa.vlen))
            row = 60 + spreading + (high + 1) * (6 + w.input / self.isa.vlen)
        planes = prod(outputs.dims[:2])
        return planes * (100 + d.output * deep * h.output * row) + inputs.size / 8

    def plan(self, config: Config, program: Program) -> None:
        d, h, w = as_3d(self.problem.windows)
        planes = prod(program.tensors["diff_src"].dims[:2])
        rows = min(h.input, max(1, ITEM_FLOATS // w.input, min(8 * h.stride, (1 << 30) // w.input)))
        block = max(1, ITEM_FLOATS // (rows * w.input))
        params = pooling_params(self.problem, program) | {
            "block_channels": block,
            "block_rows": rows,
        }
        if self.problem.algorithm != "max":
            params["spread"] = program.book("line", w.input + self.isa.vlen, F32, per_thread=True)
        items = ceil_div(planes, block) * d.input * ceil_div(h.input, rows)
        program.add_job("pooling_backward_planes", params, items=items, cycles=self.cycles(config))
