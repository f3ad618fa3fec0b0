import numpy as np
import pytest

import primdnn as dnn
from tests.harness import check, md, run_all
from tests.oracles.attention import attention, attention_gradients


def operands(rng, queries, keys, size=5, value_size=5, heads=2, key_heads=2, batch=1):
    return {
        "query": np.float32(rng.normal(size=(batch, heads, queries, size))),
        "key": np.float32(rng.normal(size=(batch, key_heads, keys, size))),
        "value": np.float32(rng.normal(size=(batch, key_heads, keys, value_size))),
    }


def check_attention(engine, arrays, tolerance=3e-6, dst=None, **fields):
    """Checks both passes, and returns the forward one's results."""
    descs = {name: md(x) for name, x in arrays.items()}
    expected = attention(**arrays, **fields)
    gradient = np.random.default_rng(1).normal(size=expected.shape).astype(arrays["query"].dtype)
    check(
        engine,
        dnn.AttentionDesc(prop_kind="backward", **descs, dst=dst, **fields),
        expected=attention_gradients(**arrays, diff_dst=gradient, **fields),
        tolerance=2 * tolerance,
        diff_dst=gradient,
        **arrays,
    )
    desc = dnn.AttentionDesc(**descs, dst=dst, **fields)
    return check(engine, desc, expected=expected, tolerance=tolerance, **arrays)


def check_forward(engine, arrays, expected=None, tolerance=3e-6, **fields):
    desc = dnn.AttentionDesc(**{name: md(x) for name, x in arrays.items()}, **fields)
    if expected is None:
        expected = attention(**arrays, **fields)
    return check(engine, desc, expected=expected, tolerance=tolerance, **arrays)


def column(*values):
    return np.float32(values).reshape(1, 1, -1, 1)


@pytest.mark.parametrize("causal", [False, True, "bottom_right"])
@pytest.mark.parametrize(
    "sizes",
    [
        (1, 1, 1, 1),
        (2, 130, 1, 1),
        (1, 200, 64, 64),
        (7, 95, 17, 3),
        (16, 96, 8, 16),
        (33, 97, 3, 101),
        (65, 17, 32, 7),
        (210, 200, 4, 9),
        (0, 3, 4, 4),
        (3, 0, 4, 4),
        (3, 5, 0, 4),
    ],
)
def test_sizes(engine, rng, sizes, causal):
    check_attention(engine, operands(rng, *sizes), causal=causal)


@pytest.mark.parametrize("window", [None, 70])
@pytest.mark.parametrize(
    ("dtype", "group", "size"), [("f32", 1, 7), ("f32", 5, 64), ("f16", 3, 64), ("bf16", 4, 41)]
)
def test_decoding_reads_only_the_valid_part_of_a_cache(engine, rng, dtype, group, size, window):
    lengths = np.array([0, 1, 64, 65, 130, 257, 900])
    arrays = operands(rng, 1, 910, size, size + 8, heads=2 * group, batch=len(lengths))
    for name in ("key", "value"):
        arrays[name] = arrays[name].astype(dnn.DataType(dtype).numpy)
    fields = {"causal": "bottom_right", "window": window}
    expected = attention(**arrays, key_lengths=lengths, **fields)
    for entry, length in enumerate(lengths):
        arrays["key"][entry, :, length:] = arrays["value"][entry, :, length:] = np.nan
    check_forward(engine, arrays | {"key_lengths": lengths}, expected, **fields)


@pytest.mark.parametrize("key_heads", [1, 2])
def test_shared_key_heads(engine, rng, key_heads):
    check_attention(engine, operands(rng, 9, 11, heads=6, key_heads=key_heads, batch=2), scale=-0.7)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("dims", [(2, 2, 19, 101), (2, 1, 1, 101), (19, 101), (19, 1), (101,), ()])
def test_masks(engine, rng, dims, causal):
    mask = np.where(rng.random(dims) < 0.4, -np.inf, rng.normal(size=dims)).astype(np.float32)
    check_attention(engine, operands(rng, 19, 101, batch=2) | {"mask": mask}, causal=causal)


def test_fully_masked_rows_and_blocks(engine, rng):
    mask = np.zeros((4, 200), np.float32)
    mask[0] = mask[1, :199] = mask[2, 1:] = -np.inf
    mask[3] = np.finfo(np.float32).min
    for outputs in check_attention(engine, operands(rng, 4, 200) | {"mask": mask}).values():
        assert not outputs["dst"][:, :, 0].any()


def test_sliding_window(engine):
    zeros, index = np.zeros((1, 1, 640, 1), np.float32), np.arange(640, dtype=np.float32)
    behind = index[:, None] - index
    mask = np.float32(np.where((behind >= 0) & (behind <= 3), 0, -np.inf))
    arrays = {"query": zeros, "key": zeros, "value": index.reshape(zeros.shape), "mask": mask}
    desc = dnn.AttentionDesc(**{name: md(x) for name, x in arrays.items()})
    check(engine, desc, expected=np.reshape([0, 0.5, 1, *(index[3:] - 1.5)], zeros.shape), **arrays)


def test_large_scores_and_nan(engine, rng):
    arrays = operands(rng, 20, 300, size=1)
    arrays["query"] = np.rint(arrays["query"] * 9)
    arrays["key"][0, :, :, 0] = np.arange(300)
    arrays["query"][0, 0, 3] = arrays["key"][0, 1, 150] = np.nan
    check_forward(engine, arrays)


@pytest.mark.parametrize("causal", [True, "bottom_right"])
@pytest.mark.parametrize(
    ("queries", "window"), [(1, 5), (3, 100), (140, 2), (140, 37), (270, 10**30)]
)
def test_window(engine, rng, causal, queries, window):
    check_attention(
        engine, operands(rng, queries, 250, heads=1, key_heads=1), causal=causal, window=window
    )


@pytest.mark.parametrize("causal", [False, True, "bottom_right"])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_key_lengths(engine, rng, causal, dtype):
    arrays = operands(rng, 6, 140, batch=4) | {"key_lengths": dtype([140, 0, 3, 97])}
    check_attention(engine, arrays, causal=causal)


@pytest.mark.parametrize("length", [-1, 6, 1 << 40])
def test_a_bad_length_is_refused_before_anything_is_written(rng, length):
    arrays, out = operands(rng, 2, 5, batch=2), np.full((2, 2, 2, 5), 7, np.float32)
    with pytest.raises(
        dnn.InvalidArgumentsError, match=rf"key_lengths\[1\] is {length}, .* 0 to 5"
    ):
        dnn.functional.attention(**arrays, key_lengths=[5, length], out=out)
    assert (out == 7).all()


@pytest.mark.parametrize("dims", [(2, 2, 19, 101), (2, 1, 1, 101), (19, 1), ()])
def test_bool_masks(engine, rng, dims):
    check_attention(
        engine, operands(rng, 19, 101, batch=2) | {"mask": np.array(rng.random(dims) < 0.7)}
    )


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_the_first_query_does_not_read_the_second_value(engine, bad):
    arrays = {"query": column(1, 1), "key": column(1, 1), "value": column(5, bad)}
    check_forward(engine, arrays, column(5, bad), tolerance=0, causal=True)


HIDES_KEY_100_FROM_QUERY_15 = [
    ({}, {"causal": True}),
    ({}, {"causal": "bottom_right"}),
    ({}, {"causal": True, "window": 3}),
    ({"key_lengths": np.int32([100])}, {}),
    ({"mask": np.arange(103) != 100}, {}),
    ({"mask": np.tri(20, 103, 82, dtype=bool)}, {}),
    ({"mask": np.float32(np.where(np.tri(20, 103, 82), 0.5, -np.inf))}, {}),
]


@pytest.mark.parametrize("bad", [np.nan, -np.inf, 3e38])
@pytest.mark.parametrize(("tensors", "fields"), HIDES_KEY_100_FROM_QUERY_15)
def test_hidden_keys_and_values_change_no_bit(engine, rng, bad, tensors, fields):
    arrays = operands(rng, 20, 103, heads=1, key_heads=1) | tensors
    clean = check_forward(engine, arrays, **fields)
    arrays["key"][0, 0, 100, 1] = arrays["value"][0, 0, 100, 2] = bad
    if "window" in fields:
        arrays["key"][0, 0, 9, 1] = arrays["value"][0, 0, 12, 2] = bad
    desc = dnn.AttentionDesc(**{name: md(x) for name, x in arrays.items()}, **fields)
    for name, outputs in run_all(engine, desc, **arrays).items():
        np.testing.assert_array_equal(outputs["dst"][0, 0, 15], clean[name]["dst"][0, 0, 15])


@pytest.mark.parametrize("name", ["query", "key", "value"])
@pytest.mark.parametrize(("tensors", "fields"), HIDES_KEY_100_FROM_QUERY_15)
def test_nan_reaches_only_what_reads_it(engine, rng, name, tensors, fields):
    arrays = operands(rng, 20, 103, heads=1, key_heads=1) | tensors
    arrays[name][0, 0, 15 if name == "query" else 100, 1] = np.nan
    check_attention(engine, arrays, **fields)


@pytest.mark.parametrize(
    ("query", "keys", "values", "scale", "expected"),
    [
        (1, (1, 1, 1), (3e38, 3e38, 3e38), 1, 3e38),
        (1e30, (1e30, 2e30), (5, 7), 1, 7),
        (1e30, (-1e30, -2e30), (5, 7), 1, 5),
        (1e30, (0, 1e-38), (5, 7), 1e20, 7),
        (2.0**100, (0, 2.0**100), (0, 1), 2.0**-200, 1 / (1 + np.exp(-1))),
        (2.0**-100, (0, 2.0**-100), (0, 1), 2.0**200, 1 / (1 + np.exp(-1))),
    ],
)
def test_steps_that_overflow_where_the_result_does_not(
    engine, query, keys, values, scale, expected
):
    arrays = {"query": column(query), "key": column(*keys), "value": column(*values)}
    check_forward(engine, arrays, column(expected), scale=scale)


def test_gradients_of_large_numbers(engine, rng):
    arrays = operands(rng, 20, 30)
    arrays["query"][0, 0] *= 1e-20
    arrays["key"][0, 0] *= 1e20
    arrays["value"][0, 1, 7] *= 1e15
    check_attention(engine, arrays, causal=True)


def test_views_need_no_copy(engine, rng):
    fused = np.float32(rng.normal(size=(2, 21, 3, 4, 8)))
    arrays = dict(zip(("query", "key", "value"), fused.transpose(2, 0, 3, 1, 4), strict=True))
    arrays["key"] = arrays["key"][:, :, ::-1]
    assert not any(name.endswith("+reorder") for name in check_attention(engine, arrays))
    arrays["value"] = arrays["value"][..., ::-1]
    check_attention(engine, arrays, dst=dnn.MemoryDesc((2, 4, 21, 8), "f32", "abdc"))


def test_bf16(engine, rng):
    arrays = operands(rng, 9, 20) | {"mask": rng.normal(size=20)}
    check_attention(
        engine, {n: x.astype(dnn.DataType.BF16.numpy) for n, x in arrays.items()}, 2**-8
    )


def scratch(engine, length, dtype="f32", **fields):
    x = dnn.MemoryDesc((1, 12, length, 64), dtype)
    desc = dnn.AttentionDesc(query=x, key=x, value=x, **fields)
    return dnn.PrimitiveDesc(engine, desc).scratchpad_size


@pytest.mark.parametrize("dtype", ["f32", "bf16", "f16"])
def test_scratch_does_not_grow_with_length(engine, dtype):
    assert scratch(engine, 1 << 20, dtype) == scratch(engine, 1 << 12, dtype) < 1 << 20


def test_backward_scratch_is_linear_in_length(engine):
    short, long = (scratch(engine, length, prop_kind="backward") for length in (1 << 12, 1 << 18))
    assert long <= 64 * short


@pytest.mark.parametrize(
    "fields",
    [
        {"window": 3},
        {"window": 0, "causal": True},
        {"causal": "top"},
        {"key_lengths": dnn.MemoryDesc((1,), "f32")},
        {"key_lengths": dnn.MemoryDesc((2,), "s32")},
    ],
)
def test_bad_ways_to_hide_keys(fields):
    with pytest.raises(dnn.InvalidArgumentsError, match=next(iter(fields))):
        scratch(dnn.Engine(), 4, **fields)


@pytest.mark.parametrize(
    ("name", "dims", "dtype", "status"),
    [
        ("query", (4, 5, 8), "f32", "invalid_arguments"),
        ("query", (1, 6, 5, 8), "f32", "invalid_arguments"),
        ("key", (1, 4, 5, 7), "f32", "invalid_arguments"),
        ("value", (1, 4, 6, 8), "f32", "invalid_arguments"),
        ("mask", (5, 4), "f32", "invalid_arguments"),
        ("dst", (1, 4, 5, 5), "f32", "invalid_arguments"),
        ("mask", (5, 5), "u8", "unimplemented"),
    ],
)
def test_refusals(name, dims, dtype, status):
    usual = dict.fromkeys(("query", "key", "value"), dnn.MemoryDesc((1, 4, 5, 8)))
    desc = dnn.AttentionDesc(**usual | {name: dnn.MemoryDesc(dims, dtype)})
    pd = dnn.PrimitiveDesc(dnn.Engine(), desc)
    assert pd.init() == status
    assert name in pd.explain()
