"""`MatmulDesc`, and its problem."""

from dataclasses import dataclass
from itertools import zip_longest
from math import prod

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_optional_tensor, parse_tensor
from primdnn.engine.describe.problem import Problem, check_broadcast, output_desc
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import InvalidArgumentsError, shown
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.primitives.common.matrix.groups import grouped_values
from primdnn.primitives.common.matrix.problem import Axes, MatrixProblem, Shape
from primdnn.primitives.common.product.problem import result_type


@dataclass(frozen=True, kw_only=True)
class MatmulDesc(Descriptor):
    """`src` (..., M, K) times `weights` (..., K, N), as in NumPy.

    Batch axes and `bias` broadcast. Either factor may be a vector (K,), which the result then has
    no axis for.

    A float source also takes s4, u4, s8 or u8 weights, which stand for `(code - zero point) *
    scale`. Where `Attr.groups` makes those vary by group, each is a (groups, N) tensor: f32 and s32
    unless `weights_scale` or `weights_zero_point` describes it otherwise. `quantize_src` allows
    rounding the source to 8 bits, with a scale for each 32 elements or fewer, which is faster.
    Beside bf16 weights, it allows rounding the source to bf16.
    """

    kind = "matmul"
    parsers = {
        "src": parse_tensor,
        "weights": parse_tensor,
        "bias": parse_optional_tensor,
        "weights_scale": parse_optional_tensor,
        "weights_zero_point": parse_optional_tensor,
        "quantize_src": parse.flag,
    }

    src: MemoryDesc
    weights: MemoryDesc
    bias: MemoryDesc | None = None
    weights_scale: MemoryDesc | None = None
    weights_zero_point: MemoryDesc | None = None
    quantize_src: bool = False

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return MatmulProblem(self, attr)


class MatmulProblem(MatrixProblem):
    """`shape.batch` has the result's batch axes."""

    left, right = "src", "weights"

    def __init__(self, desc: MatmulDesc, attr: Attr) -> None:
        src, weights = desc.src.dims, desc.weights.dims
        both = f"src has dims {shown(src)} and weights {shown(weights)}"
        if not src or not weights or src[-1] != weights[-2:][0]:
            raise InvalidArgumentsError(
                f"{both}, but they must be (..., M, K) and (..., K, N), or vectors of K"
            )
        pairs = list(zip_longest(src[-3::-1], weights[-3::-1], fillvalue=1))[::-1]
        if any(a != b and 1 not in (a, b) for a, b in pairs):
            raise InvalidArgumentsError(f"{both}, but their batch axes must broadcast")
        batch = tuple([b if a == 1 else a for a, b in pairs])
        rows, cols = src[-2:-1], weights[1:][-1:]
        self.shape = Shape(batch, prod(rows), src[-1], prod(cols))
        dims = (*batch, *rows, *cols)
        self.axes = {
            "src": _axes(len(src), len(rows), 1),
            "weights": _axes(len(weights), 1, len(cols)),
            "dst": _axes(len(dims), len(rows), len(cols)),
        }
        if desc.bias is not None:
            check_broadcast("bias", desc.bias.dims, "dst", dims)
        dst = output_desc("dst", desc.dst, dims, result_type(desc.src, desc.bias, attr))
        self.quantize_src = desc.quantize_src
        attr, self.group, values = grouped_values(
            attr, desc.src.dtype, desc.weights, desc.weights_scale, desc.weights_zero_point
        )
        forward = PropKind.FORWARD_INFERENCE
        super().__init__(attr, forward, desc.src, desc.weights, desc.bias, dst, values)

        self.result_axes = {}
        ours, theirs, result = self.axes.values()
        for name, own, last in (
            ("src", ours.batch + ours.rows, result.rows),
            ("weights", theirs.batch + theirs.cols, result.cols),
        ):
            axes = dict(zip(own[::-1], (result.batch + last)[::-1], strict=False))
            self.result_axes |= {name: axes, f"{name}_zero_point": axes}
        if self.is_weight_only:
            self.result_axes["weights_zero_point"] = dict.fromkeys(theirs.cols, len(dims) - 1)
        self.check_quantization(self.shape.depth)


def _axes(rank: int, row_axes: int, col_axes: int) -> Axes:
    axes, batch = tuple(range(rank)), rank - row_axes - col_axes
    return Axes(axes[:batch], axes[batch : batch + row_axes], axes[batch + row_axes :])
