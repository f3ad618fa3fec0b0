"""An ONNX graph in plain Python, with its nodes in order, so that the message can be dropped."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from primdnn.engine.errors import InvalidArgumentsError, printable, shown
from primdnn.engine.tensor.memory import Array
from primdnn.graph.frontends.onnx.messages import messages
from primdnn.graph.frontends.onnx.tensors import TensorReader, numpy_type

# The field that holds each type of attribute. Those of lists end in "s".
_ATTRIBUTE_FIELDS = {
    **{"FLOAT": "f", "INT": "i", "STRING": "s", "TENSOR": "t", "GRAPH": "g", "TYPE_PROTO": "tp"},
    **{name: name.lower() for name in ("FLOATS", "INTS", "STRINGS", "TENSORS", "GRAPHS")},
    **{name: name.lower() for name in ("SPARSE_TENSOR", "SPARSE_TENSORS", "TYPE_PROTOS")},
}
_CONSTANT_TYPES: dict[str, Any] = {"float": np.float32, "int": np.int64, "string": object}


class Known:
    """A tensor that is the same in every call."""

    __slots__ = ("array",)

    def __init__(self, array: Array) -> None:
        self.array = array


class Declared(NamedTuple):
    """An input or output as the file declares it.

    `type` is as ONNX Runtime writes it, such as "tensor(float)". `dtype` is None for anything but a
    tensor. Each of `dims` is a size, a name or None; they are None if the rank is not declared.
    """

    name: str
    type: str
    dtype: np.dtype[Any] | None
    dims: tuple[int | str | None, ...] | None


class SourceNode(NamedTuple):
    """`reads` has the inputs, and the outer names that its subgraphs use. "" is an absent name."""

    name: str
    op_type: str
    domain: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: dict[str, Any]
    reads: tuple[str, ...]
    serialized: bytes

    @property
    def label(self) -> str:
        """How a message names it."""
        return f"node {shown(self.name)} ({printable(self.op_type)})"


class SourceGraph:
    """`constants` has its initializers and `Constant` nodes. It borrows the names in `outer`."""

    def __init__(self, proto: Any, tensors: TensorReader) -> None:
        self.inputs = [_declared(value) for value in proto.input]
        self.outputs = [_declared(value) for value in proto.output]
        self.constants = {_text(each.name): Known(tensors.read(each)) for each in proto.initializer}
        for sparse in proto.sparse_initializer:
            self.constants[_text(sparse.values.name)] = Known(tensors.read_sparse(sparse))
        nodes = []
        for node in (_source_node(each, tensors) for each in proto.node):
            if (node.op_type, node.domain, len(node.outputs)) == ("Constant", "", 1):
                self.constants[node.outputs[0]] = Known(_constant(node))
            else:
                nodes.append(node)
        self.nodes = _in_order(nodes)

        self.last_read = {name: i for i, node in enumerate(self.nodes) for name in node.reads}
        self.last_read |= {output.name: len(self.nodes) for output in self.outputs}
        defined = {*self.constants, *(each.name for each in self.inputs)}
        defined.update(name for node in self.nodes for name in node.outputs)
        self.outer = tuple([name for name in self.last_read if name not in defined])

    def all_nodes(self) -> Iterator[SourceNode]:
        """Those of its subgraphs too."""
        for node in self.nodes:
            yield node
            for graph in _subgraphs(node.attrs):
                yield from graph.all_nodes()


def _subgraphs(attrs: dict[str, Any]) -> list[SourceGraph]:
    return [value for value in attrs.values() if isinstance(value, SourceGraph)]


def _type_name(proto: Any) -> str:
    match proto.WhichOneof("value"):
        case "sequence_type":
            return f"seq({_type_name(proto.sequence_type.elem_type)})"
        case "optional_type":
            return f"optional({_type_name(proto.optional_type.elem_type)})"
        case "map_type":
            key = messages.TensorProto.DataType.Name(proto.map_type.key_type).lower()
            return f"map({key},{_type_name(proto.map_type.value_type)})"
    return f"tensor({messages.TensorProto.DataType.Name(proto.tensor_type.elem_type).lower()})"


def _text(value: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


def _declared(value: Any) -> Declared:
    tensor = value.type.tensor_type
    dtype = numpy_type(tensor.elem_type) if tensor.elem_type else None
    dims = [
        each.dim_value
        if each.HasField("dim_value") and each.dim_value >= 0
        else _text(each.dim_param) or None
        for each in tensor.shape.dim
    ]
    has_rank = tensor.HasField("shape")
    return Declared(
        _text(value.name), _type_name(value.type), dtype, tuple(dims) if has_rank else None
    )


def _attribute(proto: Any, tensors: TensorReader) -> Any:
    field = _ATTRIBUTE_FIELDS.get(messages.AttributeProto.AttributeType.Name(proto.type))
    if field is None or proto.ref_attr_name:
        raise InvalidArgumentsError(f"attribute {shown(proto.name)} has no value")

    def converted(value: Any) -> Any:
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        if isinstance(value, messages.TensorProto):
            return tensors.read(value)
        if isinstance(value, messages.SparseTensorProto):
            return tensors.read_sparse(value)
        return SourceGraph(value, tensors) if isinstance(value, messages.GraphProto) else value

    value = getattr(proto, field)
    return tuple(map(converted, value)) if len(field) > 1 and field[-1] == "s" else converted(value)


def _source_node(proto: Any, tensors: TensorReader) -> SourceNode:
    attrs = {_text(a.name): _attribute(a, tensors) for a in proto.attribute}
    inputs, outputs = tuple(map(_text, proto.input)), tuple(map(_text, proto.output))
    while outputs and not outputs[-1]:
        outputs = outputs[:-1]
    reads = [name for name in inputs if name]
    reads += [name for graph in _subgraphs(attrs) for name in graph.outer]
    op_type, domain = _text(proto.op_type), "" if proto.domain == "ai.onnx" else _text(proto.domain)
    name = _text(proto.name) or next(iter(outputs), op_type)
    # These never go to the reference, and may hold all of a model's weights.
    is_ours = not domain and op_type in ("Constant", "If", "Loop")
    serialized = b"" if is_ours else proto.SerializeToString()
    return SourceNode(name, op_type, domain, inputs, outputs, attrs, tuple(reads), serialized)


def _constant(node: SourceNode) -> Array:
    if len(node.attrs) == 1:
        ((name, value),) = node.attrs.items()
        if isinstance(value, np.ndarray):
            return value
        if dtype := _CONSTANT_TYPES.get(name.removeprefix("value_").removesuffix("s")):
            return np.array(value, dtype)
    raise InvalidArgumentsError(f"{node.label} must have exactly one attribute, its value")


def _in_order(nodes: list[SourceNode]) -> list[SourceNode]:
    """Each node after those that it reads, and otherwise as in the file."""
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.outputs):
            if producers.setdefault(name, index) != index:
                raise InvalidArgumentsError(f"{node.label} writes {shown(name)}, as another does")
    ordered: dict[int, SourceNode] = {}
    entered = set()
    stack = list(reversed(range(len(nodes))))
    while stack:
        node = nodes[stack[-1]]
        waiting = [
            producers[n] for n in node.reads if n in producers and producers[n] not in ordered
        ]
        if not waiting:
            ordered[stack.pop()] = node
        elif stack[-1] in entered:
            raise InvalidArgumentsError(f"the graph has a cycle, through {node.label}")
        else:
            entered.add(stack[-1])
            stack += waiting
    return list(ordered.values())
