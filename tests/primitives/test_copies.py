"""The kernels behind reorder, transpose and reshape."""

import itertools

import numpy as np
import pytest

import primdnn as dnn
from tests.harness import accepting, check, md, run_all
from tests.oracles.rounding import random_values, stored

TYPES = [str(dtype) for dtype in dnn.DataType if dtype.bits >= 8]
SIZES = ["u8", "bf16", "s32"]
CONVERSIONS = [(t, t) for t in SIZES] + [("f32", "s8"), ("u8", "f32"), ("f16", "bf16")]
EDGES = (2, 3, 4, 7, 8, 9, 15, 16, 17, 33, 64, 65, 143, 159, 271, 512)


def check_copy(engine, x, dst):
    desc = dnn.ReorderDesc(src=md(x), dst=dst)
    check(engine, desc, impl="copy", src=x, expected=stored(x, dst.dtype))


def scattered(rng, shape, dtype, *, repeats):
    """A descriptor with its axes in any order, some reversed, spaced out or broadcast."""
    strides, stride = [0] * len(shape), 1
    for axis in rng.permutation(len(shape)):
        step = rng.choice([1, 1, 1, 1, -1, 2, 0 if repeats else 1])
        strides[axis] = int(stride * step)
        stride = stride * shape[axis] * max(abs(step), 1) + (rng.random() < 0.15)
    return dnn.MemoryDesc(shape, dtype, strides=strides)


@pytest.mark.parametrize(("src", "dst"), CONVERSIONS)
def test_transposes_around_every_tile_edge(engine, rng, src, dst):
    for shape in itertools.product(EDGES, EDGES):
        if rng.random() < 0.3 or shape[0] == shape[1]:
            check_copy(engine, random_values(rng, shape, src), dnn.MemoryDesc(shape, dst, "ba"))


@pytest.mark.parametrize(("src", "dst"), CONVERSIONS)
def test_few_channels(engine, rng, src, dst):
    for channels, pixels in [(3, 5500), *((c, 70) for c in range(2, 16))]:
        x = random_values(rng, (2, channels, pixels), src)
        check_copy(engine, x, dnn.MemoryDesc(x.shape, dst, "acb"))
        check_copy(engine, x.swapaxes(1, 2).copy().swapaxes(1, 2), dnn.MemoryDesc(x.shape, dst))


@pytest.mark.parametrize(("src", "dst"), CONVERSIONS)
def test_any_strides(engine, rng, src, dst):
    for _ in range(60):
        rank = rng.integers(0, 6)
        shape = tuple(rng.integers(1, int(40000 ** (1 / max(rank, 1))) + 2, rank))
        x = dnn.Memory(scattered(rng, shape, src, repeats=True)).numpy()
        x[...] = random_values(rng, shape, src)
        check_copy(engine, x, scattered(rng, shape, dst, repeats=False))


@pytest.mark.parametrize("dtype", SIZES)
def test_short_rows(engine, rng, dtype):
    for run in (2, 3, 4, 5, 9, 17, 32, 33, 70, 130):
        x = random_values(rng, (37, 21, run), dtype)
        check_copy(engine, x, dnn.MemoryDesc(x.shape, dtype, "bac"))


@pytest.mark.parametrize(("src", "dst"), [*itertools.product(TYPES, TYPES)])
def test_every_conversion_rounds_and_saturates(engine, src, dst):
    special = [np.nan, np.inf, 3e9, 2**31 - 1, 2**24 + 1, 65520, 255.5, 127.5, 2.5, 1.5, 0.5, 1e-7]
    x = stored(np.resize([*special, *np.negative(special), 1.00390625], (37, 67)), src)
    for layout in ("ab", "ba", "Ab8a"):
        check_copy(engine, x, dnn.MemoryDesc(x.shape, dst, layout))


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_equal_types_keep_every_bit(engine, rng, dtype):
    x = np.frombuffer(rng.bytes(160 * 400), dnn.DataType(dtype).numpy).reshape(160, -1)
    outputs = run_all(engine, dnn.TransposeDesc(src=md(x)), impl="copy", src=x)
    assert [o["dst"].tobytes() for o in outputs.values()] == [x.T.tobytes()]


@pytest.mark.parametrize(
    ("src", "dst"), [("f32", "u8"), ("s8", "f32"), ("u8", "u8"), ("f32", "f32")]
)
@pytest.mark.parametrize("axes", [(), (1,)])
@pytest.mark.parametrize("channels", [3, 40])
def test_quantizing(engine, rng, src, dst, axes, channels):
    x = stored(np.where(rng.random((2, channels, 70)) < 0.1, np.nan, rng.integers(0, 99, 70)), src)
    scale = np.float32(2.0 ** rng.integers(-2, 3, (channels, 1) if axes else ()))
    attr = dnn.Attr(scales={"src": axes, "dst": ()}, zero_points={"src": (), "dst": ()})
    real = (x.astype(np.float64) - 5) * scale
    expected = stored((real if dst == "f32" else np.nan_to_num(real)) / 0.5 + 7, dst)
    given = {"src_scale": scale, "src_zero_point": 5, "dst_scale": 0.5, "dst_zero_point": 7}
    for layout in ("abc", "acb", "aBc8b"):
        desc = dnn.ReorderDesc(src=md(x), dst=md(expected, layout))
        check(engine, desc, attr, src=x, expected=expected, **given)


@pytest.mark.parametrize("shape", [(2, 1024, 3), (3, 1111, 2), (1, 777, 13)])
def test_arithmetic_on_short_rows(engine, rng, shape):
    x, old = random_values(rng, (2, *shape), "u8")
    by_column = random_values(rng, (shape[0], 1, shape[2]), "f32")
    by_row = random_values(rng, (shape[1], 1), "s8")
    ops = [dnn.PostOp.binary("mul", md(by_column)), dnn.PostOp.binary("add", md(by_row))]
    attr = dnn.Attr(post_ops=[*ops, dnn.PostOp.sum()], zero_points={"src": (2,)})
    zero_point = np.arange(shape[2])
    expected = (x - zero_point) * by_column + by_row + old
    given = {"post_op_0": by_column, "post_op_1": by_row, "src_zero_point": zero_point, "dst": old}
    desc = dnn.ReorderDesc(src=md(x), dst=dnn.MemoryDesc(shape))
    check(engine, desc, attr, src=x, expected=expected, **given)


@pytest.mark.parametrize(
    ("shape", "axes", "layout"),
    [
        ((2, 3), None, None),
        ((), None, None),
        ((3, 0, 2), (1, 2, 0), None),
        ((2, 19, 3, 5), (-1, 0, 2, 1), "nChw8c"),
        ((6, 5, 4, 7, 3, 9), (5, 3, 1, 4, 2, 0), None),
        ((2, 3) * 6, (11, 0, 5, 2, 9, 4, 7, 6, 1, 8, 3, 10), None),
    ],
)
def test_transpose(engine, rng, shape, axes, layout):
    for dtype in SIZES:
        x = random_values(rng, shape, dtype)
        desc = dnn.TransposeDesc(src=md(x, layout), axes=axes)
        check(engine, desc, src=x, expected=x.transpose(axes))
        assert dnn.PrimitiveDesc(engine, desc).args["dst"] == md(x.transpose(axes).copy())


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw8c"])
@pytest.mark.parametrize(("shape", "dst"), [((-1, 6), None), ((4, 60), "ba"), (240, None)])
def test_reshape(engine, rng, layout, shape, dst):
    x = random_values(rng, (2, 10, 3, 4), "f32")
    desc = dnn.ReshapeDesc(src=md(x, layout), shape=shape, dst=dst and md(x.reshape(shape), dst))
    check(engine, desc, src=x, expected=x.reshape(shape))


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw8c"])
def test_reshape_in_place(engine, rng, layout):
    x, stream = random_values(rng, (2, 16, 30, 40), "f32"), dnn.Stream(engine)
    first = dnn.PrimitiveDesc(engine, dnn.ReshapeDesc(src=md(x, layout), shape=(-1, 50)))
    assert (first.scratchpad_size == 0) == (layout == "nchw")
    for pd in accepting(first):
        src = dnn.Memory(pd.args["src"])
        dnn.reorder(stream, x, src)
        dst = dnn.Memory(pd.args["dst"], buffer=src.raw())
        dnn.Primitive(pd).execute(stream, src=src, dst=dst)
        np.testing.assert_array_equal(dst.numpy(), x.reshape(-1, 50))


@pytest.mark.parametrize(
    ("kind", "fields", "words"),
    [
        (dnn.TransposeDesc, {"axes": (0, 0)}, "no axis may be repeated"),
        (dnn.TransposeDesc, {"axes": (0, 2)}, "has axes -2 to 1"),
        (dnn.TransposeDesc, {"axes": (0,)}, "each axis named once"),
        (dnn.ReshapeDesc, {"shape": (4, -1)}, "exactly the 6 elements"),
        (dnn.ReshapeDesc, {"shape": (-1, -1)}, "one -1"),
    ],
)
def test_refusals(engine, kind, fields, words):
    pd = dnn.PrimitiveDesc(engine, kind(src=dnn.MemoryDesc((2, 3)), **fields))
    assert pd.init() == "invalid_arguments"
    assert words in pd.explain()
