import ml_dtypes
import numpy as np
import pytest

import primdnn as dnn
from tests.harness import assert_close, check, md, run

SHAPES = [
    ((1, 1), (1, 1)),
    ((1, 37), (37, 70)),
    ((2, 1100), (1100, 19)),
    ((8, 16), (16, 600)),
    ((3, 9), (9, 1)),
    ((9, 1), (1, 64)),
    ((50, 333), (333, 77)),
    ((205, 20), (20, 272)),
    ((3, 4, 5), (1, 5, 6)),
    ((7, 9), (2, 9, 16)),
    ((2, 1, 13, 8), (3, 8, 32)),
    ((2, 3, 11, 7), (7, 48)),
]
LOPSIDED = [
    ((300, 700), (700, 3)),
    ((2, 2, 600), (2, 600, 300)),
    ((3, 50000), (50000, 3)),
    ((1100, 3), (3, 3)),
    ((1100, 40), (40, 2)),
    ((300, 3, 3), (300, 3, 3)),
    ((5, 70, 1, 9), (70, 9, 1)),
    ((90, 12, 16), (90, 16, 17)),
    ((12, 300), (300, 290)),
]


def as_laid_out(a, how):
    if how == "any":
        return md(a, "any")
    views = {"plain": a, "transposed": a.swapaxes(-1, -2).copy().swapaxes(-1, -2)}
    return md(views.get(how, np.repeat(a, 2, -1)[..., ::-1, ::2]))


@pytest.mark.parametrize(("a", "b"), SHAPES + LOPSIDED, ids=str)
@pytest.mark.parametrize("how", ["any", "plain", "transposed", "strided"])
def test_f32(engine, rng, a, b, how):
    x, w, bias = (rng.standard_normal(shape, np.float32) for shape in (a, b, b[-1:]))
    desc = dnn.MatmulDesc(src=as_laid_out(x, how), weights=as_laid_out(w, how), bias=md(bias))
    expected = np.maximum(x.astype(np.float64) @ w + bias, -1)
    attr = dnn.Attr(post_ops=[dnn.PostOp.eltwise("clip", -1, np.inf)])
    check(engine, desc, attr, expected=expected, tolerance=2e-6, src=x, weights=w, bias=bias)


@pytest.mark.parametrize(("a", "b"), LOPSIDED[3:], ids=str)
def test_a_bare_product(engine, rng, a, b):
    x, w = (np.float32(rng.integers(-9, 9, shape)) for shape in (a, b))
    check(engine, dnn.MatmulDesc(src=md(x), weights=md(w)), expected=x @ w, src=x, weights=w)


@pytest.mark.parametrize(
    ("a", "b"),
    [((9,), (9,)), ((9,), (9, 20)), ((20, 9), (9,)), ((9,), (2, 3, 9, 5)), ((2, 3, 11, 9), (9,))],
    ids=str,
)
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_a_factor_may_be_a_vector(engine, rng, a, b, dtype):
    x, w = (rng.integers(-9, 9, shape).astype(dtype) for shape in (a, b))
    product = np.float64(x) @ w
    bias, scales = np.float32(rng.integers(-9, 9, product.shape)), {}
    if len(b) > 1:
        scales["weights_scale"] = rng.integers(1, 4, b[-1])
    attr = dnn.Attr(scales={"weights": (-1,)} if scales else {})
    desc = dnn.MatmulDesc(src=md(x), weights=md(w), bias=md(np.asarray(bias)))
    expected = product * scales.get("weights_scale", 1) + bias
    check(engine, desc, attr, expected=expected, src=x, weights=w, bias=bias, **scales)
    assert_close(dnn.functional.matmul(x, w), product)


@pytest.mark.parametrize("bias_dims", [(), (7, 1), (7, 32), (2, 1, 32), (2, 7, 32)])
def test_the_bias_broadcasts(engine, rng, bias_dims):
    x, w, b = (rng.integers(-9, 9, s).astype(np.float32) for s in ((2, 7, 5), (5, 32), bias_dims))
    desc = dnn.MatmulDesc(src=md(x), weights=md(w), bias=md(np.asarray(b)))
    check(engine, desc, expected=x @ w + b, src=x, weights=w, bias=b)


@pytest.mark.parametrize(("a", "b"), SHAPES[1::2], ids=str)
@pytest.mark.parametrize("how", ["plain", "transposed"])
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
def test_half_types_round_once(engine, rng, a, b, how, dtype):
    x, w = (rng.integers(-20, 20, shape).astype(dtype) for shape in (a, b))
    expected = (x.astype(np.float64) @ w.astype(np.float64)).astype(dtype)
    desc = dnn.MatmulDesc(src=md(x), weights=as_laid_out(w, how))
    check(engine, desc, expected=expected, src=x, weights=w)


@pytest.mark.parametrize(("a", "b"), SHAPES, ids=str)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("varying", [False, True])
def test_int8_is_exact(engine, rng, a, b, dtype, varying):
    x, w = rng.integers(0, 256, a).astype(dtype), rng.integers(0, 256, b).astype(np.int8)
    desc = dnn.MatmulDesc(src=md(x), weights=as_laid_out(w, "transposed" if varying else "plain"))
    if varying:
        z, v = rng.integers(-300, 300, (a[-2], 1)), rng.integers(-128, 128, b[-1])
        attr = dnn.Attr(zero_points={"src": (-2,), "weights": (-1,)})
        values = {"src_zero_point": z, "weights_zero_point": v}
    else:
        z, v, attr, values = 9, 0, dnn.Attr(zero_points={"src": ()}), {"src_zero_point": 9}
    expected = (x.astype(np.int64) - z) @ (w.astype(np.int64) - v)
    check(engine, desc, attr, expected=expected, src=x, weights=w, **values)


@pytest.mark.parametrize("how", ["plain", "transposed"])
def test_a_few_rows_of_int8_read_plain_weights_in_place(engine, rng, how):
    x, w = rng.integers(200, 256, (3, 1500), np.uint8), rng.integers(-128, -99, (1500, 70), np.int8)
    z = np.array([[0], [-1000], [255]])
    desc = dnn.MatmulDesc(src=md(x), weights=as_laid_out(w, how))
    attr, expected = dnn.Attr(zero_points={"src": (0,)}), (x - z) @ w
    results = check(engine, desc, attr, expected=expected, src=x, weights=w, src_zero_point=z)
    assert any(name.startswith("gemv") and "+reorder" not in name for name in results)


def test_scales_by_row_and_by_column(engine, rng):
    x, w = rng.integers(-9, 9, (2, 10, 7), np.int8), rng.integers(-9, 9, (7, 20), np.int8)
    rows, cols = 2.0 ** rng.integers(-3, 3, (2, 10, 1)), 2.0 ** rng.integers(-3, 3, 20)
    desc = dnn.MatmulDesc(src=md(x), weights=md(w))
    attr = dnn.Attr(scales={"src": (0, 1), "weights": (1,)})
    expected = (x * rows) @ (w * cols)
    check(
        engine, desc, attr, expected=expected, src=x, weights=w, src_scale=rows, weights_scale=cols
    )


def test_products_do_not_saturate(engine):
    desc = dnn.MatmulDesc(src=dnn.MemoryDesc((1, 3), "u8"), weights=dnn.MemoryDesc((3, 2), "s8"))
    inputs = {"src": [250, 240, 3], "weights": [120, -128, 125, -128, -7, 1]}
    check(engine, desc, expected=[[59979, -62717]], **inputs)
    attr = dnn.Attr(zero_points={"src": (), "weights": ()})
    inputs |= {"src_zero_point": 10, "weights_zero_point": -20}
    check(engine, desc, attr, expected=[[66859, -50907]], **inputs)


def test_the_longest_integer_sum_is_exact(engine):
    x, w = np.full((1, 65793), 255, np.uint8), np.full((65793, 1), -128, np.int8)
    desc = dnn.MatmulDesc(src=md(x), weights=md(w))
    check(engine, desc, expected=[[-255 * 128 * 65793]], src=x, weights=w)


def test_a_very_long_sum_is_blocked(engine):
    x, w = np.full((1, 1 << 18), 0.1, np.float32), np.ones((1 << 18, 2), np.float32)
    desc = dnn.MatmulDesc(src=md(x), weights=md(w))
    check(engine, desc, expected=x.astype(np.float64) @ w, tolerance=2e-5, src=x, weights=w)


def test_empty_products(engine):
    desc = dnn.MatmulDesc(src=dnn.MemoryDesc((0, 5)), weights=dnn.MemoryDesc((5, 3)))
    check(engine, desc, expected=np.zeros((0, 3)), src=[], weights=np.ones(15))
    for src, weights in (("f32", "f32"), ("u8", "s8")):
        desc = dnn.MatmulDesc(
            src=dnn.MemoryDesc((2, 0), src),
            weights=dnn.MemoryDesc((0, 3), weights),
            bias=dnn.MemoryDesc((3,)),
        )
        check(engine, desc, expected=[[1, 2, 3]] * 2, src=[], weights=[], bias=[1, 2, 3])


def test_one_pack_serves_any_number_of_rows(engine, rng):
    w = rng.standard_normal((40, 50), np.float32)
    desc = dnn.MatmulDesc(src=dnn.MemoryDesc((128, 40)), weights=md(w, "any"))
    packed = dnn.PrimitiveDesc(engine, desc).args["weights"]
    for dims in ((1, 40), (7, 40), (3, 100, 40)):
        x = rng.standard_normal(dims, np.float32)
        pd = dnn.PrimitiveDesc(engine, dnn.MatmulDesc(src=md(x), weights=packed))
        assert_close(run(pd, {"src": x, "weights": w})["dst"], x.astype(np.float64) @ w, 2e-6)


@pytest.mark.parametrize(
    ("a", "b", "bias", "words"),
    [
        ((2, 3), (4, 5), None, "(..., M, K) and (..., K, N)"),
        ((), (3, 5), None, "or vectors of K"),
        ((4,), (3, 5), None, "(..., M, K) and (..., K, N)"),
        ((2, 2, 3), (3, 3, 5), None, "batch axes must broadcast"),
        ((2, 3), (3, 5), (2,), "bias has dims (2,)"),
    ],
)
def test_a_bad_problem_says_why(a, b, bias, words):
    desc = dnn.MatmulDesc(
        src=dnn.MemoryDesc(a), weights=dnn.MemoryDesc(b), bias=bias and dnn.MemoryDesc(bias)
    )
    pd = dnn.PrimitiveDesc(dnn.Engine(), desc)
    assert pd.init() == "invalid_arguments"
    assert words in pd.explain()
