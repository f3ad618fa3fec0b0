import numpy as np
import pytest

import primdnn as dnn
from tests.harness import check, md
from tests.oracles.attention import attention


def operands(rng, queries, keys, size=5, value_size=5, heads=2, key_heads=2, batch=1):
    return {
        "query": np.float32(rng.normal(size=(batch, heads, queries, size))),
        "key": np.float32(rng.normal(size=(batch, key_heads, keys, size))),
        "value": np.float32(rng.normal(size=(batch, key_heads, keys, value_size))),
    }


def check_attention(engine, arrays, tolerance=3e-6, dst=None, **fields):
    desc = dnn.AttentionDesc(**{name: md(x) for name, x in arrays.items()}, dst=dst, **fields)
    return check(
        engine, desc, expected=attention(**arrays, **fields), tolerance=tolerance, **arrays
    )


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    "sizes",
    [
        (1, 1, 1, 1),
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
    check_attention(engine, arrays)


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


def test_scratch_does_not_grow_with_length(engine):
    def scratch(length):
        x = dnn.MemoryDesc((1, 12, length, 64))
        return dnn.PrimitiveDesc(engine, dnn.AttentionDesc(query=x, key=x, value=x)).scratchpad_size

    assert scratch(1 << 20) == scratch(1 << 12) < 1 << 20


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
