"""Timing and checking one problem, for `bench` and `replay`."""

import os
import warnings
from dataclasses import dataclass, replace

import primdnn as dnn

from .operands import mismatch
from .problem import Problem
from .runner import Run
from .timing import best_time

REFERENCE = "ref:any"
# A check holds the tensors, the reference's, and both results as float64.
_COPIES_PER_RUN = 8


@dataclass(frozen=True)
class Outcome:
    """`status` is `ok`, `wrong`, `invalid`, `unimplemented` or `skipped`; `detail` says why."""

    problem: Problem
    status: str
    impl: str = ""
    seconds: float | None = None
    detail: str = ""


@dataclass(frozen=True)
class Bench:
    """How problems are measured."""

    engine: dnn.Engine
    seconds: float
    check: bool = False
    all_impls: bool = False
    max_flops: float | None = None

    def measure(self, problem: Problem) -> list[Outcome]:
        """One outcome, or with `all_impls` one per implementation that accepts the problem."""
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        if problem.nbytes * (_COPIES_PER_RUN if self.check else 2) > memory:
            return [Outcome(problem, "skipped", detail="too large for this machine's memory")]
        if self.max_flops is not None and problem.flops > self.max_flops:
            return [Outcome(problem, "skipped", detail="above --max-gflop")]
        try:
            with warnings.catch_warnings(action="ignore", category=dnn.PerformanceWarning):
                return self._run(problem)
        except dnn.UnimplementedError as error:
            return [Outcome(problem, "unimplemented", detail=" ".join(str(error).split()))]
        except dnn.InvalidArgumentsError as error:
            return [Outcome(problem, "invalid", detail=" ".join(str(error).split()))]
        except MemoryError:
            return [Outcome(problem, "skipped", detail="out of memory")]

    def _run(self, problem: Problem) -> list[Outcome]:
        stream = dnn.Stream(self.engine)
        runs = [Run(problem, self.engine, stream)]
        if self.all_impls:
            names = [pd.impl_name for pd in runs[0].pd.implementations()]
            runs = [Run(problem, self.engine, stream, impl=name) for name in names]
        expected = {}
        if self.check:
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
            if seconds < self.seconds or not self.check:
                seconds = min(seconds, best_time(run.execute, self.seconds, at_least=1))
            status = "wrong" if faults else "ok"
            outcomes.append(Outcome(problem, status, run.pd.impl_name, seconds, "; ".join(faults)))
        return outcomes
