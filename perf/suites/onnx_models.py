"""Real ONNX files, from NumPy in to NumPy out."""

from primdnn.cli.problem import Problem, Tensor

from ..onnx_feeds import SIZES, Size
from ..onnx_files import onnx_file
from .suite import Suite


def tolerance(model: str) -> float:
    """How far two runtimes' results may differ, as a share of the largest value."""
    return 0.15 if model.endswith("int8") else 2e-3


def _problem(model: str, size: Size) -> Problem:
    text, options = "x".join(map(str, size)), {"tolerance": tolerance(model)}
    return Problem("onnx", text, {"src": Tensor(size)}, options, name=model)


SUITES = {
    "onnx": Suite(
        "ONNX models",
        [_problem(model, size) for model, size in SIZES.items()],
        1.25,
        0.9,
        peers=("onnxruntime", "openvino"),
        prepare=lambda problem: onnx_file(problem.name),
    )
}
