import pickle
import re

import ml_dtypes
import numpy as np
import pytest

import primdnn as dnn
from primdnn import functional as F
from tests.harness import assert_close

TYPES = ["s4", "u4", "s8", "u8"]


def plainly_rounded(w, dtype):
    """Each group of 32 over its whole range, with no search."""
    low, high = dnn.DataType(dtype).limits
    groups = np.float64(w).reshape(-1, 32, w.shape[1])
    if low:
        scale, zero_point = abs(groups).max(1, keepdims=True) / high, 0
    else:
        least = np.minimum(groups.min(1, keepdims=True), 0)
        scale = (np.maximum(groups.max(1, keepdims=True), 0) - least) / high
        zero_point = np.rint(-least / scale)
    codes = np.clip(np.rint(groups / scale) + zero_point, low, high)
    return ((codes - zero_point) * scale).reshape(w.shape)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("size", [0.02, 1e-30, 1e30])
def test_the_search_beats_plain_rounding(rng, dtype, size):
    w = np.float32(rng.standard_normal((256, 45)) * size)
    w[:, 3], w[:, 4] = abs(w[:, 3]), -abs(w[:, 4])
    q = dnn.quantize_weights(w, dtype)
    ours, plain = (
        np.square(np.float64(a) - w) for a in (q.dequantize(), plainly_rounded(w, dtype))
    )
    assert ours.sum() < 0.9 * plain.sum()
    assert (ours.sum(0) <= plain.sum(0)).all()


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("group", "groups"), [(32, 3), (7, 10), (None, 1), (1 << 70, 1)])
def test_fields_products_and_pickles(rng, dtype, group, groups):
    w = rng.standard_normal((21, 70)).astype(ml_dtypes.bfloat16).T
    w[:, 2], w[:, 5] = 0, -3
    q = dnn.quantize_weights(w, dtype, group=group)
    assert (q.dtype, q.group, q.shape, q.scales.shape) == (dtype, group, (70, 21), (groups, 21))
    assert (q.zero_points is None) == dtype.startswith("s")
    rows = np.arange(70) // min(group or 70, 70)
    zero_points = 0 if q.zero_points is None else q.zero_points[rows]
    real = (np.float32(q.codes) - zero_points) * q.scales[rows]
    np.testing.assert_array_equal(q.dequantize(), real)
    assert_close(real, w, 0.15 if dtype.endswith("4") else 0.01)
    assert_close(real[:, [2, 5]], w[:, [2, 5]], 1e-3)

    for same in (
        pickle.loads(pickle.dumps(q)),
        dnn.QuantizedWeights(q.codes, q.scales, q.zero_points, dtype=dtype, group=group),
    ):
        np.testing.assert_array_equal(same.dequantize(), real)
    for tokens in (20, [3, -1, 3], [[0], [17]], []):
        np.testing.assert_array_equal(F.gather(q, tokens, axis=1), real[:, tokens])
    for dims in ((70,), (1, 70), (2, 9, 70), (0, 70)):
        x, bias = rng.standard_normal(dims, np.float32), np.float32(rng.random(21))
        assert_close(F.matmul(x, q, bias), np.float64(x) @ real + bias, 3e-6)
        assert_close(F.matmul(x, q, quantize_src=True), np.float64(x) @ real, 0.02)


def test_weights_from_elsewhere_keep_their_exact_values(rng):
    codes, scales = rng.integers(0, 16, (40, 5)), rng.random((3, 5), np.float32)
    zero_points = rng.random((3, 5), np.float32) * 15
    q = dnn.QuantizedWeights(codes, scales, zero_points, dtype="u4", group=16)
    np.testing.assert_equal((q.codes, q.scales, q.zero_points), (codes, scales, zero_points))
    np.testing.assert_array_equal(F.matmul(np.eye(40, dtype=np.float32), q), q.dequantize())
    nibbles = dnn.QuantizedWeights((codes - 8).astype(ml_dtypes.int4), scales, dtype="s4", group=16)
    np.testing.assert_array_equal(nibbles.codes, codes - 8)


@pytest.mark.parametrize(("dtype", "bits"), [("s4", 4.5), ("u4", 4.75), ("s8", 8.5)])
def test_the_weights_stay_small(rng, dtype, bits):
    q = dnn.quantize_weights(rng.standard_normal((576, 64), np.float32), dtype)
    assert q.nbytes == 576 * 64 * bits / 8


@pytest.mark.parametrize("shape", [(0, 5), (5, 0)])
def test_empty_weights(shape):
    q = dnn.quantize_weights(np.zeros(shape, np.float32), "u4")
    assert q.dequantize().shape == shape
    for quantize_src in (False, True):
        result = F.matmul(np.ones((2, shape[0]), np.float32), q, quantize_src=quantize_src)
        np.testing.assert_array_equal(result, np.zeros((2, shape[1])))


def test_a_bad_gather_says_why():
    q = dnn.quantize_weights(np.ones((4, 3), np.float32), "s8")
    with pytest.raises(dnn.InvalidArgumentsError, match=re.escape("indices[1] is 3")):
        F.gather(q, [0, 3], axis=1)
    with pytest.raises(dnn.UnimplementedError, match="only columns"):
        F.gather(q, [0])


ONES, CODES = np.ones((2, 3), np.float32), np.zeros((64, 3), np.int8)


@pytest.mark.parametrize(
    ("w", "dtype", "group", "words"),
    [
        (np.float32([[1, 2], [np.nan, 3]]), "s4", 32, "w[1, 0] is nan"),
        (np.float64([[1, 1e300]]), "s4", 32, "w[0, 1] is 1e+300"),
        (np.ones(4, np.float32), "s4", 32, "must be a matrix"),
        (CODES, "s4", 32, "must have a float type"),
        (ONES, "f16", 32, "one of s4, u4, s8, u8"),
        (ONES, "s4", 0, "group is 0"),
        (ONES, "s4", 1.5, "group is 1.5"),
    ],
)
def test_bad_weights_say_why(w, dtype, group, words):
    with pytest.raises(dnn.InvalidArgumentsError, match=re.escape(words)):
        dnn.quantize_weights(w, dtype, group=group)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ((CODES + 8, ONES), "codes holds 8"),
        ((np.float32(CODES), ONES), "integer type"),
        ((CODES, ONES.T), "scales has shape (3, 2), but these codes and this group need (2, 3)"),
        ((CODES, ONES * np.inf), "scales[0, 0] is inf"),
        ((CODES, None), "scales must be a tensor"),
        ((CODES, ONES, ONES[:1]), "zero_points has shape (1, 3)"),
        ((CODES, [[1, 2], [3]]), "scales is not a regular list"),
    ],
)
def test_bad_parts_say_why(arrays, words):
    with pytest.raises(dnn.InvalidArgumentsError, match=re.escape(words)):
        dnn.QuantizedWeights(*arrays, dtype="s4", group=32)
