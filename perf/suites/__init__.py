"""The workloads, by the name that `perf.compare` takes."""

from . import convolution, frameworks, matmul, movement, rowwise
from .suite import Suite

SUITES: dict[str, Suite] = {
    **convolution.SUITES,
    **matmul.SUITES,
    **movement.SUITES,
    **rowwise.SUITES,
    **frameworks.SUITES,
}
