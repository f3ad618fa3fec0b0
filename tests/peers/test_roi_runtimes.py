"""ROI operators against ONNX Runtime and OpenVINO, on random boxes."""

import numpy as np
import onnxruntime
import openvino
import openvino.opset13 as ops
import pytest
from onnx import helper

from primdnn import functional as F
from tests.oracles.roi import random_boxes

SCALES = [1.0, 0.7, 1 / 16]


def run_onnx(operator, feed, **attributes):
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in feed.items()
    ]
    node = helper.make_node(operator, list(feed), ["y"], **attributes)
    graph = helper.make_graph([node], "roi", inputs, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 16)], ir_version=8)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]


def run_openvino(operator, arrays, *attributes):
    inputs = [ops.parameter(a.shape, a.dtype) for a in arrays]
    model = openvino.Model([operator(*inputs, *attributes)], inputs)
    return openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(arrays)[
        0
    ]


@pytest.fixture
def x(rng):
    return rng.standard_normal((2, 19, 70, 130), np.float32)


@pytest.mark.parametrize("scale", SCALES)
def test_max_pooling_bit_for_bit(rng, x, scale):
    rois = random_boxes(rng, 1000, x.shape, scale)
    rois[::2] = np.round(rois[::2] * 2) / 2
    by_float = F.roi_pool(x, rois, 7, spatial_scale=scale, bin_edges="float")
    theirs = run_onnx(
        "MaxRoiPool", {"x": x, "rois": rois}, pooled_shape=[7, 7], spatial_scale=scale
    )
    np.testing.assert_array_equal(by_float, theirs)
    exact = F.roi_pool(x, rois, 7, spatial_scale=scale)
    np.testing.assert_array_equal(exact, run_openvino(ops.roi_pooling, [x, rois], [7, 7], scale))
    assert not np.array_equal(exact, by_float)


@pytest.mark.parametrize("bins", [(1, 1), (3, 7)])
def test_bilinear_pooling(rng, x, bins):
    rois = random_boxes(rng, 200, (2, 1, 1, 1))
    rois[190, 0] = -1
    theirs = run_openvino(ops.roi_pooling, [x, rois], list(bins), 1.0, "bilinear")
    np.testing.assert_allclose(F.roi_pool(x, rois, bins, algorithm="bilinear"), theirs, atol=2e-4)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("aligned", [False, True])
def test_align(rng, x, scale, ratio, aligned):
    rois = random_boxes(rng, 60, x.shape, scale)
    rois[:, 1:] = np.sort(rois[:, 1:].reshape(-1, 2, 2), 1).reshape(-1, 4)
    fields = {"spatial_scale": scale, "sampling_ratio": ratio}
    feed = {"x": x, "boxes": rois[:, 1:].copy(), "batch": rois[:, 0].astype(np.int64)}
    mode = "half_pixel" if aligned else "output_half_pixel"
    sizes = {"output_height": 5, "output_width": 7}
    theirs = run_onnx("RoiAlign", feed, coordinate_transformation_mode=mode, **sizes, **fields)
    ours = F.roi_align(x, rois, (5, 7), aligned=aligned, **fields)
    np.testing.assert_allclose(ours, theirs, atol=2e-4)

    mode = "half_pixel_for_nn" if aligned else "asymmetric"
    theirs = run_openvino(ops.roi_align, list(feed.values()), 5, 7, ratio, scale, "max", mode)
    ours = F.roi_align(x, rois, (5, 7), algorithm="max", aligned=aligned, **fields)
    np.testing.assert_allclose(np.maximum(ours, 0), theirs, atol=2e-4)
