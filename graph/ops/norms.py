"""Softmax and the normalizations."""

from typing import Any

from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.tensor.data_type import F32
from primdnn.graph.ir import Value
from primdnn.graph.ops.base import emit
from primdnn.graph.ops.elementwise import add, cast, div, eltwise, mul, require_float, sub
from primdnn.graph.ops.views import along_axis, axis_of
from primdnn.primitives.lrn import LrnDesc
from primdnn.primitives.norm import GroupNormDesc, LayerNormDesc
from primdnn.primitives.softmax import SoftmaxDesc


def softmax(x: Value, axis: int = -1, *, log: bool = False) -> Value:
    """Along one axis."""
    require_float(x)
    return emit(SoftmaxDesc, {"src": x}, x.dtype, x.dims, axis=axis_of(x, axis), log=log)


def norm(
    descriptor: type[Descriptor], x: Value, scale: Value | None, shift: Value | None, **options: Any
) -> Value:
    """A norm that finds its own statistics."""
    require_float(x)
    inputs = {"src": x, "scale": scale and cast(scale, F32), "shift": shift and cast(shift, F32)}
    flags = {"scale": scale is not None, "shift": shift is not None}
    return emit(descriptor, inputs, x.dtype, x.dims, **flags, **options)


def layer_norm(
    x: Value, scale: Value | None, shift: Value | None, *, epsilon: float, rms: bool = False
) -> Value:
    """Along the last axis."""
    return norm(LayerNormDesc, x, scale, shift, epsilon=epsilon, rms=rms)


def group_norm(
    x: Value, scale: Value | None, shift: Value | None, *, groups: Any, epsilon: float
) -> Value:
    """Over each group of channels in each image."""
    return norm(GroupNormDesc, x, scale, shift, groups=groups, epsilon=epsilon)


def batch_norm(
    x: Value, scale: Value | None, shift: Value | None, mean: Value, variance: Value, epsilon: float
) -> Value:
    """With given statistics. It is plain arithmetic, which a layer before it can absorb."""
    require_float(x)

    def by_channel(vector: Value) -> Value:
        return along_axis(cast(vector, F32), min(1, x.rank - 1), x.rank)

    deviation = eltwise(add(by_channel(variance), epsilon), "sqrt")
    factor = div(1.0 if scale is None else by_channel(scale), deviation)
    y = mul(sub(x, by_channel(mean)), factor)
    return y if shift is None else add(y, by_channel(shift))


def lrn(x: Value, **options: Any) -> Value:
    """As `LrnDesc`, whose fields are `options`."""
    require_float(x)
    return emit(LrnDesc, {"src": x}, x.dtype, x.dims, **options)
