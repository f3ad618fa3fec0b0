"""Resizing."""

from __future__ import annotations

from collections.abc import Sequence

import primdnn as dnn
from primdnn.engine.tensor.memory import Array, TensorLike
from primdnn.engine.untraced import untraced
from primdnn.functional._call import call
from primdnn.primitives.common.window import PerAxis
from primdnn.primitives.resampling.descriptor import Scales


@untraced
def resampling(
    x: TensorLike,
    algorithm: str,
    output_size: PerAxis | None = None,
    *,
    scales: Scales | None = None,
    coordinates: str = "half_pixel",
    rounding: str | None = None,
    cubic_coefficient: float = -0.75,
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """Resizes the spatial axes by `nearest`, `linear` or `cubic`, to a size or by `scales`."""
    return call(
        dnn.ResamplingDesc,
        {"src": x},
        out,
        post_ops,
        operands,
        algorithm=algorithm,
        output_size=output_size,
        scales=scales,
        coordinates=coordinates,
        rounding=rounding,
        cubic_coefficient=cubic_coefficient,
    )
