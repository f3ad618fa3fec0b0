import random

import numpy as np
import pytest

import primdnn as dnn
from primdnn.engine.jobs.isa import AVAILABLE
from primdnn.engine.jobs.packing import format_of
from primdnn.primitives.common.product.byte_pairs import FLAG_BYTES
from tests.harness import check, md
from tests.oracles import product as oracle
from tests.primitives.convolution_cases import CASES, NAMED, case, layouts_for

F = np.float32


def codes(rng, shape, dtype):
    """Full-range codes, a third of them at an extreme."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.clip(rng.integers(low - 64, high + 65, shape), low, high).astype(dtype)


def packed_without_loss(engine, desc, attr, impl, w):
    """The weights in an implementation's layout, from which they must come back."""
    packed = dnn.Memory(dnn.PrimitiveDesc(engine, desc, attr, impl=impl).args["weights"])
    dnn.reorder(dnn.Stream(engine), w, packed)
    np.testing.assert_array_equal(format_of(packed.desc).unpack(packed), w)
    return packed


@pytest.mark.parametrize("c", CASES, ids=str)
@pytest.mark.parametrize("is_forward", [True, False])
def test_sums_are_exact(engine, rng, c, is_forward):
    r, of = random.Random(f"{c}{is_forward}"), layouts_for(c)
    dtype, w = r.choice([np.uint8, np.int8]), codes(rng, c.w, np.int8)
    source = "src" if is_forward else "diff_dst"
    a = codes(rng, c.x if is_forward else c.y, dtype)
    zero_points = {name: r.randint(1, 127) for name in (source, "weights") if r.random() < 0.5}
    centred = a.astype(int) - zero_points.get(source, 0)
    weights = w.astype(int) - zero_points.get("weights", 0)
    if is_forward:
        fields = {"src": of(c.x, dtype), "dst": of(c.y, "s32")}
        expected = {"dst": oracle.convolution(centred, weights, **c.geometry)}
    else:
        fields = {"prop_kind": "backward_data", "src": of(c.x, "s32"), "dst": of(c.y, dtype)}
        expected = {"diff_src": oracle.adjoint(centred, weights, c.x[2:], **c.geometry)}
    desc = dnn.ConvolutionDesc(weights=of(c.w, "s8"), **fields, **c.geometry)
    attr = dnn.Attr(zero_points=dict.fromkeys(zero_points, ()))
    inputs = {source: a, **{f"{name}_zero_point": value for name, value in zero_points.items()}}
    check(engine, desc, attr, expected=expected, weights=w, **inputs)


@pytest.mark.parametrize(("dtype", "zero_point"), [(np.uint8, 0), (np.uint8, 255), (np.int8, -128)])
def test_winograd_is_exact_at_its_largest_transforms_and_longest_sum(engine, dtype, zero_point):
    # The signs of F(4, 3)'s widest rows, and of the one whose inputs do not cancel.
    signs = np.array([[1, 1, -1, -1, 1, 1], [1, 1, 1, -1, -1, 1], [1, -1, -1, -1, 1, 1], [1] * 6])
    patches = np.einsum("ay,bx,s->absyx", signs, signs, [1, -1]).reshape(-1, 1, 6, 6)
    x = np.where(patches > 0, np.iinfo(dtype).max, np.iinfo(dtype).min).astype(dtype)
    filters = np.int8([np.full((3, 3), -128), np.full((3, 3), 127), [[-128, 127, -128]] * 3])
    one = oracle.convolution(x.astype(int) - zero_point, filters[:, None])
    for channels in (1827, 1828):
        src, w = np.repeat(x, channels, 1), np.repeat(filters[:, None], channels, 1)
        desc = dnn.ConvolutionDesc(src=md(src, "any"), weights=md(w, "any"))
        attr = dnn.Attr(zero_points={"src": ()})
        inputs = {"src": src, "weights": w, "src_zero_point": zero_point}
        names = check(engine, desc, attr, expected=one * channels, **inputs)
        gains = AVAILABLE[engine.isa].int8_source is not dnn.DataType("s8")
        assert any("f43" in name for name in names) == (gains and channels == 1827)


@pytest.mark.parametrize("c", [NAMED[i] for i in (0, 3, 4, 9, 18, 19, 25)], ids=str)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32, np.float32])
@pytest.mark.parametrize("has_sum", [False, True])
def test_requantization_rounds_once(engine, rng, c, dtype, has_sum):
    x, w, old = codes(rng, c.x, np.uint8), codes(rng, c.w, np.int8), rng.integers(0, 99, c.y)
    sums = oracle.convolution(x.astype(int) - 7, w, **c.geometry)
    scales = (rng.uniform(100, 400, c.w[0]) / np.abs(sums).max()).astype(F)
    bias = rng.standard_normal(c.w[0], F)
    y = sums.astype(F) * F(0.3) * oracle.by_channel(scales, sums) + oracle.by_channel(bias, sums)
    y = np.maximum(y + F(0.25) * (old - 50).astype(F) if has_sum else y, -20)
    desc = dnn.ConvolutionDesc(
        src=md(x, "any"),
        weights=md(w, "any"),
        bias=md(bias),
        dst=dnn.MemoryDesc(c.y, dtype, "any"),
        **c.geometry,
    )
    attr = dnn.Attr(
        post_ops=[dnn.PostOp.sum(0.25, 50)] * has_sum + [dnn.PostOp.eltwise("clip", -20, np.inf)],
        scales={"src": (), "weights": (0,), "dst": ()},
        zero_points={"src": (), "dst": ()},
    )
    inputs = {"src": x, "weights": w, "bias": bias} | ({"dst": old} if has_sum else {})
    inputs |= {"src_scale": 0.3, "weights_scale": scales, "dst_scale": 0.7}
    inputs |= {"src_zero_point": 7, "dst_zero_point": 40}
    check(engine, desc, attr, expected=oracle.quantize(y, dtype, 0.7, 40), **inputs)


@pytest.mark.parametrize(
    "c",
    [
        case((1, 36, 6, 7), 21, (3, 3), padding=1, strides=(1, 2)),
        case((2, 64, 5, 5), 80, (1, 1), groups=2),
        case((1, 4400, 3), 17, (1,)),
    ],
    ids=str,
)
@pytest.mark.parametrize("last", [64, 65, -65])
def test_byte_products_are_used_only_where_they_are_exact(engine, rng, c, last):
    x, w = rng.choice(np.uint8([255, 255, 255, 3]), c.x), rng.choice(np.int8([-64, 64, 5]), c.w)
    w[-1, -2:], x[:, -2:] = np.sign(last) * 64, 255
    w[-1, -1] = last
    expected = oracle.convolution(x.astype(int) - 9, w, **c.geometry)
    desc = dnn.ConvolutionDesc(src=md(x, "any"), weights=md(w, "any"), **c.geometry)
    attr = dnn.Attr(zero_points={"src": ()})
    check(engine, desc, attr, expected=expected, src=x, weights=w, src_zero_point=9)
    packed = packed_without_loss(engine, desc, attr, "direct", w)
    if AVAILABLE[engine.isa].pairs_bytes:
        assert packed.raw()[-FLAG_BYTES] == (last == 64)


@pytest.mark.parametrize("limit", [64, 127])
def test_a_batch_of_matrices_is_exact_at_7_bits_and_at_8(engine, rng, limit):
    a, b = codes(rng, (3, 7, 40), np.uint8), np.clip(codes(rng, (3, 40, 35), np.int8), -64, 64)
    b[-1, :, -1] = limit
    desc = dnn.MatmulDesc(src=md(a), weights=md(b, "any"))
    attr = dnn.Attr(zero_points={"src": (), "weights": ()})
    values = {"src_zero_point": 9, "weights_zero_point": 2}
    check(engine, desc, attr, expected=(a - 9.0) @ (b - 2.0), src=a, weights=b, **values)


GROUPED = [
    case((2, 72, 6, 9), 72, (3, 3), padding=1, groups=9),
    case((1, 80, 7, 6), 80, (3, 2), padding=2, strides=2, dilation=(3, 2), groups=5),
    case((1, 70, 3, 5, 6), 70, (2, 3, 1), padding=1, dilation=(1, 2, 1), groups=35),
    case((1, 12, 4, 300), 12, (2, 3), padding=(1, 3), strides=(1, 3), groups=3),
    case((1, 67, 3, 4, 9), 67, (3, 3, 2), padding=1, groups=67),
    *[case((2, n, 5, 6), n, (3, 3), padding=1, groups=n) for n in (24, 48, 96)],
    case((1, 131, 30), 131, (5,), padding=4, dilation=2, groups=131),
]


@pytest.mark.parametrize("c", GROUPED, ids=str)
@pytest.mark.parametrize(("src", "dst"), [("u8", "u8"), ("s8", "s8"), ("u8", "s32")])
def test_small_groups_are_exact(engine, rng, c, src, dst):
    x, w = codes(rng, c.x, dnn.DataType(src).numpy), codes(rng, c.w, np.int8)
    y = oracle.convolution(x.astype(int) - 9, w, **c.geometry)
    scales, values = {}, {"src_zero_point": 9}
    if dst != "s32":
        scale = (rng.uniform(100, 400, c.w[0]) / np.abs(y).max()).astype(F)
        scales, values["weights_scale"] = {"weights": (0,)}, scale
        y = oracle.quantize(y.astype(F) * oracle.by_channel(scale, y), dnn.DataType(dst).numpy)
    desc = dnn.ConvolutionDesc(
        src=md(x, "any"), weights=md(w, "any"), dst=dnn.MemoryDesc(c.y, dst, "any"), **c.geometry
    )
    attr = dnn.Attr(scales=scales, zero_points={"src": ()})
    names = check(engine, desc, attr, expected=y, src=x, weights=w, **values)
    assert any("integer_groups" in name for name in names)
    packed_without_loss(engine, desc, attr, "integer_groups", w)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("groups", [1, 70])
def test_results_beside_a_tie_round_as_the_division_does(engine, rng, dtype, groups):
    x, w = codes(rng, (1, 70, 256), np.uint8), np.eye(70, 70, dtype=np.int8)[..., None]
    w = w if groups == 1 else np.ones((70, 1, 1), np.int8)
    # Every odd code lands within a few roundings of a half.
    scales = (F(0.5 * 0.7 / 0.3) * (1 + rng.integers(-3, 4, 70) * 2.0**-23)).astype(F)
    bias = (rng.integers(-90, 20, 70) * 0.7).astype(F)
    y = x.astype(F) * F(0.3) * oracle.by_channel(scales, x) + oracle.by_channel(bias, x)
    dst = dnn.MemoryDesc(x.shape, dtype, "any")
    desc = dnn.ConvolutionDesc(
        src=md(x, "any"), weights=md(w, "any"), bias=md(bias), dst=dst, groups=groups
    )
    attr = dnn.Attr(scales={"src": (), "weights": (0,), "dst": ()}, zero_points={"dst": ()})
    values = {"src_scale": 0.3, "weights_scale": scales, "dst_scale": 0.7, "dst_zero_point": 40}
    expected = oracle.quantize(y, dtype, 0.7, 40)
    check(engine, desc, attr, expected=expected, src=x, weights=w, bias=bias, **values)


@pytest.mark.parametrize("scale", [np.inf, -1e30, 0.0, -0.01])
@pytest.mark.parametrize("dst_scale", [0.0, -2.0, 1.0])
def test_extreme_scales_saturate_and_nan_is_the_zero_point(engine, scale, dst_scale):
    x = np.array([[[0, 1, 200]]], np.uint8)
    w = np.arange(-9, 9, dtype=np.int8).reshape(18, 1, 1)
    desc = dnn.ConvolutionDesc(
        src=md(x), weights=md(w), dst=dnn.MemoryDesc((1, 18, 3), "u8", "any")
    )
    attr = dnn.Attr(scales={"src": (), "dst": ()}, zero_points={"dst": ()})
    with np.errstate(all="ignore"):
        real = oracle.convolution(x, w).astype(F) * F(scale)
        expected = oracle.quantize(real, np.uint8, dst_scale, 100)
    values = {"src_scale": scale, "dst_scale": dst_scale, "dst_zero_point": 100}
    check(engine, desc, attr, expected=expected, src=x, weights=w, **values)


@pytest.mark.parametrize(("groups", "axes"), [(1, (1,)), (2, (1,)), (6, (0,)), (6, (0, 1))])
def test_deconvolution_takes_per_channel_values(engine, rng, groups, axes):
    y, w = codes(rng, (2, 6, 4, 5), np.int8), codes(rng, (6, 3, 3, 2), np.int8)
    shape = [size if axis in axes else 1 for axis, size in enumerate(w.shape)]
    scales, points = 2.0 ** rng.integers(-3, 3, shape), rng.integers(-5, 5, shape)
    geometry = {"strides": 2, "padding": ((1, 0), 0), "groups": groups}
    expected = oracle.adjoint(y + 3.0, (w - points) * scales, (8, 10), **geometry)
    desc = dnn.DeconvolutionDesc(src=md(y), weights=md(w), **geometry)
    attr = dnn.Attr(scales={"weights": axes}, zero_points={"src": (), "weights": axes})
    values = {"weights_scale": scales, "weights_zero_point": points, "src_zero_point": -3}
    check(engine, desc, attr, expected=expected, src=y, weights=w, **values)


def test_worked_examples(engine):
    def line(size, dtype):
        return dnn.MemoryDesc((1, 1, size), dtype)

    desc = dnn.ConvolutionDesc(src=line(2, "s8"), weights=line(2, "s8"), padding=1)
    check(engine, desc, expected=[[[-3, 13, 10]]], src=[-1, 5], weights=[2, 3])
    desc = dnn.ConvolutionDesc(src=line(2, "u8"), weights=line(2, "s8"))
    check(engine, desc, expected=[[[64770]]], src=[255, 255], weights=[127, 127])

    fields = {"src": line(3, "u8"), "weights": line(3, "s8"), "padding": 1}
    inputs = {"src": [12, 14, 16], "weights": [1, 2, 3], "src_zero_point": 10}
    attr = dnn.Attr(zero_points={"src": ()})
    check(engine, dnn.ConvolutionDesc(**fields), attr, expected=[[[16, 28, 16]]], **inputs)
    attr = dnn.Attr(
        post_ops=[dnn.PostOp.sum(), dnn.PostOp.eltwise("relu")],
        scales={"src": (), "weights": (), "dst": ()},
        zero_points={"src": (), "dst": ()},
    )
    inputs |= {"src_scale": 0.5, "weights_scale": 0.5, "dst_scale": 2, "dst_zero_point": 3}
    desc = dnn.ConvolutionDesc(dst=line(3, "s8"), **fields)
    check(engine, desc, attr, expected=[[[6, 7, 3]]], dst=[1, 1, -20], **inputs)


def test_a_zero_point_that_padding_cannot_hold_is_refused_before_any_write(engine):
    x, w = np.ones((1, 8, 4), np.uint8), np.ones((8, 8, 3), np.int8)
    desc = dnn.ConvolutionDesc(src=md(x), weights=md(w), padding=1)
    layer = dnn.prepare(
        desc, dnn.Attr(zero_points={"src": ()}), stream=dnn.Stream(engine), weights=w
    )
    dst = np.full((1, 8, 4), 77, np.int32)
    for code in (-1, 256):
        with pytest.raises(dnn.InvalidArgumentsError, match=f"zero_point is {code}, .* 0 to 255"):
            layer(src=x, src_zero_point=code, dst=dst)
    assert (dst == 77).all()
    assert layer(src=x, src_zero_point=255)[0, 0, 1] == -254 * 24
    assert layer(src=x, src_zero_point=0)[0, 0, 1] == 24


@pytest.mark.parametrize(
    ("channels", "attr", "words"),
    [
        (70_000, dnn.Attr(), "could overflow s32"),
        (40_000, dnn.Attr(zero_points={"weights": ()}), "could overflow s32"),
        (8, dnn.Attr(scales={"src": (1,)}), "src_scale cannot vary along axis 1"),
        (8, dnn.Attr(scales={"weights": (1,)}), "weights_scale cannot vary along axis 1"),
        (8, dnn.Attr(scales={"bias": ()}), "takes no scales for bias"),
    ],
)
def test_what_cannot_be_exact_is_unimplemented(channels, attr, words):
    desc = dnn.ConvolutionDesc(
        src=dnn.MemoryDesc((1, channels, 1), "u8"),
        weights=dnn.MemoryDesc((2, channels, 1), "s8"),
        bias=dnn.MemoryDesc((2,)),
    )
    pd = dnn.PrimitiveDesc(dnn.Engine(), desc, attr)
    assert pd.init() == "unimplemented"
    assert words in pd.explain()
