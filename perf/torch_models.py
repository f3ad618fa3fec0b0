"""The PyTorch modules that the `torch` suite times. Their images are channels last."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import nn


def _classifier(config: Any, batch: int, side: int) -> tuple[Any, Any]:
    """Batch norm takes its statistics from inputs, so that activations keep their size."""
    config.num_labels = 1000
    model = transformers.AutoModelForImageClassification.from_config(config).train()
    norms = {m: m.momentum for m in model.modules() if isinstance(m, nn.BatchNorm2d)}
    for norm in norms:
        norm.momentum = 1.0
    with torch.no_grad():
        model(torch.randn(2, 3, side, side))
    for norm, momentum in norms.items():
        norm.momentum = momentum
    return _channels_last(model, torch.randn(batch, 3, side, side))


def _channels_last(*both: Any) -> tuple[Any, Any]:
    model, images = (each.to(memory_format=torch.channels_last) for each in both)
    return model, images


def _double_convolution(inputs: int, outputs: int) -> Any:
    layers = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2d(channels, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):  # type: ignore[misc]
    """Pools on the way down, and joins each level to a transposed convolution on the way up."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256)) -> None:
        super().__init__()
        narrow, wide = widths[-2::-1], widths[:0:-1]
        self.down = nn.ModuleList(map(_double_convolution, (3, *widths), widths))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in narrow)
        self.up = nn.ModuleList(map(_double_convolution, wide, narrow))
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Any) -> tuple[Any]:
        """Two scores for each pixel, in a tuple as `transformers` returns them."""
        levels = []
        for block in self.down[:-1]:
            levels.append(block(x))
            x = nn.functional.max_pool2d(levels[-1], 2)
        x = self.down[-1](x)
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([levels.pop(), grow(x)], 1))
        return (self.head(x),)


def _resnet18() -> tuple[Any, Any]:
    widths = [64, 128, 256, 512]
    config = transformers.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=widths)
    return _classifier(config, 8, 128)


def _mobilenet_v2() -> tuple[Any, Any]:
    config = transformers.MobileNetV2Config(tf_padding=False, classifier_dropout_prob=0.0)
    return _classifier(config, 8, 128)


def _distilbert() -> tuple[Any, Any]:
    config = transformers.DistilBertConfig()
    return transformers.DistilBertModel(config), torch.randint(config.vocab_size, (1, 128))


MODELS: dict[str, Callable[[], tuple[Any, Any]]] = {
    "resnet50": lambda: _classifier(transformers.ResNetConfig(), 1, 224),
    "regnet": lambda: _classifier(transformers.RegNetConfig(), 1, 224),
    "convnext": lambda: _classifier(transformers.ConvNextConfig(), 1, 224),
    "distilbert": _distilbert,
    "resnet18": _resnet18,
    "mobilenet_v2": _mobilenet_v2,
    "unet": lambda: _channels_last(UNet(), torch.randn(4, 3, 96, 96)),
}


def model_and_input(name: str) -> tuple[Any, Any]:
    """The same module and input in every process."""
    torch.manual_seed(0)
    return MODELS[name]()
