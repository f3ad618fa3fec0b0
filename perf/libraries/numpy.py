"""NumPy, with its BLAS."""

import numpy as np

from primdnn.cli.problem import Problem

from ..calls import numpy as calls
from . import Loaded, Settings


class Library:
    """Runs single calls."""

    def __init__(self, settings: Settings) -> None:
        self.version = np.__version__

    def load(self, problem: Problem) -> Loaded:
        """Make the inputs."""
        return calls.load(problem)
