"""Run the box head of a Faster R-CNN detector: ROI align, two hidden layers, classes and offsets.

    python examples/roi_head.py [--boxes N] [--pool]

The head is recorded once, and reads its features and boxes afresh on each run. Its weights and
inputs are seeded noise, so this shows the wiring and the speed, and detects nothing.
"""

import argparse
import time
from math import prod

import numpy as np
from numpy.typing import NDArray

import primdnn as dnn

FEATURES, STRIDE, BINS, HIDDEN, CLASSES = (1, 256, 50, 68), 16, 7, 1024, 91
RELU = dnn.Attr(post_ops=[dnn.PostOp.eltwise("relu")])

Floats = NDArray[np.float32]
describe = dnn.MemoryDesc.from_array


def propose(rng: np.random.Generator, count: int) -> Floats:
    """Rows of (batch, x1, y1, x2, y2) in the image's pixels."""
    sides = rng.uniform(32, 300, (count, 2))
    corners = rng.uniform(0, np.array(FEATURES[:1:-1]) * STRIDE - sides)
    return np.column_stack([np.zeros(count), corners, corners + sides]).astype(np.float32)


def linear(
    stream: dnn.Stream, rng: np.random.Generator, x: Floats, size: int, attr: dnn.Attr | None = None
) -> Floats:
    """A fully connected layer over all of `x` but its first axis."""
    scale = np.float32((2 / prod(x.shape[1:])) ** 0.5)
    weights = rng.standard_normal((size, *x.shape[1:]), np.float32) * scale
    desc = dnn.InnerProductDesc(
        src=describe(x), weights=dnn.MemoryDesc(weights.shape, "f32", "any")
    )
    return dnn.prepare(desc, attr, stream=stream, weights=weights)(src=x)


def main() -> None:
    """Records the head, runs it on new boxes and prints where the time goes."""
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("--boxes", type=int, default=300, help="proposals (default 300)")
    parser.add_argument("--pool", action="store_true", help="ROI max pooling in place of align")
    args = parser.parse_args()
    if args.boxes < 1:
        parser.error(f"--boxes is {args.boxes}, but it must be at least 1")

    rng, stream = np.random.default_rng(0), dnn.Stream(dnn.Engine())
    features, boxes = rng.standard_normal(FEATURES, np.float32), propose(rng, args.boxes)
    crop = (dnn.RoiPoolingDesc if args.pool else dnn.RoiAlignDesc)(
        algorithm="max" if args.pool else "avg",
        src=describe(features),
        rois=describe(boxes),
        output_size=BINS,
        spatial_scale=1 / STRIDE,
    )
    with stream.record() as plan:
        x = dnn.prepare(crop, stream=stream)(src=features, rois=boxes)
        for _ in range(2):
            x = linear(stream, rng, x, HIDDEN, RELU)
        logits, offsets = linear(stream, rng, x, CLASSES), linear(stream, rng, x, 4 * CLASSES)
        scores = dnn.prepare(dnn.SoftmaxDesc(src=describe(logits)), stream=stream)(src=logits)

    times = []
    for _ in range(5):
        boxes[...] = propose(rng, args.boxes)
        start = time.perf_counter()
        plan.run(stream).wait()
        times.append(time.perf_counter() - start)
    print(plan.profile(stream))
    print(f"\n{args.boxes} boxes in {min(times) * 1e3:.1f} ms")
    print(f"scores {scores.shape}, offsets {offsets.shape}")


if __name__ == "__main__":
    main()
