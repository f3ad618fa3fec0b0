"""The cache behind `primdnn.functional`."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import primdnn as dnn
from primdnn import functional as F

W = np.ones((2, 2, 3, 3), np.float32)


@pytest.fixture(autouse=True)
def empty_cache():
    limit = dnn.cache_info().limit
    dnn.cache_clear()
    yield
    dnn.set_cache_limit(limit)


def convolve(width):
    result = F.conv(np.ones((1, 2, 4, width), np.float32), W)
    assert result.shape == (1, 2, 2, width - 2) and (result == 18).all()


def test_hits_misses_and_clearing():
    for width in (3, 4, 3, 3):
        convolve(width)
    info = dnn.cache_info()
    assert (info.hits, info.misses, info.entries) == (2, 2, 2)
    assert info.nbytes > 0 and info.scratch_nbytes > 0
    dnn.cache_clear()
    assert dnn.cache_info() == (0, 0, 0, 0, info.limit, 0)


def test_the_key_has_strides_types_and_options_but_no_contents():
    x, w = np.ones((1, 2, 4, 4), np.float32), W.copy()
    F.conv(x, w)
    F.conv(x.swapaxes(2, 3), w)
    F.conv(x, w, padding=1)
    F.conv(x.astype(np.uint8), w.astype(np.int8))
    w *= 2
    assert (F.conv(x, w) == 36).all()
    assert dnn.cache_info()[:2] == (1, 4)


def test_the_least_recently_used_goes_first():
    for width in (3, 4, 3):
        convolve(width)
    dnn.set_cache_limit(dnn.cache_info().nbytes - 1)
    convolve(3)
    assert dnn.cache_info()[:3] == (2, 2, 1)


def test_endless_shapes_stay_under_the_limit():
    dnn.set_cache_limit(1 << 20)
    for width in range(3, 2003):
        convolve(width)
        assert 0 < dnn.cache_info().nbytes <= 1 << 20


def test_the_size_covers_what_entries_really_hold():
    convolve(3)
    tracemalloc.start()
    for width in range(4, 44):
        convolve(width)
    gc.collect()
    held, info = tracemalloc.get_traced_memory()[0], dnn.cache_info()
    dnn.cache_clear()
    gc.collect()
    freed = held - tracemalloc.get_traced_memory()[0] - info.scratch_nbytes
    tracemalloc.stop()
    assert freed <= info.nbytes <= 5 * freed


def test_a_limit_of_zero_keeps_nothing_and_a_bad_one_is_refused():
    dnn.set_cache_limit(0)
    convolve(3)
    assert dnn.cache_info().entries == 0
    for limit in (-1, 1.5, None):
        with pytest.raises(dnn.InvalidArgumentsError, match="nbytes"):
            dnn.set_cache_limit(limit)


def test_many_threads():
    dnn.set_cache_limit(1 << 17)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(convolve, [3 + i % 7 for i in range(400)]))
    info = dnn.cache_info()
    assert info.hits + info.misses == 400 and info.nbytes <= info.limit


def test_the_longest_concat_is_planned_once():
    parts = [np.full((1, 4), index, np.float32) for index in range(4092)]
    dnn.cache_clear()
    for _ in range(2):
        np.testing.assert_array_equal(dnn.functional.concat(parts, 0), np.concatenate(parts))
    assert dnn.cache_info()[:2] == (1, 1)


def test_a_long_list_is_keyed_by_each_arrays_type_and_layout():
    parts = [np.arange(6, dtype=np.float32).reshape(2, 3) + index for index in range(9)]
    odd_ones = [parts[8], parts[8][::-1], np.int32(parts[8]), parts[8][:, :2], parts[8].tolist()]
    for last in odd_ones * 2:
        expected = np.concatenate([*parts[:8], last], 1)
        np.testing.assert_array_equal(F.concat(iter([*parts[:8], last]), 1), expected)
    assert dnn.cache_info()[:2] == (5, 5)
    np.testing.assert_array_equal(F.sum(parts), np.sum(parts, 0))
    with pytest.raises(dnn.InvalidArgumentsError, match="src8"):
        F.concat([*parts[:8], np.float64(parts[8])], 1)
