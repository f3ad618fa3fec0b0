"""`primdnn bench`: time and check problems in benchdnn's notation."""

import argparse
import json
from collections import Counter
from typing import Any

import primdnn as dnn

from .benchdnn import read_problems
from .measure import REFERENCE, Bench, Outcome
from .plot import plot_times
from .problem import InputError, quote
from .table import format_table, milliseconds, progress


def run(args: argparse.Namespace, engine: dnn.Engine) -> int:
    """Print a row per problem, and return 1 if a result was wrong."""
    problems = read_problems(args.kind, args.words)
    if not problems:
        hint = "give one, such as ic8ih16oc8kh3, or --batch=FILE, and see that any --match fits it"
        raise InputError(f"no problem to run: {hint}")
    checked = args.check or any(problem.settings.check for problem in problems)
    max_flops = None if args.max_gflop is None else args.max_gflop * 1e9
    bench = Bench(engine, args.time, args.check, args.all_impls, max_flops)
    outcomes = [outcome for problem in progress(problems) for outcome in bench.measure(problem)]
    summary = _summary(outcomes, args.all_impls)
    if args.json:
        setup = {"isa": str(engine.isa), "threads": engine.threads, "checked": checked}
        results = [_record(outcome) for outcome in outcomes]
        print(json.dumps({**setup, "results": results, "summary": summary}, indent=1))
    else:
        print(_table(outcomes))
        closing = _closing_line(summary, sum(outcome.checked for outcome in outcomes))
        print(f"\n{closing} ({engine.isa}, threads: {engine.threads})")
    if args.plot:
        timed = [outcome for outcome in outcomes if outcome.seconds is not None]
        labels = [f"{o.problem.name or o.problem.text} [{o.impl}]" for o in timed]
        plot_times(args.plot, labels, {"primdnn": [o.seconds or 0.0 for o in timed]})
    if summary["wrong"]:
        return 1
    # A batch file may well be all about a feature that primdnn lacks. That is no fault of the file.
    is_satisfied = summary["ok"] or any(
        o.problem.origin and (o.problem.skip_reason or o.status == "unimplemented")
        for o in outcomes
    )
    for outcome in outcomes:
        if outcome.status == "invalid" or not is_satisfied:
            problem = outcome.problem
            raise InputError(f"{problem.origin}problem {quote(problem.text)}: {outcome.detail}")
    return 0


def _summary(outcomes: list[Outcome], all_impls: bool) -> dict[str, Any]:
    counts = Counter(outcome.status for outcome in outcomes)
    total = sum(outcome.problem.repeats * (outcome.seconds or 0) for outcome in outcomes)
    return {
        **{name: counts[name] for name in ("ok", "wrong", "invalid", "unimplemented", "skipped")},
        "on_reference": sum(outcome.impl == REFERENCE for outcome in outcomes),
        "total_ms": None if all_impls else total * 1e3,
    }


def _closing_line(summary: dict[str, Any], checked: int) -> str:
    right = checked - summary["wrong"]
    parts = [f"{right} right, {summary['wrong']} wrong"] if checked else []
    if summary["ok"] > right or not checked:
        parts.append(f"{summary['ok'] - right} timed")
    names = ("invalid", "unimplemented", "skipped")
    parts += [f"{summary[name]} {name}" for name in names if summary[name]]
    parts.append(f"{summary['on_reference']} on {REFERENCE}")
    total = summary["total_ms"]
    return ", ".join(parts) + ("" if total is None else f"; {total:.3f} ms in all")


def _record(outcome: Outcome) -> dict[str, Any]:
    problem, seconds = outcome.problem, outcome.seconds
    return {
        "kind": problem.kind,
        "problem": problem.text,
        "name": problem.name,
        "repeats": problem.repeats,
        "direction": problem.direction,
        "algorithm": problem.options.get("algorithm"),
        "dtypes": problem.dtypes,
        "dims": {name: tensor.dims for name, tensor in problem.tensors.items()},
        "layouts": {name: tensor.layout for name, tensor in problem.tensors.items()},
        "post_ops": [step.algorithm for step in problem.post_ops],
        "impl": outcome.impl,
        "status": outcome.status,
        "checked": outcome.checked,
        "detail": outcome.detail,
        "ms": None if seconds is None else seconds * 1e3,
        "gflops": problem.flops / seconds / 1e9 if seconds and problem.flops else None,
    }


def _variant(outcome: Outcome) -> list[str]:
    """What options may have made different between two rows with the same descriptor."""
    problem = outcome.problem
    if problem.skip_reason:
        return []
    return [
        f"mb{problem.tensors['dst'].dims[0]}" if "prop_kind" in problem.options else "",
        problem.direction + ("+bias" if "bias" in problem.tensors else ""),
        problem.options.get("algorithm", ""),
        problem.dtypes,
        ":".join(t.layout or "abx" for name, t in problem.tensors.items() if name != "bias"),
        "+".join(step.algorithm for step in problem.post_ops),
    ]


def _table(outcomes: list[Outcome]) -> str:
    variants = [_variant(outcome) for outcome in outcomes]
    columns = zip(*filter(None, variants), strict=True)
    varying = [i for i, column in enumerate(columns) if len(set(column)) > 1]
    rows = [["problem", "name", "count", "variant", "implementation", "ms", "rate", "result"]]
    for outcome, variant in zip(outcomes, variants, strict=True):
        problem, seconds = outcome.problem, outcome.seconds
        verdict = "ok" if outcome.checked else ""
        result = f"{outcome.status}: {outcome.detail}" if outcome.detail else verdict
        rows.append(
            [
                problem.text,
                problem.name,
                "" if problem.repeats == 1 else str(problem.repeats),
                " ".join(variant[i] for i in varying if variant),
                outcome.impl,
                milliseconds(seconds),
                problem.rate(seconds) if seconds else "",
                result,
            ]
        )
    return format_table(rows, "<<><<>><")
