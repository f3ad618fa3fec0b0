"""Values on the way to a result neither overflow nor underflow, and long sums stay accurate."""

import dataclasses

import numpy as np
import pytest

import primdnn as dnn
from tests.harness import check, md, run_all
from tests.oracles.norm import norm


def check_each(engine, desc, expected, rtol=2e-6, **inputs):
    """Every element is close, however small it is beside the others."""
    for name, outputs in run_all(engine, desc, **inputs).items():
        (actual,) = outputs.values()
        np.testing.assert_allclose(
            np.float64(actual), np.broadcast_to(expected, actual.shape), rtol, err_msg=name
        )


@pytest.mark.parametrize(
    ("algorithm", "fields", "values", "expected"),
    [
        ("norm_lp_sum", {"p": 64}, [3, -4, 2, 1], 4),
        ("norm_lp_sum", {}, [3e20, 4e20], 5e20),
        ("norm_lp_sum", {}, [3e-30, 4e-30], 5e-30),
        ("norm_lp_sum", {}, [3e-22, 4e-22], 5e-22),
        ("norm_lp_sum", {}, [0, 0], 0),
        ("norm_lp_sum", {"p": 3}, [3e-20, 4e-20, 5e-20], 6e-20),
        ("norm_lp_sum", {"p": 1000}, [3e30, -4e30], 4e30),
        ("norm_lp_sum", {"epsilon": 1e-60}, [0, 0], 1e-30),
        ("norm_lp_max", {"epsilon": 1e-12}, [3e20, 4e20], 5e20),
        ("norm_lp_max", {"epsilon": 1e-12}, [3e-30, 4e-30], 1e-6),
        ("norm_lp_sum", {}, [1, np.inf], np.inf),
        ("mean", {}, [3e38] * 70, 3e38),
        ("sum", {}, [3e38] * 35 + [-3e38] * 34, 3e38),
        ("mul", {}, [2.0**100] * 40 + [2.0**-100] * 40 + [3], 3),
        ("mul", {}, [2.0**-70] * 41 + [2.0**70] * 41 + [-3], -3),
        ("mul", {}, [1e30] * 50 + [0], 0),
    ],
)
def test_reductions(engine, algorithm, fields, values, expected):
    x = np.tile(np.float32(values), (11, 1))
    for layout in ("ab", "ba"):
        desc = dnn.ReductionDesc(algorithm=algorithm, src=md(x, layout), axes=1, **fields)
        check_each(engine, desc, expected, src=x)


def test_sums_of_tensors(engine):
    big, tenth = np.full(37, 3e38, np.float32), np.full(37, 0.1, np.float32)
    for terms, expected in (([big, big, -big], big), ([tenth] * 300, 30)):
        inputs = {f"src{i}": x for i, x in enumerate(terms)}
        check_each(engine, dnn.SumDesc(srcs=[md(big)] * len(terms)), expected, 2e-7, **inputs)


def test_a_power_that_its_factor_brings_back(engine):
    x = np.full(19, 1e30, np.float32)
    for beta, expected in ((2, 1e30), (1.5, 1e15), (1.75, 10**22.5)):
        check_each(
            engine,
            dnn.EltwiseDesc(algorithm="pow", src=md(x), alpha=1e-30, beta=beta),
            expected,
            src=x,
        )


def test_softmax_backward(engine):
    y, diff = np.float32([[0.01, 0.99]]), np.float32([[3e38, -3e38]])
    desc = dnn.SoftmaxDesc(prop_kind="backward_data", src=md(y))
    check_each(engine, desc, [5.94e36, -5.94e36], 1e-4, dst=y, diff_dst=diff)


NORMS = [("layer", {}), ("layer", {"rms": True}), ("batch", {}), ("group", {"groups": 2})]


@pytest.mark.parametrize(("kind", "fields"), NORMS)
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize(("size", "epsilon"), [(3e38, 1e-5), (1e20, 1e-5), (1e-22, 0), (1e-30, 0)])
def test_norms(engine, rng, kind, fields, layout, size, epsilon):
    x = np.float32(rng.uniform(-1, 1, (2, 6, 3, 11)) * size)
    scale, shift = np.float32(rng.uniform(1, 2, (2, 11 if kind == "layer" else 6)))
    fields = {**fields, "epsilon": epsilon}
    expected = norm(kind, x, scale, shift, x, **fields)["dst"]
    desc = getattr(dnn, f"{kind.title()}NormDesc")(
        prop_kind="forward_training", src=md(x, layout), **fields
    )
    check(engine, desc, expected=expected, tolerance=2e-6, src=x, scale=scale, shift=shift)


@pytest.mark.parametrize(("kind", "fields"), NORMS)
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize(("size", "diff_size"), [(1e18, 1e25), (1e18, 1e-10), (1e-17, 1e-30)])
def test_norms_backward(engine, rng, kind, fields, layout, size, diff_size):
    x, diff = (np.float32(rng.uniform(-1, 1, (2, 6, 3, 11)) * s) for s in (size, diff_size))
    scale, fields = (
        np.float32(rng.uniform(1, 2, 11 if kind == "layer" else 6)),
        {**fields, "epsilon": 0},
    )
    exact = norm(kind, x, scale, scale, diff, **fields)
    desc = getattr(dnn, f"{kind.title()}NormDesc")(
        prop_kind="backward", src=md(x, layout), **fields
    )
    known = {
        "src": x,
        "scale": scale,
        "diff_dst": diff,
        "mean": exact["mean"],
        "variance": exact["variance"],
    }
    inputs = {name: known[name] for name in known.keys() & dnn.PrimitiveDesc(engine, desc).args}
    expected = {name: exact[name] for name in ("diff_src", "diff_scale", "diff_shift")}
    check(engine, desc, expected=expected, tolerance=5e-6, **inputs)


def test_roi_align_of_a_whole_map_into_one_bin(engine):
    x, rois = np.full((1, 2, 512, 512), 0.1, np.float32), np.float32([[0, 0, 0, 512, 512]])
    desc = dnn.RoiAlignDesc(algorithm="avg", src=md(x), rois=md(rois), output_size=1)
    check_each(engine, desc, 0.1, 2e-5, src=x, rois=rois)


def test_roi_gradients_of_many_bins_on_one_pixel(engine):
    diff, rois = np.full((4, 2, 256, 256), 0.1, np.float32), np.float32([[0, 0, 0, 1, 1]] * 4)
    fields = {"src": dnn.MemoryDesc((1, 2, 1, 1)), "rois": md(rois), "output_size": 256}
    desc = dnn.RoiAlignDesc(prop_kind="backward_data", algorithm="avg", **fields)
    check_each(engine, desc, 0.1 * 2**18, 2e-5, diff_dst=diff, rois=rois)
    forward = dnn.RoiPoolingDesc(prop_kind="forward_training", algorithm="max", **fields)
    desc, hint = (
        dataclasses.replace(forward, prop_kind="backward_data"),
        dnn.PrimitiveDesc(engine, forward),
    )
    places = np.zeros(diff.shape, np.int32)
    check_each(
        engine, desc, 0.1 * 2**18, 2e-5, hint=hint, diff_dst=diff, rois=rois, workspace=places
    )


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("kernel", [2, 3, 17, 20])
def test_average_pooling(engine, rng, layout, kernel):
    x = np.float32(rng.uniform(2e38, 3e38, (2, 11, 20, 20)))
    expected = np.lib.stride_tricks.sliding_window_view(
        np.float64(x), (kernel, kernel), (2, 3)
    ).mean((4, 5))
    desc = dnn.PoolingDesc(
        algorithm="avg_exclude_padding", src=md(x, layout), kernel=kernel, strides=1
    )
    check_each(engine, desc, expected, src=x)


@pytest.mark.parametrize("cols", [1, 9])
def test_a_scatter_of_many_equal_indices(engine, rng, cols):
    x, updates = np.ones((5, cols), np.float32), np.full((1 << 17, cols), 0.1, np.float32)
    indices = rng.choice([0, 1, -1], len(updates), p=[0.9, 0.099, 0.001])
    expected = 1 + 0.1 * np.bincount(indices % 5)[:, None]
    each = np.broadcast_to(indices[:, None], updates.shape)
    for descriptor, given in ((dnn.ScatterDesc, indices), (dnn.ScatterElementsDesc, each)):
        desc = descriptor(src=md(x), indices=md(given), updates=md(updates), accumulate=True)
        check_each(engine, desc, expected, 2e-5, src=x, indices=given, updates=updates)
