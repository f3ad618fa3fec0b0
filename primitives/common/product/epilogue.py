"""Plans what follows a sum of products: scales, bias, post-ops and quantization."""

from primdnn.engine.jobs.copy import add_copy
from primdnn.engine.jobs.epilogue import Epilogue, along
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import dense_strides
from primdnn.engine.tensor.memory_desc import strided
from primdnn.primitives.common.product.problem import ProductProblem


class ProductEpilogue(Epilogue):
    """An epilogue that also holds the zero points of the factors, as operand indices."""

    src_zero_point = 0
    weights_zero_point = 0


def product_epilogue(
    problem: ProductProblem, program: Program, *, widens_bias: bool = True
) -> ProductEpilogue:
    """`widens_bias` copies a bias to f32 first, which kernels add without the interpreter."""
    epilogue = ProductEpilogue(program.tensors[problem.result])
    if problem.quantization:
        for name in (f"{problem.source}_scale", "weights_scale"):
            epilogue.binary("mul", _over_result(problem, program, name))
        epilogue.src_zero_point, epilogue.weights_zero_point = (
            epilogue.operand(_over_result(problem, program, name))
            for name in (f"{problem.source}_zero_point", "weights_zero_point")
        )
    if bias := program.tensors.get("bias"):
        if widens_bias and bias.dtype is not F32:
            given, bias = bias, program.book_dense("f32 bias", bias.dims, F32)
            add_copy(program, given, bias)
        epilogue.binary("add", _along_channels(problem, bias))
    epilogue.finish(problem, program)
    return epilogue


def _along_channels(problem: ProductProblem, vector: Tensor) -> Tensor:
    if problem.channel_axis is None:
        return vector
    return along(vector, (problem.channel_axis,), problem.args[problem.result].dims)


def _over_result(problem: ProductProblem, program: Program, name: str) -> Tensor | None:
    """A scale or zero point of the source or the weights, spread over the result."""
    if name not in problem.quantization:
        return None
    (owner, _, axes), given = problem.quantization[name], program.tensors[name]
    dims, result_dims = problem.args[owner].dims, problem.args[problem.result].dims
    steps = dict(zip(axes, dense_strides([dims[axis] for axis in axes]), strict=True))
    if axes and owner == "weights" and problem.result_groups > 1:
        # A single stride cannot step through (group, channel), so the values are copied in order.
        shape = (problem.result_groups, dims[1])
        by_group = strided(shape, given.dtype, (steps.get(0, 0), steps.get(1, 0)))
        ordered = program.book_dense(name, shape, given.dtype)
        add_copy(program, Tensor(given.at, by_group), ordered)
        return _along_channels(problem, Tensor(ordered.at, ordered.desc.reshape((-1,))))
    strides = [0] * len(result_dims)
    for axis, step in steps.items():
        if dims[axis] > 1:
            strides[problem.result_axes[name.removesuffix("_scale")][axis]] = step
    return Tensor(given.at, strided(result_dims, given.dtype, tuple(strides)))
