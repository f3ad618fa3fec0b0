"""Neither the rest of a batch nor the number of threads changes a bit of a result."""

import numpy as np
import pytest

import primdnn as dnn
from tests.harness import accepting, md, run
from tests.properties.expected import outputs_of


def any_layout(*dims):
    return dnn.MemoryDesc(dims, "f32", "any")


IMAGE = (18, 9, 11)
PROBLEMS = {
    "convolution": (
        dnn.ConvolutionDesc,
        IMAGE,
        {"weights": any_layout(20, 18, 3, 3), "padding": 1},
    ),
    "pointwise": (dnn.ConvolutionDesc, (700, 1, 2), {"weights": any_layout(20, 700, 1, 1)}),
    "depthwise": (dnn.ConvolutionDesc, IMAGE, {"weights": any_layout(18, 1, 3, 3), "groups": 18}),
    "deconvolution": (dnn.DeconvolutionDesc, IMAGE, {"weights": any_layout(18, 5, 3, 3)}),
    "matmul": (dnn.MatmulDesc, (1100,), {"weights": any_layout(1100, 37)}),
    "plain matmul": (dnn.MatmulDesc, (1100,), {"weights": dnn.MemoryDesc((1100, 37))}),
    "batched matmul": (dnn.MatmulDesc, (2, 300), {"weights": any_layout(300, 37)}),
    "inner product": (dnn.InnerProductDesc, (1100,), {"weights": any_layout(37, 1100)}),
    "plain inner product": (dnn.InnerProductDesc, (900,), {"weights": dnn.MemoryDesc((7, 900))}),
    "pooling": (dnn.PoolingDesc, IMAGE, {"algorithm": "avg_include_padding", "kernel": 3}),
    "global pooling": (
        dnn.PoolingDesc,
        (1, 99),
        {"algorithm": "avg_exclude_padding", "kernel": 99},
    ),
    "eltwise": (dnn.EltwiseDesc, (3,), {"algorithm": "gelu_erf"}),
    "softmax": (dnn.SoftmaxDesc, (37,), {}),
    "channel softmax": (dnn.SoftmaxDesc, IMAGE, {"axis": 1}),
    "layer norm": (dnn.LayerNormDesc, (1100,), {}),
    "group norm": (dnn.GroupNormDesc, (4, 9000), {"groups": 2}),
    "batch norm": (dnn.BatchNormDesc, IMAGE, {}),
    "long sum": (dnn.ReductionDesc, (70_000,), {"algorithm": "sum", "axes": 1}),
    "short sum": (dnn.ReductionDesc, (5,), {"algorithm": "sum", "axes": 1}),
    "column mean": (dnn.ReductionDesc, (3000, 5), {"algorithm": "mean", "axes": 1}),
    "resampling": (dnn.ResamplingDesc, IMAGE, {"algorithm": "linear", "output_size": (13, 7)}),
    "lrn": (dnn.LrnDesc, IMAGE, {"size": 5}),
    "attention": (lambda src: dnn.AttentionDesc(query=src, key=src, value=src), (2, 50, 9), {}),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_one_image_gives_the_same_bits_in_any_batch(engine, rng, name):
    kind, dims, fields = PROBLEMS[name]
    image, constants, results = np.float32(rng.normal(size=dims)), {}, {}
    for batch in (1, 3, 19):
        x = np.full((batch, *dims), np.nan, np.float32)
        x[-1] = image
        for pd in accepting(dnn.PrimitiveDesc(engine, kind(src=md(x), **fields)), reference=False):
            inputs = dict.fromkeys({"src", "query", "key", "value"} & {*pd.args}, x)
            for other in {*pd.args} - {*inputs, "dst"}:
                inputs[other] = constants.setdefault(other, rng.random(pd.args[other].dims))
            y = run(pd, inputs)["dst"][-1]
            first = results.setdefault(pd.impl_name.removesuffix("+reorder"), y)
            assert np.array_equal(y, first), f"{pd.impl_name} at a batch of {batch}"


def convolution(src, weights, kind=dnn.ConvolutionDesc, **fields):
    return kind(src=any_layout(*src), weights=any_layout(*weights), **fields)


# Implementations cut their work by the engine's thread count. These have sums of several blocks.
SPLIT = [
    convolution((1, 300, 14, 14), (80, 300, 3, 3), padding=1),
    convolution((2, 24, 57, 55), (40, 24, 3, 3)),
    convolution((1, 2100, 7, 7), (130, 2100, 1, 1)),
    convolution((1, 200, 9, 9), (200, 40, 3, 3), dnn.DeconvolutionDesc, strides=2),
    convolution((2, 70, 14, 14), (150, 70, 3, 3), prop_kind="backward_data"),
    convolution((5, 20, 40, 40), (24, 20, 3, 3), prop_kind="backward_weights"),
    dnn.MatmulDesc(src=any_layout(150, 2500), weights=any_layout(2500, 200)),
    dnn.MatmulDesc(src=any_layout(2, 2500), weights=dnn.MemoryDesc((2500, 300))),
    dnn.MatmulDesc(
        src=any_layout(45, 130), weights=dnn.MemoryDesc((130, 70), "s4"), quantize_src=True
    ),
    dnn.AttentionDesc(
        **dict.fromkeys(("query", "key", "value"), dnn.MemoryDesc((1, 3, 210, 20))),
        causal=True,
        window=120,
    ),
]


@pytest.mark.parametrize("desc", SPLIT, ids=lambda desc: desc.kind)
def test_engines_of_any_size_give_the_same_bits(engine, rng, desc):
    inputs, results = {}, {}
    for threads in (1, 7, 64):
        sized = dnn.Engine(isa=engine.isa, threads=threads)
        for pd in accepting(dnn.PrimitiveDesc(sized, desc), reference=False):
            for name in {*pd.args} - {*inputs, *outputs_of(pd)}:
                inputs[name] = rng.standard_normal(pd.args[name].dims, np.float32)
            (y,) = run(pd, inputs, threads=2).values()
            assert np.array_equal(y, results.setdefault(pd.impl_name, y)), (pd.impl_name, threads)
