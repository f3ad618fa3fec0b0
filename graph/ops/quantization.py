"""Between real values and integer codes."""

from typing import NamedTuple

from primdnn.engine.errors import UnimplementedError
from primdnn.engine.tensor.data_type import F32, INT8_TYPES, S8, S32, U8, DataType
from primdnn.engine.tensor.layout import Dims
from primdnn.graph.ir import Node, Value
from primdnn.graph.ops.base import constant, emit_node
from primdnn.graph.ops.elementwise import cast, sub
from primdnn.graph.ops.views import reshape
from primdnn.graph.sizes import element_count
from primdnn.primitives.reorder import ReorderDesc


class Quantizer(NamedTuple):
    """A real value is `scale * (code - zero_point)`. Both are vectors that vary along `axes`."""

    scale: Value | None
    zero_point: Value | None
    axes: Dims

    @classmethod
    def of(cls, scale: Value | None, zero_point: Value | None, axis: int) -> "Quantizer":
        """From tensors that each hold one number, or one for each position on `axis`."""
        zeros = None if zero_point is None else zero_point.array
        if zeros is not None and not zeros.any():
            zero_point = None
        varies = any(v is not None and element_count(v.dims) != 1 for v in (scale, zero_point))
        return cls(
            scale and reshape(cast(scale, F32), [-1]),
            zero_point and reshape(cast(zero_point, S32), [-1]),
            (axis,) if varies else (),
        )

    @classmethod
    def at(cls, node: Node, name: str) -> "Quantizer":
        """That of one argument of a node."""
        scale, zero_point = f"{name}_scale", f"{name}_zero_point"
        axes = node.axes.get(scale) or node.axes.get(zero_point, ())
        return cls(node.inputs.get(scale), node.inputs.get(zero_point), axes)

    def attach(self, node: Node, name: str) -> Node:
        """Gives it to one argument of a node that has not been added to the graph yet."""
        for kind, value in (("scale", self.scale), ("zero_point", self.zero_point)):
            if value is not None:
                node.inputs[f"{name}_{kind}"] = value
                node.axes[f"{name}_{kind}"] = () if value.dims == (1,) else self.axes
        return node


def quantize(x: Value, quantizer: Quantizer, dtype: DataType) -> Value:
    """Rounds to nearest even, and saturates."""
    return emit_node(quantizer.attach(Node(ReorderDesc, {"src": x}, {}), "dst"), dtype, x.dims)


def dequantize(x: Value, quantizer: Quantizer, dtype: DataType = F32) -> Value:
    """The real values."""
    return emit_node(quantizer.attach(Node(ReorderDesc, {"src": x}, {}), "src"), dtype, x.dims)


def is_quantize(node: Node) -> bool:
    """Whether a node does nothing but `quantize`."""
    return _only_converts(node, "dst") and node.result.dtype in INT8_TYPES


def is_dequantize(node: Node) -> bool:
    """Whether a node does nothing but `dequantize`."""
    return _only_converts(node, "src") and not node.result.dtype.is_integer


def _only_converts(node: Node, name: str) -> bool:
    is_bare = node.kind == "reorder" and not node.post_ops and "dst" not in node.inputs
    return is_bare and bool(node.axes) and all(key.startswith(name) for key in node.axes)


def signed_weights(w: Value, quantizer: Quantizer) -> tuple[Value, Quantizer]:
    """The same real values in s8, which is what an integer product multiplies by."""
    if w.dtype not in INT8_TYPES:
        raise UnimplementedError(f"an integer product needs 8-bit weights, but they are {w.dtype}")
    if w.dtype is S8:
        return w, quantizer
    zero_point = quantizer.zero_point or constant(w.graph, [0], S32)
    known = zero_point.array
    shifted = sub(zero_point, 128) if known is None else constant(w.graph, known - 128)
    signed = Quantizer.of(quantizer.scale, shifted, (*quantizer.axes, 0)[0])
    return cast(sub(w, constant(w.graph, 128, U8)), S8), signed


def with_quantizers(product: Value, src: Quantizer, weights: Quantizer, dtype: DataType) -> Value:
    """A convolution or matmul of codes, as one of the values that they stand for."""
    node = weights.attach(src.attach(product.node.copy(), "src"), "weights")
    return emit_node(node, dtype, product.dims)
