import numpy as np
import pytest

import primdnn as dnn
from tests.harness import check, md, run_all
from tests.oracles.product import quantize

OPERATIONS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "lt": np.less,
    "eq": np.equal,
    "ne": np.not_equal,
}


def check_binary(engine, algorithm, x, y, src0=None, src1=None, dst=None):
    desc = dnn.BinaryDesc(algorithm=algorithm, src0=src0 or md(x), src1=src1 or md(y), dst=dst)
    with np.errstate(all="ignore"):
        expected = OPERATIONS[algorithm](np.float64(x), np.float64(y)).astype(np.float64)
    if x.dtype == np.int32:
        expected = np.rint(np.nan_to_num(expected)).clip(-(2**31), 2**31 - 1)
    check(engine, desc, expected=expected.astype(x.dtype), src0=x, src1=y)


@pytest.mark.parametrize("algorithm", OPERATIONS)
def test_every_pair_of_special_values(engine, algorithm):
    x = np.float32([np.nan, np.inf, -np.inf, 0, 1, -2.5, 3, 7, 1e-3])
    check_binary(engine, algorithm, x[:, None], x)
    check_binary(engine, algorithm, x, x[:, None])


FLOAT_OPERATIONS = {
    "pow": np.float_power,
    "mod": np.mod,
    "fmod": np.fmod,
    "div_trunc": lambda x, y: np.trunc(np.float32(x / y)),
    "div_floor": np.floor_divide,
    "and": np.logical_and,
    "or": np.logical_or,
    "xor": np.logical_xor,
    "prelu": lambda x, y: np.where(x < 0, x * y, x),
}


@pytest.mark.parametrize("algorithm", FLOAT_OPERATIONS)
def test_powers_remainders_and_logic(engine, rng, algorithm):
    special = [
        np.nan,
        np.inf,
        -np.inf,
        0,
        -0.0,
        1,
        -1,
        2,
        -3,
        0.1,
        -2.5,
        1e30,
        -1e-30,
        1e-40,
        1.001,
    ]
    y = np.float32([*special, *rng.normal(0, 9, 60)])
    x = np.repeat(y[:, None], len(y), 1)
    with np.errstate(all="ignore"):
        expected = np.float32(FLOAT_OPERATIONS[algorithm](np.float64(x), np.float64(y)))
    alone = dnn.BinaryDesc(algorithm=algorithm, src0=md(x), src1=md(y))
    fused = dnn.Attr(post_ops=[dnn.PostOp.binary(algorithm, md(y))])
    for results in (
        run_all(engine, alone, src0=x, src1=y),
        run_all(engine, dnn.ReorderDesc(src=md(x)), fused, src=x, post_op_0=y),
    ):
        for name, outputs in results.items():
            np.testing.assert_allclose(outputs["dst"], expected, 1.2e-7, 2e-45, err_msg=name)


@pytest.mark.parametrize("algorithm", OPERATIONS)
def test_s32_is_exact_and_saturates(engine, algorithm):
    x = np.int32([2**31 - 1, -(2**31), 2**24 + 1, 2**24, 0, 1, -3, 2, 46341])
    check_binary(engine, algorithm, x[:, None], np.tile(x, 31))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *(((3, n), (n,)) for n in (1, 7, 8, 9, 16, 31, 64, 65, 9001)),
        ((), ()),
        ((5, 0), (1,)),
        ((900, 11), (900, 11)),
        ((2, 3, 4, 19), ()),
        ((2, 1, 4, 19), (3, 1, 19)),
        ((40, 1, 30, 1), (7, 1, 5)),
    ],
)
def test_broadcasting(engine, rng, first, second):
    x, y = (np.asarray(rng.normal(size=dims), np.float32) for dims in (first, second))
    check_binary(engine, "sub", x, y)
    check_binary(engine, "div", y, x)


@pytest.mark.parametrize("src0", ["nchw", "nhwc", "nChw8c", "any"])
@pytest.mark.parametrize("dst", ["nchw", "any"])
def test_layouts(engine, rng, src0, dst):
    x = np.float32(rng.normal(size=(2, 19, 3, 5)))
    for y in (x[::-1, ::-1], x[:1, :, :1, :1], x[0, 0, :, ::-1]):
        check_binary(engine, "mul", x, y, src0=md(x, src0), dst=md(x, dst))


def test_strided_and_constant_rows(engine):
    x = np.broadcast_to(np.float32([[1], [2]]), (2, 21))
    check_binary(engine, "add", x, x)
    check_binary(engine, "add", x, x, dst=dnn.MemoryDesc(x.shape, strides=(50, 2)))


def test_quantized_with_post_ops(engine, rng):
    x, y = rng.integers(256, size=(5, 37), dtype=np.uint8), np.int8(rng.integers(-99, 99, 37))
    old, scales = x[::-1], np.float32(2.0 ** rng.integers(-2, 2, 37))
    each = {"src0": (), "src1": (0,), "dst": ()}
    post_ops = [dnn.PostOp.sum(0.5), dnn.PostOp.eltwise("relu")]
    attr = dnn.Attr(post_ops=post_ops, scales=each, zero_points=each)
    real = np.maximum(0.5 * (x - 128.0) + scales * (y - np.arange(37)) + 0.5 * old, 0)
    values = {"src0_scale": 0.5, "src1_scale": scales, "dst_scale": 2}
    values |= {"src0_zero_point": 128, "src1_zero_point": np.arange(37), "dst_zero_point": 5}
    desc = dnn.BinaryDesc(algorithm="add", src0=md(x), src1=md(y))
    expected = np.rint(real / 2 + 5).clip(0, 255)
    check(engine, desc, attr, expected=expected, src0=x, src1=y, dst=old, **values)


@pytest.mark.parametrize("count", [1, 2, 3, 34, 35, 70])
def test_sum(engine, rng, count):
    names = [f"src{i}" for i in range(count)]
    whole = np.int32(rng.integers(2**24, 2**24 + 999, (count, 3, 11)))
    small, weights = np.float32(whole - 2**24), rng.integers(-4, 5, count) / 4
    for data in (whole, small):
        desc = dnn.SumDesc(srcs=[md(x, ("ab", "ba")[i % 3 == 2]) for i, x in enumerate(data)])
        inputs = dict(zip(names, data, strict=True))
        check(engine, desc, expected=data.sum(0, np.float64), **inputs)
    each = dict.fromkeys(names, ())
    inputs |= {f"{name}_scale": weight for name, weight in zip(names, weights, strict=True)}
    inputs |= {f"{name}_zero_point": 1 for name in names}
    attr = dnn.Attr(scales=each, zero_points=each, post_ops=[dnn.PostOp.eltwise("abs")] * 32)
    check(engine, desc, attr, expected=abs(np.tensordot(weights, small - 1, 1)), **inputs)


@pytest.mark.parametrize(("count", "shared"), [(2, 0), (2, 1), (3, 2), (40, 39)])
def test_in_place(engine, rng, count, shared):
    data = np.float32(rng.integers(99, size=(count, 4500)))
    expected = data.sum(0)
    pd = dnn.PrimitiveDesc(engine, dnn.SumDesc(srcs=[md(x) for x in data]))
    inputs = {f"src{i}": x for i, x in enumerate(data)}
    dnn.Primitive(pd).execute(dnn.Stream(engine), dst=data[shared], **inputs)
    np.testing.assert_array_equal(data[shared], expected)


def test_refusals():
    a, b = dnn.MemoryDesc((2, 3)), dnn.MemoryDesc((2,))
    for desc, words in [
        (dnn.BinaryDesc(algorithm="add", src0=a, src1=b), "broadcast"),
        (dnn.BinaryDesc(algorithm="add", src0=a, src1=a, dst=b), "dst"),
        (dnn.SumDesc(srcs=[a, b]), "srcs[1]"),
        (dnn.SumDesc(srcs=[]), "at least one"),
    ]:
        pd = dnn.PrimitiveDesc(dnn.Engine(), desc)
        assert pd.init() == "invalid_arguments"
        assert words in pd.explain()


@pytest.mark.parametrize("algorithm", ["add", "mul"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(("dst_scale", "low"), [(0.7, -np.inf), (0.3, 0), (0.0, -3)])
def test_two_quantized_tensors_are_rounded_once(engine, rng, algorithm, dtype, dst_scale, low):
    x, y = rng.integers(0, 256, (2, 3, 9, 11)).astype(dtype)
    a, b = (x - np.float32(3)) * np.float32(0.35), (y - np.float32(90)) * np.float32(0.05)
    real = np.maximum(a + b if algorithm == "add" else a * b, np.float32(low))
    with np.errstate(all="ignore"):
        expected = quantize(real, dtype, dst_scale, 5)
    each = dict.fromkeys(("src0", "src1", "dst"), ())
    clamps = {-np.inf: [], 0: [("relu",)], -3: [("clip", -3, np.inf)]}[low]
    post_ops = [dnn.PostOp.eltwise(*clamp) for clamp in clamps]
    attr = dnn.Attr(post_ops=post_ops, scales=each, zero_points=each)
    values = {"src0_scale": 0.35, "src1_scale": 0.05, "dst_scale": dst_scale}
    values |= {"src0_zero_point": 3, "src1_zero_point": 90, "dst_zero_point": 5}
    desc = dnn.BinaryDesc(algorithm=algorithm, src0=md(x), src1=md(y))
    check(engine, desc, attr, expected=expected, src0=x, src1=y, **values)
    (job,) = dnn.PrimitiveDesc(engine, desc, attr).selection.program.jobs
    assert job.name == "binary_codes"
