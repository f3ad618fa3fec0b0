import numpy as np
import pytest
from numpy.testing import assert_array_equal

import primdnn as dnn
from primdnn import quantized as Q
from tests.oracles.rounding import random_values, stored

X = np.float32([-1, -0.5, 0, 0.25, 0.5, 1])


def tensor(data, dtype=np.int8):
    return Q.QuantizedTensor(np.asarray(data, dtype), -1, 2)


def assert_triple(q, data, low, high):
    assert_array_equal(q.data, data)
    assert (q.min, q.max) == (low, high)


def test_quantize_and_dequantize():
    q = Q.quantize(X)
    assert_triple(q, [-128, -64, 0, 32, 64, 127], -1, 1)
    np.testing.assert_allclose(Q.dequantize(q)[[0, -1]], [-1.00392, 0.99608], atol=1e-5)
    assert_triple(Q.quantize(X.astype(np.float64), "u8"), [0, 0, 0, 64, 128, 255], -1, 1)
    assert_triple(Q.quantize(X, "auto", min=0, max=0.5), [0, 0, 0, 128, 255, 255], 0, 0.5)
    assert_triple(Q.quantize(X, min=-2, max=1), [-64, -32, 0, 16, 32, 64], -2, 2)
    assert_triple(Q.quantize(np.uint8([7])), [7], 0, 255.5)


@pytest.mark.parametrize(("dtype", "full"), [("s8", 127.5), ("u8", 255.5)])
def test_strided_data_on_a_stream(engine, rng, dtype, full):
    x = rng.standard_normal((70, 90), np.float32)[::-1, ::2].T
    size, full = np.abs(x).max(), np.float32(full)
    with dnn.Stream(engine, asynchronous=True) as stream:
        q = Q.quantize(x, dtype, stream=stream)
        assert_array_equal(q.data, stored(x * (full / size), dtype))
        assert_array_equal(Q.dequantize(q, stream=stream), q.data * (size / full))


def test_odd_ranges():
    assert_triple(Q.quantize(np.zeros(3, np.float32)), [0, 0, 0], 0, 0)
    assert_triple(Q.quantize(X, min=0, max=0), [0] * 6, 0, 0)
    assert_triple(Q.quantize(X[:0]), [], 0, 0)
    assert_triple(Q.quantize(np.float32([np.nan, 2])), [0, 127], -2, 2)
    assert_array_equal(Q.quantize(X * np.float32(2**-125)).data, Q.quantize(X).data)
    assert_triple(Q.requantize(tensor([0, 0], np.int32)), [0, 0], 0, 0)


def test_requantize():
    q = Q.QuantizedTensor(np.int32([-1000, 250, 500, 1000]), -(2**31), np.float32([2**31]))
    assert_triple(Q.requantize(q), [-127, 32, 64, 127], -1000, 1000)
    assert_triple(Q.requantize(q, "u8", min=0, max=510), [0, 125, 250, 255], 0, 510)
    assert_array_equal(Q.dequantize(q), q.data)


ROWS, NINE = [[1, 2, 3, 4], [3, 4, 3, 4]], np.arange(1, 10).reshape(3, 3)
FULL_AVG = {"pool_type": "avg", "pooling_convention": "full"}


@pytest.mark.parametrize(
    ("data", "fields", "expected"),
    [
        (ROWS, {}, [[4, 4]]),
        (ROWS, {"pool_type": "avg"}, [[2, 4]]),
        (np.negative(ROWS), {"pool_type": "avg"}, [[-2, -4]]),
        (NINE, FULL_AVG, [[3, 2], [4, 2]]),
        (NINE, FULL_AVG | {"count_include_pad": False}, [[3, 4], [8, 9]]),
        (NINE, {"global_pool": True, "pool_type": "avg"}, [[5]]),
        ([5, 6, 7], {"stride": 3, "pooling_convention": "full"}, [6, -128]),
    ],
)
def test_pooling(data, fields, expected):
    q = Q.pooling(tensor([[data]]), **{"kernel": 2, "stride": 2} | fields)
    assert_triple(q, [[expected]], -1, 2)


@pytest.mark.parametrize(
    ("source", "shape", "fields", "expected"),
    [
        ((2, 3, 4), (4, 0, 2), {}, (4, 3, 2)),
        ((2, 3, 4), (-3, -2), {}, (6, 4)),
        ((2, 3, 4), (-4, 1, -1, -2), {}, (1, 2, 3, 4)),
        ((2, 3, 4), (-4, 1, 2, -1), {}, (1, 2, 12)),
        ((2, 3, 4), (-2, 2, 2, -4), {"reverse": True}, (2, 3, 2, 2)),
        ((10, 5, 4), (-1, 0), {}, (40, 5)),
        ((10, 5, 4), (-1, 0), {"reverse": True}, (50, 4)),
        ((2, 3, 8), (-2, -2, 2, -1), {"codes": "npx"}, (2, 3, 2, 4)),
        ((2, 3, 8), (-5, -6, 2, -1), {"codes": "npx"}, (6, 2, 4)),
        ((1, 3, 8), (-3, -4), {"codes": "npx"}, (3, 8)),
        ((2, 0), (0, 5), {"codes": "npx"}, (0, 5)),
        ((1, 1), (), {}, ()),
    ],
)
def test_reshape(rng, source, shape, fields, expected):
    data = np.asfortranarray(random_values(rng, source, "s8"))
    q = Q.reshape(tensor(data), shape, **fields)
    assert q.data.shape == expected
    assert_triple(q, data.reshape(expected), -1, 2)


def test_transpose():
    assert_triple(Q.transpose(tensor([[0, 1, 2], [3, 4, 5]])), [[0, 3], [1, 4], [2, 5]], -1, 2)
    assert Q.transpose(tensor(np.zeros((2, 0, 3))), (-1, 0, 1)).data.shape == (3, 2, 0)


OPERATORS = {
    "pooling": lambda q, **rest: Q.pooling(q, kernel=1, **rest),
    "reshape": lambda q, **rest: Q.reshape(q, (0, -2), **rest),
    "transpose": lambda q, **rest: Q.transpose(q, (0, 2, 1), **rest),
}


@pytest.mark.parametrize("operator", OPERATORS.values(), ids=OPERATORS)
@pytest.mark.parametrize("dtype", ["s8", "u8"])
def test_requests(rng, operator, dtype):
    data, old = random_values(rng, (2, 2, 9, 9), dtype)
    q = Q.QuantizedTensor(data, -1, 2)
    result, out = operator(q).data, Q.QuantizedTensor(old.copy(), 0, 9)
    assert operator(q, out=out, req="null") is out
    assert_triple(out, old, 0, 9)
    assert_triple(operator(q, out=out, req="add"), stored(old + result.astype(int), dtype), -1, 2)
    assert_triple(operator(q, out=out.data[::-1]), result, -1, 2)
    assert operator(q, out=data, req="inplace").data is data
    assert_array_equal(data, result)


def test_reshape_in_place():
    q = tensor(np.arange(6).reshape(2, 3))
    assert np.shares_memory(Q.reshape(q, -1, req="inplace").data, q.data)
    assert not np.shares_memory(Q.reshape(q, -1).data, q.data)
    Q.reshape(tensor(q.data.T), -1, out=q.data.reshape(6), req="inplace")
    assert_array_equal(q.data, [[0, 3, 1], [4, 2, 5]])


CUBE = tensor(np.zeros((1, 3, 4)))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Q.transpose(tensor([1], np.int32)), "q holds int32"),
        (lambda: Q.transpose(X), "QuantizedTensor"),
        (lambda: Q.transpose(CUBE, req="add"), "needs `out`"),
        (lambda: Q.transpose(CUBE, out=CUBE, req="null"), "out is int8 of shape"),
        (lambda: Q.quantize(X, min=1, max=0), "may not be above max"),
        (lambda: Q.quantize(X, "s32"), "dtype is 's32'"),
        (lambda: Q.quantize(np.float32([np.inf])), "infinity"),
        (lambda: Q.requantize(CUBE), "must be s32"),
        (lambda: Q.pooling(CUBE), "kernel is"),
        (lambda: Q.pooling(CUBE, kernel=5), "must fit"),
        (lambda: Q.pooling(CUBE, kernel=2, pad=2), "below the kernel"),
        (lambda: Q.reshape(CUBE, (5, 2)), "exactly the 12 elements"),
        (lambda: Q.reshape(CUBE, (0, 0, 0, 0)), "more dims"),
        (lambda: Q.reshape(CUBE, (0, -4, 2, 2, 3)), "a split"),
        (lambda: Q.reshape(CUBE, (-7,), codes="npx"), "not one of the npx codes"),
        (lambda: Q.reshape(CUBE, (-3, -3, 12), codes="npx"), "dim of 1"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(dnn.InvalidArgumentsError, match=words):
        call()


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.int32])
def test_the_operator_judges_the_type_of_the_codes(dtype):
    q = tensor(np.zeros((1, 1, 2)), dtype)
    for call in (lambda: Q.pooling(q, kernel=1), lambda: Q.reshape(q, -1), lambda: Q.transpose(q)):
        with pytest.raises(dnn.InvalidArgumentsError, match=f"q holds {np.dtype(dtype)}"):
            call()


def test_mxnet_spellings_of_defaults_and_ranges():
    q = Q.QuantizedTensor(np.int8([[[1, 3, 2]]]), np.float32([-1]), np.array(2.0))
    assert_triple(Q.pooling(q, kernel=(2,), stride=(), pad=()), [[[3, 3]]], -1, 2)
    assert repr(Q.quantize(np.zeros(2, np.float32)).min) == "0.0"
