import numpy as np
import pytest

import primdnn as dnn
from tests.harness import assert_close, check, md
from tests.oracles.pooling import adaptive_pool, adaptive_pool_backward

SHAPES = [
    ((2, 5, 10, 37), (7, 3)),
    ((1, 35, 6, 8), (3, 4)),
    ((1, 3, 5), (13,)),
    ((1, 9, 7, 7), (1, 1)),
    ((2, 2, 5, 3, 9), (2, 5, 4)),
    ((1, 2, 41, 50), (2, 1)),
    ((1, 1, 300, 70), (299, 2)),
]


@pytest.mark.parametrize(("shape", "sizes"), SHAPES, ids=str)
def test_forward_and_backward(engine, rng, shape, sizes):
    x, gradient = (rng.standard_normal(s, np.float32) for s in (shape, shape[:2] + sizes))
    desc = dnn.AdaptivePoolingDesc(src=md(x), output_size=sizes)
    check(engine, desc, src=x, expected=adaptive_pool(x, sizes), tolerance=3e-6)
    desc = dnn.AdaptivePoolingDesc(
        prop_kind="backward_data", src=md(x), dst=md(gradient), output_size=sizes
    )
    expected = {"diff_src": adaptive_pool_backward(gradient, shape[2:])}
    check(engine, desc, diff_dst=gradient, expected=expected, tolerance=3e-6)


@pytest.mark.parametrize(("shape", "sizes"), SHAPES, ids=str)
@pytest.mark.parametrize("dtype", ["u8", "s8", "s32", "bf16"])
def test_other_types_round_once(engine, rng, shape, sizes, dtype):
    x = rng.integers(0, 128, shape).astype(dnn.DataType(dtype).numpy)
    desc = dnn.AdaptivePoolingDesc(src=md(x), output_size=sizes)
    expected = adaptive_pool(x, sizes)
    check(engine, desc, src=x, expected=expected, tolerance=0.5001 / expected.max())


def test_the_function_takes_an_int_or_none_for_an_axis(rng):
    x = rng.standard_normal((2, 3, 7, 5), np.float32)
    for given, sizes in ((3, (3, 3)), ((None, 2), (7, 2))):
        assert_close(dnn.functional.adaptive_avg_pool(x, given), adaptive_pool(x, sizes), 1e-6)
    assert dnn.functional.adaptive_avg_pool(x, (0, 2)).shape == (2, 3, 0, 2)
    for bad in (-1, (2,), (2, 2, None), 1.5):
        with pytest.raises(dnn.InvalidArgumentsError, match="output_size"):
            dnn.functional.adaptive_avg_pool(x, bad)
    with pytest.raises(dnn.InvalidArgumentsError, match="each spatial size must be 1 to"):
        dnn.functional.adaptive_avg_pool(x[:, :, :0], 2)
