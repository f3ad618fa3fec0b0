"""Chat with SmolLM2-135M-Instruct, or with another Llama-style checkpoint.

    python examples/generate.py [PROMPT] [--weights f32|bf16|int8|int4] [--temperature T]

With no prompt, it reads one from each line of input. It needs the `demo` extra, and downloads the
model (270 MB) on the first run.
"""

import argparse
import math
import mmap
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import primdnn as dnn
import primdnn.functional as F
from checkpoint import Checkpoint

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The types of the layers' weights, and of the embedding and the output layer.
TYPES = {
    "f32": ("f32", "f32"),
    "bf16": ("bf16", "bf16"),
    "int8": ("s8", "s8"),
    "int4": ("s4", "s8"),
}
MAX_CAPACITY = 8192
Floats = NDArray[np.float32]


def llama(files: Checkpoint, config: Any, weights: str, capacity: int) -> Callable[..., Any]:
    """One step: adds tokens to the cache at their positions, and gives the last one's logits."""
    layer_type, table_type = TYPES[weights]

    def matrix(name: str, dtype: str) -> Any:
        w = files[f"{name}.weight"].T  # read while tracing, so that only the packed copy stays
        is_coded = dnn.DataType(dtype).is_integer
        return dnn.quantize_weights(w, dtype) if is_coded else w.astype(dnn.DataType(dtype).numpy)

    def linear(x: Any, name: str) -> Any:
        bias = files[f"{name}.bias"].astype(np.float32) if f"{name}.bias" in files else None
        return F.matmul(x, matrix(name, layer_type), bias, quantize_src=True)

    def norm(x: Any, name: str) -> Any:
        return F.layer_norm(x, files[f"{name}.weight"], epsilon=config["rms_norm_eps"], rms=True)

    def step(tokens: Any, positions: Any, cache: Any) -> Any:
        count, size, length = tokens.shape[0], config["head_dim"], positions[-1:] + 1
        cos, sin = rotary_tables(config, capacity)
        table = matrix("model.embed_tokens", table_type)
        x = F.gather(table, tokens, axis=1).T.astype(np.float32)
        for index in range(config["num_hidden_layers"]):
            name, (keys, values) = f"model.layers.{index}", (cache[index, 0], cache[index, 1])
            y = norm(x, f"{name}.input_layernorm")
            q, k, v = (linear(y, f"{name}.self_attn.{part}_proj") for part in "qkv")
            q, k, v = (each.reshape(1, count, -1, size).swapaxes(1, 2) for each in (q, k, v))
            q, k = F.rotary(q, cos, sin, positions), F.rotary(k, cos, sin, positions)
            F.scatter(keys, positions, k, axis=2, out=keys)
            F.scatter(values, positions, v, axis=2, out=values)
            y = F.attention(q, keys, values, causal="bottom_right", key_lengths=length)
            x = x + linear(y.swapaxes(1, 2).reshape(count, -1), f"{name}.self_attn.o_proj")
            y = norm(x, f"{name}.post_attention_layernorm")
            gate, up = linear(y, f"{name}.mlp.gate_proj"), linear(y, f"{name}.mlp.up_proj")
            x = x + linear(F.eltwise(gate, "swish") * up, f"{name}.mlp.down_proj")
        head = table if config.get("tie_word_embeddings") else matrix("lm_head", table_type)
        return F.matmul(norm(x[-1:], "model.norm"), head, quantize_src=True).reshape(-1)

    return step


def rotary_tables(config: Any, capacity: int) -> tuple[Floats, Floats]:
    """The cosine and the sine of each position's angles."""
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    theta, size = rope.get("rope_theta", config.get("rope_theta", 10000)), config["head_dim"]
    rates = float(theta) ** (-np.arange(0, size, 2) / size)
    kind = rope.get("rope_type", rope.get("type", "default"))
    if kind == "llama3":  # stretches the slow rotations, and leaves the fast ones alone
        turns = rope["original_max_position_embeddings"] * rates / (2 * np.pi)
        limits = rope["low_freq_factor"], rope["high_freq_factor"]
        rates *= np.interp(turns, limits, (1 / rope["factor"], 1))
    elif kind != "default":
        raise ValueError(f"its rotary embedding is {kind!r}, but only default and llama3 work here")
    angles = np.outer(np.arange(capacity), rates)
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


class CacheFullError(ValueError):
    """There is no room for more tokens."""


class Decoder:
    """Call it with token ids to add them to its cache, and get the last one's logits."""

    def __init__(
        self, files: Checkpoint, weights: str, capacity: int | None, engine: dnn.Engine | None
    ) -> None:
        self.files, self.length = files, 0
        self.config = config = files.settings("config.json")
        if config.get("hidden_act", "silu") != "silu":
            raise ValueError(f"its activation is {config['hidden_act']!r}, but it must be silu")
        heads = config["num_attention_heads"]
        config["head_dim"] = config.get("head_dim") or config["hidden_size"] // heads
        self.capacity = capacity or min(config["max_position_embeddings"], MAX_CAPACITY)
        key_heads = config.get("num_key_value_heads") or heads
        dims = (config["num_hidden_layers"], 2, 1, key_heads, self.capacity, config["head_dim"])
        dtype = np.dtype(np.float32 if weights == "f32" else np.float16)
        # Only the rows in use take memory. NumPy would ask for huge pages, which all get touched.
        pages = mmap.mmap(-1, math.prod(dims) * dtype.itemsize, mmap.MAP_PRIVATE)
        self.cache = np.frombuffer(pages, dtype).reshape(dims)
        self.model = dnn.compile(llama(files, config, weights, self.capacity), engine=engine)
        for _ in range(2):  # to trace the model and pack its weights, and then to settle them
            self([0])
            self.reset()

    def __call__(self, tokens: Sequence[int]) -> Floats:
        ids, end, words = np.asarray(tokens), self.length + len(tokens), self.config["vocab_size"]
        if ids.ndim != 1 or ids.dtype.kind not in "iu" or min(tokens) < 0 or max(tokens) >= words:
            raise ValueError(f"tokens must be a list of one or more ids, from 0 to {words - 1}")
        if end > self.capacity:
            raise CacheFullError(
                f"the cache is full: it holds {self.length} of {self.capacity} tokens, and "
                f"{len(ids)} more do not fit"
            )
        logits: Floats = self.model(ids.astype(np.int64), np.arange(self.length, end), self.cache)
        self.length = end
        return logits

    def reset(self) -> None:
        """Empties the cache."""
        self.length = 0


def load(
    weights: str = "int4",
    model: str | Path = MODEL,
    *,
    capacity: int | None = None,
    engine: dnn.Engine | None = None,
) -> Decoder:
    """`model` is a folder or a name on the hub. The cache holds `capacity` tokens."""
    if weights not in TYPES:
        raise ValueError(f"weights is {weights!r}, but it must be one of {', '.join(TYPES)}")
    if capacity is not None and capacity < 1:
        raise ValueError(f"capacity is {capacity}, but it must be at least 1")
    return Decoder(Checkpoint(model), weights, capacity, engine)


def continuation(
    decoder: Decoder, logits: Floats, temperature: float, rng: np.random.Generator
) -> Iterator[int]:
    """Tokens up to the end of the turn. A temperature of 0 always takes the likeliest."""
    ends = np.atleast_1d(decoder.config.get("eos_token_id", -1))
    while True:
        # The largest of the logits plus Gumbel noise is a sample from their softmax.
        noise = temperature * rng.gumbel(size=logits.size) if temperature else 0
        if (token := int(np.argmax(logits + noise))) in ends:
            return
        yield token
        logits = decoder([token])


class Chat:
    """A conversation. The decoder's cache keeps the earlier turns."""

    def __init__(self, decoder: Decoder, temperature: float, seed: int | None, limit: int) -> None:
        self.decoder, self.temperature, self.limit = decoder, temperature, limit
        self.tokenizer, self.rng = decoder.files.tokenizer(), np.random.default_rng(seed)
        self.messages: list[dict[str, str]] = []
        self.cached: list[int] = []

    def answer(self, prompt: str) -> None:
        """Prints the reply as it comes, and then the speed."""
        self.messages.append({"role": "user", "content": prompt})
        text = self.decoder.files.chat_text(self.messages)
        tokens = list(self.tokenizer.encode(text, add_special_tokens=False).ids)
        pairs = enumerate(zip(self.cached[: self.decoder.length], tokens[:-1], strict=False))
        kept = next((i for i, (a, b) in pairs if a != b), min(self.decoder.length, len(tokens) - 1))
        self.decoder.length, start = kept, time.perf_counter()
        logits, read = self.decoder(tokens[kept:]), time.perf_counter()
        reply, shown = [], ""
        for token in continuation(self.decoder, logits, self.temperature, self.rng):
            reply.append(token)
            text = self.tokenizer.decode(reply).rstrip("\ufffd")  # a character may span tokens
            print(text[len(shown) :], end="", flush=True)
            shown = text
            if len(reply) >= self.limit:
                break
        rates = (len(tokens) - kept) / (read - start), len(reply) / (time.perf_counter() - read)
        print(f"\n[prompt: {rates[0]:.0f} tokens/s, reply: {rates[1]:.0f} tokens/s]", flush=True)
        self.messages.append({"role": "assistant", "content": shown})
        self.cached = tokens + reply


def main() -> None:
    """Answer one prompt, or each line of input."""
    parser = argparse.ArgumentParser(description="Chat with a small language model.")
    parser.add_argument("prompt", nargs="?", help="default: read prompts, one to a line")
    parser.add_argument("--weights", choices=TYPES, default="int8")
    parser.add_argument("--model", default=MODEL, help="a folder, or a name on the hub")
    parser.add_argument("--temperature", type=float, default=0, help="default: 0, which is greedy")
    parser.add_argument("--seed", type=int, help="for sampling")
    parser.add_argument("--max-tokens", type=int, default=256, help="the longest reply")
    parser.add_argument("--capacity", type=int, help="the most tokens in a conversation")
    args = parser.parse_args()
    if not 0 <= args.temperature < np.inf or args.max_tokens < 1 or (args.seed or 0) < 0:
        parser.error("--temperature and --seed must be 0 or more, and --max-tokens 1 or more")
    try:
        decoder = load(args.weights, args.model, capacity=args.capacity)
        chat = Chat(decoder, args.temperature, args.seed, args.max_tokens)
    except Exception as error:  # the hub's client has many ways to say that it is out of reach
        parser.error(f"cannot load {args.model}: {error}")
    if args.prompt is None and sys.stdin.isatty():
        print("Type a message and press Enter. Ctrl-D ends the chat.")
    try:
        for prompt in filter(str.strip, sys.stdin) if args.prompt is None else [args.prompt]:
            chat.answer(prompt.strip())
    except CacheFullError as error:
        sys.exit(f"\n{error}. Start a new chat, or raise --capacity.")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
