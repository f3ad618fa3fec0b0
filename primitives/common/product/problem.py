"""The rules and the epilogue of any sum of products."""

from collections.abc import Mapping

from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.problem import Problem
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import UnimplementedError
from primdnn.engine.jobs.copy import add_copy
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import F32, FLOAT_TYPES, INT8_TYPES, S8, S32, U8, DataType
from primdnn.engine.tensor.layout import dense_strides
from primdnn.engine.tensor.memory_desc import MemoryDesc, strided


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

    def __init__(
        self,
        attr: Attr,
        prop_kind: PropKind,
        src: MemoryDesc,
        weights: MemoryDesc,
        bias: MemoryDesc | None,
        dst: MemoryDesc,
    ) -> None:
        self.source = "src" if prop_kind.is_forward else "diff_dst"
        self.is_weights_gradient = prop_kind is PropKind.BACKWARD_WEIGHTS
        if self.is_weights_gradient:
            outputs = {"diff_weights": weights, "diff_bias": bias}
            super().__init__(attr, {"src": src, "diff_dst": dst}, outputs)
        else:
            inputs = {"src": src, "weights": weights, "bias": bias}
            outputs = {"dst": dst}
            if not prop_kind.is_forward:
                inputs, outputs = {"diff_dst": dst, "weights": weights}, {"diff_src": src}
            quantized = (self.source, "weights", *outputs)
            super().__init__(attr, inputs, outputs, post_ops=True, quantized=quantized)

        names = ("src", "diff_dst") if self.is_weights_gradient else (self.source, "weights")
        first, second = (self.args[name].dtype for name in names)
        self.is_integer = first in INT8_TYPES and second is S8 and not self.is_weights_gradient
        if not self.is_integer and (first not in FLOAT_TYPES or second not in FLOAT_TYPES):
            raise UnimplementedError(
                f"{names[0]} is {first} and {names[1]} is {second}, but a product needs two float "
                "types, or u8 or s8 by s8 weights"
            )
        if self.is_weights_gradient and any(self.args[n].dtype.is_integer for n in self.outputs):
            raise UnimplementedError("diff_weights and diff_bias must have float types")
        self.has_source_zero_point = self.source in attr.zero_points
        self.has_weights_zero_point = "weights" in attr.zero_points

    def check_quantization(self, terms: int) -> None:
        """Refuses values that cannot be taken out of the sum, and sums that could overflow."""
        for name, axes in self.value_axes.items():
            tensor = name.removesuffix("_scale").removesuffix("_zero_point")
            if tensor not in (self.source, "weights"):
                continue
            if name.endswith("_zero_point") and not self.is_integer:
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

    def value(self, program: Program, name: str) -> Tensor | None:
        """A scale or zero point of the source or the weights, spread over the result."""
        if name not in self.value_axes:
            return None
        dims = self.args[name.removesuffix("_scale").removesuffix("_zero_point")].dims
        axes, result_dims = self.value_axes[name], self.args[self.result].dims
        strides = [0] * len(result_dims)
        for axis, stride in zip(axes, dense_strides([dims[a] for a in axes]), strict=True):
            if dims[axis] > 1:
                strides[self.result_axes[name.removesuffix("_scale")][axis]] = stride
        tensor = program.tensors[name]
        return Tensor(tensor.at, strided(result_dims, tensor.dtype, tuple(strides)))

    def spread_bias(self, bias: Tensor) -> Tensor:
        """The bias, with dims that broadcast to the result's."""
        return bias

    def epilogue(self, program: Program) -> "ProductEpilogue":
        """Scales, bias, post-ops and quantization."""
        epilogue = ProductEpilogue(program.tensors[self.result])
        if self.value_axes:
            epilogue.binary("mul", self.value(program, f"{self.source}_scale"))
            epilogue.binary("mul", self.value(program, "weights_scale"))
            epilogue.zero_points = {
                "src_zero_point": epilogue.operand(
                    self.value(program, f"{self.source}_zero_point")
                ),
                "weights_zero_point": epilogue.operand(self.value(program, "weights_zero_point")),
            }
        if "bias" in self.args:
            epilogue.binary("add", self.spread_bias(program.tensors["bias"]))
        epilogue.finish(self, program)
        return epilogue

    def widen_bias(self, program: Program) -> None:
        """Gives the kernels a bias in f32, which they can add without the interpreter."""
        bias = program.tensors.get("bias")
        if bias is not None and bias.dtype is not F32:
            program.tensors["bias"] = program.book_dense("f32 bias", bias.dims, F32)
            add_copy(program, bias, program.tensors["bias"])


class ProductEpilogue(Epilogue):
    """An epilogue that also holds the zero points of the factors, as operand indices."""

    zero_points: Mapping[str, int] = {}
