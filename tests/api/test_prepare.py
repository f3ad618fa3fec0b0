"""`prepare` and `tune`."""

import pickle
import threading
import time

import numpy as np
import pytest

import primdnn as dnn
from primdnn import _prepare, _tune
from primdnn import functional as F
from primdnn.engine.jobs.isa import AVAILABLE
from primdnn.engine.jobs.packing import FORMATS
from tests.harness import accepting, assert_close, md
from tests.layers import convolution_desc, increment
from tests.oracles.product import convolution
from tests.oracles.rounding import random_values


@pytest.fixture
def x(rng):
    return random_values(rng, (1, 16, 8, 8), "f32")


@pytest.fixture
def w(rng):
    return random_values(rng, (16, 16, 3, 3), "f32")


def test_constants_are_copied_and_inputs_come_in_any_layout(engine, x, w):
    expected = np.maximum(convolution(x, w), 0)
    attr = dnn.Attr(post_ops=[dnn.PostOp.eltwise("relu")])
    layer = dnn.prepare(convolution_desc(), attr, stream=dnn.Stream(engine), weights=w)
    assert layer.pd.engine is engine
    w[...] = np.nan
    records, blocked = np.zeros(x.shape, "u1,f4"), dnn.Memory(md(x, "nChw8c"))
    records["f1"] = x
    dnn.reorder(dnn.Stream(engine), x, blocked)
    gaps = [np.repeat(x, n, -1)[..., ::n] for n in range(1, 8 + 3)]
    results = [layer(src=src) for src in (x, np.asfortranarray(x), records["f1"], blocked, *gaps)]
    dst = np.zeros((1, 16, 6, 12), np.float32)[..., ::-2]
    assert layer(src=x, dst=dst) is dst and not np.shares_memory(*results[:2])
    for y in (*results, dst):
        assert_close(y, expected, 2e-5)
    assert 0 < dnn.cache_info().nbytes <= dnn.cache_info().limit


def test_weights_that_are_not_constant_are_packed_on_each_call(x, w):
    layer = dnn.prepare(convolution_desc())
    for factor in (1, -2):
        w *= factor
        assert_close(layer(src=x, weights=w), convolution(x, w), 2e-5)


def test_a_user_scratchpad_of_the_stated_size_serves_any_layout(x, w):
    layer = dnn.prepare(convolution_desc(), dnn.Attr(scratchpad="user"), weights=w)
    for extra in ({}, {"scratchpad": bytearray(layer.pd.scratchpad_size)}):
        assert_close(layer(src=np.asfortranarray(x), **extra), convolution(x, w), 2e-5)


def test_refusals(x, w):
    layer = dnn.prepare(convolution_desc(), weights=w)
    residual = dnn.prepare(convolution_desc(), dnn.Attr(post_ops=[dnn.PostOp.sum()]), weights=w)
    repeating = np.lib.stride_tricks.as_strided(x.copy(), (1, 16, 6, 6), (0, 0, 24, 4))
    for call, words in [
        (lambda: dnn.prepare(convolution_desc(), wieghts=w), "'wieghts' is not one of the inputs"),
        (lambda: dnn.prepare(convolution_desc(), weights=w[1:]), "weights must be f32 with dims"),
        (lambda: dnn.prepare(convolution_desc(groups=0)), "groups is 0"),
        (lambda: layer(), "src is missing"),
        (lambda: layer(src=np.float16(x)), "src must be f32"),
        (lambda: layer(src=x, weights=w), "weights is a constant"),
        (lambda: layer(src=x, dst=x[..., :6, :6]), "dst overlaps src"),
        (lambda: layer(src=x, dst=repeating), "its own address"),
        (lambda: residual(src=x), "a sum post-op reads it"),
    ]:
        with pytest.raises(dnn.InvalidArgumentsError, match=words):
            call()


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_layer_can_be_made_and_called_while_recording(x, w, asynchronous):
    stream = dnn.Stream(dnn.Engine(), asynchronous=asynchronous)
    with stream.record() as plan:
        layer = dnn.prepare(convolution_desc(algorithm="direct"), stream=stream, weights=w)
        y = layer(src=x)
    x *= 2
    plan.run(stream).wait()
    assert_close(y, convolution(x, w))
    assert_close(layer(src=-x), -y)


def test_constants_are_read_after_the_work_that_is_queued(x, w):
    stream, expected = dnn.Stream(dnn.Engine(), asynchronous=True), convolution(x, w + 1)
    stream.executor.turn.acquire()
    increment(w).execute(stream, src=w, dst=w)
    threading.Timer(0.05, stream.executor.turn.release).start()
    assert_close(dnn.prepare(convolution_desc(), stream=stream, weights=w)(src=x), expected, 2e-5)


def weighted_problems(types):
    def tensors(src, weights):
        dims = {"src": src, "weights": weights}
        return {n: dnn.MemoryDesc(dims[n], t, "any") for n, t in zip(dims, types, strict=True)}

    yield dnn.MatmulDesc(**tensors((2, 9, 21), (2, 21, 70)))
    yield dnn.MatmulDesc(**tensors((40, 64), (64, 48)))
    yield dnn.MatmulDesc(**tensors((2, 0), (0, 3)))
    yield dnn.MatmulDesc(**tensors((2, 3), (3, 0)))
    yield dnn.InnerProductDesc(**tensors((3, 5, 2, 3), (19, 5, 2, 3)))
    for kind in (dnn.ConvolutionDesc, dnn.DeconvolutionDesc):
        yield kind(**tensors((1, 18, 7, 7), (18, 18, 3, 3)), padding=1)
        yield kind(**tensors((1, 3, 9, 9), (3, 3, 5, 4)), strides=2)
        yield kind(**tensors((1, 5, 9), (5, 5, 2)), strides=3, dilation=2)
        yield kind(**tensors((1, 19, 6, 6), (19, 1, 3, 3)), groups=19)
        yield kind(**tensors((1, 20, 6, 6), (20, 5, 1, 1)), groups=4)


def test_every_packed_format_survives_a_pickle(engine, rng):
    formats = set()
    for types in [("f32", "f32"), ("bf16", "bf16"), ("f32", "f16"), ("u8", "s8")]:
        for desc in weighted_problems(types):
            x, w = (random_values(rng, t.dims, t.dtype) for t in (desc.src, desc.weights))
            for pd in accepting(dnn.PrimitiveDesc(engine, desc)):
                layer = dnn.Prepared(pd, dnn.Stream(engine), {"weights": w})
                formats |= {packing.format for packing in [pd.args["weights"].packing] if packing}
                expected = dnn.prepare(desc, stream=dnn.Stream(engine), weights=w)(src=x)
                loaded = pickle.loads(pickle.dumps(layer))
                assert loaded(src=x).tobytes() == expected.tobytes(), f"{pd.impl_name} of {desc}"
    # test_rnn.py pickles the one that only recurrent layers use.
    unused = {"transposed"} if AVAILABLE[engine.isa].pairs_bytes else {"transposed", "byte_pairs"}
    assert formats == set(FORMATS) - unused


def test_a_constant_may_come_packed(x, w):
    for algorithm in ("direct", "winograd"):
        desc = convolution_desc(algorithm=algorithm)
        packed = dnn.Memory(dnn.PrimitiveDesc(dnn.Engine(), desc).args["weights"])
        dnn.reorder(dnn.Stream(dnn.Engine()), w, packed)
        layer = dnn.prepare(desc, weights=packed)
        if algorithm == "direct":
            layer = pickle.loads(pickle.dumps(layer))
        assert_close(layer(src=x), convolution(x, w), 2e-5)
    with pytest.raises(dnn.InvalidArgumentsError, match="from plain weights"):
        pickle.dumps(layer)


def test_tune_returns_the_fastest(monkeypatch):
    engine, desc = dnn.Engine(), convolution_desc()
    names = [pd.impl_name for pd in accepting(dnn.PrimitiveDesc(engine, desc))]
    assert dnn.tune(engine, desc).impl_name in names[:-1]

    clock, execute = [time.perf_counter()], dnn.Primitive.execute

    def timed(self, stream, **args):
        clock[0] += {names[-2]: 0.002, "ref:any": 0.001}.get(self.pd.impl_name, 0.003)
        return execute(self, stream, **args)

    monkeypatch.setattr(dnn.Primitive, "execute", timed)
    monkeypatch.setattr(_tune, "perf_counter", lambda: clock[0])
    attr = dnn.Attr(scratchpad="user")
    assert pickle.loads(pickle.dumps(dnn.tune(engine, desc, attr))).impl_name == names[-2]
    with pytest.raises(dnn.InvalidArgumentsError, match="strides is 0"):
        dnn.tune(engine, convolution_desc(strides=0))


def test_none_is_no_constant():
    x = np.float32([[1, 2], [3, 4]])
    desc = dnn.MatmulDesc(src=dnn.MemoryDesc(x.shape), weights=dnn.MemoryDesc(x.shape), bias=None)
    assert np.array_equal(dnn.prepare(desc, weights=x, bias=None)(src=x), x @ x)


@pytest.mark.parametrize("first", [(1, 16, 1, 1), (1, 16, 8, 8), (2, 16, 40, 40)])
@pytest.mark.parametrize("layout", [None, "any", "nChw8c"])
def test_any_batch_and_image_size_shares_the_packed_weights(
    engine, rng, w, first, layout, packings
):
    desc = convolution_desc(
        first, layout=layout, padding=1, dst=dnn.MemoryDesc(first, "f32", layout)
    )
    layer = dnn.prepare(desc, stream=dnn.Stream(engine), weights=w)
    for dims in [(3, 16, 5, 9), first, (1, 16, 1, 1), (0, 16, 4, 4), (1, 16, 33, 30)]:
        x = random_values(rng, dims, "f32")
        expected, dst = convolution(x, w, padding=1), np.empty_like(x)
        assert_close(layer(src=x), expected, 2e-5)
        assert_close(layer(src=x, dst=dst), expected, 2e-5)
    assert layer.pd.args["src"].dims == first and len(packings) == 1


@pytest.fixture
def packings(monkeypatch):
    """The packed layouts that layers fill."""
    filled = []

    def reorder(stream, src, dst):
        filled.extend([dst.desc] if dst.desc.packing else [])
        dnn.reorder(stream, src, dst)

    monkeypatch.setattr(_prepare, "reorder", reorder)
    return filled


@pytest.mark.parametrize("types", [("f32", "f32"), ("bf16", "bf16"), ("u8", "s8")])
def test_every_weighted_layer_takes_other_sizes_with_one_packing(rng, types, packings):
    for desc in weighted_problems(types):
        w = random_values(rng, desc.weights.dims, types[1])
        packings.clear()
        layer, held = dnn.prepare(desc, weights=w), len(packings)
        dims = list(desc.src.dims)
        for size in (1, 70):
            dims[-2 if desc.kind == "matmul" else 0] = size
            x = random_values(rng, dims, types[0])
            y = layer(src=x)
            assert len(packings) == held, desc
            assert_close(
                y, getattr(F, FUNCTIONS.get(desc.kind, desc.kind))(x, w, **window(desc)), 1e-2
            )


FUNCTIONS = {"convolution": "conv", "deconvolution": "deconv"}


def window(desc):
    names = ("strides", "padding", "dilation", "groups")
    return {name: getattr(desc, name) for name in names if hasattr(desc, name)}


def test_operands_sources_and_gradients_follow_the_size(rng):
    a, b, w = (np.float32(rng.integers(-3, 4, dims)) for dims in ((5, 4), (5, 3), (4, 3)))
    rows, result = dnn.MemoryDesc((2, 4)), dnn.MemoryDesc((2, 3))
    attr = dnn.Attr(post_ops=[dnn.PostOp.binary("add", result)])
    product = dnn.prepare(dnn.MatmulDesc(src=rows, weights=md(w, "any")), attr, weights=w)
    assert_close(product(src=a, post_op_0=b), a @ w + b)
    concat = dnn.prepare(dnn.ConcatDesc(srcs=[rows, result], axis=1))
    assert_close(concat(src0=a, src1=b), np.hstack([a, b]))
    desc = dnn.InnerProductDesc(prop_kind="backward_data", src=rows, weights=md(w.T), dst=result)
    assert_close(dnn.prepare(desc, weights=w.T)(diff_dst=b), b @ w.T)


def test_a_size_that_does_not_suit_is_refused(x, w):
    layer = dnn.prepare(convolution_desc(), weights=w)
    norm = dnn.prepare(dnn.LayerNormDesc(src=md(x), shift=False), scale=np.ones(8, np.float32))
    for call, words in [
        (lambda: layer(src=x[:, 1:]), "15"),
        (lambda: layer(src=x[0]), "src must be f32 with dims"),
        (lambda: layer(src=x[..., 1:], dst=np.empty((1, 16, 6, 6), np.float32)), "dst must be"),
        (lambda: layer(src=x, dst=np.empty((1, 16, 6, 5), np.float32)), "dst must be"),
        (lambda: norm(src=x[..., 1:]), "the constant scale"),
    ]:
        with pytest.raises(dnn.InvalidArgumentsError, match=words):
            call()


def test_a_recurrent_layer_takes_any_length_and_batch(rng, packings):
    w, w_state = (random_values(rng, dims, "f32") / 4 for dims in ((1, 96, 20), (1, 96, 24)))
    desc = dnn.RnnDesc(
        algorithm="lstm",
        src=dnn.MemoryDesc((1, 1, 20)),
        weights=md(w, "any"),
        weights_state=md(w_state, "any"),
        state=dnn.MemoryDesc((1, 1, 24)),
        dst_state=dnn.MemoryDesc((1, 1, 24)),
    )
    layer, held = dnn.prepare(desc, weights=w, weights_state=w_state), len(packings)
    for steps, batch in ((9, 1), (3, 40)):
        x, state = (
            random_values(rng, dims, "f32") for dims in ((steps, batch, 20), (1, batch, 24))
        )
        y, last, _ = F.rnn(x, w, w_state, algorithm="lstm", state=state)
        assert_close(layer(src=x, state=state, dst_state=state), y, 1e-5)
        assert_close(state, last, 1e-5)
    assert len(packings) == held == 2


def test_a_table_takes_any_number_of_indices_and_a_cast_any_size():
    table = np.float32([[1, 2], [3, 4], [5, 6]])
    desc = dnn.GatherDesc(src=md(table), indices=dnn.MemoryDesc((1,), "s64"))
    assert dnn.prepare(desc, src=table)(indices=np.int64([2, 0])).tolist() == [[5, 6], [1, 2]]
    cast = dnn.prepare(dnn.CastDesc(src=md(table), dst=dnn.MemoryDesc((3, 2), "s64")))
    assert cast(src=table[:1] / 2).tolist() == [[0, 1]]
