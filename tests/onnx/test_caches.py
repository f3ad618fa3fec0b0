"""A decoder whose cache is passed in and out, one row longer each time, is planned once."""

import numpy as np
import pytest

import primdnn as dnn
from primdnn.graph.specialize import Planner
from tests.onnx.building import Builder

HEADS, KEY_HEADS, SIZE = 4, 2, 16


def decoder(returns_cache=True, casts_first=False, **options):
    g, empty = Builder(), np.zeros(0, np.float32)
    x = g.input(empty, ["batch", "count", (HEADS + 2 * KEY_HEADS) * SIZE])
    mask = g.input(empty.astype(np.int64), ["batch", "total"])
    past = [g.input(empty, ["batch", KEY_HEADS, name, SIZE]) for name in ("keys", "values")]
    last = g.Cast(g.Sub(g.ReduceSum(mask, [1]), [1]), to=6)
    if casts_first:
        last = g.Sub(g.ReduceSum(g.Cast(mask, to=6), [1], keepdims=0), np.int32([1]))
    total = g.Cast(g.Gather(g.Shape(mask), 1), to=6)
    options |= {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "domain": "com.microsoft"}
    outputs = g.GroupQueryAttention(x, "", "", *past, last, total, outputs=3, **options)
    return dnn.onnx.load(g.model(*outputs[: 3 if returns_cache else 1]).SerializeToString())


def expected(x, past, window):
    batch, count, _ = x.shape
    heads = x.reshape(batch, count, HEADS + 2 * KEY_HEADS, SIZE).swapaxes(1, 2).astype(float)
    query, *new = np.split(heads, [HEADS, HEADS + KEY_HEADS], 1)
    present = [np.concatenate(pair, 2) for pair in zip(past, new, strict=True)]
    key, value = (each.repeat(HEADS // KEY_HEADS, 1) for each in present)
    age = np.arange(count)[:, None] + past[0].shape[2] - np.arange(key.shape[2])
    weights = np.exp(query @ key.swapaxes(2, 3) / SIZE**0.5) * ((age >= 0) & (age < window))
    y = weights / weights.sum(3, keepdims=True) @ value
    return y.swapaxes(1, 2).reshape(batch, count, HEADS * SIZE), *present


def arguments(rng, count, length, order="C"):
    x = rng.standard_normal((2, count, (HEADS + 2 * KEY_HEADS) * SIZE), np.float32)
    past = rng.standard_normal((2, 2, KEY_HEADS, length, SIZE), np.float32)
    return x, np.ones((2, length + count), np.int64), *[each.copy(order) for each in past]


@pytest.mark.parametrize("window", [3, 1100, 9999])
@pytest.mark.parametrize("count", [1, 3, 40])
def test_every_length_shares_one_plan(count, window, monkeypatch, rng):
    model = decoder(casts_first=count == 3, local_window_size=window)
    planners, start = [], Planner.__init__
    monkeypatch.setattr(Planner, "__init__", lambda *args: planners.append(start(*args)))
    for length, order in ((0, "C"), (5, "C"), (6, "F"), (1, "C"), (1300, "C"), (97, "C")):
        x, mask, *past = arguments(rng, count, length, order)
        for got, wanted in zip(model(x, mask, *past), expected(x, past, window), strict=True):
            assert got.flags.c_contiguous
            np.testing.assert_allclose(got, wanted, atol=2e-5)
    assert len(planners) == 1


def test_no_new_tokens_leave_the_cache_as_it_is(rng):
    model = decoder()
    for length in (0, 4):
        x, mask, *past = arguments(rng, 0, length)
        y, *present = model(x, mask, *past)
        assert y.shape == (2, 0, HEADS * SIZE)
        np.testing.assert_array_equal(present, past)


def test_a_cache_that_stays_inside_is_planned_for_its_length(rng):
    model = decoder(returns_cache=False)
    for length in (2, 1500, 3):
        x, mask, *past = arguments(rng, 1, length)
        np.testing.assert_allclose(model(x, mask, *past), expected(x, past, 9999)[0], atol=2e-5)


def test_each_call_checks_its_own_lengths(rng):
    model = decoder()
    x, mask, key, value = arguments(rng, 1, 5)
    model(x, mask, key, value)
    with pytest.raises(dnn.InvalidArgumentsError, match="has 10 rows, but it may have at most 6"):
        model(x, mask, key, np.tile(value, (1, 1, 2, 1)))
    with pytest.raises(dnn.InvalidArgumentsError, match=r"start at row 11, .* cache's 6"):
        model(x, 2 * mask, key, value)
    with pytest.raises(dnn.InvalidArgumentsError, match="start at row -1"):
        model(x, 0 * mask, key, value)
