"""Tensors made from sizes alone, or at random."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from primdnn.engine.errors import InvalidArgumentsError, require
from primdnn.engine.tensor.data_type import F32, DataType
from primdnn.engine.tensor.memory import Array
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.frontends.onnx.tensors import native_type
from primdnn.graph.ir import Graph, Value
from primdnn.graph.sizes import Size


@operator("ConstantOfShape")
def constant_of_shape(shape: Value, *, value: Array | None = None) -> Value:
    fill = np.zeros((), np.float32) if value is None else value.reshape(())
    require(DataType.of_numpy(fill.dtype), f"the primitives have no {fill.dtype}")
    return ops.broadcast_to(ops.constant(shape.graph, fill), ops.sizes_in(shape))


def _range_length(start: float, limit: float, delta: float) -> int:
    if not delta or not np.isfinite((start, limit, delta)).all():
        raise InvalidArgumentsError(f"no range goes from {start} to {limit} in steps of {delta}")
    if isinstance(delta, int):
        return max(-int((start - limit) // delta), 0)
    return max(int(np.ceil((limit - start) / delta)), 0)


@operator("Range")
def range_(start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    (first,), (end,), (step,) = map(ops.sizes_in, (start, limit, delta))
    if start.dtype.is_integer and isinstance(step, int) and step > 0:
        count = sizes.maximum(sizes.ceil_div(end - first, step), 0)
    else:
        count = sizes.apply(_range_length, first, end, step, natural=True)
    return ops.arange(start.graph, count, first, step, start.dtype)


@operator("EyeLike")
def eye_like(x: Value, *, dtype: int = 0, k: int = 0) -> Value:
    height, width = x.dims
    diagonal = ops.unsqueeze(ops.arange(x.graph, height, k), [1])
    is_one = ops.binary(diagonal, ops.arange(x.graph, width), "eq")
    return ops.cast(is_one, native_type(dtype) if dtype else x.dtype)


def _random(
    graph: Graph,
    method: str,
    parameters: tuple[float, float],
    seed: float | None,
    dtype: DataType,
    dims: Sequence[Size],
) -> Value:
    """A seed fixes the sequence of all the calls, and not each call's numbers."""
    entropy = None if seed is None else int(np.float32(seed).view(np.uint32))
    draw = getattr(np.random.default_rng(entropy), method)
    return ops.on_host(
        graph, "random", partial(draw, *parameters), [], (tuple(dims),), dtype, tuple(dims)
    )


@operator("RandomNormal")
def random_normal(
    *,
    graph: Graph,
    shape: tuple[int, ...],
    dtype: int = 1,
    mean: float = 0,
    scale: float = 1,
    seed: float | None = None,
) -> Value:
    return _random(graph, "normal", (mean, abs(scale)), seed, native_type(dtype), shape)


@operator("RandomUniform")
def random_uniform(
    *,
    graph: Graph,
    shape: tuple[int, ...],
    dtype: int = 1,
    low: float = 0,
    high: float = 1,
    seed: float | None = None,
) -> Value:
    return _random(graph, "uniform", (low, high), seed, native_type(dtype), shape)


@operator("RandomNormalLike")
def random_normal_like(
    x: Value, *, dtype: int = 0, mean: float = 0, scale: float = 1, seed: float | None = None
) -> Value:
    result = native_type(dtype) if dtype else x.dtype
    return _random(x.graph, "normal", (mean, abs(scale)), seed, result, x.dims)


@operator("RandomUniformLike")
def random_uniform_like(
    x: Value, *, dtype: int = 0, low: float = 0, high: float = 1, seed: float | None = None
) -> Value:
    result = native_type(dtype) if dtype else x.dtype
    return _random(x.graph, "uniform", (low, high), seed, result, x.dims)


@operator("Bernoulli")
def bernoulli(x: Value, *, dtype: int = 0, seed: float | None = None) -> Value:
    draws = _random(x.graph, "uniform", (0, 1), seed, F32, x.dims)
    return ops.cast(ops.binary(draws, x, "lt"), native_type(dtype) if dtype else x.dtype)


@operator("Multinomial", since=7)
def multinomial(
    logits: Value, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None
) -> Value:
    """With Gumbel noise added, each class is the largest as often as its softmax says."""
    batch, classes = logits.dims
    noise = _random(logits.graph, "gumbel", (0, 1), seed, F32, (batch, sample_size, classes))
    winners = ops.arg_extreme(ops.add(noise, ops.unsqueeze(logits, [1])), 2, largest=True)
    return ops.cast(winners, native_type(dtype))
