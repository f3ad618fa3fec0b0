"""Lets a matmul read low-bit weights as they are, where a model first makes them all real."""

import numpy as np

from primdnn.graph import ops
from primdnn.graph.ir import Node, Value
from primdnn.graph.passes.rewriting import Match, rewrite


@rewrite("matmul")
def weights_left_narrow(match: Match, node: Node) -> Value | None:
    """The weights must be every column of the codes, in order."""
    columns = node.inputs["weights"].node
    if columns.kind != "gather_weights" or columns.post_ops or not node.is_plain:
        return None
    weights, indices = ops.GroupedWeights.at(columns), columns.inputs["indices"].array
    every_column = np.arange(ops.static(weights.codes.dims)[1])
    if indices is None or not np.array_equal(indices, every_column):
        return None
    return ops.grouped_matmul(node.inputs["src"], weights, node.inputs.get("bias"))


REWRITES = (weights_left_narrow,)
