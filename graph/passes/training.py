"""Fuses an activation into a norm that also gives its statistics, as one does in training."""

from primdnn.engine.describe.attr import PostOp
from primdnn.graph.ir import Graph


def fuse_activations_into_norms(graph: Graph) -> None:
    """It changes each norm where it stands, since others read its statistics. So it runs last."""
    for node in graph.nodes:
        if not (node.is_live and node.kind == "eltwise" and node.is_plain):
            continue
        x, attrs = node.inputs["src"], node.attrs
        norm = x.node
        is_host = norm.kind in ("batch_norm", "group_norm") and norm.is_plain and x is norm.result
        if is_host and len(x.readers) == 1 and x.dtype is node.result.dtype:
            norm.post_ops = (PostOp.eltwise(attrs["algorithm"], attrs["alpha"], attrs["beta"]),)
            norm.sources += node.sources
            graph.note("activation fused")
            graph.replace(node.result, x)
