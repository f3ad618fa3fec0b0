"""ONNX Runtime with its default optimizations. It has no cap on the instruction set."""

from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from primdnn.cli.problem import Problem

from .. import models
from ..inputs import inputs
from ..runtimes import load_model
from . import Loaded, Settings, UnsupportedError


def _roi_model(problem: Problem, feed: dict[str, NDArray[Any]]) -> bytes:
    """A model of the one operator. ROI align takes its boxes in two parts, so `feed` changes."""
    from onnx import TensorProto, helper

    size, scale = problem.options["output_size"], problem.options["spatial_scale"]
    if problem.kind == "roi_pooling":
        operator, attributes = "MaxRoiPool", {"pooled_shape": [size, size]}
    else:
        operator, attributes = "RoiAlign", {"output_height": size, "output_width": size}
        feed.update(rois=feed["rois"][:, 1:].copy(), batch=feed["rois"][:, 0].astype(np.int64))
    node = helper.make_node(operator, list(feed), ["dst"], spatial_scale=scale, **attributes)
    sources = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in feed.items()
    ]
    dst = helper.make_tensor_value_info("dst", TensorProto.FLOAT, None)
    return models.serialize(helper.make_graph([node], operator, sources, [dst]))


class Library:
    """Runs each problem with one `InferenceSession.run`."""

    def __init__(self, settings: Settings) -> None:
        self.version = onnxruntime.__version__ + (" (not capped)" if settings.isa else "")
        self.settings = settings
        self.options = onnxruntime.SessionOptions()
        self.options.intra_op_num_threads = settings.threads

    def load(self, problem: Problem) -> Loaded:
        """Create the session."""
        if problem.kind == "onnx":
            return load_model("onnxruntime", problem.name, self.settings)
        if problem.kind == "call":
            raise UnsupportedError("it runs only models")
        feed = inputs(problem)
        model: str | bytes
        if problem.kind.startswith("roi"):
            model = _roi_model(problem, feed)
        else:
            model = str(models.minilm_onnx() if problem.kind == "minilm" else models.RESNET50_ONNX)
        session = onnxruntime.InferenceSession(model, self.options, ["CPUExecutionProvider"])
        return Loaded.returning(lambda: session.run(None, feed)[0])
