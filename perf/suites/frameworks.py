"""Workloads whose peers are frameworks: ROI operators, attention and whole models."""

from primdnn.cli.problem import Problem, Tensor

from ..models import write_resnet50
from .suite import Suite

_RUNTIMES = ("onnxruntime", "openvino")
_DETECTOR = ((1, 256, 50, 68), 300, 7, 16)


def roi(kind: str, dims: tuple[int, ...], boxes: int, size: int, stride: int) -> Problem:
    """Max pooling or averaging align, on features that are `stride` pixels of the image apart."""
    tensors = {"src": Tensor(dims), "rois": Tensor((boxes, 5))}
    tensors["dst"] = Tensor((boxes, dims[1], size, size))
    algorithm = "max" if kind == "roi_pooling" else "avg"
    options = {"algorithm": algorithm, "output_size": size, "spatial_scale": 1 / stride}
    text = f"{'x'.join(map(str, dims))}, {boxes} boxes to {size}x{size}"
    return Problem(kind, text, tensors, options, name=kind)


def _attention(length: int) -> Problem:
    tensors = dict.fromkeys(("query", "key", "value", "dst"), Tensor((1, 12, length, 64)))
    return Problem("attention", f"1x12x{length}x64", tensors)


SUITES = {
    "roi-pooling": Suite("ROI max pooling", [roi("roi_pooling", *_DETECTOR)], 1.5, peers=_RUNTIMES),
    "roi-align": Suite("ROI align", [roi("roi_align", *_DETECTOR)], 4.0, peers=_RUNTIMES),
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
