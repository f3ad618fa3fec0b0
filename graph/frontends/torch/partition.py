"""Cuts an ATen graph into regions for the primitives, between the nodes that stay in PyTorch.

PyTorch's nodes keep their order, so they draw the same random numbers. Every view that PyTorch or
the user sees is made by PyTorch, from a tensor with eager PyTorch's strides.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from enum import Enum, auto
from operator import getitem
from typing import Any, NamedTuple

import torch

from primdnn.engine.errors import printable
from primdnn.graph.frontends.torch.importer import reason_to_decline
from primdnn.graph.frontends.torch.registry import OPERATORS
from primdnn.graph.frontends.torch.tensors import in_order, memory_order

logger = logging.getLogger("primdnn.torch")


class _Side(Enum):
    OURS = auto()
    PYTORCH = auto()
    # A view or a size, which is computed wherever it is needed.
    EITHER = auto()


class Piece(NamedTuple):
    """The nodes of one region, in order. `results` come before `kept` among its outputs.

    Results have eager PyTorch's strides. What is `kept` for another region may have any.
    """

    inputs: list[Any]
    nodes: list[Any]
    results: list[Any]
    kept: list[Any]


class Partition:
    """A graph's outputs from `first_saved` on are only for the backward pass.

    The placeholders named in `loose` may come with other strides than tracing gave them.
    """

    def __init__(self, graph: Any, first_saved: int | None, loose: Collection[str]) -> None:
        self._nodes, self._loose = list(graph.nodes), loose
        self._positions = {node: index for index, node in enumerate(self._nodes)}
        self._sides: dict[Any, _Side] = {}
        # Region i holds our nodes of stage i, and PyTorch's nodes of stage i run after it.
        self._stages: dict[Any, int] = {}
        self._assign()
        (output,) = graph.find_nodes(op="output")
        self._outputs = set(output.all_input_nodes)
        # The nodes whose values PyTorch or the user sees.
        self._seen = {node for node in output.args[0][:first_saved] if node is not None}
        for node in reversed(self._nodes[:-1]):
            if self._runs_in_pytorch(node):
                self._seen.update(node.all_input_nodes)
        # The names of the outputs that may have any strides.
        self.loose_outputs = {node.name for node in self._outputs - self._seen}

    def _runs_in_pytorch(self, node: Any) -> bool:
        side, is_needed = self._sides[node], node in self._seen or node in self._outputs
        return side is _Side.PYTORCH or (side is _Side.EITHER and is_needed)

    def _assign(self) -> None:
        current, declined = 0, Counter[tuple[str, str]]()
        for node in self._nodes[:-1]:
            stage = max([self._stages[each] for each in node.all_input_nodes], default=-1)
            if node.op != "call_function":
                side = _Side.PYTORCH
            elif node.target is getitem:
                side = self._sides[node.args[0]]
            elif reason := reason_to_decline(node):
                # It runs before the open region, unless it reads from that, or writes anything.
                current += stage == current or _writes(node)
                side, stage = _Side.PYTORCH, current - 1
                declined[getattr(node.target, "__name__", str(node.target)), reason] += 1
            elif OPERATORS[node.target].is_free:
                side = _Side.EITHER
            else:
                side, stage = _Side.OURS, current
            self._sides[node], self._stages[node] = side, stage
        for (name, reason), count in declined.items():
            times = f" ({count} times)" if count > 1 else ""
            logger.info("%s stays in PyTorch%s: %s", printable(name), times, printable(reason))

    def _pieces(self) -> dict[int, Piece]:
        stages = defaultdict(list)
        for node in self._nodes[:-1]:
            if self._sides[node] is _Side.OURS:
                stages[self._stages[node]].append(node)
        pieces = {stage: self._with_views(nodes) for stage, nodes in stages.items()}
        passed = self._outputs.union(*[piece.inputs for piece in pieces.values()]) - self._seen
        for stage, piece in pieces.items():
            piece.results.extend(node for node in stages[stage] if node in self._seen)
            piece.kept.extend(node for node in stages[stage] if node in passed)
        return pieces

    def _with_views(self, own: list[Any]) -> Piece:
        nodes, inputs, left = set(own), set(), list(own)
        while left:
            for node in left.pop().all_input_nodes:
                if node not in nodes and self._sides[node] is _Side.EITHER:
                    nodes.add(node)
                    left.append(node)
                elif node not in nodes:
                    inputs.add(node)
        position = self._positions.__getitem__
        return Piece(sorted(inputs, key=position), sorted(nodes, key=position), [], [])

    def rebuilt(self, runner: Callable[[Piece], Callable[..., list[Any]]]) -> Any:
        """A graph for PyTorch, in which each region is one call of what `runner` makes of it."""
        graph, pieces = torch.fx.Graph(), self._pieces()
        logger.debug("%d regions run on the primitives", len(pieces))
        # Each node's value as a region takes it, and with the strides that PyTorch expects.
        given: dict[Any, Any] = {}
        restrided: dict[Any, Any] = {}

        def add_regions_up_to(stage: int) -> None:
            while pieces and min(pieces) <= stage:
                piece = pieces.pop(min(pieces))
                call = graph.call_function(runner(piece), tuple([given[n] for n in piece.inputs]))
                for index, node in enumerate(piece.results + piece.kept):
                    given[node] = graph.call_function(getitem, (call, index))

        def as_traced(node: Any) -> Any:
            if node.op != "placeholder" or node.name not in self._loose:
                return given[node]
            if node not in restrided:
                restrided[node] = restoring(graph, given[node], node.meta.get("val"))
            return restrided[node]

        for node in sorted(self._nodes[:-1], key=self._stages.__getitem__):
            if self._runs_in_pytorch(node):
                add_regions_up_to(self._stages[node])
                given[node] = graph.node_copy(node, as_traced)
        add_regions_up_to(len(self._nodes))
        graph.node_copy(self._nodes[-1], as_traced)
        return graph


def _writes(node: Any) -> bool:
    return bool(getattr(getattr(node.target, "_schema", None), "is_mutable", False))


def restoring(graph: Any, node: Any, example: Any) -> Any:
    """A node for the same value, with its axes in the order in memory that the example's have."""
    is_plain = isinstance(example, torch.Tensor) and example.layout == torch.strided
    order = memory_order(example) if is_plain and example.ndim > 1 else None
    return node if order is None else graph.call_function(in_order, (node, order))
