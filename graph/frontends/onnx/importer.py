"""Builds one `Graph` from as many of an ONNX graph's nodes as it can, from a given one on."""

from collections import ChainMap
from collections.abc import Callable, MutableMapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from primdnn.engine.errors import InvalidArgumentsError, UnimplementedError
from primdnn.engine.tensor.data_type import ELEMENT_TYPES, DataType
from primdnn.engine.tensor.memory_desc import MAX_DIMS
from primdnn.graph import ops
from primdnn.graph.frontends.onnx import operators  # noqa: F401  (fills the registry)
from primdnn.graph.frontends.onnx.registry import find_operator
from primdnn.graph.frontends.onnx.source import Known, SourceGraph, SourceNode
from primdnn.graph.ir import Graph, Value
from primdnn.graph.progress import tracked
from primdnn.graph.sizes import UnboundError

CONTROL_FLOW = ("If", "Loop", "Scan", "Optional", "OptionalHasElement", "OptionalGetElement")


class Stop(NamedTuple):
    """Why a node is not in the graph. With no `reason`, it needs only the values before it."""

    position: int
    reason: str | None


def is_control_flow(node: SourceNode) -> bool:
    """Whether the node runs a subgraph, or deals with a value that may be absent."""
    return not node.domain and node.op_type in CONTROL_FLOW


def native_type_of(value: Any) -> DataType | None:
    """The type of an array that the primitives can read."""
    if not isinstance(value, np.ndarray) or value.ndim > MAX_DIMS:
        return None
    found = DataType.of_numpy(value.dtype)
    return found if found in ELEMENT_TYPES else None


class Importer:
    """`find` gives what a name stands for before the first node: a `Known`, or any other value.

    `add_input` makes such a value an input of the graph, or returns None if it cannot be one.
    """

    def __init__(
        self,
        graph: Graph,
        opsets: dict[str, int],
        find: Callable[[str], Any],
        add_input: Callable[[str], Value | None],
    ) -> None:
        self._graph, self._opsets = graph, opsets
        self._find, self._add_input = find, add_input
        # Each is a `Value`, a sequence of them, or a `Known` of a type that the primitives lack.
        self.values: dict[str, Any] = {}

    def add_nodes(self, nodes: Sequence[SourceNode], start: int) -> Stop | None:
        """Adds nodes up to the first that has to wait, or that cannot run natively."""
        for index in tracked(range(start, len(nodes)), "importing"):
            try:
                self._add(nodes[index], self.values)
            except UnimplementedError as reason:
                return Stop(index, str(reason))
            except UnboundError:
                return Stop(index, None)
        return None

    def value(self, name: str, scope: MutableMapping[str, Any] | None = None) -> Any:
        """What a name stands for in the graph. None is for a value that cannot be in it."""
        scope = self.values if scope is None else scope
        if name in scope:
            found = scope[name]
        else:
            found = self._find(name)
            found = self.values[name] = found if isinstance(found, Known) else self._add_input(name)
        if isinstance(found, Known) and native_type_of(found.array):
            found = scope[name] = ops.constant(self._graph, found.array)
        return found

    def _add(self, node: SourceNode, scope: MutableMapping[str, Any]) -> None:
        self._graph.sources = (node.name,)
        try:
            if (node.op_type, node.domain) == ("If", ""):
                results = self._inline_branch(node, scope)
            else:
                results = self._apply(node, scope)
        except InvalidArgumentsError as error:
            raise InvalidArgumentsError(f"{node.label}: {error}") from None
        except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as error:
            cause = f"its inputs or attributes do not suit the operator: {error}"
            raise InvalidArgumentsError(f"{node.label}: {cause}") from error
        scope.update(
            (name, value) for name, value in zip(node.outputs, results, strict=False) if name
        )

    def _apply(self, node: SourceNode, scope: MutableMapping[str, Any]) -> list[Any]:
        operator = find_operator(node, self._opsets)
        if operator is None:
            raise UnimplementedError("it has no native form")
        inputs = []
        for name in node.inputs:
            value = self.value(name, scope) if name else None
            if name and (value is None or (isinstance(value, Known) and not operator.any_constant)):
                given = value.array if value else self._find(name)
                kind = getattr(given, "dtype", None) or type(given).__name__
                is_deep = getattr(given, "ndim", 0) > MAX_DIMS
                lacking = f"tensor of over {MAX_DIMS} axes" if is_deep else kind
                raise UnimplementedError(f"the primitives take no {lacking}")
            inputs.append(value.array if isinstance(value, Known) else value)
        return operator.apply(self._graph, node, inputs, self._opsets.get(node.domain, 1))

    def _inline_branch(self, node: SourceNode, scope: MutableMapping[str, Any]) -> list[Any]:
        """The branch that the waiting call takes. The graph then serves only calls that take it."""
        condition = self.value(node.inputs[0], scope)
        if not isinstance(condition, Value):
            raise UnimplementedError("its condition is no tensor")
        (is_true,) = ops.numbers_in(condition)
        branch: SourceGraph = node.attrs["then_branch" if is_true else "else_branch"]
        inner = ChainMap(dict[str, Any](branch.constants), scope)
        try:
            for each in branch.nodes:
                self._add(each, inner)
        except UnboundError:
            raise UnimplementedError("its branch has to wait for values") from None
        results = [self.value(output.name, inner) for output in branch.outputs]
        if not all(isinstance(each, Value | list) for each in results) or len(results) < len(
            node.outputs
        ):
            raise UnimplementedError("its branch gives values that the primitives do not take")
        return results
