"""Every function of `primdnn.functional` means the same in a trace as it does eagerly."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import primdnn as dnn
import primdnn.functional as F
from primdnn import PostOp

RNG = np.random.default_rng(0)


def real(*dims, dtype=np.float32):
    return RNG.standard_normal(dims).astype(dtype)


def whole(*dims, dtype=np.int8, low=-128, high=128):
    return RNG.integers(low, high, dims).astype(dtype)


def image(n):
    return [real(n, 4, n + 5, 2 * n + 5)]


def byte_image(n):
    return [whole(n, 4, n + 5, 2 * n + 5)]


def rows(n):
    return [real(n, n + 2, 8)]


def byte_rows(n):
    return [whole(n, n + 2, 8)]


def two(n):
    return [real(n, n + 2, 8), real(n + 2, 1)]


def heads(n):
    return [real(n, 4, n + 1, 8), real(n, 2, n + 3, 8), real(n, 2, n + 3, 6)]


def boxes(n):
    return [*image(n), np.array([[0, 0, 1, 4, 5]] * n, np.float32)]


def indexed(n):
    return [*rows(n), whole(n, 1, 3, dtype=np.int64, low=-8, high=8)]


W, B, V4, V8 = real(6, 4, 3, 3), real(6), real(4), real(8)
W8, GROUPED, MATRIX = whole(6, 4, 3, 3), real(4, 2, 3, 2), real(8, 6)
TABLES, LSTM, GRU = real(2, 20, 4), real(2, 2, 32, 8), real(2, 1, 24, 8)
RELU = [PostOp.eltwise("relu")]
ADD_ROW = [PostOp.binary("add", dnn.MemoryDesc((6,), "f32")), *RELU]

# A function's name, the inputs of a given scale, and a call.
CASES = [
    ("adaptive_avg_pool", image, lambda x: F.adaptive_avg_pool(x, (None, x.shape[3] // 2))),
    ("arg_max", rows, lambda x: F.arg_max(x, -2)),
    ("arg_min", byte_rows, lambda x: F.arg_min(x, 2)),
    ("attention", heads, lambda *x: F.attention(*x, scale=0.3, causal=True, window=2)),
    ("attention", heads, lambda q, k, v: F.attention(q, k, v, k[:, :1, None, :, 0] > 0)),
    (
        "attention",
        lambda n: [x[:1] for x in heads(n)],
        lambda *x: F.attention(*x, causal="bottom_right", key_lengths=[x[1].shape[2] - 1]),
    ),
    ("avg_pool", image, lambda x: F.avg_pool(x, 3, strides=2, padding=1, ceil_mode=True)),
    ("avg_pool", byte_image, lambda x: F.avg_pool(x, (2, 3))),
    ("batch_norm", image, lambda x: F.batch_norm(x, V4, V4, V4, V4 * V4 + 1)),
    ("batch_norm", image, lambda x: F.batch_norm(x, None, V4, V4, V4 * V4 + 1, post_ops=RELU)),
    ("batch_norm", image, lambda x: F.batch_norm(x, V4)),
    ("binary", two, lambda x, y: F.binary(y, x, "sub", post_ops=RELU)),
    ("binary", two, lambda x, y: F.binary(x, y, "gt")),
    ("binary", rows, lambda x: F.binary(x, x.shape[1], "div")),
    ("binary", rows, lambda x: F.eltwise(F.binary(2, x, "mul", wrap=True), "relu")),
    ("binary", byte_rows, lambda x: F.binary(F.binary(x, 100, "add"), 0.5, "mul")),
    ("binary", byte_rows, lambda x: F.binary(x, x, "mul", wrap=True)),
    ("cast", rows, lambda x: F.cast(x * 9, "s32")),
    ("concat", rows, lambda x: F.concat([x, x[:, 1:], x.astype(np.float16)], -2)),
    ("conv", image, lambda x: F.conv(x, W, B, strides=(2, 1), padding=((0, 1), 2), dilation=2)),
    ("conv", image, lambda x: F.conv(x, GROUPED, groups=2, post_ops=RELU)),
    ("conv", byte_image, lambda x: F.conv(x, W8)),
    ("conv", lambda n: [*image(n), real(n, 4, 2, n)], F.conv),
    ("cumsum", byte_rows, lambda x: F.cumsum(x, -1)),
    ("deconv", image, lambda x: F.deconv(x, GROUPED, strides=2, padding=1, output_padding=1)),
    ("eltwise", rows, lambda x: F.eltwise(x, "clip", alpha=-0.5, beta=0.25)),
    ("eltwise", byte_rows, lambda x: F.eltwise(F.eltwise(x, "neg"), "linear", alpha=1.5, beta=3)),
    ("gather", indexed, lambda x, i: F.gather(x, i, -1)),
    ("gather", rows, lambda x: F.gather(x, x.shape[1] - 1, 1)),
    ("gather", rows, lambda x: F.gather(MATRIX, [0, x.shape[0]])),
    ("gather_elements", indexed, lambda x, i: F.gather_elements(x, i, 2)),
    ("group_norm", image, lambda x: F.group_norm(x, V4, V4, groups=2, post_ops=RELU)),
    ("inner_product", lambda n: [real(n, 4, 3, 3)], lambda x: F.inner_product(x, W, B)),
    ("inner_product", lambda n: [whole(n, 4, 3, 3)], lambda x: F.inner_product(x, W8)),
    ("layer_norm", rows, lambda x: F.layer_norm(x, V8.astype(bfloat16), V8, rms=True)),
    ("layer_norm", rows, lambda x: F.layer_norm(x, None, x[0, 0].astype(np.float16))),
    ("lrn", image, lambda x: F.lrn(x, 3, alpha=0.5)),
    ("matmul", rows, lambda x: F.matmul(x, MATRIX, post_ops=ADD_ROW, post_op_0=B)),
    ("matmul", rows, lambda x: F.matmul(x, x[:1].transpose(0, 2, 1), x[..., :1])),
    ("matmul", byte_rows, lambda x: F.matmul(x, W8.reshape(8, -1))),
    ("matmul", rows, lambda x: F.matmul(x, V8, x[0, :, 0])),
    ("matmul", rows, lambda x: F.matmul(V8, x.swapaxes(1, 2), x[..., 0])),
    ("matmul", rows, lambda x: F.matmul(x[0, 0], V8, 2.0)),
    (
        "max_pool",
        image,
        lambda x: F.max_pool(F.conv(x, W, strides=2, padding="same"), 3, padding="same"),
    ),
    ("max_pool", image, lambda x: F.max_pool(x, 2)),
    ("max_pool", byte_image, lambda x: F.max_pool(x, 2, strides=1, dilation=2, padding=1)),
    ("pad", rows, lambda x: F.pad(x, (1, 2), value=3)),
    ("pad", rows, lambda x: F.pad(x, [(0, 0), (0, -x.shape[1] % 4), (2, 1)], "reflect")),
    ("prelu", rows, lambda x: F.prelu(x, V8)),
    ("reduction", rows, lambda x: F.reduction(x, "mean", (-1, 0))),
    ("reduction", byte_rows, lambda x: F.reduction(x, "sum", 1)),
    ("reorder", image, lambda x: F.reorder(x * 100, dtype="u8", layout="nhwc")),
    ("resampling", image, lambda x: F.resampling(x, "linear", scales=(1.5, 2))),
    ("resampling", image, lambda x: F.resampling(x, "nearest", (x.shape[3] + 1, 4))),
    ("reshape", rows, lambda x: F.reshape(x.T, (x.shape[0], -1, 2))),
    ("rnn", rows, lambda x: F.rnn(x, *LSTM, algorithm="lstm", direction="both")),
    ("rnn", rows, lambda x: F.rnn(x, *GRU, algorithm="gru", state=x[:1])),
    ("roi_align", boxes, lambda x, rois: F.roi_align(x, rois, (2, 3))),
    ("roi_pool", boxes, lambda x, rois: F.roi_pool(x, rois, 2)),
    ("rotary", heads, lambda x, *_: F.rotary(x, *TABLES, interleaved=True)),
    ("scatter", rows, lambda x: F.scatter(x, [0, -1], x[:, :2], 1, accumulate=True)),
    ("scatter_elements", indexed, lambda x, i: F.scatter_elements(x, i, 7.0, -1)),
    ("select", two, lambda x, y: F.select(y > 0, x, -1)),
    ("select", byte_rows, lambda x: F.select(x, 1, 2)),
    ("shuffle", image, lambda x: F.shuffle(x, 2)),
    ("softmax", rows, lambda x: F.softmax(x, -2, log=True)),
    ("sum", rows, lambda x: F.sum([x, x[::-1], x], post_ops=RELU)),
    ("top_k", rows, lambda x: F.top_k(x, x.shape[1] - 1, 1, largest=False)),
    ("transpose", rows, lambda x: F.transpose(x, (1, -1, 0))),
]
each_case = pytest.mark.parametrize(
    ("inputs", "function"), [pytest.param(*case, id=name) for name, *case in CASES]
)


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def assert_same(actual, expected):
    for got, wanted in zip(as_tuple(actual), as_tuple(expected), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=2e-5)


def test_every_function_has_a_case():
    assert {name for name, *_ in CASES} == set(F.__all__)


@each_case
def test_one_trace_gives_the_eager_result_at_every_size(inputs, function):
    traces = []

    @dnn.compile
    def model(*tensors):
        traces.append(results := function(*tensors))
        return results, [(each.shape, each.dtype) for each in as_tuple(results)]

    for scale in (2, 1, 5):
        arrays = inputs(scale)
        (actual, described), expected = model(*arrays), function(*arrays)
        assert_same(actual, expected)
        assert described == [(each.shape, each.dtype) for each in as_tuple(expected)]
    assert len(traces) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x, out: F.eltwise(x * 90, "abs", out=out),
        lambda x, out: F.binary(x, 0.25, "gt", out=out),
        lambda x, out: F.softmax(x, out=out),
        lambda x, out: F.transpose(x.T, out=out),
        lambda x, out: F.top_k(x, 8, out=out if out.dtype == x.dtype else None)[1],
        lambda x, out: F.matmul(x, np.eye(8, dtype="f"), out=out, post_ops=[PostOp.sum()]),
        lambda x, out: F.eltwise(x, "abs", out=out, post_ops=[PostOp.sum(0.5, 3), *RELU]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_out_decides_the_type(function, dtype):
    (x,), expected = rows(3), whole(8, 5, 3).astype(dtype).T
    actual = expected.copy(order="K")
    assert_same(dnn.compile(function)(x, actual), function(x, expected))
    assert_same(actual, expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.conv(x, W[:, :3]),
        lambda x: F.conv(x, W, V4),
        lambda x: F.conv(x, W, strides=0),
        lambda x: F.conv(x, W.astype(np.float64)),
        lambda x: F.eltwise(x, "no such thing"),
        lambda x: F.softmax(x, 4),
        lambda x: F.reshape(x, (5, -1, 11)),
        lambda x: F.eltwise(x, "relu", post_ops=[PostOp.sum()]),
        lambda x: F.eltwise(x, "relu", out=x[:1]),
        lambda x: F.cumsum(x, 1.0),
    ],
)
def test_errors_are_the_eager_ones(function):
    (x,) = image(2)
    with pytest.raises(dnn.Error) as eager:
        function(x)
    with pytest.raises(eager.type) as traced:
        dnn.compile(function)(x)
    assert str(eager.value).endswith(str(traced.value))


def test_a_later_call_with_wrong_sizes_names_the_line():
    model = dnn.compile(lambda x: F.conv(x, W))
    model(*image(1))
    with pytest.raises(dnn.InvalidArgumentsError, match=r"convolution at test_compile_func.*:\d"):
        model(real(1, 5, 6, 6))


def test_a_folded_batch_norm_still_checks_its_channels():
    model = dnn.compile(lambda x: F.batch_norm(x, V4, V4, V4, V4 * V4))
    model(*image(1))
    with pytest.raises(dnn.InvalidArgumentsError, match="scale must be"):
        model(real(1, 1, 6, 6))
