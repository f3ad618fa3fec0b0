"""A recurrent problem's arguments, in oneDNN's shapes and order."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from primdnn.cli.operands import operand
from primdnn.cli.problem import Problem

from ..inputs import inputs

DIRECTIONS = {"forward": 1, "reverse": 2, "both": 3}
# Added to an argument's index, it gives that of its gradient.
DIFF = 128
OVERWRITE_DIFF_WEIGHTS = 1


class Argument(NamedTuple):
    """`values` of a result are those of its gradient."""

    number: int
    values: NDArray[Any]
    layout: str | None = None


def family(problem: Problem) -> str:
    """PyTorch's GRU is the one that oneDNN calls linear before reset."""
    return "lstm" if problem.options["algorithm"] == "lstm" else "lbr_gru"


def arguments(problem: Problem) -> list[Argument | None]:
    """In the order of the functions that create the primitive. None is one that is not used."""
    arrays, is_lstm = inputs(problem), family(problem) == "lstm"
    directions, _, units = arrays["state"].shape
    # Its GRU has the update gate first, and a fourth bias: the state's, for the candidate.
    order = [0, 1, 2, 3] if is_lstm else [1, 0, 2]

    def by_gate(name: str) -> NDArray[Any]:
        return arrays[name].reshape(1, directions, len(order), units, -1)[:, :, order]

    def weights(number: int, name: str) -> Argument:
        return Argument(number, by_gate(name).transpose(0, 1, 4, 2, 3), "any")

    bias, of_state = by_gate("bias")[..., 0], by_gate("bias_state")[..., 0]
    if is_lstm:
        bias += of_state
    else:
        bias[:, :, :2] += of_state[:, :, :2]
        bias = np.concatenate([bias, of_state[:, :, 2:]], axis=2)
    states = ["state", "cell"] if is_lstm else ["state"]
    return [
        Argument(1, arrays["src"]),
        *(Argument(2 + i, arrays[name][None]) for i, name in enumerate(states)),
        weights(33, "weights"),
        weights(34, "weights_state"),
        *[None, None] * is_lstm,
        Argument(41, bias),
        Argument(17, operand("diff_dst", problem.tensors["dst"].dims, "f32")),
        *(
            Argument(18 + i, operand(f"diff_dst_{name}", (1, *arrays[name].shape), "f32"))
            for i, name in enumerate(states)
        ),
    ]
