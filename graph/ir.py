"""`Graph`, `Node` and `Value`: a model as primitives, views and a few steps in Python.

A node's `kind` is its primitive's, with `_backward` added for a gradient, or one of these:

| Kind | Attributes | Is |
|---|---|---|
| `input`, `output` | `is_row_major`, of an output | An edge of the graph |
| `constant` | `array` | Weights, or any other known tensor |
| `packed` | `memory`, `is_private` | Weights that came packed. Only the graph holds private ones. |
| `sizes` | `elements` | A small tensor of symbolic sizes |
| `generated` | `function`, `arguments` | What NumPy makes from sizes, once for each shape |
| `view_reshape`, `view_broadcast` | | The same memory under the result's dims |
| `view_transpose` | `axes` | The same memory, with its axes in another order |
| `view_slice` | `starts`, `steps` | Evenly spaced elements, as many as the result has |
| `view_version` | | An argument after it has been written |
| `read` | `symbols` | Gives symbols the values in a small tensor |
| `python` | `function`, `arguments`, `name` | A call on arrays, between two runs of kernels |
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from primdnn.engine.describe.attr import PostOp
from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.tensor.data_type import DataType
from primdnn.engine.tensor.layout import Dims
from primdnn.engine.tensor.memory import Array
from primdnn.graph.sizes import Bindings, Expr, Shape, Size

# A tensor of at most this many elements may hold sizes.
SMALL = 64


class Value:
    """A tensor that one node produces. `readers` counts how often each node reads it."""

    __slots__ = ("dims", "dtype", "graph", "node", "readers")

    def __init__(self, graph: "Graph", node: "Node", dtype: DataType, dims: Shape) -> None:
        self.graph, self.node, self.dtype, self.dims = graph, node, dtype, dims
        self.readers: dict[Node, int] = {}

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.dims)

    @property
    def array(self) -> Array | None:
        """The elements, if this is a constant."""
        return self.node.attrs["array"] if self.node.kind == "constant" else None

    @property
    def number(self) -> Any:
        """The element, if this is a constant that has only one. Otherwise None."""
        array = self.array
        return array.item() if array is not None and array.size == 1 else None

    @property
    def base(self) -> "Value":
        """The value whose memory this is a view of, which may be itself."""
        value = self
        while value.node.is_view:
            value = value.node.inputs["src"]
        return value

    def __repr__(self) -> str:
        return f"<{self.node.kind}: {self.dtype} {self.dims}>"


class Node:
    """One operator. A primitive's inputs and outputs have the names of its arguments.

    The operand of binary post-op i is the input `post_op_i`. A scale or zero point is an input such
    as `src_scale`, and `axes` says along which axes it varies. Where those of the weights vary
    by group, the attribute `weights_group` is its size. With an input `dst`, the node writes
    there, so a gradient reads its forward pass's result as `forward_dst`. `sources` names the
    nodes of the user's model that this one covers.
    """

    __slots__ = (
        "attrs",
        "axes",
        "descriptor",
        "epoch",
        "inputs",
        "is_live",
        "kind",
        "outputs",
        "post_ops",
        "sources",
    )

    def __init__(
        self,
        operator: str | type[Descriptor],
        inputs: Mapping[str, Value | None],
        attrs: Mapping[str, Any],
        post_ops: tuple[PostOp, ...] = (),
        axes: Mapping[str, Dims] | None = None,
    ) -> None:
        self.kind = operator if isinstance(operator, str) else operator.kind
        if "diff_dst" in inputs:
            self.kind += "_backward"
        self.descriptor = None if isinstance(operator, str) else operator
        self.inputs = {name: value for name, value in inputs.items() if value is not None}
        self.attrs = dict(attrs)
        self.post_ops = post_ops
        self.axes = dict(axes or {})
        self.outputs: dict[str, Value] = {}
        self.sources: tuple[str, ...] = ()
        # How many writes to an argument come before it. No rewrite moves a read across one.
        self.epoch = 0
        self.is_live = True

    @property
    def result(self) -> Value:
        """The main output."""
        return self.outputs.get("dst") or next(iter(self.outputs.values()))

    @property
    def is_view(self) -> bool:
        """Whether the result is the memory of the input `src`."""
        return self.kind.startswith("view_")

    @property
    def has_effect(self) -> bool:
        """Whether it must stay even if nothing reads its outputs."""
        return self.kind in ("input", "output", "read") or "dst" in self.inputs

    @property
    def is_plain(self) -> bool:
        """Whether nothing is fused into it."""
        return not (self.post_ops or self.axes or "dst" in self.inputs)

    @property
    def overwritten(self) -> tuple[str, ...]:
        """The other inputs that are the very tensor that it writes."""
        dst = self.inputs.get("dst")
        return tuple([name for name, v in self.inputs.items() if v is dst and name != "dst"])

    def copy(self, **inputs: Value | None) -> "Node":
        """The same operator, not yet in the graph, with some inputs replaced."""
        operator = self.descriptor or self.kind
        return Node(operator, {**self.inputs, **inputs}, self.attrs, self.post_ops, self.axes)

    def __repr__(self) -> str:
        return f"<Node {self.kind} of {', '.join(self.sources)}>"


class Graph:
    """Nodes in an order in which they can run.

    `examples` are inputs that the graph must suit, if a call is waiting for it. Asking for the
    value of a size then adds a guard: the graph serves only calls in which it has that value.
    """

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.inputs: list[Value] = []
        self.outputs: list[Node] = []
        self.examples: dict[Value, Array] = {}
        self.hints = Bindings()
        self.guards: dict[Expr, Any] = {}
        # The symbols that stand for the elements of small tensors.
        self.reads: dict[Value, Array] = {}
        # Where each tensor is not zero. Asking twice must give the same symbol for the count.
        self.nonzeros: dict[Value, Value] = {}
        # The inputs that the graph writes.
        self.written: set[Value] = set()
        # What new nodes get as their `sources` and `epoch`.
        self.sources: tuple[str, ...] = ()
        self.epoch = 0
        # What the passes did, and how often.
        self.notes: dict[str, int] = {}
        self._by_content: dict[Hashable, Node] = {}

    def add_input(self, dtype: DataType, dims: Shape, example: Array | None = None) -> Value:
        """Each symbolic size must be a bare symbol, which each call binds."""
        value = self.add(Node("input", {}, {}), {"dst": (dtype, dims)}).result
        self.inputs.append(value)
        if example is not None:
            self.examples[value] = example
            for size, actual in zip(dims, example.shape, strict=True):
                if isinstance(size, Expr) and size.atom:
                    self.hints[size.atom] = actual
        return value

    def add_output(self, value: Value, *, is_row_major: bool = True) -> None:
        """Makes a value the next result. One that is not row-major keeps its kernel's layout."""
        node = Node("output", {"src": value}, {"is_row_major": is_row_major})
        self.outputs.append(self.add(node, {}))

    def add(self, node: Node, results: Mapping[str, tuple[DataType, Shape]]) -> Node:
        """Appends a node. If an equal one is already there, returns that one instead."""
        node.outputs = {name: Value(self, node, *result) for name, result in results.items()}
        node.sources, node.epoch = self.sources, self.epoch
        if twin := self.twin_of(node):
            return twin
        for value in node.inputs.values():
            value.readers[node] = value.readers.get(node, 0) + 1
        self.nodes.append(node)
        return node

    def twin_of(self, node: Node) -> Node | None:
        """An earlier node that computes the same. If there is none, later ones may find this."""
        if node.has_effect or node.kind in ("python", "view_version"):
            return None
        attrs: Hashable = tuple(node.attrs.items())
        if node.kind == "constant":
            array = node.attrs["array"]
            if array.size > SMALL:
                return None
            attrs = array.tobytes()
        results = tuple([(name, v.dtype, v.dims) for name, v in node.outputs.items()])
        key = (node.kind, *node.inputs.items(), attrs, node.post_ops, *node.axes.items(), results)
        twin = self._by_content.get(key)
        if twin is not None and twin is not node and twin.is_live:
            return twin
        self._by_content[key] = node
        return None

    def take_nodes(self) -> list[Node]:
        """Empties the list, for a pass that puts the nodes back one by one."""
        nodes, self.nodes, self._by_content = self.nodes, [], {}
        return nodes

    def replace(self, old: Value, new: Value) -> None:
        """Makes every reader of `old` read `new`, and removes what that leaves unused."""
        for reader, count in old.readers.items():
            reader.inputs = {k: new if v is old else v for k, v in reader.inputs.items()}
            new.readers[reader] = new.readers.get(reader, 0) + count
        old.readers = {}
        self.prune([old.node])

    def prune(self, nodes: Iterable[Node]) -> None:
        """Removes those of these nodes that nothing reads, and then their producers likewise."""
        left = list(nodes)
        while left:
            node = left.pop()
            if not node.is_live or node.has_effect or any(v.readers for v in node.outputs.values()):
                continue
            for value in node.inputs.values():
                value.readers.pop(node, None)
                left.append(value.node)
            # Nodes and values refer to each other, so this is what frees a constant's array now.
            node.is_live, node.inputs, node.attrs = False, {}, {}

    def concrete(self, size: Size) -> Any:
        """A size's value in the waiting call, with a guard. Raises `UnboundError` if unknown."""
        if isinstance(size, Expr):
            self.guards[size] = self.hints.evaluate(size)
            return self.guards[size]
        return size

    def note(self, what: str) -> None:
        """Counts something that a pass did, for `Model.explain`."""
        self.notes[what] = self.notes.get(what, 0) + 1


def elements_of(value: Value) -> Array | None:
    """A small constant or tensor of sizes, as an array of Python numbers and `Expr`s."""
    if value.node.kind == "sizes":
        return np.array(value.node.attrs["elements"], object).reshape(value.dims)  # type: ignore[arg-type]
    array = value.array
    return array.astype(object) if array is not None and array.size <= SMALL else None
