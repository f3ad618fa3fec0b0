"""Timing and checking one problem, for `bench` and `replay`."""

import warnings
from dataclasses import dataclass, replace

import primdnn as dnn

from .operands import mismatch
from .problem import Problem
from .runner import Run, physical_memory
from .timing import best_time

REFERENCE = "ref:any"
# A check holds the tensors, the reference's, and both results as float64.
_COPIES_PER_RUN = 8
_USUAL_SECONDS = 0.1


@dataclass(frozen=True)
class Outcome:
    """`status` is `ok`, `wrong`, `invalid`, `unimplemented` or `skipped`; `detail` says why."""

    problem: Problem
    status: str
    impl: str = ""
    seconds: float | None = None
    detail: str = ""
    checked: bool = False
    # The packed layouts that the implementation read.
    packed: tuple[dnn.MemoryDesc, ...] = ()


@dataclass(frozen=True)
class Bench:
    """How problems are measured. `seconds` and `check` override a problem's own settings."""

    engine: dnn.Engine
    seconds: float | None
    check: bool = False
    all_impls: bool = False
    max_flops: float | None = None

    def measure(self, problem: Problem) -> list[Outcome]:
        """One outcome, or with `all_impls` one per implementation that accepts the problem."""
        if problem.skip_reason:
            return [Outcome(problem, "skipped", detail=problem.skip_reason)]
        check = self.check or problem.settings.check
        if problem.nbytes * (_COPIES_PER_RUN if check else 2) > physical_memory():
            return [Outcome(problem, "skipped", detail="too large for this machine's memory")]
        if self.max_flops is not None and problem.flops > self.max_flops:
            return [Outcome(problem, "skipped", detail="above --max-gflop")]
        try:
            with warnings.catch_warnings(action="ignore", category=dnn.PerformanceWarning):
                return self._run(problem, check)
        except dnn.UnimplementedError as error:
            return [Outcome(problem, "unimplemented", detail=" ".join(str(error).split()))]
        except dnn.InvalidArgumentsError as error:
            return [Outcome(problem, "invalid", detail=" ".join(str(error).split()))]
        except MemoryError:
            return [Outcome(problem, "skipped", detail="out of memory")]

    def _run(self, problem: Problem, check: bool) -> list[Outcome]:
        stream, settings = dnn.Stream(self.engine), problem.settings
        runs = [Run(problem, self.engine, stream)]
        if self.all_impls or not settings.admits(runs[0].pd.impl_name):
            names = [pd.impl_name for pd in runs[0].pd.implementations()]
            admitted = list(filter(settings.admits, names))[: None if self.all_impls else 1]
            if not admitted:
                reason = f"--impl and --skip-impl leave none of {', '.join(names)}"
                return [Outcome(problem, "skipped", detail=reason)]
            runs = [Run(problem, self.engine, stream, impl=name) for name in admitted]
        choices = (self.seconds, settings.seconds, 0.0 if check else _USUAL_SECONDS)
        duration = next(seconds for seconds in choices if seconds is not None)
        expected = {}
        if check:
            plain = problem
            if problem.options.get("algorithm") == "winograd":  # which excludes the reference
                plain = replace(problem, options={**problem.options, "algorithm": "direct"})
            reference = Run(plain, self.engine, stream, impl=REFERENCE)
            reference.execute()
            expected = reference.results()
        outcomes = []
        for run in runs:
            seconds = best_time(run.execute, 0, at_least=1)
            results = run.results() if expected else {}
            faults = [
                f"{name}: {fault}"
                for name, values in expected.items()
                if (fault := mismatch(results[name], values))
            ]
            if seconds < duration or not check:
                seconds = min(seconds, best_time(run.execute, duration, at_least=1))
            status = "wrong" if faults else "ok"
            packed = tuple(desc for desc in run.pd.args.values() if desc.packing)
            detail = "; ".join(faults)
            outcomes.append(
                Outcome(problem, status, run.pd.impl_name, seconds, detail, check, packed)
            )
        return outcomes
