"""Convolutions, matrix products and attention, and their gradients."""

from collections.abc import Sequence
from typing import Any

from primdnn.engine.errors import require
from primdnn.graph import ops
from primdnn.graph.frontends.torch.registry import Call, aten, operator
from primdnn.graph.frontends.torch.respelling import attention_gradients
from primdnn.graph.ir import Value

Ints = Sequence[int]


def per_axis(numbers: int | Ints, count: int) -> tuple[int, ...]:
    """PyTorch lets one number stand for every spatial axis."""
    listed = (numbers,) if isinstance(numbers, int) else tuple(numbers)
    require(all(isinstance(number, int) for number in listed), "its window depends on a size")
    return listed * count if len(listed) == 1 else listed


@operator(aten.convolution.default)
def convolution(
    call: Call,
    x: Value,
    w: Value,
    bias: Value | None,
    strides: Ints,
    padding: Ints,
    dilation: Ints,
    is_transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Value:
    ops.require_float(x)
    fields = {"strides": strides, "padding": padding, "dilation": dilation}
    fields |= {"output_padding": output_padding} if is_transposed else {}
    window: Any = {name: per_axis(numbers, x.rank - 2) for name, numbers in fields.items()}
    layer = ops.deconvolution if is_transposed else ops.convolution
    return layer(x, w, bias, groups=per_axis(groups, 1)[0], algorithm=call.algorithm, **window)


@operator(aten.convolution_backward.default)
def convolution_backward(
    call: Call, grad: Value, x: Value, w: Value, bias_dims: Any, *fields: Any
) -> list[Value | None]:
    bias = call.filled(0, grad.dims[1:2], w.dtype)
    forward = convolution(call, x, w, bias, *fields[:-1])
    results: list[Value | None] = [None] * 3
    if call.uses(1):
        wanted = ["weights", "bias"][: 1 + call.uses(2)]
        results[1 : 1 + len(wanted)] = ops.gradients(forward, grad, wanted, ["src"])
    elif call.uses(2):
        axes = [0, *range(2, grad.rank)]
        results[2] = ops.squeeze(ops.reduction(grad, "sum", axes), axes)
    if call.uses(0):
        (results[0],) = ops.gradients(forward, grad, reads=["weights"])
    return results


@operator(aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default)
def matmul(call: Call, x: Value, w: Value) -> Value:
    ops.require_float(x)
    return ops.matmul(x, w)


@operator(aten.addmm.default, aten.baddbmm.default)
def add_matmul(
    call: Call, bias: Value, x: Value, w: Value, *, beta: Any = 1, alpha: Any = 1
) -> Value:
    ops.require_float(x)
    if beta == alpha == 1:
        return ops.matmul(x, w, bias)
    product = ops.mul(ops.matmul(x, w), alpha)
    # With a beta of 0, not even a NaN in the bias counts.
    return product if beta == 0 else ops.add(product, ops.mul(bias, beta))


@operator(aten._scaled_dot_product_flash_attention_for_cpu.default)  # noqa: SLF001
def attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> list[Value | None]:
    require(dropout == 0, "it has dropout")
    return [ops.attention(query, key, value, attn_mask, causal=is_causal, scale=scale), None]


@operator(attention_gradients)
def attention_backward(
    call: Call,
    grad: Value,
    query: Value,
    key: Value,
    value: Value,
    dropout: float,
    is_causal: bool,
    **options: Any,
) -> list[Value]:
    forward, _ = attention(call, query, key, value, dropout, is_causal, **options)
    assert forward is not None
    factors = ["query", "key", "value"]
    return ops.gradients(forward, grad, factors, [*factors, "mask"])
