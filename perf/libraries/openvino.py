"""OpenVINO's CPU plugin, in f32 and tuned for latency."""

from typing import Any

import numpy as np
import openvino
import openvino.opset13 as ops
from numpy.typing import NDArray

from primdnn.cli.problem import Problem

from .. import models
from ..inputs import inputs
from ..runtimes import load_model, openvino_config
from . import Loaded, Settings


def _roi_model(problem: Problem, feed: dict[str, NDArray[Any]]) -> Any:
    """A model of the one operator. ROI align takes its boxes in two parts, so `feed` changes."""
    size, scale = problem.options["output_size"], problem.options["spatial_scale"]
    if problem.kind == "roi_align":
        feed.update(rois=feed["rois"][:, 1:].copy(), batch=feed["rois"][:, 0].astype(np.int32))
    sources = [ops.parameter(a.shape, a.dtype, name=name) for name, a in feed.items()]
    if problem.kind == "roi_align":
        node = ops.roi_align(*sources, size, size, 0, scale, "avg", "half_pixel_for_nn")
    else:
        node = ops.roi_pooling(*sources, [size, size], scale, "max")
    return openvino.Model([node], sources)


class Library:
    """Runs each problem with one `infer`, which copies neither inputs nor outputs."""

    def __init__(self, settings: Settings) -> None:
        self.version = openvino.__version__.partition("-")[0]
        self.core = openvino.Core()
        self.settings, self.config = settings, openvino_config(settings)

    def load(self, problem: Problem) -> Loaded:
        """Compile the model for these shapes."""
        if problem.kind == "onnx":
            return load_model("openvino", problem.name, self.settings)
        feed = inputs(problem)
        if problem.kind.startswith("roi"):
            model = _roi_model(problem, feed)
        else:
            path = models.minilm_onnx() if problem.kind == "minilm" else models.RESNET50_ONNX
            model = self.core.read_model(path)
            model.reshape({name: list(array.shape) for name, array in feed.items()})
        request = self.core.compile_model(model, "CPU", self.config).create_infer_request()
        return Loaded.returning(
            lambda: request.infer(feed, share_inputs=True, share_outputs=True)[0]
        )
