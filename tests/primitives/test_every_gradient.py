"""`backward` on a layer with weights equals its two passes, which are held to the oracles."""

from dataclasses import replace

import numpy as np
import pytest

import primdnn as dnn
from tests.harness import check, md, run

LAYERS = [
    (dnn.ConvolutionDesc, (2, 9, 7, 8), (17, 9, 3, 3), (2, 17, 7, 8), {"padding": 1}),
    (dnn.ConvolutionDesc, (2, 8, 9), (8, 1, 3), (2, 8, 4), {"groups": 8, "strides": 2}),
    (dnn.ConvolutionDesc, (0, 3, 5), (4, 3, 3), (0, 4, 3), {}),
    (dnn.DeconvolutionDesc, (2, 5, 4, 4), (5, 6, 2, 2), (2, 6, 8, 8), {"strides": 2}),
    (dnn.InnerProductDesc, (3, 5, 2, 2), (19, 5, 2, 2), (3, 19), {}),
]


@pytest.mark.parametrize(("dtype", "layout"), [("f32", None), ("f32", "any"), ("bf16", None)])
@pytest.mark.parametrize(("kind", "src", "weights", "dst", "fields"), LAYERS)
def test_backward_is_both_passes(engine, kind, src, weights, dst, fields, dtype, layout):
    rng, numpy_type = np.random.default_rng(0), dnn.DataType(dtype).numpy
    x, w, dy = (rng.integers(-2, 3, dims).astype(numpy_type) for dims in (src, weights, dst))
    inputs = {"src": x, "weights": w, "diff_dst": dy}
    tensors = {"src": md(x, layout), "weights": md(w, layout), "dst": md(dy, layout)}
    desc = kind(prop_kind="backward", bias=dnn.MemoryDesc(dst[1:2]), **tensors, **fields)
    expected = {}
    for prop_kind in ("backward_data", "backward_weights"):
        pd = dnn.PrimitiveDesc(engine, replace(desc, prop_kind=prop_kind), impl="ref")
        expected |= run(pd, {name: inputs[name] for name in inputs if name in pd.args})
    assert set(expected) == {"diff_src", "diff_weights", "diff_bias"}
    check(engine, desc, expected=expected, tolerance=2e-5 if dtype == "f32" else 4e-3, **inputs)


def test_a_technique_can_be_asked_for_and_attributes_cannot(engine):
    tensors = {"src": dnn.MemoryDesc((1, 8, 9, 9)), "weights": dnn.MemoryDesc((8, 8, 3, 3))}
    desc = dnn.ConvolutionDesc(prop_kind="backward", **tensors)
    assert dnn.PrimitiveDesc(engine, desc, impl="gemm").impl_name.startswith("gemm:")
    assert "winograd" in dnn.PrimitiveDesc(engine, replace(desc, algorithm="winograd")).impl_name
    relu = dnn.Attr(post_ops=[dnn.PostOp.eltwise("relu")])
    assert dnn.PrimitiveDesc(engine, desc, relu).init() == "unimplemented"
