"""Studies that set the library against itself: more threads, more work, and no work."""

import statistics
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from primdnn.cli.table import progress

from .harness import Pace, Worker, race
from .libraries import Settings
from .study import Study, record, selected
from .suites.convolution import INFERENCE
from .suites.suite import problems
from .versus import OURS

_LARGE_LAYERS = """
ic64ih224oc64kh3ph1 ic256ih56oc256kh3ph1 ic256ih56oc512kh1sh2 ic128ih56oc128kh3sh2ph1
mb8ic1024ih14oc256kh1
"""
# Each is given an image 56 high, and 56 or 560 wide.
_GROWING_LAYERS = (
    "ic64oc64kh3kw3ph1pw1",
    "ic256oc64kh1kw1",
    "ic128oc128kh3kw3sh2sw2ph1pw1",
    "g128ic128oc128kh3kw3ph1pw1",
)


def threads(settings: Settings, pace: Pace, wanted: list[str]) -> dict[str, Any]:
    """The gain of all threads over one, for us and for oneDNN."""
    layers = selected(_LARGE_LAYERS.split(), wanted)
    rows: list[list[Any]] = []
    with ExitStack() as stack:
        workers = [
            stack.enter_context(Worker(name, replace(settings, threads=count)))
            for name in (OURS, "onednn")
            for count in (1, settings.threads)
        ]
        for problem in progress(problems("conv", INFERENCE + " ".join(layers))):
            times = [t.seconds for t in race([(worker, problem) for worker in workers], pace)]
            pairs = zip(times[::2], times[1::2], strict=True)
            rows.append([problem.text, *(one and many and one / many for one, many in pairs)])
    gains = [
        f"{name} {statistics.geometric_mean(row[i] for row in rows):.2f}x"
        for i, name in enumerate((OURS, "onednn"), 1)
        if rows and all(row[i] for row in rows)
    ]
    verdict = ", ".join(gains) + " (target on 2 threads: 1.8x, or oneDNN's gain if less)"
    return record(
        f"{settings.threads} threads over one", ["problem", OURS, "onednn"], rows, verdict
    )


def scaling(settings: Settings, pace: Pace, wanted: list[str]) -> dict[str, Any]:
    """How many times longer ten times the batch and ten times the pixels take."""
    rows: list[list[Any]] = []
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(OURS, settings)) for _ in range(3)]
        for layer in progress(selected(_GROWING_LAYERS, wanted)):
            sizes = f"{layer}ih56iw56 {layer}ih56iw56mb10 {layer}ih56iw560"
            entries = list(zip(workers, problems("conv", INFERENCE + sizes), strict=True))
            base, *larger = (timing.seconds for timing in race(entries, pace))
            rows.append([layer, *(base and time and time / base for time in larger)])
    worst = max((ratio for row in rows for ratio in row[1:] if ratio), default=float("nan"))
    columns = ["layer on 56x56", "10x batch", "10x pixels"]
    return record("Ten times the work", columns, rows, f"at most {worst:.1f}x the time")


def overhead(settings: Settings, pace: Pace, wanted: list[str]) -> dict[str, Any]:
    """What a call costs when there is next to nothing to compute."""
    (problem,) = problems("conv", INFERENCE + "ic1ih3oc1kh3")
    rows: list[list[Any]] = []
    with Worker(OURS, settings) as worker:
        for name, kind, target in (("execute", "conv", 10), ("functional.conv", "functional", 25)):
            (timing,) = race([(worker, replace(problem, kind=kind))], pace)
            rows.append([name, (timing.seconds or float("nan")) * 1e6, target])
    verdict = ", ".join(f"{name} {time:.1f} us (target {target})" for name, time, target in rows)
    return record("A small call", ["call", "microseconds", "target"], rows, verdict)


STUDIES: dict[str, Study] = {
    "threads": threads,
    "scaling": scaling,
    "overhead": overhead,
}
