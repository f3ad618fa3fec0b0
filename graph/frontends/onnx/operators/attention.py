"""Attention and rotary embeddings."""

from math import inf

from primdnn.engine.errors import InvalidArgumentsError, require
from primdnn.engine.tensor.data_type import BOOL, F32
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.ir import Value
from primdnn.graph.sizes import Size, element_count


def split_heads(x: Value, heads: Size) -> Value:
    """From (batch, length, heads x size) to (batch, heads, length, size)."""
    if heads == 0:
        raise InvalidArgumentsError("an input of three axes needs its number of heads")
    return ops.transpose(
        ops.reshape(x, (*x.dims[:2], heads, sizes.exact_div(x.dims[2], heads))), (0, 2, 1, 3)
    )


def join_heads(x: Value) -> Value:
    """The inverse of `split_heads`."""
    batch, heads, length, size = x.dims
    return ops.reshape(ops.transpose(x, (0, 2, 1, 3)), (batch, length, heads * size))


def with_mask(mask: Value | None, allowed: Value) -> Value:
    """A mask that also hides the keys where `allowed` is false."""
    if mask is None:
        return allowed
    return (
        ops.binary(mask, allowed, "and") if mask.dtype is BOOL else ops.select(allowed, mask, -inf)
    )


def keys_ahead(query: Value, key: Value, first: Value) -> Value:
    """How far each key is ahead of each query. `first` is each entry's first query's position."""
    queries = ops.along_axis(ops.arange(query.graph, query.dims[2]), 2, 4)
    positions = ops.add(queries, ops.along_axis(first, 0, 4))
    return ops.sub(ops.arange(key.graph, key.dims[2]), positions)


def _in_steps(
    query: Value, key: Value, value: Value, mask: Value | None, scale: float | None, softcap: float
) -> list[Value]:
    """The result, and then the scores as they are scaled, capped, masked and normalized."""
    batch, heads, _, size = query.dims

    def for_each_head(x: Value) -> Value:
        shared = (batch, x.dims[1], sizes.exact_div(heads, x.dims[1]), *x.dims[2:])
        repeated = ops.broadcast_to(ops.unsqueeze(ops.cast(x, F32), [2]), shared)
        return ops.reshape(repeated, (batch, heads, *x.dims[2:]))

    scale = query.graph.concrete(size) ** -0.5 if scale is None else scale
    scaled = ops.mul(ops.matmul(ops.cast(query, F32), ops.swap_last(for_each_head(key))), scale)
    capped = ops.mul(ops.eltwise(ops.div(scaled, softcap), "tanh"), softcap) if softcap else scaled
    masked = capped
    if mask is not None:
        masked = ops.select(mask, capped, -inf) if mask.dtype is BOOL else ops.add(capped, mask)
    weights = ops.softmax(masked)
    results = (ops.matmul(weights, for_each_head(value)), scaled, capped, masked, weights)
    return [ops.cast(each, query.dtype) for each in results]


@operator("Attention", since=23)
def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    lengths: Value | None = None,
    *,
    outputs: int,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 1,
) -> list[Value]:
    """The primitive neither caps its scores nor gives them out, so those take several steps."""
    ops.require_float(query, key, value)
    is_joined, is_whole = query.rank == 3, outputs < 4 and not softcap
    if is_joined:
        query = split_heads(query, q_num_heads)
        key, value = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    first = ops.sub(lengths, query.dims[2]) if lengths else ops.from_sizes(key.graph, [0])
    if past_key and past_value:
        key, value = ops.concat([past_key, key], 2), ops.concat([past_value, value], 2)
        first = ops.from_sizes(key.graph, [past_key.dims[2]])
    if mask is not None:
        require(mask.dtype is BOOL or not mask.dtype.is_integer, "its mask holds integers")
        missing = [(0, 0)] * (mask.rank - 1) + [(0, key.dims[2] - mask.dims[-1])]
        mask = ops.pad(mask, missing, value=0 if mask.dtype is BOOL else -inf)

    causal: bool | str = False
    if is_causal and is_whole and not past_key:
        causal = "bottom_right" if lengths else True
    elif is_causal:
        right_window_size = 0
    if right_window_size >= 0:
        mask = with_mask(mask, ops.binary(keys_ahead(query, key, first), right_window_size, "le"))
    if left_window_size >= 0:
        mask = with_mask(mask, ops.binary(keys_ahead(query, key, first), -left_window_size, "ge"))

    if is_whole:
        y, scores = ops.attention(query, key, value, mask, lengths, scale=scale, causal=causal), []
    else:
        if lengths:
            mask = with_mask(
                mask,
                ops.binary(ops.arange(key.graph, key.dims[2]), ops.along_axis(lengths, 0, 4), "lt"),
            )
        y, *stages = _in_steps(query, key, value, mask, scale, softcap)
        scores = [stages[qk_matmul_output_mode]]
    return [join_heads(y) if is_joined else y, key, value, *scores]


@operator("RotaryEmbedding", since=23)
def rotary_embedding(
    x: Value,
    cos: Value,
    sin: Value,
    positions: Value | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Value:
    heads = split_heads(x, num_heads) if x.rank == 3 else x
    batch, _, length, size = heads.dims
    cos, sin = (
        ops.narrow(table, -1, 0, (rotary_embedding_dim or size) // 2) for table in (cos, sin)
    )
    if positions is None:
        rows = ops.reshape(ops.arange(x.graph, element_count(cos.dims[:2])), cos.dims[:2])
        positions, cos, sin = rows, ops.flatten(cos, 2), ops.flatten(sin, 2)
    positions = ops.broadcast_to(positions, (batch, length))
    y = ops.rotary(heads, cos, sin, positions, interleaved=bool(interleaved))
    return join_heads(y) if x.rank == 3 else y
