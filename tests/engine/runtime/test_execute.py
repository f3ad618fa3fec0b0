"""What `execute` accepts, and that a refusal comes before anything is written."""

import numpy as np
import pytest

import primdnn as dnn
from tests.harness import md
from tests.layers import Product, increment, primitive


@pytest.fixture
def stream():
    return dnn.Stream(dnn.Engine(threads=3))


def ones(*dims, dtype=np.float32):
    return np.ones(dims, dtype)


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize(
    ("src", "words"),
    [
        (ones(3, 2), r"src must be MemoryDesc\(\(2, 3\), 'f32'\), but it is .*\(3, 2\)"),
        (ones(6), r"but it is .*\(6,\)"),
        (ones(2, 3, dtype=np.int32), "but it is .*'s32'"),
        (ones(2, 3, dtype=np.float64), "src must be .*float64"),
        (ones(2, 3, dtype=">f4"), "src must be .*byte order"),
        (ones(3, 2).T, "but it is .*'ba'"),
        (ones(2, 6)[:, ::2], r"but it is .*strides=\(6, 2\)"),
        (dnn.Memory(dnn.MemoryDesc((2, 3), "f32", "aB4b")), "but it is .*'aB4b'"),
        ([[1.0] * 3] * 2, "src must be"),
        (None, "src must be .*None"),
    ],
)
def test_a_mismatch_is_refused_and_nothing_is_converted(src, words, asynchronous):
    dst, add = ones(2, 3), increment(ones(2, 3))
    with dnn.Stream(add.pd.engine, asynchronous=asynchronous) as stream:
        with pytest.raises(dnn.InvalidArgumentsError, match=words):
            add.execute(stream, src=src, dst=dst)
        add.execute(stream, src=dst, dst=dst)
    assert (dst == 2).all()


def test_names_streams_and_read_only_outputs(stream):
    x, frozen, add = ones(2, 3), ones(2, 3), increment(ones(2, 3))
    frozen.flags.writeable = False
    for args, words in [
        ({"dst": x}, "src is missing: the arguments are src, dst"),
        ({"source": frozen, "dst": x}, "src is missing and 'source' is unexpected"),
        ({"src": frozen, "dst": x, "bias": x}, "'bias' is unexpected"),
        ({"src": x, "dst": frozen}, "dst is read-only"),
        ({"src": x, "dst": dnn.Memory.from_array(frozen)}, "dst is read-only"),
    ]:
        with pytest.raises(dnn.InvalidArgumentsError, match=words):
            add.execute(stream, **args)
    with pytest.raises(dnn.InvalidArgumentsError, match="stream is None"):
        add.execute(None, src=x, dst=x)
    assert (x == 1).all() and (frozen == 1).all()


def test_the_stride_of_a_size_one_axis_is_ignored(stream):
    dst, add = ones(3)[None, :, None], increment(ones(1, 3, 1))
    add.execute(stream, src=ones(1, 3, 1)[::-1], dst=dst)
    assert (dst == 2).all()
    with pytest.raises(dnn.InvalidArgumentsError, match="read-only"):
        add.execute(stream, src=ones(1, 3, 1), dst=np.broadcast_to(ones(3, 1), (1, 3, 1)))


@pytest.mark.parametrize(
    ("src", "dst", "overlaps"),
    [
        (np.s_[0, :3], np.s_[0, 3:], False),
        (np.s_[0, :3], np.s_[0, 2:5], True),
        (np.s_[0, 2:5], np.s_[0, :3], True),
        (np.s_[0, 2::-1], np.s_[0, 3:], False),
        (np.s_[0, 2::-1], np.s_[0, 4:1:-1], True),
        (np.s_[0, ::-1], np.s_[0], True),
        (np.s_[:, :3], np.s_[:, 3:], False),
        (np.s_[:, ::2], np.s_[:, 1::2], False),
        (np.s_[:, ::2], np.s_[:, :3], True),
    ],
)
@pytest.mark.parametrize("wrap", [np.asarray, dnn.Memory.from_array])
def test_overlap(stream, src, dst, overlaps, wrap):
    whole = np.arange(24, dtype=np.float32).reshape(4, 6)
    expected = whole.copy()
    add = primitive(
        dnn.EltwiseDesc(algorithm="linear", alpha=1, beta=1, src=md(whole[src]), dst=md(whole[dst]))
    )
    if overlaps:
        with pytest.raises(dnn.InvalidArgumentsError, match="dst overlaps src"):
            add.execute(stream, src=wrap(whole[src]), dst=wrap(whole[dst]))
    else:
        add.execute(stream, src=wrap(whole[src]), dst=wrap(whole[dst]))
        expected[dst] = expected[src] + 1
    assert np.array_equal(whole, expected)


def test_only_some_outputs_may_be_an_input(stream):
    x, y, mean = ones(4, 4), ones(4, 4), ones(4)
    square = md(x)
    operand = dnn.Attr(post_ops=[dnn.PostOp.binary("add", square)])
    training = {"prop_kind": "forward_training", "scale": False, "shift": False}
    for desc, attr, args in [
        (dnn.MatmulDesc(src=square, weights=square), None, {"src": x, "weights": y}),
        (dnn.TransposeDesc(src=square), None, {"src": x}),
        (dnn.ReorderDesc(src=square), operand, {"src": y, "post_op_0": x}),
        (
            dnn.LayerNormDesc(src=square, **training),
            None,
            {"src": x, "mean": mean, "variance": mean},
        ),
    ]:
        with pytest.raises(dnn.InvalidArgumentsError, match="overlaps"):
            primitive(desc, attr).execute(stream, dst=x, **args)
    primitive(dnn.MatmulDesc(src=square, weights=square)).execute(stream, src=x, weights=x, dst=y)
    assert (x == 1).all() and (y == 4).all()


def test_scales_and_zero_points_come_in_many_forms(stream):
    x, y = np.uint8([[10, 20], [30, 40]]), ones(2, 2)
    single = dnn.Attr(scales={"src": ()}, zero_points={"src": ()})
    for scale, zero_point in [
        (2.0, 5),
        (2, np.uint8(5)),
        (np.float32([[2]]), np.array(5, np.int32)),
        (dnn.Memory.from_array(np.float32([2])), np.int32([5])),
    ]:
        y[...] = 0
        dnn.reorder(stream, x, y, single, src_scale=scale, src_zero_point=zero_point)
        assert y.tolist() == [[10, 30], [50, 70]]
    each = dnn.Attr(scales={"src": (0, 1)})
    dnn.reorder(stream, x, y, each, src_scale=np.float32([[1, 3], [2, 4]]).T)
    assert y.tolist() == [[10, 40], [90, 160]]
    for attr, args, words in [
        (each, {"src_scale": 2.0}, "src_scale must be 4 f32 values"),
        (each, {"src_scale": np.int32([1, 2, 3, 4])}, "src_scale must be 4 f32 values"),
        (single, {"src_scale": float("nan"), "src_zero_point": 0}, "src_scale is nan"),
        (single, {"src_scale": 1.0, "src_zero_point": 0.5}, "src_zero_point is 0.5"),
        (single, {"src_scale": 1.0, "src_zero_point": 2**31}, "fit in s32"),
    ]:
        with pytest.raises(dnn.InvalidArgumentsError, match=words):
            dnn.reorder(stream, x, y, attr, **args)


@pytest.mark.parametrize("axes", [(), (0,)])
def test_nan_is_the_zero_point_only_in_an_integer_result(engine, axes):
    attr, x = dnn.Attr(zero_points={"dst": axes}), np.float32([np.nan, 1])
    for dtype, first in [(np.uint8, 7), (np.float32, np.nan), (np.float16, np.nan)]:
        y, zero_point = np.zeros(2, dtype), np.int32([7, 7][: 1 + len(axes)])
        dnn.reorder(dnn.Stream(engine), x, y, attr, dst_zero_point=zero_point)
        np.testing.assert_array_equal(y, [first, 8])


def test_a_user_scratchpad(stream):
    product = Product()
    user = primitive(product.primitive.pd.desc, dnn.Attr(scratchpad="user"))
    size, dst = user.pd.scratchpad_size, np.zeros_like(product.a)
    args = {"src": product.a, "weights": product.b, "dst": dst}
    assert user.pd.args["scratchpad"].nbytes == size == product.primitive.pd.scratchpad_size > 0
    assert "scratchpad" not in product.primitive.pd.args
    arena = np.zeros(size // 4 + dst.size, np.float32)
    for extra, words in [
        ({}, "scratchpad is missing"),
        ({"scratchpad": None}, f"needs {size} bytes"),
        ({"scratchpad": bytearray(size - 1)}, f"needs {size} bytes"),
        ({"scratchpad": bytes(size)}, "scratchpad is read-only"),
        ({"scratchpad": arena, "src": arena[: dst.size].reshape(dst.shape)}, "overlaps src"),
    ]:
        with pytest.raises(dnn.InvalidArgumentsError, match=words):
            user.execute(stream, **args | extra)
    assert not dst.any()
    wider = dnn.Stream(dnn.Engine(threads=9))
    for scratchpad in (dnn.Memory(user.pd.args["scratchpad"]), arena, bytearray(size + 9)):
        dst[...] = 0
        user.execute(wider, **args, scratchpad=scratchpad)
        assert np.array_equal(dst, product.expected) and wider.scratch_size == 0


def test_a_scratchpad_may_start_at_any_byte(stream):
    x, y = np.float32(np.arange(64).reshape(8, 8)), ones(16, 4)
    # Neither side can be viewed as the other, so this fills its scratch to the last byte.
    desc = dnn.ReshapeDesc(src=md(x.T), shape=(4, 16), dst=md(y.T))
    reshape = primitive(desc, dnn.Attr(scratchpad="user"))
    size = reshape.pd.scratchpad_size
    for start in range(64):
        arena = np.full(size + 128, 0xAA, np.uint8)
        reshape.execute(stream, src=x.T, dst=y.T, scratchpad=arena[start : start + size])
        assert np.array_equal(y.T, x.T.reshape(4, 16)) and (arena != 0xAA).sum() == x.nbytes
        assert (arena[:start] == 0xAA).all() and (arena[start + size :] == 0xAA).all()


def test_one_shared_byte_is_an_overlap(stream):
    whole = np.zeros(7, np.uint8)
    for src, dst in [(whole[:4], whole[3:]), (whole[3:], whole[:4])]:
        with pytest.raises(dnn.InvalidArgumentsError, match="dst overlaps src"):
            dnn.reorder(stream, src, dst)
