"""Expands a model's local functions where they are called.

The onnx package's inliner drops an attribute's default value, so it is not used.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from typing import Any

from primdnn.engine.errors import InvalidArgumentsError, UnimplementedError, shown
from primdnn.graph.frontends.onnx.registry import OPERATORS

Rename = Callable[[str], str]


class Inliner:
    """For a model whose functions are known not to be recursive."""

    def __init__(self, model: Any) -> None:
        self._model, self._calls = model, count()
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}

    def inline(self) -> None:
        """Changes the model in place."""
        opsets = {opset.domain: opset.version for opset in self._model.opset_import}
        for function in self._functions.values():
            for opset in function.opset_import:
                if opset.domain not in opsets:
                    opsets[opset.domain] = opset.version
                    self._model.opset_import.append(opset)
                elif opset.version != opsets[opset.domain]:
                    _check_same_meaning(function, opset, opsets[opset.domain])
        self._expand_graph(self._model.graph)

    def _expand_graph(self, graph: Any) -> None:
        nodes = list(self._expanded(graph.node))
        del graph.node[:]
        graph.node.extend(nodes)

    def _expanded(self, nodes: Iterable[Any]) -> Iterator[Any]:
        for node in nodes:
            if function := self._functions.get((node.domain, node.op_type, node.overload)):
                yield from self._expanded(self._body(function, node))
            else:
                for graph in _subgraphs(node):
                    self._expand_graph(graph)
                yield node

    def _body(self, function: Any, call: Any) -> Iterator[Any]:
        """The function's nodes, with the call's names and attributes."""
        if len(call.input) > len(function.input) or len(call.output) > len(function.output):
            raise InvalidArgumentsError(f"a call of {shown(function.name)} has too many arguments")
        prefix = f"{function.name}#{next(self._calls)}/"
        names = dict.fromkeys(["", *function.input], "")
        names.update(zip(function.input, call.input, strict=False))
        attributes = {each.name: each for each in (*function.attribute_proto, *call.attribute)}

        def rename(name: str) -> str:
            return str(names.get(name, prefix + name))

        for source in function.node:
            node = type(source)()
            node.CopyFrom(source)
            node.name = node.name and prefix + node.name
            _bind(node, rename, attributes)
            yield node
        for inner, outer in zip(function.output, call.output, strict=False):
            if outer:
                yield type(call)(op_type="Identity", input=[rename(inner)], output=[outer])


def _subgraphs(node: Any) -> list[Any]:
    return [each.g for each in node.attribute if each.HasField("g")]


def _bind(node: Any, rename: Rename, attributes: Mapping[str, Any]) -> None:
    """Renames all that a node reads and writes, and fills in the attributes that it refers to."""
    node.input[:], node.output[:] = list(map(rename, node.input)), list(map(rename, node.output))
    for graph in _subgraphs(node):
        for named in (*graph.input, *graph.output, *graph.initializer):
            named.name = rename(named.name)
        for inner in graph.node:
            _bind(inner, rename, attributes)
    for index, attribute in reversed(list(enumerate(node.attribute))):
        if given := attributes.get(attribute.ref_attr_name):
            name = attribute.name
            attribute.CopyFrom(given)
            attribute.name = name
        elif attribute.ref_attr_name:
            del node.attribute[index]


def _check_same_meaning(function: Any, opset: Any, version: int) -> None:
    """A function may name another opset than its model, if that changes none of its operators."""
    from onnx import defs

    def meaning(op_type: str, version: int) -> object:
        """Most new versions only add types or options, so one native form serves them all."""
        if op_type in ("Constant", "If", "Loop"):
            return None
        for each in OPERATORS.get((opset.domain, op_type), ()):
            if each.since <= version and "opset" not in each.context:
                return each
        arguments = op_type, min(max(version, 0), 1 << 20), opset.domain
        return defs.get_schema(*arguments).since_version if defs.has(*arguments) else None

    left = list(function.node)
    while left:
        node = left.pop()
        left += [inner for graph in _subgraphs(node) for inner in graph.node]
        is_changed = meaning(node.op_type, opset.version) != meaning(node.op_type, version)
        if is_changed and node.domain == opset.domain:
            raise UnimplementedError(
                f"function {shown(function.name)} uses {shown(node.op_type)} of opset "
                f"{opset.version}, which differs from that of the model's opset {version}"
            )
