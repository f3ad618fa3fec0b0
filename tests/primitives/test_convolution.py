import ml_dtypes
import numpy as np
import pytest

import primdnn as dnn
from tests.harness import accepting, assert_close, check, md, run, run_all
from tests.oracles import product as oracle
from tests.primitives.convolution_cases import CASES, NAMED, case, layouts_for

every_case = pytest.mark.parametrize("c", CASES, ids=str)
RELU = dnn.PostOp.eltwise("relu")
NINE = np.arange(1, 10, dtype=np.float32).reshape(1, 1, 3, 3)
KERNEL = np.array([[[[1, 2], [3, -4]]]], np.float32)


def normal(rng, *shapes):
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def check_float(engine, desc, attr=None, *, expected, **inputs):
    for name, outputs in run_all(engine, desc, attr, **inputs).items():
        for output, wanted in expected.items():
            tolerance = 2e-5 if name.startswith("winograd") else 3e-6
            assert_close(outputs[output], wanted, tolerance, f"{output} of {name}")


@every_case
def test_forward(engine, rng, c):
    x, w, b = normal(rng, c.x, c.w, c.w[:1])
    of = layouts_for(c)
    desc = dnn.ConvolutionDesc(src=of(c.x), weights=of(c.w), bias=md(b), dst=of(c.y), **c.geometry)
    y = oracle.convolution(x, w, **c.geometry)
    expected = {"dst": np.maximum(y + oracle.by_channel(b, y), -0.5)}
    attr = dnn.Attr(post_ops=[dnn.PostOp.eltwise("clip", -0.5, np.inf)])
    check_float(engine, desc, attr, expected=expected, src=x, weights=w, bias=b)


@every_case
def test_backward_data(engine, rng, c):
    y, w = normal(rng, c.y, c.w)
    of = layouts_for(c)
    desc = dnn.ConvolutionDesc(
        prop_kind="backward_data", src=of(c.x), weights=of(c.w), dst=of(c.y), **c.geometry
    )
    expected = {"diff_src": oracle.adjoint(y, w, c.x[2:], **c.geometry)}
    check_float(engine, desc, expected=expected, diff_dst=y, weights=w)


@every_case
def test_backward_weights(engine, rng, c):
    x, y = normal(rng, c.x, c.y)
    of = layouts_for(c)
    desc = dnn.ConvolutionDesc(
        prop_kind="backward_weights",
        src=of(c.x),
        weights=of(c.w),
        bias=dnn.MemoryDesc(c.w[:1]),
        dst=of(c.y),
        **c.geometry,
    )
    expected = {
        "diff_weights": oracle.weights_gradient(x, y, c.w[2:], **c.geometry),
        "diff_bias": y.astype(np.float64).sum((0, *range(2, y.ndim))),
    }
    check_float(engine, desc, expected=expected, src=x, diff_dst=y)


@pytest.mark.parametrize("c", CASES[::3], ids=str)
def test_deconvolution_in_every_direction(engine, rng, c):
    x, y, w, b = normal(rng, c.x, c.y, c.w, c.x[1:2])
    of = layouts_for(c)
    fields = {"src": of(c.y), "weights": of(c.w), "bias": md(b), **c.geometry}
    shortest = dnn.PrimitiveDesc(
        engine, dnn.DeconvolutionDesc(**{**fields, "src": md(y), "padding": 0})
    ).args["dst"]
    padding = oracle._pairs(c.geometry.get("padding", 0), len(c.x) - 2)
    fields["output_padding"] = [
        size - (full - sum(p))
        for size, full, p in zip(c.x[2:], shortest.dims[2:], padding, strict=True)
    ]
    forward = oracle.adjoint(y, w, c.x[2:], **c.geometry) + oracle.by_channel(b, x)
    gradients = {
        "diff_weights": oracle.weights_gradient(x, y, c.w[2:], **c.geometry),
        "diff_bias": x.astype(np.float64).sum((0, *range(2, x.ndim))),
    }
    for prop_kind, inputs, expected in [
        ("forward_training", {"src": y, "weights": w, "bias": b}, {"dst": forward}),
        (
            "backward_data",
            {"diff_dst": x, "weights": w},
            {"diff_src": oracle.convolution(x, w, **c.geometry)},
        ),
        ("backward_weights", {"src": y, "diff_dst": x}, gradients),
    ]:
        desc = dnn.DeconvolutionDesc(prop_kind=prop_kind, **fields)
        check_float(engine, desc, expected=expected, **inputs)


@pytest.mark.parametrize("c", [NAMED[i] for i in (3, 4, 5, 9, 18, 19)], ids=str)
@pytest.mark.parametrize("chain", ["sum", "residual", "activations", "long"])
def test_post_ops(engine, rng, c, chain):
    x, w, old, other, row = normal(rng, c.x, c.w, c.y, c.y, c.y[-1:])
    y = oracle.convolution(x, w, **c.geometry)
    post_ops, inputs, expected = {
        "sum": ([dnn.PostOp.sum(), RELU], {"dst": old}, np.maximum(y + old, 0)),
        "residual": ([dnn.PostOp.binary("add", md(other, "any"))], {"post_op_0": other}, y + other),
        "activations": (
            [
                dnn.PostOp.eltwise("hardswish"),
                dnn.PostOp.eltwise("linear", 2, -1),
                dnn.PostOp.eltwise("abs"),
            ],
            {},
            abs(2 * y * np.clip(y / 6 + 0.5, 0, 1) - 1),
        ),
        "long": (
            [
                dnn.PostOp.eltwise("relu", 0.25),
                dnn.PostOp.binary("mul", md(row)),
                dnn.PostOp.sum(0.5, 3),
                dnn.PostOp.binary("max", md(other)),
            ],
            {"post_op_1": row, "dst": old, "post_op_3": other},
            np.maximum(np.where(y < 0, y / 4, y) * row + 0.5 * (old - 3), other),
        ),
    }[chain]
    desc = dnn.ConvolutionDesc(src=md(x, "any"), weights=md(w, "any"), **c.geometry)
    attr = dnn.Attr(post_ops=post_ops)
    check_float(engine, desc, attr, expected={"dst": expected}, src=x, weights=w, **inputs)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
@pytest.mark.parametrize("c", [NAMED[i] for i in (0, 3, 4, 9, 19, 23)], ids=str)
def test_half_types_accumulate_in_f32_and_round_once(engine, rng, c, dtype):
    x, w, b, dy = (rng.integers(-4, 5, dims).astype(dtype) for dims in (c.x, c.w, c.w[:1], c.y))
    fields = {"src": md(x, "any"), "weights": md(w, "any"), "bias": md(b), **c.geometry}
    y = oracle.convolution(x, w, **c.geometry)
    y = (y + oracle.by_channel(b.astype(np.float64), y)).astype(dtype)
    desc = dnn.ConvolutionDesc(algorithm="direct", **fields)
    check(engine, desc, expected=y, src=x, weights=w, bias=b)
    desc = dnn.ConvolutionDesc(prop_kind="backward_data", **fields)
    expected = {"diff_src": oracle.adjoint(dy, w, c.x[2:], **c.geometry)}
    check(engine, desc, expected=expected, tolerance=2**-8, diff_dst=dy, weights=w)
    desc = dnn.ConvolutionDesc(prop_kind="backward_weights", algorithm="direct", **fields)
    expected = {"diff_weights": oracle.weights_gradient(x, dy, c.w[2:], **c.geometry).astype(dtype)}
    check(engine, desc, expected=expected, src=x, diff_dst=dy)


@pytest.mark.parametrize("filters", [7, 64, 90])
def test_a_bf16_residual_is_added_and_clamped_before_it_is_rounded(engine, rng, filters):
    c = case((2, 40, 3, 5), filters, (1, 1))
    x, w, other = (
        rng.integers(-9, 10, dims).astype(ml_dtypes.bfloat16) for dims in (c.x, c.w, c.y)
    )
    other[1, -1, 2, 4] = np.nan
    desc = dnn.ConvolutionDesc(src=md(x, "any"), weights=md(w, "any"))
    post_ops = [dnn.PostOp.binary("add", md(other, "any")), dnn.PostOp.eltwise("clip", -99, 400)]
    y = np.clip(oracle.convolution(x, w) + np.float64(other), -99, 400).astype(x.dtype)
    check(engine, desc, dnn.Attr(post_ops=post_ops), expected=y, src=x, weights=w, post_op_0=other)


@pytest.mark.parametrize("pixels", range(1, 15))
def test_every_tile_height_and_width(engine, rng, pixels):
    for channels in range(pixels % 4 + 1, 70, 4 if pixels < 7 else 16):
        x, w = (
            rng.integers(-9, 9, (n, 5, m)).astype(np.float32)
            for n, m in [(1, pixels), (channels, 1)]
        )
        desc = dnn.ConvolutionDesc(src=md(x, "any"), weights=md(w, "any"))
        check(engine, desc, expected=oracle.convolution(x, w), impl="direct", src=x, weights=w)


def test_worked_examples(engine):
    fields = {"src": md(NINE), "weights": md(KERNEL)}

    def square(*values):
        return np.reshape(values, (1, 1, *[int(len(values) ** 0.5)] * 2))

    desc = dnn.ConvolutionDesc(**fields)
    check(engine, desc, expected=square(-3, -1, 3, 5), src=NINE, weights=KERNEL)
    desc = dnn.ConvolutionDesc(bias=dnn.MemoryDesc((1,)), **fields)
    attr = dnn.Attr(post_ops=[dnn.PostOp.eltwise("relu", 0.5)])
    check(engine, desc, attr, expected=square(-2.5, -1.5, 1, 3), src=NINE, weights=KERNEL, bias=-2)
    desc = dnn.ConvolutionDesc(prop_kind="backward_data", **fields)
    expected = {"diff_src": square(1, 4, 4, 6, 12, 0, 9, 0, -16)}
    check(engine, desc, expected=expected, diff_dst=[1, 2, 3, 4], weights=KERNEL)
    expected = {"diff_src": square(1, 2, 1, 2, 4, 2, 1, 2, 1)}
    check(engine, desc, expected=expected, diff_dst=[1] * 4, weights=[1] * 4)
    desc = dnn.ConvolutionDesc(prop_kind="backward_weights", **fields)
    expected = {"diff_weights": square(12, 16, 24, 28)}
    check(engine, desc, expected=expected, src=NINE, diff_dst=[1] * 4)


def test_strides_of_size_one_axes_decide_nothing(engine):
    desc = dnn.ConvolutionDesc(
        src=dnn.MemoryDesc((1, 1, 3, 3), strides=(9, 9, 3, 1)),
        weights=dnn.MemoryDesc((2, 1, 2, 2), strides=(4, 1, 2, 1)),
    )
    expected = np.reshape([37, 47, 67, 77, 85, 111, 163, 189], (1, 2, 2, 2))
    check(engine, desc, expected=expected, src=NINE, weights=np.arange(1, 9))


def test_output_padding_holds_real_data(engine):
    desc = dnn.DeconvolutionDesc(
        src=dnn.MemoryDesc((1, 1, 3)),
        weights=dnn.MemoryDesc((1, 1, 2)),
        bias=dnn.MemoryDesc((1,)),
        dilation=3,
        padding=2,
        output_padding=1,
    )
    check(engine, desc, expected=[[[3.5, 10.5, 20.5]]], src=[1, 2, 3], weights=[1, 10], bias=0.5)


def test_a_pointwise_kernel_with_stride_and_padding_is_not_the_identity(engine):
    desc = dnn.ConvolutionDesc(
        src=dnn.MemoryDesc((1, 1, 3)), weights=dnn.MemoryDesc((1, 1, 1)), strides=2, padding=1
    )
    check(engine, desc, expected=[[[0, 4, 0]]], src=[1, 2, 3], weights=[2])


@pytest.mark.parametrize(
    "c",
    [
        case((0, 4, 5, 5), 3, (3, 3)),
        case((2, 0, 5, 5), 3, (3, 3), padding=1),
        case((2, 4, 5, 5), 0, (3, 3)),
        case((2, 4, 0, 5), 4, (3, 3), padding=2, groups=4),
        case((2, 4, 0, 5), 3, (3, 3), padding=2),
    ],
    ids=str,
)
def test_empty_tensors(engine, rng, c):
    x, w, b, dy = normal(rng, c.x, c.w, c.w[:1], c.y)
    fields = {"src": md(x), "weights": md(w), "bias": md(b), **c.geometry}
    expected = np.broadcast_to(oracle.by_channel(b, dy), c.y) if b.size else dy
    check(engine, dnn.ConvolutionDesc(**fields), expected=expected, src=x, weights=w, bias=b)
    desc = dnn.ConvolutionDesc(prop_kind="backward_data", **fields)
    check(engine, desc, expected={"diff_src": np.zeros(c.x)}, diff_dst=dy, weights=w)
    desc = dnn.ConvolutionDesc(prop_kind="backward_weights", **fields)
    expected = {"diff_weights": np.zeros(c.w), "diff_bias": dy.sum((0, 2, 3))}
    check(engine, desc, expected=expected, tolerance=1e-6, src=x, diff_dst=dy)


@pytest.mark.parametrize("groups", [1, 6, 18])
def test_nan_and_infinity_reach_only_their_own_outputs(engine, rng, groups):
    c = case((2, 18, 9, 9), 18, (3, 3), padding=1, groups=groups)
    x, w = normal(rng, c.x, c.w)
    x[0, 4, 0, 8], x[1, 17, 5, 5] = np.nan, np.inf
    desc = dnn.ConvolutionDesc(src=md(x, "any"), weights=md(w), algorithm="direct", **c.geometry)
    expected = np.maximum(oracle.convolution(x, w, **c.geometry), 0)
    attr = dnn.Attr(post_ops=[RELU])
    check(engine, desc, attr, expected=expected, tolerance=1e-5, src=x, weights=w)


@pytest.mark.parametrize("c", [NAMED[i] for i in (0, 3, 8, 9, 18)], ids=str)
def test_an_image_does_not_depend_on_its_batch(engine, rng, c):
    x, w = normal(rng, (5, *c.x[1:]), c.w)

    def outputs(images):
        desc = dnn.ConvolutionDesc(src=md(images, "any"), weights=md(w, "any"), **c.geometry)
        return run_all(engine, desc, src=images, weights=w)

    alone = outputs(x[3:4])
    for name, together in outputs(x).items():
        np.testing.assert_array_equal(together["dst"][3:4], alone[name]["dst"], name)


@pytest.mark.parametrize("prop_kind", ["forward_inference", "backward_data", "backward_weights"])
def test_an_engines_thread_count_changes_no_bit(engine, rng, prop_kind):
    x, w, dy = normal(rng, (2, 16, 40, 44), (32, 16, 3, 3), (2, 32, 40, 44))
    desc = dnn.ConvolutionDesc(
        prop_kind=prop_kind, src=md(x, "any"), weights=md(w, "any"), padding=1
    )

    def results(threads):
        first = dnn.PrimitiveDesc(dnn.Engine(isa=engine.isa, threads=threads), desc)
        given = {"src": x, "weights": w, "diff_dst": dy}
        inputs = {name: value for name, value in given.items() if name in first.args}
        return [
            (pd.impl_name, [a.tobytes() for a in run(pd, inputs, threads=2).values()])
            for pd in accepting(first, reference=False)
        ]

    assert results(1) == results(3) == results(64)


@pytest.mark.parametrize("prop_kind", ["forward_inference", "backward_data"])
@pytest.mark.parametrize("geometry", [{}, {"strides": 2}, {"groups": 8}])
def test_one_pack_serves_every_batch_and_image_size(engine, rng, prop_kind, geometry):
    (w,) = normal(rng, (16, 8 // geometry.get("groups", 1), 3, 3))
    fields = {"prop_kind": prop_kind, "padding": 1, **geometry}
    large = dnn.ConvolutionDesc(
        src=dnn.MemoryDesc((4, 8, 40, 40), layout="any"), weights=md(w, "any"), **fields
    )
    for first in accepting(dnn.PrimitiveDesc(engine, large)):
        x, dy = normal(rng, (1, 8, 1, 2), (1, 16, 1, 2 // geometry.get("strides", 1)))
        desc = dnn.ConvolutionDesc(src=md(x), weights=first.args["weights"], **fields)
        pd = dnn.PrimitiveDesc(engine, desc)
        assert pd.args["weights"] == first.args["weights"]
        if prop_kind == "backward_data":
            actual = run(pd, {"diff_dst": dy, "weights": w})["diff_src"]
            assert_close(actual, oracle.adjoint(dy, w, (1, 2), padding=1, **geometry), 2e-5)
        else:
            actual = run(pd, {"src": x, "weights": w})["dst"]
            assert_close(actual, oracle.convolution(x, w, padding=1, **geometry), 2e-5)


def test_weights_can_be_packed_on_a_stream_of_another_instruction_set(engine, rng):
    x, w = normal(rng, (1, 8, 6, 6), (40, 8, 3, 3))
    desc = dnn.ConvolutionDesc(src=md(x), weights=md(w, "any"))
    for pd in accepting(dnn.PrimitiveDesc(engine, desc)):
        own, other = dnn.Memory(pd.args["weights"]), dnn.Memory(pd.args["weights"])
        dnn.reorder(dnn.Stream(engine), w, own)
        dnn.reorder(dnn.Stream(dnn.Engine(isa="generic")), w, other)
        assert own.raw().tobytes() == other.raw().tobytes()


def test_winograd_keeps_its_error_bound_over_many_channels(engine, rng):
    x, w = rng.random((1, 2048, 4, 8), np.float32), normal(rng, (8, 2048, 3, 3))[0]
    desc = dnn.ConvolutionDesc(src=md(x), weights=md(w), padding=1, algorithm="winograd")
    expected = oracle.convolution(x, w, padding=1)
    results = check(engine, desc, expected=expected, tolerance=2e-5, src=x, weights=w)
    names = {name.split(":")[0] for name in results}
    assert names == {"winograd_f43", "winograd_f23", "winograd_1d", "winograd_plain"}


LINES = [
    *[case((1, 20, 37), 32, (k,), padding=k // 2) for k in (2, 3, 4, 5, 6, 7, 8, 15)],
    case((2, 16, 70), 80, (7,), padding=36, dilation=12),
    case((1, 3, 300), 16, (3,), padding=40, dilation=40),
    case((1, 16, 1700), 16, (5,), padding=4, dilation=2),
    case((2, 5, 41), 33, (11,), padding=((7, 2),), strides=3),
    case((1, 17, 13, 6), 32, (7, 1), padding=(3, 1), dilation=(2, 1), strides=(1, 2)),
    case((1, 4, 3, 11, 5), 32, (2, 4, 2), padding=1, strides=2),
]


@pytest.mark.parametrize("c", LINES, ids=str)
@pytest.mark.parametrize("has_activation", [False, True])
def test_winograd_along_one_axis(engine, rng, c, has_activation):
    x, w, b, other = normal(rng, c.x, c.w, c.w[:1], c.y)
    tensors = {"src": md(x, "any"), "weights": md(w, "any"), "bias": md(b)}
    desc = dnn.ConvolutionDesc(**tensors, **c.geometry)
    post_ops = [dnn.PostOp.binary("add", md(other, "any"))]
    y = oracle.convolution(x, w, **c.geometry) + other
    y += oracle.by_channel(b, y)
    if has_activation:
        post_ops, y = [*post_ops, dnn.PostOp.eltwise("relu", 0.25)], np.where(y < 0, y / 4, y)
    inputs = {"src": x, "weights": w, "bias": b, "post_op_0": other}
    attr = dnn.Attr(post_ops=post_ops)
    check(engine, desc, attr, expected=y, tolerance=2e-5, impl="winograd_1d", **inputs)


def test_winograd_along_one_axis_ignores_what_lies_past_the_last_window(engine, rng):
    x, w = normal(rng, (1, 4, 8), (32, 4, 3))
    expected = oracle.convolution(x, w, strides=2)
    x[..., -1] = np.nan
    desc = dnn.ConvolutionDesc(src=md(x), weights=md(w), strides=2)
    check(engine, desc, expected=expected, tolerance=2e-5, impl="winograd_1d", src=x, weights=w)


@pytest.mark.parametrize(("kernel", "stride"), [(8, 4), (5, 2), (7, 1)])
def test_winograd_along_one_axis_of_a_deconvolution(engine, rng, kernel, stride):
    x, w = normal(rng, (2, 9, 21), (9, 32, kernel))
    geometry = {"strides": stride, "padding": 2}
    desc = dnn.DeconvolutionDesc(src=md(x, "any"), weights=md(w, "any"), **geometry)
    y = oracle.adjoint(x, w, (20 * stride + kernel - 4,), **geometry)
    check(engine, desc, expected=y, tolerance=2e-5, impl="winograd_1d", src=x, weights=w)


@pytest.mark.parametrize("prop_kind", ["forward_inference", "backward_data", "backward_weights"])
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_column_buffers_stay_small_however_large_the_image(prop_kind, layout):
    desc = dnn.ConvolutionDesc(
        prop_kind=prop_kind,
        src=dnn.MemoryDesc((4, 64, 4096, 4096), "f32", layout),
        weights=dnn.MemoryDesc((64, 64, 3, 3)),
        dst=dnn.MemoryDesc((4, 64, 4096, 4096), "f32", layout),
        padding=1,
    )
    assert dnn.PrimitiveDesc(dnn.Engine(threads=1), desc, impl="gemm").scratchpad_size < 8 << 20


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"weights": dnn.MemoryDesc((4, 5, 3, 3))}, "invalid_arguments", "weights has dims"),
        ({"weights": dnn.MemoryDesc((4, 6, 3))}, "invalid_arguments", "2 kernel axes"),
        ({"weights": dnn.MemoryDesc((4, 6, 9, 3))}, "invalid_arguments", "no window fits"),
        ({"weights": dnn.MemoryDesc((4, 6, 0, 3))}, "invalid_arguments", "kernel is (0, 3)"),
        (
            {"weights": dnn.MemoryDesc((4, 2, 3, 3)), "groups": 3},
            "invalid_arguments",
            "groups is 3",
        ),
        ({"groups": 0}, "invalid_arguments", "groups is 0"),
        ({"src": dnn.MemoryDesc((1, 6))}, "invalid_arguments", "1 to 3 spatial"),
        ({"bias": dnn.MemoryDesc((5,))}, "invalid_arguments", "bias has dims (5,)"),
        ({"dst": dnn.MemoryDesc((1, 4, 7, 6))}, "invalid_arguments", "needs (1, 4, 6, 6)"),
        ({"strides": (1, 0)}, "invalid_arguments", "strides is (1, 0)"),
        ({"strides": (1, 1, 1)}, "invalid_arguments", "each of 2"),
        ({"dilation": 0}, "invalid_arguments", "dilation is 0"),
        ({"padding": -1}, "invalid_arguments", "padding is -1"),
        ({"padding": ((0, -2), 0)}, "invalid_arguments", "minus the stride"),
        ({"src": dnn.MemoryDesc((1, 6, 8, 8), "s32")}, "unimplemented", "src is s32"),
        ({"algorithm": "winograd", "strides": 2}, "unimplemented", "needs strides of 1"),
    ],
)
def test_a_bad_problem_says_why(changes, status, words):
    fields = {"src": dnn.MemoryDesc((1, 6, 8, 8)), "weights": dnn.MemoryDesc((4, 6, 3, 3))}
    pd = dnn.PrimitiveDesc(dnn.Engine(), dnn.ConvolutionDesc(**fields | changes))
    assert pd.init() == status
    assert words in pd.explain()
