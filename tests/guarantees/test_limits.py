"""The stated limits hold to the element, and sizes past 2^31 work."""

import resource
import sys

import numpy as np
import pytest

import primdnn as dnn
from primdnn import MemoryDesc, PostOp
from primdnn import functional as F
from tests.guarantees.child import run_in_child, status
from tests.layers import Product, convolution_desc


def pooling(**fields):
    return dnn.PoolingDesc(algorithm="max", src=MemoryDesc((1, 1, 4)), **{"kernel": 1} | fields)


def integer_product(terms, dtype="u8"):
    return dnn.MatmulDesc(src=MemoryDesc((1, terms), dtype), weights=MemoryDesc((terms, 1), "s8"))


def roi_align(ratio):
    tensors = {"src": MemoryDesc((1, 1, 2, 2)), "rois": MemoryDesc((1, 5))}
    return dnn.RoiAlignDesc(algorithm="avg", output_size=1, sampling_ratio=ratio, **tensors)


def resampling(size):
    return dnn.ResamplingDesc(algorithm="linear", src=MemoryDesc((1, 1, 2)), output_size=size)


def meet_each_limit_under_a_memory_cap():
    small, engine, product = MemoryDesc((4,)), dnn.Engine(threads=2), Product()
    limits = [
        (2**47, lambda n: [dnn.ReorderDesc(src=MemoryDesc((n,), "u8"))]),
        (2**47 - 1, lambda n: [dnn.ReorderDesc(src=MemoryDesc((2,), "u8", strides=(-n,)))]),
        (2**31 - 1, lambda n: [pooling(padding=n)]),
        (2**31 - 1, lambda n: [pooling(strides=n)]),
        (2**31 - 1, lambda n: [pooling(dilation=n)]),
        (2**31 - 1, lambda n: [pooling(kernel=n, padding=2**30)]),
        (2**31 - 1, lambda n: [convolution_desc((1, 1, 4), (1, 1, 3), padding=n)]),
        (2**30, lambda n: [resampling(n)]),
        (1024, lambda n: [roi_align(n)]),
        (32, lambda n: [dnn.ReorderDesc(src=small), dnn.Attr(post_ops=[PostOp.sum()] * n)]),
        (65793, lambda n: [integer_product(n)]),
        (65793, lambda n: [integer_product(n, "s8"), dnn.Attr(zero_points={"src": ()})]),
        (131071, lambda n: [integer_product(n, "s8")]),
        (33025, lambda n: [integer_product(n), dnn.Attr(zero_points={"weights": ()})]),
        (4092, lambda n: [dnn.ConcatDesc(srcs=[small] * n, axis=0)]),
    ]
    stream = dnn.Stream(engine)
    product.check(stream)
    cap = (status("VmSize") << 10) + (256 << 20)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for limit, make in limits:
        within, past = (dnn.PrimitiveDesc(engine, *make(n)) for n in (limit, limit + 1))
        assert within.init() == "success", within.explain()
        assert past.init() != "success", past.desc
        assert any(str(limit + n) in past.explain() for n in range(5)), past.explain()

    x = np.broadcast_to(np.float32(1), (1, 8, 30_000, 30_000))
    for too_much in (lambda: F.softmax(x), lambda: dnn.Memory(MemoryDesc(x.shape))):
        with pytest.raises(MemoryError):
            too_much()
    product.check(stream)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_each_limit_is_met_or_refused_at_once():
    run_in_child(meet_each_limit_under_a_memory_cap)


IMAGE = (16, 32, 32)
WEIGHTS = np.int8(np.arange(16 * 16).reshape(16, 16) % 7 - 3)


def as_bytes(function, *args, **fields):
    return lambda x: function(x, *args, out=np.empty_like(x), **fields)


PER_IMAGE = {
    "reorder": lambda x: F.reorder(x, dtype="s8", layout="nhwc"),
    "transpose": lambda x: F.transpose(x, (0, 3, 1, 2)),
    "eltwise": lambda x: F.eltwise(x, "linear", alpha=0.5, beta=3),
    "binary": lambda x: F.binary(x, x[..., :1], "max"),
    "concat": lambda x: F.concat([x[:, 5:], x[:, :5]], 1),
    "pooling": lambda x: F.max_pool(x, 2, strides=1, padding=[(0, 1)] * 2),
    "resampling": lambda x: F.resampling(x, "nearest", (33, 31)),
    "reduction": lambda x: F.reduction(x, "max", 1),
    "conv": as_bytes(F.conv, WEIGHTS[..., None, None]),
    "depthwise": as_bytes(F.conv, WEIGHTS[:, None, :3, None], groups=16, padding=(1, 0)),
    "matmul": as_bytes(F.matmul, np.tile(WEIGHTS, (2, 2))),
}


@pytest.mark.long
@pytest.mark.parametrize("name", PER_IMAGE)
def test_a_batch_past_2_31_elements(rng, name):
    # The period is odd, so an offset that wrapped would land on another image.
    period = rng.integers(0, 256, (7, *IMAGE), np.uint8)
    repeats = 2**31 // period.size + 2
    expected = PER_IMAGE[name](period)
    result = PER_IMAGE[name](np.tile(period, (repeats, 1, 1, 1)))
    assert len(result) == 7 * repeats
    assert all(np.array_equal(part, expected) for part in np.split(result, repeats))


@pytest.mark.long
def test_rows_past_2_31_elements_in_place(rng):
    period = rng.random((7, 4096), np.float32)
    x = np.tile(period, (2**31 // period.size + 2, 1))
    for function in (F.layer_norm, F.softmax):
        function(x, out=x)
        period = function(period)
        assert all(np.array_equal(part, period) for part in x.reshape(-1, *period.shape))


@pytest.mark.long
def test_one_axis_past_2_31_elements():
    x = np.ones((1, 1, 2**31 + 99), np.uint8)
    x[..., -2] = 9
    assert F.reduction(x, "max", 2).item() == 9
    assert F.reduction(x, "mean", 2, out=np.zeros((1, 1, 1), np.float32)).item() == 1
    for result in (
        lambda: F.eltwise(x, "relu"),
        lambda: F.reorder(x[..., ::-1])[..., ::-1],
        lambda: F.max_pool(x, 1),
    ):
        y = result()
        assert (y.shape, y.min(), y.argmax(), y.max()) == (x.shape, 1, x.size - 2, 9)
