"""`primdnn replay`: run the executions in a oneDNN log, and set our times beside the log's."""

import argparse
import json
from collections import defaultdict
from typing import Any

import primdnn as dnn

from .measure import Bench
from .onednn_log import MAX_FILE_BYTES, read_log
from .plot import plot_times
from .problem import InputError
from .table import format_table, milliseconds, printable, progress
from .textfile import read_lines

_LINES_NAMED = 20
_CAVEAT = (
    "Each time is the best for its problem. The log's were taken inside a program, and ours in a\n"
    "loop with warm caches, which favours us: log several iterations, on this machine."
)


def run(args: argparse.Namespace, engine: dnn.Engine) -> int:
    """Print a row per distinct execution, the totals, and the lines that could not run."""
    log = read_log(read_lines(args.log, MAX_FILE_BYTES))
    if not log.executions and not log.refused:
        raise InputError(f"{args.log}: no execution found; run the program with ONEDNN_VERBOSE=1")
    bench = Bench(engine, 0.03 if args.time is None else args.time)
    results: list[dict[str, Any]] = []
    refused = dict(log.refused)
    for execution in progress(log.executions):
        (outcome,) = bench.measure(execution.problem)
        if outcome.seconds is None:
            refused.update(dict.fromkeys(execution.seconds, f"{outcome.status}: {outcome.detail}"))
            continue
        results.append(
            {
                "kind": execution.primitive,
                "direction": execution.problem.direction,
                "problem": execution.problem.text,
                "dtypes": execution.problem.dtypes,
                "lines": list(execution.seconds),
                "count": len(execution.seconds),
                "log_ms": min(execution.seconds.values()) * 1e3,
                "ms": outcome.seconds * 1e3,
                "impl": outcome.impl,
            }
        )
    if not results:
        line = min(refused)
        raise InputError(f"{args.log}:{line}: {refused[line]} (lines not run: all {len(refused)})")
    if args.json:
        not_run = [{"line": line, "cause": cause} for line, cause in sorted(refused.items())]
        setup = {"isa": str(engine.isa), "threads": engine.threads, "log": log.settings}
        print(json.dumps({**setup, "results": results, "not_run": not_run}, indent=1))
    else:
        print(_table(results), _totals(results), _CAVEAT, sep="\n\n")
        isa, threads = (printable(log.settings.get(key, "unknown")) for key in ("isa", "nthr"))
        print(f"Log: {isa}, threads: {threads}. primdnn: {engine.isa}, threads: {engine.threads}.")
        print(_refusals(str(args.log), refused, sum(row["count"] for row in results)))
    if args.plot:
        series = {
            name: [row[key] * row["count"] / 1e3 for row in results]
            for name, key in (("oneDNN (log)", "log_ms"), ("primdnn", "ms"))
        }
        plot_times(args.plot, [f"{row['kind']} {row['problem']}" for row in results], series)
    return 0


def _figures(count: int, log_ms: float, ms: float) -> list[str]:
    return [str(count), milliseconds(log_ms / 1e3), milliseconds(ms / 1e3), f"{log_ms / ms:.2f}x"]


def _table(results: list[dict[str, Any]]) -> str:
    rows = [
        ["kind", "direction", "problem", "count", "log ms", "our ms", "speed-up", "implementation"]
    ]
    for row in results:
        figures = _figures(row["count"], row["log_ms"], row["ms"])
        rows.append([row["kind"], row["direction"], row["problem"], *figures, row["impl"]])
    return format_table(rows, "<<<>>>><")


def _totals(results: list[dict[str, Any]]) -> str:
    rows = [["total", "count", "log ms", "our ms", "speed-up"]]
    for kind in (*dict.fromkeys(row["kind"] for row in results), "all"):
        chosen = [row for row in results if kind in (row["kind"], "all")]
        log_ms, ms = (sum(row[key] * row["count"] for row in chosen) for key in ("log_ms", "ms"))
        rows.append([kind, *_figures(sum(row["count"] for row in chosen), log_ms, ms)])
    return format_table(rows, "<>>>>")


def _refusals(path: str, refused: dict[int, str], ran: int) -> str:
    lines_by_cause = defaultdict(list)
    for line, cause in sorted(refused.items()):
        lines_by_cause[cause].append(line)
    text = [f"Executions run: {ran}. Not run: {len(refused)}."]
    for cause, (first, *others) in lines_by_cause.items():
        also = ", ".join(map(str, others[:_LINES_NAMED]))
        if len(others) > _LINES_NAMED:
            also += f" and {len(others) - _LINES_NAMED} more, which --json lists"
        text.append(
            printable(f"{path}:{first}: {cause}" + (f" (also line {also})" if also else ""))
        )
    return "\n".join(text)
