"""The problems of `suites/layers.py`, and attention, as PyTorch spells them."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from primdnn.cli.operands import operand
from primdnn.cli.problem import Problem

from ..inputs import inputs
from . import Loaded

Tensors = dict[str, Any]
# A function that runs the layer, and the tensors that it has gradients for.
Layer = tuple[Callable[[], Tensors], list[Any]]
_PARAMETERS = {
    "weights": "weight_ih_l0",
    "weights_state": "weight_hh_l0",
    "bias": "bias_ih_l0",
    "bias_state": "bias_hh_l0",
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "attention": lambda *tensors, prop_kind="": functional.scaled_dot_product_attention(*tensors),
    "lrn": functional.local_response_norm,
    "prelu": lambda x, slopes: functional.prelu(x, slopes.view(-1)),
    "shuffle": functional.channel_shuffle,
    "resampling": lambda x, algorithm, output_size: functional.interpolate(
        x, output_size, mode=f"bi{algorithm}"
    ),
}
KINDS = ("rnn", *_FUNCTIONS)


def _rnn(problem: Problem, tensors: Tensors) -> Layer:
    is_lstm, is_both = "cell" in tensors, problem.options["direction"] == "both"
    sizes = (tensors["src"].shape[2], tensors["state"].shape[2])
    module = (torch.nn.LSTM if is_lstm else torch.nn.GRU)(*sizes, bidirectional=is_both)
    for ours, theirs in _PARAMETERS.items():
        for direction, values in enumerate(tensors.pop(ours)):
            getattr(module, theirs + "_reverse" * direction).copy_(values)
    module.train(problem.direction == "backward")
    first = (tensors["state"], tensors["cell"]) if is_lstm else tensors["state"]

    def run() -> Tensors:
        y, last = module(tensors["src"], first)
        if is_lstm:
            return {"dst": y, "dst_state": last[0], "dst_cell": last[1]}
        return {"dst": y, "dst_state": last}

    return run, [*tensors.values(), *module.parameters()]


def _function(problem: Problem, tensors: Tensors) -> Layer:
    function, arguments = _FUNCTIONS[problem.kind], list(tensors.values())
    return lambda: {"dst": function(*arguments, **problem.options)}, arguments


def load(problem: Problem) -> Loaded:
    """The layer; or its backward pass alone, through autograd."""
    tensors = {name: torch.from_numpy(array) for name, array in inputs(problem).items()}
    if problem.tensors["dst"].layout == "acdb":
        tensors["src"] = tensors["src"].contiguous(memory_format=torch.channels_last)
    run, leaves = (_rnn if problem.kind == "rnn" else _function)(problem, tensors)
    if problem.direction != "backward":
        return Loaded("", run, lambda: run()["dst"].numpy())
    for leaf in leaves:
        leaf.requires_grad_()
    with torch.enable_grad():
        results = run()
    diffs = [torch.from_numpy(operand(f"diff_{n}", y.shape, "f32")) for n, y in results.items()]

    def backward() -> Any:
        return torch.autograd.grad(list(results.values()), leaves, diffs, retain_graph=True)[0]

    return Loaded("", backward, lambda: backward().numpy())
