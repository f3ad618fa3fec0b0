"""`out=`, assignment and `+=` in a compiled function leave what they leave eagerly."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import primdnn as dnn
import primdnn.functional as F

W = np.random.default_rng(1).standard_normal((6, 6)).astype(np.float32)


def reads_on_both_sides(x, y):
    before, same, view = x * 2, F.reorder(x), x[1:].T
    F.binary(x, y, "add", out=x)
    return before + x * 2, same, view, x.reshape(-1)


def copies_survive(x, y):
    kept = [x * 1, x.copy(), F.transpose(x), F.reshape(x, [-1]), F.gather(x, 0), F.pad(x, 0)]
    x[...] = 0
    return kept


def product_is_not_moved_past_a_write(x, y):
    product = F.matmul(x, W)
    F.eltwise(y, "abs", out=x)
    return [F.eltwise(product, "relu") + x]


def the_same_write_twice(x, y):
    for _ in range(2):
        F.eltwise(y, "tanh", out=x)
        x += x
        x[0] *= 3
    return []


def overlapping_slices(x, y):
    x[1:] = x[:-1]
    x[:, ::-1] += x
    x[2, None] = 5
    return [x]


def swapped(x, y):
    old = x.copy()
    x[:], y[:] = y, old
    return [x - y]


def scattered_rows(x, y):
    part = x[:, 1:4]
    F.scatter(part, [3, 0], y[:2, :3], out=part)
    F.scatter(x, [1], y[2:3], accumulate=True, out=x)
    F.scatter(x.T, [5], 9.0, out=y.T)
    return [part]


def intermediates(x, y):
    z = x + y
    earlier, view = z * 2, z[1]
    F.eltwise(z, "relu", out=z)
    z -= 1
    F.matmul(x, W, out=z, post_ops=[dnn.PostOp.sum()])
    return earlier, view, z


@pytest.mark.parametrize(
    "function",
    [
        reads_on_both_sides,
        copies_survive,
        product_is_not_moved_past_a_write,
        the_same_write_twice,
        overlapping_slices,
        swapped,
        scattered_rows,
        intermediates,
    ],
)
def test_same_as_eager(function, rng):
    model = dnn.compile(function)
    for length in (4, 7):
        expected = rng.standard_normal((2, length, 6)).astype(np.float32)
        actual = expected.copy()
        for _ in range(2):
            for got, wanted in zip(model(*actual), function(*expected), strict=True):
                np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)
                assert not np.shares_memory(got, actual)
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


def test_a_product_may_replace_its_own_source(rng):
    x = rng.standard_normal((50, 6)).astype(np.float32)
    expected = x @ W
    dnn.compile(lambda x: F.matmul(x, W, out=x))(x)
    np.testing.assert_allclose(x, expected, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, bfloat16, np.float16])
def test_a_cache_is_written_in_place_by_one_step(dtype, rng):
    def step(cache, position, x):
        keys = F.scatter(cache[1], position, x, 2, out=cache[1])
        return F.attention(x, keys, keys, key_lengths=position + 1)

    model, (actual, expected) = dnn.compile(step), np.zeros((2, 2, 1, 2, 9, 8), dtype)
    for position in np.arange(5)[:, None]:
        x = rng.standard_normal((1, 2, 1, 8)).astype(np.float32)
        np.testing.assert_allclose(model(actual, position, x), step(expected, position, x), 1e-5)
    assert actual.tobytes() == expected.tobytes()
    names = [each.name for each in model.profile(actual, position, x)]
    assert sorted(names) == ["attention", "binary", "scatter"]


def test_a_written_argument_must_be_writable_and_apart():
    model = dnn.compile(lambda x, y: F.eltwise(y, "neg", out=x))
    both = np.ones((4, 2), np.float32)
    model(both[:, 0], both[:, 1])
    with pytest.raises(dnn.InvalidArgumentsError, match="argument 0 overlaps array argument 1"):
        model(both[1:], both[:-1])
    with pytest.raises(dnn.InvalidArgumentsError, match="own address"):
        model(np.lib.stride_tricks.as_strided(np.ones(1, "f"), (4,), (0,)), both[:, 1])
    frozen = both[:, 0]
    frozen.flags.writeable = False
    with pytest.raises(dnn.InvalidArgumentsError, match="argument 0 is read-only"):
        model(frozen, both[:, 1])
    assert both.tolist() == [[-1, 1]] * 4


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: F.eltwise(x, "abs", out=W.copy()), "pass it as an argument"),
        (lambda x: F.eltwise(x[0], "abs", out=(x + 1)[0]), "a tensor that the function computed"),
        (lambda x: F.reshape(x, [36], out=x.reshape(36)), "reshaped argument"),
    ],
)
def test_what_cannot_be_written_says_so(function, message):
    with pytest.raises(dnn.Error, match=message):
        dnn.compile(function)(W.copy())
