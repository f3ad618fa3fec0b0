"""What a loaded model promises about its feeds, results, faults and fallbacks."""

import os
import pickle
import subprocess
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest

import primdnn as dnn
from tests.onnx.building import Builder, assert_close, declared, f32


def layer():
    """A model of rows of 3, and the same in NumPy."""
    g = Builder()
    w = g.normal(3, 4)
    model = g.model(g.Relu(g.MatMul(g.input(g.normal(2, 3), ["rows", 3]), w)))
    return dnn.onnx.load(model), lambda x: np.maximum(x.astype(float) @ w, 0)


@pytest.mark.filterwarnings("ignore::primdnn.PerformanceWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_result_is_the_callers_own(dtype):
    g = Builder()
    x, c = g.input(np.array([[1, 2], [3, 4]], dtype)), g.constant(np.array([5, 6], dtype))
    y = g.Neg(x)
    outputs = [x, g.Identity(x), g.Dropout(x), g.Identity(c), c, y, y, g.Identity(y), g.Neg(x)]
    outputs += [g.Transpose(y), g.Reshape(y, [4]), g.Expand(c, [2, 2]), g.Shape(x)]
    model = dnn.onnx.load(g.model(*outputs))
    first, second = model.run(g.feeds), model.run(g.feeds)
    assert not any(
        np.shares_memory(*pair) for pair in combinations([g.feeds[x], *first, *second], 2)
    )
    for result in first:
        assert result.flags.c_contiguous
        result[...] = 0
    assert_close(model.run(g.feeds), second, 0)
    assert g.feeds[x].tolist() == [[1, 2], [3, 4]]


def test_a_constant_that_two_layers_share_is_not_changed():
    g = Builder()
    x, w = g.input(f32([1, 2])), g.constant(f32([1, 0], [0, 1]))
    outputs = g.Mul(g.MatMul(x, w), [2.0, 3.0]), g.MatMul(g.Neg(x), w), g.Identity(w)
    results = dnn.onnx.load(g.model(*outputs)).run(g.feeds)
    assert [y.tolist() for y in results] == [[[2, 6]], [[-1, -2]], [[1, 0], [0, 1]]]


def test_an_initializer_that_is_an_input_can_be_overridden():
    g = Builder()
    x, w = g.input(f32([1, 2])), g.constant(f32([1], [1]))
    g.inputs.append(declared(w, dims=[2, 1]))
    model = dnn.onnx.load(g.model(g.MatMul(x, g.Mul(w, 2.0))))
    for feeds, expected in [({}, 6), ({w: f32([10], [0])}, 20), ({w: f32([0], [10])}, 40), ({}, 6)]:
        assert model(f32([1, 2]), **feeds).item() == expected


def test_stale_shapes_are_ignored():
    g = Builder()
    y = g.Relu(g.input(f32(1, 2, 3), ["n"]))
    model = g.model(declared(g.Concat(y, y, axis=0), dims=[9, 9]))
    model.graph.value_info.append(declared(y, np.int64, [7]))
    assert dnn.onnx.load(model)(f32(-1, 2)).tolist() == [0, 2, 0, 2]


def test_axes_with_one_name_may_differ():
    g = Builder()
    model = dnn.onnx.load(g.model(g.Concat(*[g.input(f32(1), ["n"]) for _ in "ab"], axis=0)))
    for a, b in [(2, 2), (1, 3), (0, 1)]:
        assert model(np.zeros(a, "f"), np.ones(b, "f")).tolist() == [0] * a + [1] * b


def test_empty_strided_unaligned_and_listed_feeds(rng):
    model, expected = layer()
    x = rng.standard_normal((6, 6), np.float32)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(12, 3)
    for feed in (x[:0, :3], x[::-2, ::2], x[:3].T, np.broadcast_to(x[0, 0], (5, 3)), unaligned):
        assert_close([model(feed)], [expected(feed)])
    assert_close([model([[1, 2, 3]])], [expected(f32([1, 2, 3]))])


@pytest.mark.parametrize(("trips", "condition"), [(0, True), (5, False), (3, True)])
def test_a_loop_may_make_no_trip(trips, condition):
    g, body = Builder(), Builder(prefix="body")
    _, going, total = body.input(0), body.input(True), body.input(f32(0, 0))
    x = g.input(f32(1, 2))
    graph = body.graph(
        body.Identity(going), body.Add(total, x), declared(body.Neg(total), dims=[2])
    )
    outputs = g.Loop(g.input(trips), g.input(condition), x, body=graph, outputs=2)
    last, each = dnn.onnx.load(g.model(*outputs)).run(g.feeds)
    made = trips * condition
    assert last.tolist() == [made + 1, 2 * made + 2] and not np.shares_memory(last, g.feeds[x])
    assert (each.shape, each.dtype) == ((made, 2), np.float32)
    assert each[:, 0].tolist() == [-1, -2, -3][:made]


@pytest.mark.parametrize(
    ("inputs", "named", "message"),
    [
        ([np.zeros((2, 3))], {}, r"'v_in0' must be float32 .*'rows', 3.* it is float64"),
        ([f32([1, 2])], {}, r"'v_in0' must be .* it is float32 with shape \(1, 2\)"),
        ([f32(1, 2, 3)], {}, r"'v_in0' must be .* with shape \(3,\)"),
        ([None], {}, "'v_in0' must be float32 .* it is None"),
        ([[[1, 2, 3], [4]]], {}, "'v_in0' must be float32"),
        (["text"], {}, "'v_in0' must be float32"),
        ([], {}, "'v_in0' is missing"),
        ([], {"x": f32([1, 2, 3])}, "'x' is unexpected: the model's inputs are 'v_in0'"),
        ([f32([1, 2, 3])] * 2, {}, "2 by position"),
    ],
)
def test_a_wrong_feed_is_named(inputs, named, message):
    model, expected = layer()
    with pytest.raises(dnn.InvalidArgumentsError, match=message):
        model(*inputs, **named)
    assert_close([model(f32([1, 2, 3]))], [expected(f32([1, 2, 3]))])


def test_a_fault_in_a_run_names_its_node_and_leaves_the_model_usable():
    g = Builder()
    rows = g.Gather(f32(10, 20, 30), g.input([0, 1], ["n"]))
    total = g.Add(rows, g.input(f32(1, 2), ["m"]))
    model = dnn.onnx.load(g.model(g.Reshape(total, g.input([2, 1]))))
    for feeds, node in [
        (([0, 3], [1, 2], [2, 1]), "v0"),
        (([0, 1], [1, 2, 3], [2, 1]), "v1"),
        (([0, 1], [1, 2], [3, 1]), "v2"),
        (([0, 1], [1, 2], [-1, -1]), "v2"),
    ] * 2:
        with pytest.raises(dnn.InvalidArgumentsError, match=node):
            model(*feeds)
        assert model([2, 0], [1, 2], [1, 2]).tolist() == [[31, 12]]


def test_a_branch_is_planned_only_when_it_is_taken():
    g, good, bad = Builder(), Builder(prefix="good"), Builder(prefix="bad")
    x = g.input(f32(1, 2))
    branches = {
        "then_branch": good.graph(good.Neg(x)),
        "else_branch": bad.graph(bad.Reshape(x, [7])),
    }
    model = dnn.onnx.load(g.model(g.If(g.input(True), **branches)))
    with pytest.raises(dnn.InvalidArgumentsError, match="bad0"):
        model([1, 2], False)
    assert model([1, 2], True).tolist() == [-1, -2]


def test_a_huge_constant_is_not_folded():
    g = Builder()
    huge = g.Add(g.ConstantOfShape([1 << 20, 1 << 20]), 1.0)
    model = g.model(g.Add(g.input(f32(1)), huge), g.Range(0, 1 << 40, 1))
    tracemalloc.start()
    dnn.onnx.load(model)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1 << 26


def test_a_random_operator_is_neither_folded_nor_shared():
    g = Builder()
    model = dnn.onnx.load(g.model(*[g.Neg(g.RandomNormal(shape=[8])) for _ in "ab"]))
    assert len({y.tobytes() for _ in range(2) for y in model()}) == 4


def with_fallbacks():
    g = Builder()
    x = g.Relu(g.input(f32([[2, 0], [0, 3]]), ["n", 2, 2]))
    y = g.Cast(g.Neg(g.Cast(g.Det(x), to=11)), to=1)
    return g.model(g.Add(g.Asinh(g.Sinh(y)), 1.0))


def test_a_model_warns_once_about_the_reference():
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = dnn.onnx.load(with_fallbacks())
        for count in (1, 2):
            assert model(f32(*[[[2, 0], [-1, 3]]] * count)) == pytest.approx([-5] * count)
    assert [each.category for each in caught] == [dnn.PerformanceWarning]
    assert "Det" in str(caught[0].message) and "Asinh" in str(caught[0].message)
    assert caught[0].filename == __file__
    assert "Det v1: it has no native form" in model.explain(f32([[2, 0], [0, 3]]))


def test_the_reference_can_be_forbidden():
    strict, g = dnn.Engine(allow_reference=False), Builder()
    with pytest.raises(dnn.UnimplementedError, match=r"allow_reference=False.*Det"):
        dnn.onnx.load(with_fallbacks(), engine=strict)
    with pytest.raises(dnn.UnimplementedError, match=r"Neg.*float64"):
        dnn.onnx.load(g.model(g.Neg(g.input(np.zeros(2)))), engine=strict)


def test_unknown_operators_are_all_listed_at_load():
    g, branch = Builder(), Builder(prefix="branch")
    x = g.Mystery(g.input(f32(1)), domain="org.example")
    graph = branch.graph(branch.ZipMap(branch.Riddle(x), domain="ai.onnx.ml"))
    g.Scaler(x, domain="ai.onnx.ml")
    with pytest.raises(dnn.UnimplementedError) as caught:
        dnn.onnx.load(g.model(g.If(g.input(True), then_branch=graph, else_branch=graph)))
    assert "Mystery (domain org.example, opset 1)" in str(caught.value)
    assert "ZipMap" in str(caught.value) and "Scaler" not in str(caught.value)
    assert "Riddle (domain ai.onnx, opset 21)" in str(caught.value)


@pytest.mark.filterwarnings("ignore::primdnn.PerformanceWarning")
def test_an_attribute_is_never_ignored():
    for options in ({"clip": 0.1}, {"activations": ["Relu", "Tanh"]}):
        g = Builder()
        y = g.GRU(g.input(g.normal(2, 1, 3)), *g.normal(2, 1, 9, 3), hidden_size=3, **options)
        with pytest.raises(dnn.UnimplementedError, match="ignores activations, clip"):
            dnn.onnx.load(g.model(y)).run(g.feeds)
    g = Builder()
    with pytest.raises(dnn.Error, match="slope"):
        dnn.onnx.load(g.model(g.Relu(g.input(f32(1)), slope=2.0))).run(g.feeds)


def test_many_threads_call_one_model_with_new_shapes(rng):
    model, expected = layer()
    feeds = [rng.standard_normal((rows % 23, 3), np.float32) for rows in range(200)]
    with ThreadPoolExecutor(8) as pool:
        assert_close(list(pool.map(model, feeds)), [expected(x) for x in feeds])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_plans_while_its_parent_was_planning():
    model, expected = layer()
    x = f32([1, 2, 3])
    with ThreadPoolExecutor(1) as pool:
        pool.submit(model._resources.lock.acquire).result()
        if not (child := os.fork()):
            is_right = False
            try:
                is_right = np.allclose(model(x), expected(x))
            finally:
                os._exit(int(not is_right))
    assert os.waitpid(child, 0)[1] == 0


def test_a_pickled_model_runs_in_a_new_process():
    model, expected = layer()
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer)([[1, 2, 3]]).sum())"
    printed = subprocess.check_output([sys.executable, "-c", program], input=pickle.dumps(model))
    assert float(printed) == pytest.approx(expected(f32([1, 2, 3])).sum())
