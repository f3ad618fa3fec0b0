"""`perf.simulate` deals out items as the pool does, and times the real ones."""

import numpy as np
import pytest

import primdnn as dnn
from perf import simulate


@pytest.mark.parametrize(
    ("items", "threads", "seconds"),
    [([1, 2, 3], 1, 6), ([1] * 9, 4, 3), ([5, 1, 1, 1, 1, 1], 2, 5), ([1, 1, 3, 4], 2, 6)],
)
def test_a_thread_that_ends_early_takes_the_last_of_another_share(items, threads, seconds):
    barrier = simulate.barrier_seconds(threads)
    assert simulate.job_seconds(items, threads) == pytest.approx(seconds + barrier, abs=1e-9)


def test_every_item_runs_and_is_timed(rng):
    w, results = np.float32(rng.integers(-3, 4, (200, 300))), []
    model = dnn.compile(lambda x: x @ w @ w.T, engine=dnn.Engine(threads=3))
    model(np.zeros((90, 200), "f"))
    x = np.float32(rng.integers(-3, 4, (90, 200)))
    jobs, seconds = simulate.timed_items(lambda: results.append(model(x)))
    np.testing.assert_array_equal(results, [x @ w @ w.T])
    assert len(seconds) == sum(job.items for job in jobs) + 1 > 3
