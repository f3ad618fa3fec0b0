"""Promises on floating point that hold across primitives."""

import numpy as np
import pytest

import primdnn as dnn
from primdnn import MemoryDesc, PostOp
from tests.harness import check, md
from tests.oracles.eltwise import eltwise

TERMS = 1 << 18


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize(
    ("kind", "src", "weights", "dst", "fields"),
    [
        (dnn.ConvolutionDesc, (1, TERMS // 4, 4), (1, TERMS // 4, 4), (1, 1, 1), {}),
        (dnn.ConvolutionDesc, (1, 1, TERMS), (1, 1, TERMS), (1, 1, 1), {}),
        (dnn.InnerProductDesc, (1, TERMS), (1, TERMS), (1, 1), {}),
        (dnn.ConvolutionDesc, (4, 2, 256, 256), (2, 2, 1, 1), (4, 2, 256, 256), {"groups": 1}),
        (dnn.ConvolutionDesc, (1, 2, TERMS), (2, 1, 1), (1, 2, TERMS), {"groups": 2}),
        (dnn.InnerProductDesc, (TERMS, 1), (1, 1), (TERMS, 1), {}),
    ],
)
def test_very_long_sums_are_blocked(engine, dtype, kind, src, weights, dst, fields):
    """Added one by one in f32, these terms would be off by 1e-3."""
    term = np.asarray(0.1, dnn.DataType(dtype).numpy)
    total, x = float(term) * TERMS, np.ones(src, term.dtype)
    if np.prod(dst) == 1:
        tensors = {"weights": MemoryDesc(weights, dtype), "dst": MemoryDesc(dst)}
        inputs, expected = {"weights": np.full(weights, term)}, np.full(dst, total)
    else:
        tensors = {"weights": MemoryDesc(weights), "dst": MemoryDesc(dst, dtype)}
        tensors |= {"bias": MemoryDesc(weights[:1]), "prop_kind": "backward_weights"}
        inputs = {"diff_dst": np.full(dst, term)}
        expected = {"diff_weights": np.full(weights, total), "diff_bias": [total] * weights[0]}
    desc = kind(src=md(x), **tensors, **fields)
    check(engine, desc, expected=expected, tolerance=5e-5, src=x, **inputs)


@pytest.mark.parametrize("op", [("relu",), ("relu", 0.5), ("clip", 0, 6), ("gelu_erf",)], ids=str)
@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_nan_and_infinities_come_through_a_fused_activation_in_every_lane(engine, op, dtype):
    values = np.resize(np.float32([np.nan, np.inf, -np.inf, -1, 7]), (5, 71))
    x, attr = values.astype(dnn.DataType(dtype).numpy), dnn.Attr(post_ops=[PostOp.eltwise(*op)])
    expected = eltwise(op[0], values, *op[1:])
    image, ones = x[:, :, None], np.ones((71, 1, 1), x.dtype)
    zeros, wide = np.zeros((5, 3), x.dtype), np.ones((3, 71), x.dtype)
    product = {"src": zeros, "weights": wide, "bias": x}
    for kind, inputs, fields in [
        (dnn.MatmulDesc, product, {}),
        (dnn.ConvolutionDesc, {"src": image, "weights": ones}, {"groups": 71}),
        (dnn.PoolingDesc, {"src": image}, {"algorithm": "max", "kernel": 1}),
        (dnn.ReorderDesc, {"src": x}, {}),
    ]:
        desc = kind(**{name: md(array) for name, array in inputs.items()}, **fields)
        wanted = expected[:, :, None] if inputs["src"] is image else expected
        check(engine, desc, attr, expected=wanted, tolerance=2**-8, **inputs)


@pytest.mark.parametrize("axes", [(), (1,)])
def test_quantizing_divides_by_the_scale(engine, axes):
    """Multiplying by its inverse would round some ties the other way."""
    x, scale = np.arange(256, dtype=np.uint8).reshape(8, 32, 1), np.float32(14)
    expected = np.rint(np.float32(x) / scale)
    assert (expected != np.rint(np.float32(x) * (1 / scale))).any()
    attr, identity = dnn.Attr(scales={"dst": axes}), np.eye(32, dtype=np.int8)[..., None]
    for kind, inputs, fields in [
        (dnn.ReorderDesc, {"src": x}, {}),
        (dnn.ReorderDesc, {"src": np.float32(x)}, {}),
        (dnn.EltwiseDesc, {"src": x}, {"algorithm": "relu"}),
        (dnn.BinaryDesc, {"src0": x, "src1": x}, {"algorithm": "max"}),
        (dnn.PoolingDesc, {"src": x}, {"algorithm": "max", "kernel": 1}),
        (dnn.PoolingDesc, {"src": x}, {"algorithm": "avg_include_padding", "kernel": 1}),
        (dnn.ConvolutionDesc, {"src": x, "weights": identity}, {}),
        (dnn.ConvolutionDesc, {"src": x, "weights": np.ones((32, 1, 1), np.int8)}, {"groups": 32}),
    ]:
        desc = kind(**{name: md(array) for name, array in inputs.items()}, dst=md(x), **fields)
        check(engine, desc, attr, expected=expected, dst_scale=[scale] * 32 ** len(axes), **inputs)


def test_the_gradient_of_many_averages_of_one_input_is_blocked(engine):
    diff = np.full((1, 2, 500, 501), 0.1, np.float32)
    desc = dnn.AdaptivePoolingDesc(
        prop_kind="backward_data", src=MemoryDesc((1, 2, 1, 1)), output_size=(500, 501)
    )
    expected = {"diff_src": np.float64(diff).sum((2, 3), keepdims=True)}
    check(engine, desc, expected=expected, tolerance=5e-5, diff_dst=diff)
