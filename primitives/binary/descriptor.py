"""`BinaryDesc` and `SumDesc`, and the problem that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from primdnn.engine import parse
from primdnn.engine.describe.attr import BINARY_ALGORITHMS, Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_tensor
from primdnn.engine.describe.problem import (
    Problem,
    broadcast_dims,
    check_dims,
    check_wrap,
    of_any_type,
    output_desc,
)
from primdnn.engine.errors import invalid
from primdnn.engine.tensor.layout import Dims
from primdnn.engine.tensor.memory_desc import MemoryDesc


class BinaryProblem(Problem):
    """The `sources`, broadcast to `dst`, are combined from left to right by `algorithm`."""

    def __init__(
        self,
        attr: Attr,
        algorithm: str,
        inputs: Mapping[str, MemoryDesc],
        dst: MemoryDesc | None,
        dims: Dims,
        wraps: bool = False,
    ) -> None:
        self.algorithm, self.sources, self.wraps = algorithm, list(inputs), wraps
        check_wrap(wraps, attr)
        super().__init__(
            attr,
            inputs,
            {"dst": output_desc("dst", dst, dims, inputs[self.sources[0]].dtype)},
            post_ops=True,
            quantized=(*inputs, "dst"),
            in_place=[("dst", name) for name in inputs],
            types=of_any_type(*inputs, "dst"),
        )


@dataclass(frozen=True, kw_only=True)
class BinaryDesc(Descriptor):
    """Combines two tensors, which broadcast as in NumPy. A comparison gives 1 or 0.

    Where every type is an integer, a result that does not fit saturates. With `wrap`, it keeps
    its low bits, as in NumPy.
    """

    kind = "binary"
    parsers = {
        "algorithm": parse.one_of(BINARY_ALGORITHMS),
        "src0": parse_tensor,
        "src1": parse_tensor,
        "wrap": parse.flag,
    }

    algorithm: str
    src0: MemoryDesc
    src1: MemoryDesc
    wrap: bool = False

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        dims = broadcast_dims({"src0": self.src0, "src1": self.src1})
        return BinaryProblem(
            attr, self.algorithm, {"src0": self.src0, "src1": self.src1}, self.dst, dims, self.wrap
        )


@dataclass(frozen=True, kw_only=True)
class SumDesc(Descriptor):
    """Adds tensors of the same dims. `Attr` scales on `src0`, `src1`... weight them."""

    kind = "sum"
    parsers = {"srcs": parse.tuple_of(parse_tensor)}

    srcs: Sequence[MemoryDesc]

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        if not self.srcs:
            raise invalid("srcs", self.srcs, "there must be at least one")
        for index, src in enumerate(self.srcs):
            check_dims(f"srcs[{index}]", src, self.srcs[0].dims)
        inputs = {f"src{index}": src for index, src in enumerate(self.srcs)}
        return BinaryProblem(attr, "add", inputs, self.dst, self.srcs[0].dims)
