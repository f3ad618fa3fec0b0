"""Finds softmax(scale * q @ k + mask) @ v, which then never stores its scores."""

from collections.abc import Iterator
from math import isfinite

from primdnn.graph import ops
from primdnn.graph.ir import Node, Value
from primdnn.graph.passes.rewriting import Match, rewrite

# Adding this to a score gives the same as putting it in the score's place.
_HIDDEN = -1e30


def _without_nan_guard(match: Match, weights: Value) -> Value:
    """PyTorch's exporter zeroes the rows that a mask hides wholly, as our softmax does anyway."""
    if node := match.producer(weights, "select"):
        is_nan, zero, rest = node.inputs.values()
        if zero.number == 0 and match.operands(is_nan, "ne") == [(rest, rest)]:
            return rest
    return weights


def _masked(match: Match, scores: Value) -> Iterator[tuple[Value, Value | None]]:
    """Each way to see the scores as a product plus a mask."""
    yield scores, None
    yield from match.operands(scores, "add")
    if node := match.producer(scores, "select"):
        condition, x, y = node.inputs.values()
        if y.number is not None and y.number <= _HIDDEN:
            yield x, ops.select(condition, 0, y)
        elif x.number is not None and x.number <= _HIDDEN:
            yield y, ops.select(condition, x, 0)


def _shared_heads(x: Value) -> Value:
    """Keys or values before each head was repeated for the query heads that share it."""
    if x.node.kind != "view_reshape" or x.rank != 4:
        return x
    repeated = x.node.inputs["src"]
    if repeated.node.kind != "view_broadcast" or repeated.rank != 5:
        return x
    batch, heads, _, length, size = repeated.dims
    once = repeated.node.inputs["src"]
    if once.dims != (batch, heads, 1, length, size) or (x.dims[0], *x.dims[2:]) != (
        batch,
        length,
        size,
    ):
        return x
    return ops.squeeze(once, [2])


@rewrite("matmul")
def attention_recognised(match: Match, node: Node) -> Value | None:
    """For two to four axes. The scale may stand on the product or on either factor."""
    result, value = node.result, node.inputs["weights"]
    softmax = match.producer(_without_nan_guard(match, node.inputs["src"]), "softmax")
    if softmax is None or len(node.inputs) != 2 or not node.is_plain or result.rank > 4:
        return None
    scores = softmax.inputs["src"]
    if softmax.attrs["log"] or softmax.attrs["axis"] != scores.rank - 1:
        return None
    for unmasked, mask in _masked(match, scores):
        unscaled, scale = match.unscaled(unmasked)
        product = match.producer(unscaled, "matmul")
        if (
            product is None
            or len(product.inputs) != 2
            or product.inputs["weights"].array is not None
        ):
            continue
        (query, by_query), (key, by_key) = map(match.unscaled, product.inputs.values())
        scale *= by_query * by_key
        if not isfinite(scale):
            continue
        batch = (1, 1, *result.dims[:-2])[-2:]
        query = ops.broadcast_to(query, (*batch, scores.dims[-2], query.dims[-1]))
        key = ops.broadcast_to(ops.swap_last(key), (*batch, scores.dims[-1], query.dims[-1]))
        value = ops.broadcast_to(value, (*batch, *value.dims[-2:]))
        if _shared_heads(key).dims[1] == _shared_heads(value).dims[1]:
            key, value = _shared_heads(key), _shared_heads(value)
        return ops.reshape(ops.attention(query, key, value, mask, scale=scale), result.dims)
    return None


REWRITES = (attention_recognised,)
