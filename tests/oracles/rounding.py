"""How a real value is stored in each type."""

import numpy as np

import primdnn as dnn


def stored(x, dtype):
    """Integers saturate, round to nearest even, and take NaN as zero."""
    dtype = dnn.DataType(dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        x = np.asarray(x, np.float64)
        if dtype == "bool":
            return x != 0
        if not dtype.is_integer:
            return x.astype(np.float32).astype(dtype.numpy)
    limits = np.iinfo(dtype.numpy)
    x = np.rint(np.clip(np.nan_to_num(x), limits.min, limits.max))
    # The highest s64 is not a float64.
    return np.where(
        x == limits.max, limits.max, np.where(x == limits.max, 0, x).astype(dtype.numpy)
    )


def random_values(rng, shape, dtype):
    """The full range of an 8-bit type; otherwise small integers, whose sums are exact."""
    low, high = {"u8": (0, 256), "bool": (0, 2)}.get(dtype, (-128, 128))
    return rng.integers(low, high, shape).astype(dnn.DataType(dtype).numpy)
