"""`torch.compile` with our back end, beside eager PyTorch and Inductor."""

from contextlib import ExitStack
from typing import Any

from primdnn.cli.table import progress

from .harness import Pace, Worker, race
from .libraries import Settings
from .study import Study, record, selected
from .versus import OURS, disagreement

_BACKENDS = (OURS, "eager", "inductor")
_TARGETS = {
    "resnet50 frozen": 1.5,
    "regnet frozen": 1.3,
    "convnext frozen": 1.3,
    "distilbert frozen": 1.15,
    "resnet50 default": 1.3,
    "resnet18 training": 1.15,
    "mobilenet_v2 training": 1.0,
    "unet training": 1.0,
}


def steady_calls(settings: Settings, pace: Pace, wanted: list[str]) -> dict[str, Any]:
    """Milliseconds a call, once each back end has compiled the model."""
    rows: list[list[Any]] = []
    verdicts, wrong = [], []
    with ExitStack() as stack:
        workers = {b: stack.enter_context(Worker("torch_compile", settings)) for b in _BACKENDS}
        for work in progress(selected(_TARGETS, wanted)):
            entries: list[Any] = [(w, (*work.split(), backend)) for backend, w in workers.items()]
            timings = race(entries, Pace(pace.rounds, 5 * pace.seconds))
            if reason := next((timing.skipped for timing in timings if timing.skipped), None):
                verdicts.append(f"{work} skipped, as {reason}")
                continue
            ours, *theirs = [1e3 * (timing.seconds or 0) for timing in timings]
            rows.append([work, ours, *theirs, min(theirs) / ours])
            verdicts.append(f"{work} {min(theirs) / ours:.2f}x (target {_TARGETS[work]}x)")
            if how := disagreement(timings[0].sample, timings[1].sample, 2e-3):
                wrong.append(f"{work} against eager PyTorch: {how}")
    columns = ["work", *(f"{backend} ms" for backend in _BACKENDS), "ratio"]
    return record("torch.compile", columns, rows, "; ".join(verdicts), wrong)


def first_calls(settings: Settings, pace: Pace, wanted: list[str]) -> dict[str, Any]:
    """Seconds to the first result in a fresh process, compilation included."""
    rows: list[list[Any]] = []
    for work in progress(selected(_TARGETS, wanted)):
        seconds = []
        for backend in (OURS, "inductor"):
            with Worker("torch_compile", settings) as worker:
                seconds.append(worker.ask("use", "first_call", (*work.split(), backend)))
        rows.append([work, *seconds, seconds[1] / seconds[0]])
    verdict = f"at least {min([row[3] for row in rows], default=0):.2f}x as soon as Inductor"
    columns = ["work", "primdnn s", "inductor s", "ratio"]
    return record("The first call of torch.compile", columns, rows, verdict)


STUDIES: dict[str, Study] = {"torch": steady_calls, "torch-first-call": first_calls}
