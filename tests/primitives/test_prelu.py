import pickle

import numpy as np
import pytest

import primdnn as dnn
from primdnn import functional as F
from tests.harness import check, md
from tests.oracles.prelu import prelu, prelu_gradients


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw8c"])
@pytest.mark.parametrize(
    ("shape", "slopes"),
    [
        *(
            ((2, 19, 3, 5), slopes)
            for slopes in [(19, 1, 1), (), (5,), (2, 1, 3, 1), (2, 19, 3, 5)]
        ),
        ((1, 3, 17, 19), (3, 1, 1)),
        ((0, 3, 2, 2), (3, 1, 1)),
    ],
)
def test_both_directions(engine, rng, layout, shape, slopes):
    x, diff = np.float32(rng.integers(-4, 5, (2, *shape)))
    arrays = {"src": x, "weights": np.array(rng.integers(-8, 9, slopes) / 4, np.float32)}
    fields = {"src": md(x, layout), "weights": md(arrays["weights"])}
    check(engine, dnn.PreluDesc(**fields), expected=prelu(**arrays), **arrays)
    gradients = prelu_gradients(**arrays, diff_dst=diff)
    for prop_kind, names in [
        ("backward", gradients),
        ("backward_data", ["diff_src"]),
        ("backward_weights", ["diff_weights"]),
    ]:
        desc = dnn.PreluDesc(prop_kind=prop_kind, **fields)
        check(engine, desc, expected={n: gradients[n] for n in names}, diff_dst=diff, **arrays)


def test_a_slope_touches_only_negative_values():
    y = F.prelu([2, -2, np.nan, np.inf, -np.inf], [np.nan, 0.25, 1, 0, -1])
    np.testing.assert_array_equal(y, [2, -0.5, np.nan, np.inf, np.inf])


def test_integers_are_exact():
    assert F.prelu(np.int32([16777217, -16777217]), 3).tolist() == [16777217, -50331651]


def test_a_long_sum_of_gradients(engine):
    x = np.full(1 << 18, -0.1, np.float32)
    desc = dnn.PreluDesc(prop_kind="backward_weights", src=md(x), weights=dnn.MemoryDesc((1,)))
    inputs = {"src": x, "weights": 1, "diff_dst": np.ones_like(x)}
    check(engine, desc, expected={"diff_weights": [-0.1 * x.size]}, tolerance=1e-5, **inputs)


def test_as_a_post_op(engine, rng):
    x, w = np.float32(rng.integers(-3, 4, (2, 21, 21)))
    slopes = np.float32(rng.integers(-8, 9, 21) / 4)
    attr = pickle.loads(pickle.dumps(dnn.Attr(post_ops=[dnn.PostOp.prelu(md(slopes))])))
    desc = dnn.MatmulDesc(src=md(x), weights=md(w))
    check(engine, desc, attr, expected=prelu(x @ w, slopes), src=x, weights=w, post_op_0=slopes)


def test_weights_must_broadcast():
    with pytest.raises(dnn.InvalidArgumentsError, match=r"weights has dims \(3,\)"):
        F.prelu(np.ones((1, 3, 2, 2), np.float32), np.ones(3, np.float32))
