import numpy as np
import pytest

import primdnn as dnn
from primdnn.primitives.resampling.descriptor import COORDINATES
from tests.harness import check, md, run_all
from tests.oracles.resampling import ROUNDINGS, resample
from tests.oracles.rounding import random_values, stored

SHAPES = [
    ((2, 3, 7, 9), (14, 18)),
    ((1, 83, 5, 33), (3, 10)),
    ((1, 530, 2, 2), (3, 9)),
    ((1, 2, 70, 31), (45, 77)),
    ((2, 17, 3, 4, 5), (5, 4, 2)),
    ((1, 2, 700), (1100,)),
    ((1, 1, 2300), (1030,)),
    ((1, 5, 1, 130), (9, 1)),
    *(((1, 1, i), (o,)) for i, o in ((1, 17), (2, 99), (8, 8), (9, 8), (16, 47), (125, 2))),
]


@pytest.mark.parametrize("algorithm", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(("shape", "sizes"), SHAPES)
def test_both_directions(engine, rng, algorithm, shape, sizes):
    check_both_directions(engine, rng, algorithm, shape, sizes, output_size=sizes)


def check_both_directions(engine, rng, algorithm, shape, sizes, output_size=None, **options):
    x = random_values(rng, shape, "f32")
    y, tolerance = resample(x, algorithm, sizes, **options), 1e-6 * (algorithm != "nearest")
    fields = {"algorithm": algorithm, "src": md(x), "output_size": output_size, **options}
    check(engine, dnn.ResamplingDesc(**fields), src=x, expected=y, tolerance=tolerance)
    gradient = random_values(rng, y.shape, "f32")
    expected = {"diff_src": resample(gradient, algorithm, shape[2:], backward=True, **options)}
    desc = dnn.ResamplingDesc(prop_kind="backward_data", **fields)
    check(engine, desc, diff_dst=gradient, expected=expected, tolerance=4 * tolerance)


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        *(("nearest", {"rounding": rounding}) for rounding in (None, *ROUNDINGS)),
        ("linear", {}),
        ("cubic", {"cubic_coefficient": -0.5}),
    ],
)
def test_coordinates_and_scales(engine, rng, coordinates, algorithm, options):
    options = {"coordinates": coordinates, **options}
    for sizes, fields in [
        ((13, 1), {"output_size": (13, 1)}),
        ((20, 10), {"scales": (4, 0.5)}),
        ((13, 15), {"scales": (2.718, 0.7321)}),
        ((30, 45), {"scales": (1, 2), "output_size": (30, 45)}),
    ]:
        check_both_directions(engine, rng, algorithm, (1, 2, 5, 21), sizes, **fields, **options)


@pytest.mark.parametrize("algorithm", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("sizes", [(300, 300), (90000,), (90000, 1)])
def test_long_backward_sums(engine, algorithm, sizes):
    src = dnn.MemoryDesc((1, 1, *[1] * len(sizes)))
    desc = dnn.ResamplingDesc(prop_kind="backward", algorithm=algorithm, src=src, output_size=sizes)
    expected = {"diff_src": np.full(src.dims, 9000)}
    check(engine, desc, diff_dst=np.full(sizes, 0.1), expected=expected, tolerance=2e-6)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("types", ["s64 s64", "s32 s64", "s64 s32", "bool bool", "u8 u8"])
def test_nearest_is_exact(engine, rng, layout, types):
    src, dst = map(dnn.DataType, types.split())
    x = rng.integers(0, 1 << 62, (2, 3, 2, 5)) >> (0 if src is dst else 31)
    x = (x % 2 if src == "bool" else x).astype(src.numpy)
    expected = x.repeat(2, 2).repeat(2, 3).astype(dst.numpy)
    desc = dnn.ResamplingDesc(
        algorithm="nearest", src=md(x, layout), dst=md(expected, layout), scales=2
    )
    for outputs in run_all(engine, desc, src=x).values():
        np.testing.assert_array_equal(outputs["dst"], expected)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "one must be given"),
        ({"scales": 0.1}, "at least one element"),
        ({"scales": -1}, "scales is -1"),
        ({"scales": np.inf}, "scales is inf"),
        ({"scales": (2, 2)}, "1 spatial axes"),
        ({"scales": 2, "cubic_coefficient": np.inf}, "cubic_coefficient"),
    ],
)
def test_bad_scales(fields, words):
    with pytest.raises(dnn.InvalidArgumentsError, match=words):
        dnn.functional.resampling(np.ones((1, 1, 4), np.float32), "cubic", **fields)


@pytest.mark.parametrize("dtype", ["f32", "bf16", "f16", "s8", "u8"])
@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw8c"])
def test_types_layouts_and_post_ops(engine, rng, dtype, layout):
    x, bias = random_values(rng, (2, 11, 5, 6), dtype), random_values(rng, (11, 1, 1), "f32")
    expected = stored(resample(x, "linear", (10, 12)) + bias, dtype)
    dst = md(expected, layout)
    desc = dnn.ResamplingDesc(algorithm="linear", src=md(x, layout), dst=dst, output_size=(10, 12))
    attr = dnn.Attr(post_ops=[dnn.PostOp.binary("add", md(bias))])
    check(engine, desc, attr, src=x, post_op_0=bias, expected=expected)


@pytest.mark.parametrize("algorithm", ["nearest", "linear"])
def test_nan_reaches_only_the_outputs_that_read_it(engine, algorithm):
    x = np.ones((1, 1, 12), np.float32)
    x[..., 5] = np.nan
    expected = np.where(resample(np.isnan(x), algorithm, (36,)) > 1e-9, np.nan, 1)
    desc = dnn.ResamplingDesc(algorithm=algorithm, src=md(x), output_size=36)
    check(engine, desc, src=x, expected=expected, tolerance=1e-6)


@pytest.mark.parametrize(
    ("dims", "size", "words"),
    [
        ((1, 1, 0), 2, "nothing to sample"),
        ((1, 1, 2), 0, "output_size is 0"),
        ((1, 1), 2, "spatial"),
    ],
)
def test_refusals(engine, dims, size, words):
    desc = dnn.ResamplingDesc(algorithm="linear", src=dnn.MemoryDesc(dims), output_size=size)
    with pytest.raises(dnn.InvalidArgumentsError, match=words):
        dnn.Primitive(dnn.PrimitiveDesc(engine, desc))


@pytest.mark.parametrize(("shape", "sizes"), SHAPES[:5])
def test_s32(engine, rng, shape, sizes):
    x = rng.integers(-(1 << 31), 1 << 31, shape).astype(np.int32)
    for algorithm, tolerance in (("nearest", 0), ("linear", 1e-6)):
        desc = dnn.ResamplingDesc(algorithm=algorithm, src=md(x), output_size=sizes)
        check(engine, desc, src=x, expected=resample(x, algorithm, sizes), tolerance=tolerance)
