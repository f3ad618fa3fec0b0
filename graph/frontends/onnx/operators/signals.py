"""The short-time Fourier transform, as a convolution."""

import numpy as np

from primdnn.engine.errors import invalid, require
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.memory import Array
from primdnn.graph import ops
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.ir import Value

# The weights grow with the square of a frame's length.
_MAX_FRAME = 4096


def _fourier_basis(bins: int, length: int) -> Array:
    """The real and then the imaginary row of each bin.

    Exporters spell atan2 so that it gives -pi for a negative number whose imaginary part is 0,
    where PyTorch gives pi. With angles in (0, 2 pi], the rounding of pi leaves such a first bin
    a tiny positive imaginary part, as ONNX Runtime's rounding does.
    """
    angles = 2 * np.pi * (1 - np.outer(np.arange(bins), np.arange(length)) % length / length)
    return np.stack([np.cos(angles), np.sin(angles)], 1).reshape(-1, 1, length)


@operator("STFT", since=17)
def stft(
    signal: Value,
    frame_step: Value,
    window: Value | None = None,
    frame_length: Value | None = None,
    *,
    onesided: int = 1,
) -> Value:
    graph = signal.graph
    require(signal.rank == 2 or graph.concrete(signal.dims[2]) == 1, "its signal is complex")
    (step,) = ops.numbers_in(frame_step)
    usual = window.dims[0] if window else signal.dims[1]
    (length,) = ops.numbers_in(frame_length) if frame_length else [graph.concrete(usual)]
    if length < 1:
        raise invalid("frame_length", length, "it must be positive")
    require(length <= _MAX_FRAME, f"its frames are longer than {_MAX_FRAME}")
    bins = length // 2 + 1 if onesided else length
    basis = ops.constant(graph, _fourier_basis(bins, length), F32)
    samples = ops.reshape(signal, (signal.dims[0], 1, signal.dims[1]))
    weights = ops.mul(basis, window) if window else basis
    spectra = ops.swap_last(ops.convolution(ops.cast(samples, F32), weights, strides=step))
    return ops.cast(ops.reshape(spectra, (*spectra.dims[:2], bins, 2)), signal.dtype)
