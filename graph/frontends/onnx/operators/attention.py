"""Attention and rotary embeddings."""

from math import inf

from primdnn.engine.errors import InvalidArgumentsError
from primdnn.engine.tensor.data_type import BOOL
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.onnx.registry import operator, require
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
    is_causal: int = 0,
    kv_num_heads: int = 0,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 1,
) -> list[Value]:
    """The fourth output, which `qk_matmul_output_mode` is for, is left to the reference."""
    require(not softcap, "it caps its scores")
    is_joined = query.rank == 3
    if is_joined:
        query = split_heads(query, q_num_heads)
        key, value = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    causal: bool | str = bool(is_causal) and (True if lengths is None else "bottom_right")
    if past_key is not None and past_value is not None:
        key, value = ops.concat([past_key, key], 2), ops.concat([past_value, value], 2)
    if mask is not None:
        require(mask.dtype is BOOL or not mask.dtype.is_integer, "its mask holds integers")
        missing = key.dims[2] - mask.dims[-1]
        mask = ops.pad(
            mask,
            [(0, 0)] * (mask.rank - 1) + [(0, missing)],
            value=0 if mask.dtype is BOOL else -inf,
        )
    if causal and past_key is not None:
        newest = ops.unsqueeze(ops.arange(key.graph, query.dims[2], past_key.dims[2]), [1])
        mask, causal = (
            with_mask(mask, ops.binary(ops.arange(key.graph, key.dims[2]), newest, "le")),
            False,
        )
    y = ops.attention(query, key, value, mask, lengths, scale=scale, causal=causal)
    return [join_heads(y) if is_joined else y, key, value]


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
