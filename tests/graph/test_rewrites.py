"""Each rewrite, with and without it, and random graphs with all of them and with none."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import primdnn as dnn
from primdnn.graph import passes
from tests.onnx.building import Builder, assert_close, in_float64
from tests.onnx.patterns import CHANNELS, MISSES, PATTERNS, WIDTH

ENGINE = dnn.Engine(threads=2, allow_reference=False)
SWEEPS = passes.sweeps


def note_of(rewrite):
    return rewrite.replace.__name__.replace("_", " ")


def run(model, all_feeds, keeps=lambda rewrite: True):
    """The results for each set of feeds and the explanation, with only some of the rewrites."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "sweeps", lambda e: [tuple(filter(keeps, s)) for s in SWEEPS(e)])
        loaded = dnn.onnx.load(model, engine=ENGINE)
        results = [y for feeds in all_feeds for y in loaded.run(feeds)]
        return results, loaded.explain(**all_feeds[0])


def check_each_rewrite(g, outputs, notes, expected=None, tolerance=1e-4):
    model = g.model(*outputs)
    expected = expected or in_float64(model, g.feeds)
    results, explanation = run(model, [g.feeds])
    assert_close(results, expected, tolerance)
    for note in notes:
        assert f"  {note}: " in explanation
        results, without = run(
            model, [g.feeds], lambda rewrite, note=note: note_of(rewrite) != note
        )
        assert f"  {note}: " not in without
        assert_close(results, expected, tolerance)


def image(g, *, is_dynamic):
    dims = ("batch", CHANNELS, "rows", WIDTH) if is_dynamic else None
    return g.input(g.normal(2, CHANNELS, 5, WIDTH), dims)


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("pattern", PATTERNS, ids=lambda pattern: pattern.__name__)
def test_a_chain_is_rewritten_and_one_that_only_looks_like_it_keeps_its_meaning(
    pattern, is_dynamic
):
    for miss in range(1 + MISSES):
        g = Builder()
        y = pattern(g, image(g, is_dynamic=is_dynamic), miss)
        check_each_rewrite(g, [y], () if miss else PATTERNS[pattern])


@pytest.mark.parametrize("pattern", PATTERNS, ids=lambda pattern: pattern.__name__)
def test_any_value_inside_a_chain_may_be_an_output_too(pattern):
    g = Builder()
    y = pattern(g, image(g, is_dynamic=True), 0)
    for node in g.nodes[:-1]:
        check_each_rewrite(g, [node.output[0], y], ())


def requantized(g, x, scale, zero_point=np.uint8(120)):  # noqa: B008
    return g.DequantizeLinear(g.QuantizeLinear(x, scale, zero_point), scale, zero_point)


def weights(g, *shape, axis, dtype=np.int8):
    codes = g.rng.integers(0, 100, shape).astype(dtype)
    scales = 2.0 ** g.rng.integers(-9, -7, shape[axis])
    return g.DequantizeLinear(
        codes, scales.astype(np.float32), np.full(shape[axis], 50, dtype), axis=axis
    )


def quantized_conv(g, x):
    y = g.Conv(requantized(g, x, 2**-5), weights(g, 4, 4, 3, 3, axis=0), pads=[1] * 4)
    y = g.MaxPool(requantized(g, g.Relu(y), 2**-4), kernel_shape=[2, 2])
    return requantized(g, y, 2**-4)


def quantized_matmul(g, x):
    turned = g.Transpose(requantized(g, x, 2**-5), perm=[0, 1, 3, 2])
    return g.MatMul(turned, weights(g, 5, 3, axis=1, dtype=np.uint8))


def scaled_along_the_sum(g, x):
    return g.MatMul(requantized(g, x, 2**-5), weights(g, WIDTH, WIDTH, axis=0))


def integer_sums(g, x):
    codes, scale, zero_point = g.DynamicQuantizeLinear(x, outputs=3)
    sums = g.MatMulInteger(codes, g.rng.integers(-99, 99, (WIDTH, 3), np.int8), zero_point)
    return g.Mul(g.Cast(sums, to=1), scale)


def quantized_table(g, x):
    table = g.DequantizeLinear(g.rng.integers(-99, 99, (WIDTH, 3), np.int8), 0.5)
    return g.Gather(table, g.ArgMax(x, axis=3))


QUANTIZED = {
    quantized_conv: ["integer product", "codes read in place", "codes written in place"],
    quantized_matmul: ["view of codes", "integer product"],
    scaled_along_the_sum: [],
    integer_sums: ["cast into product"],
    quantized_table: ["gather of codes"],
}


@pytest.mark.parametrize("pattern", QUANTIZED, ids=lambda pattern: pattern.__name__)
def test_quantized_chains(pattern):
    g = Builder()
    y = pattern(g, image(g, is_dynamic=True))
    expected = ReferenceEvaluator(g.model(y)).run(None, g.feeds)
    check_each_rewrite(g, [y], QUANTIZED[pattern], expected)


# These join two values, or see one through views.
MIXERS = [
    lambda g, x, y: g.Add(x, y),
    lambda g, x, y: g.Sub(x, y),
    lambda g, x, y: g.Mul(g.Tanh(x), y),
    lambda g, x, y: g.Min(x, y),
    lambda g, x, y: g.Add(g.Mul(x, float(g.normal())), float(g.normal())),
    lambda g, x, y: g.Div(g.Sub(x, g.normal(CHANNELS, 1, 1)), 1 + g.normal(WIDTH) ** 2),
    lambda g, x, y: g.Add(g.Slice(x, [0], [1], [int(g.rng.integers(4))]), y),
    lambda g, x, y: g.Slice(x, [-1], [-99], [int(g.rng.integers(4))], [-1]),
    lambda g, x, y: g.Expand(g.ReduceMax(x, [int(g.rng.integers(4))]), g.Shape(y)),
    lambda g, x, y: g.Reshape(g.Transpose(x, perm=g.rng.permutation(4).tolist()), g.Shape(y)),
    lambda g, x, y: g.Slice(g.Concat(x, y, axis=1), [1], [8], [1], [2]),
    lambda g, x, y: g.Concat(*g.Split(x, axis=3, num_outputs=2, outputs=2)[::-1], axis=3),
    lambda g, x, y: g.Add(g.Conv(x, g.normal(CHANNELS, 1, 3, 3) / 3, group=4, pads=[1] * 4), y),
    lambda g, x, y: g.Add(y, g.Conv(x, g.normal(CHANNELS, CHANNELS, 1, 1) / 2)),
    lambda g, x, y: g.AveragePool(x, kernel_shape=[1, 2], pads=[0, 1, 0, 0]),
    lambda g, x, y: g.LeakyRelu(x, alpha=0.25),
    lambda g, x, y: g.Identity(x),
]


def random_graph(seed):
    """A model, and feeds in several shapes and layouts."""
    g = Builder(seed=seed)
    rng, is_dynamic = g.rng, bool(seed % 2)
    values = [image(g, is_dynamic=is_dynamic) for _ in range(2)]
    values.append(g.Expand(g.normal(CHANNELS, 1, WIDTH), g.Shape(values[0])))
    values.reverse()
    for _ in range(rng.integers(2, 9)):
        x, y = values[-min(rng.geometric(0.6), len(values))], rng.choice(values)
        if rng.random() < 0.5:
            miss = int(rng.integers(1, MISSES + 1)) * (rng.random() < 0.4)
            values.append(rng.choice(list(PATTERNS))(g, x, miss))
        else:
            values.append(rng.choice(MIXERS)(g, x, str(y)))
    inner = rng.choice([node.output[0] for node in g.nodes], rng.integers(3)).tolist()
    shapes = [(2, 5), (1, 1), (3, 2)] if is_dynamic else [(2, 5)] * 2
    all_feeds = []
    for batch, rows in shapes:
        plain, turned = (
            g.normal(batch, CHANNELS, rows, WIDTH),
            g.normal(WIDTH, rows, CHANNELS, batch),
        )
        arrays = (plain, turned.T[::-1])[:: rng.choice([1, -1])]
        all_feeds.append(dict(zip(g.feeds, arrays, strict=True)))
    return g.model(*dict.fromkeys([values[-1], *inner])), all_feeds


def test_random_graphs_give_the_same_with_every_pass_and_with_none(pytestconfig):
    count = pytestconfig.getoption("cases")
    for seed in np.random.default_rng().integers(1 << 30, size=count).tolist() or range(40):
        print("seed", seed)
        model, all_feeds = random_graph(seed)
        originals = [x.copy() for feeds in all_feeds for x in feeds.values()]
        expected = [y for feeds in all_feeds for y in in_float64(model, feeds)]
        assert_close(run(model, all_feeds, lambda rewrite: False)[0], expected, 5e-4)
        assert_close(run(model, all_feeds)[0], expected, 5e-4)
        assert_close([x for feeds in all_feeds for x in feeds.values()], originals, 0)
