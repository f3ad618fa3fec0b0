"""Many short rows, or a few columns, take paths of their own in several primitives."""

import numpy as np
import pytest

import primdnn as dnn
from tests.harness import check, check_exactly, md
from tests.oracles.integers import binary, extremes, fitted
from tests.oracles.softmax import softmax, softmax_backward
from tests.primitives.test_norm import check_every_pass


def integers(rng, dims, dtype):
    low, high = dnn.DataType(dtype).limits
    return rng.integers(low, high, dims, dnn.DataType(dtype).numpy, endpoint=True)


@pytest.mark.parametrize("dtype", ["u8", "s8", "s32", "s64", "bool"])
def test_integer_reductions(engine, rng, dtype):
    for dims, axis in [((70, 3), 1), ((3, 2100), 0), ((9, 70), 0), ((131, 130), 0), ((2, 333), 1)]:
        x = integers(rng, dims, dtype)
        for algorithm, wrap in [("max", False), ("min", False), ("sum", False), ("sum", True)]:
            exact = getattr(x.astype(object), algorithm)(axis, keepdims=True)
            desc = dnn.ReductionDesc(algorithm=algorithm, src=md(x), axes=axis, wrap=wrap)
            check_exactly(engine, desc, expected=fitted(exact, dtype, wrap), src=x)


@pytest.mark.parametrize("dims", [(70, 3), (70, 7), (3, 500)])
@pytest.mark.parametrize("layout", ["ab", "ba"])
def test_float_reductions(engine, rng, dims, layout):
    x = np.float32(rng.uniform(0.7, 1.35, dims) * rng.choice([-1, 1], dims))
    for algorithm, function in [("sum", np.sum), ("max", np.max), ("mul", np.prod)]:
        desc = dnn.ReductionDesc(algorithm=algorithm, src=md(x, layout), axes=1)
        expected = function(np.float64(x), 1, keepdims=True)
        check(engine, desc, expected=expected, tolerance=3e-6, src=x)


@pytest.mark.parametrize("layout", ["ab", "ba"])
def test_a_product_comes_back_from_far_out_of_range(engine, layout):
    x = np.full((16, 384), 2.0**127, np.float32)
    x[:, :128], x[:, 256:320] = 1.1 * 2.0**-126, 2.0**-125
    x[8:] = x[8:, ::-1]
    fractions, exponents = np.frexp(np.float64(x))
    expected = np.ldexp(fractions.prod(1, keepdims=True), exponents.sum(1, keepdims=True) - 256)
    x[:, 160:164] *= 2.0**-64
    desc = dnn.ReductionDesc(algorithm="mul", src=md(x, layout), axes=1)
    check(engine, desc, expected=expected, tolerance=1e-6, src=x)


@pytest.mark.parametrize("dtype", ["u8", "s8", "s32"])
@pytest.mark.parametrize("count", [3, 16])
def test_a_sum_of_a_few_integer_tensors_saturates_only_at_the_end(engine, rng, dtype, count):
    xs = rng.choice(extremes(dtype), (count, 3, 71))
    xs[:, 0] = integers(rng, (count, 71), dtype) // 2
    inputs = {f"src{index}": x for index, x in enumerate(xs)}
    expected = fitted(xs.astype(object).sum(0), dtype)
    check_exactly(engine, dnn.SumDesc(srcs=[md(xs[0])] * count), expected=expected, **inputs)


@pytest.mark.parametrize(
    ("algorithm", "function"), [("div_floor", np.floor_divide), ("mod", np.mod)]
)
def test_whole_divisions(engine, rng, algorithm, function):
    wide = integers(rng, (2, 999), "s64") >> rng.integers(11, 60, (2, 999))
    wide[0, :500] = wide[1, :500] * (wide[0, :500] // (wide[1, :500] | 1))
    every_byte = np.arange(512).astype(np.uint8), np.uint8(np.arange(1, 256))[:, None]
    for x, y in [every_byte, (wide[0], wide[1] | 1)]:
        desc = dnn.BinaryDesc(algorithm=algorithm, src0=md(x), src1=md(y))
        check_exactly(engine, desc, expected=function(x, y), src0=x, src1=y)


@pytest.mark.parametrize("dtype", ["s32", "s64"])
@pytest.mark.parametrize("algorithm", ["div_floor", "div_trunc", "mod", "fmod"])
def test_division_by_one_number(engine, rng, dtype, algorithm):
    y = np.array([2, 3, 7, 64, 641, 2**30, 2**30 + 1, 2**31 - 1], dnn.DataType(dtype).numpy)[
        :, None
    ]
    near = (2**31 - 1) // y * y * [1, 1, -1, -1] - [0, 1, 0, -1]
    x = np.concatenate([integers(rng, 64, "s32"), near.ravel(), extremes(dtype)], dtype=y.dtype)
    exact = [[binary(algorithm, int(a), int(b), False) for a in x] for b in y[:, 0]]
    desc = dnn.BinaryDesc(algorithm=algorithm, src0=md(x), src1=md(y))
    check_exactly(engine, desc, expected=fitted(exact, dtype), src0=x, src1=y)


@pytest.mark.parametrize(("dims", "axis"), [((700, 3), 1), ((700, 3), 0), ((200, 5, 3), 1)])
def test_softmax(engine, rng, dims, axis):
    x, diff = np.float32(rng.normal(0, 3, (2, *dims)))
    y, fields = softmax(x, axis, False), {"src": md(x), "axis": axis}
    check(engine, dnn.SoftmaxDesc(**fields), expected=y, tolerance=1e-6, src=x)
    attr = dnn.Attr(post_ops=[dnn.PostOp.eltwise("neg")])
    check(engine, dnn.SoftmaxDesc(**fields), attr, expected=-y, tolerance=1e-6, src=x)
    expected = {"diff_src": softmax_backward(np.float32(y), diff, axis, False)}
    desc = dnn.SoftmaxDesc(prop_kind="backward_data", **fields)
    check(engine, desc, expected=expected, tolerance=3e-6, dst=y, diff_dst=diff)


def test_norms_of_few_pixels(engine, rng):
    check_every_pass(engine, rng, "batch", np.float32(rng.normal(size=(9, 18, 2, 2))))
    x = np.float32(rng.normal(size=(9, 18, 1, 1)))
    check_every_pass(engine, rng, "group", x, groups=3)


@pytest.mark.parametrize("dtype", ["u8", "s32", "s64"])
def test_copies(engine, rng, dtype):
    parts = [integers(rng, (300, width), dtype) for width in (1, 2, 0, 4, 3, 16, 70)]
    desc = dnn.ConcatDesc(srcs=[md(part) for part in parts], axis=1)
    inputs = {f"src{index}": part for index, part in enumerate(parts)}
    check_exactly(engine, desc, expected=np.concatenate(parts, 1), **inputs)

    x, padding = integers(rng, (2, 21, 2, 2), dtype), ((0, 1), (2, 3), (1, 2), (0, 0))
    for mode in ("constant", "reflect"):
        desc = dnn.PadDesc(src=md(x), padding=padding, mode=mode)
        check_exactly(engine, desc, expected=np.pad(x, padding, mode), src=x)

    for groups, run in [(2, 3), (2, 21), (4, 5), (4, 17)]:
        x = integers(rng, (7, groups * run), dtype)
        expected = x.reshape(7, groups, run).swapaxes(1, 2).reshape(x.shape)
        check_exactly(engine, dnn.ShuffleDesc(src=md(x), groups=groups), expected=expected, src=x)


def test_the_first_of_equal_wide_integers_wins(engine, rng):
    x = rng.choice(extremes("s64"), (40, 300))
    x[:20] = np.sort(integers(rng, (20, 300), "s64") >> 58 << 58)
    for kind, function in [(dnn.ArgMaxDesc, np.argmax), (dnn.ArgMinDesc, np.argmin)]:
        check_exactly(engine, kind(src=md(x), axis=1), expected=function(x, 1), src=x)
