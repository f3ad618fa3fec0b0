"""How a real value is stored in each type."""

import numpy as np

import primdnn as dnn


def stored(x, dtype):
    """Integers saturate, round to nearest even, and take NaN as zero."""
    dtype = dnn.DataType(dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        x = np.asarray(x, np.float64)
        if not dtype.is_integer:
            return x.astype(np.float32).astype(dtype.numpy)
    limits = np.iinfo(dtype.numpy)
    return np.rint(np.clip(np.nan_to_num(x), limits.min, limits.max)).astype(dtype.numpy)


def random_values(rng, shape, dtype):
    """The full range of an 8-bit type; otherwise small integers, whose sums are exact."""
    low, high = (0, 256) if dtype == "u8" else (-128, 128)
    return rng.integers(low, high, shape).astype(dnn.DataType(dtype).numpy)
