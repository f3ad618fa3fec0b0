"""Rank sentences against a query with the all-MiniLM-L6-v2 transformer.

    python examples/minilm.py [QUERY SENTENCE...]

It needs the `demo` extra, and downloads the model (90 MB) on the first run.
"""

import argparse
import functools
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import primdnn as dnn

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS, HEADS, WIDTH, MAX_TOKENS = 6, 12, 384, 512
QUERY = "How do I make my program run faster?"
SENTENCES = (
    "Profile the code first, then optimise the loop that takes the most time.",
    "The cat slept in the sun all afternoon.",
    "Caches and vector instructions can speed up software a great deal.",
    "She trained for months to run a faster marathon.",
    "Add the eggs one at a time and beat well.",
)

Floats = NDArray[np.float32]
Tensors = Callable[[str], Floats]


class Linear:
    """A matmul whose weights are packed once, and then serve inputs of any length."""

    def __init__(
        self, stream: dnn.Stream, tensors: Tensors, names: Sequence[str], *post_ops: dnn.PostOp
    ) -> None:
        weights = np.concatenate([tensors(f"{name}.weight") for name in names]).T
        self.bias = np.concatenate([tensors(f"{name}.bias") for name in names])
        self.stream, self.attr = stream, dnn.Attr(post_ops=post_ops)
        pd = self._describe(128, dnn.MemoryDesc(weights.shape, "f32", "any"))
        pd.init()
        self.weights = dnn.Memory(pd.args["weights"])
        dnn.reorder(stream, weights, self.weights)

    def _describe(self, length: int, weights: dnn.MemoryDesc) -> dnn.PrimitiveDesc:
        inputs, outputs = weights.dims
        desc = dnn.MatmulDesc(
            src=dnn.MemoryDesc((length, inputs)),
            weights=weights,
            bias=dnn.MemoryDesc((outputs,)),
            dst=dnn.MemoryDesc((length, outputs)),
        )
        return dnn.PrimitiveDesc(self.stream.engine, desc, self.attr)

    def __call__(self, src: Floats, dst: Floats) -> None:
        """Write `src @ weights + bias`, then the post-ops, to `dst`."""
        primitive = dnn.Primitive(self._describe(len(src), self.weights.desc))
        primitive.execute(self.stream, src=src, weights=self.weights, bias=self.bias, dst=dst)


class Block:
    """One encoder layer. Both residuals are added in place by their matmuls."""

    def __init__(self, stream: dnn.Stream, tensors: Tensors, name: str) -> None:
        linear = functools.partial(Linear, stream, tensors)
        self.stream = stream
        self.qkv = linear([f"{name}.attention.self.{part}" for part in ("query", "key", "value")])
        self.project = linear([f"{name}.attention.output.dense"], dnn.PostOp.sum())
        self.expand = linear([f"{name}.intermediate.dense"], dnn.PostOp.eltwise("gelu_erf"))
        self.contract = linear([f"{name}.output.dense"], dnn.PostOp.sum())
        self.first_norm = layer_norm(stream, tensors, f"{name}.attention.output.LayerNorm")
        self.second_norm = layer_norm(stream, tensors, f"{name}.output.LayerNorm")

    def __call__(self, hidden: Floats, scratch: Floats) -> None:
        """Update `hidden` (length, 384), with four times its size of `scratch`."""
        length = len(hidden)
        qkv, context = np.split(scratch, [3 * hidden.size])
        self.qkv(hidden, qkv.reshape(length, -1))
        # Heads are strided views: nothing is transposed or copied.
        query, key, value = qkv.reshape(1, length, 3, HEADS, -1).transpose(2, 0, 3, 1, 4)
        heads = context.reshape(1, length, HEADS, -1).swapaxes(1, 2)
        run(
            self.stream,
            dnn.AttentionDesc,
            {"query": query, "key": key, "value": value, "dst": heads},
        )
        self.project(context.reshape(length, -1), hidden)
        self.first_norm(hidden)
        self.expand(hidden, scratch.reshape(length, -1))
        self.contract(scratch.reshape(length, -1), hidden)
        self.second_norm(hidden)


def run(
    stream: dnn.Stream, descriptor: Callable[..., Any], arrays: dict[str, Floats], **fields: Any
) -> None:
    """Execute a primitive whose tensors are described by the arrays themselves."""
    tensors = {name: dnn.MemoryDesc.from_array(array) for name, array in arrays.items()}
    pd = dnn.PrimitiveDesc(stream.engine, descriptor(**tensors, **fields))
    dnn.Primitive(pd).execute(stream, **arrays)


def layer_norm(stream: dnn.Stream, tensors: Tensors, name: str) -> Callable[[Floats], None]:
    """A function that normalizes its argument in place."""
    scale, shift = tensors(f"{name}.weight"), tensors(f"{name}.bias")

    def normalize(x: Floats) -> None:
        rows = dnn.MemoryDesc.from_array(x)
        pd = dnn.PrimitiveDesc(stream.engine, dnn.LayerNormDesc(src=rows, dst=rows, epsilon=1e-12))
        dnn.Primitive(pd).execute(stream, src=x, scale=scale, shift=shift, dst=x)

    return normalize


class MiniLM:
    """The encoder. It records a plan for each length that it meets. One caller at a time."""

    def __init__(self, tensors: Tensors, stream: dnn.Stream) -> None:
        self.stream = stream
        self.words = tensors("embeddings.word_embeddings.weight")
        self.positions = tensors("embeddings.position_embeddings.weight")
        self.positions = self.positions + tensors("embeddings.token_type_embeddings.weight")[0]
        self.norm = layer_norm(stream, tensors, "embeddings.LayerNorm")
        self.blocks = [Block(stream, tensors, f"encoder.layer.{i}") for i in range(LAYERS)]
        self.hidden: Floats = dnn.Memory(dnn.MemoryDesc((MAX_TOKENS, WIDTH))).numpy()
        self.scratch: Floats = dnn.Memory(dnn.MemoryDesc((4 * self.hidden.size,))).numpy()
        self.plans: dict[int, dnn.Plan] = {}

    def encode(self, tokens: Sequence[int] | NDArray[np.int64]) -> Floats:
        """The last hidden state (length, 384) of up to 512 tokens."""
        hidden = self.hidden[: len(tokens)]
        if len(tokens) not in self.plans:
            self.plans[len(tokens)] = self._record(hidden)
        hidden[...] = self.words[tokens]
        self.plans[len(tokens)].run(self.stream).wait()
        return hidden.copy()

    def embed(self, tokens: Sequence[int]) -> Floats:
        """The unit vector of a text. One beyond the model's 512 positions goes in pieces."""
        start, *words, end = tokens
        step = MAX_TOKENS - 2
        pieces = [[start, *words[i : i + step], end] for i in range(0, len(words) or 1, step)]
        total = np.sum([self.encode(piece).sum(axis=0) for piece in pieces], axis=0)
        return np.asarray(total / np.linalg.norm(total), np.float32)

    def _record(self, hidden: Floats) -> dnn.Plan:
        with self.stream.record() as plan:
            operands = {"src0": hidden, "src1": self.positions[: len(hidden)], "dst": hidden}
            run(self.stream, dnn.BinaryDesc, operands, algorithm="add")
            self.norm(hidden)
            for block in self.blocks:
                block(hidden, self.scratch[: 4 * hidden.size])
        return plan


def load_model(folder: Path | None = None) -> tuple[Tensors, Callable[[str], list[int]]]:
    """The checkpoint's tensors by name, and the tokenizer, from a folder or the hub."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open
    from tokenizers import Tokenizer

    vocabulary, checkpoint = (
        folder / name if folder else Path(hf_hub_download(MODEL, name))
        for name in ("tokenizer.json", "model.safetensors")
    )

    def tensors(name: str) -> Floats:
        with safe_open(checkpoint, "np") as file:
            return np.asarray(file.get_tensor(name), np.float32)

    settings = Tokenizer.from_file(str(vocabulary))
    settings.padding = settings.truncation = None
    tokenizer = settings.compile()
    return tensors, lambda text: list(tokenizer.encode(text).ids)


def main() -> None:
    """Print the sentences, the most similar first."""
    parser = argparse.ArgumentParser(description="Rank sentences against a query.")
    parser.add_argument("query", nargs="?", default=QUERY)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, metavar="sentence")
    parser.add_argument("--model", type=Path, metavar="FOLDER", help=f"a local copy of {MODEL}")
    args = parser.parse_args()
    try:
        tensors, tokenize = load_model(args.model)
    except Exception as error:  # the hub's client has many ways to say that it is out of reach
        parser.error(f"cannot load {args.model or MODEL}: {error}")
    model = MiniLM(tensors, dnn.Stream(dnn.Engine()))

    start = time.perf_counter()
    query, *vectors = (model.embed(tokenize(text)) for text in (args.query, *args.sentences))
    elapsed = time.perf_counter() - start
    print(f"Query: {args.query}\n")
    for score, sentence in sorted(zip(np.dot(vectors, query), args.sentences, strict=True))[::-1]:
        print(f"{score:6.3f}  {sentence}")
    print(f"\n{1 + len(vectors)} texts in {elapsed * 1e3:.0f} ms, with a plan recorded per length")


if __name__ == "__main__":
    main()
