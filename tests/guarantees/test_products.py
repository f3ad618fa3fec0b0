"""What holds for sums of products on hostile values: Winograd's error, NaN, denormals, length."""

import numpy as np
import pytest

import primdnn as dnn
from primdnn import MemoryDesc
from tests.harness import assert_close, check, md, run_all
from tests.oracles import product as oracle

TERMS = 1 << 18
LAPLACIAN = np.float32([[[[0, 1, 0], [1, -4, 1], [0, 1, 0]]]])


def winograd_error(engine, x, w, **geometry):
    """The worst error, over the largest input times the sum of a filter's absolute weights."""
    desc = dnn.ConvolutionDesc(src=md(x), weights=md(w), algorithm="winograd", **geometry)
    reach = np.float64(abs(x).max()) * np.float64(abs(w)).sum((1, 2, 3))[:, None, None]
    expected = oracle.convolution(x, w, **geometry)
    results = run_all(engine, desc, src=x, weights=w).values()
    return np.max([abs(each["dst"] - expected) / reach for each in results])


def test_winograds_error_follows_the_inputs_where_the_outputs_cancel(engine, rng):
    x = np.float32(rng.uniform(999, 1001, (1, 1, 30, 30)))
    assert winograd_error(engine, x, LAPLACIAN) < 1e-6


@pytest.mark.parametrize("channels", [1, 256])
@pytest.mark.parametrize("size", [1, 1e35])
def test_winograds_worst_error_and_its_range(engine, rng, channels, size):
    """Signs that the transforms amplify, one tap at a time, and errors that never average out."""
    x = rng.choice([-size, size], (12, 1, 6, 6)) * rng.uniform(0.9, 1, (12, 1, 6, 6))
    x[0] = size * np.outer(*[[1, 1, -1, -1, 1, 1]] * 2)
    w = np.eye(9).reshape(9, 1, 3, 3) * rng.uniform(0.5, 1, (9, 1, 1, 1)) / channels
    assert winograd_error(engine, *(np.float32(np.repeat(a, channels, 1)) for a in (x, w))) < 5e-4


@pytest.mark.parametrize(("taps", "stride"), [(2, 1), (4, 1), (5, 1), (6, 1), (7, 1), (13, 2)])
def test_winograds_error_along_one_axis(engine, rng, taps, stride):
    """The worst as above, at the end of its range; and then a network's usual weights."""
    x = rng.choice([-1e35, 1e35], (64, 1, 1, 10 * stride)) * rng.uniform(0.9, 1, (64, 1, 1, 1))
    w = np.resize(np.eye(taps), (32, 1, 1, taps)) * rng.uniform(0.5, 1, (32, 1, 1, 1)) / 256
    x, w = (np.float32(np.repeat(a, 256, 1)) for a in (x, w))
    assert winograd_error(engine, x, w, strides=stride) < 5e-4

    x, w = rng.random((1, 1024, 1, 40), np.float32), rng.standard_normal((32, 1024, 1, taps), "f")
    desc = dnn.ConvolutionDesc(src=md(x), weights=md(w), strides=stride, algorithm="winograd")
    expected = oracle.convolution(x, w, strides=stride)
    check(engine, desc, expected=expected, tolerance=2e-5, src=x, weights=w)


GEOMETRIES = [
    ((2, 3, 9, 10), (5, 3, 3, 3), {"padding": 1}),
    ((1, 17, 9, 10), (18, 17, 3, 2), {"padding": 2, "strides": (2, 3)}),
    ((1, 16, 9, 10), (16, 1, 3, 3), {"padding": 2, "dilation": 2, "groups": 16}),
    ((1, 12, 9, 10), (6, 4, 1, 3), {"padding": (0, 1), "strides": 2, "groups": 3}),
]


@pytest.mark.parametrize(("x_dims", "w_dims", "geometry"), GEOMETRIES, ids=str)
@pytest.mark.parametrize("prop_kind", ["forward_inference", "backward_data", "backward_weights"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_how_far_a_nan_reaches(engine, rng, x_dims, w_dims, geometry, prop_kind, bad):
    """One in the tensor that is padded reaches only the results that read it. One in the other
    factor may also meet the padding, and so reach the rest of its channel."""
    y_dims = (x_dims[0], w_dims[0], *oracle.output_size(x_dims[2:], w_dims[2:], **geometry))
    dims = {"src": x_dims, "weights": w_dims, "diff_dst": y_dims}
    padded, other, result, compute = {
        "forward_inference": ("src", "weights", "dst", oracle.convolution),
        "backward_data": (
            "diff_dst",
            "weights",
            "diff_src",
            lambda y, w, **g: oracle.adjoint(y, w, x_dims[2:], **g),
        ),
        "backward_weights": (
            "src",
            "diff_dst",
            "diff_weights",
            lambda x, y, **g: oracle.weights_gradient(x, y, w_dims[2:], **g),
        ),
    }[prop_kind]
    tensors = {"src": MemoryDesc(x_dims), "weights": MemoryDesc(w_dims)}
    desc = dnn.ConvolutionDesc(prop_kind=prop_kind, algorithm="direct", **tensors, **geometry)
    for spoiled in (padded, other):
        inputs = {name: rng.uniform(1, 2, dims[name]) for name in (padded, other)}
        inputs[spoiled].flat[[0, inputs[spoiled].size // 2, -1]] = bad
        expected = compute(*inputs.values(), **geometry)
        reached = may_reach = ~np.isfinite(expected)
        if spoiled == other:
            inputs_everywhere = inputs | {other: inputs[other].sum((2, 3), keepdims=True)}
            planes = (np.broadcast_to(a, dims[name]) for name, a in inputs_everywhere.items())
            everywhere = ~np.isfinite(compute(*planes, **geometry))
            may_reach = np.broadcast_to(everywhere.any((2, 3), keepdims=True), reached.shape)
        for name, outputs in run_all(engine, desc, **inputs).items():
            assert not np.isfinite(outputs[result][reached]).any(), name
            assert_close(outputs[result][~may_reach], expected[~may_reach], 3e-6, name)


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_denormals_are_kept_except_by_the_bf16_dot_product(engine, dtype):
    numpy_type = dnn.DataType(dtype).numpy
    x, w = np.full((9, 4, 1), 2.0**-130, numpy_type), np.full((20, 4, 1), 2.0**10, numpy_type)
    for kind in (dnn.ConvolutionDesc, dnn.InnerProductDesc):
        desc = kind(src=md(x), weights=md(w))
        for name, outputs in run_all(engine, desc, src=x, weights=w).items():
            allowed = {2.0**-118, 0} if ":avx512_bf16" in name else {2.0**-118}
            assert {*np.float64(outputs["dst"]).flat} <= allowed, name


@pytest.mark.parametrize(
    ("kind", "src", "weights", "fields"),
    [
        (dnn.ConvolutionDesc, (1, 1, TERMS, 1), (1, 1, TERMS, 1), {}),
        (dnn.ConvolutionDesc, (1, 2, 64, 64, 64), (2, 1, 64, 64, 64), {"groups": 2}),
        (
            dnn.ConvolutionDesc,
            (1, TERMS // 8, 3, 3),
            (1, TERMS // 8, 3, 3),
            {"algorithm": "direct"},
        ),
        (dnn.ConvolutionDesc, (1, 1, 2 * TERMS - 1), (1, 1, TERMS), {"dilation": 2}),
        (dnn.DeconvolutionDesc, (1, TERMS, 1), (TERMS, 1, 2), {}),
        (dnn.DeconvolutionDesc, (1, 1, TERMS, 1), (1, 1, TERMS, 1), {"padding": (TERMS - 1, 0)}),
        (dnn.MatmulDesc, (9, TERMS), (TERMS, 1), {}),
    ],
    ids=str,
)
def test_long_sums_over_any_axis_are_blocked(engine, kind, src, weights, fields):
    x, w = np.full(src, 0.1, np.float32), np.ones(weights, np.float32)
    terms = w.size // 2 if weights[-1] == 2 or "groups" in fields else w.size
    results = run_all(engine, kind(src=md(x), weights=md(w), **fields), src=x, weights=w)
    for name, outputs in results.items():
        np.testing.assert_allclose(outputs["dst"], 0.1 * terms, 5e-5, err_msg=name)


@pytest.mark.parametrize("dims", [(1, 2, TERMS, 1), (TERMS, 2, 1, 1)])
def test_a_depthwise_gradient_of_short_lines_is_blocked(engine, dims):
    x, y = np.ones(dims, np.float32), np.full(dims, 0.1, np.float32)
    weights = MemoryDesc((2, 1, 1, 1))
    desc = dnn.ConvolutionDesc(prop_kind="backward_weights", src=md(x), weights=weights, groups=2)
    expected = {"diff_weights": np.full(weights.dims, 0.1 * TERMS)}
    check(engine, desc, expected=expected, tolerance=5e-5, src=x, diff_dst=y)


@pytest.mark.parametrize("dims", [(512, 512), (1, TERMS), (TERMS, 1)])
def test_the_mean_of_a_large_window_or_bin_is_blocked(engine, dims):
    x, expected = np.full((1, 2, *dims), 0.1, np.float32), np.full((1, 2, 1, 1), 0.1)
    desc = dnn.PoolingDesc(algorithm="avg_include_padding", src=md(x), kernel=dims)
    check(engine, desc, expected=expected, tolerance=5e-5, src=x)
    rois = np.float32([[0, 0, 0, *dims[::-1]]])
    desc = dnn.RoiAlignDesc(algorithm="avg", src=md(x), rois=md(rois), output_size=1)
    check(engine, desc, expected=expected, tolerance=5e-5, src=x, rois=rois)
