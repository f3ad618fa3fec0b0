"""What an ONNX model costs before its calls repeat: new shapes, loading, memory, a large graph."""

import compileall
import importlib
import itertools
import random
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from primdnn.cli.table import progress

from .harness import FULL, Pace, Worker
from .libraries import Settings
from .onnx_feeds import SIZES, VARYING_SIZES, Feeds, feeds
from .onnx_files import chain_file, onnx_file
from .study import Study, record, selected
from .suites.onnx_models import tolerance
from .versus import OURS, disagreement

_RUNTIMES = (OURS, "onnxruntime", "openvino")
_MIB = 1 << 20
# Calls before the peak is read, since some runtimes allocate for good only in the second.
_SETTLING_CALLS = 2


def new_shapes(settings: Settings, pace: Pace, wanted: list[str]) -> dict[str, Any]:
    """Each call has a shape that its process has not seen. The two runtimes take turns."""
    rows: list[list[Any]] = []
    wrong = []
    for model in progress(selected(VARYING_SIZES, wanted)):
        first, *sizes = random.Random(0).sample(VARYING_SIZES[model], 3 * pace.rounds + 1)
        times = []
        with Worker("fresh", settings) as ours, Worker("fresh", settings) as theirs:
            for worker, runtime in zip((ours, theirs), _RUNTIMES, strict=False):
                worker.ask("use", "first_result", runtime, onnx_file(model), feeds(model, first))
            for size in sizes:
                our_time, result = ours.ask("use", "call", feeds(model, size))
                their_time, expected = theirs.ask("use", "call", feeds(model, size))
                times.append((our_time, their_time))
                if how := disagreement(result, expected, tolerance(model)):
                    wrong.append(f"{model} at {size}: {how}")
            peaks = [_peak(ours), _peak(theirs)]
        ratio = statistics.median(peer / own for own, peer in times)
        rows.append([model, *np.median(times, axis=0) * 1e3, ratio, *peaks, peaks[0] / peaks[1]])
    columns = ["model", f"{OURS} ms", "onnxruntime ms", "speed"]
    columns += [f"{OURS} MiB", "onnxruntime MiB", "memory"]
    speed = min((row[3] for row in rows), default=np.nan)
    memory = max((row[6] for row in rows), default=np.nan)
    verdict = f"at least {speed:.2f}x ONNX Runtime's speed (target 0.8x)"
    verdict += f", in at most {memory:.2f}x its memory (target 1.25x)"
    return record("Shapes never seen before", columns, rows, verdict, wrong)


def loading(settings: Settings, pace: Pace, wanted: list[str]) -> dict[str, Any]:
    """From the import to the first result, and the peak memory, each in a process of its own."""
    _compile_bytecode()
    rows: list[list[Any]] = []
    for model in progress(selected(SIZES, wanted)):
        path, inputs = onnx_file(model), feeds(model, SIZES[model])
        path.read_bytes()  # or the first runtime alone would wait for the disk
        rounds = [
            [_start(runtime, path, inputs, settings) for runtime in _RUNTIMES]
            for _ in range(_rounds(pace))
        ]
        rows.append([model, *np.min(rounds, axis=0).T.ravel()])
    columns = ["model", *(f"{name} {unit}" for unit in ("s", "MiB") for name in _RUNTIMES)]
    time, openvino_time, memory = (
        _mean(row[ours] / row[peer] for row in rows) for ours, peer in ((1, 2), (1, 3), (4, 5))
    )
    verdict = f"{time:.2f}x ONNX Runtime's time (target at most 2x)"
    verdict += f" and {openvino_time:.2f}x OpenVINO's (under 1x)"
    verdict += f"; peak memory {memory:.2f}x ONNX Runtime's (at most 1.25x)"
    return record("From load to first result", columns, rows, verdict)


def long_chain(settings: Settings, pace: Pace, wanted: list[str]) -> dict[str, Any]:
    """Whether loading is linear in the nodes. The time of a one-node model is taken off."""
    lengths, inputs = (1, 5_000, 50_000), {"x": np.ones((4, 16), np.float32)}
    best = dict.fromkeys(lengths, np.inf)
    for _, length in progress(list(itertools.product(range(_rounds(pace)), lengths))):
        best[length] = min(best[length], _start(OURS, chain_file(length), inputs, settings)[0])
    fixed, short, long = best.values()
    rows = [[f"{length:,}", seconds] for length, seconds in best.items()]
    verdict = f"{(long - fixed) / (short - fixed):.1f}x the time (target about 10x)"
    return record("Ten times the nodes", ["nodes", "seconds to first result"], rows, verdict)


def _compile_bytecode() -> None:
    """pip has done this for the peers, but it does not for an editable install."""
    for package in ("", ".graph", ".primitives", ".engine", ".cdefs"):
        compileall.compile_dir(importlib.import_module(f"primdnn{package}").__path__[0], quiet=1)


def _start(runtime: str, path: Path, inputs: Feeds, settings: Settings) -> tuple[float, float]:
    """The seconds to the first result, and the peak MiB."""
    with Worker("fresh", settings) as worker:
        seconds = worker.ask("use", "first_result", runtime, path, inputs)
        for _ in range(_SETTLING_CALLS):
            worker.ask("use", "call", inputs)
        return seconds, _peak(worker)


def _rounds(pace: Pace) -> int:
    return 2 if pace == FULL else 1


def _peak(worker: Worker) -> float:
    return float(worker.ask("peak_memory") or np.nan) / _MIB


def _mean(ratios: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(ratios) or [np.nan]))))


STUDIES: dict[str, Study] = {
    "onnx-shapes": new_shapes,
    "onnx-load": loading,
    "onnx-chain": long_chain,
}
