"""Convolutions and matrix products."""

from __future__ import annotations

from collections.abc import Sequence

import primdnn as dnn
from primdnn._quantized_weights import QuantizedWeights
from primdnn.engine.tensor.memory import Array, TensorLike
from primdnn.engine.untraced import untraced
from primdnn.functional._call import call
from primdnn.primitives.common.window import Padding, PerAxis


@untraced
def conv(
    x: TensorLike,
    w: TensorLike,
    b: TensorLike | None = None,
    *,
    bias: TensorLike | None = None,
    strides: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    algorithm: str = "auto",
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """Convolves `x` (N, IC, spatial...) with `w` (OC, IC / groups, kernel...), and adds `b`."""
    return call(
        dnn.ConvolutionDesc,
        _layer_tensors(x, w, b, bias),
        out,
        post_ops,
        operands,
        strides=strides,
        padding=padding,
        dilation=dilation,
        groups=groups,
        algorithm=algorithm,
    )


@untraced
def deconv(
    x: TensorLike,
    w: TensorLike,
    b: TensorLike | None = None,
    *,
    bias: TensorLike | None = None,
    strides: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    algorithm: str = "auto",
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """The transposed convolution of `x` with `w` (IC, OC / groups, kernel...), plus `b`."""
    return call(
        dnn.DeconvolutionDesc,
        _layer_tensors(x, w, b, bias),
        out,
        post_ops,
        operands,
        strides=strides,
        padding=padding,
        output_padding=output_padding,
        dilation=dilation,
        groups=groups,
        algorithm=algorithm,
    )


@untraced
def matmul(
    x: TensorLike,
    w: TensorLike | QuantizedWeights,
    b: TensorLike | None = None,
    *,
    bias: TensorLike | None = None,
    quantize_src: bool = False,
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """`x @ w + b` as in NumPy: batch axes and `b` broadcast, and a factor may be a vector.

    With `QuantizedWeights`, `quantize_src` allows rounding `x` to 8 bits, which is faster. With
    bf16 weights, it allows rounding `x` to bf16.
    """
    tensors = _layer_tensors(x, w, b, bias)
    if not isinstance(w, QuantizedWeights):
        return call(dnn.MatmulDesc, tensors, out, post_ops, operands, quantize_src=quantize_src)
    tensors |= w.tensors
    return call(dnn.MatmulDesc, tensors, out, post_ops, operands, w.attr, quantize_src=quantize_src)


@untraced
def inner_product(
    x: TensorLike,
    w: TensorLike,
    b: TensorLike | None = None,
    *,
    bias: TensorLike | None = None,
    out: TensorLike | None = None,
    post_ops: Sequence[dnn.PostOp] = (),
    **operands: TensorLike,
) -> Array:
    """A fully connected layer: `x` (N, IC, spatial...) by `w` (OC, IC, spatial...), plus `b`."""
    return call(dnn.InnerProductDesc, _layer_tensors(x, w, b, bias), out, post_ops, operands)


def _layer_tensors(x: object, w: object, b: object, bias: object) -> dict[str, object]:
    """`bias` is the descriptor's name for `b`."""
    if b is not None and bias is not None:
        raise dnn.InvalidArgumentsError("b and bias are the same argument, so give only one")
    return {"src": x, "weights": w, "bias": bias if b is None else b}
