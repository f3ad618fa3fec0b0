"""Each function against its definition in NumPy, with every keyword away from its default."""

import inspect

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import primdnn as dnn
from primdnn import functional as F
from tests.harness import assert_close

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((2, 2, 4, 6, 6), np.float32)
W = RNG.standard_normal((4, 2, 2, 2), np.float32)
C, D = RNG.uniform(0.5, 2, (2, 4)).astype(np.float32)
ROW = RNG.standard_normal(6, np.float32)
RAMP = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)


def per_channel(values):
    return values[:, None, None]


def windows(x, size, stride=1, dilation=1, padding=0, fill=0):
    x = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * 2, constant_values=fill)
    extent = (size - 1) * dilation + 1
    view = sliding_window_view(x.astype(np.float64), (extent, extent), (2, 3))
    return view[:, :, ::stride, ::stride, ::dilation, ::dilation]


def grouped_conv():
    patches = windows(X, 2, stride=2, dilation=2, padding=1).reshape(2, 2, 2, 3, 3, 2, 2)
    return np.einsum("ngchwyx,gocyx->ngohw", patches, W.reshape(2, 2, 2, 2, 2)).reshape(2, 4, 3, 3)


def normalized(x, axes, epsilon):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


CASES = [
    (
        F.conv,
        (X, W, C),
        {"strides": 2, "padding": 1, "dilation": 2, "groups": 2},
        grouped_conv() + per_channel(C),
    ),
    (
        F.deconv,
        (X, W, C[:2]),
        {"strides": 2, "padding": 1, "output_padding": 1},
        np.einsum("nchw,coyx->nohywx", X, W).reshape(2, 2, 12, 12)[..., 1:, 1:]
        + per_channel(C[:2]),
    ),
    (F.max_pool, (X,), {"kernel": 2, "strides": 1, "dilation": 2}, windows(X, 2, 1, 2).max((4, 5))),
    (F.max_pool, (RAMP,), {"kernel": [3, 3], "ceil_mode": True}, [[[[10, 11], [14, 15]]]]),
    (F.adaptive_avg_pool, (X,), {"output_size": 1}, X.mean((2, 3), keepdims=True)),
    (F.avg_pool, (X,), {"kernel": 2, "padding": 1}, windows(X, 2, 2, padding=1).mean((4, 5))),
    (
        F.avg_pool,
        (X,),
        {"kernel": 2, "padding": 1, "algorithm": "avg_exclude_padding"},
        np.nanmean(windows(X, 2, 2, padding=1, fill=np.nan), (4, 5)),
    ),
    (
        F.roi_pool,
        (RAMP, [[0, 0, 0, 4, 4]]),
        {"output_size": 2, "spatial_scale": 0.5},
        [[[[5, 6], [9, 10]]]],
    ),
    (F.cast, (X * 9,), {"dtype": "s8"}, np.trunc(X * 9)),
    (F.select, (X > 0, X, 0.5), {}, np.where(X > 0, X, 0.5)),
    (F.gather, (X, [[3], [-1]]), {"axis": 1}, X[:, [[3], [-1]]]),
    (F.gather_elements, (RAMP[0, 0], [[0], [1], [2], [-1]]), {"axis": 1}, [[0], [5], [10], [15]]),
    (F.scatter, (C, [1, 1], D[:2]), {"accumulate": True}, C + np.eye(4)[1] * D[:2].sum()),
    (F.scatter_elements, (RAMP[0, 0, :1], [[2]], 9), {"axis": 1}, [[0, 1, 9, 3]]),
    (F.pad, (X, (1, 2)), {"mode": "reflect"}, np.pad(X, (1, 2), "reflect")),
    (
        F.rotary,
        (RAMP[:, :, :1], [[1], [0]], [[0], [1]], [1]),
        {"interleaved": True},
        [[[[-1, 0, 2, 3]]]],
    ),
    (F.cumsum, (X,), {"axis": 1}, X.cumsum(1)),
    (F.arg_max, (X,), {"axis": 1}, X.argmax(1)),
    (F.arg_min, (X,), {"axis": -1}, X.argmin(-1)),
    (F.roi_align, (RAMP, [[0, 1, 1, 3, 3]]), {"output_size": 1}, [[[[7.5]]]]),
    (
        F.roi_align,
        (RAMP, [[0, 1, 1, 3, 3]]),
        {"output_size": 1, "aligned": False, "algorithm": "max"},
        [[[[12.5]]]],
    ),
    (F.reorder, (X * 99,), {"dtype": "s8"}, np.rint(X * 99).clip(-128, 127)),
    (F.transpose, (X,), {"axes": [1, -1, 0, 2]}, X.transpose(1, 3, 0, 2)),
    (F.reshape, (X,), {"shape": (9, -1)}, X.reshape(9, -1)),
    (F.matmul, (X, Y[0], ROW), {}, X @ Y[0] + ROW),
    (F.inner_product, (X, Y, C[:2]), {}, np.tensordot(X, Y, [(1, 2, 3)] * 2) + C[:2]),
    (F.eltwise, (X,), {"algorithm": "linear", "alpha": 2, "beta": 3}, 2 * X + 3),
    (F.binary, (X, ROW), {"algorithm": "sub"}, X - ROW),
    (F.binary, (X, 3), {"algorithm": "mul"}, X * 3),
    (F.softmax, (X,), {"axis": 1, "log": True}, np.log(softmax(X, 1))),
    (F.layer_norm, (X, ROW, -ROW), {"epsilon": 0.1}, normalized(X, 3, 0.1) * ROW - ROW),
    (F.layer_norm, (X,), {"rms": True}, X / np.sqrt((X * X).mean(3, keepdims=True) + 1e-5)),
    (F.batch_norm, (X, None, D), {}, normalized(X, (0, 2, 3), 1e-5) + per_channel(D)),
    (
        F.batch_norm,
        (X, C, None, C, D),
        {"epsilon": 1},
        (X - per_channel(C)) * per_channel(C / np.sqrt(D + 1)),
    ),
    (
        F.group_norm,
        (X, C),
        {"groups": 2},
        normalized(X.reshape(4, -1), 1, 1e-5).reshape(X.shape) * per_channel(C),
    ),
    (F.reduction, (X,), {"algorithm": "mean", "axes": (0, 2)}, X.mean((0, 2), keepdims=True)),
    (F.resampling, (X,), {"algorithm": "nearest", "output_size": 12}, X.repeat(2, 2).repeat(2, 3)),
    (F.lrn, (X,), {"size": 1, "alpha": 2, "beta": 0.5}, X / np.sqrt(1 + 2 * X * X)),
    (F.prelu, (X, ROW), {}, np.where(X < 0, X * ROW, X)),
    (F.shuffle, (X,), {"groups": 2, "axis": -1}, X[..., [0, 3, 1, 4, 2, 5]]),
    (F.concat, ([X, Y[:, :1]],), {"axis": 1}, np.concatenate([X, Y[:, :1]], 1)),
    (F.sum, ([X, Y, X],), {}, 2 * X + Y),
    (
        F.attention,
        (X, Y, X, ROW),
        {"scale": 0.3, "causal": True},
        softmax(np.where(np.tri(6), 0.3 * X @ Y.swapaxes(2, 3) + ROW, -np.inf), 3) @ X,
    ),
]


def reversed_in_memory(array):
    return np.flip(np.flip(array).copy("F"))


def field_of_records(array):
    records = np.zeros(array.shape, [("pad", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def test_every_function_has_a_case():
    public = {f for name, f in inspect.getmembers(F, inspect.isfunction) if name in F.__all__}
    assert {case[0] for case in CASES} | {F.top_k, F.rnn} == public


@pytest.mark.parametrize(
    ("function", "args", "options", "expected"), CASES, ids=[c[0].__name__ for c in CASES]
)
def test_function(function, args, options, expected):
    for placed in (np.asarray, reversed_in_memory, field_of_records):
        given = [placed(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        result = function(*given, **options)
        assert_close(result, expected, 1e-5)
    out = reversed_in_memory(np.full_like(result, 77))
    assert function(*args, **options, out=out) is out
    assert_close(out, expected, 1e-5)


def test_in_place_and_memory_arguments():
    memory = dnn.Memory.from_array(X.copy())
    F.eltwise(memory, "relu", out=memory)
    assert np.array_equal(memory.numpy(), np.maximum(X, 0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.softmax(X.astype(float)), r"src.*float64.*astype"),
        (lambda: F.softmax("text"), "src must be a tensor"),
        (lambda: F.softmax(None), "src"),
        (lambda: F.conv(X, None), "weights"),
        (lambda: F.softmax([[1], [1, 2]]), "regular list"),
        (lambda: F.softmax(X, out=Y[0]), "dst has dims"),
        (lambda: F.softmax(X, out=[0.0]), "out must be a tensor"),
        (lambda: F.transpose(Y[0, 0], out=Y[0, 0]), "overlaps"),
        (lambda: F.avg_pool(X, 2, algorithm="max"), "algorithm is 'max'"),
        (lambda: F.batch_norm(X, mean=C), "together"),
        (lambda: F.reorder(X, dtype="s8", out=Y), "ask for"),
        (lambda: [F.max_pool(X, kernel) for kernel in (1, True)], "kernel is True"),
        (lambda: [F.max_pool(X, kernel) for kernel in ((2, 2), (2, 2.0))], r"kernel\[1\] is 2.0"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(dnn.InvalidArgumentsError, match=message):
        call()


@pytest.mark.parametrize(
    ("function", "w"),
    [(F.conv, X[:1]), (F.deconv, W[:, :1]), (F.matmul, X), (F.inner_product, X[:1])],
)
def test_bias_is_b(function, w):
    assert_close(function(X, w, bias=C[:1]), function(X, w) + C[0], 1e-6)
    with pytest.raises(dnn.InvalidArgumentsError, match="only one"):
        function(X, w, C[:1], bias=C[:1])


def test_descriptor_keywords_in_their_other_spellings():
    assert_close(F.max_pool(X, 2, algorithm="max"), F.max_pool(X, 2))
    for alpha in (np.array(0.5), dnn.DataType.BF16.numpy.type(0.5)):
        assert_close(F.eltwise(X, "relu", alpha=alpha), np.maximum(X, X / 2))
    with pytest.raises(dnn.InvalidArgumentsError, match="scale is True"):
        F.layer_norm(X, scale=True)


RELU, NEGATE = dnn.PostOp.eltwise("relu"), dnn.PostOp.eltwise("linear", -1, 0)


@pytest.mark.parametrize(("function", "args", "options"), [case[:3] for case in CASES])
def test_post_ops_wherever_the_primitive_takes_them(function, args, options):
    plain = function(*args, **options)
    if "post_ops" not in inspect.signature(function).parameters:
        with pytest.raises(TypeError, match="post_ops"):
            function(*args, **options, post_ops=[RELU])
        return
    fused = function(*args, **options, post_ops=[RELU, NEGATE])
    np.testing.assert_allclose(np.float64(fused), -np.maximum(np.float64(plain), 0), 1e-2)


def test_post_ops_that_read_a_tensor():
    x, row = np.float32([[1, -2], [3, 4]]), np.float32([10, 20])
    add = dnn.PostOp.binary("add", dnn.MemoryDesc((2,)))
    for operand in (row, np.repeat(row, 2)[::2], [10, 20]):
        y = F.matmul(x, x, post_ops=[RELU, add], post_op_1=operand)
        assert y.tolist() == [[10, 20], [25, 30]]
    assert F.eltwise(x, "abs", post_ops=[dnn.PostOp.sum()], out=y).tolist() == [[11, 22], [28, 34]]
    for keywords, error, words in [
        ({"post_ops": [add]}, dnn.InvalidArgumentsError, "post_op_0 is missing"),
        ({"post_op_0": row}, dnn.InvalidArgumentsError, "post_op_0 is unexpected"),
        ({"post_ops": [add], "post_op_0": x}, dnn.InvalidArgumentsError, "post_op_0 must be"),
        ({"post_ops": [dnn.PostOp.sum()]}, dnn.InvalidArgumentsError, "out is missing"),
        ({"post_ops": "relu"}, dnn.InvalidArgumentsError, "post_ops is 'relu'"),
        ({"stride": 2}, TypeError, "unexpected keyword argument 'stride'"),
    ]:
        with pytest.raises(error, match=words):
            F.matmul(x, x, **keywords)
