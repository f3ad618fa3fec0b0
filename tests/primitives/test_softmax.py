import numpy as np
import pytest

import primdnn as dnn
from tests.harness import accepting, check, md
from tests.oracles.softmax import softmax, softmax_backward

both_kinds = pytest.mark.parametrize("log", [False, True])


@both_kinds
@pytest.mark.parametrize(
    ("dims", "axis", "layout"),
    [
        *(((5, n), -1, "ab") for n in (1, 3, 8, 15, 16, 17, 64, 67, 4100)),
        *(((2, 5, n), 1, "abc") for n in (2, 8, 17, 300)),
        *(((2, 9, 3, 7), axis, layout) for axis in (0, 1, 3) for layout in ("nhwc", "nChw8c")),
        ((700, 13), 1, "any"),
        ((700, 3, 3), 1, "abc"),
        ((20000, 2), 0, "ab"),
        ((0, 4), 1, "ab"),
        ((4, 0), 1, "ab"),
    ],
)
def test_both_directions(engine, rng, dims, axis, layout, log):
    x, diff = np.float32(rng.normal(0, 3, (2, *dims)))
    fields = {"src": md(x, layout), "axis": axis, "log": log}
    y = softmax(x, axis, log)
    check(engine, dnn.SoftmaxDesc(**fields), expected=y, tolerance=1e-6, src=x)
    expected = {"diff_src": softmax_backward(np.float32(y), diff, axis, log)}
    desc = dnn.SoftmaxDesc(prop_kind="backward_data", **fields)
    check(engine, desc, expected=expected, tolerance=3e-6, dst=y, diff_dst=diff)


@both_kinds
@pytest.mark.parametrize("layout", ["ab", "ba"])
@pytest.mark.parametrize("place", [0, 18])
def test_extremes(engine, rng, layout, log, place):
    x = np.float32(rng.normal(size=(8, 19)))
    x[0] += 1e4
    x[1] -= 1e4
    x[2:5] = -np.inf
    x[3:, place] = [np.nan, -3e38, np.nan, np.inf, -np.inf]
    desc = dnn.SoftmaxDesc(src=md(x, layout), log=log)
    results = check(engine, desc, expected=softmax(x, log=log), tolerance=1e-6, src=x)
    assert all((r["dst"][2] == (-np.inf if log else 0)).all() for r in results.values())


def test_other_types_and_post_ops(engine, rng):
    x = rng.normal(size=(7, 21)).astype(dnn.DataType.BF16.numpy)
    check(engine, dnn.SoftmaxDesc(src=md(x)), expected=softmax(x), tolerance=2**-8, src=x)
    gain = np.float32(rng.normal(size=21))
    attr = dnn.Attr(post_ops=[dnn.PostOp.binary("mul", md(gain)), dnn.PostOp.sum()])
    desc = dnn.SoftmaxDesc(src=md(x), axis=0, dst=dnn.MemoryDesc(x.shape, "f32", "ba"))
    expected = softmax(x, 0) * gain + np.float64(x)
    check(engine, desc, attr, expected=expected, tolerance=1e-6, src=x, post_op_0=gain, dst=x)


@both_kinds
@pytest.mark.parametrize("axis", [0, 1])
def test_in_place(engine, rng, axis, log):
    x = np.float32(rng.normal(size=(300, 37)))
    expected = softmax(x, axis, log)
    pd = dnn.PrimitiveDesc(engine, dnn.SoftmaxDesc(src=md(x), axis=axis, log=log))
    for each in accepting(pd):
        y = x.copy()
        dnn.Primitive(each).execute(dnn.Stream(engine), src=y, dst=y)
        np.testing.assert_allclose(y, expected, rtol=2e-6)


@pytest.mark.parametrize(("dims", "axis"), [((2, 3), 2), ((2, 3), -3), ((), -1)])
def test_a_missing_axis_is_refused(dims, axis):
    pd = dnn.PrimitiveDesc(dnn.Engine(), dnn.SoftmaxDesc(src=dnn.MemoryDesc(dims), axis=axis))
    assert pd.init() == "invalid_arguments"
    assert "axis" in pd.explain()
