import numpy as np
import pytest

import primdnn as dnn
from tests.harness import check, md, run_all
from tests.oracles.pooling import pool, pool_backward
from tests.oracles.rounding import random_values, stored

ALGORITHMS = ("max", "avg_include_padding", "avg_exclude_padding")
LAST = {3: "nwc", 4: "nhwc", 5: "ndhwc"}
NAN, INF = np.nan, np.inf
GEOMETRIES = [
    ((2, 5, 9, 37), {"kernel": 3, "strides": 2, "padding": 1}),
    ((1, 67, 6, 35), {"kernel": 3, "strides": 1, "padding": 1}),
    ((1, 227, 4, 6), {"kernel": 2}),
    ((2, 33, 7, 7), {"kernel": 7}),
    ((1, 9, 19, 20), {"kernel": (19, 20)}),
    ((1, 3, 18, 20), {"kernel": (17, 18), "strides": 1, "padding": 1}),
    ((1, 3, 13, 15), {"kernel": 12, "strides": 1, "padding": 2}),
    (
        (1, 17, 61),
        {"kernel": 4, "strides": 3, "padding": [(6, 5)], "dilation": 2, "ceil_mode": True},
    ),
    ((1, 2, 4500), {"kernel": 5, "strides": 2, "padding": 2}),
    ((1, 8, 3, 5), {"kernel": 2, "strides": 1, "padding": 3}),
    ((1, 4, 9, 11), {"kernel": 3, "strides": 2, "padding": [(1, -1), (0, -2)], "ceil_mode": True}),
    (
        (2, 16, 4, 5, 9),
        {"kernel": (2, 3, 2), "strides": (1, 2, 5), "padding": 1, "dilation": (2, 1, 3)},
    ),
    ((1, 1030, 1, 1), {"kernel": 1}),
    ((1, 1, 70, 300), {"kernel": 3, "strides": 2, "padding": 1}),
]


def pooling(x, algorithm, layout=None, dst=None, **fields):
    return dnn.PoolingDesc(algorithm=algorithm, src=md(x, layout), dst=dst, **fields)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("shape", "window"), GEOMETRIES)
def test_forward(engine, rng, algorithm, shape, window):
    for dtype in ("f32", "u8", "s8", "bf16", "f16"):
        x = random_values(rng, shape, dtype)
        layout = LAST[x.ndim] if rng.random() < 0.5 else None
        expected = stored(pool(x, algorithm, **window), dtype)
        check(engine, pooling(x, algorithm, layout, **window), src=x, expected=expected)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("shape", "window"), GEOMETRIES)
def test_backward(engine, rng, algorithm, shape, window):
    x = rng.integers(-5, 5, shape).astype(np.float32)
    y = pool(x, algorithm, **window)
    forward = pooling(x, algorithm, prop_kind="forward_training", **window)
    results = check(engine, forward, src=x, expected=y, tolerance=1e-6)
    shared = [{k: v for k, v in r.items() if k == "workspace"} for r in results.values()]
    np.testing.assert_equal(shared, [shared[0]] * len(shared))
    gradient = random_values(rng, y.shape, "f32")
    check(
        engine,
        pooling(x, algorithm, LAST[x.ndim], md(gradient), prop_kind="backward_data", **window),
        hint=dnn.PrimitiveDesc(engine, forward),
        diff_dst=gradient,
        **shared[0],
        expected={"diff_src": pool_backward(x, gradient, algorithm, **window)},
        tolerance=1e-6,
    )


def test_every_byte_sum_rounds_to_even(engine):
    for taps in (1, 2, 3, 6, 14, 26, 49, 100, 127, 128, 130, 256):
        sums = np.arange(255 * taps + 1)[:: 1 + taps // 129 * 4]
        x = ((sums[:, None] + np.arange(taps)) // taps).astype(np.uint8)[None]
        desc = pooling(x, "avg_exclude_padding", "nwc", kernel=taps)
        check(engine, desc, impl="channels", src=x, expected=np.rint(sums / taps)[None, :, None])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("types", ["u8:u8", "s8:u8", "u8:s8", "s8:f32", "f32:s8"])
@pytest.mark.parametrize("scale", [0.5, -0.25, 2, "per channel"])
def test_scales_and_zero_points(engine, rng, algorithm, types, scale):
    src_type, dst_type = types.split(":")
    x, window = random_values(rng, (1, 37, 5, 10), src_type), {"kernel": 2, "padding": (1, 2)}
    axes = (1,) if scale == "per channel" else ()
    scale = np.float32(2.0 ** rng.integers(-2, 2, (37, 1, 1)) if axes else scale)
    real = pool((x.astype(np.float64) - 9) * scale, algorithm, **window)
    check(
        engine,
        pooling(x, algorithm, "nhwc", dnn.MemoryDesc(real.shape, dst_type, "any"), **window),
        dnn.Attr(scales={"src": axes, "dst": ()}, zero_points={"src": (), "dst": ()}),
        expected=stored(real / 2 + 9, dst_type),
        **{"src": x, "src_scale": scale, "src_zero_point": 9, "dst_scale": 2, "dst_zero_point": 9},
    )


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw8c"])
@pytest.mark.parametrize("kernel", [2, 6])
def test_post_ops(engine, rng, layout, kernel):
    x, bias = random_values(rng, (2, 11, 6, 6), "f32"), random_values(rng, (11, 1, 1), "f32")
    y = pool(x, "max", kernel=kernel)
    old = random_values(rng, y.shape, "f32")
    ops = [dnn.PostOp.binary("add", md(bias)), dnn.PostOp.sum(2), dnn.PostOp.eltwise("relu")]
    desc = pooling(x, "max", layout, md(old, layout), kernel=kernel)
    expected = np.maximum(y + bias + 2 * old, 0)
    check(engine, desc, dnn.Attr(post_ops=ops), src=x, post_op_0=bias, dst=old, expected=expected)


@pytest.mark.parametrize("algorithm", ALGORITHMS[::2])
@pytest.mark.parametrize("kernel", [2, 3, (6, 50)])
def test_nan_and_infinities_in_strided_views(engine, rng, algorithm, kernel):
    x = random_values(rng, (1, 70, 12, 53), "f32")
    x.flat[rng.integers(0, x.size, 240)] = [NAN, INF, -INF] * 80
    for view in (x[:, ::-2, ::-2, 3:], np.asfortranarray(x[0])[None, 3:, :6, :2:-1]):
        expected = stored(pool(view, algorithm, kernel=kernel), "f32")
        check(engine, pooling(view, algorithm, kernel=kernel), src=view, expected=expected)


RAMP, CEIL = [3, 6, 9, 12, 15, 18], {"kernel": 3, "strides": 2, "padding": 1, "ceil_mode": True}


@pytest.mark.parametrize(
    ("algorithm", "dtype", "data", "window", "expected"),
    [
        ("avg_include_padding", "f4", RAMP, CEIL, [3, 9, 15, 9]),
        ("avg_exclude_padding", "f4", RAMP, CEIL, [4.5, 9, 15, 18]),
        ("avg_include_padding", "u1", [10, 20, 60], {"kernel": 4, "ceil_mode": True}, [30]),
        ("avg_exclude_padding", "u1", [10, 20, 60], {"kernel": 4, "ceil_mode": True}, [30]),
        ("avg_exclude_padding", "u1", [7] * 7 + [6] * 7, {"kernel": 14}, [6]),
        ("max", "f4", [], {"kernel": 2, "padding": 1}, [-INF]),
        ("max", "s1", [-5], {"kernel": (1 << 31) - 1, "padding": 1 << 30}, [-5]),
        (
            "max",
            "f4",
            [NAN, 4, 4, NAN, NAN, NAN, -INF, -INF, 1, 2],
            {"kernel": 2},
            [NAN, NAN, NAN, -INF, 2],
        ),
    ],
)
def test_known_answers(engine, algorithm, dtype, data, window, expected):
    x = np.array([[data]], dtype.replace("s", "i"))
    check(engine, pooling(x, algorithm, **window), src=x, expected=[[expected]])


def test_long_sums_stay_accurate(engine):
    x = np.full((1, 2, 600, 600), 1000.1, np.float32)
    desc = pooling(x, "avg_include_padding", kernel=600)
    check(engine, desc, src=x, expected=x[..., :1, :1], tolerance=4e-6)


def test_empty_batch(engine):
    x = np.zeros((0, 3, 4, 4), np.float32)
    for outputs in run_all(engine, pooling(x, "max", kernel=2), src=x).values():
        assert outputs["dst"].shape == (0, 3, 2, 2)


def test_layouts_are_taken_as_they_lie(engine):
    for layout, kernel, name in (("nchw", 3, "rows"), ("nchw", 56, "planes"), ("nhwc", 3, "chan")):
        src = dnn.MemoryDesc((1, 64, 56, 56), "f32", layout)
        pd = dnn.PrimitiveDesc(engine, dnn.PoolingDesc(algorithm="max", src=src, kernel=kernel))
        assert pd.impl_name.startswith(name)
        assert "+reorder" not in pd.impl_name


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"kernel": 4}, "invalid_arguments", "no window fits"),
        ({"kernel": (2, 2)}, "invalid_arguments", "kernel is"),
        ({"kernel": 2, "dst": dnn.MemoryDesc((1, 1, 2))}, "invalid_arguments", "dst has dims"),
        ({"kernel": 2, "prop_kind": "backward_weights"}, "unimplemented", "no weights"),
        ({"kernel": 2, "prop_kind": "backward"}, "invalid_arguments", "hint has no workspace"),
    ],
)
def test_refusals(engine, fields, status, words):
    x = np.zeros((1, 1, 3), np.float32)
    hint = dnn.PrimitiveDesc(engine, pooling(x, "max", kernel=2))
    pd = dnn.PrimitiveDesc(engine, pooling(x, "max", **fields), hint=hint)
    assert pd.init() == status
    assert words in pd.explain()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("shape", "window"), GEOMETRIES)
def test_s32_is_exact(engine, rng, algorithm, shape, window):
    x = rng.integers(-(1 << 31), 1 << 31, shape).astype(np.int32)
    x[..., :4] = -(1 << 31)
    desc = pooling(x, algorithm, prop_kind="forward_training", **window)
    expected = np.rint(pool(x, algorithm, **window)).clip(-(1 << 31))
    fast, reference = check(engine, desc, src=x, expected=expected).values()
    np.testing.assert_equal(fast, reference)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("scale", [0.5, -0.5])
def test_s32_with_a_scale_and_a_zero_point(engine, rng, algorithm, scale):
    x, window = rng.integers(-999, 999, (2, 11, 5, 6), np.int32), {"kernel": 2, "padding": 2}
    expected = pool(scale * (x - 7), algorithm, **window)
    desc = pooling(x, algorithm, dst=dnn.MemoryDesc(expected.shape), **window)
    attr = dnn.Attr(scales={"src": ()}, zero_points={"src": ()})
    check(engine, desc, attr, src=x, src_scale=scale, src_zero_point=7, expected=expected)


@pytest.mark.parametrize(("size", "expected"), [(4, [1, 3]), (5, [1, 3, 4])])
def test_ceil_mode_drops_a_window_that_starts_past_the_input(engine, size, expected):
    x = np.arange(size, dtype=np.float32).reshape(1, 1, size)
    desc = dnn.PoolingDesc(algorithm="max", src=md(x), kernel=2, padding=[(0, 1)], ceil_mode=True)
    check(engine, desc, src=x, expected=[[expected]])
