"""The ATen operators, by family. Importing a file adds its operators to the table."""

from primdnn.graph.frontends.torch.operators import (
    activations,
    arithmetic,
    factories,
    indexing,
    movement,
    norms,
    products,
    reductions,
    spatial,
    views,
)

__all__ = [
    "activations",
    "arithmetic",
    "factories",
    "indexing",
    "movement",
    "norms",
    "products",
    "reductions",
    "spatial",
    "views",
]
