"""oneDNN's activations in float64."""

import math

import numpy as np

erfc = np.vectorize(math.erfc, otypes=[np.float64])


def _logistic(x):
    return np.exp(-np.logaddexp(0, -x))


def _gated(x, gate):
    return np.where(gate == 0, 0, x * gate)


def _gelu_tanh(x):
    return _gated(x, _logistic(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


_FUNCTIONS = {
    "relu": lambda x, a=0: np.where(x < 0, _gated(x, a), x),
    "clip": np.clip,
    "clip_v2": np.clip,
    "linear": lambda x, a, b: a * x + b,
    "pow": lambda x, a, b: a * np.power(x, np.full_like(x, b)),
    "elu": lambda x, a=1: np.where(x < 0, a * np.expm1(x), x),
    "swish": lambda x, a=1: _gated(x, _logistic(a * x)),
    "soft_relu": lambda x, a=1: np.logaddexp(0, a * x) / a,
    "hardsigmoid": lambda x, a=1 / 6, b=0.5: np.clip(a * x + b, 0, 1),
    "hardswish": lambda x, a=1 / 6, b=0.5: _gated(x, np.clip(a * x + b, 0, 1)),
    "abs": np.abs,
    "square": np.square,
    "sqrt": np.sqrt,
    "round": np.rint,
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "logistic": _logistic,
    "neg": np.negative,
    "reciprocal": np.reciprocal,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "log1p": np.log1p,
    "expm1": np.expm1,
    "sin": np.sin,
    "cos": np.cos,
    "floor": np.floor,
    "ceil": np.ceil,
    "sign": np.sign,
    "not": lambda x: np.float64(x == 0),
    "mish": lambda x: _gated(x, np.tanh(np.logaddexp(0, x))),
    "gelu_tanh": _gelu_tanh,
    "gelu_erf": lambda x: _gated(x, erfc(-x / math.sqrt(2)) / 2),
}


def eltwise(algorithm, x, *parameters):
    with np.errstate(all="ignore"):
        given = [value for value in parameters if value is not None]
        return _FUNCTIONS[algorithm](np.asarray(x, np.float64), *given)


def slope(algorithm, x, *parameters):
    """By central differences, so it shares no formula with the library."""
    x, step = np.asarray(x, np.float64), 1e-7
    above, below = (eltwise(algorithm, x + side, *parameters) for side in (step, -step))
    return (above - below) / (2 * step)
