import numpy as np
import pytest

import primdnn as dnn
from tests.harness import check, md, run_all
from tests.oracles.rounding import random_values
from tests.oracles.shuffle import shuffle


def test_example():
    assert dnn.functional.shuffle(np.arange(6, dtype=np.int32), 2, 0).tolist() == [0, 3, 1, 4, 2, 5]


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw8c"])
@pytest.mark.parametrize(
    ("channels", "groups", "axis"),
    [(96, 3, 1), (116, 2, 1), (64, 8, 1), (6, 2, 1), (7, 7, 1), (40, 4, 1), (0, 2, 1), (3, 2, -1)],
)
def test_both_directions(engine, rng, layout, channels, groups, axis):
    x = random_values(rng, (2, channels, 3, 6), "f32")
    fields = {"src": md(x, layout), "groups": groups, "axis": axis}
    check(engine, dnn.ShuffleDesc(**fields), src=x, expected=shuffle(x, groups, axis))
    desc = dnn.ShuffleDesc(prop_kind="backward_data", **fields)
    check(engine, desc, diff_dst=x, expected={"diff_src": shuffle(x, groups, axis, backward=True)})


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.int32, np.int64])
def test_types_are_exact(engine, rng, dtype):
    x = rng.integers(0, 1 << 62, (5, 72)) if dtype is not np.float16 else rng.normal(size=(5, 72))
    x = x.astype(dtype)
    for outputs in run_all(engine, dnn.ShuffleDesc(src=md(x), groups=4), src=x).values():
        np.testing.assert_array_equal(outputs["dst"], shuffle(x, 4))


@pytest.mark.parametrize(
    ("groups", "axis", "words"), [(4, 1, "groups is 4"), (0, 1, "groups is 0"), (2, 2, "axis is 2")]
)
def test_refusals(groups, axis, words):
    with pytest.raises(dnn.InvalidArgumentsError, match=words):
        dnn.functional.shuffle(np.ones((2, 6), np.float32), groups, axis)
