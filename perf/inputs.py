"""The inputs that every library gets for the workloads that go from NumPy in to NumPy out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from primdnn.cli.operands import operand
from primdnn.cli.problem import Problem


def _boxes(problem: Problem) -> NDArray[np.float32]:
    """Boxes of 32 to 300 pixels a side, inside the image that the features were computed from."""
    count = problem.tensors["rois"].dims[0]
    image = np.array(problem.tensors["src"].dims[:1:-1]) / problem.options["spatial_scale"]
    rng = np.random.default_rng(0)
    size = rng.uniform(32, 300, (count, 2))
    corner = rng.uniform(0, image - size)
    return np.column_stack([np.zeros(count), corner, corner + size]).astype(np.float32)


def inputs(problem: Problem) -> dict[str, NDArray[Any]]:
    """The problem's input arrays by name."""
    if problem.kind == "minilm":
        tokens = np.random.default_rng(0).integers(1000, 30000, problem.tensors["tokens"].dims)
        return {
            "input_ids": tokens,
            "attention_mask": np.ones_like(tokens),
            "token_type_ids": np.zeros_like(tokens),
        }
    arrays = {
        name: _boxes(problem) if name == "rois" else operand(name, tensor.dims, tensor.dtype)
        for name, tensor in problem.tensors.items()
        if name != "dst"
    }
    if problem.kind == "rnn":  # larger weights would make the state chaotic
        for name in ("weights", "weights_state"):
            arrays[name] /= np.sqrt(arrays[name].shape[2])
    return arrays
