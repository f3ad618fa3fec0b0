"""Finds the lengths that a segment's plan need not depend on.

An ONNX decoder passes its cache in and out, one row longer each time. The steps that touch the
cache read its length from a small tensor, so one plan serves every length. Such a length is *open*.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from primdnn.engine.tensor.data_type import DataType
from primdnn.engine.tensor.layout import Dims
from primdnn.engine.tensor.memory import Array
from primdnn.engine.tensor.memory_desc import MemoryDesc, dense
from primdnn.graph import shape_arithmetic
from primdnn.graph.ir import Node, Value
from primdnn.graph.sizes import Atom, Bindings, Shape, expressions_in, symbols_in
from primdnn.primitives.attention.growing import GrowingAttentionDesc
from primdnn.primitives.indexing import AppendDesc

# The arguments whose length along `_AXIS` each of these primitives takes from its input `rows`.
_CACHES: dict[Any, tuple[str, ...]] = {
    AppendDesc: ("src", "dst"),
    GrowingAttentionDesc: ("key", "value"),
}
_AXIS = 2
# The length that kernels are chosen for, and that items are sized for.
_TYPICAL_LENGTH = 1024


def _symbols(sizes: Iterable[Any]) -> set[Atom]:
    return set(symbols_in(expressions_in(tuple(sizes))))


def _open_symbols(nodes: Sequence[Node], caches: set[Value]) -> set[Atom]:
    """Those that only the lengths of these caches, and tensors of sizes, depend on."""
    needed: set[Any] = set()
    for node in nodes:
        for name, value in (*node.inputs.items(), *node.outputs.items()):
            is_cache = value in caches and name in _CACHES.get(node.descriptor, ())
            needed.add(value.dims[:_AXIS] + value.dims[_AXIS + 1 :] if is_cache else value.dims)
        if node.kind != "sizes":
            needed.update(expressions_in(tuple(node.attrs.values())))
    return _symbols({cache.dims[_AXIS] for cache in caches}) - _symbols(needed)


class OpenLengths:
    """The open lengths of a segment. `exported` are the values that its steps write as results.

    `tables` are the tensors of sizes that depend on one, which each call has to bring.
    """

    def __init__(self, nodes: Sequence[Node], exported: set[Value]) -> None:
        own = set(nodes)
        # A cache in the arena, or a constant one, needs a plan for its size.
        caches = {
            value
            for node in nodes
            for name in _CACHES.get(node.descriptor, ())
            if (value := node.inputs.get(name) or node.outputs[name]) in exported
            or (value.node not in own and value.node.kind != "constant")
        }
        self.symbols = _open_symbols(nodes, caches) if caches else set()
        self.caches = {cache for cache in caches if self._is_open(cache.dims)}
        self.tables = [
            node
            for node in (nodes if self.symbols else ())
            if node.kind == "sizes" and self._is_open(node.attrs["elements"])
        ]

    def _is_open(self, sizes: Shape) -> bool:
        return not self.symbols.isdisjoint(_symbols(sizes))

    def typical(self, bindings: Bindings) -> Bindings:
        """The sizes to plan for."""
        if not self.symbols:
            return bindings
        given = {atom: size for atom, size in bindings.items() if atom.function is None}
        return Bindings(given | dict.fromkeys(self.symbols, _TYPICAL_LENGTH))

    def tables_for(self, bindings: Bindings) -> dict[Value, Array]:
        """The tensors of sizes in this call."""
        return {
            node.result: shape_arithmetic.as_array(
                bindings.resolve(node.attrs["elements"]),
                node.result.dtype,
                bindings.resolve(node.result.dims),
            )
            for node in self.tables
        }

    def arguments(
        self, values: Sequence[Value], arrays: Sequence[Array]
    ) -> tuple[list[Array], list[Dims]]:
        """The inputs, with every cache dense; and the strides that a plan depends on."""
        pairs = [(value in self.caches, array) for value, array in zip(values, arrays, strict=True)]
        return (
            [np.ascontiguousarray(array) if is_cache else array for is_cache, array in pairs],
            [array.strides for is_cache, array in pairs if not is_cache],
        )

    def resized(
        self, values: Sequence[Value], planned: Sequence[MemoryDesc], bindings: Bindings
    ) -> list[MemoryDesc]:
        """The results, with each cache at its length in this call."""
        # Most caches have one shape, and equal shapes are one object.
        descs: dict[tuple[int, DataType], MemoryDesc] = {}
        results = list(planned)
        for index, value in enumerate(values):
            if value in self.caches:
                if (key := (id(value.dims), value.dtype)) not in descs:
                    descs[key] = dense(bindings.resolve(value.dims), value.dtype)
                results[index] = descs[key]
        return results
