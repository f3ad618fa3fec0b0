"""Recurrent layers against PyTorch's modules and its autograd."""

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from tests.harness import assert_close
from tests.oracles.rnn import rnn
from tests.primitives.test_rnn import check_pass, describe, operands

PARAMETERS = {
    "weights": "weight_ih_l0",
    "weights_state": "weight_hh_l0",
    "bias": "bias_ih_l0",
    "bias_state": "bias_hh_l0",
}


def run_module(algorithm, leaves, lengths):
    sizes = (leaves["src"].shape[2], leaves["state"].shape[2])
    options = {"nonlinearity": algorithm} if algorithm in ("tanh", "relu") else {}
    module = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU}.get(algorithm, torch.nn.RNN)
    module = module(*sizes, bidirectional=len(leaves["weights"]) == 2, **options).double()
    parameters = {
        theirs + "_reverse" * direction: tensor
        for ours, theirs in PARAMETERS.items()
        for direction, tensor in enumerate(leaves[ours])
    }
    x = pack_padded_sequence(leaves["src"], torch.tensor(lengths), enforce_sorted=False)
    first = (leaves["state"], leaves["cell"]) if algorithm == "lstm" else leaves["state"]
    y, last = torch.func.functional_call(module, parameters, (x, first))
    results = {"dst": pad_packed_sequence(y)[0], "dst_state": last}
    return results | ({"dst_state": last[0], "dst_cell": last[1]} if algorithm == "lstm" else {})


def run_gru_that_resets_first(leaves):
    """ONNX's formulas for `linear_before_reset=0`, which PyTorch has no module for."""
    w, w_state, b, b_state = (leaves[name][0].chunk(3) for name in PARAMETERS)
    h, states = leaves["state"][0], []
    for x in leaves["src"]:
        r, z = (torch.sigmoid(x @ w[i].T + h @ w_state[i].T + b[i] + b_state[i]) for i in (0, 1))
        n = torch.tanh(x @ w[2].T + (r * h) @ w_state[2].T + b[2] + b_state[2])
        h = (1 - z) * n + z * h
        states.append(h)
    return {"dst": torch.stack(states), "dst_state": h[None]}


def check_against(engine, rng, function, arrays, **fields):
    floats = {name: x for name, x in arrays.items() if name != "lengths"}
    leaves = {
        n: torch.tensor(x, dtype=torch.float64, requires_grad=True) for n, x in floats.items()
    }
    results = function(leaves)
    diffs = {f"diff_{n}": np.float32(rng.normal(size=y.shape)) for n, y in results.items()}
    sum((y * torch.tensor(diffs[f"diff_{n}"])).sum() for n, y in results.items()).backward()
    expected = {name: y.detach().numpy() for name, y in results.items()}
    expected |= {f"diff_{name}": leaf.grad.numpy() for name, leaf in leaves.items()}

    oracle = rnn(**arrays, **diffs, **fields)
    for name, value in expected.items():
        assert_close(oracle[name], value, 1e-12, f"{name} of the oracle")
    forward = describe(arrays, prop_kind="forward_training", **fields)
    saved = next(iter(check_pass(engine, forward, arrays, expected, 5e-6).values()))
    backward = describe(arrays, prop_kind="backward", **fields)
    check_pass(engine, backward, arrays | diffs | {"workspace": saved["workspace"]}, expected, 1e-5)


@pytest.mark.parametrize("algorithm", ["lstm", "gru", "tanh", "relu"])
@pytest.mark.parametrize("direction", ["forward", "both"])
def test_modules(engine, rng, algorithm, direction):
    fields, lengths = {"algorithm": algorithm, "direction": direction}, np.int32([4, 9, 1])
    arrays = operands(rng, (9, 3, 10, 21), **fields) | {"lengths": lengths}
    check_against(
        engine, rng, lambda leaves: run_module(algorithm, leaves, lengths), arrays, **fields
    )


def test_the_gru_that_resets_first(engine, rng):
    arrays = operands(rng, (9, 3, 10, 21), "gru")
    check_against(
        engine, rng, run_gru_that_resets_first, arrays, algorithm="gru", reset_after=False
    )
