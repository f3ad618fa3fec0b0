"""Our functions, as PyTorch spells them."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from primdnn.cli.problem import Problem

from ..libraries import Loaded, UnsupportedError
from . import arguments, gradient_like


def _windowed(name: str) -> Callable[..., Any]:
    """A function that PyTorch has once for each number of spatial axes."""
    keywords = {"strides": "stride", "kernel": "kernel_size"}

    def function(x: Any, *others: Any, **options: Any) -> Any:
        renamed = {keywords.get(key, key): value for key, value in options.items()}
        return getattr(functional, f"{name}{x.ndim - 2}d")(x, *others, **renamed)

    return function


def _attention(query: Any, key: Any, *others: Any, causal: bool = False) -> Any:
    options = {"is_causal": causal, "enable_gqa": query.shape[1] != key.shape[1]}
    return functional.scaled_dot_product_attention(query, key, *others, **options)


def _resampling(x: Any, algorithm: str, output_size: Any) -> Any:
    prefix = ("", "bi", "tri")[x.ndim - 3]
    mode = "nearest-exact" if algorithm == "nearest" else prefix + algorithm
    return functional.interpolate(x, output_size, mode=mode)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "conv": _windowed("conv"),
    "deconv": _windowed("conv_transpose"),
    "max_pool": _windowed("max_pool"),
    "avg_pool": _windowed("avg_pool"),
    "adaptive_avg_pool": _windowed("adaptive_avg_pool"),
    "attention": _attention,
    "resampling": _resampling,
    "shuffle": functional.channel_shuffle,
    "lrn": functional.local_response_norm,
    "matmul": torch.matmul,
    "inner_product": functional.linear,
}


def load(problem: Problem) -> Loaded:
    """The call, or its gradient through autograd."""
    arrays, options = arguments(problem)
    function, tensors = FUNCTIONS[problem.name], [_tensor(array) for array in arrays]
    try:
        function(*tensors, **options)
    except RuntimeError as error:  # PyTorch lacks many operators for integers
        raise UnsupportedError(str(error)) from None
    if problem.direction == "forward":
        return _loaded(lambda: function(*tensors, **options))
    wanted = tensors[problem.direction == "backward_weights"].requires_grad_()
    with torch.enable_grad():
        result = function(*tensors, **options)
    gradient = _tensor(gradient_like(np.empty_like(arrays[0], shape=result.shape)))
    return _loaded(lambda: torch.autograd.grad(result, wanted, gradient, retain_graph=True)[0])


def _loaded(run: Callable[[], Any]) -> Loaded:
    return Loaded("", run, lambda: _array(run()))


def _tensor(array: NDArray[Any]) -> Any:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _array(tensor: Any) -> Any:
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy()
