"""Convolution in plain C, in every direction."""

from primdnn.engine.dispatch.implementation import Layouts, Reference
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.layout import ceil_div
from primdnn.primitives.common.product.reference import BLOCK, add_channel_sums
from primdnn.primitives.common.window import as_5d
from primdnn.primitives.convolution.problem import ConvolutionProblem


class ReferenceConvolution(Reference[ConvolutionProblem]):
    """One sum at a time, in double precision."""

    def accept(self) -> Layouts:
        self.require(self.problem.algorithm != "winograd", "algorithm='winograd' excludes it")
        return super().accept()

    def plan(self, program: Program) -> None:
        problem, tensors = self.problem, program.tensors
        weights = tensors["diff_weights" if problem.is_weights_gradient else "weights"]
        epilogue, count = problem.epilogue(program), tensors[problem.result].desc.size
        params = {
            "direction": problem.direction,
            "x": _struct(tensors[problem.x]),
            "w": _struct(weights),
            "y": _struct(tensors[problem.y]),
            "windows": problem.windows,
            "groups": problem.groups,
            "count": count,
            "block": BLOCK,
            "epilogue": epilogue.reference_struct(),
            **epilogue.zero_points,
        }
        cycles = 20 * (count + tensors[problem.y].desc.size * problem.taps * problem.x_channels)
        program.add_job(
            "reference_convolution", params, items=ceil_div(count, BLOCK), cycles=cycles
        )
        if "diff_bias" in tensors:
            add_channel_sums(program, tensors["diff_dst"], tensors["diff_bias"])


def _struct(tensor: Tensor) -> tuple[object, ...]:
    return (tensor.at, tensor.dtype.code, 5, as_5d(tensor.dims, 1), as_5d(tensor.strides))
