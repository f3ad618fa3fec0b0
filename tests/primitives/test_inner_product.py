import math

import numpy as np
import pytest

import primdnn as dnn
from tests.harness import check, md


@pytest.mark.parametrize(
    ("src", "outputs", "layout"),
    [
        ((1, 70), 33, "any"),
        ((5, 1), 1, "ab"),
        ((3, 40), 17, "ba"),
        ((1700, 9), 10, "ab"),
        ((20, 6, 3, 4), 65, "nchw"),
        ((2, 9, 3, 4), 16, "nhwc"),
        ((9, 9, 2, 3), 7, "nChw8c"),
        ((4, 3, 2, 2, 5), 200, "any"),
        ((0, 5), 3, "ab"),
        ((4, 0), 3, "ab"),
        ((4, 5), 0, "ab"),
    ],
    ids=str,
)
def test_every_direction(engine, rng, src, outputs, layout):
    shapes = src, (outputs, *src[1:]), outputs, (src[0], outputs)
    x, w, b, dy = (rng.standard_normal(shape, np.float32) for shape in shapes)
    flat_x, flat_w = (a.reshape(len(a), math.prod(src[1:])).astype(np.float64) for a in (x, w))
    gradients = {
        "diff_weights": (dy.T @ flat_x).reshape(w.shape),
        "diff_bias": dy.sum(0, np.float64),
    }
    for prop_kind, inputs, expected in [
        ("forward_inference", {"src": x, "weights": w, "bias": b}, flat_x @ flat_w.T + b),
        ("backward_data", {"diff_dst": dy, "weights": w}, {"diff_src": (dy @ flat_w).reshape(src)}),
        ("backward_weights", {"src": x, "diff_dst": dy}, gradients),
    ]:
        desc = dnn.InnerProductDesc(
            prop_kind=prop_kind, src=md(x, layout), weights=md(w, layout), bias=md(b)
        )
        check(engine, desc, expected=expected, tolerance=3e-6, **inputs)


def test_int8_with_a_scale_for_each_output(engine, rng):
    x, w = rng.integers(0, 256, (3, 5, 3), np.uint8), rng.integers(-128, 128, (21, 5, 3), np.int8)
    scales = 2.0 ** rng.integers(-4, 0, 21)
    desc = dnn.InnerProductDesc(src=md(x), weights=md(w, "any"))
    attr = dnn.Attr(scales={"weights": (0,)}, zero_points={"src": ()})
    expected = np.einsum("nck,ock->no", x - 100.0, w) * scales
    values = {"weights_scale": scales, "src_zero_point": 100}
    check(engine, desc, attr, expected=expected, src=x, weights=w, **values)


def test_mismatched_features_are_invalid():
    desc = dnn.InnerProductDesc(src=dnn.MemoryDesc((2, 3, 4)), weights=dnn.MemoryDesc((5, 12)))
    pd = dnn.PrimitiveDesc(dnn.Engine(), desc)
    assert pd.init() == "invalid_arguments"
    assert "(OC, IC, spatial...)" in pd.explain()
