"""Integers never pass through f32, and saturate or wrap as asked."""

import math
from fractions import Fraction

import numpy as np
import pytest

import primdnn as dnn
from primdnn import functional as F
from primdnn.engine.describe.attr import BINARY_ALGORITHMS
from tests.harness import check_exactly, md
from tests.oracles.integers import binary, extremes, fitted

INTEGERS = ("s8", "u8", "s32", "s64", "bool")
FLOATS = ("f32", "bf16", "f16")
BIG = 2**24 + 1


def any_layout(dims, dtype):
    return dnn.MemoryDesc(dims, dtype, "any")


@pytest.mark.parametrize("algorithm", BINARY_ALGORITHMS)
def test_binary_on_every_pair_of_extremes(engine, algorithm):
    mixed = [
        ("u8", "s8", "s32"),
        ("s64", "s32", "u8"),
        ("s32", "s32", "s64"),
        ("bool", "s64", "s8"),
    ]
    same = [(dtype,) * 3 for dtype in INTEGERS if (dtype, algorithm) != ("bool", "div")]
    for first, second, dtype in same + mixed:
        x, y = extremes(first)[:, None], extremes(second)
        for wrap in (False, True):
            exact = [[binary(algorithm, int(a), int(b), wrap) for b in y] for a in x[:, 0]]
            dst = any_layout(np.shape(exact), dtype)
            desc = dnn.BinaryDesc(algorithm=algorithm, src0=md(x), src1=md(y), dst=dst, wrap=wrap)
            check_exactly(engine, desc, expected=fitted(exact, dtype, wrap), src0=x, src1=y)


@pytest.mark.parametrize("source", INTEGERS + FLOATS)
@pytest.mark.parametrize("dtype", ["bool", "f32"])
def test_comparisons_are_exact_in_any_result_type(engine, source, dtype):
    x = (
        extremes(source)
        if source in INTEGERS
        else np.array([np.nan, -1, 0, 2], dnn.DataType(source).numpy)
    )
    x, y = np.tile(x, 9), x[:, None] - (x[:, None] > 1) if source in ("s32", "s64") else x[:, None]
    dst = any_layout((len(y), len(x)), dtype)
    desc = dnn.BinaryDesc(algorithm="gt", src0=md(x), src1=md(y), dst=dst)
    with np.errstate(invalid="ignore"):
        check_exactly(engine, desc, expected=(x > y).astype(dst.dtype.numpy), src0=x, src1=y)


def test_s32_meets_a_float_in_double_precision(engine):
    x, y = np.int32([BIG, -BIG, 2**31 - 1] * 11), np.float32([[1], [2**24], [0.5]])
    for algorithm, operation in (
        ("mul", np.multiply),
        ("sub", np.subtract),
        ("eq", np.equal),
        ("mod", np.mod),
    ):
        desc = dnn.BinaryDesc(algorithm=algorithm, src0=md(x), src1=md(y))
        expected = fitted(np.rint(np.float64(operation(x, y))), "s32")
        check_exactly(engine, desc, expected=expected, src0=x, src1=y)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("wrap", [False, True])
def test_eltwise(engine, dtype, wrap):
    x = np.tile(extremes(dtype), 19)
    for (algorithm, alpha, beta), function in {
        ("neg", None, None): lambda v: -v,
        ("abs", None, None): abs,
        ("sign", None, None): lambda v: (v > 0) - (v < 0),
        ("not", None, None): lambda v: v == 0,
        ("floor", None, None): lambda v: v,
        ("square", None, None): lambda v: v * v,
        ("relu", None, None): lambda v: max(v, 0),
        ("relu", 3, None): lambda v: v if v > 0 else 3 * v,
        ("clip", -BIG, 2**53 + 1): lambda v: max(-BIG, min(v, 2**53 + 1)),
        ("clip", 2, np.inf): lambda v: max(v, 2),
        ("linear", 1, -BIG): lambda v: v - BIG,
        ("pow", 1, 3): lambda v: v**3,
    }.items():
        desc = dnn.EltwiseDesc(algorithm=algorithm, src=md(x), alpha=alpha, beta=beta, wrap=wrap)
        expected = fitted([function(int(v)) for v in x], dtype, wrap)
        check_exactly(engine, desc, expected=expected, src=x)


def test_post_ops_and_sums_saturate_only_at_the_end(engine):
    x, keep = np.int32([2**31 - 1, BIG, -BIG] * 13), np.arange(39) % 2 == 0
    post_ops = [
        dnn.PostOp.binary("sub", md(x)),
        dnn.PostOp.binary("mul", md(keep)),
        dnn.PostOp.eltwise("relu"),
    ]
    desc, attr = (
        dnn.BinaryDesc(algorithm="add", src0=md(x), src1=md(x)),
        dnn.Attr(post_ops=post_ops),
    )
    inputs = {"src0": x, "src1": x, "post_op_0": x, "post_op_1": keep}
    check_exactly(engine, desc, attr, expected=np.maximum(x * keep, 0), **inputs)
    inputs = {f"src{i}": x if i <= 40 else -x for i in range(81)}
    check_exactly(engine, dnn.SumDesc(srcs=[md(x)] * 81), expected=x, **inputs)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize(
    ("dims", "axes"), [((3, 131), 1), ((131, 67), 0), ((2, 8300), 1), ((5, 3, 4), (0, 2))]
)
def test_reductions(engine, rng, dtype, dims, axes):
    x = rng.choice(extremes(dtype), dims)
    whole, over = x.astype(np.int64).astype(object), {"axis": axes, "keepdims": True}
    count = x.size // whole.sum(**over).size
    exact = {name: getattr(whole, name)(**over) for name in ("sum", "max", "min")}
    exact["mean"] = np.frompyfunc(lambda total: round(Fraction(total, count)), 1, 1)(exact["sum"])
    for algorithm, result in exact.items():
        for dst, wrap in (("s64", False), ("s32", True), (dtype, False)):
            if (algorithm, dst) != ("mean", "bool"):
                fields = {"axes": axes, "dst": any_layout(result.shape, dst), "wrap": wrap}
                desc = dnn.ReductionDesc(algorithm=algorithm, src=md(x), **fields)
                check_exactly(engine, desc, expected=fitted(result, dst, wrap), src=x)


@pytest.mark.parametrize("wrap", [False, True])
def test_products(engine, wrap):
    x = np.ones((4, 300), np.int64)
    x[0, :39], x[1], x[2, 1:], x[2, 0], x[3, :63] = 3, -(2**40) - 1, 2**50, 0, -2
    expected = fitted([[math.prod(row.tolist())] for row in x], "s64", wrap)
    for src, axis, result in ((x, 1, expected), (x.T.copy(), 0, expected.T)):
        desc = dnn.ReductionDesc(algorithm="mul", src=md(src), axes=axis, wrap=wrap)
        check_exactly(engine, desc, expected=result, src=src)


@pytest.mark.parametrize("source", INTEGERS)
def test_conversions_from_integers(engine, source):
    x = np.repeat(extremes(source), 37)
    for dtype in INTEGERS + FLOATS:
        dst = any_layout(x.shape, dtype)
        with np.errstate(over="ignore"):
            cast = (x if dtype in INTEGERS else np.float32(x)).astype(dst.dtype.numpy)
        check_exactly(engine, dnn.CastDesc(src=md(x), dst=dst), expected=cast, src=x)
        saturated = fitted(x.tolist(), dtype) if dtype in INTEGERS else cast
        check_exactly(engine, dnn.ReorderDesc(src=md(x), dst=dst), expected=saturated, src=x)


@pytest.mark.parametrize("source", FLOATS)
@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_cast_of_floats_truncates_and_wraps(engine, source, dtype):
    values = [
        0,
        -0.0,
        0.75,
        -0.75,
        1.5,
        -2.5,
        127.5,
        300.75,
        -129,
        60000,
        2.0**40,
        -3e38,
        np.inf,
        np.nan,
    ]
    with np.errstate(over="ignore"):
        x = np.repeat(np.float32(values), 19).astype(dnn.DataType(source).numpy)
    limit, real = 2**63 if dtype == "s64" else 2**31, np.float64(x)
    whole = [int(v) if abs(v) < limit else -limit for v in real]
    expected = real != 0 if dtype == "bool" else fitted(whole, dtype, wrap=True)
    desc = dnn.CastDesc(src=md(x), dst=any_layout(x.shape, dtype))
    check_exactly(engine, desc, expected=expected, src=x)


@pytest.mark.parametrize("layout", ["nhwc", "nChw8c", "dcba"])
@pytest.mark.parametrize("dims", [(2, 3, 9, 17), (1, 70, 5, 15), (2, 2, 1, 5000)])
def test_copies_move_all_64_bits(engine, rng, layout, dims):
    x = rng.integers(-(2**63), 2**63, dims)
    for view in (x, x[..., ::-1], x[..., ::2], np.broadcast_to(x[..., :1], dims)):
        desc = dnn.ReorderDesc(src=md(view), dst=md(view, layout))
        check_exactly(engine, desc, expected=view, src=view)
    desc = dnn.ConcatDesc(srcs=[md(x, layout), md(x)], axis=1)
    check_exactly(engine, desc, expected=np.concatenate([x, x], 1), src0=x, src1=x)


def test_any_byte_but_zero_is_true():
    x = np.uint8([0, 1, 2, 128, 255] * 20)
    for result in (
        F.cast(x.view(bool), "s32"),
        F.cast(x.view(bool), "f32"),
        F.binary(x.view(bool), 1, "eq"),
    ):
        np.testing.assert_array_equal(result, x != 0)
    assert F.reduction(x.view(bool), "sum", 0, out=np.empty(1, np.int64)) == 80


def test_a_python_int_beside_an_integer_tensor_is_exact():
    x, wide = np.int32([BIG]), np.int64([2**60 + 1])
    for result, expected in [
        (F.binary(x, 0, "add"), x),
        (F.binary(0, x, "add"), x),
        (F.binary(x, [BIG], "sub"), np.int32([0])),
        (F.binary(x, 2**24, "eq"), np.int32([0])),
        (F.binary(x, float(BIG), "eq"), np.int32([1])),
        (F.binary(x, 2**40, "lt"), np.int32([1])),
        (F.binary(x, 1.0, "mul"), x),
        (F.binary(wide, np.int64(2**60), "sub"), np.int64([1])),
        (F.binary(np.uint8([200]), -300, "add", wrap=True), np.uint8([156])),
    ]:
        np.testing.assert_array_equal(result, expected, strict=True)


def test_other_numbers_are_still_f32():
    for result, expected in [
        (F.binary(1, np.int32([4]), "div"), [0.25]),
        (F.binary(3, np.uint8([5]), "sub"), [-2]),
        (F.binary(3, np.int32([5]), "lt"), [1]),
        (F.binary([1, 2], 3, "add"), [4, 5]),
        (F.eltwise([1, -2], "relu"), [1, 0]),
    ]:
        np.testing.assert_array_equal(result, np.float32(expected), strict=True)


@pytest.mark.parametrize("dtype", ["s64", "bool"])
def test_other_primitives_decline_with_a_reason(dtype):
    x, floats = dnn.MemoryDesc((1, 2, 4, 4), dtype), dnn.MemoryDesc((1, 2, 4, 4))
    for desc in (
        dnn.SoftmaxDesc(src=x),
        dnn.LayerNormDesc(src=floats, dst=x),
        dnn.PoolingDesc(src=x, algorithm="max", kernel=2),
        dnn.MatmulDesc(src=floats, weights=floats, dst=x),
    ):
        pd = dnn.PrimitiveDesc(dnn.Engine(), desc)
        assert pd.init() == "unimplemented"
        assert f"is {dtype}, but here it must be f32" in pd.explain()
