"""The attention and embedding operators that ONNX Runtime's transformer optimizer writes."""

from collections.abc import Sequence
from typing import Any

from primdnn.engine.errors import require
from primdnn.engine.tensor.data_type import F32, S32, S64
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.onnx.operators import attention
from primdnn.graph.frontends.onnx.operators.attention import join_heads, split_heads
from primdnn.graph.frontends.onnx.operators.microsoft import microsoft
from primdnn.graph.frontends.onnx.operators.quantized import real
from primdnn.graph.ir import Value
from primdnn.graph.sizes import Size


def _visible_keys(mask: Value, batch: Size, keys: Size) -> Value:
    """From ones and zeros, or from each entry's end and then perhaps each entry's start."""
    require(mask.rank <= 3, "its mask has four axes")
    if mask.rank > 1:
        return ops.unsqueeze(ops.binary(mask, 0, "gt"), [1, 2] if mask.rank == 2 else [1])
    positions = ops.arange(mask.graph, keys, dtype=mask.dtype)
    bounds = ops.reshape(mask, (-1, 1, 1, 1))
    visible = ops.binary(positions, ops.narrow(bounds, 0, 0, batch), "lt")
    if mask.graph.concrete(sizes.equal(mask.dims[0], batch)):
        return visible
    require(mask.graph.concrete(sizes.equal(mask.dims[0], 2 * batch)), "its mask holds offsets")
    started = ops.binary(positions, ops.narrow(bounds, 0, batch, batch), "ge")
    return ops.binary(visible, started, "and")


def _attend(
    heads: Sequence[Value],
    past: Sequence[Value],
    padding: Value | None,
    mask: Value | None,
    *,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
    **others: Any,
) -> list[Value]:
    """The result, and all the keys and values. Padding only lowers a key's score."""
    require(not any(others.values()), f"it sets one of {', '.join(others)}")
    query, key, value = heads
    if past:
        key, value = ops.concat([past[0], key], 2), ops.concat([past[1], value], 2)
    if padding:
        visible = _visible_keys(padding, query.dims[0], key.dims[2])
        lowered = ops.select(visible, ops.constant(query.graph, 0, F32), mask_filter_value)
        mask = ops.add(lowered, mask) if mask else lowered
    if unidirectional and past:
        ahead = attention.keys_ahead(query, key, ops.from_sizes(key.graph, [past[0].dims[2]]))
        mask = attention.with_mask(mask, ops.binary(ahead, 0, "le"))
    causal = bool(unidirectional) and not past
    y = ops.attention(query, key, value, mask, scale=scale or None, causal=causal)
    return [join_heads(y), key, value]


@microsoft("Attention")
def projected_attention(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    padding: Value | None = None,
    past: Value | None = None,
    mask: Value | None = None,
    past_length: Value | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    **options: Any,
) -> list[Value]:
    """One product makes the queries, keys and values. `past_length` is for a shared buffer."""
    widths: Sequence[Size] = qkv_hidden_sizes or [weights.dims[1] // 3] * 3
    heads = [
        split_heads(part, num_heads) for part in ops.split(ops.matmul(x, weights, bias), 2, widths)
    ]
    earlier = [ops.pick(past, 0, index) for index in range(2)] if past else []
    y, key, value = _attend(heads, earlier, padding, mask, **options)
    if key.dims != value.dims:
        return [y]
    return [y, ops.concat([ops.unsqueeze(each, [0]) for each in (key, value)], 0)]


@microsoft("QAttention")
def quantized_attention(
    x: Value,
    weights: Value,
    bias: Value,
    x_scale: Value,
    weights_scale: Value,
    padding: Value | None = None,
    x_zero: Value | None = None,
    weights_zero: Value | None = None,
    past: Value | None = None,
    **options: Any,
) -> list[Value]:
    x, weights = real(x, x_scale, x_zero), real(weights, weights_scale, weights_zero, 1)
    results = projected_attention(x, weights, bias, padding, past, **options)
    return [ops.cast(each, bias.dtype) for each in results]


@microsoft("MultiHeadAttention")
def multi_head_attention(
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    bias: Value | None = None,
    padding: Value | None = None,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    *shared_buffer: Value | None,
    num_heads: int,
    **options: Any,
) -> list[Value]:
    """Keys and values of four axes come from a cache, so they have had their bias."""
    require(not any(shared_buffer), "its past and present share a buffer")
    require(key and value, "its inputs are packed")
    assert key and value
    parts = [query, key, value]
    if bias:
        width = query.dims[2]
        biases = ops.split(bias, 0, [width, width, bias.dims[0] - 2 * width])
        parts = [ops.add(x, b) if x.rank == 3 else x for x, b in zip(parts, biases, strict=True)]
    heads = [split_heads(x, num_heads) if x.rank == 3 else x for x in parts]
    past = [past_key, past_value] if past_key and past_value else []
    return _attend(heads, past, padding, mask, **options)


@microsoft("RotaryEmbedding")
def rotary_embedding(
    x: Value,
    positions: Value,
    cos: Value,
    sin: Value,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Value:
    """A single position is that of the first token."""
    require(scale == 1 and not is_packed_batching, "it is scaled, or its batch is packed")
    if positions.rank < 2:
        positions = ops.add(ops.arange(x.graph, x.dims[-2], dtype=S64), ops.reshape(positions, ()))
    size = rotary_embedding_dim or 2 * x.graph.concrete(cos.dims[1])
    if x.rank == 3 and not num_heads:
        num_heads = x.graph.concrete(x.dims[2]) // size
    options = {"interleaved": interleaved, "num_heads": num_heads, "rotary_embedding_dim": size}
    return attention.rotary_embedding(x, cos, sin, positions, **options)


@microsoft("EmbedLayerNormalization")
def embed_layer_normalization(
    tokens: Value,
    *rest: Any,
    epsilon: float = 1e-12,
    mask_index_type: int = 0,
) -> list[Value]:
    """The second result is each entry's length, whatever `mask_index_type` says."""
    segments, token_table, position_table, segment_table, scale, shift, *optional = rest
    mask, positions = [*optional, None, None][:2]
    batch, length = tokens.dims
    placed = (
        ops.gather(position_table, positions)
        if positions
        else ops.narrow(position_table, 0, 0, length)
    )
    total = ops.add(ops.gather(token_table, tokens), placed)
    if segments and segment_table:
        total = ops.add(total, ops.gather(segment_table, segments))
    lengths = ops.broadcast_to(ops.constant(tokens.graph, 0, S32), [batch])
    if mask:
        ones = ops.cast(ops.binary(mask, 1, "eq"), S32)
        lengths = ops.squeeze(ops.reduction(ones, "sum", [1]), [1])
    return [ops.layer_norm(total, scale, shift, epsilon=epsilon), lengths, total]


@microsoft("QEmbedLayerNormalization")
def quantized_embed_layer_normalization(tokens: Value, *rest: Any, **options: Any) -> list[Value]:
    """Its five tables are codes. Their scales follow the mask, and then their zero points."""
    triples = zip(rest[1:6], rest[7:12], rest[12:17], strict=True)
    tables = [codes and real(codes, scale, zero_point) for codes, scale, zero_point in triples]
    return embed_layer_normalization(tokens, rest[0], *tables, rest[6], **options)
