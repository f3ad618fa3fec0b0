"""RNN, GRU and LSTM."""

from collections.abc import Sequence
from typing import Any

from primdnn.engine import parse
from primdnn.engine.errors import invalid, require
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.ir import Value

# For each algorithm: ONNX's activations, and which of its gates each of ours is.
_LAYERS = {
    "lstm": (("sigmoid", "tanh", "tanh"), (0, 2, 3, 1)),
    "gru": (("sigmoid", "tanh"), (1, 0, 2)),
    "tanh": (("tanh",), (0,)),
    "relu": (("relu",), (0,)),
}
_DIRECTIONS = {"forward": "forward", "reverse": "reverse", "bidirectional": "both"}


def layer(
    algorithm: str,
    inputs: Sequence[Value | None],
    direction: str,
    layout: int,
    activations: Sequence[str],
    hidden_size: int,
    **options: Any,
) -> list[Value]:
    """`inputs` are ONNX's X, W, R, B, sequence_lens, initial_h and initial_c, as far as given."""
    x, w, r, b, lengths, state, cell = [*inputs, None, None, None, None][:7]
    assert x and w and r
    usual, gates = _LAYERS[algorithm]
    named = tuple([name.lower() for name in activations])
    require(named in ((), usual, usual * 2), f"its activations are {', '.join(activations)}")
    directions, _, units = r.dims
    if hidden_size and sizes.equal(hidden_size, units) == 0:
        raise invalid("hidden_size", hidden_size, f"R has dims {r.dims}")

    def reordered(value: Value, half: int = 0) -> Value:
        first = half * len(gates)
        return ops.concat(
            [ops.narrow(value, 1, (first + gate) * units, units) for gate in gates], 1
        )

    def time_first(value: Value | None) -> Value | None:
        return ops.transpose(value, (1, 0, 2)) if value and layout else value

    tensors = {"src": time_first(x), "weights": reordered(w), "weights_state": reordered(r)}
    tensors |= {"bias": b and reordered(b), "bias_state": b and reordered(b, 1)}
    tensors |= {"state": time_first(state), "cell": time_first(cell), "lengths": lengths}
    ours = _DIRECTIONS[parse.one_of(_DIRECTIONS)("direction", direction)]
    y, *finals = ops.rnn(tensors, algorithm=algorithm, direction=ours, **options)
    y = ops.reshape(y, (*y.dims[:2], directions, units))
    y = ops.transpose(y, (1, 0, 2, 3) if layout else (0, 2, 1, 3))
    return [y, *filter(None, map(time_first, finals))]


@operator("LSTM", since=7)
def lstm(
    x: Value,
    w: Value,
    r: Value,
    *optional: Value | None,
    activations: Sequence[str] = (),
    direction: str = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: int = 0,
) -> list[Value]:
    require(not any(optional[4:]) and not input_forget, "it has peepholes or coupled gates")
    return layer("lstm", (x, w, r, *optional[:4]), direction, layout, activations, hidden_size)


@operator("GRU", since=7)
def gru(
    x: Value,
    w: Value,
    r: Value,
    *optional: Value | None,
    activations: Sequence[str] = (),
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> list[Value]:
    inputs, reset_after = (x, w, r, *optional), bool(linear_before_reset)
    return layer(
        "gru", inputs, direction, layout, activations, hidden_size, reset_after=reset_after
    )


@operator("RNN", since=7)
def rnn(
    x: Value,
    w: Value,
    r: Value,
    *optional: Value | None,
    activations: Sequence[str] = (),
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> list[Value]:
    algorithm = "relu" if activations and activations[0].lower() == "relu" else "tanh"
    return layer(algorithm, (x, w, r, *optional), direction, layout, activations, hidden_size)
