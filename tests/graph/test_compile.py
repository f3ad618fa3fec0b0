"""`dnn.compile`: when it traces, what it takes and returns, and how it is shared."""

import math
import pickle
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import primdnn as dnn
import primdnn.functional as F

RNG = np.random.default_rng(0)
W1, W2 = RNG.standard_normal((2, 16, 16, 3, 3)).astype(np.float32) / 12
B1 = RNG.standard_normal(16).astype(np.float32)


def ones(*dims):
    return np.ones(dims, np.float32)


def image(*dims):
    return RNG.standard_normal((dims[0], 16, *dims[1:])).astype(np.float32)


def residual(x):
    y = F.eltwise(F.conv(x, W1, B1, padding=1), "relu")
    return F.eltwise(F.conv(y, W2, padding=1) + x, "relu")


@dnn.compile
def decorated(x):
    """The same, with its name taken by the model."""
    return residual(x)


def counted(function):
    traces = []
    return dnn.compile(lambda *a, **k: traces.append(1) or function(*a, **k)), traces


def test_a_block_is_two_fused_steps_in_any_layout():
    x = image(2, 9, 7)
    for view in (x, np.asfortranarray(x), x[::-1, :, 1:], np.broadcast_to(x[:1], x.shape)):
        np.testing.assert_allclose(decorated(view), residual(view), atol=1e-4)
    steps = decorated.profile(x)
    assert [step.name for step in steps] == ["convolution+relu", "convolution+add+relu"]
    assert [node.split(" at ")[0] for node in steps[1].nodes] == ["convolution", "add", "eltwise"]
    assert "in 1 C call" in decorated.explain(x)
    assert isinstance(decorated, dnn.Model)
    assert decorated.__name__ == "decorated"


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (lambda x: x.reshape(x.shape[0] * 2, -1) / x.shape[0], 1),
        (lambda x: x + 1 if x.shape[0] > 3 else x - 1, 2),
        (lambda x: x + 1 if x.shape[0] % 2 else x - 1, 2),
        (lambda x: x[: min(x.shape[0], 3)], 2),
        (lambda x: x * x.shape[1] ** -0.5 / math.sqrt(x.shape[1]), 1),
        (lambda x: sum(x[row] for row in range(x.shape[0])), 4),
        (lambda x: sum(x), 4),
        (lambda x: x + np.arange(x.shape[0], dtype=np.float32)[:, None], 4),
        (lambda x: F.binary(x, ones(4) * x.shape[0], "add"), 4),
        (lambda x: F.avg_pool(x[None, None], x.shape), 4),
    ],
)
def test_a_size_that_is_used_as_an_int_ties_the_trace(function, count):
    model, traces = counted(function)
    for length in (2, 3, 4, 5) * 2:
        x = RNG.standard_normal((length, 4)).astype(np.float32)
        np.testing.assert_allclose(model(x), function(x), atol=1e-6)
    assert len(traces) == count


def test_traces_share_their_packed_weights():
    model, traces = counted(lambda x: F.conv(x, W1 * 2, algorithm="direct")[: len(x)])
    memory = [model.explain(image(n, 8, 8)).split("Memory: ")[1].split()[0] for n in (2, 3)]
    assert len(traces) == 2
    assert memory[0] == memory[1]


def test_other_arguments_types_and_ranks_are_part_of_the_key():
    model, traces = counted(lambda x, factor=1: x * factor)
    x = np.arange(3, dtype=np.int32)
    for _ in range(2):
        assert model(x, 2).dtype == np.int32
        assert model(x, 2.0).dtype == np.float32
        assert model(x, factor=3).tolist() == [0, 3, 6]
        assert model(x[None]).shape == (1, 3)
        assert model(x.astype(np.int8)).dtype == np.int8
        assert np.isnan(model(x, float("nan"))).all()
    assert len(traces) == 6
    with pytest.raises(dnn.InvalidArgumentsError, match="hashable"):
        model(x, {1})
    with pytest.raises(dnn.InvalidArgumentsError, match=r"argument 0.*astype\(np.float32\)"):
        model(np.ones(3))


def test_nested_arguments_and_results():
    Pair = namedtuple("Pair", "first second")

    @dnn.compile
    def model(pair, *, more):
        total = pair.first + pair.second[0] + more["x"]
        return {"sums": [total, total], "pair": Pair(B1, (total.shape, None, more["name"]))}

    for length in (2, 3):
        x = ones(length)
        result = model(Pair(x, [dnn.Memory.from_array(x)]), more={"x": x, "name": "a"})
        assert [each.tolist() for each in result["sums"]] == [[3] * length] * 2
        assert not np.shares_memory(*result["sums"])
        assert result["pair"].second == ((length,), None, "a")
        assert result["pair"].first.tolist() == B1.tolist()
        assert not np.shares_memory(result["pair"].first, B1)


def test_empty_inputs_no_inputs_and_no_results():
    assert dnn.compile(residual)(image(0, 4, 4)).shape == (0, 16, 4, 4)
    assert dnn.compile(lambda: F.eltwise(-ones(2), "abs"))().tolist() == [1, 1]
    assert dnn.compile(lambda x: None)(ones(2)) is None


def test_models_call_models_and_may_be_methods():
    class Network:
        factor = 2

        @dnn.compile
        def forward(self, x):
            return decorated(x) * self.factor

    x = image(1, 5, 5)
    np.testing.assert_allclose(Network().forward(x), residual(x) * 2, atol=1e-4)


@pytest.mark.parametrize(
    "ask",
    [bool, float, int, np.asarray, np.exp, np.sum, lambda x: x.item(), lambda x: B1[:x], print],
)
def test_a_traced_tensor_has_no_value(ask, capsys):
    model = dnn.compile(lambda x: ask(x > 0))
    if ask is print:
        model(ones(1))
        assert "traced bool tensor" in capsys.readouterr().out
    else:
        with pytest.raises(dnn.Error, match="asked for its value"):
            model(ones(1))


def test_what_escapes_raises():
    kept = []
    dnn.compile(lambda x: kept.extend([x, x.shape[0]]))(ones(2))
    tensor, size = kept
    for use in (
        lambda: tensor + 1,
        lambda: F.softmax(tensor),
        lambda: np.asarray(tensor),
        lambda: int(size),
        lambda: dnn.compile(lambda x: x + tensor)(ones(2)),
        lambda: dnn.compile(lambda x: tensor)(ones(2)),
    ):
        with pytest.raises(dnn.Error, match="after its function returned"):
            use()


def test_a_failed_trace_leaves_the_model_usable():
    model = dnn.compile(lambda x: x[2])
    with pytest.raises(dnn.InvalidArgumentsError):
        model(ones(2))
    assert model(ones(3)) == 1
    with pytest.raises(dnn.InvalidArgumentsError):
        model(ones(1))


def test_many_threads_trace_once():
    model, traces = counted(residual)
    inputs = [image(1, 4 + index % 3, 5) for index in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(model, inputs), strict=True):
            np.testing.assert_allclose(y, residual(x), atol=1e-4)
    assert len(traces) == 1


def test_it_pickles_as_its_function():
    x, offset = image(1, 4, 4), ones(4)
    closure = dnn.compile(lambda x: x + offset, engine=dnn.Engine(threads=1))
    for model in (decorated, closure):
        expected, restored = model(x), pickle.loads(pickle.dumps(model))
        np.testing.assert_array_equal(restored(x), expected)
        assert restored.engine.threads == model.engine.threads


def test_wrong_arguments_to_compile():
    with pytest.raises(dnn.InvalidArgumentsError, match="callable"):
        dnn.compile(3)
    with pytest.raises(dnn.InvalidArgumentsError, match="engine"):
        dnn.compile(residual, engine="avx2")
