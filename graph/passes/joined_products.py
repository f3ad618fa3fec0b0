"""Joins the products of one source with several constant matrices, such as query, key and value.

The source is then read, packed or rounded once, and the threads meet once.
"""

import numpy as np

from primdnn.engine.tensor.layout import Dims
from primdnn.engine.tensor.memory import Memory
from primdnn.engine.tensor.memory_desc import MemoryDesc, dense
from primdnn.graph import ops
from primdnn.graph.ir import Node, Value
from primdnn.graph.passes.rewriting import Match, Rewrite
from primdnn.primitives.common.matrix.narrow_format import (
    MATRIX,
    PANEL_COLS,
    by_panel,
    narrow_layout,
)


def _panel_layout(node: Node, like: MemoryDesc, dims: Dims) -> MemoryDesc:
    """How `QuantizedWeights` stores codes, or values by group: in panels of whole columns."""
    plain = dense(dims, like.dtype)
    group = node.attrs["weights_group"]
    return narrow_layout(plain, MATRIX, group)[0] if like.packing else by_panel(plain)


def _is_movable(node: Node, value: Value) -> bool:
    """Packed weights that the user still holds stay where they are, as their only copy."""
    if not (value.node.attrs.get("is_private") and "weights_group" in node.attrs):
        return value.array is not None
    desc: MemoryDesc = value.node.attrs["memory"].desc
    return desc.dims[-1] % PANEL_COLS == 0 and desc == _panel_layout(node, desc, desc.dims)


def _is_joinable(node: Node) -> bool:
    """Each input but the source is a constant of its own, with an entry for each column."""
    if node.kind != "matmul" or node.post_ops or "dst" in node.inputs:
        return False
    if node.axes and "weights_group" not in node.attrs:
        return False
    columns = node.result.dims[-1:]
    return node.inputs["weights"].rank == 2 and all(
        _is_movable(node, value) and value.dims[-1:] == columns and len(value.readers) == 1
        for name, value in node.inputs.items()
        if name != "src"
    )


def _form(node: Node) -> object:
    """Equal for products that differ only in their columns."""
    inputs = {name: (v.node.kind, v.dtype, v.dims[:-1]) for name, v in node.inputs.items()}
    return node.inputs["src"], node.result.dtype, node.epoch, node.attrs, inputs


def _side_by_side(family: list[Node], name: str) -> Value:
    values = [node.inputs[name] for node in family]
    if values[0].array is not None:
        return ops.constant(values[0].graph, np.concatenate([each.array for each in values], -1))
    parts: list[Memory] = [each.node.attrs["memory"] for each in values]
    dims = (parts[0].desc.dims[0], sum(part.desc.dims[1] for part in parts))
    joined = Memory(_panel_layout(family[0], parts[0].desc, dims))
    np.concatenate([part.raw() for part in parts], out=joined.raw())
    return ops.packed(values[0].graph, joined)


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
            inputs = {name: _side_by_side(family, name) for name in names}
            dims = (*node.result.dims[:-1], inputs["weights"].dims[1])
            joined, start = ops.emit_node(node.copy(**inputs), node.result.dtype, dims), 0
            for each in family:
                parts[each] = joined, start
                start += ops.static(each.result.dims)[-1]
        joined, start = parts.pop(node)
        joined.node.sources = tuple(dict.fromkeys(joined.node.sources + node.sources))
        return ops.narrow(joined, -1, start, node.result.dims[-1])

    return Rewrite(("matmul",), products_joined)
