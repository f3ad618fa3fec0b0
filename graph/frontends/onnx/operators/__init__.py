"""ONNX's operators, each a short function over the graph's own. Importing a file registers them."""

from primdnn.graph.frontends.onnx.operators import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    bert,
    detection,
    einsum,
    generators,
    indexing,
    layers,
    losses,
    microsoft,
    movement,
    norms,
    quantized,
    recurrent,
    reductions,
    resizing,
    sequences,
    signals,
    trigonometry,
)
