"""Lets a convolution do the padding that comes before it."""

from primdnn.graph import ops
from primdnn.graph.ir import Node, Value
from primdnn.graph.passes.rewriting import Match, rewrite


@rewrite("convolution")
def pad_into_convolution(match: Match, node: Node) -> Value | None:
    """A convolution pads with zeros for free. A pool treats its own padding differently."""
    pad = match.producer(node.inputs["src"], "pad")
    if (
        pad is None
        or not node.is_plain
        or (pad.attrs["mode"], pad.attrs["value"]) != ("constant", 0)
    ):
        return None
    batch, channels, *spatial = pad.attrs["padding"]
    if not batch == channels == (0, 0):
        return None
    padded = node.copy(src=pad.inputs["src"])
    pairs = zip(spatial, node.attrs["padding"], strict=True)
    padded.attrs["padding"] = tuple([(a + c, b + d) for (a, b), (c, d) in pairs])
    return ops.emit_node(padded, node.result.dtype, node.result.dims)


REWRITES = (pad_into_convolution,)
