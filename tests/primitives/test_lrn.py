import numpy as np
import pytest

import primdnn as dnn
from tests.harness import check, md, run_all
from tests.oracles.lrn import lrn


def check_lrn(engine, rng, x, layout=None, tolerance=2e-6, **fields):
    desc = dnn.LrnDesc(src=md(x, layout), **fields)
    check(engine, desc, src=x, expected=lrn(x, **fields), tolerance=tolerance)
    gradient = rng.normal(size=x.shape).astype(x.dtype)
    desc = dnn.LrnDesc(prop_kind="backward_data", src=md(x, layout), **fields)
    expected = {"diff_src": lrn(x, **fields, diff_dst=gradient)}
    check(engine, desc, src=x, diff_dst=gradient, expected=expected, tolerance=tolerance)


@pytest.mark.parametrize("algorithm", ["across_channels", "within_channel"])
@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw8c"])
@pytest.mark.parametrize(
    ("shape", "size"), [((2, 9, 5, 13), 5), ((1, 83, 3, 2), 4), ((3, 3, 1, 2), 9)]
)
def test_windows(engine, rng, algorithm, layout, shape, size):
    x = np.float32(rng.normal(0, 3, shape))
    check_lrn(engine, rng, x, layout, algorithm=algorithm, size=size, alpha=0.7)


@pytest.mark.parametrize("shape", [(5, 700), (2, 1, 9), (1, 2, 3, 4, 5), (0, 3, 4)])
@pytest.mark.parametrize("fields", [{"beta": 0.5, "k": 2}, {"beta": -1.3, "alpha": 1}, {"k": 0}])
def test_ranks_and_parameters(engine, rng, shape, fields):
    check_lrn(engine, rng, np.float32(rng.normal(0, 3, shape)), size=3, tolerance=2e-5, **fields)


def test_bf16(engine, rng):
    x = rng.normal(0, 30, (2, 7, 9)).astype(dnn.DataType.BF16.numpy)
    check_lrn(engine, rng, x, tolerance=2**-8, size=5)


@pytest.mark.parametrize("algorithm", ["across_channels", "within_channel"])
@pytest.mark.parametrize(("magnitude", "k"), [(1e21, 1), (1e12, 1), (1e-25, 0)])
def test_squares_that_leave_the_range_of_f32(engine, rng, algorithm, magnitude, k):
    x = np.float32(rng.normal(0, magnitude, (1, 6, 4, 5)))
    check_lrn(engine, rng, x, algorithm=algorithm, size=3, k=k, alpha=1e4)


def test_the_usual_power_is_accurate_at_every_size(engine):
    x = np.float32(np.geomspace(1e-6, 1e6, 5000)).reshape(-1, 1)
    for outputs in run_all(engine, dnn.LrnDesc(src=md(x), size=1, alpha=1, k=0), src=x).values():
        np.testing.assert_allclose(outputs["dst"], np.float64(x) ** -0.5, rtol=6e-7)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_nan_stays_within_its_windows(engine, rng, layout):
    x = np.float32(rng.normal(size=(2, 12, 3, 3)))
    x[0, -1, 2, 2] = x[1, 0, 1, 1] = np.nan
    check_lrn(engine, rng, x, layout, size=3)


@pytest.mark.parametrize(
    ("shape", "fields", "words"),
    [
        ((4,), {"size": 3}, "src"),
        ((2, 4), {"size": 0}, "size is 0"),
        ((2, 4), {"size": 3, "beta": np.inf}, "beta is inf"),
        ((2, 4), {"size": 3, "algorithm": "within_channel"}, "spatial"),
    ],
)
def test_refusals(shape, fields, words):
    with pytest.raises(dnn.InvalidArgumentsError, match=words):
        dnn.functional.lrn(np.ones(shape, np.float32), **fields)
