"""What the norms' implementations share."""

from typing import Any

from primdnn.engine.jobs.copy import add_zeros
from primdnn.engine.jobs.program import Program
from primdnn.primitives.norm.descriptor import NormProblem

_VECTORS = ("scale", "shift", "mean", "variance", "diff_scale", "diff_shift")


def norm_struct(problem: NormProblem, program: Program) -> dict[str, Any]:
    """C's `struct norm`."""
    return {name: program.ref(name) for name in _VECTORS} | {
        "channels": problem.channels,
        "statistics": problem.statistics,
        "length": problem.length,
        "epsilon": problem.epsilon,
        "rms": problem.rms,
        "reads_statistics": problem.reads_statistics,
    }


def plan_empty(problem: NormProblem, program: Program) -> bool:
    """If the source is empty, clears the statistics or gradients, and returns True."""
    if 0 not in problem.dims:
        return False
    for name in problem.outputs:
        add_zeros(program, program.ref(name), program.tensors[name].desc.nbytes)
    return True
