"""Turns float operators between dequantizing and quantizing into integer primitives."""

from primdnn.engine.tensor.data_type import F32, INT8_TYPES, S32
from primdnn.graph import ops
from primdnn.graph.ir import Node, Value
from primdnn.graph.ops import Quantizer
from primdnn.graph.passes.rewriting import Match, rewrite
from primdnn.graph.sizes import element_count

_PRODUCTS = ("convolution", "matmul")
# These read codes, and write them, as fast as floats.
_ELEMENTWISE = ("binary", "eltwise", "pooling", "concat")
# An s32 sum has room for this many products of two codes less their zero points.
_MAX_TERMS = (1 << 31) // (255 * 255)


def _codes(value: Value) -> tuple[Value, Quantizer] | None:
    """The 8-bit codes that a value is dequantized from. Others may read them too."""
    node = value.node
    if not ops.is_dequantize(node) or node.inputs["src"].dtype not in INT8_TYPES:
        return None
    return node.inputs["src"], Quantizer.at(node, "src")


@rewrite("view_transpose", "view_reshape", "view_slice")
def view_of_codes(match: Match, node: Node) -> Value | None:
    """Dequantizing moves past a view, towards the operator that can absorb it."""
    if (found := _codes(node.inputs["src"])) is None:
        return None
    codes, quantizer = found
    if quantizer.axes and node.kind != "view_transpose":
        return None
    axes = tuple([node.attrs["axes"].index(axis) for axis in quantizer.axes])
    viewed = ops.view_like(node, codes)
    return ops.dequantize(viewed, quantizer._replace(axes=axes), node.result.dtype)


@rewrite(*_PRODUCTS)
def integer_product(match: Match, node: Node) -> Value | None:
    """The source has one scale, and the weights one or one for each output channel."""
    source, weights = _codes(node.inputs["src"]), _codes(node.inputs["weights"])
    if source is None or weights is None or not node.is_plain or source[1].axes:
        return None
    w, by_channel = weights
    is_matmul = node.kind == "matmul"
    terms = element_count(w.dims[-2:-1] if is_matmul else w.dims[1:])
    if by_channel.axes not in ((), (w.rank - 1 if is_matmul else 0,)):
        return None
    if not isinstance(terms, int) or terms > _MAX_TERMS:
        return None
    w, by_channel = ops.signed_weights(w, by_channel)
    product = source[1].attach(node.copy(src=source[0], weights=w), "src")
    return ops.emit_node(by_channel.attach(product, "weights"), node.result.dtype, node.result.dims)


@rewrite("cast")
def cast_into_product(match: Match, node: Node) -> Value | None:
    """Integer sums become f32 on their way out, so that what follows can fuse."""
    sums = node.inputs["src"]
    if sums.node.kind not in _PRODUCTS or (sums.dtype, node.result.dtype) != (S32, F32):
        return None
    return ops.emit_node(match.take(sums).copy(), F32, sums.dims)


@rewrite("gather")
def gather_of_codes(match: Match, node: Node) -> Value | None:
    """Only the rows that are looked up are dequantized."""
    found = _codes(node.inputs["src"])
    if found is None or found[1].axes or not node.is_plain:
        return None
    rows = ops.emit_node(node.copy(src=found[0]), found[0].dtype, node.result.dims)
    return ops.dequantize(rows, found[1], node.result.dtype)


@rewrite(*_ELEMENTWISE)
def codes_read_in_place(match: Match, node: Node) -> Value | None:
    """An operator dequantizes its own sources."""
    reader = node.copy()
    for name, value in node.inputs.items():
        found = _codes(value) if name.rstrip("0123456789") == "src" else None
        # A maximum of codes is the largest real value only if the scale is positive.
        is_sound = found and (
            node.kind != "pooling" or (found[1].scale and (found[1].scale.number or 0) > 0)
        )
        if found and is_sound and not found[1].axes and found[0].array is None:
            reader.inputs[name] = found[0]
            found[1].attach(reader, name)
    if reader.axes == node.axes or node.result.dtype.is_integer:
        return None
    return ops.emit_node(reader, node.result.dtype, node.result.dims)


@rewrite("reorder")
def codes_written_in_place(match: Match, node: Node) -> Value | None:
    """An operator quantizes its own result."""
    x, quantizer = node.inputs["src"], Quantizer.at(node, "dst")
    if not ops.is_quantize(node) or quantizer.axes or x.dtype is not F32 or "dst" in x.node.inputs:
        return None
    if (found := _codes(x)) and found[1] == quantizer:
        return found[0]
    if x.node.kind not in (*_PRODUCTS, *_ELEMENTWISE) or "dst_scale" in x.node.axes:
        return None
    writer = quantizer.attach(match.take(x).copy(), "dst")
    return ops.emit_node(writer, node.result.dtype, x.dims)


# The first come before the epilogues are fused, and the second after.
READING = (view_of_codes, integer_product, cast_into_product, gather_of_codes)
WRITING = (codes_read_in_place, codes_written_in_place)
