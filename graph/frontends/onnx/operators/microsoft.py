"""The operators of `com.microsoft` that ONNX Runtime's optimizers and quantizers leave in files."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from primdnn.engine.errors import require
from primdnn.engine.tensor.data_type import F32, U8
from primdnn.graph import ops
from primdnn.graph.frontends.onnx.operators import activations, layers, norms, quantized, recurrent
from primdnn.graph.frontends.onnx.operators.quantized import codes, real
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.ir import Value

microsoft = partial(operator, domain="com.microsoft")
microsoft("QuantizeLinear")(quantized.quantize_linear)
microsoft("DequantizeLinear", any_constant=True)(quantized.dequantize_linear)


@microsoft("Gelu", "BiasGelu")
def gelu(x: Value, bias: Value | None = None) -> Value:
    return ops.eltwise(ops.add(x, bias) if bias else x, "gelu_erf")


@microsoft("FastGelu")
def fast_gelu(x: Value, bias: Value | None = None) -> Value:
    return ops.eltwise(ops.add(x, bias) if bias else x, "gelu_tanh")


@microsoft("QuickGelu")
def quick_gelu(x: Value, *, alpha: float = 1.702) -> Value:
    return ops.eltwise(x, "swish", alpha)


def _skip_norm(
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None,
    bias: Value | None,
    epsilon: float,
    *,
    rms: bool,
) -> list[Value]:
    total = ops.add(ops.add(x, bias) if bias else x, skip)
    mean = ops.reduction(ops.cast(total, F32), "mean", [-1])
    centred = ops.cast(total, F32) if rms else ops.sub(ops.cast(total, F32), mean)
    variance = ops.reduction(ops.eltwise(centred, "square"), "mean", [-1])
    y = ops.layer_norm(total, scale, shift, epsilon=epsilon, rms=rms)
    return [y, mean, ops.eltwise(ops.add(variance, epsilon), "rsqrt"), total]


@microsoft("SkipLayerNormalization")
def skip_layer_normalization(
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Value]:
    return _skip_norm(x, skip, scale, shift, bias, epsilon, rms=False)


@microsoft("SkipSimplifiedLayerNormalization")
def skip_rms_normalization(
    x: Value, skip: Value, scale: Value, bias: Value | None = None, *, epsilon: float = 1e-12
) -> list[Value]:
    return _skip_norm(x, skip, scale, None, bias, epsilon, rms=True)


@microsoft("FusedMatMul", "TransposeMatMul")
def fused_matmul(
    a: Value,
    b: Value,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Value:
    def arranged(x: Value, batch_follows: int, is_transposed: int) -> Value:
        x = ops.move_axis(x, 0, -2) if batch_follows else x
        return ops.swap_last(x) if is_transposed and x.rank > 1 else x

    y = ops.matmul(arranged(a, transBatchA, transA), arranged(b, transBatchB, transB))
    return y if alpha == 1 else ops.mul(y, alpha)


def _activated(x: Value, name: str, parameters: Sequence[float]) -> Value:
    known = {"Relu": "relu", "Tanh": "tanh", "Sigmoid": "logistic", "HardSwish": "hardswish"}
    known |= {"LeakyRelu": "relu", "Clip": "clip", "HardSigmoid": "hardsigmoid"}
    require(not name or name in known, f"its activation is {name}")
    return ops.eltwise(x, known[name], *parameters) if name else x


@microsoft("FusedConv")
def fused_conv(
    x: Value,
    w: Value,
    b: Value | None = None,
    addend: Value | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **window: Any,
) -> Value:
    y = layers.conv(x, w, b, **window)
    return _activated(ops.add(y, addend) if addend else y, activation, activation_params)


@microsoft("FusedGemm")
def fused_gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    **options: Any,
) -> Value:
    parameters = [each for each in (activation_alpha, activation_beta) if each is not None]
    return _activated(layers.gemm(a, b, c, **options), activation, parameters)


@microsoft("MatMulIntegerToFloat")
def matmul_integer_to_float(
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    return ops.cast(
        ops.matmul(real(a, a_scale, a_zero, -2), real(b, b_scale, b_zero, -1), bias), a_scale.dtype
    )


@microsoft("DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    a: Value, b: Value, b_scale: Value, b_zero: Value | None = None, bias: Value | None = None
) -> Value:
    a, a_scale, a_zero = quantized.dynamic_quantize_linear(a)
    return matmul_integer_to_float(a, b, a_scale, b_scale, a_zero, b_zero, bias)


@microsoft("DynamicQuantizeLSTM")
def dynamic_quantize_lstm(x: Value, w: Value, r: Value, *rest: Any, **options: Any) -> list[Value]:
    """The weights are dequantized once, and the layer runs in f32."""
    *optional, w_scale, w_zero, r_scale, r_zero = rest

    def weights(stored: Value, scale: Value, zero_point: Value) -> Value:
        scale, zero_point = (
            ops.reshape(each, (stored.dims[0], -1, 1)) for each in (scale, zero_point)
        )
        return ops.mul(ops.sub(ops.cast(ops.swap_last(stored), F32), zero_point), scale)

    return recurrent.lstm(
        x, weights(w, w_scale, w_zero), weights(r, r_scale, r_zero), *optional, **options
    )


@microsoft("QGemm")
def quantized_gemm(
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    c: Value | None = None,
    y_scale: Value | None = None,
    y_zero: Value | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    bias = c and ops.mul(ops.cast(c, F32), ops.mul(b_scale, a_scale))
    a, b = real(a, a_scale, a_zero), real(b, b_scale, b_zero, 0 if transB else 1)
    y = layers.gemm(a, b, bias, alpha=alpha, beta=alpha, transA=transA, transB=transB)
    return codes(y, y_scale, y_zero, U8) if y_scale else y


def _of_two(algorithm: str) -> Callable[..., Value]:
    def apply(a: Value, a_scale: Value, *rest: Any) -> Value:
        a_zero, b, b_scale, b_zero, y_scale, *optional = rest
        y = ops.binary(real(a, a_scale, a_zero), real(b, b_scale, b_zero), algorithm)
        return codes(y, y_scale, next(iter(optional), None), a.dtype)

    return apply


def _of_one(function: Callable[..., Value]) -> Callable[..., Value]:
    def apply(
        x: Value, x_scale: Value, *rest: Any, channels_last: int = 0, **options: Any
    ) -> Value:
        x_zero, y_scale, *optional = rest
        y = function(
            real(ops.move_axis(x, -1, 1) if channels_last else x, x_scale, x_zero), **options
        )
        y = codes(y, y_scale, next(iter(optional), None), x.dtype)
        return ops.move_axis(y, 1, -1) if channels_last else y

    return apply


microsoft("QLinearAdd")(_of_two("add"))
microsoft("QLinearMul")(_of_two("mul"))
microsoft("QLinearAveragePool")(_of_one(layers.average_pool))
microsoft("QLinearGlobalAveragePool")(_of_one(layers.global_average_pool))
microsoft("QLinearLeakyRelu")(_of_one(activations.leaky_relu))
microsoft("QLinearSigmoid")(_of_one(lambda x: ops.eltwise(x, "logistic")))


@microsoft("QLinearSoftmax")
def qlinear_softmax(x: Value, *rest: Value | None, axis: int = -1, **named: int) -> Value:
    """It has an attribute `opset`, which says whose Softmax it stands for."""
    softmax = norms.softmax if named["opset"] >= 13 else norms.of_flattened(norms.softmax)
    return _of_one(softmax)(x, *rest, axis=axis)


@microsoft("QLinearWhere")
def qlinear_where(condition: Value, *rest: Any) -> Value:
    return codes(ops.select(condition, real(*rest[:3]), real(*rest[3:6])), rest[6], rest[7], U8)


@microsoft("QLinearConcat")
def qlinear_concat(y_scale: Value, y_zero: Value, *triples: Value, axis: int) -> Value:
    parts = [real(*triples[i : i + 3]) for i in range(0, len(triples), 3)]  # type: ignore[arg-type]
    return codes(ops.concat(parts, axis), y_scale, y_zero, y_zero.dtype)
