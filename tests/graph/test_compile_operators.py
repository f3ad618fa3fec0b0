"""A traced tensor's operators and views follow NumPy."""

import operator
from itertools import product

import numpy as np
import pytest

import primdnn as dnn

TYPES = [np.float32, np.float16, np.int64, np.int32, np.int8, np.uint8, np.bool_]
OPERATORS = ["add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "ge", "eq", "ne"]
needs_numpy_2 = pytest.mark.skipif(np.__version__ < "2", reason="promotion changed in NumPy 2")


def assert_like_numpy(function, *arrays):
    actual, expected = dnn.compile(function)(*arrays), np.asarray(function(*arrays))
    dtype = np.dtype(np.float32) if expected.dtype == np.float64 else expected.dtype
    dtype = np.dtype(np.int32) if dtype == np.int16 else dtype
    assert (actual.dtype, actual.shape) == (dtype, expected.shape)
    tolerance = {"float32": 1e-6, "float16": 1e-3}.get(dtype.name, 0)
    np.testing.assert_allclose(actual, expected.astype(dtype), rtol=tolerance)


@pytest.mark.parametrize("name", OPERATORS)
def test_each_pair_of_types(name):
    x, y = np.array([[100, -7, 3], [1, 120, -128]]), np.array([3, -2, 100])
    for a, b in product(TYPES, TYPES):
        if (name, a, b) != ("sub", np.bool_, np.bool_):
            assert_like_numpy(getattr(operator, name), x.astype(a), y.astype(b))


@needs_numpy_2
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 100 + 1,
        lambda x: 2.5 - x,
        lambda x: x / 1000,
        lambda x: (x > -1000) & ~(x == 3.5) | (x <= 1) ^ True,
        lambda x: (x + 0) ** 2,
        lambda x: np.float32(2) * x,
        lambda x: np.arange(3, dtype=np.int32) - x,
        lambda x: np.ones(3) < x,
        lambda x: x * x.shape[0],
        lambda x: abs(-(x + 0)),
        lambda x: x @ x.T,
        lambda x: x[0] @ x.T + x @ x[1] + x[0] @ x[1],
        lambda x: x.astype(np.int8),
        lambda x: x.astype("float32"),
        lambda x: x.astype(bool),
    ],
)
def test_numbers_constants_and_products(function, dtype):
    assert_like_numpy(function, np.array([[100, 7, 3], [1, 20, 0]]).astype(dtype))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x,
        lambda x: x[-1],
        lambda x: x[0, 0, 0],
        lambda x: x[1:, ::-1, 1::2],
        lambda x: x[..., None, -2:],
        lambda x: x[None, :, 0, ...],
        lambda x: x[5:2],
        lambda x: x[-9:9, 3:0:-2],
        lambda x: x[:, : x.shape[0] // 2, x.shape[2] - 1],
        lambda x: x.reshape(-1),
        lambda x: x.transpose(1, 0, 2).reshape((x.shape[1], x.size // x.shape[1])),
        lambda x: x.transpose((2, 0, 1)).swapaxes(0, -1).T,
        lambda x: ~x,
    ],
)
def test_views_at_several_sizes_from_one_trace(function):
    traces = []
    model = dnn.compile(lambda x: traces.append(1) or function(x))
    for dims in ((3, 4, 5), (1, 1, 1), (6, 2, 7)):
        x = np.arange(np.prod(dims), dtype=np.int32).reshape(dims)
        result = model(x)
        np.testing.assert_array_equal(result, function(x), strict=True)
        assert not np.shares_memory(result, x)
    assert len(traces) == 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x + 300, "300 does not fit in s8"),
        (lambda x: x & x, "take bool tensors"),
        (lambda x: x + "1", "a tensor or a number"),
        (lambda x: x + x.T, "must broadcast"),
        (lambda x: x @ x, "one K"),
        (lambda x: x[2], "index 2 is outside an axis of 2"),
        (lambda x: x[0, 0, 0], "2 entries"),
        (lambda x: x[[0, 1]], "F.gather"),
        (lambda x: x[x > 0], "F.gather"),
        (lambda x: x.reshape(4, -1), "exactly the elements"),
        (lambda x: x.astype(np.float64), "dtype"),
        (lambda x: operator.iadd(x, 0.5), "cannot go in s8"),
    ],
)
def test_errors(function, message):
    with pytest.raises(dnn.Error, match=message):
        dnn.compile(function)(np.ones((2, 3), np.int8))
