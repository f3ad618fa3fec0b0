"""`QuantizedWeights` as constants of a compiled function."""

import pickle

import numpy as np
import pytest

import primdnn as dnn
import primdnn.functional as F


@pytest.mark.parametrize("quantize_src", [False, True])
@pytest.mark.parametrize(("dtype", "group"), [("s4", 32), ("u4", 20), ("s8", None)])
def test_a_tied_embedding_is_one_copy_that_every_trace_shares(dtype, group, quantize_src, rng):
    table = dnn.quantize_weights(rng.standard_normal((70, 50)), dtype, group=group)

    def forward(tokens):
        x = F.gather(table, tokens, axis=1).T[: len(tokens)]
        y = F.eltwise(F.matmul(x, table, quantize_src=quantize_src), "relu")
        return y, F.matmul(x[0], table, y[0], quantize_src=quantize_src)

    model = dnn.compile(forward)
    for count in (1, 3, 40):
        tokens = rng.integers(0, 50, count)
        for actual, expected in zip(model(tokens), forward(tokens), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert f"Memory: {table.nbytes:,} bytes of weights" in model.explain(tokens)
    assert [step.name for step in model.profile(tokens)][:2] == ["gather_weights", "matmul+relu"]
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model))(tokens)[0], model(tokens)[0])
