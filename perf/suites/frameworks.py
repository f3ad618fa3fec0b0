"""Workloads whose peers are frameworks: ROI operators, attention and whole models."""

from primdnn.cli.problem import Problem, Tensor

from ..models import write_resnet50
from .suite import Suite

_RUNTIMES = ("onnxruntime", "openvino")


def _roi(kind: str, algorithm: str) -> list[Problem]:
    tensors = {"src": Tensor((1, 256, 50, 68)), "rois": Tensor((300, 5))}
    tensors["dst"] = Tensor((300, 256, 7, 7))
    options = {"algorithm": algorithm, "output_size": 7, "spatial_scale": 1 / 16}
    return [Problem(kind, "1x256x50x68, 300 boxes to 7x7", tensors, options)]


def _attention(length: int) -> Problem:
    tensors = dict.fromkeys(("query", "key", "value", "dst"), Tensor((1, 12, length, 64)))
    return Problem("attention", f"1x12x{length}x64", tensors)


SUITES = {
    "roi-pooling": Suite("ROI max pooling", _roi("roi_pooling", "max"), 1.5, peers=_RUNTIMES),
    "roi-align": Suite("ROI align", _roi("roi_align", "avg"), 4.0, peers=_RUNTIMES),
    "attention": Suite(
        "Attention", [_attention(128 << i) for i in range(6)], 1.1, peers=("pytorch",)
    ),
    "whole-resnet50": Suite(
        "The whole of ResNet-50",
        [Problem("resnet50", "1x3x224x224", {"src": Tensor((1, 3, 224, 224))})],
        1.15,
        peers=(*_RUNTIMES, "pytorch"),
        is_model=True,
        setup=write_resnet50,
    ),
    "whole-minilm": Suite(
        "The whole of MiniLM",
        [Problem("minilm", "1x128 tokens", {"tokens": Tensor((1, 128), "s32")})],
        1.1,
        peers=_RUNTIMES,
        is_model=True,
    ),
}
