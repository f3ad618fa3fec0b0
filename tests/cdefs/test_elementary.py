"""The error bounds of the vector functions, over the whole range of floats.

With PRIMDNN_EXHAUSTIVE=1, this tries every float and takes some minutes.
"""

import os
from functools import partial

import numpy as np
import pytest

import primdnn as dnn
from tests.oracles.eltwise import eltwise

EXHAUSTIVE = os.environ.get("PRIMDNN_EXHAUSTIVE") == "1"
CHUNK = 1 << 15


def floats():
    if EXHAUSTIVE:
        for first in range(0, 1 << 32, CHUNK):
            yield (np.arange(CHUNK, dtype=np.uint32) + np.uint32(first)).view(np.float32)
        return
    rng = np.random.default_rng(0)
    every_exponent = np.arange(CHUNK, dtype=np.uint32) << 17
    yield every_exponent.view(np.float32)
    yield (every_exponent + rng.integers(1 << 17, size=CHUNK, dtype=np.uint32)).view(np.float32)
    for reach in (2, 14, 110):
        yield np.float32(rng.uniform(-reach, reach, CHUNK))


def ulps(count):
    def allowed(x, y):
        power = (y.view(np.uint64) & np.uint64(0x7FF << 52)).view(np.float64)
        return count * np.maximum(power * 2.0**-23, 2.0**-149)

    return allowed


BOUNDS = {
    "exp": ulps(2),
    "log": ulps(2),
    "tanh": ulps(7),
    "elu": ulps(3),
    "erf": ulps(8),
    **dict.fromkeys(("expm1", "log1p", "sin", "cos"), ulps(3)),
    "rsqrt": ulps(2),
    # These three show the bounds of normal_tail, exp_quick and log1p, with a rounding or two more.
    "gelu_erf": lambda x, y: np.minimum(3e-7 * np.abs(x), 0.03 * np.abs(y)) + 1e-36,
    "logistic": lambda x, y: (4 + np.abs(x).clip(max=100)) * 1e-7 * y + 1e-38,
    "soft_relu": lambda x, y: (5 + (-x).clip(0, 100)) * 1e-7 * y + 1e-38,
}


def runner(isa, algorithm, impl=None):
    engine = dnn.Engine(isa=isa, threads=1)
    desc = dnn.EltwiseDesc(algorithm=algorithm, src=dnn.MemoryDesc((CHUNK,)))
    primitive = dnn.Primitive(dnn.PrimitiveDesc(engine, desc, impl=impl))
    stream, y = dnn.Stream(engine), np.empty(CHUNK, np.float32)

    def run(x):
        primitive.execute(stream, src=x, dst=y)
        return y

    return run


@pytest.mark.parametrize("algorithm", BOUNDS)
def test_error_bound(algorithm):
    runners = {isa: runner(isa, algorithm) for isa in dnn.Engine.isas()}
    exact = partial(eltwise, algorithm)
    if algorithm.endswith("erf") and EXHAUSTIVE:
        # Python's erfc would take too long, so this takes the C library's, through the reference.
        exact = runner("generic", algorithm, "ref")
    for x in floats():
        with np.errstate(all="ignore"):
            wanted = exact(x).astype(np.float64)
            rounded = wanted.astype(np.float32)
            for isa, run in runners.items():
                got = run(x)
                differs = np.flatnonzero((got != rounded) & ~(np.isnan(got) & np.isnan(rounded)))
                at, y = x[differs].astype(np.float64), wanted[differs]
                share = np.abs(got[differs] - y) / BOUNDS[algorithm](at, y)
                assert (share <= 1).all(), (
                    f"{isa}: {share.max()} of the bound at {at[share.argmax()]}"
                )
