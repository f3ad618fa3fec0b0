"""The operators of ONNX language models give ONNX Runtime's results."""

import numpy as np
import onnxruntime
import pytest
from ml_dtypes import int4, uint4
from onnx import helper, numpy_helper

import primdnn as dnn

HEADS, KEY_HEADS, SIZE = 4, 2, 16


def microsoft(operator, inputs, outputs=("y",), **attributes):
    return helper.make_node(operator, inputs, outputs, domain="com.microsoft", **attributes)


def runtimes(nodes, feeds, constants, outputs=("y",)):
    """Ours and ONNX Runtime's. Every size is free, but for the last of a float input."""
    inputs = []
    for name, array in feeds.items():
        dims = [None] * array.ndim
        if array.dtype.kind == "f" and name != "bias":
            dims[-1] = array.shape[-1]
        inputs.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), dims)
        )
    known = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "test", inputs, results, known)
    source = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    ours = dnn.onnx.load(source, engine=dnn.Engine(allow_reference=False))
    return ours, onnxruntime.InferenceSession(source, options)


def compared(nodes, feeds, constants, tolerance=1e-5):
    """Returns the names of the implementations that ran."""
    ours, theirs = runtimes(nodes, feeds, constants)
    actual, (expected,) = ours(**feeds), theirs.run(None, feeds)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual, expected, atol=tolerance * np.abs(expected).max(), rtol=0)
    return [step.impl_name.split(":")[0] for step in ours.profile(**feeds)]


def real(rng, *dims):
    return rng.standard_normal(dims).astype(np.float32)


def packed(rng, *dims):
    return rng.integers(0, 256, dims, np.uint8)


@pytest.mark.parametrize("rows", [1, 19])
@pytest.mark.parametrize(
    ("bits", "depth", "block", "zero_points", "level"),
    [
        (4, 96, 32, None, 0),
        (4, 96, 32, "packed", 4),
        (4, 70, 16, "packed", 1),
        (4, 64, 128, "float", 0),
        (8, 96, 32, None, 4),
        (8, 80, 32, "packed", 0),
        (2, 96, 32, None, 0),
        (2, 96, 32, "packed", 0),
    ],
)
def test_matmul_n_bits(rows, bits, depth, block, zero_points, level, rng):
    columns, blocks = 21, -(-depth // block)
    constants = {"b": packed(rng, columns, blocks, block * bits // 8)}
    constants |= {"scales": real(rng, columns, blocks), "bias": real(rng, columns)}
    if zero_points == "packed":
        constants["zeros"] = packed(rng, columns, -(-blocks * bits // 8))
    elif zero_points:
        constants["zeros"] = real(rng, columns, blocks) + 8
    inputs = ["x", "b", "scales", "zeros" if zero_points else "", "", "bias"]
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    node = microsoft("MatMulNBits", inputs, accuracy_level=level, **sizes)
    feeds = {"x": real(rng, 2, rows, depth)}
    (ran,) = compared([node], feeds, constants, 2e-2 if level == 4 else 1e-5)
    assert ran.startswith("narrow") and (level == 4 or ran != "narrow_int8")


def test_matmul_n_bits_with_shuffled_groups(rng):
    """`g_idx` is deprecated, and ONNX Runtime 1.32 does not give the formula's result here."""
    b, scales, zeros = packed(rng, 8, 2, 16), real(rng, 8, 2), packed(rng, 8)
    groups, x = rng.permutation(np.arange(64, dtype=np.int32) // 32), real(rng, 3, 64)
    constants = {"b": b, "scales": scales, "zeros": zeros, "groups": groups}
    node = microsoft("MatMulNBits", ["x", *constants], K=64, N=8, block_size=32)
    codes, zeros = (np.stack([a & 15, a >> 4], -1).reshape(8, -1).astype(float) for a in (b, zeros))
    expected = x @ ((codes - zeros[:, groups]) * scales[:, groups]).T
    np.testing.assert_allclose(runtimes([node], {"x": x}, constants)[0](x), expected, atol=1e-3)


def test_matmul_n_bits_refuses_scales_of_the_wrong_size(rng):
    constants = {"b": packed(rng, 8, 2, 16), "scales": real(rng, 15)}
    node = microsoft("MatMulNBits", ["x", *constants], K=64, N=8, block_size=32)
    with pytest.raises(dnn.InvalidArgumentsError, match=r"scales is \(15,\).*8 x 2"):
        runtimes([node], {"x": real(rng, 3, 64)}, constants)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bits", "axis"),
    [(np.uint8, 4, 0), (np.uint8, 8, 0), (np.uint8, 2, 0), (int4, 4, 0), (uint4, 4, 1)],
)
def test_gather_block_quantized(dtype, bits, axis, has_zeros, rng):
    per_item = 8 // bits if dtype is np.uint8 else 1
    constants = {"data": packed(rng, 11, 96 // per_item).astype(dtype), "scales": real(rng, 11, 3)}
    if has_zeros:
        constants["zeros"] = packed(rng, 11, -(-3 // per_item)).astype(dtype)
    constants = {name: np.moveaxis(array, 0, axis) for name, array in constants.items()}
    data, *rest = constants
    options = {"bits": bits, "block_size": 32, "gather_axis": axis, "quantize_axis": 1 - axis}
    node = microsoft("GatherBlockQuantized", [data, "tokens", *rest], **options)
    compared([node], {"tokens": np.array([[3, 10, -1], [0, 0, 7]])}, constants)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", [int4, uint4, np.int8, np.uint8])
def test_blocked_dequantize_stays_narrow_before_a_matmul(dtype, axis, has_zeros, rng):
    constants = {"codes": packed(rng, 70, 9).astype(dtype), "scales": real(rng, 3, 9)}
    if has_zeros:
        constants["zeros"] = packed(rng, 3, 9).astype(dtype)
    constants = {name: np.moveaxis(array, 0, axis) for name, array in constants.items()}
    nodes = [helper.make_node("DequantizeLinear", constants, ["w"], axis=axis, block_size=32)]
    feeds = {"x": real(rng, 2, 70)}
    product = helper.make_node("Gemm" if axis else "MatMul", "xw", "y", transB=axis or None)
    (ran,) = compared([*nodes, product], feeds, constants)
    assert ran.startswith("narrow")
    compared([*nodes, helper.make_node("Neg", "w", "y")], feeds, constants)


def attention_feeds(rng, count, lengths, is_packed, past):
    batch, heads = len(lengths), {"q": HEADS, "k": KEY_HEADS, "v": KEY_HEADS}
    heads = {"q": sum(heads.values())} if is_packed else heads
    feeds = {name: real(rng, batch, count, n * SIZE) for name, n in heads.items()}
    feeds |= {"last": np.array(lengths, np.int32) - 1, "total": np.array(max(lengths), np.int32)}
    return feeds | dict(zip(("past_k", "past_v"), past, strict=True))


@pytest.mark.parametrize("capacity", [0, 20])
@pytest.mark.parametrize(
    ("is_packed", "extra", "options"),
    [
        (False, None, {}),
        (True, None, {"do_rotary": 1}),
        (False, None, {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.4}),
        (True, None, {"local_window_size": 3}),
        (False, "positions", {"do_rotary": 1}),
        (False, "bias", {}),
    ],
)
@pytest.mark.parametrize(
    "steps",
    [
        [(5, [5]), (1, [6]), (3, [9]), (1, [10])],
        [(6, [6, 4]), (1, [7, 5]), (1, [8, 6])],
    ],
    ids=["one", "padded batch"],
)
def test_group_query_attention(steps, is_packed, extra, options, capacity, rng):
    """The cache grows with each call, or has room from the start."""
    tables = dict(zip(("cos", "sin"), real(rng, 2, 40, SIZE // 2), strict=True))
    inputs = ["q", *(("", "") if is_packed else "kv"), "past_k", "past_v", "last", "total"]
    inputs += [*tables] if "do_rotary" in options else ["", ""]
    inputs += [name if name == extra else "" for name in ("positions", "bias")]
    outputs = ("y", "present_k", "present_v")
    heads = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS}
    node = microsoft("GroupQueryAttention", inputs, outputs, **heads, **options)
    past, models = np.zeros((2, len(steps[0][1]), KEY_HEADS, capacity, SIZE), np.float32), None
    for count, lengths in steps:
        feeds = attention_feeds(rng, count, lengths, is_packed, past)
        if extra == "positions":
            feeds[extra] = np.arange(count) + np.maximum(lengths, count)[:, None] - count
            feeds[extra] += 0 if count == lengths[0] else 7
        elif extra:
            feeds[extra] = real(rng, 1, HEADS, count, max(lengths))
        ours, theirs = models = models or runtimes([node], feeds, tables, outputs)
        actual, expected = ours.run(feeds), theirs.run(None, feeds)
        assert [each.shape for each in actual] == [each.shape for each in expected]
        for entry, length in enumerate(lengths):
            for got, wanted in zip(actual, expected, strict=True):
                valid = (entry, ..., slice(length), slice(None))
                np.testing.assert_allclose(got[valid], wanted[valid], atol=1e-4)
        past = actual[1:]
    copies = [s.name for s in ours.profile(**feeds) if s.name in ("append", "reorder", "concat")]
    assert copies in (["append", "append"], ["append", "append", "reorder"])  # the last is of y


def test_group_query_attention_refuses_lengths_outside_its_cache(rng):
    inputs = ["q", "", "", "past_k", "past_v", "last", "total"]
    node = microsoft("GroupQueryAttention", inputs, num_heads=HEADS, kv_num_heads=KEY_HEADS)
    feeds = attention_feeds(rng, 1, [4], True, real(rng, 2, 1, KEY_HEADS, 3, SIZE))
    ours, _ = runtimes([node], feeds, {})
    for last in (4, -9):
        with pytest.raises(dnn.InvalidArgumentsError, match=str(last)):
            ours.run(feeds | {"last": np.array([last], np.int32)})


def test_caches_joined_by_concat_are_copied_once(rng):
    make = helper.make_node
    nodes = [
        make("Concat", ["past_k", "k"], ["present_k"], axis=2),
        make("Concat", ["past_v", "v"], ["present_v"], axis=2),
        make("Transpose", ["present_k"], ["keys"], perm=[0, 1, 3, 2]),
        make("MatMul", ["q", "keys"], ["scores"]),
        make("Softmax", ["scores"], ["weights"]),
        make("MatMul", ["weights", "present_v"], ["y"]),
    ]
    past, models = np.zeros((2, 1, HEADS, 0, SIZE), np.float32), None
    for count in (4, 1, 1):
        feeds = {name: real(rng, 1, HEADS, count, SIZE) for name in "qkv"}
        feeds |= {"past_k": past[0], "past_v": past[1]}
        ours, theirs = models = models or runtimes(
            nodes, feeds, {}, ("y", "present_k", "present_v")
        )
        y, *past = ours.run(feeds)
        for got, wanted in zip((y, *past), theirs.run(None, feeds), strict=True):
            np.testing.assert_allclose(got, wanted, atol=1e-4)
    assert [step.name for step in ours.profile(**feeds)] == ["concat", "concat", "attention"]
