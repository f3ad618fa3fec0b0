"""Applies rewrites, and alone checks that what they match is read from nowhere else."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from primdnn.engine.errors import Error
from primdnn.graph.ir import Graph, Node, Value
from primdnn.graph.progress import tracked

# A step lists at most this many of the source's nodes.
_MAX_SOURCES = 128


class Match:
    """The nodes that a rewrite has looked into, on its way back from `root`."""

    def __init__(self, root: Node) -> None:
        self.root = root
        self.nodes = {root}

    def take(self, value: Value) -> Node:
        """The node that produces a value, which the rewrite may then absorb."""
        self.nodes.add(value.node)
        return value.node

    def producer(self, value: Value, kind: str, algorithm: str | None = None) -> Node | None:
        """`take`, for a node of this kind into which nothing is fused yet."""
        node = value.node
        fits = node.kind == kind and algorithm in (None, node.attrs.get("algorithm"))
        return self.take(value) if fits and node.is_plain else None

    def argument(self, value: Value, algorithm: str) -> Value | None:
        """x, if the value is this activation of x with its usual parameters."""
        node = self.producer(value, "eltwise", algorithm)
        return node.inputs["src"] if node and node.attrs["alpha"] is None else None

    def operands(self, value: Value, algorithm: str) -> list[tuple[Value, Value]]:
        """(x, y) if the value is this binary operator, and (y, x) too if that is the same."""
        node = self.producer(value, "binary", algorithm)
        if node is None:
            return []
        x, y = node.inputs.values()
        return [(x, y), (y, x)] if algorithm in ("add", "mul", "max", "min") else [(x, y)]

    def with_number(self, value: Value, algorithm: str) -> tuple[Value, float] | None:
        """(x, c), if the value is this binary operator on x and one constant number."""
        for x, y in self.operands(value, algorithm):
            if y.number is not None and x.dims == value.dims and x.dtype is value.dtype:
                return x, y.number
        return None

    def scalings(self, value: Value) -> Iterator[tuple[Value, float]]:
        """Each way to see a float value as x times a number, from (value, 1) inwards."""
        factor = 1.0
        for _ in range(4):
            yield value, factor
            if found := self.with_number(value, "mul"):
                value, factor = found[0], factor * found[1]
            elif (found := self.with_number(value, "div")) and found[1]:
                value, factor = found[0], factor / found[1]
            else:
                return

    def unscaled(self, value: Value) -> tuple[Value, float]:
        """The last of `scalings`."""
        return list(self.scalings(value))[-1]


class Rewrite(NamedTuple):
    """`replace` gives the value to use in place of a root's result, or None if it does not match.

    It is tried on roots of these `kinds`, or with none on every primitive and view.
    """

    kinds: tuple[str, ...]
    replace: Callable[[Match, Node], Value | None]


def rewrite(*kinds: str) -> Callable[[Callable[[Match, Node], Value | None]], Rewrite]:
    """Makes a rewrite for roots of these kinds. The function's name is what `explain` reports."""
    return lambda function: Rewrite(kinds, function)


def sweep(graph: Graph, rewrites: Sequence[Rewrite]) -> None:
    """Tries the rewrites on each node in order, and merges nodes that compute the same."""

    @cache
    def suiting(kind: str) -> list[Rewrite]:
        return [each for each in rewrites if kind in each.kinds or not each.kinds]

    for node in tracked(graph.take_nodes(), "optimizing"):
        if not node.is_live:
            continue
        if twin := graph.twin_of(node):
            for old, new in zip(node.outputs.values(), twin.outputs.values(), strict=True):
                graph.replace(old, new)
            continue
        graph.nodes.append(node)
        root: Node | None = node
        while root and (root.descriptor or root.is_view) and "dst" not in root.inputs:
            attempts = (_apply(graph, each, root) for each in suiting(root.kind))
            root = next((node for node in attempts if node is not None), None)


def _apply(graph: Graph, each: Rewrite, root: Node) -> Node | None:
    """The replacement's node, if the rewrite took place."""
    match, first_new = Match(root), len(graph.nodes)
    graph.sources, graph.epoch = root.sources, root.epoch
    try:
        new = each.replace(match, root)
    except Error:  # the model is wrong here, which planning reports with the node's name
        new = None
    if new is None and len(graph.nodes) == first_new:
        return None
    added = graph.nodes[first_new:]
    region = _region(match, new, added) if new is not None else None
    if new is None or region is None:
        graph.prune(added)
        del graph.nodes[first_new:]
        return None
    sources = dict.fromkeys(name for node in reversed(region) for name in node.sources)
    for node in added:
        node.sources = tuple(sources)[:_MAX_SOURCES]
    graph.note(each.replace.__name__.replace("_", " "))
    graph.replace(root.result, new)
    graph.prune(added)
    return new.node


def _region(match: Match, new: Value, added: list[Node]) -> list[Node] | None:
    """The nodes that the replacement stands for, or None if it may not take their place."""
    root = match.root
    old = root.result
    if new is old or (new.dtype, new.dims) != (old.dtype, old.dims):
        return None
    if new.base in old.graph.written and old.base is not new.base:
        return None
    kept = {new, *(value for node in added or [new.node] for value in node.inputs.values())}
    region = {root: None}
    left = [root]
    while left:
        for value in left.pop().inputs.values():
            if value not in kept and value.node in match.nodes and value.node not in region:
                region[value.node] = None
                left.append(value.node)
    for node in region:
        readers = (reader for value in node.outputs.values() for reader in value.readers)
        if node is not root and (node.epoch != root.epoch or any(r not in region for r in readers)):
            return None
    return list(region)
