import numpy as np
import pytest

import primdnn as dnn
from tests.harness import check, md
from tests.oracles.rounding import stored

REDUCTIONS = {"sum": np.sum, "mean": np.mean, "max": np.max, "min": np.min, "mul": np.prod}


def reduced(algorithm, x, axes):
    return REDUCTIONS[algorithm](np.asarray(x, np.float64), axes, keepdims=True)


@pytest.mark.parametrize("algorithm", REDUCTIONS)
@pytest.mark.parametrize(
    ("dims", "axes", "layout"),
    [
        *(((3, n), -1, "ab") for n in (1, 7, 16, 67)),
        *(((n, 19), 0, "ab") for n in (3, 4, 131)),
        *(((2, 9, 3, 5), axes, "nhwc") for axes in ((2, 3), (0, 1), (1, 2), (0, 1, 2, 3), ())),
        ((2, 3, 4, 5, 6), (0, 2, 4), "any"),
        ((2, 9, 3, 5), 1, "nChw8c"),
        ((5, 530), 0, "ab"),
        ((), (), None),
    ],
)
def test_axes_and_layouts(engine, rng, algorithm, dims, axes, layout):
    x = np.asarray(rng.normal(1, 0.1, dims), np.float32)
    desc = dnn.ReductionDesc(algorithm=algorithm, src=md(x, layout), axes=axes)
    check(engine, desc, expected=reduced(algorithm, x, axes), tolerance=2e-6, src=x)


@pytest.mark.parametrize("dims", [(200_001, 1), (70_001, 2)])
def test_long_sums_stay_accurate(engine, dims):
    x = np.full(dims, 0.1, np.float32)
    desc = dnn.ReductionDesc(algorithm="sum", src=md(x), axes=0)
    check(engine, desc, expected=reduced("sum", x, 0), tolerance=5e-6, src=x)


@pytest.mark.parametrize("algorithm", REDUCTIONS)
@pytest.mark.parametrize("layout", ["ab", "ba"])
def test_nan_anywhere_comes_through(engine, algorithm, layout):
    x = np.float32([*np.where(np.eye(71), np.nan, 1), [-np.inf] * 71, [np.inf] * 71])
    desc = dnn.ReductionDesc(algorithm=algorithm, src=md(x, layout), axes=1)
    check(engine, desc, expected=reduced(algorithm, x, 1), src=x)


@pytest.mark.parametrize("p", [1, 2, 3, 1.5])
@pytest.mark.parametrize("dtype", ["f32", "s8"])
def test_norms(engine, rng, p, dtype):
    x = stored(rng.normal(0, 3, (4, 5, 21)), dtype)
    total = reduced("sum", np.abs(np.float64(x)) ** p, (0, 2))
    epsilon = float(np.median(total))
    for name, power in (("max", np.maximum(total, epsilon)), ("sum", total + epsilon)):
        for algorithm, expected in ((f"power_p_{name}", power), (name, power ** (1 / p))):
            fields = {
                "axes": (0, 2),
                "p": p,
                "epsilon": epsilon,
                "dst": dnn.MemoryDesc(total.shape),
            }
            desc = dnn.ReductionDesc(algorithm=f"norm_lp_{algorithm}", src=md(x), **fields)
            check(engine, desc, expected=expected, tolerance=2e-6, src=x)


@pytest.mark.parametrize("algorithm", ["sum", "mean", "max", "min"])
@pytest.mark.parametrize(
    ("dtype", "dims", "low"),
    [("s32", (130, 5), 2**24), ("u8", (1, 90_001), 250), ("s8", (9, 14), -6)],
)
def test_integers_are_exact(engine, rng, algorithm, dtype, dims, low):
    x = stored(rng.integers(low, low + 6, dims), dtype)
    for axis in (0, 1) if len(x) > 1 else (1,):
        expected = stored(reduced(algorithm, x, axis), "s32")
        desc = dnn.ReductionDesc(algorithm=algorithm, src=md(x), axes=axis, dst=md(expected))
        check(engine, desc, expected=expected, src=x)


def test_integer_products(engine):
    x = np.int32([[4097, 4097, *[1] * 38], [2**30] * 40, [*[2**30] * 39, 0]])
    desc = dnn.ReductionDesc(algorithm="mul", src=md(x), axes=1)
    check(engine, desc, expected=[[4097**2], [2**31 - 1], [0]], src=x)


@pytest.mark.parametrize(
    ("algorithm", "value"),
    [("sum", 0), ("mean", 0), ("mul", 1), ("max", -np.inf), ("min", np.inf), ("norm_lp_sum", 0)],
)
def test_reducing_nothing(engine, algorithm, value):
    x = np.zeros((3, 0, 2), np.float32)
    desc = dnn.ReductionDesc(algorithm=algorithm, src=md(x), axes=1)
    check(engine, desc, expected=np.full((3, 1, 2), value), src=x)


def test_post_ops(engine):
    x = np.arange(12, dtype=np.float16).reshape(3, 4)
    attr = dnn.Attr(post_ops=[dnn.PostOp.eltwise("square"), dnn.PostOp.sum()])
    desc = dnn.ReductionDesc(algorithm="mean", src=md(x), axes=0)
    check(engine, desc, attr, expected=[[17, 27, 39, 53]], src=x, dst=[1, 2, 3, 4])


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"axes": (0, -2)}, "repeated"), ({"axes": 2}, "axes"), ({"p": 0.5}, "p is")],
)
def test_refusals(fields, words):
    usual = {"algorithm": "norm_lp_sum", "src": dnn.MemoryDesc((2, 3)), "axes": 0}
    pd = dnn.PrimitiveDesc(dnn.Engine(), dnn.ReductionDesc(**usual | fields))
    assert pd.init() == "invalid_arguments"
    assert words in pd.explain()
