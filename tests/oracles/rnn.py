"""Recurrent layers in float64, one sequence at a time.

Each step returns its result with a function that takes the result's gradient back through it.
"""

import numpy as np

GATES = {"lstm": 4, "gru": 3, "tanh": 1, "relu": 1}


def _logistic(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


class _Dense:
    """One direction's weights and bias. It adds up their gradients."""

    def __init__(self, weights, bias):
        self.weights, self.bias = weights, bias
        self.diff_weights, self.diff_bias = np.zeros_like(weights), np.zeros_like(bias)

    def __call__(self, x, rows=slice(None)):
        def back(diff):
            self.diff_weights[rows] += np.outer(diff, x)
            self.diff_bias[rows] += diff
            return diff @ self.weights[rows]

        return self.weights[rows] @ x + self.bias[rows], back


def _plain_step(inputs, dense, h, c, algorithm):
    share, back_share = dense(h)
    new = np.tanh(inputs + share) if algorithm == "tanh" else np.maximum(inputs + share, 0)

    def back(diff_h, diff_c):
        diff = diff_h * (1 - new**2 if algorithm == "tanh" else new > 0)
        return diff, back_share(diff), diff_c

    return new, c, back


def _lstm_step(inputs, dense, h, c):
    share, back_share = dense(h)
    i, f, g, o = np.split(inputs + share, 4)
    i, f, g, o = _logistic(i), _logistic(f), np.tanh(g), _logistic(o)
    cell = f * c + i * g

    def back(diff_h, diff_c):
        diff_c = diff_c + diff_h * o / np.cosh(np.minimum(abs(cell), 300)) ** 2
        gates = np.concatenate([diff_c * g, diff_c * c, diff_c * i, diff_h * np.tanh(cell)])
        diff = gates * np.concatenate([i - i * i, f - f * f, 1 - g * g, o - o * o])
        return diff, back_share(diff), diff_c * f

    return o * np.tanh(cell), cell, back


def _gru_step(inputs, dense, h, c, reset_after):
    gates, last = slice(2 * len(h)), slice(2 * len(h), None)
    share, back_gates = dense(h, gates)
    r, z = np.split(_logistic(inputs[gates] + share), 2)
    share, back_last = dense(h if reset_after else r * h, last)
    n = np.tanh(inputs[last] + (r * share if reset_after else share))

    def back(diff_h, diff_c):
        diff_n = diff_h * (1 - z) * (1 - n * n)
        if reset_after:
            diff_r, through = diff_n * share, back_last(diff_n * r)
        else:
            diff_reset = back_last(diff_n)
            diff_r, through = diff_reset * h, diff_reset * r
        diff = np.concatenate([diff_r * (r - r * r), diff_h * (h - n) * (z - z * z)])
        return np.concatenate([diff, diff_n]), diff_h * z + through + back_gates(diff), diff_c

    return (1 - z) * n + z * h, c, back


def _step(algorithm, reset_after, *arguments):
    if algorithm == "gru":
        return _gru_step(*arguments, reset_after)
    return _lstm_step(*arguments) if algorithm == "lstm" else _plain_step(*arguments, algorithm)


def rnn(algorithm, direction="forward", reset_after=True, lengths=None, **arrays):
    """Every result and gradient, by its argument's name. What is not given is zeros."""
    steps, batch, _ = arrays["src"].shape
    directions, rows, units = arrays["weights_state"].shape
    states = ("state", "cell", "dst_state", "dst_cell", "diff_dst_state", "diff_dst_cell")
    dims = dict.fromkeys((*states, "diff_state", "diff_cell"), (directions, batch, units))
    dims |= dict.fromkeys(("bias", "bias_state"), (directions, rows))
    dims |= dict.fromkeys(("dst", "diff_dst"), (steps, batch, directions * units))
    a = {name: np.zeros(shape) for name, shape in dims.items()}
    a |= {name: np.array(array, np.float64) for name, array in arrays.items()}
    a["diff_src"] = np.zeros_like(a["src"])
    of_src = list(map(_Dense, a["weights"], a["bias"]))
    of_state = list(map(_Dense, a["weights_state"], a["bias_state"]))
    for d, n in np.ndindex(directions, batch):
        times = range(steps if lengths is None else lengths[n])
        own, tape = slice(d * units, (d + 1) * units), []
        h, c = a["state"][d, n], a["cell"][d, n]
        for t in reversed(times) if d or direction == "reverse" else times:
            inputs, back_inputs = of_src[d](a["src"][t, n])
            h, c, back = _step(algorithm, reset_after, inputs, of_state[d], h, c)
            a["dst"][t, n, own] = h
            tape.append((t, back, back_inputs))
        a["dst_state"][d, n], a["dst_cell"][d, n] = h, c
        h, c = a["diff_dst_state"][d, n], a["diff_dst_cell"][d, n]
        for t, back, back_inputs in reversed(tape if "diff_dst" in arrays else []):
            diff, h, c = back(h + a["diff_dst"][t, n, own], c)
            a["diff_src"][t, n] += back_inputs(diff)
        a["diff_state"][d, n], a["diff_cell"][d, n] = h, c
    for suffix, layers in (("", of_src), ("_state", of_state)):
        a[f"diff_weights{suffix}"] = np.stack([layer.diff_weights for layer in layers])
        a[f"diff_bias{suffix}"] = np.stack([layer.diff_bias for layer in layers])
    return a
