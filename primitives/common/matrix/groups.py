"""Scales and zero points that vary along the sum, a group of k at a time."""

from dataclasses import replace
from typing import NamedTuple

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.problem import Problem, check_dims, check_type
from primdnn.engine.errors import InvalidArgumentsError, UnimplementedError, invalid, shown
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import CODE_TYPES, F32, FLOAT_TYPES, S32, USUAL_TYPES, DataType
from primdnn.engine.tensor.layout import Dims, ceil_div
from primdnn.engine.tensor.memory_desc import MemoryDesc, dense, strided

# The arguments that may vary by group.
GROUPED = ("weights_scale", "weights_zero_point")


class GroupedValues(NamedTuple):
    """The values by group become ordinary inputs, and so `attr` no longer mentions them."""

    attr: Attr
    group: int | None
    inputs: dict[str, MemoryDesc]


def grouped_values(
    attr: Attr,
    src_type: DataType,
    weights: MemoryDesc,
    scale: MemoryDesc | None,
    zero_point: MemoryDesc | None,
) -> GroupedValues:
    """Checks the weights' values by group. `scale` and `zero_point` describe them, or are None."""
    if "weights" not in attr.groups:
        if scale is not None or zero_point is not None:
            raise InvalidArgumentsError(
                "weights_scale and weights_zero_point describe values by group, but attr has no "
                "groups for weights"
            )
        return GroupedValues(attr, None, {})
    sizes = tuple(attr.groups["weights"])
    if len(sizes) != len(weights.dims) or min(sizes) < 1:
        rule = f"it needs a size of at least 1 for each axis of weights {shown(weights.dims)}"
        raise invalid("groups['weights']", sizes, rule)
    if len(sizes) != 2 or sizes[1] != 1:
        raise UnimplementedError(
            f"groups['weights'] is {shown(sizes)}, but only (size, 1) on (K, N) weights works"
        )
    if src_type not in FLOAT_TYPES or weights.dtype not in CODE_TYPES:
        raise UnimplementedError(
            f"src is {src_type} and weights is {weights.dtype}, but groups need a float source "
            f"and weights of {', '.join(CODE_TYPES)}"
        )
    dims = (ceil_div(weights.dims[0], sizes[0]), weights.dims[1])
    inputs, rest = {}, {"scales": dict(attr.scales), "zero_points": dict(attr.zero_points)}
    for field, name, given, usual, allowed in (
        ("scales", "weights_scale", scale, F32, FLOAT_TYPES),
        ("zero_points", "weights_zero_point", zero_point, S32, USUAL_TYPES),
    ):
        axes = parse.distinct_axes(f"{field}['weights']", tuple(rest[field].get("weights", ())), 2)
        if len(axes) == 2:
            del rest[field]["weights"]
            inputs[name] = given or dense(dims, usual)
            check_dims(name, inputs[name], dims)
            check_type(name, inputs[name], allowed)
        elif given is not None:
            raise InvalidArgumentsError(f"{name} is given, so {field}['weights'] must be (0, 1)")
    if not inputs:
        raise InvalidArgumentsError(
            "groups names weights, so scales['weights'] or zero_points['weights'] must be (0, 1)"
        )
    groups = {name: value for name, value in attr.groups.items() if name != "weights"}
    attr = replace(attr, scales=rest["scales"], zero_points=rest["zero_points"], groups=groups)
    return GroupedValues(attr, sizes[0], inputs)


def add_real_weights(program: Program, problem: Problem, group: int | None) -> Tensor:
    """For a reference: the weights as f32, but for a scale that is not by group.

    The whole groups, and then the short one, are each seen as (group, k, column).
    """
    codes = program.tensors["weights"]
    depth, cols = codes.dims
    group = max(1, min(group or depth, depth))
    real = program.book_dense("real weights", codes.dims, F32)
    whole, rest = divmod(depth, group)
    for first, dims in ((0, (whole, group, cols)), (whole, (1, rest, cols))):
        epilogue = Epilogue(_by_group(real, first, dims, group))
        for algorithm, name in (("sub", "weights_zero_point"), ("mul", "weights_scale")):
            values = program.tensors.get(name)
            if name not in problem.quantization:
                epilogue.binary(algorithm, values and _by_group(values, first, dims, 1))
            elif algorithm == "sub":
                epilogue.binary(algorithm, values)
        epilogue.add_reference_map(program, _by_group(codes, first, dims, group))
    return real


def _by_group(matrix: Tensor, first: int, dims: Dims, rows: int) -> Tensor:
    """The groups from `first` on, of a matrix that has `rows` rows for each."""
    down, across = matrix.strides
    desc = strided(dims, matrix.dtype, (rows * down, down * (rows > 1), across))
    return Tensor(matrix.at.plus(first * rows * down * matrix.dtype.size), desc)
