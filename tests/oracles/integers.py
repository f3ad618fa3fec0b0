"""Integer arithmetic on Python's unbounded integers."""

import math
import operator
from fractions import Fraction

import numpy as np

import primdnn as dnn

HUGE = 10**30


def _power(x, y, wrap):
    if y < 0:
        return x ** (y % 2) if abs(x) == 1 else HUGE * (x == 0 and not wrap)
    return pow(x, y, 2**64) if wrap else x ** min(y, 100 + y % 2)


def binary(algorithm, x, y, wrap=False):
    """One result, before it is stored."""
    if algorithm == "pow":
        return _power(x, y, wrap)
    if algorithm == "prelu":
        return x * y if x < 0 else x
    if algorithm in ("and", "or", "xor"):
        return int(getattr(operator, f"__{algorithm}__")(x != 0, y != 0))
    if algorithm in ("max", "min"):
        return {"max": max, "min": min}[algorithm](x, y)
    if algorithm not in ("div", "div_trunc", "div_floor", "mod", "fmod"):
        return int(getattr(operator, algorithm)(x, y))
    if y == 0:
        return x * HUGE if algorithm == "div" and not wrap else 0
    rounding = {"div": round, "div_floor": math.floor, "mod": math.floor}.get(algorithm, math.trunc)
    quotient = rounding(Fraction(x, y))
    return x - y * quotient if algorithm.endswith("mod") else quotient


def fitted(values, dtype, wrap=False):
    """Python integers in this type: saturated, or wrapped."""
    values, dtype = np.asarray(values, object), dnn.DataType(dtype).numpy
    if dtype.kind == "b":
        return values != 0
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    fit = (
        (lambda v: (v - low) % (high - low + 1) + low) if wrap else lambda v: max(low, min(v, high))
    )
    return np.array([fit(int(v)) for v in values.flat], dtype).reshape(values.shape)


def extremes(dtype):
    """The values of a type at which arithmetic goes wrong."""
    sizes = [0, 1, 2, 3, 7, 127, 128, 255, 46341, 2**24 + 1, 2**31 - 1, 2**31, 2**32, 3037000500]
    sizes += [2**53 + 1, 2**60 + 6, 2**63 - 1, 2**63]
    return np.unique(fitted([sign * size for size in sizes for sign in (1, -1)], dtype))
