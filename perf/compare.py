"""Time primdnn beside its peers.

    python -m perf.compare resnet50 pooling --quick
    python -m perf.compare onnx onnx-load --only minilm,piper
    python -m perf.compare conv --dt=u8:s8:u8 ic64ih56oc64kh3ph1

The last form takes what `primdnn bench` takes. Its batch defaults to 1, and a convolution
with no --dir has a bias and a ReLU as in the suites. A ratio above 1 means that we are faster.
The exit status is 1 if a result disagrees with a peer's.
"""

import argparse
import json
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

from primdnn.cli.benchdnn import OPTIONS, read_problems
from primdnn.cli.problem import InputError

from . import decode, growth, onnx_studies, torch_studies
from .harness import FULL, QUICK
from .libraries import Settings
from .study import format_study
from .suites import SUITES
from .suites.convolution import INFERENCE
from .suites.suite import Suite
from .versus import OURS, format_suite, label, run_suite

STUDIES = growth.STUDIES | onnx_studies.STUDIES | decode.STUDIES | torch_studies.STUDIES
_NAMES = [*SUITES, *STUDIES]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m perf.compare",
        usage="%(prog)s [options] (SUITE... | KIND PROBLEM...)",
        description=__doc__,
        epilog=textwrap.fill(f"suites: all {' '.join(_NAMES)}", break_on_hyphens=False),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--isa", help="cap every library at this instruction set")
    parser.add_argument("--threads", type=int, default=2, help="threads per library (default 2)")
    parser.add_argument("--only", metavar="TEXT[,TEXT]", help="only problems that contain this")
    parser.add_argument("--quick", action="store_true", help="fewer and shorter slices")
    parser.add_argument("--impl", metavar="NAME", help="admit only our implementations named so")
    parser.add_argument("--json", metavar="FILE", type=Path, help="also write the figures here")
    return parser


def _select(words: list[str]) -> dict[str, Suite | None]:
    """The suites by name. A study has none."""
    if not words or words == ["all"]:
        words = _NAMES
    if all(word in _NAMES for word in words):
        return {word: SUITES.get(word) for word in words}
    kind, *rest = words
    if kind not in OPTIONS:
        unknown = next(word for word in words if word not in _NAMES)
        raise InputError(f"no suite or option {unknown!r}; the suites are {', '.join(_NAMES)}")
    if kind == "conv" and not any(word.startswith("--dir=") for word in rest):
        rest = INFERENCE.split() + rest
    problems = read_problems(kind, rest, default_batch=1)
    if reasons := [problem.skip_reason for problem in problems if problem.skip_reason]:
        raise InputError(reasons[0])
    return {kind: Suite(kind, problems)}


def main() -> int:
    """Run the suites that the command line names. Fail if primdnn is wrong, or cannot run one."""
    parser = _parser()
    args, words = parser.parse_known_args()
    try:
        suites = _select(words)
    except InputError as error:
        parser.error(str(error))
    settings = Settings(args.threads, args.isa, args.impl)
    wanted = (args.only or "").split(",")
    records = {}
    pace = QUICK if args.quick else FULL
    for name, suite in suites.items():
        if suite is None:
            records[name] = STUDIES[name](settings, pace, wanted)
            print(format_study(records[name]), end="\n\n", flush=True)
        elif problems := [p for p in suite.problems if any(text in label(p) for text in wanted)]:
            records[name] = run_suite(replace(suite, problems=problems), settings, pace)
            print(format_suite(records[name]), end="\n\n", flush=True)
    if not records:
        parser.error("no problem is selected")
    if len(records) > 1:
        print("\n".join(record["verdict"] for record in records.values()))
    if args.json:
        args.json.write_text(json.dumps({"threads": args.threads, "suites": records}, indent=1))
    rows = [row for record in records.values() for row in record.get("problems", ())]
    is_wrong = any(each.get("wrong") for each in [*rows, *records.values()])
    return int(is_wrong or any(OURS in row["skipped"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
