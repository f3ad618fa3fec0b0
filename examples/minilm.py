"""Rank sentences against a query with the all-MiniLM-L6-v2 transformer.

    python examples/minilm.py [QUERY SENTENCE...]

It needs the `demo` extra, and downloads the model (90 MB) on the first run.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import primdnn as dnn
import primdnn.functional as F
from checkpoint import Checkpoint

MODEL, LAYERS, HEADS, MAX_WORDS = "sentence-transformers/all-MiniLM-L6-v2", 6, 12, 510
QUERY = "How do I make my program run faster?"
SENTENCES = (
    "Profile the code first, then optimise the loop that takes the most time.",
    "The cat slept in the sun all afternoon.",
    "Caches and vector instructions can speed up software a great deal.",
    "She trained for months to run a faster marathon.",
    "Add the eggs one at a time and beat well.",
)


def encoder(files: Checkpoint, engine: dnn.Engine | None = None) -> dnn.Model:
    """A model from tokens and their positions, up to 512, to the last hidden state."""

    def linear(x: Any, name: str) -> Any:
        return F.inner_product(x, files[f"{name}.weight"], files[f"{name}.bias"])

    def norm(x: Any, name: str) -> Any:
        return F.layer_norm(x, files[f"{name}.weight"], files[f"{name}.bias"], epsilon=1e-12)

    def forward(tokens: Any, positions: Any) -> Any:
        x = F.gather(files["embeddings.word_embeddings.weight"], tokens)
        x += F.gather(files["embeddings.position_embeddings.weight"], positions)
        x = norm(x + files["embeddings.token_type_embeddings.weight"][0], "embeddings.LayerNorm")
        for name in (f"encoder.layer.{index}" for index in range(LAYERS)):
            qkv = [linear(x, f"{name}.attention.self.{part}") for part in ("query", "key", "value")]
            heads = F.attention(*(y.reshape(1, x.shape[0], HEADS, -1).swapaxes(1, 2) for y in qkv))
            y = linear(heads.swapaxes(1, 2).reshape(x.shape), f"{name}.attention.output.dense")
            x = norm(y + x, f"{name}.attention.output.LayerNorm")
            y = F.eltwise(linear(x, f"{name}.intermediate.dense"), "gelu_erf")
            x = norm(linear(y, f"{name}.output.dense") + x, f"{name}.output.LayerNorm")
        return x

    return dnn.compile(forward, engine=engine)


def embed(model: dnn.Model, tokens: list[int]) -> Any:
    """The unit vector of a text. One that is too long for the model goes in pieces."""
    start, *words, end = tokens
    pieces = [[start, *words[i : i + MAX_WORDS], end] for i in range(0, len(words) or 1, MAX_WORDS)]
    total = sum(model(np.array(piece), np.arange(len(piece))).sum(axis=0) for piece in pieces)
    return total / np.linalg.norm(total)


def main() -> None:
    """Print the sentences, the most similar first."""
    parser = argparse.ArgumentParser(description="Rank sentences against a query.")
    parser.add_argument("query", nargs="?", default=QUERY)
    parser.add_argument("sentences", nargs="*", default=SENTENCES, metavar="sentence")
    parser.add_argument("--model", type=Path, metavar="FOLDER", help=f"a local copy of {MODEL}")
    args = parser.parse_args()
    try:
        files = Checkpoint(args.model or MODEL)
        model, tokenizer = encoder(files), files.tokenizer()
    except Exception as error:  # the hub's client has many ways to say that it is out of reach
        parser.error(f"cannot load {args.model or MODEL}: {error}")
    query, *rest = (embed(model, tokenizer.encode(t).ids) for t in (args.query, *args.sentences))
    print(f"Query: {args.query}\n")
    for score, sentence in sorted(zip(np.dot(rest, query), args.sentences, strict=True))[::-1]:
        print(f"{score:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
