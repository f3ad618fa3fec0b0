"""The recurrent layer on a line of a oneDNN log."""

import re
from collections.abc import Mapping

from .log_tensors import Operand
from .problem import InputError, Problem, Tensor, parse_int, quote

# Our algorithm and its number of gates, by oneDNN's name. A plain RNN is named by its activation.
_CELLS = {
    "vanilla_lstm": ("lstm", 4),
    "vanilla_gru": ("gru", 3),
    "lbr_gru": ("gru", 3),
    "gru_linear_before_reset": ("gru", 3),
    "vanilla_rnn": ("tanh", 1),
}
_SIZES = re.compile(r"l(\d+)t(\d+)mb(\d+)sic(\d+)slc(\d+)d[hi]c(\d+)d[il]c\d+")


def read_rnn(
    text: str, prop_kind: str, auxiliary: Mapping[str, str], operands: Mapping[str, Operand]
) -> Problem:
    """oneDNN runs a stack of equal layers at once, so this is one layer with a repeat count."""
    sizes, cell = _SIZES.fullmatch(text), auxiliary.get("alg", "")
    src = operands.get("src_layer") or operands.get("src")
    if not sizes or not src:
        raise InputError(f"cannot read the recurrent layer {quote(text)}")
    layers, steps, batch, state, channels, units = (parse_int(n, "a size") for n in sizes.groups())
    # The oldest logs append the direction to the cell's name.
    name = next((name for name in _CELLS if cell.startswith(name)), None)
    if name is None or state != units or {"wei_peephole", "wei_proj"} & operands.keys():
        raise InputError("a recurrent layer with peepholes, a projection or an attention gate")
    (algorithm, gates), course = _CELLS[name], auxiliary.get("direction", cell)
    if algorithm == "tanh" and "relu" in auxiliary.get("activation", ""):
        algorithm = "relu"
    direction = "both" if "bidir" in course else "reverse" if "right2left" in course else "forward"
    rows = (2 if direction == "both" else 1, gates * units)
    tensors = {
        "src": Tensor((steps, batch, channels), src.dtype),
        "weights": Tensor((*rows, channels), src.dtype, "any"),
        "weights_state": Tensor((*rows, units), src.dtype, "any"),
        "bias": Tensor(rows),
    }
    options = {
        "prop_kind": prop_kind,
        "algorithm": algorithm,
        "direction": direction,
        "reset_after": name != "vanilla_gru",
    }
    return Problem("rnn", text, tensors, options, repeats=max(layers, 1))
