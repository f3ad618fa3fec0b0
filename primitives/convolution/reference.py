"""Convolution in plain C, in every direction."""

from primdnn.engine.dispatch.implementation import Config, Reference
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.layout import ceil_div
from primdnn.primitives.common.product.epilogue import product_epilogue
from primdnn.primitives.common.product.reference import BLOCK, add_channel_sums
from primdnn.primitives.common.window import struct_5d
from primdnn.primitives.convolution.problem import ConvolutionProblem


class ReferenceConvolution(Reference[ConvolutionProblem]):
    """One sum at a time, in double precision."""

    def accept(self) -> Config:
        self.require(self.problem.algorithm != "winograd", "algorithm='winograd' excludes it")
        return super().accept()

    def plan(self, config: Config, program: Program) -> None:
        problem, tensors = self.problem, program.tensors
        weights = tensors["diff_weights" if problem.is_weights_gradient else "weights"]
        epilogue = product_epilogue(problem, program, widens_bias=False)
        count = tensors[problem.result].desc.size
        params = {
            "direction": problem.direction,
            "x": struct_5d(tensors[problem.x]),
            "w": struct_5d(weights),
            "y": struct_5d(tensors[problem.y]),
            "windows": problem.windows,
            "groups": problem.groups,
            "count": count,
            "block": BLOCK,
            "epilogue": epilogue.reference_struct(program),
            "src_zero_point": epilogue.src_zero_point,
            "weights_zero_point": epilogue.weights_zero_point,
        }
        cycles = 20 * (count + tensors[problem.y].desc.size * problem.taps * problem.x_channels)
        program.add_job(
            "reference_convolution", params, items=ceil_div(count, BLOCK), cycles=cycles
        )
        if "diff_bias" in tensors:
            add_channel_sums(program, tensors["diff_dst"], tensors["diff_bias"])
