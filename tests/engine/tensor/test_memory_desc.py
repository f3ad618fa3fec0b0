import copy
import pickle

import ml_dtypes
import numpy as np
import pytest

import primdnn as dnn
from primdnn import MemoryDesc

DIMS = (2, 3, 4, 5)


@pytest.mark.parametrize(
    ("layout", "strides"),
    [
        (None, (60, 20, 5, 1)),
        ("nchw", (60, 20, 5, 1)),
        ("nhwc", (60, 1, 15, 3)),
        ("acdb", (60, 1, 15, 3)),
        ("ohwi", (60, 1, 15, 3)),
        ("hwio", (1, 2, 30, 6)),
    ],
)
def test_plain_tags(layout, strides):
    desc = MemoryDesc(DIMS, "bf16", layout)
    assert (desc.dims, desc.dtype, desc.strides, desc.nbytes) == (DIMS, "bf16", strides, 240)
    assert desc == MemoryDesc(DIMS, "bf16", strides=strides)


@pytest.mark.parametrize(
    ("layout", "padded", "parts", "order"),
    [
        ("nChw16c", (2, 32, 4, 5), (2, 2, 16, 4, 5), (0, 1, 3, 4, 2)),
        ("OIhw16i16o", (16, 32, 4, 5), (1, 16, 2, 16, 4, 5), (0, 2, 4, 5, 3, 1)),
        ("OIhw4i16o4i", (16, 32, 4, 5), (1, 16, 2, 4, 4, 4, 5), (0, 2, 5, 6, 3, 1, 4)),
    ],
)
def test_a_blocked_tag_places_elements_as_onednn_does(layout, padded, parts, order):
    x = np.arange(1, 761, dtype=np.float32).reshape(2, 19, 4, 5)
    memory = dnn.Memory(MemoryDesc(x.shape, "f32", layout))
    memory.raw().fill(0xFF)
    dnn.reorder(dnn.Stream(dnn.Engine()), x, memory)
    expected = np.pad(x, [(0, full - n) for full, n in zip(padded, x.shape, strict=True)])
    assert memory.desc.strides is None
    assert memory.raw().tobytes() == expected.reshape(parts).transpose(order).tobytes()


def test_two_that_place_every_element_alike_are_equal():
    alike = [
        MemoryDesc((1, 8, 1, 1)),
        MemoryDesc([1, np.int64(8), 1, 1], np.float32, "nhwc"),
        MemoryDesc((1, 8, 1, 1), dnn.DataType.F32, "nChw4c"),
        MemoryDesc((1, 8, 1, 1), np.dtype("f4"), strides=(0, 1, -9, 2**70)),
    ]
    assert len(set(alike)) == 1
    assert MemoryDesc((2, 8, 3), "f32", "aBc8b") == MemoryDesc((2, 8, 3), "f32", "acb")
    assert MemoryDesc((0, 3), "f32", "ba") == MemoryDesc((0, 3))
    layouts = (None, "nhwc", "any", "nChw8c", "nChw16c")
    assert len({MemoryDesc(DIMS, t, tag) for t in ("f32", "s32") for tag in layouts}) == 10


def test_types():
    for theirs, ours in [(np.uint8, "u8"), (ml_dtypes.bfloat16, "bf16"), (np.int32, "s32")]:
        assert MemoryDesc((1,), theirs).dtype is dnn.DataType(ours)
    assert MemoryDesc((1,), "u8").nbytes == 1


@pytest.mark.parametrize(
    ("view", "strides", "nbytes"),
    [
        (lambda a: a.T, (1, 6), 96),
        (lambda a: a[::-2, 1:4], (-12, 1), 60),
        (lambda a: np.broadcast_to(a[0], (9, 6)), (0, 1), 24),
        (lambda a: a[0, 0, ...], (), 4),
    ],
)
def test_arrays_are_described_as_they_lie(view, strides, nbytes):
    desc = MemoryDesc.from_array(view(np.zeros((4, 6), np.float32)))
    assert (desc.strides, desc.nbytes) == (strides, nbytes)


def test_permute_and_reshape_keep_the_memory():
    x = np.zeros((4, 6, 10), np.float32)[:, :, ::2]
    desc = MemoryDesc.from_array(x)
    assert desc.permute((-1, 0, 1)) == MemoryDesc.from_array(x.transpose(2, 0, 1))
    assert desc.reshape((2, -1, 1, 5)) == MemoryDesc.from_array(x.reshape(2, 12, 1, 5))
    blocked = MemoryDesc(DIMS, "f32", "nChw8c").permute((1, 0, 2, 3))
    assert blocked == MemoryDesc((3, 2, 4, 5), "f32", "bAcd8a")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: MemoryDesc((1,) * 13), "at most 12"),
        (lambda: MemoryDesc((2, -1)), r"dims is \(2, -1\)"),
        (lambda: MemoryDesc((2.0,)), r"dims\[0\] is 2.0"),
        (lambda: MemoryDesc(5), "dims is 5"),
        (lambda: MemoryDesc((2,), "f4"), "dtype is 'f4'"),
        (lambda: MemoryDesc((2,), np.float64), "dtype is"),
        (lambda: MemoryDesc((2,), np.dtype(">f4")), "native byte order"),
        (lambda: MemoryDesc(DIMS, "f32", "nhw"), "3 axes"),
        (lambda: MemoryDesc(DIMS, "f32", "nhhw"), "each axis once"),
        (lambda: MemoryDesc(DIMS, "f32", "nchw8c"), "capitals"),
        (lambda: MemoryDesc(DIMS, "f32", "nChw0c"), "layout is 'nChw0c'"),
        (lambda: MemoryDesc(DIMS, "f32", "nchw", strides=DIMS), "must be None"),
        (lambda: MemoryDesc(DIMS, strides=(1,)), "one stride each"),
        (lambda: MemoryDesc(DIMS).permute((0, 1, 2, -2)), "repeated"),
        (lambda: MemoryDesc(DIMS).permute((0, 1)), "each axis"),
        (lambda: MemoryDesc(DIMS).reshape((7, -1)), "120 elements"),
        (lambda: MemoryDesc(DIMS, "f32", "nhwc").reshape((2, 60)), "no view"),
        (lambda: MemoryDesc(DIMS, "f32", "nChw8c").reshape((120,)), "no view"),
        (lambda: MemoryDesc.from_array([1.0]), "1.0"),
        (lambda: MemoryDesc.from_array(np.zeros(3, "f4,u1")["f0"]), "multiple of the element"),
    ],
)
def test_a_malformed_value_is_named(make, words):
    with pytest.raises(dnn.InvalidArgumentsError, match=words):
        make()


@pytest.mark.parametrize(
    "value",
    [
        MemoryDesc(DIMS, "u8", "nChw8c"),
        dnn.PostOp.binary("mul", MemoryDesc((3, 1, 1))),
        dnn.Attr(post_ops=[dnn.PostOp.sum(2, 3)], scales={"weights": [0], "src": ()}),
        dnn.PoolingDesc(algorithm="max", src=MemoryDesc(DIMS), kernel=[2, 2], padding=[[0, 1], 1]),
        dnn.SumDesc(srcs=[MemoryDesc(DIMS)] * 2),
    ],
    ids=lambda value: type(value).__name__,
)
def test_descriptions_are_frozen_hashable_and_picklable(value):
    assert {value} == {pickle.loads(pickle.dumps(value)), copy.deepcopy(value)}
    with pytest.raises(AttributeError):
        setattr(value, next(iter(getattr(value, "__dict__", ["dims"]))), None)
