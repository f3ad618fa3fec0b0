"""The chains of operators that the rewrites look for, as exporters spell them.

Each takes a builder and an f32 tensor of shape (batch, 4, rows, 6), and gives one of the same
shape. `miss` is 0 for the chain itself, and from 1 to `MISSES` for one that only looks like it.
"""

from math import pi, sqrt

import numpy as np

MISSES = 3
CHANNELS, WIDTH = 4, 6
LOWEST = float(np.finfo(np.float32).min)


def neutral(g, x, miss):
    return [
        lambda: g.Add(g.Mul(x, 1.0), 0.0),
        lambda: g.Sub(0.0, x),
        lambda: g.Mul(x, [1.0] * 5 + [2.0]),
        lambda: g.Mul(x, 1.01),
    ][miss]()


def power(g, x, miss):
    positive = g.Add(g.Abs(x), 0.5)
    return [
        lambda: g.Pow(positive, 1.5),
        lambda: g.Pow(0.75, positive),
        lambda: g.Div(2.0, positive),
        lambda: g.Pow(positive, [2.0] * 5 + [1.0]),
    ][miss]()


def inverse_root(g, x, miss):
    positive = g.Add(g.Abs(x), 0.5)
    root = g.Sqrt(positive) if miss < 2 else g.Pow(positive, 0.25 * miss)
    return g.Div(2.0 if miss == 1 else 1.0, root)


def gelu(g, x, miss):
    inner = g.Div(g.Neg(x) if miss == 3 else x, 1.5 if miss == 1 else sqrt(2))
    return g.Mul(g.Mul(x, g.Add(g.Erf(inner), 1.0)), 0.6 if miss == 2 else 0.5)


def gelu_tanh(g, x, miss):
    cubic = g.Add(x, g.Mul(g.Pow(x, 2.0 if miss == 1 else 3.0), 0.05 if miss == 2 else 0.044715))
    return g.Mul(
        g.Mul(x, 0.5), g.Add(g.Tanh(g.Mul(cubic, sqrt(2 / pi))), 2.0 if miss == 3 else 1.0)
    )


def swish(g, x, miss):
    inner = [lambda: g.Mul(x, 1.702), lambda: g.Add(x, 1.0), lambda: g.Abs(x), lambda: x][miss]()
    return g.Mul(x, g.Tanh(inner) if miss == 3 else g.Sigmoid(inner))


def hardswish(g, x, miss):
    gate = g.Clip(g.Add(x, 2.0 if miss == 1 else 3.0), 0.0, 4.0 if miss == 2 else 6.0)
    return g.Div(g.Mul(x, gate), 5.0 if miss == 3 else 6.0)


def layer_norm(g, x, miss):
    centred = g.Sub(x, g.ReduceMean(x, [1 if miss == 1 else -1]))
    variance = g.ReduceMean(g.Pow(centred, 4.0 if miss == 2 else 2.0), [1 if miss == 3 else -1])
    y = g.Div(centred, g.Sqrt(g.Add(variance, 0.01)))
    return g.Add(g.Mul(y, g.normal(WIDTH)), g.normal(WIDTH))


def norm_and_vectors(g, x, miss):
    y = g.LayerNormalization(x, g.normal(WIDTH), epsilon=0.01)
    y = g.Sub(g.normal(WIDTH), y) if miss == 1 else y
    y = g.Mul(y, g.normal(WIDTH)) if miss == 2 else y
    return g.Add(y, g.normal(CHANNELS, 1, 1) if miss == 3 else g.normal(WIDTH))


def group_norm(g, x, miss):
    grouped = g.Reshape(x, [1, 2, -1] if miss == 1 else [0, 2, -1])
    scale, shift = [1.0, 2.0 if miss == 2 else 1.0], [0.0, 0.0]
    y = g.Reshape(g.InstanceNormalization(grouped, scale, shift, epsilon=0.01), g.Shape(x))
    y = g.Mul(y, g.normal(WIDTH) if miss == 3 else g.normal(CHANNELS, 1, 1))
    return g.Add(y, g.normal(CHANNELS, 1, 1))


def padded_conv(g, x, miss):
    mode = "edge" if miss == 1 else "constant"
    padded = g.Pad(x, [0, int(miss == 3), 1, 0, 0, 0, 0, 1], 1.0 if miss == 2 else 0.0, mode=mode)
    return g.Conv(padded, g.normal(CHANNELS, CHANNELS + (miss == 3), 3, 3) / 6, pads=[0, 1, 1, 0])


def conv_and_norm(g, x, miss):
    y = g.Conv(x, g.normal(CHANNELS, 2, 1, 1), g.normal(CHANNELS), group=2)
    y = [
        lambda: y,
        lambda: g.Add(y, x),
        lambda: g.Mul(y, g.normal(WIDTH)),
        lambda: g.Sub(g.normal(CHANNELS, 1, 1), y),
    ][miss]()
    return g.BatchNormalization(y, *g.normal(3, CHANNELS), 1 + g.normal(CHANNELS) ** 2)


def deconv_and_scale(g, x, miss):
    weights = g.constant(g.normal(CHANNELS, CHANNELS, 1, 1) / 2)
    y = g.ConvTranspose(x, weights)
    y = g.Mul(
        g.Relu(y) if miss == 1 else y, g.normal(WIDTH) if miss == 2 else g.normal(CHANNELS, 1, 1)
    )
    return g.Add(y, g.Conv(x, weights)) if miss == 3 else y


def linear(g, x, miss):
    rows = g.Reshape(g.Transpose(x, perm=[0, 2, 1, 3]) if miss == 1 else x, [-1, WIDTH])
    options = {"alpha": 0.5, "transB": 1} if miss == 2 else {}
    y = g.Gemm(rows, g.normal(WIDTH, WIDTH) / 2, rows if miss == 3 else g.normal(WIDTH), **options)
    return g.Tanh(g.Reshape(y, g.Shape(x)))


def residual(g, x, miss):
    y = g.MatMul(x, g.normal(WIDTH, WIDTH) / 2)
    y = [lambda: g.Add(y, x), lambda: g.Sub(x, y), lambda: g.Add(y, y), lambda: g.Max(x, y)][miss]()
    return g.Clip(g.Relu(y), -1.0, 2.0)


def activation_after_views(g, x, miss):
    y = g.Conv(x, g.normal(CHANNELS, 1, 1, 3), group=CHANNELS, pads=[0, 1, 0, 1])
    turned = g.Transpose(g.Reshape(y, [0, 0, -1]), perm=[0, 2, 1])
    turned = g.Slice(turned, [-1], [-99], [2], [-1]) if miss == 1 else turned
    back = g.Reshape(g.Transpose(g.Elu(turned), perm=[0, 2, 1]), g.Shape(x))
    return [lambda: back, lambda: back, lambda: g.Add(back, y), lambda: g.Mul(x, back)][miss]()


def _attended(g, scores, value, miss):
    softmax = g.LogSoftmax if miss == 2 else g.Softmax
    return g.MatMul(softmax(scores, axis=-2 if miss == 1 else -1), value)


def _key_bias(g, x):
    """(batch, 1, 1, rows)."""
    return g.Transpose(g.ReduceMean(x, [1, 3]), perm=[0, 1, 3, 2])


def attention(g, x, miss):
    scores = g.MatMul(g.Mul(x, 0.5), g.Transpose(g.Tanh(x), perm=[0, 1, 3, 2]))
    scores = g.Add(g.Add(g.Div(scores, 2.0), _key_bias(g, x)), g.normal(CHANNELS, 1, 1))
    return _attended(g, g.Mul(scores, 0.5) if miss == 3 else scores, x, miss)


def causal_attention(g, x, miss):
    scores = g.Add(g.MatMul(x, g.Transpose(g.Tanh(x), perm=[0, 1, 3, 2])), _key_bias(g, x))
    seen = g.Trilu(g.Expand(np.True_, g.Shape(scores, start=2)), -1, upper=0)
    scores = g.Clip(scores, -1.0, 1.0) if miss == 3 else scores
    return _attended(g, g.Where(seen, scores, -2.0 if miss == 2 else LOWEST), x, miss)


def attention_of_joined_heads(g, x, miss):
    rows = g.Shape(x, start=2, end=3)
    joined = g.Reshape(x, g.Concat([-1], rows, [WIDTH], axis=0))
    scores = g.MatMul(joined, g.Transpose(g.Tanh(joined), perm=[0, 2, 1]))
    apart = g.Reshape(scores, g.Concat(g.Shape(x, end=3), rows, axis=0))
    apart = g.Transpose(apart, perm=[0, 1, 3, 2]) if miss == 3 else apart
    scores = g.Reshape(g.Add(apart, _key_bias(g, x)), g.Shape(scores))
    return g.Reshape(_attended(g, scores, joined, miss), g.Shape(x))


# Each chain, and the rewrites that must apply to it.
PATTERNS = {
    neutral: ["neutral operand removed"],
    power: ["power as activation"],
    inverse_root: ["reciprocal of root"],
    gelu: ["activation recognised"],
    gelu_tanh: ["activation recognised"],
    swish: ["activation recognised"],
    hardswish: ["activation recognised"],
    layer_norm: ["rms norm recognised", "mean into norm", "vector into norm"],
    norm_and_vectors: ["vector into norm"],
    group_norm: ["group norm recognised", "vector into group norm"],
    padded_conv: ["pad into convolution"],
    conv_and_norm: ["scale or shift into layer", "constants folded"],
    deconv_and_scale: ["scale or shift into layer"],
    linear: ["rows left unflattened", "activation fused"],
    residual: ["arithmetic fused", "activation fused"],
    activation_after_views: ["activation fused across views"],
    attention: ["attention recognised"],
    causal_attention: ["attention recognised"],
    attention_of_joined_heads: ["attention recognised", "reshapes merged"],
}
