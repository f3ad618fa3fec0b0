"""`ConcatDesc`, and its problem."""

from collections.abc import Sequence
from dataclasses import dataclass

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_tensor
from primdnn.engine.describe.problem import Problem, of_any_type, output_desc
from primdnn.engine.errors import InvalidArgumentsError, invalid
from primdnn.engine.tensor.memory_desc import MemoryDesc


@dataclass(frozen=True, kw_only=True)
class ConcatDesc(Descriptor):
    """Joins `src0`, `src1`... along an axis. Each has its own layout, type and quantization."""

    kind = "concat"
    parsers = {"srcs": parse.tuple_of(parse_tensor), "axis": parse.integer}

    srcs: Sequence[MemoryDesc]
    axis: int

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return ConcatProblem(self, attr)


class ConcatProblem(Problem):
    """`sources` names the inputs in order."""

    def __init__(self, desc: ConcatDesc, attr: Attr) -> None:
        if not desc.srcs:
            raise invalid("srcs", desc.srcs, "a concat needs at least one")
        first = desc.srcs[0].dims
        self.axis = axis = parse.axis_of("axis", desc.axis, len(first))
        before, after = first[:axis], first[axis + 1 :]
        for index, src in enumerate(desc.srcs):
            if len(src.dims) != len(first) or src.dims != (*before, src.dims[axis], *after):
                raise InvalidArgumentsError(
                    f"srcs[{index}] has dims {src.dims}, but they may differ from the first's "
                    f"{first} only on axis {axis}"
                )
        dims = (*before, sum(src.dims[axis] for src in desc.srcs), *after)
        inputs = {f"src{index}": src for index, src in enumerate(desc.srcs)}
        self.sources = list(inputs)
        dst = output_desc("dst", desc.dst, dims, desc.srcs[0].dtype)
        super().__init__(
            attr,
            inputs,
            {"dst": dst},
            quantized=(*inputs, "dst"),
            types=of_any_type(*inputs, "dst"),
        )
