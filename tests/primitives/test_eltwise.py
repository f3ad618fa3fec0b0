import numpy as np
import pytest

import primdnn as dnn
from primdnn.engine.describe.eltwise import ELTWISE_ALGORITHMS
from primdnn.primitives.eltwise.descriptor import SLOPE_FROM_DST
from tests.harness import check, md, run_all
from tests.oracles.eltwise import eltwise, slope

CASES = [
    *((name, None, None) for name, usual in ELTWISE_ALGORITHMS.items() if None not in usual),
    *((name, 0.25, None) for name in ("relu", "elu", "swish", "soft_relu")),
    ("soft_relu", -1, None),
    *((name, 0.25, 0.75) for name in ("clip", "clip_v2", "linear", "hardswish", "hardsigmoid")),
    *(("pow", 1.5, beta) for beta in (0, 1, 2, 3, -1, -2, 0.5, -0.5, 2.5, -1.5, 1.75, 9, 10)),
]
SPECIAL = [np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 2.5, -3.5, 100, -100, 1e30, -1e30, 1e-30]
every_case = pytest.mark.parametrize(("algorithm", "alpha", "beta"), CASES)


@every_case
def test_forward(engine, rng, algorithm, alpha, beta):
    x = np.float32([*SPECIAL, *rng.normal(0, 3, 100), *SPECIAL[::-1], np.nan])
    with np.errstate(over="ignore"):
        expected = eltwise(algorithm, x, alpha, beta).astype(np.float32)
    alone = dnn.EltwiseDesc(algorithm=algorithm, src=md(x), alpha=alpha, beta=beta)
    fused = dnn.Attr(post_ops=[dnn.PostOp.eltwise(algorithm, alpha, beta)])
    for desc, attr in ((alone, None), (dnn.ReorderDesc(src=md(x)), fused)):
        for name, outputs in run_all(engine, desc, attr, src=x).items():
            np.testing.assert_allclose(outputs["dst"], expected, 2e-6, 6e-7, err_msg=name)


@every_case
def test_backward(engine, rng, algorithm, alpha, beta):
    x, diff = np.float32(rng.normal(0, 3, (2, 3, 5, 7))), np.float32(rng.normal(size=(2, 3, 5, 7)))
    if algorithm in ("log", "sqrt", "pow", "rsqrt", "reciprocal", "log1p"):
        x = np.abs(x) + 0.5
    expected = {"diff_src": diff * slope(algorithm, x, alpha, beta)}
    fields = {"algorithm": algorithm, "alpha": alpha, "beta": beta, "src": md(x, "nhwc")}
    desc = dnn.EltwiseDesc(prop_kind="backward_data", dst=md(x), **fields)
    check(engine, desc, expected=expected, tolerance=3e-6, src=x, diff_dst=diff)
    if algorithm in SLOPE_FROM_DST:
        desc = dnn.EltwiseDesc(prop_kind="backward", use_dst=True, **fields)
        y = eltwise(algorithm, x, alpha, beta)
        check(engine, desc, expected=expected, tolerance=3e-6, dst=y, diff_dst=diff)


@pytest.mark.parametrize("algorithm", ["gelu_erf", "gelu_tanh", "swish", "mish", "hardswish"])
def test_gated_slopes_have_their_limits(engine, algorithm):
    x = np.float32([np.inf, 1e30, 200, -200, -1e30, -np.inf, np.nan])
    desc = dnn.EltwiseDesc(prop_kind="backward", algorithm=algorithm, src=md(x))
    expected = {"diff_src": [2, 2, 2, 0, 0, 0, np.nan]}
    check(engine, desc, expected=expected, tolerance=1e-9, src=x, diff_dst=[2] * 7)


@pytest.mark.parametrize("dims", [(), (0, 3), *((n,) for n in (1, 7, 8, 15, 16, 17, 33, 64, 8195))])
def test_sizes(engine, rng, dims):
    x = np.asarray(rng.normal(size=dims), np.float32)
    check(engine, dnn.EltwiseDesc(algorithm="abs", src=md(x)), expected=np.abs(x), src=x)


def test_views(engine, rng):
    base = np.float32(rng.normal(size=(6, 9, 20)))
    for x in (base[::2, 1:, 3:], base[::-1, :, ::-2], base.T, np.broadcast_to(base[0], (2, 9, 20))):
        for dst in (None, md(x, "abc"), md(x, "aBc8b")):
            desc = dnn.EltwiseDesc(algorithm="relu", src=md(x), dst=dst)
            check(engine, desc, expected=np.maximum(x, 0), src=x)


def test_quantized(engine):
    x = np.arange(256, dtype=np.uint8).reshape(4, 64)
    scales = np.float32([0.25, 0.5, 1, 2])
    attr = dnn.Attr(scales={"src": (0,), "dst": ()}, zero_points={"src": (), "dst": ()})
    real = eltwise("relu", scales[:, None] * (x - 100.0), 0.5)
    desc = dnn.EltwiseDesc(
        algorithm="relu", alpha=0.5, src=md(x), dst=dnn.MemoryDesc(x.shape, "s8")
    )
    values = {"src_scale": scales, "src_zero_point": 100, "dst_scale": 2, "dst_zero_point": -3}
    check(engine, desc, attr, expected=np.rint(real / 2 - 3).clip(-128, 127), src=x, **values)


@pytest.mark.parametrize(("dtype", "tolerance"), [("bf16", 2**-8), ("f16", 2**-11)])
def test_half_precision(engine, rng, dtype, tolerance):
    x = rng.normal(size=77).astype(dnn.DataType(dtype).numpy)
    desc = dnn.EltwiseDesc(algorithm="tanh", src=md(x))
    check(engine, desc, expected=eltwise("tanh", x), tolerance=tolerance, src=x)


def test_in_place(engine, rng):
    x = np.float32(rng.normal(size=5001))
    expected = x * x
    pd = dnn.PrimitiveDesc(engine, dnn.EltwiseDesc(algorithm="square", src=md(x)))
    dnn.Primitive(pd).execute(dnn.Stream(engine), src=x, dst=x)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"algorithm": "pow", "alpha": 1}, "invalid_arguments", "beta"),
        ({"algorithm": "clip_v2", "alpha": 1, "beta": 0}, "invalid_arguments", "at most beta"),
        ({"algorithm": "soft_relu", "alpha": 0}, "invalid_arguments", "alpha"),
        ({"dst": dnn.MemoryDesc((4,))}, "invalid_arguments", "dst"),
        ({"prop_kind": "backward", "use_dst": True, "alpha": -1}, "invalid_arguments", "negative"),
        ({"prop_kind": "backward", "use_dst": True, "algorithm": "mish"}, "unimplemented", "mish"),
        ({"prop_kind": "backward", "src": dnn.MemoryDesc((3,), "s8")}, "unimplemented", "s8"),
        ({"prop_kind": "backward_weights"}, "unimplemented", "backward_weights"),
    ],
)
def test_refusals(fields, status, words):
    desc = dnn.EltwiseDesc(**{"algorithm": "relu", "src": dnn.MemoryDesc((3,)), **fields})
    pd = dnn.PrimitiveDesc(dnn.Engine(), desc)
    assert pd.init() == status
    assert words in pd.explain()
