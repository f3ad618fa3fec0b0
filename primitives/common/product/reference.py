"""Plans the plain C sum over some axes of one tensor, or of the product of two."""

from collections.abc import Sequence
from math import prod

from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.layout import Dims, ceil_div
from primdnn.engine.tensor.memory_desc import strided
from primdnn.primitives.common.product.epilogue import ProductEpilogue

BLOCK = 64


def add_contraction(
    program: Program,
    epilogue: ProductEpilogue,
    reduced: Dims,
    factors: Sequence[tuple[Tensor, Dims, Dims]],
) -> None:
    """A factor is a tensor, its stride on each of the result's axes, and on each reduced one."""
    dims = epilogue.operands[0].dims
    count, terms = prod(dims), prod(reduced)
    params = {
        "reduced_rank": len(reduced),
        "reduced_dims": reduced,
        "terms": terms,
        "count": count,
        "block": BLOCK,
        "epilogue": epilogue.reference_struct(program),
        "src_zero_point": epilogue.src_zero_point,
        "weights_zero_point": epilogue.weights_zero_point,
    }
    for name, (tensor, strides, steps) in zip("ab", factors, strict=False):
        params[name] = Tensor(tensor.at, strided(dims, tensor.dtype, strides)).struct()
        params[f"{name}_steps"] = steps
    cycles = count * (terms + 5) * 20
    program.add_job("reference_contraction", params, items=ceil_div(count, BLOCK), cycles=cycles)


def add_channel_sums(program: Program, gradient: Tensor, dst: Tensor) -> None:
    """A bias's gradient: the sum over every axis but the second."""
    dims, strides = gradient.dims, gradient.strides
    factor = (gradient, strides[1:2], strides[:1] + strides[2:])
    add_contraction(program, ProductEpilogue(dst), dims[:1] + dims[2:], [factor])
