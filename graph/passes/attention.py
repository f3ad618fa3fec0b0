"""Finds softmax(scale * q @ k + mask) @ v, which then never stores its scores."""

from math import isfinite
from typing import NamedTuple

from primdnn.graph import ops
from primdnn.graph.ir import Node, Value
from primdnn.graph.passes.rewriting import Match, rewrite
from primdnn.graph.sizes import Shape, element_count

# Adding this to a score gives the same as putting it in the score's place.
_HIDDEN = -1e30


def _without_nan_guard(match: Match, weights: Value) -> Value:
    """PyTorch's exporter zeroes the rows that a mask hides wholly, as our softmax does anyway."""
    if node := match.producer(weights, "select"):
        is_nan, zero, rest = node.inputs.values()
        if zero.number == 0 and match.operands(is_nan, "ne") == [(rest, rest)]:
            return rest
    return weights


class _Scores(NamedTuple):
    """`scale * query @ key.T + mask`. `batches` are the leading axes that it has had."""

    query: Value
    key: Value
    scale: float
    mask: Value | None = None
    batches: tuple[Shape, ...] = ()

    def regrouped(self, given: Shape, wanted: Shape) -> "_Scores":
        """The same, after its leading axes are reshaped."""
        query, key = (_regrouped(x, given, wanted) for x in (self.query, self.key))
        mask = self.mask
        if mask and given != wanted:
            is_shared = all(size == 1 for size in mask.dims[:-2])
            mask = (
                ops.reshape(mask, mask.dims[-2:]) if is_shared else _regrouped(mask, given, wanted)
            )
        return _Scores(query, key, self.scale, mask, (*self.batches, given))


def _regrouped(x: Value, given: Shape, wanted: Shape) -> Value:
    """Matrices whose leading axes broadcast to `given`, with leading axes `wanted` instead."""
    return ops.reshape(ops.broadcast_to(x, (*given, *x.dims[-2:])), (*wanted, *x.dims[-2:]))


def _before_regrouping(match: Match, value: Value) -> Value:
    """The value before a reshape that only splits or joins its leading axes."""
    node = value.node
    if node.kind == "view_reshape" and node.inputs["src"].dims[-2:] == value.dims[-2:]:
        return match.take(value).inputs["src"]
    return value


def _product(match: Match, value: Value) -> _Scores | None:
    """The scale may stand on the product or on either factor."""
    unscaled, scale = match.unscaled(value)
    product = match.producer(unscaled, "matmul")
    if product is None or len(product.inputs) != 2 or product.inputs["weights"].array is not None:
        return None
    (query, by_query), (key, by_key) = map(match.unscaled, product.inputs.values())
    scale *= by_query * by_key
    return _Scores(query, ops.swap_last(key), scale) if isfinite(scale) else None


def _scores(match: Match, value: Value, depth: int = 5) -> _Scores | None:
    """A product, to which masks are added, between reshapes that join and split the heads."""
    if (found := _product(match, value)) or not depth:
        return found
    if (source := _before_regrouping(match, value)) is not value:
        found = _scores(match, source, depth - 1)
        return found and found.regrouped(source.dims[:-2], value.dims[:-2])
    for rest, term in match.operands(value, "add"):
        if found := _scores(match, rest, depth - 1):
            return found._replace(mask=ops.add(found.mask, term) if found.mask else term)
    if node := match.producer(value, "select"):
        condition, x, y = node.inputs.values()
        for rest, hidden in ((x, y), (y, x)):
            if (hidden.number or 0) <= _HIDDEN and (found := _scores(match, rest, depth - 1)):
                kept = found.mask or 0
                choices = (kept, hidden) if rest is x else (hidden, kept)
                return found._replace(mask=ops.select(condition, *choices))
    return None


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
    """For two to four axes."""
    result, weights = node.result, node.inputs["src"]
    source = _before_regrouping(match, weights)
    softmax = match.producer(_without_nan_guard(match, source), "softmax")
    if softmax is None or len(node.inputs) != 2 or not node.is_plain or result.rank > 4:
        return None
    if softmax.attrs["log"] or softmax.attrs["axis"] != source.rank - 1:
        return None
    if (found := _scores(match, softmax.inputs["src"])) is None:
        return None
    if source is not weights:
        found = found.regrouped(source.dims[:-2], weights.dims[:-2])
    # Where the model told batch and heads apart, its mask broadcasts with no copy.
    given = (1, 1, *result.dims[:-2])[-2:]
    apart = (b for b in found.batches if len(b) == 2 and element_count(b) == element_count(given))
    batch = given if result.rank == 4 else next(apart, given)
    found = found.regrouped(result.dims[:-2] if batch != given else given, batch)
    queries, keys = weights.dims[-2:]
    query = ops.broadcast_to(found.query, (*batch, queries, found.query.dims[-1]))
    key = ops.broadcast_to(found.key, (*batch, keys, query.dims[-1]))
    value = _regrouped(node.inputs["weights"], result.dims[:-2], batch)
    if _shared_heads(key).dims[1] == _shared_heads(value).dims[1]:
        key, value = _shared_heads(key), _shared_heads(value)
    return ops.reshape(ops.attention(query, key, value, found.mask, scale=found.scale), result.dims)


REWRITES = (attention_recognised,)
