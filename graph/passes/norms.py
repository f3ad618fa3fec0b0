"""Finds layer and RMS norms among the operators that spell them, one piece at a time."""

from primdnn.graph import ops
from primdnn.graph.ir import Node, Value
from primdnn.graph.passes.rewriting import Match, rewrite


def _averaged(match: Match, value: Value) -> Value | None:
    """x, if the value is the mean of x along its last axis."""
    node = match.producer(value, "reduction", "mean")
    return node.inputs["src"] if node and node.attrs["axes"] == (value.rank - 1,) else None


def _divisions(match: Match, value: Value) -> list[tuple[Value, Value | None]]:
    """(x, v), where the value may be x / sqrt(v)."""
    return [(x, match.argument(y, "sqrt")) for x, y in match.operands(value, "div")] + [
        (x, match.argument(y, "rsqrt")) for x, y in match.operands(value, "mul")
    ]


@rewrite("binary")
def rms_norm_recognised(match: Match, node: Node) -> Value | None:
    """x / sqrt(mean(x * x) + epsilon)."""
    for x, variance in _divisions(match, node.result):
        found = variance and match.with_number(variance, "add")
        squares = found and _averaged(match, found[0])
        if found and squares and match.argument(squares, "square") is x and 0 <= found[1] < 1e38:
            return ops.layer_norm(x, None, None, epsilon=float(found[1]), rms=True)
    return None


@rewrite("layer_norm")
def mean_into_norm(match: Match, node: Node) -> Value | None:
    """The RMS norm of x - mean(x) is the layer norm of x."""
    for x, mean in match.operands(node.inputs["src"], "sub") if node.attrs["rms"] else ():
        if _averaged(match, mean) is x:
            norm = node.copy(src=x)
            norm.attrs["rms"] = False
            return ops.emit_node(norm, node.result.dtype, node.result.dims)
    return None


@rewrite("binary")
def vector_into_norm(match: Match, node: Node) -> Value | None:
    """A vector that multiplies a layer norm is its scale, and one that is added is its shift."""
    for algorithm, name in (("mul", "scale"), ("add", "shift")):
        for x, vector in match.operands(node.result, algorithm):
            norm = match.producer(x, "layer_norm")
            if norm is None or {name, "shift"} & {*norm.inputs} or vector.dtype.is_integer:
                continue
            if vector.dims == (1,) * (vector.rank - 1) + x.dims[-1:]:
                vector = ops.reshape(vector, x.dims[-1:])
                scale, shift = (
                    (vector, None) if name == "scale" else (norm.inputs.get("scale"), vector)
                )
                epsilon, rms = norm.attrs["epsilon"], norm.attrs["rms"]
                return ops.layer_norm(norm.inputs["src"], scale, shift, epsilon=epsilon, rms=rms)
    return None


REWRITES = (rms_norm_recognised, mean_into_norm, vector_into_norm)
