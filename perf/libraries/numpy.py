"""NumPy, with its BLAS."""

import numpy as np

from primdnn.cli.problem import Problem

from ..calls import numpy as calls
from . import Loaded, Settings, UnsupportedError


class Library:
    """Runs single calls."""

    def __init__(self, settings: Settings) -> None:
        self.version = np.__version__

    def load(self, problem: Problem) -> Loaded:
        """Make the inputs."""
        if problem.kind != "call":
            raise UnsupportedError("it has no such function")
        return calls.load(problem)
