"""Find the most alike pairs of sentences, with MiniLM's ONNX file from the Hugging Face hub.

    python examples/duplicates_onnx.py [--int8] [--explain] [SENTENCE...]

It needs the `onnx` and `demo` extras.
"""

import argparse
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

import primdnn as dnn
from checkpoint import read_tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 512
SENTENCES = [
    "How do I reset my password?",
    "When will my parcel arrive?",
    "Can I pay by bank transfer?",
    "I forgot my password and cannot log in.",
    "My delivery is late.",
]


def tokenize(tokenizer: Any, sentence: str) -> dict[str, NDArray[np.int64]]:
    """The model's inputs by name, for a batch of one."""
    ids = np.array([tokenizer.encode(sentence).ids[:MAX_TOKENS]], np.int64)
    mask, segments = np.ones_like(ids), np.zeros_like(ids)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": segments}


def embed(model: dnn.Model, tokenizer: Any, sentence: str) -> NDArray[np.float32]:
    """A unit vector for the sentence's meaning. The model takes any length, with no padding."""
    mean = model(**tokenize(tokenizer, sentence))[0].mean(axis=0)
    return np.asarray(mean / np.linalg.norm(mean))


def main() -> None:
    """Print the three most alike pairs."""
    parser = argparse.ArgumentParser(description="Find the most alike pairs of sentences.")
    parser.add_argument("sentences", nargs="*", default=SENTENCES, metavar="SENTENCE")
    parser.add_argument("--int8", action="store_true", help="use the quantized file")
    parser.add_argument("--explain", action="store_true", help="show what primdnn made of the file")
    args = parser.parse_args()
    if len(args.sentences) < 2:
        parser.error("give at least two sentences")

    name = "onnx/model_quantized.onnx" if args.int8 else "onnx/model.onnx"
    try:
        path, vocabulary = (hf_hub_download(REPOSITORY, file) for file in (name, "tokenizer.json"))
    except OSError as error:
        parser.error(f"cannot download {REPOSITORY}: {error}")
    model = dnn.onnx.load(path)
    tokenizer = read_tokenizer(Path(vocabulary))

    embedded = [(sentence, embed(model, tokenizer, sentence)) for sentence in args.sentences]
    pairs = [(float(u @ v), a, b) for (a, u), (b, v) in combinations(embedded, 2)]
    for similarity, a, b in sorted(pairs, reverse=True)[:3]:
        print(f"{similarity:6.3f}  {a!r} and {b!r}")
    if args.explain:
        print(f"\n{model.explain(**tokenize(tokenizer, args.sentences[0]))}")


if __name__ == "__main__":
    main()
