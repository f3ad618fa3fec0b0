"""What the ResNet-50 examples read: the checkpoint's layers and labels, and a photo."""

import json
import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import primdnn as dnn

MODEL = "microsoft/resnet-50"

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Layer:
    """A layer with weights: its name in the checkpoint, their dims, and its stride."""

    name: str
    dims: tuple[int, ...]
    stride: int = 1


# A function from a layer to its weights and bias, so that only one is ever held unpacked.
Weights = Callable[[Layer], tuple[Floats, Floats]]
STEM = Layer("resnet.embedder.embedder", (64, 3, 7, 7), stride=2)
CLASSIFIER = Layer("classifier.1", (1000, 2048))


def bottlenecks() -> Iterator[tuple[Layer, Layer, Layer, Layer | None]]:
    """Each block's three convolutions, and the one on its shortcut if it has any."""
    channels = 64
    for stage, depth in enumerate((3, 4, 6, 3)):
        width = 64 << stage
        for block in range(depth):
            name = f"resnet.encoder.stages.{stage}.layers.{block}"
            stride = 2 if stage > 0 and block == 0 else 1
            shortcut = Layer(f"{name}.shortcut", (4 * width, channels, 1, 1), stride)
            yield (
                Layer(f"{name}.layer.0", (width, channels, 1, 1)),
                Layer(f"{name}.layer.1", (width, width, 3, 3), stride),
                Layer(f"{name}.layer.2", (4 * width, width, 1, 1)),
                shortcut if block == 0 else None,
            )
            channels = 4 * width


def load_model(folder: Path | None = None) -> tuple[Weights, list[str]]:
    """The trained weights with batch norm folded in, and the labels, from a folder or the hub."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    config, checkpoint = (
        folder / name if folder else Path(hf_hub_download(MODEL, name))
        for name in ("config.json", "model.safetensors")
    )

    def weights(layer: Layer) -> tuple[Floats, Floats]:
        with safe_open(checkpoint, "np") as file:
            if layer.name == CLASSIFIER.name:
                return file.get_tensor(f"{layer.name}.weight"), file.get_tensor(
                    f"{layer.name}.bias"
                )
            kernel = file.get_tensor(f"{layer.name}.convolution.weight")
            scale, shift, mean, variance = (
                file.get_tensor(f"{layer.name}.normalization.{part}")
                for part in ("weight", "bias", "running_mean", "running_var")
            )
        factor = scale / np.sqrt(variance + 1e-5)
        return kernel * factor[:, None, None, None], shift - mean * factor

    labels = json.loads(config.read_text())["id2label"]
    return weights, [labels[str(index)] for index in range(len(labels))]


def seeded_weights(layer: Layer) -> tuple[Floats, Floats]:
    """Random weights that keep activations near 1. They take as long to run as trained ones."""
    rng = np.random.default_rng(zlib.crc32(layer.name.encode()))
    weights = rng.random(layer.dims, np.float32) - 0.5
    weights *= 3 / math.sqrt(math.prod(layer.dims[1:]))
    return weights, rng.random(layer.dims[0], np.float32) - 0.5


def preprocess(photo: Any) -> Floats:
    """The model's own preparation of a PIL image: 256 on the short side, and the central 224."""
    from PIL import Image, ImageOps

    photo = ImageOps.exif_transpose(photo).convert("RGB")
    width, height = (256 * side // min(photo.size) for side in photo.size)
    if width * height > 1 << 26:
        raise ValueError(f"{photo.width} x {photo.height} pixels is too narrow to classify")
    left, top = (width - 224) // 2, (height - 224) // 2
    photo = photo.resize((width, height), Image.Resampling.BICUBIC)
    pixels = np.asarray(photo.crop((left, top, left + 224, top + 224))) / 255
    normalized = (pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return np.array(normalized.transpose(2, 0, 1), np.float32)


def top_labels(logits: Floats, labels: list[str], count: int = 3) -> list[tuple[str, float]]:
    """The likeliest labels of one image, with their probabilities."""
    probabilities = dnn.functional.softmax(logits)
    return [(labels[i], float(probabilities[i])) for i in np.argsort(-probabilities)[:count]]
