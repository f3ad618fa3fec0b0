"""Plans for new shapes: their buffers, their weights, their cache and their head start."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import primdnn as dnn
from primdnn import functional as F
from primdnn.graph import head_start, resources, weights
from primdnn.graph.buffers import Arena
from primdnn.graph.weights import Weight
from tests.harness import assert_close

RNG = np.random.default_rng(0)
FILTERS = RNG.standard_normal((10, 8, 8, 3), np.float32) / 5
TABLE = RNG.standard_normal((9, 8), np.float32)


def network(tokens):
    x = F.gather(TABLE, tokens).transpose(0, 2, 1)
    for index, w in enumerate(FILTERS):
        x = F.eltwise(F.conv(x, w, padding=index + 1, dilation=index + 1) + x, "tanh")
    return x


def tokens_of(length):
    return np.arange(length)[None] % 9


def test_live_buffers_never_overlap_and_freed_ones_are_reused():
    rng, arena, live = random.Random(0), Arena(), []
    for _ in range(2000):
        if len(live) > rng.randrange(12):
            arena.release(*live.pop(rng.randrange(len(live))))
        nbytes = rng.randrange(1, 5000)
        start, end = arena.take(nbytes)
        assert start % 64 == 0 and start + nbytes <= end <= arena.nbytes
        assert all(end <= other or other_end <= start for other, other_end in live)
        live.append((start, end))
    assert arena.nbytes < 3 * 13 * 5000


@pytest.fixture
def finished_early(monkeypatch):
    """Waits for each offered step, so that all of them run early. Lists how many did."""
    counts, offer = [], head_start.HeadStart.offer

    def offer_and_wait(self, *arguments):
        offer(self, *arguments)
        native = self._native
        while native.process and native.finished < native.offered and not native.runner.fault.code:
            pass
        counts.append(native.finished)

    monkeypatch.setattr(head_start.HeadStart, "offer", offer_and_wait)
    return counts


@pytest.mark.parametrize("lengths", [(300, 100), (100, 130), (100, 3000)])
def test_steps_that_ran_early_give_the_same_bits(finished_early, lengths):
    model = dnn.compile(network, engine=dnn.Engine(threads=2))
    model(tokens_of(lengths[0]))
    tokens = tokens_of(lengths[1])
    early = model(tokens)
    assert finished_early and (max(finished_early) == 11) == (lengths[1] < lengths[0])
    np.testing.assert_array_equal(early, model(tokens))
    assert_close(early, network(tokens), 1e-4)


def test_a_fault_in_a_step_that_ran_early_is_raised(finished_early):
    model = dnn.compile(network, engine=dnn.Engine(threads=2))
    model(tokens_of(300))
    with pytest.raises(dnn.InvalidArgumentsError, match=r"gather.*9"):
        model(tokens_of(100) + 1)
    assert set(finished_early) == {0}
    assert_close(model(tokens_of(100)), network(tokens_of(100)), 1e-4)


def test_many_threads_bring_new_shapes_at_once():
    model = dnn.compile(network, engine=dnn.Engine(threads=2))
    inputs = [tokens_of(20 + index % 11) for index in range(44)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model, inputs))
    for tokens, result in zip(inputs[:11] * 4, results, strict=True):
        assert_close(result, network(tokens), 1e-4)


def test_plans_are_bounded_and_share_their_weights(monkeypatch):
    monkeypatch.setattr(resources, "PLAN_CACHE_BYTES", 300_000)
    model = dnn.compile(network)
    model(tokens_of(64))
    weight_bytes = model._resources.weights.nbytes
    for length in range(65, 85):
        model(tokens_of(length))
        assert 0 < model._resources.plans.nbytes <= 300_000
    assert model._resources.weights.nbytes == weight_bytes


def test_a_tiny_first_call_does_not_fix_the_kernel(rng):
    w = rng.standard_normal((64, 64, 3, 3), np.float32)
    warmed, fresh = (dnn.compile(lambda x: F.conv(x, w, padding=1)) for _ in range(2))
    tiny, large = (np.ones((1, 64, size, size), np.float32) for size in (2, 64))
    first = warmed.profile(tiny)[0].impl_name
    assert warmed.profile(large)[0].impl_name == fresh.profile(large)[0].impl_name != first


def test_a_packed_weight_lets_go_of_its_original_and_can_give_it_back(engine, rng):
    w = rng.standard_normal((20, 50), np.float32)
    desc = dnn.MatmulDesc(
        src=dnn.MemoryDesc((30, 20)), weights=dnn.MemoryDesc(w.shape, "f32", "any")
    )
    packed, weight = dnn.PrimitiveDesc(engine, desc).args["weights"], Weight(w, engine, [])
    weight.address(packed)
    assert weight.nbytes == packed.nbytes
    weight.address(weight.desc)
    np.testing.assert_array_equal(weight._original.numpy(), w)


def test_packed_weights_move_into_huge_pages_once_and_after_the_first_call(monkeypatch, rng):
    moved, move = [], weights.use_huge_pages

    def record(buffers):
        moved.append(list(buffers))
        move(moved[-1])

    monkeypatch.setattr(weights, "use_huge_pages", record)
    w, x = rng.integers(-3, 4, (1024, 768)).astype("f"), np.ones((16, 1024), "f")
    model = dnn.compile(lambda x: x @ w)
    for moves in (0, 1, 1):
        np.testing.assert_array_equal(model(x), x @ w)
        assert len(moved) == moves
    assert [buffer.nbytes for buffer in moved[0]] == [w.nbytes]
