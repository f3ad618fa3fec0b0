"""`GroupQueryAttention`: a decoder's attention, with its rotary embedding and its cache."""

from primdnn.engine.errors import InvalidArgumentsError, require
from primdnn.engine.tensor.data_type import S64
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.onnx.operators.attention import join_heads, split_heads
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.ir import Value
from primdnn.graph.sizes import Size


def _past_lengths(last_keys: Value, count: Size, total: Size) -> Value:
    """How many rows of each cache come before the new ones.

    A first prompt is as long as `total`. It starts at row 0, and may end in padding.
    """
    is_later = 1 - sizes.equal(count, total)
    return ops.mul(ops.add(ops.cast(ops.reshape(last_keys, [-1]), S64), 1 - count), is_later)


def _counted_from(starts: Value, count: Size) -> Value:
    return ops.add(ops.unsqueeze(starts, [1]), ops.arange(starts.graph, count))


@operator("GroupQueryAttention", domain="com.microsoft")
def group_query_attention(
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    last_keys: Value | None = None,
    total_length: Value | None = None,
    cos: Value | None = None,
    sin: Value | None = None,
    position_ids: Value | None = None,
    bias: Value | None = None,
    *more: Value | None,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    causal: int = 1,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    softcap: float = 0.0,
    smooth_softmax: int = 0,
    qk_output: int = 0,
) -> list[Value]:
    """The lengths stay data, so the graph runs without reading them in Python."""
    require(
        not softcap and smooth_softmax <= 0 and not qk_output, "it alters or returns its scores"
    )
    require(not any(more), "it has head sinks, norms, a quantized cache or padded queries")
    if last_keys is None or total_length is None or (do_rotary and not (cos and sin)):
        raise InvalidArgumentsError("it needs its two lengths, and with do_rotary its two tables")
    if key is None or value is None:
        counts = (num_heads, kv_num_heads, kv_num_heads)
        query, key, value = ops.split(split_heads(query, sum(counts)), 1, counts)
    else:
        query = split_heads(query, num_heads)
        key, value = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    count, (total,) = query.dims[2], ops.sizes_in(total_length)
    starts = _past_lengths(last_keys, count, total)
    positions = _counted_from(starts, count)
    if do_rotary and cos and sin:
        if position_ids is not None:
            from_first = _counted_from(ops.reshape(position_ids, [-1]), count)
            is_first = ops.from_sizes(query.graph, [sizes.equal(count, total)], dims=())
            positions = ops.select(is_first, ops.narrow(from_first, 0, 0, 1), position_ids)
        query, key = (
            ops.rotary(x, cos, sin, positions, interleaved=bool(rotary_interleaved))
            for x in (query, key)
        )
    has_cache = past_key is not None and past_value is not None
    if past_key is not None and past_value is not None:
        length = sizes.maximum(past_key.dims[2], total)
        key = ops.append(past_key, starts, key, length)
        value = ops.append(past_value, starts, value, length)
    lengths = ops.add(starts, count) if causal else ops.add(ops.reshape(last_keys, [-1]), 1)
    options = {
        "scale": scale or None,
        "causal": bool(causal) and "bottom_right",
        "window": local_window_size if local_window_size > 0 else None,
    }
    if bias is not None:
        bias = ops.pad(bias, [(0, 0)] * 3 + [(0, key.dims[2] - bias.dims[3])])
    if has_cache and bias is None:
        y = ops.growing_attention(query, key, value, lengths, **options)
    else:
        y = ops.attention(query, key, value, bias, lengths, **options)
    return [join_heads(y), key, value]
