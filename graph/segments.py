"""Cuts a graph into segments, each of which is one C call, and works out what no shape changes."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from primdnn.engine.tensor.layout import Dims
from primdnn.graph.ir import Graph, Node, Value
from primdnn.graph.open_lengths import OpenLengths
from primdnn.graph.sizes import Atom, Shape, expressions_in, is_static, symbols_in
from primdnn.graph.weights import Weight, Weights
from primdnn.primitives.reorder import ReorderDesc

# These come between segments.
HOST_KINDS = ("read", "python")
# These cost nothing to have again in each segment that needs them.
_SOURCE_KINDS = ("constant", "sizes", "generated")


class Task(NamedTuple):
    """A node of a segment.

    `layer` is equal for nodes that differ only in their sizes and their weights' values. `owner`
    is the value whose memory the result is in. `last_reads` are the owners that no later node
    needs. `reusable` are the inputs whose memory the result may take over.
    """

    node: Node
    layer: Hashable
    constants: frozenset[str]
    has_symbols: bool
    owner: Value
    last_reads: list[Value]
    reusable: list[str]


class Export(NamedTuple):
    """A segment's result, in an array of its own. `writer` is the value that a step puts there.

    With `order`, the result is row-major, so that the writer's axes lie in that order.
    """

    value: Value
    writer: Value
    order: Dims | None


class Segment:
    """Nodes that run in one C call. A plan depends on `symbols` and on the inputs' strides.

    It does not depend on the lengths that are `open`, nor on the strides of their caches.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        results: Sequence[tuple[Value, bool]],
        weights: dict[Value, Weight],
    ) -> None:
        self.weights = weights
        self.has_run = False
        nodes = list(nodes)
        self.exports = self._exports(nodes, results)
        nodes = _with_sources(nodes)
        self.open = OpenLengths(nodes, {e.value for e in self.exports if e.writer is e.value})
        brought = set(self.open.tables)
        nodes = [node for node in nodes if node not in brought]
        made = {value for node in nodes for value in node.outputs.values()}
        read = dict.fromkeys(value for node in nodes for value in node.inputs.values())
        self.inputs = [value for value in read if value not in made and value not in weights]
        self.tasks = self._tasks(nodes)
        # Equal dims become one object, so that a planner can tell quickly that it has seen them.
        shapes: dict[Shape, Shape] = {}
        for value in made:
            value.dims = shapes.setdefault(value.dims, value.dims)
        sizes: list[Any] = [value.dims for value in self.inputs]
        sizes += shapes
        sizes += [attr for node in nodes for attr in node.attrs.values()]
        symbols = symbols_in(expressions_in(tuple(sizes)))
        self.symbols: list[Atom] = [each for each in symbols if each not in self.open.symbols]

    @staticmethod
    def _exports(nodes: list[Node], results: Sequence[tuple[Value, bool]]) -> list[Export]:
        """Appends a copy for each result that no step can write in place."""
        own, exports, claimed = set(nodes), [], set()
        for value, is_row_major in results:
            writer = value
            while writer.node.kind == "view_reshape" and writer.node in own:
                writer = writer.node.inputs["src"]
            order = tuple(range(writer.rank))
            if is_row_major and writer.node.kind == "view_transpose" and writer.node in own:
                writer, order = writer.node.inputs["src"], writer.node.attrs["axes"]
            node = writer.node
            if node not in own or not node.descriptor or "dst" in node.inputs or writer in claimed:
                copy = Node(ReorderDesc, {"src": value}, {})
                writer = copy.outputs["dst"] = Value(value.graph, copy, value.dtype, value.dims)
                copy.sources, order = value.node.sources, tuple(range(value.rank))
                nodes.append(copy)
            claimed.add(writer)
            is_free = not is_row_major and writer.dims == value.dims
            exports.append(Export(value, writer, None if is_free else order))
        return exports

    def _tasks(self, nodes: list[Node]) -> list[Task]:
        owners: dict[Value, Value] = {}
        last_reader: dict[Value, int] = {}
        for index, node in enumerate(nodes):
            for value in node.inputs.values():
                last_reader[owners.get(value, value)] = index
            for value in node.outputs.values():
                source = node.inputs["src"] if node.is_view else node.inputs.get("dst", value)
                owners[value] = owners.get(source, source)
                last_reader[owners[value]] = index
        last_reads: list[list[Value]] = [[] for _ in nodes]
        for owner, index in last_reader.items():
            last_reads[index].append(owner)

        exported = {export.writer for export in self.exports}
        layers: dict[Hashable, Hashable] = {}
        tasks = []
        for node, ending in zip(nodes, last_reads, strict=True):
            constants = frozenset(name for name, v in node.inputs.items() if v in self.weights)
            reads = Counter(owners.get(value, value) for value in node.inputs.values())
            spent = {owner for owner in ending if reads[owner] == 1 and owner in owners} - exported
            reusable = [n for n, v in node.inputs.items() if v in spent and v.node.descriptor]
            layer = self._layer(node) if node.descriptor else None
            has_symbols = not is_static(tuple(node.attrs.values()))
            layer = layers.setdefault(layer, _Layer(layer))
            tasks.append(
                Task(node, layer, constants, has_symbols, owners[node.result], ending, reusable)
            )
        return tasks

    def _layer(self, node: Node) -> Hashable:
        inputs = [
            (name, self.weights[value].desc if value in self.weights else value.dtype)
            for name, value in node.inputs.items()
        ]
        outputs = [(name, value.dtype) for name, value in node.outputs.items()]
        weights = node.inputs.get("weights") or node.outputs.get("diff_weights")
        attrs = [(name, attr if is_static(attr) else ...) for name, attr in node.attrs.items()]
        return (
            node.kind,
            weights and is_static(weights.dims) and weights.dims,
            *inputs,
            *outputs,
            *attrs,
            node.post_ops,
            *node.axes.items(),
            node.overwritten,
        )


class _Layer:
    """A long key that is hashed only once."""

    __slots__ = ("_hash", "key")

    def __init__(self, key: Hashable) -> None:
        self.key, self._hash = key, hash(key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Layer) and self.key == other.key


def _with_sources(nodes: Iterable[Node]) -> list[Node]:
    """The nodes, each after the tensors of sizes that it reads."""
    ordered: dict[Node, None] = {}
    for node in nodes:
        for value in node.inputs.values():
            if value.node.kind in ("sizes", "generated"):
                ordered.setdefault(value.node)
        ordered[node] = None
    return list(ordered)


def cut(graph: Graph, store: Weights) -> list[Segment | Node]:
    """The graph's parts in order: segments, and the nodes that run in Python between them.

    The constants move out of the graph, so that each can be freed once it is packed.
    """
    weights: dict[Value, Weight] = {}
    groups: list[list[Node] | Node] = []
    current: dict[Node, None] = {}
    for node in graph.nodes:
        if not node.is_live or node.kind in ("input", "output"):
            continue
        if node.kind == "constant":
            weights[node.result] = store.add(node.attrs.pop("array"))
        elif node.kind == "packed":
            weights[node.result] = store.add(node.attrs.pop("memory"))
        elif node.kind in HOST_KINDS:
            producers = [value.node for value in node.inputs.values()]
            # One that needs nothing from the current segment runs before it.
            if any(p in current or p.kind in _SOURCE_KINDS for p in producers):
                groups.append(list(current))
                current = {}
            groups.append(node)
        elif node.kind not in _SOURCE_KINDS:
            current[node] = None
    groups.append(list(current))

    results = [(node.inputs["src"], node.attrs["is_row_major"]) for node in graph.outputs]
    parts: list[Segment | Node] = []
    for group, following in zip(groups, [*groups[1:], None], strict=True):
        if isinstance(group, Node):
            parts.append(group)
            continue
        own = set(group)
        wanted = [
            (value, False)
            for node in group
            for value in node.outputs.values()
            if any(r not in own and (following or r.kind != "output") for r in value.readers)
        ]
        if isinstance(following, Node):
            sources = (v for v in following.inputs.values() if v.node.kind in _SOURCE_KINDS)
            wanted += [(value, False) for value in sources]
        else:
            wanted += results
        parts.append(Segment(group, wanted, weights))
    return parts
