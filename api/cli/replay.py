"""`primdnn replay`: run the executions in a oneDNN log, and set our times beside the log's."""

import argparse
import itertools
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import primdnn as dnn
from primdnn.engine.errors import printable

from .measure import Bench, Outcome
from .onednn_log import Execution, Log, read_log
from .plot import plot_times
from .problem import InputError, Problem, Tensor
from .table import format_table, milliseconds, progress
from .textfile import read_lines

_LINES_NAMED = 20
_CAVEAT = (
    "Each time is the best for its problem. The log's were taken inside a program, and ours in a\n"
    "loop with warm caches, which favours us: log several iterations, on this machine."
)


def run(args: argparse.Namespace, engine: dnn.Engine) -> int:
    """Print a row per distinct execution, the totals, and the lines that could not run."""
    log = read_log(read_lines(args.log))
    if not log.executions and not log.refused:
        raise InputError(f"{args.log}: no execution found; run the program with ONEDNN_VERBOSE=1")
    refused = defaultdict(list, {cause: list(t.lines) for cause, t in log.refused.items()})
    results: list[dict[str, Any]] = []
    for execution, outcome in _measure(
        log, Bench(engine, 0.03 if args.time is None else args.time)
    ):
        if outcome.seconds is None:
            refused[f"{outcome.status}: {outcome.detail}"] += execution.tally.lines
        else:
            results.append(_record(execution, outcome.seconds, outcome.impl))
    results.sort(key=lambda row: row["lines"][0])
    causes = sorted((sorted(lines), cause) for cause, lines in refused.items())
    if not results:
        (line, *_), cause = causes[0]
        count = sum(map(len, refused.values()))
        raise InputError(f"{args.log}:{line}: {cause} (lines not run: all {count})")
    coverage = _coverage(log, results)
    if args.json:
        pairs = sorted((line, cause) for lines, cause in causes for line in lines)
        not_run = [{"line": line, "cause": cause} for line, cause in pairs]
        setup = {"isa": str(engine.isa), "threads": engine.threads, "log": log.settings}
        report = {**setup, "coverage": coverage, "results": results, "not_run": not_run}
        print(json.dumps(report, indent=1, default=list))
    else:
        print(_table(results), _totals(results), _headline(results, coverage), _CAVEAT, sep="\n\n")
        isa, threads = (printable(log.settings.get(key, "unknown")) for key in ("isa", "nthr"))
        print(f"Log: {isa}, threads: {threads}. primdnn: {engine.isa}, threads: {engine.threads}.")
        print(_refusals(str(args.log), causes, sum(row["count"] for row in results)))
    if args.plot:
        series = {
            name: [row[key] * row["count"] / 1e3 for row in results]
            for name, key in (("oneDNN (log)", "log_ms"), ("primdnn", "ms"))
        }
        plot_times(args.plot, [f"{row['kind']} {row['problem']}" for row in results], series)
    return 0


def _measure(log: Log, bench: Bench) -> Iterator[tuple[Execution, Outcome]]:
    """A reorder that packs weights runs last, into the layout that we chose for their reader."""
    layouts: dict[tuple[int, ...], dnn.MemoryDesc] = {}
    for execution in progress(sorted(log.executions, key=lambda each: _packs(each.problem))):
        problem = execution.problem
        if _packs(problem):
            dst = problem.tensors["dst"]
            packed = layouts.get(dst.dims) or _usual_packing(dst, bench.engine)
            dst = replace(dst, layout=None, packed=packed)
            problem = replace(problem, tensors={**problem.tensors, "dst": dst})
        (outcome,) = bench.measure(problem)
        layouts |= {desc.dims: desc for desc in outcome.packed}
        yield execution, outcome


def _packs(problem: Problem) -> bool:
    return any(tensor.layout == "packed" for tensor in problem.tensors.values())


def _usual_packing(weights: Tensor, engine: dnn.Engine) -> dnn.MemoryDesc | None:
    """The layout for weights that nothing in the log reads: a fully connected layer's."""
    try:
        src = dnn.MemoryDesc((1, *weights.dims[1:]), "u8" if weights.dtype == "s8" else "f32")
        undecided = dnn.MemoryDesc(weights.dims, weights.dtype, "any")
        pd = dnn.PrimitiveDesc(engine, dnn.InnerProductDesc(src=src, weights=undecided))
        return pd.args["weights"]
    except dnn.Error:
        return None


def _record(execution: Execution, seconds: float, impl: str) -> dict[str, Any]:
    problem, tally = execution.problem, execution.tally
    return {
        "kind": execution.primitive,
        "direction": problem.direction,
        "problem": problem.text,
        "dtypes": problem.dtypes,
        "lines": tally.lines,
        "count": len(tally.lines),
        "log_ms": tally.best * 1e3,
        "log_total_ms": tally.total * 1e3,
        "ms": seconds * problem.repeats * 1e3,
        "impl": impl,
    }


def _coverage(log: Log, results: list[dict[str, Any]]) -> float:
    """The share of all the time in the log that went to the executions which we ran."""
    tallies = itertools.chain((each.tally for each in log.executions), log.refused.values())
    total = sum(tally.total for tally in tallies) * 1e3
    return min(sum(row["log_total_ms"] for row in results) / total, 1.0) if total else 1.0


def _headline(results: list[dict[str, Any]], coverage: float) -> str:
    log_ms, ms = (sum(row[key] * row["count"] for row in results) for key in ("log_ms", "ms"))
    return (
        f"primdnn ran at {log_ms / ms:.2f}x the logged speed, on executions that cover "
        f"{coverage:.1%} of the log's time.\n"
        "The log's times may come from another machine, and then the ratio says little."
    )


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


def _refusals(path: str, causes: list[tuple[list[int], str]], ran: int) -> str:
    text = [f"Executions run: {ran}. Not run: {sum(len(lines) for lines, _ in causes)}."]
    for (first, *others), cause in causes:
        also = ", ".join(map(str, others[:_LINES_NAMED]))
        if len(others) > _LINES_NAMED:
            also += f" and {len(others) - _LINES_NAMED} more, which --json lists"
        text.append(
            printable(f"{path}:{first}: {cause}" + (f" (also line {also})" if also else ""))
        )
    return "\n".join(text)
