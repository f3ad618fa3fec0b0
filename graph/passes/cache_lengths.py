"""Counts a decoder's tokens before its plan runs, so that the plan serves every length."""

import numpy as np

from primdnn.engine.tensor.data_type import DataType
from primdnn.engine.tensor.layout import Dims
from primdnn.engine.tensor.memory import Array
from primdnn.graph import ops
from primdnn.graph.ir import Node, Value
from primdnn.graph.passes.rewriting import Match, rewrite


def _places_new_rows(value: Value, depth: int = 8) -> bool:
    """Whether it says where a cache's new rows start, after a little integer arithmetic."""
    for reader in value.readers if depth and value.dtype.is_integer else ():
        if reader.kind == "append" and reader.inputs["starts"] is value:
            return True
        if any(_places_new_rows(each, depth - 1) for each in reader.outputs.values()):
            return True
    return False


def _count(mask: Array, axes: Dims, dtype: DataType) -> Array:
    counts: Array = np.add.reduce(mask, axes, dtype.numpy, keepdims=True)
    return counts


@rewrite("reduction")
def tokens_counted_ahead(match: Match, node: Node) -> Value | None:
    """The sum of the attention mask would be the only step whose shape follows the cache's."""
    mask, counts = node.inputs["src"], node.result
    if (cast := match.producer(mask, "cast")) and cast.inputs["src"].dtype.is_integer:
        mask = cast.inputs["src"]
    if node.attrs["algorithm"] != "sum" or mask.node.kind != "input" or not node.is_plain:
        return None
    if counts.dtype is not node.inputs["src"].dtype or not _places_new_rows(counts):
        return None
    arguments = (node.attrs["axes"], counts.dtype)
    return ops.on_host(mask.graph, "count", _count, [mask], arguments, counts.dtype, counts.dims)


REWRITES = (tokens_counted_ahead,)
