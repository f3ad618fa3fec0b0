"""Recurrent layers."""

from __future__ import annotations

from collections.abc import Sequence

import primdnn as dnn
from primdnn.engine.tensor.memory import Array, TensorLike
from primdnn.engine.untraced import untraced
from primdnn.functional._call import call_for_all
from primdnn.functional._numbers import as_indices


@untraced
def rnn(
    x: TensorLike,
    w: TensorLike,
    w_state: TensorLike,
    b: TensorLike | None = None,
    b_state: TensorLike | None = None,
    *,
    algorithm: str,
    state: TensorLike | None = None,
    cell: TensorLike | None = None,
    lengths: TensorLike | Sequence[int] | None = None,
    direction: str = "forward",
    reset_after: bool = True,
    out: TensorLike | None = None,
) -> tuple[Array, ...]:
    """One `lstm`, `gru`, `tanh` or `relu` layer on `x` (T, N, IC). `RnnDesc` gives the other dims.

    Returns `(y, state)`, or `(y, state, cell)` for an LSTM. `out` is for `y`.
    """
    tensors = {"src": x, "weights": w, "weights_state": w_state, "bias": b, "bias_state": b_state}
    tensors |= {"state": state, "cell": cell, "lengths": as_indices("lengths", lengths)}
    options = {"algorithm": algorithm, "direction": direction, "reset_after": reset_after}
    arrays = call_for_all(dnn.RnnDesc, tensors, out, options)
    return tuple([arrays[name] for name in ("dst", "dst_state", "dst_cell") if name in arrays])
