"""Joins the products of one source with several constant matrices, such as query, key and value.

The source is then read, packed or rounded once, and the threads meet once.
"""

import numpy as np

from primdnn.graph import ops
from primdnn.graph.ir import Node, Value
from primdnn.graph.passes.rewriting import Match, Rewrite


def _is_joinable(node: Node) -> bool:
    """Each input but the source is a constant of its own, with an entry for each column."""
    if node.kind != "matmul" or node.post_ops or "dst" in node.inputs:
        return False
    if node.axes and "weights_group" not in node.attrs:
        return False
    columns = node.result.dims[-1:]
    return node.inputs["weights"].rank == 2 and all(
        value.array is not None and value.dims[-1:] == columns and len(value.readers) == 1
        for name, value in node.inputs.items()
        if name != "src"
    )


def _form(node: Node) -> object:
    """Equal for products that differ only in their columns."""
    inputs = {name: (value.dtype, value.dims[:-1]) for name, value in node.inputs.items()}
    return node.inputs["src"], node.result.dtype, node.epoch, node.attrs, inputs


def _side_by_side(values: list[Value]) -> Value:
    return ops.constant(values[0].graph, np.concatenate([each.array for each in values], -1))


def join_products() -> Rewrite:
    """The rewrite. The first product of a family makes the joined one, and each takes its part."""
    parts: dict[Node, tuple[Value, int]] = {}

    def products_joined(match: Match, node: Node) -> Value | None:
        if node not in parts:
            readers = node.inputs["src"].readers if _is_joinable(node) else ()
            family = [each for each in readers if _is_joinable(each) and _form(each) == _form(node)]
            if len(family) < 2:
                return None
            names = [name for name in node.inputs if name != "src"]
            inputs = {name: _side_by_side([each.inputs[name] for each in family]) for name in names}
            dims = (*node.result.dims[:-1], inputs["weights"].dims[1])
            joined, start = ops.emit_node(node.copy(**inputs), node.result.dtype, dims), 0
            for each in family:
                parts[each] = joined, start
                start += ops.static(each.result.dims)[-1]
        joined, start = parts.pop(node)
        joined.node.sources = tuple(dict.fromkeys(joined.node.sources + node.sources))
        return ops.narrow(joined, -1, start, node.result.dims[-1])

    return Rewrite(("matmul",), products_joined)
