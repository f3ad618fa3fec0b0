"""A plan that is revised for a new cache length gives what a fresh one gives."""

import numpy as np
import pytest

import primdnn as dnn
import primdnn.functional as F
from primdnn.graph import revision
from primdnn.graph.specialize import Planner

WEIGHTS = np.random.default_rng(0).standard_normal((3, 4, 16, 16), np.float32) / 4


def decoder(x, mask, caches):
    """Some tensors in the arena grow with the cache, and some steps on them work in place."""
    bias, presents = F.eltwise((1 - mask) * -5, "tanh") + mask * mask, []
    for (a, b, c, d), cache in zip(WEIGHTS, caches, strict=True):
        heads = F.layer_norm(x @ a).reshape(1, 1, 2, 8).swapaxes(1, 2)
        presents.append(keys := F.concat([cache, heads], 2))
        scores = F.softmax(heads @ keys.swapaxes(2, 3) + bias)
        y = (scores @ keys).reshape(1, 16) + F.reduction(scores, "max", (1, 3))[0, 0]
        x = F.layer_norm(F.softmax(y @ b) + x)
        x = F.layer_norm(F.eltwise(x @ c, "relu") @ d + x)
    return x, presents


@pytest.fixture
def full_plans(monkeypatch):
    made, plan = [], Planner.plan
    monkeypatch.setattr(Planner, "plan", lambda *args: made.append(1) or plan(*args))
    return made


def check(model, length, rng, order="C"):
    x, mask = rng.random((1, 16), np.float32), rng.random(length + 1, np.float32)
    caches = [rng.random((1, 2, length, 8), np.float32).copy(order) for _ in WEIGHTS]
    (y, presents), (expected, wanted) = model(x, mask, caches), decoder(x, mask, caches)
    np.testing.assert_allclose(y, expected, atol=1e-4)
    np.testing.assert_allclose(presents, wanted, atol=1e-4)


def test_new_lengths_are_not_planned_in_full(full_plans, rng):
    model = dnn.compile(decoder)
    for length in (5, 6, 7, 3, 40, 6, 300):
        check(model, length, rng)
    assert len(full_plans) == 1
    for length, order in ((0, "C"), (9, "F"), (1, "C"), (10, "C")):
        check(model, length, rng, order)


def test_a_plan_that_would_grow_too_much_is_made_anew(full_plans, monkeypatch, rng):
    monkeypatch.setattr(revision, "_MAX_GROWTH", 4096)
    model = dnn.compile(decoder)
    for length in (5, 6, 2000):
        check(model, length, rng)
    assert len(full_plans) == 2


def test_sizes_that_do_not_fit_still_raise(rng):
    model = dnn.compile(decoder)
    check(model, 5, rng)
    with pytest.raises(dnn.InvalidArgumentsError, match="broadcast"):
        model(np.ones((1, 16), "f"), np.ones(9, "f"), [np.ones((1, 2, 6, 8), "f")] * 3)
    check(model, 6, rng)
