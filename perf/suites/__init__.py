"""The workloads, by the name that `perf.compare` takes."""

from . import (
    cliffs,
    convolution,
    frameworks,
    indexing,
    layers,
    matmul,
    movement,
    onnx_models,
    rowwise,
)
from .suite import Suite

SUITES: dict[str, Suite] = {
    **convolution.SUITES,
    **matmul.SUITES,
    **movement.SUITES,
    **rowwise.SUITES,
    **layers.SUITES,
    **indexing.SUITES,
    **cliffs.SUITES,
    **frameworks.SUITES,
    **onnx_models.SUITES,
}
