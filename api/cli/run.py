"""`primdnn run`: run an ONNX file, time it, and compare it with ONNX Runtime."""

from __future__ import annotations

import argparse
import json
import math
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import primdnn as dnn
from primdnn.engine.errors import printable
from primdnn.graph.progress import watching

from .model_inputs import by_name, parse_shape, read_npy, seeded_inputs
from .model_outputs import Arrays, as_arrays, check_writable, largest_difference, write_npz
from .plot import plot_times
from .problem import InputError, quote
from .table import LoadingBars, format_table, milliseconds
from .timing import best_time

if TYPE_CHECKING:
    from primdnn.graph.frontends.onnx.model import OnnxModel

_SECONDS = 0.5
# Two runtimes take turns, since a machine's speed drifts.
_TURNS = 2
_PROFILES = 3
_PLOTTED_STEPS = 40


def run(args: argparse.Namespace, engine: dnn.Engine) -> int:
    """Print the model's inputs, outputs and times."""
    if args.output:
        check_writable(args.output)
    with warnings.catch_warnings(record=True) as caught, watching(LoadingBars()):
        warnings.simplefilter("always", dnn.PerformanceWarning)
        model, feeds, outputs, first_seconds = _first_run(args, engine)
    for warning in caught:
        _note(str(warning.message))
    if args.output:
        write_npz(args.output, outputs)

    calls: list[Callable[[], Any]] = [lambda: model.run(feeds)]
    if args.compare and (peer := _onnxruntime(args.model, feeds, engine.threads)):
        calls.append(peer)
    seconds, *peer_seconds = _best_times(calls, _SECONDS if args.time is None else args.time)
    record: dict[str, Any] = {
        "model": str(args.model),
        "isa": engine.isa,
        "threads": engine.threads,
        "inputs": _described(feeds),
        "outputs": _described(outputs),
        "first_result_ms": first_seconds * 1e3,
        "ms": seconds * 1e3,
    }
    if peer_seconds:
        difference = largest_difference(outputs, _named(model, calls[1]()))
        record["onnxruntime_ms"] = peer_seconds[0] * 1e3
        record["largest_difference"] = difference if math.isfinite(difference) else None
    steps = _best_steps(model, feeds) if args.profile or args.plot else []
    if args.profile:
        record["profile"] = [
            {"name": s.name, "impl": s.impl_name, "ms": s.time * 1e3, "nodes": list(s.nodes)}
            for s in steps
        ]
    print(json.dumps(record, indent=1) if args.json else _report(record))
    if args.plot:
        labels = [f"{step.name} [{_nodes(step.nodes)}]" for step in steps]
        plot_times(args.plot, labels, {"primdnn": [s.time for s in steps]}, _PLOTTED_STEPS)
    return 0


def _first_run(
    args: argparse.Namespace, engine: dnn.Engine
) -> tuple[OnnxModel, Arrays, Arrays, float]:
    """The model, its inputs and outputs, and the seconds that loading and running it took."""
    start = time.perf_counter()
    try:
        model: OnnxModel = import_module("primdnn.onnx").load(args.model, engine=engine)
    except ImportError as error:
        raise InputError(str(error)) from None
    load_seconds = time.perf_counter() - start

    files = by_name("--input", args.input, [*model.inputs, *model.overridable])
    shapes = {n: parse_shape(v) for n, v in by_name("--shape", args.shape, model.inputs).items()}
    if both := files.keys() & shapes.keys():
        raise InputError(f"{quote(min(both))} has both an --input and a --shape")
    given = {name: read_npy(path) for name, path in files.items()}
    seeded = seeded_inputs(model.inputs, given, shapes)
    feeds = given | seeded

    start = time.perf_counter()
    try:
        outputs = model.run(feeds)
    except dnn.InvalidArgumentsError as error:
        made_up = ", ".join(f"{quote(name)} as {_size(a.shape)}" for name, a in seeded.items())
        hint = f" (made up {made_up}: see --shape and --input)" if seeded else ""
        raise InputError(f"{error}{hint}") from None
    return model, feeds, _named(model, outputs), load_seconds + time.perf_counter() - start


def _onnxruntime(path: Path, feeds: Arrays, threads: int) -> Callable[[], Any] | None:
    """A call that runs the file there, if it can."""
    if find_spec("onnxruntime") is None:
        _note("nothing to compare with: `pip install onnxruntime`")
        return None
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # Or its threads would go on spinning through our turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        session.run(None, feeds)
    except Exception as error:  # its errors have no base class of their own
        _note(f"ONNX Runtime cannot run this file: {' '.join(str(error).split())[:300]}")
        return None
    return lambda: session.run(None, feeds)


def _best_times(calls: Sequence[Callable[[], Any]], seconds: float) -> list[float]:
    turns = [[best_time(c, seconds / _TURNS, at_least=1) for c in calls] for _ in range(_TURNS)]
    return [float(best) for best in np.min(turns, axis=0)]


def _best_steps(model: OnnxModel, feeds: Arrays) -> list[Any]:
    """Each step's best time in a few runs. A random model may take other steps in each."""
    first, *others = (model.profile(**feeds) for _ in range(_PROFILES))
    alike = [each for each in others if [s.nodes for s in each] == [s.nodes for s in first]]
    return [min(runs, key=lambda step: step.time) for runs in zip(first, *alike, strict=True)]


def _note(text: str) -> None:
    print(f"primdnn: {printable(text)}", file=sys.stderr)


def _named(model: OnnxModel, outputs: Sequence[Any]) -> Arrays:
    return as_arrays(zip((each.name for each in model.outputs), outputs, strict=True))


def _described(arrays: Arrays) -> list[dict[str, Any]]:
    return [{"name": n, "dtype": str(a.dtype), "shape": a.shape} for n, a in arrays.items()]


def _size(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def _nodes(names: Sequence[str]) -> str:
    """The first node of a step. Exporters put what tells names apart at their ends."""
    first = names[0] if names else ""
    more = f" and {len(names) - 1} more" if len(names) > 1 else ""
    return (first if len(first) <= 48 else f"...{first[-45:]}") + more


def _report(record: dict[str, Any]) -> str:
    tensors = [
        [side, each["name"], each["dtype"], _size(each["shape"])]
        for side in ("input", "output")
        for each in record[f"{side}s"]
    ]
    sections = [format_table([["", "name", "type", "shape"], *tensors], "<<<<")]
    if "profile" in record:
        sections.append(_profile_table(record["profile"]))
    ours, setup = record["ms"], f"{record['isa']}, threads: {record['threads']}"
    lines = [
        f"Load and first result: {record['first_result_ms'] / 1e3:.2f} s",
        f"primdnn: {milliseconds(ours / 1e3)} ms ({setup})",
    ]
    if theirs := record.get("onnxruntime_ms"):
        difference = record["largest_difference"]
        shown = "shapes, strings or NaNs differ" if difference is None else f"{difference:.3g}"
        lines += [
            f"ONNX Runtime: {milliseconds(theirs / 1e3)} ms, which is {theirs / ours:.2f}x as long",
            f"Largest difference: {shown}",
        ]
    return "\n\n".join([*sections, "\n".join(lines)])


def _profile_table(steps: Sequence[dict[str, Any]]) -> str:
    total = sum(step["ms"] for step in steps) or 1
    rows = [["step", "implementation", "ms", "share", "nodes"]]
    for step in steps:
        times = [milliseconds(step["ms"] / 1e3), f"{step['ms'] / total:.1%}"]
        rows.append([step["name"], step["impl"], *times, _nodes(step["nodes"])])
    return format_table(rows, "<<>><")
