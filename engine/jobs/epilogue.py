"""Plans the epilogue: everything between a kernel's raw result and memory."""

from collections.abc import Sequence
from math import prod
from typing import Any

from primdnn.cdefs import lib
from primdnn.engine.describe.eltwise import Eltwise, resolve_eltwise
from primdnn.engine.describe.problem import Problem
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.jobs.short_rows import with_long_rows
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


def value_of(problem: Problem, program: Program, name: str, dims: Dims) -> Tensor | None:
    """A scale or zero point, such as "src_scale", spread over its tensor's `dims`; or None."""
    if name not in problem.value_axes:
        return None
    return along(program.tensors[name], problem.value_axes[name], dims)


class Epilogue:
    """A chain of stages in f32, and then a converting store to `dst`.

    `operands` all have the dims of `dst`, which is the first of them.
    """

    def __init__(self, dst: Tensor) -> None:
        self.operands = [dst]
        self.stages: list[dict[str, Any]] = []

    def operand(self, tensor: Tensor | None) -> int:
        """Adds a tensor that broadcasts to `dst`, and returns its index; 0 for None."""
        if tensor is None:
            return 0
        self.operands.append(broadcast(tensor, self.operands[0].dims))
        return len(self.operands) - 1

    def eltwise(self, op: Eltwise) -> None:
        """Applies an activation."""
        self.stages.append({"kind": lib.STAGE_ELTWISE, "eltwise": op})

    def binary(
        self,
        algorithm: str,
        tensor: Tensor | None,
        scale: Tensor | None = None,
        zero_point: Tensor | None = None,
    ) -> None:
        """Combines with `scale * (tensor - zero_point)`. Does nothing if `tensor` is None."""
        if tensor is not None:
            self.stages.append(
                {
                    "kind": lib.STAGE_BINARY,
                    "binary": getattr(lib, f"BINARY_{algorithm.upper()}"),
                    "operand": self.operand(tensor),
                    "scale": self.operand(scale),
                    "zero_point": self.operand(zero_point),
                }
            )

    def dequantize(self, problem: Problem, program: Program, name: str) -> None:
        """Turns the codes of an argument with the dims of `dst` into real values."""
        dims = self.operands[0].dims
        self.binary("sub", value_of(problem, program, f"{name}_zero_point", dims))
        self.binary("mul", value_of(problem, program, f"{name}_scale", dims))

    def finish(self, problem: Problem, program: Program) -> "Epilogue":
        """Appends the post-ops and the quantization of the problem's result."""
        for index, op in enumerate(problem.attr.post_ops):
            if op.kind == "eltwise":
                self.eltwise(resolve_eltwise(str(op.algorithm), op.alpha, op.beta))
            elif op.kind == "sum":
                self.stages.append(
                    {"kind": lib.STAGE_SUM, "sum_scale": op.scale, "sum_zero_point": op.zero_point}
                )
            else:
                name = f"post_op_{index}"
                tensor = program.tensors[name]
                self.binary(
                    str(op.algorithm),
                    tensor,
                    value_of(problem, program, f"{name}_scale", tensor.dims),
                    value_of(problem, program, f"{name}_zero_point", tensor.dims),
                )
        if not problem.value_axes:
            return self
        dims = self.operands[0].dims
        self.binary("div", value_of(problem, program, f"{problem.result}_scale", dims))
        zero_point = value_of(problem, program, f"{problem.result}_zero_point", dims)
        if zero_point is not None and self.operands[0].dtype.is_integer:
            self.stages.append({"kind": lib.STAGE_ZERO_POINT, "operand": self.operand(zero_point)})
        else:
            self.binary("add", zero_point)
        return self

    def struct(self, row_axes: Sequence[int], col_axis: int | None) -> dict[str, Any]:
        """C's `struct epilogue`. A row is a row-major index over `row_axes`."""
        dims, strides = self.operands[0].dims, [operand.strides for operand in self.operands]
        row_dims, row_strides = merge_axes(dims, strides, row_axes)
        operands = []
        for index, (at, desc) in enumerate(self.operands):
            col_stride = 0 if col_axis is None else strides[index][col_axis]
            operands.append((at, desc.dtype.code, col_stride, row_strides[index]))
        return {
            "row_rank": len(row_dims),
            "row_dims": row_dims,
            "stage_count": len(self.stages),
            "stages": self.stages,
            "operands": operands,
        }

    def reference_struct(self) -> dict[str, Any]:
        """The form that `reference_finish` takes."""
        return self.struct(range(len(self.operands[0].dims)), None)

    def add_map(self, program: Program, source: Tensor, cycles_per_vector: float = 4) -> None:
        """Adds the job that sends `source`, broadcast, through the chain in `dst`'s own order."""
        dst = self.operands[0]
        if source.dims == dst.dims and lies_across(source, dst):
            aligned = dense(source.dims, source.dtype, axis_order(dst.desc))
            source, across = program.book_tensor("aligned source", aligned), source
            add_strided_copy(program, across, source)
        index = self.operand(source)
        dims, strides = merge_axes(
            dst.dims, [o.strides for o in self.operands], axis_order(dst.desc)
        )
        merged = [
            Tensor(operand.at, strided(dims, operand.dtype, steps))
            for operand, steps in zip(self.operands, strides, strict=True)
        ]
        for operands in with_long_rows(program, merged):
            part = Epilogue(operands[0])
            part.operands, part.stages = operands, self.stages
            part._add_map_job(program, index, cycles_per_vector)

    def _add_map_job(self, program: Program, source: int, cycles_per_vector: float) -> None:
        *row_dims, cols = self.operands[0].dims
        rows, vlen = prod(row_dims), program.isa.vlen
        block_cols = min(cols, lib.MAP_BLOCK)
        block_rows = lib.MAP_BLOCK // round_up(block_cols, vlen)
        epilogue = self.struct(range(len(row_dims)), len(row_dims))
        blocks = {"rows": rows, "cols": cols, "block_rows": block_rows, "block_cols": block_cols}
        program.add_job(
            "map",
            {"source": source, "epilogue": epilogue, **blocks},
            items=ceil_div(rows, block_rows) * ceil_div(cols, block_cols),
            cycles=rows * ceil_div(cols, vlen) * (cycles_per_vector + 2 * len(self.stages)),
        )

    def add_reference_map(self, program: Program, source: Tensor) -> None:
        """`add_map` in plain C."""
        index, count, block = self.operand(source), self.operands[0].desc.size, 1024
        epilogue = self.reference_struct()
        program.add_job(
            "reference_map",
            {"source": index, "rows": count, "block_rows": block, "epilogue": epilogue},
            items=ceil_div(count, block),
            cycles=count * 50,
        )
