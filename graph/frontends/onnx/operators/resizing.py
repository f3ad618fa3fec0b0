"""Resize and Upsample."""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from primdnn.engine import parse
from primdnn.engine.errors import InvalidArgumentsError, invalid, require
from primdnn.engine.tensor.data_type import F32, INT8_TYPES
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.ir import Value
from primdnn.graph.sizes import Size, element_count
from primdnn.primitives.resampling.descriptor import COORDINATES


def _scaled(size: int, scale: float) -> int:
    return int(np.float32(size) * np.float32(scale))


def _by_scales(x: Value, scales: Sequence[float], mode: str, **options: Any) -> Value:
    if len(scales) != x.rank or not all(0 < scale < inf for scale in scales):
        raise invalid(
            "scales", tuple(scales), f"it needs a positive number for each of {x.rank} axes"
        )
    dims = [
        size * int(scale)
        if scale == int(scale)
        else sizes.apply(_scaled, size, scale, natural=True)
        for size, scale in zip(x.dims, scales, strict=True)
    ]
    return _resized(x, dims, scales, mode, **options)


def _resized(
    x: Value, dims: Sequence[Size], scales: Sequence[float], mode: str, **options: Any
) -> Value:
    """The primitive resizes the axes after the first two, so any others are moved there."""
    if x.dtype in INT8_TYPES and mode != "nearest":
        real = _resized(ops.cast(x, F32), dims, scales, mode, **options)
        return ops.quantize(real, ops.Quantizer.of(ops.as_value(1, real), None, 0), x.dtype)
    axes = [a for a in range(x.rank) if dims[a] != x.dims[a] or (scales and scales[a] != 1)]
    axes = [a for a in axes if a > 1 or not x.graph.concrete(sizes.equal(dims[a], x.dims[a]))]
    if not axes:
        return x
    is_image = axes[0] >= 2 and x.rank <= 5
    axes = list(range(2, x.rank)) if is_image else axes
    require(len(axes) <= 3, "it resizes more than three axes")
    others = [axis for axis in range(x.rank) if axis not in axes]
    kept, outputs = [x.dims[axis] for axis in others], [dims[axis] for axis in axes]
    image = ops.transpose(x, others + axes)
    if not is_image:
        image = ops.reshape(image, (1, element_count(kept), *image.dims[len(others) :]))
    factors = tuple([scales[axis] for axis in axes]) if scales else None
    y = ops.resampling(image, mode.removeprefix("bi"), outputs, scales=factors, **options)
    return ops.transpose(ops.reshape(y, (*kept, *y.dims[2:])), np.argsort(others + axes).tolist())


@operator("Resize", since=11)
def resize(
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    target: Value | None = None,
    *,
    antialias: int = 0,
    axes: tuple[int, ...] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Value:
    """`roi` and `extrapolation_value` matter only to `tf_crop_and_resize`."""
    require(not antialias, "it antialiases")
    require(not exclude_outside or mode != "cubic", "it excludes what lies outside")
    require(keep_aspect_ratio_policy == "stretch", "it keeps the aspect ratio")
    coordinates = coordinate_transformation_mode
    require(coordinates in COORDINATES, f"its coordinates are {coordinates}")
    options = {"coordinates": coordinates, "cubic_coefficient": cubic_coeff_a}
    options["rounding"] = nearest_mode if mode == "nearest" else None
    named = parse.distinct_axes("axes", axes, x.rank) or range(x.rank)
    if target is not None and target.dims != (0,):
        given = dict(zip(named, ops.sizes_in(target), strict=True))
        return _resized(
            x, [given.get(a, size) for a, size in enumerate(x.dims)], (), mode, **options
        )
    if scales is None:
        raise InvalidArgumentsError("it needs either scales or sizes")
    given = dict(zip(named, ops.numbers_in(scales), strict=True))
    return _by_scales(x, [given.get(axis, 1.0) for axis in range(x.rank)], mode, **options)


@operator("Resize", since=10)
@operator("Upsample", since=7)
def upsample(
    x: Value, given: Value | None = None, *, mode: str = "nearest", scales: Sequence[float] = ()
) -> Value:
    scales = scales if given is None else ops.numbers_in(given)
    rounding = ("ceil" if min(scales) < 1 else "floor") if mode == "nearest" else None
    if rounding == "ceil" and max(scales) > 1:  # only the axes that shrink round up
        x = upsample(x, scales=[max(scale, 1) for scale in scales])
        scales = [min(scale, 1) for scale in scales]
    return _by_scales(x, scales, mode, coordinates="asymmetric", rounding=rounding)
