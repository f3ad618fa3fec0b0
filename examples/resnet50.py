"""Classify a photo with ResNet-50, recorded once as a plan.

    python examples/resnet50.py [IMAGE] [--dtype f32|bf16|int8]

It needs the `demo` extra, and downloads microsoft/resnet-50 (100 MB) on the first run.
"""

import argparse
import json
import math
import sys
import timeit
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import primdnn as dnn

MODEL = "microsoft/resnet-50"
CALIBRATION_PHOTOS = ("astronaut", "coffee", "rocket", "hubble_deep_field")
RELU = dnn.PostOp.eltwise("relu")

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


@dataclass(frozen=True)
class Activation:
    """A tensor whose values stand for `scale * (value - zero_point)`."""

    memory: dnn.Memory
    scale: float = 1.0
    zero_point: int = 0


class ResNet50:
    """Maps images (batch, 3, 224, 224) to logits (batch, 1000). One caller at a time.

    Activations stay channels-last in four buffers that the layers share, and each residual is
    added in place by its convolution. For `int8`, `ranges` comes from `calibrate`.
    """

    def __init__(
        self,
        weights: Weights,
        stream: dnn.Stream,
        *,
        dtype: str = "f32",
        batch: int = 1,
        ranges: Mapping[str, tuple[float, float]] | None = None,
    ) -> None:
        self.weights, self.stream, self.ranges = weights, stream, ranges or {}
        self.dtype = "u8" if dtype == "int8" else dtype
        self.steps: dict[str, tuple[dnn.Primitive, dict[str, Any]]] = {}
        self.images = np.zeros((batch, 3, 224, 224), np.float32)
        largest = dnn.MemoryDesc((batch, 256, 56, 56), self.dtype)
        self.logits = self._build(*(dnn.Memory(largest) for _ in range(4))).memory.numpy()
        with stream.record() as self.plan:
            for primitive, args in self.steps.values():
                primitive.execute(stream, **args)

    def __call__(self, images: Floats) -> Floats:
        """Run the whole network in one C call."""
        self.images[...] = images
        self.plan.run(self.stream).wait()
        return np.array(self.logits, np.float32)

    def _build(
        self, trunk: dnn.Memory, spare: dnn.Memory, first: dnn.Memory, second: dnn.Memory
    ) -> Activation:
        x = Activation(dnn.Memory.from_array(self.images))
        y = self._activation("input", self.images.shape, first)
        x = self._add("input", dnn.ReorderDesc(src=x.memory.desc, dst=y.memory.desc), x, y)
        x = self._convolve(STEM, x, spare)
        x = self._pool("max pool", "max", x, trunk, 56, kernel=3, strides=2, padding=1)
        for reduce, spatial, expand, shortcut in bottlenecks():
            y = self._convolve(spatial, self._convolve(reduce, x, first), second)
            if shortcut:
                trunk, spare = spare, trunk
                x = self._convolve(shortcut, x, trunk, relu=False)
            x = self._convolve(expand, y, trunk, residual=x)
        x = self._pool("average pool", "avg_include_padding", x, first, 1, kernel=7)
        batch = len(self.images)
        x = Activation(
            dnn.Memory(x.memory.desc.reshape((batch, 2048)), buffer=first.raw()), x.scale
        )
        logits = Activation(dnn.Memory(dnn.MemoryDesc((batch, 1000))))
        return self._weighted(dnn.InnerProductDesc, CLASSIFIER, x, logits, [])

    def _activation(self, name: str, dims: tuple[int, ...], buffer: dnn.Memory) -> Activation:
        memory = dnn.Memory(dnn.MemoryDesc(dims, self.dtype, "nhwc"), buffer=buffer.raw())
        if self.dtype != "u8":
            return Activation(memory)
        low, high = self.ranges[name]
        scale = (high - low) / 255
        return Activation(memory, scale, round(-low / scale))

    def _pool(
        self, name: str, algorithm: str, x: Activation, buffer: dnn.Memory, size: int, **window: int
    ) -> Activation:
        y = self._activation(name, (*x.memory.desc.dims[:2], size, size), buffer)
        if algorithm == "max":  # a maximum of codes is a code on the same scale
            y = Activation(y.memory, x.scale)
        options: dict[str, Any] = {"src": x.memory.desc, "dst": y.memory.desc, **window}
        return self._add(name, dnn.PoolingDesc(algorithm=algorithm, **options), x, y)

    def _convolve(
        self,
        layer: Layer,
        x: Activation,
        buffer: dnn.Memory,
        *,
        relu: bool = True,
        residual: Activation | None = None,
    ) -> Activation:
        batch, _, size, _ = x.memory.desc.dims
        size //= layer.stride
        y = self._activation(layer.name, (batch, layer.dims[0], size, size), buffer)
        post_ops = [dnn.PostOp.sum(residual.scale, residual.zero_point)] if residual else []
        post_ops += [RELU] if relu else []
        window = {"strides": layer.stride, "padding": layer.dims[-1] // 2}
        return self._weighted(dnn.ConvolutionDesc, layer, x, y, post_ops, **window)

    def _weighted(
        self,
        descriptor: Callable[..., Any],
        layer: Layer,
        x: Activation,
        y: Activation,
        post_ops: list[dnn.PostOp],
        **window: int,
    ) -> Activation:
        weights, bias = self.weights(layer)
        args: dict[str, Any] = {"weights": weights, "bias": bias}
        if self.dtype == "u8":
            largest = np.abs(weights).max(axis=tuple(range(1, weights.ndim)), keepdims=True)
            args["weights_scale"] = np.maximum(largest, 1e-20) / 127
            args["weights"] = np.rint(weights / args["weights_scale"]).astype(np.int8)
        desc = descriptor(
            src=x.memory.desc,
            weights=dnn.MemoryDesc(layer.dims, "s8" if self.dtype == "u8" else self.dtype, "any"),
            bias=dnn.MemoryDesc(bias.shape),
            dst=y.memory.desc,
            **window,
        )
        return self._add(layer.name, desc, x, y, post_ops, **args)

    def _add(
        self,
        name: str,
        desc: Any,
        x: Activation,
        y: Activation,
        post_ops: list[dnn.PostOp] | None = None,
        **args: Any,
    ) -> Activation:
        """Create a step's primitive, and pack its weights."""
        scales: dict[str, tuple[int, ...]] = {"weights": (0,)} if "weights_scale" in args else {}
        zero_points: dict[str, tuple[int, ...]] = {}
        for role, activation in (("src", x), ("dst", y)):
            args[role] = activation.memory
            if activation.scale != 1 and x.scale != y.scale:
                scales[role], args[f"{role}_scale"] = (), activation.scale
            if activation.zero_point:
                zero_points[role], args[f"{role}_zero_point"] = (), activation.zero_point
        attr = dnn.Attr(post_ops=post_ops or [], scales=scales, zero_points=zero_points)
        pd = dnn.PrimitiveDesc(self.stream.engine, desc, attr)
        self.steps[name] = dnn.Primitive(pd), args
        if "weights" in args:
            packed = dnn.Memory(pd.args["weights"])
            dnn.reorder(self.stream, args["weights"], packed)
            args["weights"] = packed
        return y


def calibrate(
    weights: Weights, stream: dnn.Stream, images: Floats
) -> dict[str, tuple[float, float]]:
    """Run the f32 network step by step, and note the range of each output, less its outliers."""
    network = ResNet50(weights, stream, batch=len(images))
    network.images[...] = images
    ranges = {}
    for name, (primitive, args) in network.steps.items():
        primitive.execute(stream, **args).wait()
        low, high = np.percentile(args["dst"].numpy().ravel("K"), (0.001, 99.999))
        ranges[name] = (min(float(low), 0.0), max(float(high), 1e-6))
    return ranges


def top_labels(logits: Floats, labels: list[str], count: int = 3) -> list[tuple[str, float]]:
    """The likeliest labels of one image, with their probabilities."""
    probabilities = dnn.functional.softmax(logits)
    return [(labels[i], float(probabilities[i])) for i in np.argsort(-probabilities)[:count]]


def main() -> None:
    """Print the top labels, the latency and the profile."""
    import skimage.data
    from PIL import Image

    parser = argparse.ArgumentParser(description="Classify a photo with ResNet-50.")
    parser.add_argument("image", nargs="?", type=Path, help="default: scikit-image's cat, Chelsea")
    parser.add_argument("--dtype", choices=("f32", "bf16", "int8"), default="f32")
    parser.add_argument("--model", type=Path, metavar="FOLDER", help=f"a local copy of {MODEL}")
    args = parser.parse_args()
    try:
        photo = Image.open(args.image) if args.image else Image.fromarray(skimage.data.chelsea())
        images = preprocess(photo)[None]
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        parser.error(f"cannot read {args.image}: {error}")

    weights: Weights
    try:
        weights, labels = load_model(args.model)
    except Exception as error:  # the hub's client has many ways to say that it is out of reach
        if args.model:
            parser.error(f"cannot load {args.model}: {error}")
        print(f"Could not download {MODEL} ({type(error).__name__}).", file=sys.stderr)
        print("With no network, this times seeded random weights and prints no labels.\n")
        weights, labels = seeded_weights, []

    engine = dnn.Engine()
    stream = dnn.Stream(engine)
    ranges = None
    if args.dtype == "int8":
        photos = [Image.fromarray(getattr(skimage.data, name)()) for name in CALIBRATION_PHOTOS]
        ranges = calibrate(weights, stream, np.stack([preprocess(photo) for photo in photos]))
    network = ResNet50(weights, stream, dtype=args.dtype, ranges=ranges)
    latency = min(timeit.repeat(lambda: network(images), number=1, repeat=20))

    print(network.plan.profile(stream), end="\n\n")
    for label, probability in top_labels(network(images)[0], labels) if labels else []:
        print(f"{probability:6.3f}  {label}")
    print(
        f"\nLatency: {latency * 1e3:.1f} ms ({args.dtype}, {engine.isa}, threads: {engine.threads})"
    )


if __name__ == "__main__":
    main()
