"""Select, the gathers and scatters, pad, cumsum, arg max, top k and rotary embedding."""

import mmap
import pickle

import numpy as np
import pytest

import primdnn as dnn
from primdnn import functional as F
from tests.guarded import forbid
from tests.harness import check, check_exactly, md
from tests.oracles import indexing as oracle

TYPES = ("f32", "bf16", "f16", "s64", "s32", "s8", "u8", "bool")
every_type = pytest.mark.parametrize("dtype", TYPES)


def values(rng, dims, dtype):
    """Integers use all their bits."""
    dtype = dnn.DataType(dtype)
    if dtype.is_integer:
        return rng.integers(*dtype.limits, dims, dtype.numpy, endpoint=True)
    return rng.normal(size=dims).astype(dtype.numpy)


@every_type
def test_select(engine, rng, dtype):
    x, y, condition = (
        values(rng, (5, 131), dtype),
        values(rng, 131, dtype),
        rng.random((5, 131)) < 0.5,
    )
    for inputs in ((condition, x, y), (condition[:, :1], y, x), (condition[0], x[0, 0, ...], x)):
        named = dict(zip(("condition", "src0", "src1"), inputs, strict=True))
        desc = dnn.SelectDesc(**{name: md(array) for name, array in named.items()})
        check_exactly(engine, desc, expected=np.where(*inputs), **named)


def test_select_types_its_numbers():
    mask, half = np.array([True, False]), np.float16([1, 2])
    for result, expected in [
        (F.select(mask, 2**60 + 1, 0), np.int64([2**60 + 1, 0])),
        (F.select(mask, -np.inf, half), np.float16([-np.inf, 2])),
        (F.select(mask, np.int32([1, 2]), 2**24 + 1), np.int32([1, 2**24 + 1])),
        (F.select(mask, np.int32([1, 2]), 0.5), np.float32([1, 0.5])),
        (F.select([0, np.nan], np.uint8(200), np.int8([-1, -1])), np.int32([-1, 200])),
    ]:
        np.testing.assert_array_equal(result, expected, strict=True)


@every_type
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather_and_scatter(engine, rng, dtype, axis):
    x = values(rng, (7, 5, 70), dtype)
    length = x.shape[axis]
    flat = rng.integers(-length, length, 9)
    updates = values(rng, x.take(flat, axis).shape, dtype)
    each = rng.integers(-length, length, updates.shape)
    for gather, take, scatter, put, indices in (
        (dnn.GatherDesc, np.take, dnn.ScatterDesc, oracle.scatter, flat),
        (
            dnn.GatherElementsDesc,
            np.take_along_axis,
            dnn.ScatterElementsDesc,
            oracle.scatter_elements,
            each,
        ),
    ):
        fields, inputs = (
            {"src": md(x), "indices": md(indices), "axis": axis},
            {"src": x, "indices": indices},
        )
        check_exactly(engine, gather(**fields), expected=take(x, indices, axis), **inputs)
        for accumulate in (False, True)[: 1 + dnn.DataType(dtype).is_integer]:
            desc = scatter(**fields, updates=md(updates), accumulate=accumulate)
            expected = put(x, indices, updates, axis, accumulate)
            check_exactly(engine, desc, expected=expected, updates=updates, **inputs)


@pytest.mark.skipif("hasattr(config.option, 'stand_in')", reason="a stand-in copies whole buffers")
@pytest.mark.parametrize("accumulate", [False, True])
def test_a_scatter_in_place_touches_only_its_slices(accumulate):
    cache = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), np.float32).reshape(3, -1)
    forbid(cache[0])
    forbid(cache[2])
    F.scatter(cache, [1, -2], [[2], [3]], accumulate=accumulate, out=cache)
    assert (cache[1] == (5 if accumulate else 3)).all()


def test_a_scatter_in_place_in_a_blocked_layout(engine):
    x = dnn.Memory(dnn.MemoryDesc((3, 9), "f32", "aB8b"))
    stream, result = dnn.Stream(engine), np.empty((3, 9), np.float32)
    dnn.reorder(stream, np.full((3, 9), 2, np.float32), x)
    inputs = {"indices": np.int64([1]), "updates": np.float32([7])}
    desc = dnn.ScatterDesc(src=x.desc, dst=x.desc, **{n: md(a) for n, a in inputs.items()})
    dnn.Primitive(dnn.PrimitiveDesc(engine, desc)).execute(stream, src=x, dst=x, **inputs)
    dnn.reorder(stream, x, result)
    assert result.tolist() == [[2] * 9, [7] * 9, [2] * 9]


@pytest.mark.parametrize("bad", [4, -5, 2**63 - 1, -(2**63)])
def test_a_bad_index_is_named_before_anything_is_written(bad):
    x, tables = np.ones((1, 1, 4, 4), np.float32), np.ones((2, 4, 2), np.float32)
    indices = np.int64([0, -4, bad, 3])
    for name, run in (
        (r"indices\[2\]", lambda out: F.gather(x, indices, 2, out=out)),
        (
            r"indices\[0, 0, 0, 2\]",
            lambda out: F.gather_elements(x, indices[None, None, None], 3, out=out),
        ),
        (r"indices\[2\]", lambda out: F.scatter(x, indices, x, 2, out=out)),
        (
            r"indices\[0, 0, 0, 2\]",
            lambda out: F.scatter_elements(out, indices[None, None, None], x, 3, out=out),
        ),
        (r"positions\[2\]", lambda out: F.rotary(x, *tables, indices, out=out)),
    ):
        out = np.zeros_like(x)
        with pytest.raises(dnn.InvalidArgumentsError, match=f"{name} is {bad}, .* from -4 to 3"):
            run(out)
        assert not out.any()


@every_type
@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(engine, rng, dtype, mode):
    for dims, padding in [
        ((3, 1, 5), 7),
        ((2, 3, 40), ((0, 0), (1, 4), (0, 0))),
        ((9000,), (5000, 3)),
        ((2, 4100), ((2, 1), (0, 0))),
        ((3, 4), 0),
    ]:
        x = values(rng, dims, dtype)
        constant = {"constant_values": x.flat[0]} if mode == "constant" else {}
        value = x.flat[0] if dnn.DataType(dtype).is_integer else float(x.flat[0])
        desc = dnn.PadDesc(src=md(x), padding=padding, mode=mode, value=value)
        check_exactly(engine, desc, expected=np.pad(x, padding, mode, **constant), src=x)


def test_pad_with_nan_and_of_nothing():
    np.testing.assert_array_equal(
        F.pad(np.ones((0, 1), np.float16), (1, 0), value=np.nan), [[np.nan] * 2]
    )
    assert F.pad(np.float32(3), 1) == 3
    desc = dnn.PadDesc(src=dnn.MemoryDesc((1,)), padding=[[1, 2]], value=np.float32("nan"))
    assert pickle.loads(pickle.dumps(desc)) == desc


@pytest.mark.parametrize(("dims", "axis"), [((35, 43), 1), ((35, 530), 0), ((1 << 18,), 0)])
def test_cumsum_is_exact_or_rounds_once(engine, rng, dims, axis):
    x = np.float32(rng.normal(0.1, 0.01, dims))
    expected = np.float32(x.cumsum(axis, np.float64))
    check_exactly(engine, dnn.CumsumDesc(src=md(x), axis=axis), expected=expected, src=x)
    for dtype in ("s64", "s32", "bool"):
        x = values(rng, dims, dtype)
        check_exactly(engine, dnn.CumsumDesc(src=md(x), axis=axis), expected=x.cumsum(axis), src=x)


@every_type
@pytest.mark.parametrize("length", [1, 31, 64, 129, 700])
def test_ranking(engine, rng, dtype, length):
    x = values(rng, (19, length), dtype)
    x[1], x[2], x[3] = np.sort(x[1]), np.sort(x[2])[::-1], x[3, 0]
    x[4] = rng.choice(x[4, :3], length)
    if not dnn.DataType(dtype).is_integer:
        x[5], x[6] = rng.choice([0.0, -0.0], length), -np.inf
        x[7], x[8, -1] = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 1], length), np.nan
    keys = x if dnn.DataType(dtype).is_integer else np.float64(x)
    for descriptor, find in ((dnn.ArgMaxDesc, np.argmax), (dnn.ArgMinDesc, np.argmin)):
        for layout in ("ab", "ba"):
            check_exactly(
                engine, descriptor(src=md(x, layout), axis=1), expected=find(keys, 1), src=x
            )
    for k, largest in (
        (min(length, 5), True),
        (min(length, 12), False),
        (min(length, 70), length < 200),
    ):
        expected = dict(zip(("dst", "indices"), oracle.top_k(x, k, 1, largest), strict=True))
        check_exactly(
            engine, dnn.TopKDesc(src=md(x), k=k, largest=largest), expected=expected, src=x
        )


def test_top_k_returns_values_and_indices():
    best, places = F.top_k([[3, 9], [9, 1], [9, 5]], 2, axis=0)
    assert (best.tolist(), places.tolist()) == ([[9, 9], [9, 5]], [[1, 0], [2, 2]])
    assert places.dtype == np.int64


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(("size", "pairs"), [(2, 1), (64, 32), (80, 21), (5, 0)])
def test_rotary(engine, rng, interleaved, size, pairs):
    x, (cos, sin) = values(rng, (2, 3, 5, size), "f32"), values(rng, (2, 9, pairs), "f32")
    for given in ({}, {"positions": rng.integers(-9, 9, (2, 5))}):
        inputs = {"cos": cos, "sin": sin, **given}
        desc = dnn.RotaryDesc(
            src=md(x, "acbd"), interleaved=interleaved, **{n: md(a) for n, a in inputs.items()}
        )
        expected = oracle.rotary(x, **inputs, interleaved=interleaved)
        check(engine, desc, expected=expected, tolerance=2e-7, src=x, **inputs)


X = np.zeros((2, 3), np.float32)
HEADS = np.zeros((1, 1, 3, 4), np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.select(X, X, X.T), "must broadcast together"),
        (lambda: F.gather(X, [0.5]), "indices is .* list of integers"),
        (lambda: F.gather(X, X), "indices is .* must be one of s64"),
        (lambda: F.gather(X, 0, axis=2), "axis is 2"),
        (lambda: F.gather(X[:0], 0), "indices is 0, .* there can be none"),
        (lambda: F.gather_elements(X, [0]), "must have 2 dims"),
        (lambda: F.scatter(X, [[0]], 1), "must be 1-D"),
        (lambda: F.scatter(X, [0], X), "updates has dims"),
        (lambda: F.pad(X, -1), "none negative"),
        (lambda: F.pad(X, [(1, 1)] * 3), "or 2 pairs"),
        (lambda: F.pad(X, [(1, 1), 2]), "or 2 pairs"),
        (lambda: F.pad(X[:0], 1, "edge"), "only constant"),
        (lambda: F.pad(np.uint8(X), 1, value=256), "value is 256"),
        (lambda: F.arg_max(X[:0], 0), "must not be empty"),
        (lambda: F.top_k(X, 4), "k is 4"),
        (lambda: F.rotary(HEADS, X, X), "cos is .* at most 2"),
        (lambda: F.rotary(HEADS, X[:, :2], X[:, :2]), "at least 3 rows"),
        (lambda: F.rotary(HEADS, X[:, :2], X[:, :2], [0]), "positions is"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(dnn.InvalidArgumentsError, match=message):
        call()
