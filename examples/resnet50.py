"""Classify a photo with ResNet-50, written as a function and compiled.

    python examples/resnet50.py [IMAGE] [--dtype f32|bf16|int8]

It needs the `demo` extra, and downloads microsoft/resnet-50 (100 MB) on the first run.
"""

import argparse
import timeit
from pathlib import Path
from typing import Any

import primdnn as dnn
import primdnn.functional as F
import resnet50_data as data
from resnet50_int8 import quantized


def network(
    weights: data.Weights, dtype: str = "f32", engine: dnn.Engine | None = None
) -> dnn.Model:
    """A model from images (batch, 3, height, width) to logits (batch, 1000)."""

    def conv(layer: data.Layer, x: Any) -> Any:
        w, b = weights(layer)  # read while tracing, so that only the packed copy stays in memory
        return F.conv(x, w.astype(x.dtype), b, strides=layer.stride, padding=w.shape[-1] // 2)

    def relu(x: Any) -> Any:
        return F.eltwise(x, "relu")

    def forward(images: Any) -> Any:
        x = F.max_pool(relu(conv(data.STEM, images.astype(dtype))), 3, strides=2, padding=1)
        for reduce, spatial, expand, shortcut in data.bottlenecks():
            y = relu(conv(spatial, relu(conv(reduce, x))))
            x = conv(shortcut, x) if shortcut else x
            x = relu(conv(expand, y) + x)
        features = F.reduction(x, "mean", (2, 3))[:, :, 0, 0].astype("float32")
        return F.inner_product(features, *weights(data.CLASSIFIER))

    return dnn.compile(forward, engine=engine)


def main() -> None:
    """Print the profile, the top labels and the latency."""
    import skimage.data
    from PIL import Image

    parser = argparse.ArgumentParser(description="Classify a photo with ResNet-50.")
    parser.add_argument("image", nargs="?", type=Path, help="default: scikit-image's cat, Chelsea")
    parser.add_argument("--dtype", choices=("f32", "bf16", "int8"), default="f32")
    parser.add_argument("--model", type=Path, metavar="FOLDER", help=f"a copy of {data.MODEL}")
    args = parser.parse_args()
    try:
        photo = Image.open(args.image) if args.image else Image.fromarray(skimage.data.chelsea())
        images = data.preprocess(photo)[None]
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        parser.error(f"cannot read {args.image}: {error}")
    try:
        weights, labels = data.load_model(args.model)
    except Exception as error:  # the hub's client has many ways to say that it is out of reach
        if args.model:
            parser.error(f"cannot load {args.model}: {error}")
        print(f"Could not download {data.MODEL} ({type(error).__name__}).")
        print("With no network, this times seeded random weights and prints no labels.\n")
        weights, labels = data.seeded_weights, []

    engine, dtype = dnn.Engine(), args.dtype
    model = quantized(weights, engine) if dtype == "int8" else network(weights, dtype, engine)
    latency = min(timeit.repeat(lambda: model(images), number=1, repeat=20))
    print(model.profile(images), end="\n\n")
    for label, probability in data.top_labels(model(images)[0], labels) if labels else []:
        print(f"{probability:6.3f}  {label}")
    print(f"\nLatency: {latency * 1e3:.1f} ms ({dtype}, {engine.isa}, threads: {engine.threads})")


if __name__ == "__main__":
    main()
