"""Resizing."""

from __future__ import annotations

from collections.abc import Sequence

import primdnn as dnn
from primdnn.engine.tensor.memory import Array, TensorLike
from primdnn.functional._call import call
from primdnn.primitives.common.window import PerAxis


def resampling(
    x: TensorLike,
    algorithm: str,
    output_size: PerAxis,
    *,
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """Resizes the spatial axes by `nearest` or `linear`, with half-pixel centres."""
    return call(
        dnn.ResamplingDesc,
        {"src": x},
        out,
        post_ops,
        operands,
        algorithm=algorithm,
        output_size=output_size,
    )
