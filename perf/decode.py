"""Text generation beside llama.cpp and ONNX Runtime, in tokens a second."""

from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from primdnn.cli.table import progress

from . import decode_files
from .decode_files import LONG_PROMPT, PROMPT
from .harness import FULL, Pace, Worker
from .libraries import Settings, UnsupportedError
from .study import Study, record, selected
from .versus import OURS

_LLAMA_CPP = ("llama.cpp", "llama.cpp with flash attention")


class _Contest(NamedTuple):
    peers: tuple[str, ...]
    prompt_target: float
    decode_target: float


_CONTESTS = {
    "int4": _Contest(_LLAMA_CPP, 1.6, 1.8),
    "int8": _Contest(_LLAMA_CPP, 1.6, 1.6),
    "bf16": _Contest(_LLAMA_CPP, 1.5, 1.4),
    "onnx": _Contest(("onnxruntime",), 1.2, 1.3),
}


def _divergence(logits: Any, expected: Any) -> float:
    """The mean KL divergence of the logits' distributions from the expected ones."""
    q, p = (x - np.logaddexp.reduce(x, axis=1, keepdims=True) for x in (logits, expected))
    return float(np.mean(np.sum(np.exp(p) * (p - q), axis=1, dtype=float)))


def _opened(stack: ExitStack, weights: str, settings: Settings) -> dict[str, Worker]:
    """Ours first, and then the peers."""
    workers = {}
    for runtime in (*_CONTESTS[weights].peers, OURS):
        workers[runtime] = stack.enter_context(Worker("decoders", settings))
        workers[runtime].ask("use", "open", runtime, weights)
    return {OURS: workers.pop(OURS), **workers}


def _race(weights: str, settings: Settings, rounds: int) -> tuple[Any, list[float]]:
    """Each runtime's best rates for the prompt and for decoding, and its divergence."""
    with ExitStack() as stack:
        workers, rates = _opened(stack, weights, settings), []
        for index in range(rounds):
            # A real chat never meets a cache length twice, so none may have been planned before.
            if index and weights == "onnx":
                workers[OURS].ask("use", "open", OURS, weights)
            rates.append(
                [(w.ask("use", "read", PROMPT), w.ask("use", "decode")) for w in workers.values()]
            )
        expected = decode_files.expected_logits()
        errors = [_divergence(w.ask("use", "all_logits"), expected) for w in workers.values()]
    return np.max(rates, axis=0), errors


def decode(settings: Settings, pace: Pace, wanted: list[str]) -> dict[str, Any]:
    """A prompt of 128 tokens, and then 64 tokens one at a time."""
    rows: list[list[Any]] = []
    verdicts, wrong = [], []
    for weights in progress(selected(_CONTESTS, wanted)):
        try:
            rates, (error, *errors) = _race(weights, settings, 5 if pace is FULL else 3)
        except UnsupportedError as reason:
            verdicts.append(f"{weights} skipped, as {reason}")
            continue
        ours, theirs, contest = rates[0], rates[1:].max(axis=0), _CONTESTS[weights]
        prompt, step = ours / theirs
        rows.append([weights, ours[0], theirs[0], prompt, ours[1], theirs[1], step])
        rows[-1] += [1000 * error, 1000 * min(errors)]
        verdicts.append(
            f"{weights} prompt {prompt:.2f}x (target {contest.prompt_target}x), "
            f"decode {step:.2f}x (target {contest.decode_target}x)"
        )
        if not error <= 1.15 * min(errors) + 0.005:
            wrong.append(
                f"{weights}: the KL divergence is {error:.4f}, the peer's {min(errors):.4f}"
            )
    columns = ["weights", "prompt", "peer", "ratio", "decode", "peer", "ratio", "KL x 1000", "peer"]
    return record("Tokens a second", columns, rows, "; ".join(verdicts), wrong)


def decode_long(settings: Settings, pace: Pace, wanted: list[str]) -> dict[str, Any]:
    """Decoding with 2,000 tokens in the cache, and how much of the memory bandwidth it uses."""
    title, rows = "Decoding at a length of 2,000", []
    columns = ["weights", "decode", "peer", "ratio", "GB/s", "NumPy's GB/s", "share"]
    for weights in progress(selected(["int4"], wanted)):
        with ExitStack() as stack:
            try:
                workers = list(_opened(stack, weights, settings).values())
            except UnsupportedError as reason:
                return record(title, columns, [], f"skipped, as {reason}")
            for worker in workers:
                worker.ask("use", "read", LONG_PROMPT)
            ours, *theirs = np.max([[w.ask("use", "decode") for w in workers] for _ in range(3)], 0)
            most = workers[0].ask("use", "bandwidth")
        used = ours * decode_files.bytes_per_token(weights, LONG_PROMPT)
        rows.append([weights, ours, max(theirs), ours / max(theirs), used / 1e9, most / 1e9])
        rows[-1].append(used / most)
    verdicts = [f"{row[0]} {row[3]:.2f}x, at {row[6]:.0%} of the memory bandwidth" for row in rows]
    return record(title, columns, rows, "; ".join(verdicts))


STUDIES: dict[str, Study] = {"decode": decode, "decode-long": decode_long}
