"""The rules and the epilogue of any sum of products."""

from collections.abc import Mapping

from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.problem import Problem
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import UnimplementedError
from primdnn.engine.tensor.data_type import (
    CODE_TYPES,
    F32,
    FLOAT_TYPES,
    INT8_TYPES,
    NIBBLE_TYPES,
    S8,
    S32,
    U8,
    USUAL_TYPES,
    DataType,
)
from primdnn.engine.tensor.memory_desc import MemoryDesc


def result_type(src: MemoryDesc, bias: MemoryDesc | None, attr: Attr) -> DataType:
    """The type of a forward result that was left out."""
    if src.dtype not in INT8_TYPES:
        return src.dtype
    return F32 if bias is not None or attr.scales or attr.post_ops else S32


class ProductProblem(Problem):
    """A layer `dst = src * weights + bias`, in one direction.

    `source` names the activation that is multiplied by the weights; a weight gradient has none.
    `terms` is the length of each sum. A subclass fills in `result_axes`, which gives for an axis of
    the source or the weights the result's axis that it runs along, before `check_quantization`.
    """

    result_axes: Mapping[str, Mapping[int, int]]
    # The result's axis that a vector of biases runs along. With None, they broadcast as in NumPy.
    channel_axis: int | None = None
    # Above 1 where the result's channels are this many groups of the weights' axis 1.
    result_groups = 1
    # Whether a forward pass takes integer weights beside a float source.
    takes_code_weights = False

    def __init__(
        self,
        attr: Attr,
        prop_kind: PropKind,
        src: MemoryDesc,
        weights: MemoryDesc,
        bias: MemoryDesc | None,
        dst: MemoryDesc,
        more_inputs: Mapping[str, MemoryDesc] | None = None,
    ) -> None:
        self.source = "src" if prop_kind.is_forward else "diff_dst"
        self.is_weights_gradient = prop_kind is PropKind.BACKWARD_WEIGHTS
        if self.is_weights_gradient:
            outputs = {"diff_weights": weights, "diff_bias": bias}
            super().__init__(attr, {"src": src, "diff_dst": dst}, outputs)
        else:
            inputs = {"src": src, "weights": weights, "bias": bias, **(more_inputs or {})}
            outputs = {"dst": dst}
            if not prop_kind.is_forward:
                inputs, outputs = {"diff_dst": dst, "weights": weights}, {"diff_src": src}
            quantized = (self.source, "weights", *outputs)
            types = {"weights": USUAL_TYPES + NIBBLE_TYPES}
            super().__init__(attr, inputs, outputs, post_ops=True, quantized=quantized, types=types)

        names = ("src", "diff_dst") if self.is_weights_gradient else (self.source, "weights")
        first, second = (self.args[name].dtype for name in names)
        self.is_integer = first in INT8_TYPES and second is S8 and not self.is_weights_gradient
        takes_codes = self.takes_code_weights and prop_kind.is_forward
        self.is_weight_only = takes_codes and first in FLOAT_TYPES and second in CODE_TYPES
        is_float = first in FLOAT_TYPES and second in FLOAT_TYPES
        if not (is_float or self.is_integer or self.is_weight_only):
            codes = f", or a float by {', '.join(CODE_TYPES)} weights" if takes_codes else ""
            raise UnimplementedError(
                f"{names[0]} is {first} and {names[1]} is {second}, but a product needs two float "
                f"types, or u8 or s8 by s8 weights{codes}"
            )
        if self.is_weights_gradient and any(self.args[n].dtype.is_integer for n in self.outputs):
            raise UnimplementedError("diff_weights and diff_bias must have float types")
        self.has_source_zero_point = self.source in attr.zero_points
        self.has_weights_zero_point = "weights" in attr.zero_points

    def check_quantization(self, terms: int) -> None:
        """Refuses scales that cannot be taken out of the sum, and sums that could overflow."""
        for name, (tensor, kind, axes) in self.quantization.items():
            if tensor not in (self.source, "weights"):
                continue
            if kind == "zero_point" and not self.args[tensor].dtype.is_integer:
                raise UnimplementedError(f"{tensor} is a float, so it takes no zero point")
            dims = self.args[tensor].dims
            for axis in axes:
                if dims[axis] > 1 and axis not in self.result_axes[name.removesuffix("_scale")]:
                    raise UnimplementedError(f"{name} cannot vary along axis {axis} of {tensor}")
        if self.is_integer:
            wide = self.has_source_zero_point or self.args[self.source].dtype is U8
            largest = (255 if wide else 128) * (255 if self.has_weights_zero_point else 128)
            if terms * largest >= 1 << 31:
                raise UnimplementedError(
                    f"a sum of {terms} products could overflow s32; the limit for these types and "
                    f"zero points is {((1 << 31) - 1) // largest}"
                )
