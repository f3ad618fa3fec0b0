"""primdnn itself."""

import warnings

import primdnn as dnn
from primdnn.cli.problem import Problem
from primdnn.cli.runner import Run

from . import Loaded, Settings, UnsupportedError


class Library:
    """Runs each problem with one `execute` call."""

    def __init__(self, settings: Settings) -> None:
        self.impl = settings.impl
        self.engine = dnn.Engine(threads=settings.threads, isa=settings.isa)
        self.stream = dnn.Stream(self.engine)
        self.version = f"{dnn.__version__} ({self.engine.isa})"

    def load(self, problem: Problem) -> Loaded:
        """Create the primitive and pack its weights."""
        try:
            with warnings.catch_warnings(action="ignore", category=dnn.PerformanceWarning):
                run = Run(problem, self.engine, self.stream, impl=self.impl, narrow=True)
        except dnn.UnimplementedError as error:
            raise UnsupportedError(" ".join(str(error).split())) from None
        return Loaded(run.pd.impl_name, run.execute, lambda: next(iter(run.results().values())))
