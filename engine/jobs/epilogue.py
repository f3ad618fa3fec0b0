"""Plans the epilogue: everything between a kernel's raw result and memory."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from primdnn.cdefs import lib
from primdnn.engine.describe.eltwise import Eltwise, resolve_eltwise
from primdnn.engine.describe.problem import Problem
from primdnn.engine.jobs.copy import add_reference_copy
from primdnn.engine.jobs.program import Program, Ref, Tensor
from primdnn.engine.jobs.short_rows import merged, with_long_rows
from primdnn.engine.jobs.strided_copy import add_strided_copy, lies_across
from primdnn.engine.tensor.layout import Dims, ceil_div, dense_strides, merge_axes, round_up
from primdnn.engine.tensor.memory_desc import axis_order, dense, strided


def broadcast(tensor: Tensor, dims: Dims) -> Tensor:
    """The tensor stretched to `dims`, as in NumPy."""
    if tensor.desc.dims == dims:
        return tensor
    strides = (0,) * (len(dims) - len(tensor.dims)) + tensor.strides
    return Tensor(tensor.at, strided(dims, tensor.dtype, strides))


def along(vector: Tensor, axes: Sequence[int], dims: Dims) -> Tensor:
    """Row-major values that vary along `axes`, as a tensor of `dims`."""
    steps = dict(zip(axes, dense_strides([dims[axis] for axis in axes]), strict=True))
    step = vector.strides[0]
    strides = tuple([steps.get(axis, 0) * step for axis in range(len(dims))])
    return Tensor(vector.at, strided(dims, vector.dtype, strides))


class Quantization(NamedTuple):
    """A tensor's real values are `scale * (code - zero_point)`. Each is None if it is absent."""

    scale: Tensor | None = None
    zero_point: Tensor | None = None


UNQUANTIZED = Quantization()


def quantization_of(problem: Problem, program: Program, name: str, dims: Dims) -> Quantization:
    """An argument's scale and zero point, spread over its `dims`."""
    found = {}
    for kind in Quantization._fields:
        if arg := problem.quantization.get(f"{name}_{kind}"):
            found[kind] = along(program.tensors[f"{name}_{kind}"], arg.axes, dims)
    return Quantization(**found)


class Stage(NamedTuple):
    """C's `struct stage`. `operand`, `scale` and `zero_point` index the epilogue's operands."""

    kind: int
    eltwise: Eltwise = Eltwise(0, 0, 0)
    binary: int = 0
    operand: int = 0
    scale: int = 0
    zero_point: int = 0
    sum_scale: float = 0
    sum_zero_point: float = 0


class Operand(NamedTuple):
    """C's `struct operand`: a tensor seen as rows and columns."""

    at: Ref
    type: int
    col_stride: int
    row_strides: Dims


class EpilogueMatrix(NamedTuple):
    """An epilogue whose tensors are seen as rows and columns."""

    row_dims: Dims
    stages: Sequence[Stage]
    operands: Sequence[Operand]

    def struct(self, program: Program) -> tuple[Any, ...]:
        """C's `struct epilogue`."""
        return (
            len(self.row_dims),
            len(self.stages),
            self.row_dims,
            program.table("struct stage", self.stages),
            program.table("struct operand", self.operands),
        )


class Epilogue:
    """A chain of stages in f32, and then a converting store to `dst`.

    `operands` all have the dims of `dst`, which is the first of them.
    """

    def __init__(self, dst: Tensor) -> None:
        self.operands = [dst]
        self.stages: list[Stage] = []

    def operand(self, tensor: Tensor | None) -> int:
        """Adds a tensor that broadcasts to `dst`, and returns its index; 0 for None."""
        if tensor is None:
            return 0
        self.operands.append(broadcast(tensor, self.operands[0].dims))
        return len(self.operands) - 1

    def eltwise(self, op: Eltwise) -> None:
        """Applies an activation."""
        self.stages.append(Stage(lib.STAGE_ELTWISE, op))

    def binary(
        self, algorithm: str, tensor: Tensor | None, quantization: Quantization = UNQUANTIZED
    ) -> None:
        """Combines with a tensor's real values. Does nothing if `tensor` is None."""
        if tensor is not None:
            stage = Stage(
                lib.STAGE_BINARY,
                binary=getattr(lib, f"BINARY_{algorithm.upper()}"),
                operand=self.operand(tensor),
                scale=self.operand(quantization.scale),
                zero_point=self.operand(quantization.zero_point),
            )
            self.stages.append(stage)

    def dequantize(self, problem: Problem, program: Program, name: str) -> None:
        """Turns the codes of an argument into real values."""
        scale, zero_point = quantization_of(problem, program, name, program.tensors[name].dims)
        self.binary("sub", zero_point)
        self.binary("mul", scale)

    def finish(self, problem: Problem, program: Program) -> "Epilogue":
        """Appends the post-ops and the quantization of the problem's result."""
        for index, op in enumerate(problem.attr.post_ops):
            if op.kind == "eltwise":
                self.eltwise(resolve_eltwise(str(op.algorithm), op.alpha, op.beta))
            elif op.kind == "sum":
                stage = Stage(lib.STAGE_SUM, sum_scale=op.scale, sum_zero_point=op.zero_point)
                self.stages.append(stage)
            else:
                name = f"post_op_{index}"
                tensor = program.tensors[name]
                quantization = quantization_of(problem, program, name, tensor.dims)
                self.binary(str(op.algorithm), tensor, quantization)
        dst = self.operands[0]
        scale, zero_point = quantization_of(problem, program, problem.result, dst.dims)
        self.binary("div", scale)
        if zero_point is not None and dst.dtype.is_integer:
            self.stages.append(Stage(lib.STAGE_ZERO_POINT, operand=self.operand(zero_point)))
        else:
            self.binary("add", zero_point)
        return self

    def as_matrix(self, row_axes: Sequence[int], col_axis: int | None) -> EpilogueMatrix:
        """A row is a row-major index over `row_axes`."""
        dims, strides = self.operands[0].dims, [operand.strides for operand in self.operands]
        row_dims, row_strides = merge_axes(dims, strides, row_axes)
        operands = [
            Operand(at, desc.dtype.code, 0 if col_axis is None else steps[col_axis], row_steps)
            for (at, desc), steps, row_steps in zip(
                self.operands, strides, row_strides, strict=True
            )
        ]
        return EpilogueMatrix(row_dims, self.stages, operands)

    def struct(
        self, program: Program, row_axes: Sequence[int], col_axis: int | None
    ) -> tuple[Any, ...]:
        """C's `struct epilogue`."""
        return self.as_matrix(row_axes, col_axis).struct(program)

    def reference_struct(self, program: Program) -> tuple[Any, ...]:
        """The form that `reference_finish` takes."""
        return self.struct(program, range(len(self.operands[0].dims)), None)

    def add_map(self, program: Program, source: Tensor, cycles_per_vector: float = 4) -> None:
        """Adds the job that sends `source`, broadcast, through the chain in `dst`'s own order."""
        dst = self.operands[0]
        if source.dims == dst.dims and lies_across(source, dst):
            aligned = dense(source.dims, source.dtype, axis_order(dst.desc))
            source, across = program.book_tensor("aligned source", aligned), source
            add_strided_copy(program, across, source)
        index = self.operand(source)
        for operands in with_long_rows(program, merged(self.operands)):
            part = Epilogue(operands[0])
            part.operands, part.stages = operands, self.stages
            _add_map_job(program, part, index, cycles_per_vector)

    def add_reference_map(self, program: Program, source: Tensor) -> None:
        """`add_map` in plain C. With no stages it is a copy, which is exact."""
        if not self.stages:
            dst = self.operands[0]
            add_reference_copy(program, broadcast(source, dst.dims), dst)
            return
        index, count, block = self.operand(source), self.operands[0].desc.size, 1024
        epilogue = self.reference_struct(program)
        program.add_job(
            "reference_map",
            {"source": index, "rows": count, "block_rows": block, "epilogue": epilogue},
            items=ceil_div(count, block),
            cycles=count * 50,
        )


def _add_map_job(
    program: Program, epilogue: Epilogue, source: int, cycles_per_vector: float
) -> None:
    *row_dims, cols = epilogue.operands[0].dims
    rows, vlen = prod(row_dims), program.isa.vlen
    block_cols = min(cols, lib.MAP_BLOCK)
    block_rows = lib.MAP_BLOCK // round_up(block_cols, vlen)
    struct = epilogue.struct(program, range(len(row_dims)), len(row_dims))
    blocks = {"rows": rows, "cols": cols, "block_rows": block_rows, "block_cols": block_cols}
    program.add_job(
        "map",
        {"source": source, "epilogue": struct, **blocks},
        items=ceil_div(rows, block_rows) * ceil_div(cols, block_cols),
        cycles=rows * ceil_div(cols, vlen) * (cycles_per_vector + 2 * len(epilogue.stages)),
    )
