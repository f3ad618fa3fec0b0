"""ROI operators in float64. Each axis of a box becomes a matrix of samples by positions."""

from math import ceil, copysign, floor

import numpy as np

f32 = np.float32


def _ranges(start, end, bins, size, spatial_scale, bin_edges):
    scaled = [float(v) * float(f32(spatial_scale)) for v in (start, end)]
    if bin_edges == "float":
        scaled = [float(f32(v)) for v in scaled]
    a, b = (int(copysign(floor(abs(v) + 0.5), v)) for v in scaled)
    length = max(b - a + 1, 1)
    for i in range(bins):
        low, high = i * length // bins, -(-(i + 1) * length // bins)
        if bin_edges == "float":
            width = f32(length) / f32(bins)
            low, high = floor(f32(i) * width), ceil(f32(i + 1) * width)
        yield slice(min(max(a + low, 0), size), min(max(a + high, 0), size))


def _bins(x, rois, output_size, spatial_scale=1.0, bin_edges="exact"):
    """The index of each output whose bin is not empty, and that of its bin."""
    for r, (n, x1, y1, x2, y2) in enumerate(rois):
        rows = _ranges(y1, y2, output_size[0], x.shape[2], spatial_scale, bin_edges)
        cols = list(_ranges(x1, x2, output_size[1], x.shape[3], spatial_scale, bin_edges))
        for i, row in enumerate(rows):
            for j, col in enumerate(cols):
                if x[0, 0, row, col].size:
                    yield np.s_[r, :, i, j], np.s_[int(n), :, row, col]


def roi_pool(x, rois, output_size, **fields):
    y = np.zeros((len(rois), x.shape[1], *output_size))
    for output, window in _bins(x, rois, output_size, **fields):
        y[output] = x[window].astype(np.float64).max((1, 2))
    return y


def roi_pool_backward(x, rois, diff_dst, output_size, **fields):
    diff_src, channels = np.zeros(x.shape), np.arange(x.shape[1])
    for output, window in _bins(x, rois, output_size, **fields):
        best = np.unravel_index(x[window].reshape(len(channels), -1).argmax(1), x[window].shape[1:])
        diff_src[window][(channels, *best)] += diff_dst[output]
    return diff_src


def _interpolation(points, size, low, high):
    hats = 1 - np.abs(np.clip(points, 0, size - 1)[..., None] - np.arange(size))
    return np.maximum(hats, 0) * ((points >= low) & (points <= high))[..., None]


def roi_bilinear(x, rois, output_size):
    def weights(start, end, bins, size):
        points = np.linspace(start, end, bins) if bins > 1 else np.array([(start + end) / 2])
        return _interpolation(points * (size - 1), size, 0, size - 1)

    return np.array(
        [
            weights(y1, y2, output_size[0], x.shape[2])
            @ x[int(n)].astype(np.float64)
            @ weights(x1, x2, output_size[1], x.shape[3]).T
            for n, x1, y1, x2, y2 in rois.astype(np.float64)
        ]
    )


def _grids(shape, rois, output_size, spatial_scale=1.0, sampling_ratio=0, aligned=True):
    """For each box that has samples, and each axis, weights as (bin, sample, position)."""

    def weights(start, end, bins, size):
        start, end = (float(v) * spatial_scale - aligned / 2 for v in (start, end))
        width = (end - start if aligned else max(end - start, 1)) / bins
        count = sampling_ratio or max(ceil(width), 0)
        points = np.arange(bins)[:, None] + (np.arange(count) + 0.5) / max(count, 1)
        return _interpolation(start + points * width, size, -1, size)

    for r, (n, x1, y1, x2, y2) in enumerate(rois):
        rows = weights(y1, y2, output_size[0], shape[2])
        cols = weights(x1, x2, output_size[1], shape[3])
        if rows.size and cols.size:
            yield r, int(n), rows, cols


def roi_align(x, rois, algorithm, output_size, **fields):
    y = np.zeros((len(rois), x.shape[1], *output_size))
    for r, n, rows, cols in _grids(x.shape, rois, output_size, **fields):
        samples = np.tensordot(np.tensordot(x[n].astype(np.float64), rows, (1, 2)), cols, (1, 2))
        y[r] = samples.max((2, 4)) if algorithm == "max" else samples.mean((2, 4))
    return y


def roi_align_backward(shape, rois, diff_dst, output_size, **fields):
    diff_src = np.zeros(shape)
    for r, n, rows, cols in _grids(shape, rois, output_size, **fields):
        diff_src[n] += rows.mean(1).T @ diff_dst[r] @ cols.mean(1)
    return diff_src


def random_boxes(rng, count, shape, spatial_scale=1.0):
    """Boxes inside, across and outside the map; some are reversed."""
    start = rng.uniform(-0.3, 1.1, (count, 2))
    corners = np.hstack([start, start + rng.uniform(-0.2, 0.9, (count, 2))])
    corners *= np.tile(shape[:1:-1], 2) / spatial_scale
    return np.column_stack([rng.integers(0, shape[0], count), corners]).astype(np.float32)
