"""A float source times weights that stay narrow."""

import pickle

import numpy as np
import pytest

import primdnn as dnn
from primdnn import MemoryDesc
from tests.harness import assert_close, check, md, run, run_all

CODES = ["s4", "u4", "s8", "u8"]
# Rows, depth, columns and group.
SHAPES = [
    (1, 64, 16, 32),
    (1, 100, 37, 32),
    (3, 70, 5, 16),
    (1, 230, 300, 96),
    (1, 40, 3, 40),
    (13, 50, 49, 8),
    (2, 45, 20, 7),
    (5, 9, 17, 1),
    (53, 300, 70, 128),
    (7, 1100, 18, 1100),
    (7, 2200, 3, 1050),
    (210, 40, 33, 64),
]


def codes_of(rng, dtype, shape):
    low, high = dnn.DataType(dtype).limits
    return rng.integers(low, high + 1, shape)


def grouped(rng, dtype, depth, cols, group, has_zero_points):
    """The attributes, the arguments by name, and the real weights."""
    groups = np.arange(depth) // group
    dims = (-(-depth // group), cols)
    codes, scales = codes_of(rng, dtype, (depth, cols)), rng.standard_normal(dims).astype("f2")
    zero_points = codes_of(rng, dtype, dims) * has_zero_points
    both = {"weights": (0, 1)}
    attr = dnn.Attr(
        scales=both, zero_points=both if has_zero_points else {}, groups={"weights": (group, 1)}
    )
    inputs = {"weights": codes, "weights_scale": scales}
    inputs |= {"weights_zero_point": zero_points} if has_zero_points else {}
    return attr, inputs, (codes - zero_points[groups]) * scales[groups].astype(np.float64)


@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize(("rows", "depth", "cols", "group"), SHAPES)
def test_codes_by_group(engine, rng, dtype, rows, depth, cols, group):
    attr, inputs, weights = grouped(rng, dtype, depth, cols, group, dtype[0] == "u" or rows == 3)
    x, bias = rng.standard_normal((rows, depth), np.float32), np.float32(rng.random(cols))
    desc = dnn.MatmulDesc(
        src=md(x),
        weights=MemoryDesc(weights.shape, dtype, ("any", "ab", "ba")[cols % 3]),
        bias=md(bias),
        weights_scale=md(inputs["weights_scale"]) if rows % 2 else None,
    )
    expected = x @ weights + bias
    results = check(
        engine, desc, attr, expected=expected, tolerance=3e-6, src=x, bias=bias, **inputs
    )
    assert len(results) == 3


@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize(("rows", "depth", "cols", "group"), SHAPES)
def test_a_rounded_source_is_off_by_half_a_step_at_most(
    engine, rng, dtype, rows, depth, cols, group
):
    attr, inputs, weights = grouped(rng, dtype, depth, cols, group, dtype[0] == "u")
    desc = dnn.MatmulDesc(
        src=MemoryDesc((rows, depth)), weights=MemoryDesc(weights.shape, dtype), quantize_src=True
    )
    # Rounding loses nothing of these, and they give the largest integer sums.
    signs = np.float32(rng.choice([-3, 0, 3], (rows, depth)))
    signs[0] = 3
    check(engine, desc, attr, expected=signs @ weights, tolerance=3e-6, src=signs, **inputs)

    starts = np.arange(0, depth, group)
    sizes = np.repeat(10.0 ** rng.integers(-3, 3, (rows, len(starts))), group, 1)[:, :depth]
    x = np.float32(rng.uniform(-1, 1, (rows, depth)) * sizes)
    [result] = run_all(engine, desc, attr, impl="narrow_int8", src=x, **inputs).values()
    assert (abs(result["dst"] - x @ weights) <= sizes / 253 @ abs(weights)).all()


@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize(("rows", "depth", "cols", "group"), SHAPES[1::2])
def test_gathering_columns(engine, rng, dtype, rows, depth, cols, group):
    attr, inputs, weights = grouped(rng, dtype, depth, cols, group, dtype[0] == "u")
    indices = np.int32([[0, -1, cols - 1], rng.integers(-cols, cols, 3)])
    desc = dnn.GatherWeightsDesc(weights=MemoryDesc(weights.shape, dtype), indices=md(indices))
    check(engine, desc, attr, expected=weights[:, indices], indices=indices, **inputs)


@pytest.mark.parametrize("dtype", CODES)
def test_extreme_codes_do_not_saturate(engine, dtype):
    codes = np.tile(dnn.DataType(dtype).limits, (64, 9))
    x = np.float32([[127] * 64, [-127] * 64] * 5)
    desc = dnn.MatmulDesc(src=md(x), weights=MemoryDesc(codes.shape, dtype), quantize_src=True)
    check(engine, desc, expected=x @ codes, src=x, weights=codes)


@pytest.mark.parametrize("dims", [(1, 2, 1), (3, 70, 5), (2, 25, 1100, 70), (210, 40, 150)])
def test_a_source_beside_bf16_weights_may_be_rounded_to_bf16(engine, rng, dims):
    bf16 = dnn.DataType("bf16").numpy
    x, w = (np.float32(rng.normal(size=d).astype(bf16)) for d in (dims[:-1], dims[-2:]))
    desc = dnn.MatmulDesc(src=md(x), weights=MemoryDesc(w.shape, "bf16", "any"), quantize_src=True)
    results = check(engine, desc, expected=np.float64(x) @ w, tolerance=3e-6, src=x, weights=w)
    assert any("narrow_bf16" in name for name in results) == (engine.isa == "avx512_bf16")


@pytest.mark.parametrize("scale_type", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("zero_type", ["f32", "s32", "u8"])
def test_one_rounded_row_takes_values_of_every_type(engine, rng, scale_type, zero_type):
    attr, inputs, _ = grouped(rng, "u4", 96, 35, 32, True)
    inputs["weights_scale"] = scales = rng.integers(-9, 9, (3, 35))
    weights = (inputs["weights"] - inputs["weights_zero_point"].repeat(32, 0)) * scales.repeat(
        32, 0
    )
    x = np.float32(rng.choice([-127, 127], (1, 96)))
    desc = dnn.MatmulDesc(
        src=md(x),
        weights=MemoryDesc((96, 35), "u4"),
        weights_scale=MemoryDesc((3, 35), scale_type, "Ba16b"),
        weights_zero_point=MemoryDesc((3, 35), zero_type, "Ba16b"),
        quantize_src=True,
    )
    check(engine, desc, attr, expected=x @ weights, src=x, **inputs)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_source_that_is_not_finite_spoils_only_its_row(engine, rng, bad):
    attr, inputs, weights = grouped(rng, "s4", 70, 20, 32, False)
    x = np.ones((6, 70), np.float32)
    x[2, 65] = bad
    desc = dnn.MatmulDesc(src=md(x), weights=MemoryDesc((70, 20), "s4"), quantize_src=True)
    for name, outputs in run_all(engine, desc, attr, src=x, **inputs).items():
        assert not np.isfinite(outputs["dst"][2]).any(), name
        assert_close(np.delete(outputs["dst"], 2, 0), np.ones((5, 70)) @ weights, 3e-6, name)


@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize("axes", [(), (-1,)])
@pytest.mark.parametrize("batch", [(), (2, 1)])
def test_values_by_column_or_for_the_whole_tensor(engine, rng, dtype, axes, batch):
    x, codes = np.float32(rng.choice([-1, 1], (3, 5, 37))), codes_of(rng, dtype, (*batch, 37, 19))
    scale, zero_point = 2.0 ** rng.integers(-2, 2, 19 ** len(axes)), codes_of(rng, dtype, 19)
    zero_point = zero_point[: len(scale)]
    attr = dnn.Attr(scales={"weights": axes}, zero_points={"weights": axes})
    values = {"weights_scale": scale, "weights_zero_point": zero_point, "src": x, "weights": codes}
    desc = dnn.MatmulDesc(src=md(x), weights=MemoryDesc(codes.shape, dtype), quantize_src=True)
    expected = x @ ((codes - zero_point) * scale)
    check(engine, desc, attr, expected=expected, tolerance=1e-6, **values)


def test_scales_by_group_beside_one_zero_point(engine, rng):
    attr, inputs, _ = grouped(rng, "u4", 40, 21, 16, False)
    attr = dnn.Attr(scales=attr.scales, groups=attr.groups, zero_points={"weights": ()})
    x = rng.standard_normal((4, 40), np.float32)
    weights = (inputs["weights"] - 8) * np.repeat(np.float64(inputs["weights_scale"]), 16, 0)[:40]
    desc = dnn.MatmulDesc(src=md(x), weights=MemoryDesc((40, 21), "u4"))
    inputs |= {"src": x, "weights_zero_point": 8}
    check(engine, desc, attr, expected=x @ weights, tolerance=3e-6, **inputs)


@pytest.mark.parametrize("dtype", ["bf16", "f16", *CODES])
def test_one_narrow_pack_serves_any_number_of_rows(engine, rng, dtype):
    w = rng.integers(0, 8, (96, 48))
    desc = dnn.MatmulDesc(src=MemoryDesc((128, 96)), weights=MemoryDesc(w.shape, dtype, "any"))
    packed = dnn.PrimitiveDesc(engine, desc).args["weights"]
    assert packed.nbytes == w.size * dnn.DataType(dtype).bits // 8
    for dims in ((96,), (1, 96), (3, 96), (2, 30, 96)):
        x = np.float32(rng.choice([-127, 127], dims))
        for quantize_src in (False, True):
            desc = dnn.MatmulDesc(src=md(x), weights=packed, quantize_src=quantize_src)
            pd = dnn.PrimitiveDesc(engine, desc)
            assert "+reorder" not in pd.impl_name
            assert_close(run(pd, {"src": x, "weights": w})["dst"], x @ w)


@pytest.mark.parametrize("dtype", ["bf16", "s8", "s4"])
@pytest.mark.parametrize("layout", ["any", "nhwc"])
def test_inner_product_keeps_its_weights_narrow_too(engine, rng, dtype, layout):
    x, w = np.float32(rng.integers(-9, 9, (7, 8, 2, 2))), rng.integers(-8, 8, (32, 8, 2, 2))
    desc = dnn.InnerProductDesc(src=md(x), weights=MemoryDesc(w.shape, dtype, layout))
    check(engine, desc, expected=np.tensordot(x, w, [(1, 2, 3)] * 2), src=x, weights=w)
    assert dnn.PrimitiveDesc(engine, desc).args["weights"].nbytes <= 2 * w.size


@pytest.mark.parametrize("dtype", ["f16", "s4", "u8"])
def test_a_prepared_layer_pickles(rng, dtype):
    attr, inputs, weights = grouped(rng, dtype if dtype in CODES else "s8", 45, 21, 20, False)
    if dtype == "f16":
        attr, weights = None, inputs["weights"]
        del inputs["weights_scale"]
    inputs = {name: np.float32(a) for name, a in inputs.items()}
    inputs["weights"] = inputs["weights"].astype(dnn.DataType(dtype).numpy)
    x = rng.standard_normal((3, 45), np.float32)
    desc = dnn.MatmulDesc(src=md(x), weights=MemoryDesc((45, 21), dtype, "any"))
    layer = pickle.loads(pickle.dumps(dnn.prepare(desc, attr, **inputs)))
    assert_close(layer(src=x), x @ weights, 3e-6)


BY_GROUP = {"scales": {"weights": (0, 1)}, "groups": {"weights": (32, 1)}}


@pytest.mark.parametrize(
    ("fields", "attr", "status", "words"),
    [
        ({"weights_scale": MemoryDesc((3, 8))}, {}, "invalid_arguments", "needs (2, 8)"),
        ({"weights_scale": MemoryDesc((2, 8), "s8")}, {}, "unimplemented", "weights_scale is s8"),
        ({"weights_zero_point": MemoryDesc((2, 8))}, {}, "invalid_arguments", "must be (0, 1)"),
        ({"weights_scale": MemoryDesc((2, 8))}, {"groups": {}}, "invalid_arguments", "no groups"),
        ({}, {"groups": {"weights": (0, 1)}}, "invalid_arguments", "at least 1"),
        ({}, {"groups": {"weights": (32,)}}, "invalid_arguments", "each axis"),
        ({}, {"groups": {"weights": (32, 2)}}, "unimplemented", "only (size, 1)"),
        ({}, {"groups": {"src": (1, 32)}}, "unimplemented", "only a matmul's weights"),
        ({}, {"groups": {}}, "unimplemented", "cannot vary along axis 0"),
        ({}, {"scales": {}}, "invalid_arguments", "must be (0, 1)"),
        ({"weights": MemoryDesc((64, 8))}, {}, "unimplemented", "groups need a float source"),
        ({"src": MemoryDesc((1, 64), "u8")}, {}, "unimplemented", "groups need a float source"),
    ],
)
def test_a_bad_problem_says_why(fields, attr, status, words):
    usual = {"src": MemoryDesc((1, 64)), "weights": MemoryDesc((64, 8), "s4")}
    pd = dnn.PrimitiveDesc(
        dnn.Engine(), dnn.MatmulDesc(**usual | fields), dnn.Attr(**BY_GROUP | attr)
    )
    assert pd.init() == status
    assert words in pd.explain()
