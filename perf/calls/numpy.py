"""Our functions, as NumPy spells those that it has."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from primdnn import DataType
from primdnn.cli.problem import Problem

from ..libraries import Loaded, UnsupportedError
from . import arguments

_ELTWISE: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(np, name)
        for name in (
            "abs",
            "exp",
            "log",
            "sqrt",
            "tanh",
            "sin",
            "floor",
            "sign",
            "log1p",
            "expm1",
            "square",
        )
    },
    "relu": lambda x: np.maximum(x, 0),
    "neg": np.negative,
    "not": np.logical_not,
    "clip": lambda x, alpha, beta: np.clip(x, alpha, beta),
    "pow": lambda x, alpha, beta: x**beta,
}
_BINARY: dict[str, Callable[..., Any]] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "max": np.maximum},
    **{"pow": np.power, "mod": np.mod, "div_floor": np.floor_divide, "and": np.logical_and},
    "gt": np.greater,
}
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    **{"mean": np.mean, "max": np.max, "min": np.min, "norm_lp_sum": np.linalg.vector_norm},
    "sum": lambda x, **over: x.sum(**over, dtype=x.dtype),
    "mul": np.prod,
}


def _named(table: dict[str, Callable[..., Any]], algorithm: str) -> Callable[..., Any]:
    if algorithm not in table:
        raise UnsupportedError("it has no such function")
    return table[algorithm]


def _top_k(x: Any, k: int) -> Any:
    best = np.take_along_axis(x, np.argpartition(x, -k)[..., -k:], -1)
    return np.sort(best)[..., ::-1]


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "matmul": np.matmul,
    "inner_product": lambda x, w: x @ w.T,
    "eltwise": lambda x, algorithm, wrap=False, **given: _named(_ELTWISE, algorithm)(x, **given),
    "binary": lambda x, y, algorithm, wrap=False: _named(_BINARY, algorithm)(x, y),
    "reduction": lambda x, algorithm, axes, wrap=False: _named(_REDUCTIONS, algorithm)(
        x, axis=axes, keepdims=True
    ),
    "sum": lambda *arrays: functools.reduce(np.add, arrays),
    "concat": lambda *arrays, axis: np.concatenate(arrays, axis),
    "reorder": lambda x, dtype=None: np.array(x, dtype and DataType(dtype).numpy, order="C"),
    "cast": lambda x, dtype: x.astype(DataType(dtype).numpy),
    "select": np.where,
    "gather": lambda x, indices, axis=0: x.take(indices, axis),
    "gather_elements": np.take_along_axis,
    "pad": lambda x, padding, mode="constant": np.pad(x, padding, mode),
    "cumsum": np.cumsum,
    "arg_max": np.argmax,
    "top_k": _top_k,
}


def load(problem: Problem) -> Loaded:
    """The call."""
    np.seterr(all="ignore")
    if problem.name not in FUNCTIONS or problem.direction != "forward":
        raise UnsupportedError("it has no such function")
    (arrays, options), function = arguments(problem), FUNCTIONS[problem.name]
    if problem.name in ("matmul", "inner_product") and arrays[0].dtype != np.float32:
        raise UnsupportedError("its BLAS has no narrow types")
    if arrays[0].dtype.name == "bfloat16" and problem.name in ("reduction", "sum", "cumsum"):
        raise UnsupportedError("it would add in bf16")
    function(*arrays, **options)
    return Loaded.returning(lambda: function(*arrays, **options))
