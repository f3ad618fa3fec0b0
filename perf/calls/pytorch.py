"""Our functions, as PyTorch spells them."""

import functools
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


_ELTWISE: dict[str, Callable[..., Any]] = {
    "gelu_erf": functional.gelu,
    "logistic": torch.sigmoid,
    "not": torch.logical_not,
    "clip": lambda x, alpha, beta: x.clamp(alpha, beta),
    "pow": lambda x, alpha, beta: x**beta,
}
_BINARY: dict[str, Callable[..., Any]] = {
    **{"max": torch.maximum, "mod": torch.remainder, "div_floor": torch.floor_divide},
    "and": torch.logical_and,
}
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    **{"mean": torch.mean, "max": torch.amax, "min": torch.amin, "mul": torch.prod},
    "sum": lambda x, **over: x.sum(**over, dtype=x.dtype),
    "norm_lp_sum": torch.linalg.vector_norm,
}
_TYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16, "bool": torch.bool}
_TYPES |= {"s64": torch.int64, "s32": torch.int32, "s8": torch.int8, "u8": torch.uint8}


def _eltwise(x: Any, algorithm: str, wrap: bool = False, **parameters: float) -> Any:
    return (_ELTWISE.get(algorithm) or getattr(torch, algorithm))(x, **parameters)


def _binary(x: Any, y: Any, algorithm: str, wrap: bool = False) -> Any:
    return (_BINARY.get(algorithm) or getattr(torch, algorithm))(x, y)


def _reorder(x: Any, dtype: str | None = None) -> Any:
    return torch.empty(x.shape, dtype=_TYPES[dtype] if dtype else x.dtype).copy_(x)


def _pad(x: Any, padding: Any, mode: str = "constant") -> Any:
    widths = [width for pair in padding[::-1] for width in pair]
    return functional.pad(x, widths if mode == "constant" else widths[:4], mode)


def _rotary(x: Any, cos: Any, sin: Any) -> Any:
    first, second = x.chunk(2, -1)
    halves = (
        torch.addcmul(first * cos, second, sin, value=-1),
        torch.addcmul(second * cos, first, sin),
    )
    return torch.cat(halves, -1)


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
    "eltwise": _eltwise,
    "binary": _binary,
    "reduction": lambda x, algorithm, axes, wrap=False: _REDUCTIONS[algorithm](
        x, dim=axes, keepdim=True
    ),
    "sum": lambda *tensors: functools.reduce(torch.add, tensors),
    "softmax": lambda x, axis=-1, log=False: x.log_softmax(axis) if log else x.softmax(axis),
    "layer_norm": lambda x, *weights: functional.layer_norm(x, x.shape[-1:], *weights),
    "group_norm": lambda x, *weights, groups: functional.group_norm(x, groups, *weights),
    "batch_norm": lambda x, *weights: functional.batch_norm(x, None, None, *weights, training=True),
    "concat": lambda *tensors, axis: torch.cat(tensors, axis),
    "reorder": _reorder,
    "cast": lambda x, dtype: x.to(_TYPES[dtype]),
    "select": torch.where,
    "gather": lambda x, indices, axis=0: x.index_select(axis, indices),
    "gather_elements": lambda x, indices, axis: x.gather(axis, indices),
    "scatter": lambda x, indices, updates, accumulate: x.index_add(0, indices, updates),
    "pad": _pad,
    "cumsum": lambda x, axis: x.cumsum(axis),
    "arg_max": lambda x, axis: x.argmax(axis),
    "top_k": lambda x, k: x.topk(k)[0],
    "rotary": _rotary,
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
