import numpy as np
import pytest

import primdnn as dnn
from tests.harness import check, md
from tests.oracles.rounding import random_values, stored


def named(arrays):
    return {f"src{index}": array for index, array in enumerate(arrays)}


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
@pytest.mark.parametrize("dst", ["any", "nchw", "nhwc", "nChw8c"])
def test_mixed_layouts_and_types(engine, rng, axis, dst):
    parts = [(3, "f32", "nchw"), (0, "f32", "any"), (17, "s8", "nChw8c"), (1, "bf16", "nhwc")]
    xs = [np.moveaxis(random_values(rng, (n, 9, 5, 6), dtype), 0, axis) for n, dtype, _ in parts]
    expected = np.concatenate([x.astype(np.float32) for x in xs], axis)
    srcs = [md(x, layout) for x, (_, _, layout) in zip(xs, parts, strict=True)]
    desc = dnn.ConcatDesc(srcs=srcs, axis=axis, dst=md(expected, dst))
    check(engine, desc, expected=expected, **named(xs))


def test_many_sources_keep_large_integers(engine, rng):
    xs = rng.integers(-(2**31), 2**31, (200, 2, 3), np.int32)
    desc = dnn.ConcatDesc(srcs=[md(x) for x in xs], axis=1)
    check(engine, desc, expected=np.concatenate(xs, 1), **named(xs))


@pytest.mark.parametrize("src_axes", [(), (1,)])
@pytest.mark.parametrize("dst_axes", [(), (1,)])
def test_scales_and_zero_points(engine, rng, src_axes, dst_axes):
    xs = [random_values(rng, (2, channels, 19), "u8") for channels in (5, 12)]
    src_scale = np.float32(2.0 ** rng.integers(-2, 2, (12, 1) if src_axes else ()))
    dst_scale = np.float32(2.0 ** rng.integers(0, 3, (17, 1) if dst_axes else ()))
    real = np.concatenate([xs[0] - 128.0, xs[1] * np.float64(src_scale)], 1)
    check(
        engine,
        dnn.ConcatDesc(srcs=[md(x) for x in xs], axis=1),
        dnn.Attr(scales={"src1": src_axes, "dst": dst_axes}, zero_points={"src0": (), "dst": ()}),
        expected=stored(real / dst_scale + 3, "u8"),
        src0_zero_point=128,
        src1_scale=src_scale,
        dst_scale=dst_scale,
        dst_zero_point=3,
        **named(xs),
    )


def test_any_follows_the_sources(engine):
    src = dnn.MemoryDesc((1, 8, 4, 4), "f32", "nhwc")
    pd = dnn.PrimitiveDesc(engine, dnn.ConcatDesc(srcs=[src, src], axis=1))
    assert pd.args["dst"] == dnn.MemoryDesc((1, 16, 4, 4), "f32", "nhwc")


@pytest.mark.parametrize(
    ("shapes", "axis", "words"),
    [([], 0, "at least one"), ([(2, 3), (3, 3)], 1, "only on axis 1"), ([(2,)], 1, "axis is 1")],
)
def test_refusals(engine, shapes, axis, words):
    desc = dnn.ConcatDesc(srcs=[dnn.MemoryDesc(dims) for dims in shapes], axis=axis)
    with pytest.raises(dnn.InvalidArgumentsError, match=words):
        dnn.Primitive(dnn.PrimitiveDesc(engine, desc))
