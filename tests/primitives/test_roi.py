import numpy as np
import pytest

import primdnn as dnn
from tests.harness import accepting, check, md, run_all
from tests.oracles import roi as oracle
from tests.oracles.rounding import random_values, stored

X = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
ROW = np.arange(64, dtype=np.float32).reshape(1, 1, 1, 64)
MAX, FLOAT = {"algorithm": "max"}, {"algorithm": "max", "bin_edges": "float"}
BILINEAR = {"algorithm": "bilinear"}
AVG, SAMPLE_MAX = {"algorithm": "avg", "aligned": True}, {"algorithm": "max", "aligned": True}
METHODS = [MAX, FLOAT, BILINEAR, AVG, SAMPLE_MAX]
# Channels, bins, and the layouts of src and dst.
SHAPES = [
    (1, (1, 1), "nchw", "nchw"),
    (3, (2, 3), "nchw", "nchw"),
    (9, (9, 8), "nChw8c", "nchw"),
    (37, (3, 1), "nhwc", "any"),
    (235, (3, 3), "nchw", "any"),
]


def describe(x, rois, layout=None, **fields):
    kind = dnn.RoiAlignDesc if "aligned" in fields else dnn.RoiPoolingDesc
    return kind(src=md(x, layout), rois=md(rois), **fields)


def check_roi(engine, x, rois, expected, layouts=(None, "any"), tolerance=0, **fields):
    dst = dnn.MemoryDesc(np.shape(expected), x.dtype, layouts[1])
    desc = describe(x, rois, layouts[0], dst=dst, **fields)
    return check(engine, desc, src=x, rois=rois, expected=expected, tolerance=tolerance)


@pytest.mark.parametrize(("channels", "bins", "src", "dst"), SHAPES)
@pytest.mark.parametrize("bin_edges", ["exact", "float"])
def test_max_pooling_and_its_gradient(engine, rng, channels, bins, src, dst, bin_edges):
    x = rng.integers(-9, 0, (2, channels, 11, 14)).astype(np.float32)
    rois = np.round(oracle.random_boxes(rng, 12, x.shape, 0.25))
    fields = {"output_size": bins, "spatial_scale": 0.25, "bin_edges": bin_edges}
    y = oracle.roi_pool(x, rois, **fields)
    check_roi(engine, x, rois, y, (src, dst), **MAX, **fields)
    results = check_roi(engine, x, rois, y, prop_kind="forward_training", **MAX, **fields)
    fast, *others = (outputs["workspace"] for outputs in results.values())
    np.testing.assert_array_equal(others, [fast] * len(others))
    gradient = random_values(rng, y.shape, "f32")
    expected = {"diff_src": oracle.roi_pool_backward(x, rois, gradient, **fields)}
    desc = describe(x, rois, src, prop_kind="backward_data", **MAX, **fields)
    check(engine, desc, rois=rois, workspace=fast, diff_dst=gradient, expected=expected)


@pytest.mark.parametrize(("channels", "bins", "src", "dst"), SHAPES)
def test_bilinear_pooling(engine, rng, channels, bins, src, dst):
    x = random_values(rng, (2, channels, 11, 14), "f32")
    rois = oracle.random_boxes(rng, 20, (2, 1, 1, 1))
    y = oracle.roi_bilinear(x, rois, bins)
    check_roi(engine, x, rois, y, (src, dst), 1e-5, output_size=bins, spatial_scale=9, **BILINEAR)


@pytest.mark.parametrize(("channels", "bins", "src", "dst"), SHAPES)
@pytest.mark.parametrize(("ratio", "aligned"), [(0, True), (0, False), (1, False), (3, True)])
def test_align_and_its_gradient(engine, rng, channels, bins, src, dst, ratio, aligned):
    x = random_values(rng, (2, channels, 11, 14), "f32") - 60
    rois = oracle.random_boxes(rng, 8, x.shape, 0.25)
    rois[0, 1:] = -90, -70, 150, 99
    fields = {"output_size": bins, "spatial_scale": 0.25, "sampling_ratio": ratio}
    fields["aligned"] = aligned
    for algorithm in ("avg", "max"):
        y = oracle.roi_align(x, rois, algorithm, **fields)
        check_roi(engine, x, rois, y, (src, dst), 1e-5, algorithm=algorithm, **fields)
    gradient = random_values(rng, y.shape, "f32")
    expected = {"diff_src": oracle.roi_align_backward(x.shape, rois, gradient, **fields)}
    desc = describe(x, rois, src, algorithm="avg", prop_kind="backward", **fields)
    check(engine, desc, rois=rois, diff_dst=gradient, expected=expected, tolerance=1e-5)


@pytest.mark.parametrize("dtype", ["f32", "bf16", "f16", "s8", "u8"])
def test_types_nan_and_strided_boxes(engine, rng, dtype):
    x = stored(rng.choice([np.nan, -np.inf, -np.inf, 3, 100], (1, 19, 6, 6)), dtype)
    rois = np.asfortranarray(oracle.random_boxes(rng, 9, x.shape))[::-1]
    check_roi(engine, x, rois, oracle.roi_pool(x, rois, (4, 4)), output_size=4, **MAX)


@pytest.mark.parametrize(
    ("x", "box", "fields", "expected"),
    [
        (X, (0, 0, 2, 2), MAX, [[5, 6], [9, 10]]),
        (X, (0.5, 0.5, 2.5, 2.5), FLOAT, [[10, 11], [14, 15]]),
        (X, (2, 2, 7, 7), MAX, [[15, 0], [0, 0]]),
        (X, (3, 2, 1, 0), MAX, [[11, 11], [11, 11]]),
        (ROW, (0, 0, 56, 0), MAX, [[8, 16, 24, 32, 40, 48, 56]]),
        (ROW, (0, 0, 56, 0), FLOAT, [[8, 16, 24, 32, 40, 48, 57]]),
        (ROW, (0, 0, 5, 0), MAX | {"spatial_scale": 0.7}, [[3]]),
        (ROW, (0, 0, 5, 0), FLOAT | {"spatial_scale": 0.7}, [[4]]),
        (X, (0.25, 0.25, 0.75, 0.75), BILINEAR, [[3.75, 5.25], [9.75, 11.25]]),
        (X, (0.5, 0.5, 1.5, 1), BILINEAR, [[7.5, 0], [13.5, 0]]),
        (X, (1, 1, 0, 0), BILINEAR, [[15, 12], [3, 0]]),
        (X, (0, 0, 1, 1), BILINEAR, [[7.5]]),
        (X, (1, 1, 3, 3), AVG, [[7.5]]),
        (X, (1, 1, 3, 3), AVG | {"aligned": False}, [[10]]),
        (X, (1, 1, 3, 3), SAMPLE_MAX | {"aligned": False}, [[12.5]]),
        (X, (1, 1, 1, 1), AVG, [[0]]),
        (X, (1, 2, 3, 1), AVG | {"sampling_ratio": 1}, [[6, 7], [4, 5]]),
        (
            X,
            (1, 2, 3, 1),
            AVG | {"sampling_ratio": 1, "aligned": False},
            [[10.5, 11.5], [12.5, 13.5]],
        ),
        (X, (0, 0, 1e6, 1e6), AVG, [[2.25e-10]]),
    ],
)
def test_known_answers(engine, x, box, fields, expected):
    rois, bins = np.float32([[0, *box]]), np.shape(expected)
    check_roi(engine, x, rois, [[expected]], tolerance=1e-6, output_size=bins, **fields)


@pytest.mark.parametrize("fields", METHODS)
def test_huge_boxes_stay_within_the_values_of_the_map(engine, rng, fields):
    rois = np.float32(rng.choice([-3e38, -1e20, -1e9, -2, 1, 1e9, 1e20, 3e38], (300, 5)))
    rois[:, 0] = 0
    desc = describe(X, rois, output_size=(2, 7), **fields)
    for outputs in run_all(engine, desc, src=X, rois=rois).values():
        assert 0 <= outputs["dst"].min() < outputs["dst"].max() <= 15


@pytest.mark.parametrize("fields", METHODS)
def test_empty_maps_and_lists(engine, fields):
    rois = np.float32([[0, 0, 0, 1, 1]])
    check_roi(engine, X[:, :, :0], rois, np.zeros((1, 1, 2, 2)), output_size=2, **fields)
    check_roi(engine, X, rois[:0], np.zeros((0, 1, 2, 2)), output_size=2, **fields)


@pytest.mark.parametrize("fields", [MAX, BILINEAR])
def test_minus_one_ends_the_list(engine, fields):
    rois = np.float32([[0, 1, 1, 1, 1], [-1, 1, 1, 1, 1], [0, 1, 1, 1, 1], [9, np.nan, 0, 0, 0]])
    expected = np.reshape([5 if fields is MAX else 15, 0, 0, 0], (4, 1, 1, 1))
    check_roi(engine, X, rois, expected, output_size=1, **fields)


@pytest.mark.parametrize(
    ("fields", "box", "words"),
    [
        (FLOAT, (-1, 0, 0, 1, 1), "batch index -1"),
        (AVG, (-1, 0, 0, 1, 1), "batch index -1"),
        (MAX, (1, 0, 0, 1, 1), "batch index 1"),
        (MAX, (-2, 0, 0, 1, 1), "batch index -2"),
        (SAMPLE_MAX, (np.nan, 0, 0, 1, 1), "batch index nan"),
        (BILINEAR, (0, 0, np.inf, 1, 1), "the coordinate inf"),
        (AVG, (0, 0, 0, 1, 3e38), "the coordinate 3e"),
    ],
)
def test_a_bad_box_is_named_and_nothing_is_written(engine, fields, box, words):
    rois, y = np.float32([[0, 0, 0, 1, 1], box]), np.full((2, 1, 2, 2), 77, np.float32)
    desc = describe(X, rois, dst=md(y), output_size=2, spatial_scale=2, **fields)
    for pd in accepting(dnn.PrimitiveDesc(engine, desc)):
        with pytest.raises(dnn.InvalidArgumentsError, match=f"box 1 has {words}"):
            dnn.Primitive(pd).execute(dnn.Stream(engine), src=X, rois=rois, dst=y)
        assert (y == 77).all()


def test_a_damaged_workspace_drops_its_gradients(engine):
    rois = np.float32([[0, 0, 0, 3, 3]])
    desc = describe(X, rois, output_size=2, prop_kind="backward_data", **MAX)
    given = {"workspace": [16, -7, 2**31 - 1, 5], "diff_dst": [1] * 4}
    check(engine, desc, rois=rois, expected={"diff_src": X == 5}, **given)


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        (MAX | {"dst": dnn.MemoryDesc((1, 1, 2, 2), "bf16")}, "unimplemented", "like src"),
        (BILINEAR | {"prop_kind": "backward_data"}, "unimplemented", "no backward pass"),
        (SAMPLE_MAX | {"prop_kind": "backward"}, "unimplemented", "no backward pass"),
        (MAX | {"prop_kind": "backward_weights"}, "unimplemented", "no weights"),
        (MAX | {"spatial_scale": 0}, "invalid_arguments", "spatial_scale is 0"),
        (AVG | {"sampling_ratio": -1}, "invalid_arguments", "sampling_ratio is -1"),
        (MAX | {"output_size": 0}, "invalid_arguments", "output_size is 0"),
        (MAX | {"rois": np.zeros((1, 4), "f4")}, "invalid_arguments", "rois has dims (1, 4)"),
    ],
)
def test_refusals(engine, fields, status, words):
    fields = {"rois": np.zeros((1, 5), np.float32), "output_size": 2} | fields
    pd = dnn.PrimitiveDesc(engine, describe(X, **fields))
    assert pd.init() == status
    assert words in pd.explain()
