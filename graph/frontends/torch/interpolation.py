"""Keeps `interpolate` whole. PyTorch's tracing would spell it as dozens of indexing operators."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._prims_common import suggest_memory_format
from torch.nn import functional

_MODES = ("nearest", "linear", "bilinear", "trilinear", "bicubic")


def _upsample(mode: str, rank: int, suffix: str, aligns: bool, scales: Any) -> tuple[Any, Any]:
    """PyTorch's own operator, and its last arguments."""
    operator = getattr(torch.ops.aten, f"upsample_{mode}{rank}d{suffix}").default
    return operator, [*[aligns] * (mode != "nearest"), *(scales or ())]


@torch.library.custom_op("primdnn::resize", mutates_args=())  # type: ignore[untyped-decorator]
def resize(
    x: torch.Tensor, size: Sequence[int], mode: str, aligns: bool, scales: Sequence[float] | None
) -> torch.Tensor:
    """This body runs only where the node stays in PyTorch."""
    operator, rest = _upsample(mode, len(size), "", aligns, scales)
    return operator(x, size, *rest)


@torch.library.custom_op("primdnn::resize_backward", mutates_args=())  # type: ignore[untyped-decorator]
def resize_backward(
    grad: torch.Tensor, dims: Sequence[int], mode: str, aligns: bool, scales: Sequence[float] | None
) -> torch.Tensor:
    """The gradient of a source that has `dims`."""
    operator, rest = _upsample(mode, len(dims) - 2, "_backward", aligns, scales)
    return operator(grad, grad.shape[2:], dims, *rest)


def _example(like: Any, dims: Sequence[int], *_: object) -> Any:
    layout = suggest_memory_format(like)
    return torch.empty(dims, dtype=like.dtype, device=like.device, memory_format=layout)


def _remember(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.fields = inputs[0].shape, *inputs[2:]


resize.register_fake(lambda x, size, *_: _example(x, (*x.shape[:2], *size)))
resize_backward.register_fake(_example)
resize.register_autograd(
    lambda ctx, grad: (resize_backward(grad, *ctx.fields), *[None] * 4), setup_context=_remember
)


def _interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Any:
    """PyTorch's checks the arguments and gives the shape. Tracing drops its unused operators."""
    fields = (size, scale_factor, mode, align_corners, recompute_scale_factor, antialias)
    usual = functional.interpolate(input, *fields)
    scales = [] if scale_factor is None or recompute_scale_factor else scale_factor
    scales = scales if isinstance(scales, Sequence) else [scales] * (input.ndim - 2)
    is_plain = input.is_cpu and input.is_floating_point() and usual.dtype == input.dtype
    are_numbers = all(type(scale) in (int, float) for scale in scales)
    if antialias or mode not in _MODES or not (is_plain and are_numbers):
        return usual
    return resize(input, usual.shape[2:], mode, bool(align_corners), [*map(float, scales)] or None)


def keep_interpolation_whole(module: Any) -> None:
    """Changes the graph that Dynamo captured, before it is traced to ATen."""
    if nodes := module.graph.find_nodes(op="call_function", target=functional.interpolate):
        for node in nodes:
            node.target = _interpolate
        module.recompile()
