"""ResNet-50 in int8, built from descriptors and recorded as one plan.

    python examples/resnet50.py --dtype int8

It shows what `dnn.compile` does for you, and how scales and zero points go from layer to layer.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import primdnn as dnn
from resnet50_data import CLASSIFIER, STEM, Floats, Layer, Weights, bottlenecks, preprocess

CALIBRATION_PHOTOS = ("astronaut", "coffee", "rocket", "hubble_deep_field")
RELU = dnn.PostOp.eltwise("relu")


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

    def profile(self, images: Floats) -> dnn.Profile:
        """The time of each step."""
        self.images[...] = images
        return self.plan.profile(self.stream)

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


def quantized(weights: Weights, engine: dnn.Engine) -> ResNet50:
    """The int8 network, calibrated on a few of scikit-image's photos."""
    import skimage.data
    from PIL import Image

    stream = dnn.Stream(engine)
    photos = [Image.fromarray(getattr(skimage.data, name)()) for name in CALIBRATION_PHOTOS]
    ranges = calibrate(weights, stream, np.stack([preprocess(photo) for photo in photos]))
    return ResNet50(weights, stream, dtype="int8", ranges=ranges)
