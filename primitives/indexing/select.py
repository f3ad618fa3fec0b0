"""Select: each element comes from one of two tensors."""

from dataclasses import dataclass
from functools import partial

from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_tensor
from primdnn.engine.describe.problem import Problem, broadcast_dims, of_any_type, output_desc
from primdnn.engine.dispatch.adapter import operand_layout
from primdnn.engine.dispatch.implementation import Config, Implementation, Reference
from primdnn.engine.jobs.epilogue import broadcast
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.jobs.short_rows import merged, with_long_rows
from primdnn.engine.tensor.data_type import BOOL, F32, S64, DataType, narrowest_integer
from primdnn.engine.tensor.memory_desc import (
    MemoryDesc,
    axis_order,
)
from primdnn.primitives.common.dense import leading_order, streaming_grid, with_contiguous_rows
from primdnn.primitives.common.walk import walk_of


@dataclass(frozen=True, kw_only=True)
class SelectDesc(Descriptor):
    """`np.where`: `src0` where `condition` is not zero, and `src1` elsewhere, broadcast."""

    kind = "select"
    parsers = dict.fromkeys(("condition", "src0", "src1"), parse_tensor)

    condition: MemoryDesc
    src0: MemoryDesc
    src1: MemoryDesc

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        inputs = {"condition": self.condition, "src0": self.src0, "src1": self.src1}
        dst = output_desc(
            "dst", self.dst, broadcast_dims(inputs), _common_type(self.src0, self.src1)
        )
        in_place = [("dst", name) for name in inputs]
        return Problem(
            attr, inputs, {"dst": dst}, in_place=in_place, types=of_any_type(*inputs, "dst")
        )


def _common_type(a: MemoryDesc, b: MemoryDesc) -> DataType:
    """A float beats an integer, and a float tensor beats a float scalar."""
    if a.dtype is b.dtype:
        return a.dtype
    floats = [desc for desc in (a, b) if not desc.dtype.is_integer]
    if not floats:
        limits = (*a.dtype.limits, *b.dtype.limits)
        return narrowest_integer(min(limits), max(limits)) or S64
    leading = [desc for desc in floats if desc.dims] or floats
    return leading[0].dtype if len(leading) == 1 else F32


def _operands(program: Program) -> list[Tensor]:
    dst = program.tensors["dst"]
    inputs = [broadcast(program.tensors[n], dst.dims) for n in ("condition", "src0", "src1")]
    return merged([dst, *inputs])


class VectorSelect(Implementation[Problem, Config]):
    """Blends the bits of two tensors that have the type of `dst`."""

    name = "vector"

    def accept(self) -> Config:
        args = self.problem.args
        full_size = [
            args[n] for n in ("src0", "src1", "condition") if args[n].dims == args["dst"].dims
        ]
        dst = self.plain("dst", leading_order([*full_size, args["dst"]]))
        layouts = {"dst": with_contiguous_rows(dst, axis_order(dst))}
        for name, dtype in (("condition", BOOL), ("src0", dst.dtype), ("src1", dst.dtype)):
            layouts[name] = operand_layout(self.plain(name, dtype=dtype), layouts["dst"])
        return Config(layouts)

    def plan(self, config: Config, program: Program) -> None:
        for tensors in with_long_rows(program, _operands(program)):
            dst = tensors[0].desc
            walk = walk_of(tensors, partial(streaming_grid, size=dst.dtype.size))
            cycles = dst.size * dst.dtype.size / 6
            program.add_job("select", {"walk": walk}, items=walk.grid.items, cycles=cycles)


class ReferenceSelect(Reference[Problem]):
    """One element at a time."""

    def plan(self, config: Config, program: Program) -> None:
        walk, cycles = walk_of(_operands(program)), program.tensors["dst"].desc.size * 50
        program.add_job("reference_select", {"walk": walk}, items=walk.grid.items, cycles=cycles)
