"""The table of ONNX operators that run natively.

An operator is a function. Its positional parameters are the node's inputs, and its keywords are the
attributes, so one that it does not read cannot pass unnoticed. It may also ask for the keywords
`graph`, `opset`, and `outputs`, which is how many the node has. It raises `UnimplementedError` to
leave a node to `onnx.reference`.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from primdnn.engine.errors import InvalidArgumentsError, UnimplementedError, shown
from primdnn.graph.frontends.onnx.source import SourceNode
from primdnn.graph.ir import Graph, Value

_Function = TypeVar("_Function", bound=Callable[..., Any])


class TensorSequence(list[Value]):
    """A value of ONNX's sequence type, whose length is known when the graph is built."""


class Operator(NamedTuple):
    """The meaning from opset `since` on. With `any_constant`, constants of types that the
    primitives lack come as NumPy arrays."""

    since: int
    function: Callable[..., Any]
    attributes: frozenset[str] | None  # None where it passes them on to another operator
    context: frozenset[str]
    required_inputs: int
    any_constant: bool

    def apply(self, graph: Graph, node: SourceNode, inputs: Sequence[Any], opset: int) -> list[Any]:
        """Adds a node's operators to the graph, and returns its outputs."""
        if self.attributes is not None and (unknown := node.attrs.keys() - self.attributes):
            raise UnimplementedError(f"it has the attribute {shown(min(unknown))}")
        needed = self.required_inputs
        if len(inputs) < needed or any(value is None for value in inputs[:needed]):
            raise InvalidArgumentsError(f"it needs {needed} inputs")
        offered = {"graph": graph, "outputs": len(node.outputs), "opset": opset}
        result = self.function(*inputs, **node.attrs, **{k: offered[k] for k in self.context})
        results = result if type(result) is list else [result]
        if len(results) < len(node.outputs):
            raise UnimplementedError(f"it has {len(node.outputs)} outputs")
        return results


# By domain and name, the latest first.
OPERATORS: dict[tuple[str, str], list[Operator]] = {}


def operator(
    *names: str, since: int = 1, domain: str = "", any_constant: bool = False
) -> Callable[[_Function], _Function]:
    """Makes a function the meaning of these operators, from an opset on."""

    def register(function: _Function) -> _Function:
        parameters = inspect.signature(function).parameters.values()
        keywords = frozenset(p.name for p in parameters if p.kind is p.KEYWORD_ONLY)
        context = keywords & {"graph", "outputs", "opset"}
        passes_on = any(p.kind is p.VAR_KEYWORD for p in parameters)
        attributes = None if passes_on else keywords - context
        required = sum(
            p.kind is p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in parameters
        )
        for name in names:
            versions = OPERATORS.setdefault((domain, name), [])
            versions.append(Operator(since, function, attributes, context, required, any_constant))
            versions.sort(key=lambda each: -each.since)
        return function

    return register


def find_operator(node: SourceNode, opsets: dict[str, int]) -> Operator | None:
    """The native form of a node's operator in this model's opset, if there is one."""
    versions = OPERATORS.get((node.domain, node.op_type), ())
    return next((each for each in versions if each.since <= opsets.get(node.domain, 1)), None)
