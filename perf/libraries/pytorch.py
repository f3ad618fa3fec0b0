"""PyTorch's CPU build."""

from typing import Any

import torch
from torch.nn import functional

import resnet50_data as resnet50
from primdnn.cli.problem import Problem

from .. import models
from ..calls import pytorch as calls
from ..inputs import inputs
from . import Loaded, Settings, UnsupportedError, pytorch_layers


def _resnet50() -> Any:
    """Eager and channels-last, with batch norm folded and activations in place."""
    blocks = list(resnet50.bottlenecks())
    parameters = {}
    for layer in filter(None, (resnet50.STEM, *(layer for block in blocks for layer in block))):
        weights, bias = map(torch.from_numpy, models.resnet50_weights(layer))
        parameters[layer] = weights.contiguous(memory_format=torch.channels_last), bias
    classifier = [torch.from_numpy(array) for array in models.resnet50_weights(resnet50.CLASSIFIER)]

    def conv(layer: resnet50.Layer, x: Any) -> Any:
        return functional.conv2d(x, *parameters[layer], layer.stride, layer.dims[-1] // 2)

    def forward(x: Any) -> Any:
        x = conv(resnet50.STEM, x.contiguous(memory_format=torch.channels_last)).relu_()
        x = functional.max_pool2d(x, 3, 2, 1)
        for reduce, spatial, expand, shortcut in blocks:
            y = conv(expand, conv(spatial, conv(reduce, x).relu_()).relu_())
            x = y.add_(conv(shortcut, x) if shortcut else x).relu_()
        return functional.linear(x.mean((2, 3)), *classifier)

    return forward


class Library:
    """Runs single calls and layers, and ResNet-50, with no autograd."""

    def __init__(self, settings: Settings) -> None:
        self.version = torch.__version__
        torch.set_num_threads(settings.threads)
        torch.set_grad_enabled(False)

    def load(self, problem: Problem) -> Loaded:
        """Wrap the inputs as tensors."""
        if problem.kind == "call":
            return calls.load(problem)
        if problem.kind.startswith("roi"):
            raise UnsupportedError("it has no such function")
        if problem.kind in pytorch_layers.KINDS:
            return pytorch_layers.load(problem)
        tensors, function = list(map(torch.from_numpy, inputs(problem).values())), _resnet50()
        return Loaded.returning(lambda: function(*tensors).numpy())
