"""Pooling and resizing, and their gradients."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import torch

from primdnn.engine.errors import require
from primdnn.engine.tensor.data_type import U8
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.torch import interpolation  # noqa: F401  (defines its operators)
from primdnn.graph.frontends.torch.operators.products import Ints, per_axis
from primdnn.graph.frontends.torch.registry import Call, aten, operator
from primdnn.graph.frontends.torch.respelling import max_pool_gradient
from primdnn.graph.ir import Value
from primdnn.graph.sizes import Size
from primdnn.primitives.pooling import AdaptivePoolingDesc

# It takes a batch of images, and ATen's other arguments.
Pool = Callable[..., Value]


def _window(x: Value, kernel: Ints, strides: Ints, **others: int | Ints) -> dict[str, Any]:
    fields = {"kernel": kernel, "strides": strides or kernel, **others}
    return {name: per_axis(numbers, x.rank - 2) for name, numbers in fields.items()}


def _max_pool(
    x: Value,
    kernel: Ints,
    strides: Ints = (),
    padding: int | Ints = 0,
    dilation: int | Ints = 1,
    ceil_mode: bool = False,
) -> Value:
    window = _window(x, kernel, strides, padding=padding, dilation=dilation)
    return ops.pooling(x, "max", ceil_mode=ceil_mode, **window)


def _average_pool(
    x: Value,
    kernel: Ints,
    strides: Ints = (),
    padding: int | Ints = 0,
    ceil_mode: bool = False,
    includes_padding: bool = True,
    divisor: int | None = None,
) -> Value:
    ops.require_float(x)
    require(divisor is None, "it overrides the divisor")
    algorithm = "avg_include_padding" if includes_padding else "avg_exclude_padding"
    window = _window(x, kernel, strides, padding=padding)
    return ops.pooling(x, algorithm, ceil_mode=ceil_mode, **window)


def _adaptive_pool(x: Value, output_size: Sequence[Size]) -> Value:
    size = tuple(output_size)
    return ops.emit(AdaptivePoolingDesc, {"src": x}, x.dtype, x.dims[:2] + size, output_size=size)


def _batched(x: Value, rank: int) -> Value:
    """PyTorch also pools one image that has no batch axis."""
    return ops.unsqueeze(x, [0]) if x.rank == rank + 1 else x


def _ranked_like(y: Value, x: Value) -> Value:
    return ops.reshape(y, y.dims[-x.rank :])


def _register_pools(rank: int) -> None:
    def target(name: str) -> Any:
        return getattr(aten, name.format(rank)).default

    def forward(pool: Pool) -> Callable[..., Value]:
        return lambda call, x, *fields: _ranked_like(pool(_batched(x, rank), *fields), x)

    @operator(target("max_pool{}d_with_indices"))
    def max_pool(call: Call, x: Value, *fields: Any) -> list[Value | None]:
        return [forward(_max_pool)(call, x, *fields), None]

    operator(target("avg_pool{}d"))(forward(_average_pool))
    operator(target("_adaptive_avg_pool{}d"))(forward(_adaptive_pool))

    @operator(target("avg_pool{}d_backward"), target("_adaptive_avg_pool{}d_backward"))
    def average_pool_backward(call: Call, grad: Value, x: Value, *fields: Any) -> Value:
        images, grad = _batched(x, rank), _batched(grad, rank)
        y = _average_pool(images, *fields) if fields else _adaptive_pool(images, grad.dims[2:])
        return _ranked_like(ops.gradients(y, grad)[0], x)


_register_pools(2)
_register_pools(3)


@operator(max_pool_gradient)
def max_pool_backward(call: Call, rank: int, grad: Value, x: Value, *fields: Any) -> Value:
    y = _max_pool(_batched(x, rank), *fields)
    require(prod(y.node.attrs["kernel"]) < 256, "its window has over 255 elements")
    _, workspace = ops.for_training(y, workspace=(U8, y.dims))
    (diff_src,) = ops.gradients(y, _batched(grad, rank), saved={"workspace": workspace})
    return _ranked_like(diff_src, x)


@operator(torch.ops.primdnn.resize.default)
def resize(
    call: Call, x: Value, size: Sequence[Size], mode: str, aligns: bool, scales: Any
) -> Value:
    ops.require_float(x)
    algorithm = mode.removeprefix("bi").removeprefix("tri")
    coordinates = "asymmetric" if mode == "nearest" else "align_corners" if aligns else "half_pixel"
    # With scales, `nearest` rounds its positions to f32 as PyTorch does.
    if scales or mode == "nearest":
        axes = zip(scales or [0] * len(size), x.dims[2:], size, strict=True)
        scales = tuple([sizes.apply(_scale, algorithm, *axis) for axis in axes])
    return ops.resampling(x, algorithm, size, scales=scales, coordinates=coordinates)


def _scale(algorithm: str, given: float, inputs: int, outputs: int) -> float:
    """PyTorch ignores a scale that leaves an axis as it is, or with which `nearest` doubles it."""
    ignored = {"nearest": (inputs, 2 * inputs), "linear": (inputs,), "cubic": ()}[algorithm]
    return outputs / max(inputs, 1) if not given or outputs in ignored else given


@operator(torch.ops.primdnn.resize_backward.default)
def resize_backward(call: Call, grad: Value, dims: Sequence[Size], *fields: Any) -> Value:
    return ops.gradients(resize(call, call.filled(0, dims), grad.dims[2:], *fields), grad)[0]
