"""One suite against its peers: the race, the figures and the table."""

import math
import statistics
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from primdnn.cli.operands import TOLERANCES, mismatch
from primdnn.cli.problem import Problem
from primdnn.cli.table import format_table, milliseconds, progress

from .harness import Pace, Timing, Worker, race
from .libraries import Settings
from .suites.suite import Suite

OURS = "primdnn"
_UNRATED = ("call", "onnx")


def label(problem: Problem) -> str:
    """How a problem is shown, and what `--only` searches."""
    repeats = f" *{problem.repeats}" if problem.repeats > 1 else ""
    return f"{problem.name} {problem.text}".strip() + repeats


def disagreement(result: Any, expected: Any, tolerance: float | None) -> str | None:
    """How two libraries' results differ, by more than `tolerance` or else than both may round."""
    return mismatch(result, expected, slack=tolerance / TOLERANCES["float32"] if tolerance else 2)


def run_suite(suite: Suite, settings: Settings, pace: Pace) -> dict[str, Any]:
    """Race every problem, and return the suite's record for the JSON file."""
    suite.setup()
    for problem in suite.problems:
        suite.prepare(problem)
    settings = replace(settings, time_creation=suite.time_creation)
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(name, settings)) for name in (OURS, *suite.peers)]
        rows = []
        for problem in progress(suite.problems):
            timings = race([(worker, problem) for worker in workers], pace)
            rows.append(
                _row(problem, {w.library: t for w, t in zip(workers, timings, strict=True)})
            )
        versions = {worker.library: worker.version for worker in workers}
        measured = [worker for worker in workers if suite.is_model and not worker.missing]
        peaks = {worker.library: worker.ask("peak_memory") for worker in measured}
    if suite.time_creation or suite.is_model:
        rows = [{**row, "rate": ""} for row in rows]
    record = {
        "title": suite.title,
        "versions": versions,
        "target": suite.target,
        "floor": suite.floor,
        "problems": rows,
        "peak_bytes": {name: peak for name, peak in peaks.items() if peak},
        **_summary(suite, [row for row in rows if row["ratio"]]),
    }
    return {**record, "verdict": _verdict(record)}


def _row(problem: Problem, timings: dict[str, Timing]) -> dict[str, Any]:
    ours = timings[OURS]
    peers = {name: timing for name, timing in timings.items() if name != OURS}
    fastest = min((timing.seconds for timing in peers.values() if timing.seconds), default=None)
    wrong = {
        name: disagreement(ours.sample, timing.sample, problem.options.get("tolerance"))
        for name, timing in peers.items()
        if ours.sample is not None and timing.sample is not None
    }
    return {
        "problem": label(problem),
        "repeats": problem.repeats,
        "impl": {name: timing.impl for name, timing in timings.items()},
        "seconds": {name: timing.seconds for name, timing in timings.items()},
        "rate": problem.rate(ours.seconds) if ours.seconds and problem.kind not in _UNRATED else "",
        "ratio": fastest / ours.seconds if fastest and ours.seconds else None,
        "skipped": {name: timing.skipped for name, timing in timings.items() if timing.skipped},
        "wrong": {name: how for name, how in wrong.items() if how},
    }


def _summary(suite: Suite, rows: list[dict[str, Any]]) -> dict[str, Any]:
    if not rows:
        return {"ratio": None}
    worst = min(rows, key=lambda row: row["ratio"])
    summary = {"worst": {key: worst[key] for key in ("problem", "ratio")}, "compared": len(rows)}
    if not suite.is_network:
        return {**summary, "ratio": statistics.geometric_mean(row["ratio"] for row in rows)}
    times = [row["repeats"] * row["seconds"][OURS] for row in rows]
    ours = math.fsum(times)
    peer = math.fsum(time * row["ratio"] for time, row in zip(times, rows, strict=True))
    return {**summary, "ratio": peer / ours, "total_seconds": {OURS: ours, "peer": peer}}


def format_suite(record: dict[str, Any]) -> str:
    """The table of a suite's record, then what went wrong or was skipped, then its figure."""
    libraries = list(record["versions"])
    table = [["problem", "implementation", *(f"{name} ms" for name in libraries), "rate", "ratio"]]
    notes: dict[str, None] = {}
    for row in record["problems"]:
        times = [milliseconds(row["seconds"][name]) for name in libraries]
        ratio = f"{row['ratio']:.2f}" if row["ratio"] else ""
        table.append([row["problem"], row["impl"][OURS], *times, row["rate"], ratio])
        for name, reason in row["skipped"].items():
            notes[f"skipped by {name}: {reason}"] = None
        for name, how in row["wrong"].items():
            notes[f"WRONG: {row['problem']} against a sample of {name}'s result: {how}"] = None
    versions = ", ".join(
        f"{name} {version}".strip() for name, version in record["versions"].items()
    )
    body = format_table(table, "<<" + ">" * (len(libraries) + 2))
    return "\n".join([f"{record['title']}: {versions}", body, *notes, record["verdict"]])


def _verdict(record: dict[str, Any]) -> str:
    """A suite's figure in one line, beside its goals."""
    if record["ratio"] is None:
        return f"{record['title']}: nothing to compare"
    text = f"{record['title']}: {record['ratio']:.2f}x"
    if record["target"]:
        text += f" (target {record['target']}x)"
    if totals := record.get("total_seconds"):
        text += f", {totals[OURS] * 1e3:.2f} ms against {totals['peer'] * 1e3:.2f} ms"
    if peaks := record["peak_bytes"]:
        text += "; peak MiB: " + ", ".join(f"{name} {peak >> 20}" for name, peak in peaks.items())
    if record["compared"] < len(record["problems"]):
        text += f", on {record['compared']} of {len(record['problems'])} problems"
    if record["compared"] > 1:
        text += f"; worst {record['worst']['ratio']:.2f}x on {record['worst']['problem']}"
        text += f" (floor {record['floor']}x)" if record["floor"] else ""
    return text
