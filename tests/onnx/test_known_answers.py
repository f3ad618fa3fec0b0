"""Small graphs that other runtimes have got wrong."""

from math import erf

import numpy as np
import pytest

import primdnn as dnn
from tests.onnx.building import Builder, assert_close, f32, in_float64


def row(*values):
    return f32(*values).reshape(1, 1, -1)


@pytest.fixture
def run(engine):
    def flat_results(g, *outputs):
        return [
            y.ravel().tolist() for y in dnn.onnx.load(g.model(*outputs), engine=engine).run(g.feeds)
        ]

    return flat_results


def test_a_value_that_is_read_again_is_not_fused_away(run):
    g = Builder()
    c = g.Conv(g.input(row(-2, -1, 1, 3)), row(2), [1.0])
    r = g.Relu(c)
    assert run(g, r, c) == [[0, 0, 3, 7], [-3, -1, 3, 7]]
    assert run(g, g.Sub(r, c)) == [[3, 1, 0, 0]]


def test_a_pad_counts_in_an_average_and_the_pools_own_does_not(run):
    g = Builder()
    padded = g.Pad(g.input(row(3, 6, 9, 12)), [0, 0, 1, 0, 0, 0])
    assert run(g, g.AveragePool(padded, kernel_shape=[3], pads=[0, 1])) == [[3, 6, 9, 10.5]]


def test_a_batch_norm_also_scales_what_was_added(run):
    g = Builder()
    x = g.input(row(-2, -1, 1, 3))
    v = g.Add(g.Conv(x, row(2)), x)
    y = g.BatchNormalization(v, [-3.0], [5.0], [1.0], [1.0], epsilon=0.0)
    assert run(g, y) == [[26, 17, -1, -19]]


def test_a_clip_keeps_the_relu_before_it(run):
    def clipped(dtype):
        g = Builder()
        return run(
            g, g.Clip(g.Relu(g.input(np.array([-3, -0.5, 1, 4], dtype))), dtype(-1), dtype(2))
        )

    assert clipped(np.float32) == [[0, 0, 1, 2]]
    with pytest.warns(dnn.PerformanceWarning):
        assert clipped(np.float64) == [[0, 0, 1, 2]]


def test_a_transposed_matrix_times_a_vector(run):
    g = Builder()
    product = g.MatMul(g.Transpose(g.input(f32([1, 2], [3, 4]))), [1.0, 10.0])
    assert run(g, g.Add(product, [5.0, 7.0])) == [[36, 49]]


@pytest.mark.parametrize("dims", [None, ["n"]])
def test_a_backward_slice_to_the_lowest_integer(run, dims):
    g = Builder()
    x = g.input(f32(1, 2, 3, 4, 5), dims)
    assert run(g, g.Slice(x, [-1], [-(2**63)], [0], [-3])) == [[5, 2]]


def test_a_layer_norms_chain_that_drops_its_axis_is_not_one(engine):
    g = Builder()
    x = g.input(g.normal(4, 4))
    centred = g.Sub(x, g.ReduceMean(x, [-1], keepdims=0))
    variance = g.ReduceMean(g.Pow(centred, 2.0), [-1], keepdims=0)
    model = g.model(g.Div(centred, g.Sqrt(g.Add(variance, 1e-5))))
    assert_close(dnn.onnx.load(model, engine=engine).run(g.feeds), in_float64(model, g.feeds), 1e-6)


def test_gelus_chain_with_another_constant_is_not_gelu(run):
    g = Builder()
    x = g.input(f32(-1, 2))
    (y,) = run(g, g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, 1.41)), 1.0)), 0.5))
    assert y == pytest.approx([v * (1 + erf(v / 1.41)) / 2 for v in (-1, 2)], rel=1e-5)


def test_a_branch_reads_a_value_before_its_relu(engine):
    g, first, second = Builder(), Builder(prefix="a"), Builder(prefix="b")
    x, condition = g.input(row(-2, -1, 1, 3)), g.input(True)
    same, c = g.Identity(x), g.Conv(x, row(2), [1.0])
    branches = first.graph(first.Identity(same)), second.graph(second.Identity(c))
    outputs = g.Relu(c), g.If(condition, then_branch=branches[0], else_branch=branches[1])
    model = dnn.onnx.load(g.model(*outputs), engine=engine)
    for taken, expected in [(False, [-3, -1, 3, 7]), (True, [-2, -1, 1, 3])] * 2:
        r, y = model(g.feeds[x], np.array(taken))
        assert (r.ravel().tolist(), y.ravel().tolist()) == ([0, 0, 3, 7], expected)


@pytest.mark.parametrize("source", ["input", "constant"])
@pytest.mark.parametrize("repeats", [1, 40])
def test_64_bit_division_is_exact(run, source, repeats):
    g = Builder()
    x, y = (getattr(g, source)(each * repeats) for each in ([-9, 9, -9, 2**60 + 6], [4, -4, -4, 2]))
    quotients, remainders = [-2, -2, 2, 2**59 + 3], [3, -3, -1, 0]
    assert run(g, g.Div(x, y), g.Mod(x, y)) == [quotients * repeats, remainders * repeats]


@pytest.mark.parametrize("source", ["input", "constant"])
def test_quantizing_rounds_before_it_adds_the_zero_point(run, source):
    g = Builder()
    x, zero_point = g.input(f32(1, 3, 5, -1, 999)), getattr(g, source)(np.uint8(1))
    assert run(g, g.QuantizeLinear(x, 2.0, zero_point)) == [[1, 3, 3, 1, 255]]


@pytest.mark.parametrize("axis", [0, 1])
def test_log_softmax_keeps_a_tiny_loss(run, axis):
    g = Builder()
    (y,) = run(g, g.LogSoftmax(g.input(f32([-18, 0], [0, -18])), axis=axis))
    assert y == pytest.approx([-18, -np.exp(-18), -np.exp(-18), -18], rel=1e-5, abs=0)


@pytest.mark.parametrize("name", ["Tan", "Atan", "Asin", "Acos", "Sinh", "Cosh", "Atanh"])
def test_functions_made_of_others_are_accurate_everywhere(run, name):
    sizes = f32(0, 1e-30, 1e-4, *np.linspace(0.01, 0.9999, 40), 1, 1.5, 30, 89.2, np.inf, np.nan)
    g = Builder()
    x = g.input(np.concatenate([sizes, -sizes]))
    with np.errstate(all="ignore"):
        expected = getattr(np, name.replace("A", "arc").lower())(g.feeds[x].astype(float))
    np.testing.assert_allclose(run(g, getattr(g, name)(x))[0], expected, rtol=2e-6)


def test_an_exported_atan2_finds_the_phase_pi_for_a_negative_mean(run):
    g = Builder()
    spectrum = g.STFT(g.input(-np.ones((1, 4, 1), np.float32)), 4, f32(1, 1, 1, 1))
    ((real, imaginary, *_),) = run(g, spectrum)
    assert real == -4 and 0 < imaginary < 1e-12


def test_multinomial_draws_each_class_as_often_as_it_should(run):
    g = Builder()
    (drawn,) = run(g, g.Multinomial(g.input(np.log(f32([1, 3, 6]))), sample_size=4000, seed=1.0))
    assert np.bincount(drawn) / 4000 == pytest.approx([0.1, 0.3, 0.6], abs=0.03)
