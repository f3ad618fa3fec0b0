"""Removes operators that do nothing, and gives others the spelling that rewrites match."""

from primdnn.graph import ops
from primdnn.graph.ir import Node, Value
from primdnn.graph.passes.rewriting import Match, rewrite


@rewrite("binary")
def neutral_operand_removed(match: Match, node: Node) -> Value | None:
    """x * 1, x / 1 and x - 0; and x + 0, which changes only the sign of a zero."""
    for algorithm, neutral in (("mul", 1), ("div", 1), ("add", 0), ("sub", 0)):
        found = match.with_number(node.result, algorithm)
        if found and found[1] == neutral:
            return found[0]
    return None


@rewrite("reorder", "cast")
def copy_removed(match: Match, node: Node) -> Value | None:
    """A copy into the same type."""
    return node.inputs["src"] if node.is_plain else None


@rewrite("binary")
def power_as_activation(match: Match, node: Node) -> Value | None:
    """x * x, 1 / x, and x to a constant power."""
    x, y = node.inputs["src0"], node.inputs["src1"]
    if node.result.dtype.is_integer or not node.is_plain:
        return None
    match node.attrs["algorithm"]:
        case "mul" if x is y:
            return ops.eltwise(x, "square")
        case "div" if x.number == 1 and not y.dtype.is_integer:
            return ops.eltwise(y, "reciprocal")
        case "pow" if y.number == 2:
            return ops.eltwise(x, "square")
        case "pow" if y.number is not None and y.number == y.number:
            return ops.eltwise(x, "pow", 1.0, float(y.number))
    return None


@rewrite("eltwise")
def reciprocal_of_root(match: Match, node: Node) -> Value | None:
    """1 / sqrt(x)."""
    root = match.argument(node.result, "reciprocal")
    x = root and match.argument(root, "sqrt")
    return x and ops.eltwise(x, "rsqrt")


@rewrite("view_reshape")
def rows_left_unflattened(match: Match, node: Node) -> Value | None:
    """A matmul between two reshapes, as exporters spell a linear layer."""
    product, dims = match.producer(node.inputs["src"], "matmul"), node.result.dims
    if product is None or product.result.rank != 2 or dims[-1:] != product.result.dims[-1:]:
        return None
    flat, bias = product.inputs["src"], product.inputs.get("bias")
    if flat.node.kind != "view_reshape" or len(dims) < 2 or (bias and bias.rank > 1):
        return None
    x = flat.node.inputs["src"]
    if x.dims != (*dims[:-1], flat.dims[-1]):
        return None
    return ops.matmul(x, product.inputs["weights"], bias)


@rewrite("view_reshape")
def reshapes_merged(match: Match, node: Node) -> Value | None:
    """A reshape of one that another rewrite has left."""
    inner = node.inputs["src"].node
    return ops.reshape(inner.inputs["src"], node.result.dims) if inner.kind == node.kind else None


# These also find work after biases and attention have been recognised.
RESHAPES = (rows_left_unflattened, reshapes_merged)
REWRITES = (
    neutral_operand_removed,
    copy_removed,
    power_as_activation,
    reciprocal_of_root,
    rows_left_unflattened,
)
