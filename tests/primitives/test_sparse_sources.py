"""Products skip the zeros of a source that has many, and nothing but the time shows it."""

import numpy as np
import pytest

import primdnn as dnn
from tests.harness import check, md, run_all
from tests.oracles import product as oracle


def sparse(rng, shape, density=0.2):
    return rng.standard_normal(shape, np.float32) * (rng.random(shape) < density)


def product(engine, x, w):
    desc = dnn.MatmulDesc(src=md(x), weights=md(w, "any"))
    (outputs,) = run_all(engine, desc, impl="gemm", src=x, weights=w).values()
    return outputs["dst"]


@pytest.mark.parametrize(
    ("channels", "outputs", "kernel"), [(32, 64, 1), (112, 150, 1), (1104, 64, 1), (80, 128, 3)]
)
def test_a_convolution_with_its_epilogue(engine, rng, channels, outputs, kernel):
    x, w = sparse(rng, (1, channels, 9, 8)), sparse(rng, (outputs, channels, kernel, kernel), 1)
    b, old = sparse(rng, outputs, 1), sparse(rng, (1, outputs, 9, 8), 1)
    tensors = {"src": md(x, "any"), "weights": md(w, "any"), "bias": md(b)}
    desc = dnn.ConvolutionDesc(**tensors, padding=kernel // 2)
    attr = dnn.Attr(post_ops=[dnn.PostOp.sum(), dnn.PostOp.eltwise("relu")])
    sums = oracle.convolution(x, w, padding=kernel // 2)
    expected = np.maximum(sums + oracle.by_channel(b, sums) + old, 0)
    inputs = {"src": x, "weights": w, "bias": b, "dst": old}
    check(engine, desc, attr, expected=expected, tolerance=3e-6, impl="direct", **inputs)


@pytest.mark.parametrize("scale", [1, 1e-30])
@pytest.mark.parametrize("depth", [96, 1056])
def test_a_row_has_the_same_bits_among_dense_rows(engine, rng, depth, scale):
    x, w = sparse(rng, (60, depth)) * scale, sparse(rng, (depth, 144), 1) * scale
    among_dense = sparse(rng, x.shape, 1)
    among_dense[1] = x[1]
    assert product(engine, x, w)[1].tobytes() == product(engine, among_dense, w)[1].tobytes()


def test_zero_times_an_infinity_is_still_nan(engine, rng):
    x, w = sparse(rng, (50, 160)), sparse(rng, (160, 128), 1)
    w[3, 5], w[159, 127], x[7, 70] = np.inf, np.nan, np.nan
    with np.errstate(invalid="ignore"):
        expected = (np.float64(x)[:, :, None] * w).sum(1)
    np.testing.assert_allclose(product(engine, x, w), expected, atol=1e-4)
