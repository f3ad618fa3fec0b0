"""Train a small convolutional network on scikit-learn's 8 x 8 digits.

    python examples/train_digits.py [--epochs N] [--seed N]

The forward pass, the backward pass and the update are all primitives, recorded as one plan.
NumPy only holds the buffers, shuffles the data and keeps score.
"""

import argparse
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import primdnn as dnn

BATCH, LEARNING_RATE, MOMENTUM = 32, 0.03, 0.9
RELU = dnn.Attr(post_ops=[dnn.PostOp.eltwise("relu")])

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Tensor:
    """A value and its gradient, in one layout."""

    value: dnn.Memory
    gradient: dnn.Memory

    @classmethod
    def zeros(cls, desc: dnn.MemoryDesc) -> "Tensor":
        """Allocate both."""
        return cls(dnn.Memory(desc), dnn.Memory(desc))

    @property
    def desc(self) -> dnn.MemoryDesc:
        """The descriptor of either."""
        return self.value.desc


class Network:
    """Two convolutions, a max pooling and a classifier, with softmax cross-entropy as the loss."""

    def __init__(self, stream: dnn.Stream, rng: np.random.Generator) -> None:
        self.stream, self.rng = stream, rng
        self.parameters: list[Tensor] = []
        self.tape: list[Callable[[], object]] = []
        self.images = Tensor.zeros(dnn.MemoryDesc((BATCH, 1, 8, 8)))
        self.targets = dnn.Memory(dnn.MemoryDesc((BATCH, 10)))
        self.rate = np.zeros(1, np.float32)  # an array, so that the plan reads it on each run

        with stream.record() as self.forward:
            x = self._weighted(dnn.ConvolutionDesc, self.images, (16, 1, 3, 3), RELU, padding=1)
            x = self._weighted(dnn.ConvolutionDesc, x, (32, 16, 3, 3), RELU, padding=1)
            logits = self._weighted(dnn.InnerProductDesc, self._max_pool(x), (10, 32, 4, 4))
            self.probabilities = dnn.Memory(logits.desc)
            softmax = dnn.SoftmaxDesc(src=logits.desc, dst=logits.desc)
            self._execute(softmax, src=logits.value, dst=self.probabilities)
        with stream.record() as self.backward:
            self._add(logits.gradient, (self.probabilities, 1 / BATCH), (self.targets, -1 / BATCH))
            for step in reversed(self.tape):
                step()
            for parameter in self.parameters:
                velocity = dnn.Memory(parameter.desc)
                self._add(velocity, (velocity, MOMENTUM), (parameter.gradient, 1.0))
                self._add(parameter.value, (parameter.value, 1.0), (velocity, self.rate))

    def predict(self, images: Floats) -> Floats:
        """The probability of each digit, for up to a batch of images."""
        self.images.value.numpy()[: len(images)] = images
        self.forward.run(self.stream).wait()
        return np.array(self.probabilities.numpy()[: len(images)], np.float32)

    def train(self, images: Floats, labels: NDArray[np.int64], rate: float) -> float:
        """Take one step down the gradient on a whole batch, and return its loss."""
        loss = -np.log(self.predict(images)[np.arange(BATCH), labels] + 1e-12).mean()
        self.targets.numpy()[...] = np.eye(10)[labels]
        self.rate[0] = -rate
        self.backward.run(self.stream).wait()
        return float(loss)

    def _describe(
        self, desc: Any, attr: dnn.Attr | None = None, hint: dnn.PrimitiveDesc | None = None
    ) -> dnn.PrimitiveDesc:
        pd = dnn.PrimitiveDesc(self.stream.engine, desc, attr, hint=hint)
        if pd.init() != dnn.Status.SUCCESS:
            raise SystemExit(pd.explain())
        return pd

    def _execute(self, desc: Any, attr: dnn.Attr | None = None, **args: Any) -> None:
        pd = desc if isinstance(desc, dnn.PrimitiveDesc) else self._describe(desc, attr)
        dnn.Primitive(pd).execute(self.stream, **args)

    def _add(
        self, dst: dnn.Memory, first: tuple[dnn.Memory, Any], second: tuple[dnn.Memory, Any]
    ) -> None:
        """Write the weighted sum of two (tensor, weight) pairs."""
        self._execute(
            dnn.SumDesc(srcs=[dst.desc, dst.desc], dst=dst.desc),
            dnn.Attr(scales={"src0": (), "src1": ()}),
            src0=first[0],
            src0_scale=first[1],
            src1=second[0],
            src1_scale=second[1],
            dst=dst,
        )

    def _weighted(
        self,
        descriptor: Callable[..., Any],
        x: Tensor,
        dims: tuple[int, ...],
        relu: dnn.Attr | None = None,
        **window: int,
    ) -> Tensor:
        weights, bias = (Tensor.zeros(dnn.MemoryDesc(shape)) for shape in (dims, dims[:1]))
        weights.value.numpy()[...] = self.rng.normal(0, math.sqrt(2 / math.prod(dims[1:])), dims)
        self.parameters += [weights, bias]
        desc = descriptor(
            prop_kind="forward_training", src=x.desc, weights=weights.desc, bias=bias.desc, **window
        )
        pd = self._describe(desc, relu)
        y = Tensor.zeros(pd.args["dst"])
        self._execute(pd, src=x.value, weights=weights.value, bias=bias.value, dst=y.value)

        def backward() -> None:
            gradient = y.gradient
            if relu:  # the fused ReLU kept no input, so its gradient comes from its output
                gradient = dnn.Memory(y.desc)
                gate = dnn.EltwiseDesc(
                    prop_kind="backward_data",
                    algorithm="relu",
                    src=y.desc,
                    dst=y.desc,
                    use_dst=True,
                )
                self._execute(gate, dst=y.value, diff_dst=y.gradient, diff_src=gradient)
            self._execute(
                replace(desc, prop_kind="backward_weights", dst=y.desc),
                src=x.value,
                diff_dst=gradient,
                diff_weights=weights.gradient,
                diff_bias=bias.gradient,
            )
            if x is not self.images:
                self._execute(
                    replace(desc, prop_kind="backward_data", dst=y.desc),
                    weights=weights.value,
                    diff_dst=gradient,
                    diff_src=x.gradient,
                )

        self.tape.append(backward)
        return y

    def _max_pool(self, x: Tensor) -> Tensor:
        desc = dnn.PoolingDesc(prop_kind="forward_training", algorithm="max", src=x.desc, kernel=2)
        pd = self._describe(desc)
        y, workspace = Tensor.zeros(pd.args["dst"]), dnn.Memory(pd.args["workspace"])
        self._execute(pd, src=x.value, dst=y.value, workspace=workspace)
        backward = self._describe(replace(desc, prop_kind="backward_data", dst=y.desc), hint=pd)
        self.tape.append(
            lambda: self._execute(
                backward, workspace=workspace, diff_dst=y.gradient, diff_src=x.gradient
            )
        )
        return y


def train(epochs: int, seed: int) -> Iterator[tuple[float, float]]:
    """Yield each epoch's training loss, and its accuracy on the fifth of the data held out."""
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 8 - 1).astype(np.float32).reshape(-1, 1, 8, 8)
    rng = np.random.default_rng(seed)
    held_out, training = np.split(rng.permutation(len(images)), [len(images) // 5])
    network = Network(dnn.Stream(dnn.Engine()), rng)
    for epoch in range(epochs):
        batches = rng.permutation(training)[: len(training) // BATCH * BATCH].reshape(-1, BATCH)
        rate = LEARNING_RATE * (1 - epoch / epochs)
        losses = [network.train(images[batch], labels[batch], rate) for batch in batches]
        parts = np.split(held_out, range(BATCH, len(held_out), BATCH))
        guesses = np.concatenate([network.predict(images[part]).argmax(axis=1) for part in parts])
        yield float(np.mean(losses)), float(np.mean(guesses == labels[held_out]))


def main() -> None:
    """Train, with a line of progress per epoch."""
    parser = argparse.ArgumentParser(description="Train a small network on handwritten digits.")
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.epochs < 1 or args.seed < 0:
        parser.error("--epochs must be at least 1, and --seed at least 0")
    start = time.perf_counter()
    for epoch, (loss, accuracy) in enumerate(train(args.epochs, args.seed), 1):
        print(
            f"epoch {epoch:2}/{args.epochs}  loss {loss:.4f}  held out {accuracy:.1%}", flush=True
        )
    print(f"Held-out accuracy: {accuracy:.1%}, after {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
