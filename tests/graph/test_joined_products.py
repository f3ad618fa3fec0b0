"""Products of one source with several constant matrices run as one."""

import numpy as np
import pytest

import primdnn as dnn
import primdnn.functional as F

RNG = np.random.default_rng(0)
MATRICES = [RNG.standard_normal((40, n)).astype(np.float32) for n in (32, 16, 5)]
Q, K, V = MATRICES


def between_writes(x):
    first = x @ Q
    x += 1
    return first, x @ K


@pytest.mark.parametrize(
    ("function", "products"),
    [
        (lambda x: [x @ w for w in MATRICES], 1),
        (lambda x: [F.matmul(x, w, w[0]) for w in MATRICES], 1),
        (lambda x: [F.matmul(x, Q, Q[0]), x @ K, x @ V], 2),
        (lambda x: [F.matmul(x, Q, Q[0, :1]), F.matmul(x, K, K[0, :1])], 2),
        (lambda x: [F.eltwise(x @ Q, "relu"), x @ K], 2),
        (lambda x: [x @ Q, F.matmul(x, K.astype(np.float16))], 2),
        (lambda x: [x @ Q, x @ K, (x + 1) @ Q], 3),
        (between_writes, 2),
    ],
)
def test_only_products_of_one_form_are_joined(function, products):
    model = dnn.compile(function)
    for dims in ((1, 1, 40), (2, 9, 40)):
        x = RNG.standard_normal(dims).astype(np.float32)
        for actual, expected in zip(model(x.copy()), function(x.copy()), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert sum(step.name.startswith("matmul") for step in model.profile(x)) == products


@pytest.mark.parametrize("dtype", ["s4", "u4", "s8"])
def test_quantized_weights_are_joined_unless_the_user_keeps_them(dtype):
    def quantized():
        return [dnn.quantize_weights(w, dtype) for w in MATRICES]

    x, kept = RNG.standard_normal((3, 40)).astype(np.float32), quantized()
    # The last matrix does not fill its panel.
    for weights, products in ((quantized, 2), (lambda: kept, 3)):
        model = dnn.compile(lambda x, weights=weights: [F.matmul(x, w) for w in weights()])
        for actual, w in zip(model(x), kept, strict=True):
            np.testing.assert_allclose(actual, x @ w.dequantize(), atol=1e-4)
        assert sum(step.name == "matmul" for step in model.profile(x)) == products
