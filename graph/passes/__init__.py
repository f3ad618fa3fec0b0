"""The rewrites, and the order in which they run. A new one is a file and an entry here."""

from primdnn.engine.dispatch.engine import Engine
from primdnn.graph.ir import Graph
from primdnn.graph.passes import (
    activations,
    affine,
    attention,
    cache_lengths,
    epilogues,
    group_norms,
    low_bit,
    norms,
    padding,
    quantization,
    simplify,
)
from primdnn.graph.passes.fold_constants import fold_constants
from primdnn.graph.passes.joined_products import join_products
from primdnn.graph.passes.rewriting import Rewrite, sweep
from primdnn.graph.passes.training import fuse_activations_into_norms


def sweeps(engine: Engine) -> list[tuple[Rewrite, ...]]:
    """The rewrites of each walk over the graph."""
    return [
        (fold_constants(engine, keeps_codes=True), *simplify.REWRITES, *low_bit.REWRITES),
        (*activations.REWRITES, *norms.REWRITES, *padding.REWRITES, *quantization.READING),
        (*attention.REWRITES, *group_norms.REWRITES, *affine.REWRITES),
        (fold_constants(engine, keeps_codes=False), *simplify.RESHAPES, *epilogues.REWRITES),
        (*quantization.WRITING, *cache_lengths.REWRITES, join_products()),
    ]


def optimize(graph: Graph, engine: Engine) -> None:
    """Rewrites a graph in place. No rewrite changes a result by more than rounding."""
    graph.prune(graph.nodes)
    for rewrites in sweeps(engine):
        sweep(graph, rewrites)
    fuse_activations_into_norms(graph)
