"""Functions of one tensor's elements, softmax, and their gradients."""

from collections.abc import Callable
from typing import Any

from primdnn.engine.errors import require
from primdnn.engine.tensor.data_type import BOOL
from primdnn.graph import ops
from primdnn.graph.frontends.torch.registry import Call, aten, operator
from primdnn.graph.ir import Value

_RENAMED = {"sigmoid": "logistic", "silu": "swish"}
_SAME_NAMED = (
    *("relu", "tanh", "hardswish", "hardsigmoid", "mish", "exp", "log", "sqrt", "rsqrt", "abs"),
    *("neg", "reciprocal", "erf", "log1p", "expm1", "sin", "cos", "floor", "ceil", "round"),
)


def _plain(algorithm: str) -> Callable[..., Value]:
    def apply(call: Call, x: Value) -> Value:
        require(x.dtype is not BOOL, "it is arithmetic on bool")
        return ops.eltwise(x, algorithm)

    return apply


for _name in (*_SAME_NAMED, *_RENAMED):
    operator(getattr(aten, _name).default, promotes=True)(_plain(_RENAMED.get(_name, _name)))


@operator(aten.gelu.default)
def gelu(call: Call, x: Value, *, approximate: str = "none") -> Value:
    return ops.eltwise(x, "gelu_tanh" if approximate == "tanh" else "gelu_erf")


@operator(aten.hardtanh.default)
def hardtanh(call: Call, x: Value, lowest: float = -1.0, highest: float = 1.0) -> Value:
    return ops.eltwise(x, "clip_v2", lowest, highest)


@operator(aten.leaky_relu.default)
def leaky_relu(call: Call, x: Value, slope: float = 0.01) -> Value:
    ops.require_float(x)
    return ops.eltwise(x, "relu", slope)


@operator(aten.elu.default)
def elu(call: Call, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    require(scale == input_scale == 1, "it is scaled")
    return ops.eltwise(x, "elu", alpha)


@operator(aten.softplus.default)
def softplus(call: Call, x: Value, beta: float = 1, threshold: float = 20) -> Value:
    """From 20 on, the function is x to the last bit."""
    require(isinstance(threshold, int | float) and threshold >= 20, "its threshold is under 20")
    return ops.eltwise(x, "soft_relu", beta)


@operator(aten._prelu_kernel.default)  # noqa: SLF001
def prelu(call: Call, x: Value, slopes: Value) -> Value:
    return ops.binary(x, slopes, "prelu")


@operator(aten.glu.default)
def glu(call: Call, x: Value, dim: int = -1) -> Value:
    kept, gate = ops.split(x, dim, [x.dims[dim] // 2] * 2)
    return ops.in_f32(lambda a, b: ops.mul(ops.eltwise(b, "logistic"), a))(kept, gate)


@operator(aten._softmax.default, aten._safe_softmax.default, promotes=True)  # noqa: SLF001
def softmax(call: Call, x: Value, dim: int, widening: Any = None) -> Value:
    return ops.softmax(x, dim)


@operator(aten._log_softmax.default, promotes=True)  # noqa: SLF001
def log_softmax(call: Call, x: Value, dim: int, half_to_float: bool) -> Value:
    return ops.softmax(x, dim, log=True)


def _slope_at_source(forward: Callable[..., Value]) -> Callable[..., Value]:
    def backward(call: Call, grad: Value, x: Value, *parameters: Any, **named: Any) -> Value:
        return ops.gradients(forward(call, x, *parameters, **named), grad, reads=["src"])[0]

    return backward


def _slope_at_result(algorithm: str) -> Callable[..., Value]:
    def backward(call: Call, grad: Value, y: Value) -> Value:
        forward = ops.eltwise(y, algorithm)
        return ops.gradients(forward, grad, saved={"forward_dst": y}, use_dst=True)[0]

    return backward


def _thresholded(call: Call, x: Value, threshold: float) -> Value:
    require(threshold == 0, "its threshold is not 0")
    return ops.eltwise(x, "relu")


def _leaky(call: Call, x: Value, slope: float, is_result: bool) -> Value:
    """A result has the sign of its source, since PyTorch then refuses a negative slope."""
    return leaky_relu(call, x, slope)


_FORWARD_OF: dict[str, Callable[..., Value]] = {
    "threshold": _thresholded,
    "leaky_relu": _leaky,
    "gelu": gelu,
    "hardtanh": hardtanh,
    "softplus": softplus,
    **{n: _plain(_RENAMED.get(n, n)) for n in ("silu", "mish", "hardswish", "hardsigmoid")},
}
for _name, _forward in _FORWARD_OF.items():
    operator(getattr(aten, f"{_name}_backward").default, promotes=True)(_slope_at_source(_forward))
operator(aten.tanh_backward.default, promotes=True)(_slope_at_result("tanh"))
operator(aten.sigmoid_backward.default, promotes=True)(_slope_at_result("logistic"))


@operator(aten._softmax_backward_data.default)  # noqa: SLF001
def softmax_backward(call: Call, grad: Value, y: Value, dim: int, dtype: Any) -> Value:
    return ops.gradients(ops.softmax(y, dim), grad, saved={"forward_dst": y})[0]


@operator(aten._log_softmax_backward_data.default)  # noqa: SLF001
def log_softmax_backward(call: Call, grad: Value, y: Value, dim: int, dtype: Any) -> Value:
    return ops.gradients(ops.softmax(y, dim, log=True), grad, saved={"forward_dst": y})[0]
