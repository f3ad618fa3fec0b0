"""`MatmulDesc`, and its problem."""

from dataclasses import dataclass
from itertools import zip_longest

from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_optional_tensor, parse_tensor
from primdnn.engine.describe.problem import Problem, check_broadcast, output_desc
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import InvalidArgumentsError, shown
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.primitives.common.product.matrices import Shape
from primdnn.primitives.common.product.problem import ProductProblem, result_type


@dataclass(frozen=True, kw_only=True)
class MatmulDesc(Descriptor):
    """`src` (..., M, K) times `weights` (..., K, N). Batch axes and `bias` broadcast."""

    kind = "matmul"
    parsers = {"src": parse_tensor, "weights": parse_tensor, "bias": parse_optional_tensor}

    src: MemoryDesc
    weights: MemoryDesc
    bias: MemoryDesc | None = None

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return MatmulProblem(self, attr)


class MatmulProblem(ProductProblem):
    """`shape.batch` has the result's batch axes."""

    def __init__(self, desc: MatmulDesc, attr: Attr) -> None:
        src, weights = desc.src.dims, desc.weights.dims
        both = f"src has dims {shown(src)} and weights {shown(weights)}"
        if len(src) < 2 or len(weights) < 2 or src[-1] != weights[-2]:
            raise InvalidArgumentsError(f"{both}, but they must be (..., M, K) and (..., K, N)")
        pairs = list(zip_longest(src[-3::-1], weights[-3::-1], fillvalue=1))[::-1]
        if any(a != b and 1 not in (a, b) for a, b in pairs):
            raise InvalidArgumentsError(f"{both}, but their batch axes must broadcast")
        self.shape = Shape(
            tuple([b if a == 1 else a for a, b in pairs]), src[-2], src[-1], weights[-1]
        )
        dims = (*self.shape.batch, src[-2], weights[-1])
        if desc.bias is not None:
            check_broadcast("bias", desc.bias.dims, "dst", dims)
        dst = output_desc("dst", desc.dst, dims, result_type(desc.src, desc.bias, attr))
        super().__init__(attr, PropKind.FORWARD_INFERENCE, desc.src, desc.weights, desc.bias, dst)

        self.result_axes = {}
        for name, rank, summed in (("src", len(src), 1), ("weights", len(weights), 2)):
            axes = {axis: axis + len(dims) - rank for axis in range(rank) if axis != rank - summed}
            self.result_axes |= {name: axes, f"{name}_zero_point": axes}
        self.check_quantization(self.shape.depth)
