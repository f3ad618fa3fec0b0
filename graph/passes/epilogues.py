"""Fuses elementwise operators into the primitive before them, as its post-ops."""

from math import isfinite

from primdnn.engine.describe.attr import PostOp
from primdnn.graph import ops
from primdnn.graph.ir import Node, Value
from primdnn.graph.lowering import ANY_OPERAND
from primdnn.graph.passes.rewriting import Match, rewrite

# Those that run post-ops on data that is still in cache, from the best host to the worst.
_HOSTS = (
    *("convolution", "deconvolution", "convolution_backward", "deconvolution_backward", "matmul"),
    *("pooling", "resampling", "binary", "eltwise"),
)
_ARITHMETIC = ("add", "sub", "mul", "div", "max", "min")
_MAX_POST_OPS = 16


def _can_host(x: Value, result: Value) -> bool:
    """Post-ops work in f32, on a result that is not quantized yet."""
    node = x.node
    return (
        node.kind in _HOSTS
        and "diff_weights" not in node.outputs
        and (x.dims, x.dtype) == (result.dims, result.dtype)
        and not x.dtype.is_integer
        and len(x.readers) == 1
        and len(node.post_ops) < _MAX_POST_OPS
        and not node.inputs.keys() & {"dst", "dst_scale"}
    )


def _fused(match: Match, x: Value, op: PostOp, operand: Value | None = None) -> Value:
    name = next(iter(x.node.outputs))
    host = match.take(x).copy()
    last = host.post_ops[-1] if host.post_ops else None
    if last and last.algorithm == op.algorithm == "linear" and last.beta == 0 and op.alpha == 1:
        host.post_ops, op = host.post_ops[:-1], PostOp.eltwise("linear", last.alpha, op.beta)
    if operand is not None:
        host.inputs[f"post_op_{len(host.post_ops)}"] = operand
    host.post_ops += (op,)
    return x.graph.add(host, {name: (x.dtype, x.dims)}).result


@rewrite("eltwise")
def activation_fused(match: Match, node: Node) -> Value | None:
    """Any activation of a float result."""
    x, attrs = node.inputs["src"], node.attrs
    hosts_one = x.node.kind == "group_norm" and x.node.is_plain and x is x.node.result
    if not node.is_plain or not (hosts_one or _can_host(x, node.result)):
        return None
    return _fused(match, x, PostOp.eltwise(attrs["algorithm"], attrs["alpha"], attrs["beta"]))


@rewrite("eltwise")
def activation_fused_across_views(match: Match, node: Node) -> Value | None:
    """Reshapes and transposes may stand between it and its host."""
    x, attrs = node.inputs["src"], node.attrs
    views: list[Node] = []
    while x.node.kind in ("view_reshape", "view_transpose") and len(views) < 4:
        views.append(match.take(x))
        x = x.node.inputs["src"]
    if not (views and node.is_plain and _can_host(x, x)):
        return None
    y = _fused(match, x, PostOp.eltwise(attrs["algorithm"], attrs["alpha"], attrs["beta"]))
    for view in reversed(views):
        y = ops.view_like(view, y)
    return y


@rewrite("binary")
def arithmetic_fused(match: Match, node: Node) -> Value | None:
    """The other operand may broadcast, but the host's result may not."""
    algorithm = node.attrs["algorithm"]
    pairs = match.operands(node.result, algorithm) if algorithm in _ARITHMETIC else []
    hosted = [(x, y) for x, y in pairs if _can_host(x, node.result) and x is not y]
    if not hosted or any(value.dtype.is_integer for value in pairs[0]):
        return None
    x, y = min(hosted, key=lambda pair: _HOSTS.index(pair[0].node.kind))
    # A number needs no operand, unless it is an integer product's scale, which has a faster way.
    if y.number is not None and isfinite(y.number) and (x.node.post_ops or not x.node.axes):
        if algorithm == "mul":
            return _fused(match, x, PostOp.eltwise("linear", y.number, -0.0))
        if algorithm == "add":
            return _fused(match, x, PostOp.eltwise("linear", 1, y.number))
    return _fused(match, x, PostOp.binary(algorithm, ANY_OPERAND), y)


REWRITES = (activation_fused, activation_fused_across_views, arithmetic_fused)
