"""Adds nodes to a graph, and computes at once those that only do arithmetic on shapes."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, cast

import numpy as np

from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.errors import InvalidArgumentsError, UnimplementedError
from primdnn.engine.tensor.data_type import S64, DataType, data_type
from primdnn.engine.tensor.layout import Dims
from primdnn.engine.tensor.memory import Array, with_whole_strides
from primdnn.engine.tensor.memory_desc import MAX_DIMS
from primdnn.graph import shape_arithmetic
from primdnn.graph.ir import SMALL, Graph, Node, Value, elements_of
from primdnn.graph.sizes import Expr, Shape, Size, is_static, symbol

# A tensor, or a number or size that takes the type of the tensor beside it.
Operand = Value | float | Expr
# How many operators back `sizes_in` follows a tensor before it reads it at run time instead.
_MAX_DEPTH = 24


def constant(graph: Graph, array: Any, dtype: DataType | None = None) -> Value:
    """A known tensor. The graph keeps the array, and never writes it."""
    array = with_whole_strides(np.asarray(array, dtype and dtype.numpy))
    result = (data_type("a constant's dtype", array.dtype), _checked(array.shape))
    return graph.add(Node("constant", {}, {"array": array}), {"dst": result}).result


def from_sizes(
    graph: Graph, elements: Sequence[Any], dtype: DataType = S64, dims: Dims | None = None
) -> Value:
    """A small tensor of numbers and symbolic sizes, in row-major order. It defaults to a vector."""
    dims = (len(elements),) if dims is None else dims
    if is_static(tuple(elements)):
        return constant(graph, shape_arithmetic.as_array(list(elements), dtype, dims))
    node = Node("sizes", {}, {"elements": tuple(elements)})
    return graph.add(node, {"dst": (dtype, dims)}).result


def as_value(operand: Operand, like: Value) -> Value:
    """A tensor as it is, or a number as a tensor with no axes and the type of `like`."""
    if isinstance(operand, Value):
        return operand
    return from_sizes(like.graph, [operand], like.dtype, ())


def generated(
    graph: Graph, function: Callable[..., Array], arguments: Shape, dtype: DataType, dims: Shape
) -> Value:
    """A tensor that depends only on sizes, such as a range. It is made once for each shape."""
    if is_static((arguments, dims)) and prod(static(dims)) <= 1 << 16:
        return constant(graph, function(*arguments), dtype)
    node = Node("generated", {}, {"function": function, "arguments": arguments})
    return graph.add(node, {"dst": (dtype, dims)}).result


def emit(
    operator: str | type[Descriptor],
    inputs: Mapping[str, Value | None],
    dtype: DataType,
    dims: Sequence[Size],
    /,
    **attrs: Any,
) -> Value:
    """Adds a node with one result."""
    return emit_node(Node(operator, inputs, attrs), dtype, dims)


def emit_node(node: Node, dtype: DataType, dims: Sequence[Size]) -> Value:
    """`emit`, for a node that is already made."""
    graph, dims = next(iter(node.inputs.values())).graph, _checked(dims)
    inputs = node.inputs.values()
    # Arithmetic on float constants is left to the kernels, which define its rounding.
    if dtype.is_integer or any(value.node.kind == "sizes" for value in inputs):
        elements = _compute(node, elements_of, dtype, dims)
        if elements is not None:
            return from_sizes(graph, list(elements.flat), dtype, elements.shape)
    return graph.add(node, {"dst": (dtype, dims)}).result


def static(dims: Sequence[Size]) -> Dims:
    """Sizes that are known not to be symbolic."""
    return cast(Dims, tuple(dims))


def sizes_in(value: Value) -> list[Any]:
    """The elements of a small tensor, as numbers or symbolic sizes, in row-major order.

    Those that depend on data are read when the graph runs, which ends a segment of it.
    """
    if (array := value.array) is not None:
        return list(array.ravel().tolist())
    if not is_static(value.dims):
        dims = tuple(map(value.graph.concrete, value.dims))
        value = emit("view_reshape", {"src": value}, value.dtype, dims)
    if prod(static(value.dims)) > SMALL:
        raise UnimplementedError(f"a tensor of sizes may have at most {SMALL} elements")
    return list(_followed(value, _MAX_DEPTH, {}).flat)


def numbers_in(value: Value) -> list[Any]:
    """`sizes_in`, for elements that decide the graph's structure, such as axes."""
    return [value.graph.concrete(size) for size in sizes_in(value)]


def _checked(dims: Sequence[Size]) -> Shape:
    if len(dims) > MAX_DIMS:
        raise UnimplementedError(f"a tensor has {len(dims)} axes, but the limit is {MAX_DIMS}")
    if any(isinstance(size, int) and size < 0 for size in dims):
        raise InvalidArgumentsError(f"the result's dims come to {tuple(dims)}, which is negative")
    return tuple(dims)


def _is_small(dims: Shape) -> bool:
    return is_static(dims) and prod([size or 1 for size in static(dims)]) <= SMALL


def _compute(
    node: Node, elements: Callable[[Value], Array | None], dtype: DataType, dims: Shape
) -> Array | None:
    if not (_is_small(dims) and all(_is_small(value.dims) for value in node.inputs.values())):
        return None
    inputs = {}
    for name, value in node.inputs.items():
        if (found := elements(value)) is None:
            return None
        inputs[name] = found
    return shape_arithmetic.compute(node, inputs, dtype, static(dims))


def _followed(value: Value, depth: int, seen: dict[Value, Array]) -> Array:
    """Follows a tensor back through arithmetic on shapes, and reads what that starts from."""
    graph, node = value.graph, value.node
    found = elements_of(value)
    if found is None:
        found = seen.get(value, graph.reads.get(value))
    if found is None and depth and node.inputs and _can_follow(node):
        found = _compute(node, lambda v: _followed(v, depth - 1, seen), value.dtype, value.dims)
    seen[value] = _read(value) if found is None else found
    return seen[value]


def _can_follow(node: Node) -> bool:
    """Tries the operator on stand-ins, so that nothing is read for one that is not followed."""

    def stand_in(value: Value) -> Array:
        known = elements_of(value)
        return np.full(static(value.dims), symbol(), object) if known is None else known

    if len(node.outputs) != 1 or "dst" not in node.outputs:
        return False
    # Reading an integer gives plans that more calls can share than reading the float behind it.
    if node.kind == "cast" and not node.inputs["src"].dtype.is_integer:
        return node.inputs["src"].base.node.kind == "input"
    return _compute(node, stand_in, node.result.dtype, node.result.dims) is not None


def _read(value: Value) -> Array:
    graph, dims = value.graph, static(value.dims)
    symbols = [symbol(natural=False) for _ in range(prod(dims))]
    if value.node.kind != "input":
        graph.add(Node("read", {"src": value}, {"symbols": tuple(s.atom for s in symbols)}), {})
    elif value in graph.examples:
        numbers = graph.examples[value].ravel().tolist()
        graph.hints.update({s.atom: n for s, n in zip(symbols, numbers, strict=True) if s.atom})
    graph.reads[value] = np.array(symbols, object).reshape(dims)
    return graph.reads[value]
