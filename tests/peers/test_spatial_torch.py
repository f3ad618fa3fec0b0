"""Pooling, resampling, concat and ROI align against PyTorch, with gradients from its autograd."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional as T

import primdnn as dnn
from tests.harness import check, md


def check_both_directions(engine, kind, fields, x, function, tolerance=1e-5, **inputs):
    leaf = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    y = function(leaf)
    gradient = np.random.default_rng(1).standard_normal(y.shape, np.float32)
    y.backward(torch.tensor(gradient, dtype=torch.float64))

    forward = kind(prop_kind="forward_training", src=md(x), **fields)
    expected = y.detach().numpy()
    results = check(engine, forward, src=x, expected=expected, tolerance=tolerance, **inputs)
    inputs |= {k: v for k, v in next(iter(results.values())).items() if k == "workspace"}
    backward = kind(prop_kind="backward_data", src=md(x), **fields)
    expected = {"diff_src": leaf.grad.numpy()}
    check(engine, backward, diff_dst=gradient, expected=expected, tolerance=tolerance, **inputs)


@pytest.mark.parametrize("sizes", [(23,), (10, 13), (5, 6, 8)])
@pytest.mark.parametrize(("kernel", "stride", "padding"), [(2, 2, 0), (3, 2, 1), (4, 3, 2)])
@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("algorithm", ["max", "avg_include_padding", "avg_exclude_padding"])
def test_pooling(engine, rng, sizes, kernel, stride, padding, ceil_mode, algorithm):
    x = rng.integers(-4, 4, (2, 11, *sizes)).astype(np.float32)
    fields = {"padding": padding, "ceil_mode": ceil_mode}
    if algorithm == "max":
        fields["dilation"] = 2 if kernel == 3 else 1
    rest = {} if algorithm == "max" else {"count_include_pad": "include" in algorithm}
    pool = getattr(T, f"{algorithm[:3]}_pool{len(sizes)}d")
    ours = fields | {"algorithm": algorithm, "kernel": kernel, "strides": stride}
    check_both_directions(
        engine, dnn.PoolingDesc, ours, x, lambda t: pool(t, kernel, stride, **fields, **rest)
    )


@pytest.mark.parametrize(
    ("sizes", "output_size"),
    [((23,), (61,)), ((10, 13), (20, 26)), ((17, 31), (5, 9)), ((3, 5, 7), (7, 3, 16))],
)
@pytest.mark.parametrize("algorithm", ["nearest", "linear"])
def test_resampling(engine, rng, sizes, output_size, algorithm):
    x = rng.standard_normal((2, 11, *sizes), np.float32)
    mode = (
        ("", "bi", "tri")[len(sizes) - 1] + "linear" if algorithm == "linear" else "nearest-exact"
    )
    fields = {"algorithm": algorithm, "output_size": output_size}
    check_both_directions(
        engine, dnn.ResamplingDesc, fields, x, lambda t: T.interpolate(t, output_size, mode=mode)
    )


@pytest.mark.parametrize(
    ("mode", "align_corners", "algorithm", "coordinates"),
    [
        ("nearest", None, "nearest", "asymmetric"),
        ("nearest-exact", None, "nearest", "half_pixel"),
        ("bilinear", False, "linear", "half_pixel"),
        ("bilinear", True, "linear", "align_corners"),
        ("bicubic", False, "cubic", "half_pixel"),
        ("bicubic", True, "cubic", "align_corners"),
    ],
)
@pytest.mark.parametrize(("size", "scales"), [((25, 4), None), (None, (1.7, 0.6)), (None, 3.0)])
def test_interpolate(engine, rng, mode, align_corners, algorithm, coordinates, size, scales):
    x = rng.standard_normal((2, 3, 11, 13), np.float32)
    fields = {"algorithm": algorithm, "coordinates": coordinates}
    check_both_directions(
        engine,
        dnn.ResamplingDesc,
        fields | {"output_size": size, "scales": scales},
        x,
        lambda t: T.interpolate(t, size, scales, mode, align_corners),
    )


def test_with_scales_nearest_picks_what_pytorch_picks():
    """Even where f32's rounding moves a position across a whole number."""
    for inputs, outputs in itertools.product(range(2, 30, 3), range(1, 99, 3)):
        x = torch.arange(float(inputs)).view(1, 1, -1)
        fields = {"scales": outputs / inputs, "coordinates": "asymmetric"}
        y = dnn.functional.resampling(x, "nearest", outputs, **fields)
        np.testing.assert_array_equal(y, T.interpolate(x, outputs))


def test_shuffle(engine, rng):
    x = rng.standard_normal((2, 12, 3, 5), np.float32)
    check_both_directions(
        engine, dnn.ShuffleDesc, {"groups": 3}, x, lambda t: T.channel_shuffle(t, 3)
    )


def test_roi_align(engine, rng):
    """Inside the map, ROI align is the mean of `grid_sample` over each bin."""
    x, bins, ratio = rng.standard_normal((1, 11, 16, 16), np.float32), 3, 2
    rois = np.float32(np.column_stack([np.zeros(9), rng.uniform(0, 16, (9, 4))]))

    def align(features):
        x1, y1, x2, y2 = torch.tensor(rois[:, 1:], dtype=torch.float64).T / 8 - 1
        zero = torch.zeros_like(x1)
        theta = torch.stack([x2 - x1, zero, x2 + x1, zero, y2 - y1, y2 + y1], 1).view(-1, 2, 3) / 2
        grid = T.affine_grid(theta, (9, 11, bins * ratio, bins * ratio), align_corners=False)
        samples = T.grid_sample(features.expand(9, -1, -1, -1), grid, "bilinear", "border", False)
        return T.avg_pool2d(samples, ratio)

    fields = {"algorithm": "avg", "rois": md(rois), "output_size": bins, "sampling_ratio": ratio}
    check_both_directions(engine, dnn.RoiAlignDesc, fields, x, align, rois=rois)


def test_roi_max_pooling(engine, rng):
    """Inside the map, exact bins are those of adaptive pooling."""
    x = rng.standard_normal((1, 11, 16, 16), np.float32)
    boxes = np.sort(rng.integers(0, 16, (9, 2, 2)), 1).reshape(9, 4)
    rois = np.float32(np.column_stack([np.zeros(9), boxes]))

    def pool(features):
        crops = [features[..., y1 : y2 + 1, x1 : x2 + 1] for x1, y1, x2, y2 in boxes]
        return torch.cat([T.adaptive_max_pool2d(crop, 3) for crop in crops])

    fields = {"algorithm": "max", "rois": md(rois), "output_size": 3}
    check_both_directions(engine, dnn.RoiPoolingDesc, fields, x, pool, rois=rois)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_concat(axis):
    parts = [torch.arange(n * 60.0).view(n, 3, 4, 5).movedim(0, axis) for n in (2, 0, 19)]
    np.testing.assert_array_equal(dnn.functional.concat(parts, axis), torch.cat(parts, axis))


@pytest.mark.parametrize(
    ("sizes", "wanted"), [((23,), 5), ((10, 13), (7, None)), ((5, 6, 8), (8, 3, 3))]
)
def test_adaptive_pooling(engine, rng, sizes, wanted):
    x, pool = rng.random((2, 11, *sizes), np.float32), getattr(T, f"adaptive_avg_pool{len(sizes)}d")
    fields = {"output_size": wanted}
    check_both_directions(engine, dnn.AdaptivePoolingDesc, fields, x, lambda t: pool(t, wanted))
