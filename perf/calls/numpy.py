"""Our functions, as NumPy spells those that it has."""

from collections.abc import Callable
from typing import Any

import numpy as np

from primdnn.cli.problem import Problem

from ..libraries import Loaded, UnsupportedError
from . import arguments

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "matmul": np.matmul,
    "inner_product": lambda x, w: x @ w.T,
}


def load(problem: Problem) -> Loaded:
    """The call."""
    if problem.name not in FUNCTIONS or problem.direction != "forward":
        raise UnsupportedError("it has no such function")
    (arrays, options), function = arguments(problem), FUNCTIONS[problem.name]
    if problem.name in ("matmul", "inner_product") and arrays[0].dtype != np.float32:
        raise UnsupportedError("its BLAS has no narrow types")
    return Loaded.returning(lambda: function(*arrays, **options))
