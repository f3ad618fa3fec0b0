"""Turns nodes of an ATen graph into a `Graph`, and says why a node cannot be turned."""

from collections.abc import Sequence
from operator import getitem
from typing import Any

import numpy as np
import torch
from torch.fx.node import map_aggregate, map_arg

from primdnn.engine.dispatch.selection import checked_problem
from primdnn.engine.errors import Error, UnimplementedError, require
from primdnn.engine.tensor.data_type import S64
from primdnn.engine.tensor.memory import Array
from primdnn.engine.tensor.memory_desc import dense
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.torch import operators  # noqa: F401  (fills the table)
from primdnn.graph.frontends.torch.registry import OPERATORS, Call
from primdnn.graph.frontends.torch.tensors import checked_type, example_size, fixed, memory_order
from primdnn.graph.ir import Graph, Node, Value
from primdnn.graph.lowering import describe
from primdnn.graph.sizes import Expr, Size


def is_size(example: Any) -> bool:
    """Whether a node's value is an integer."""
    return type(example) in (int, torch.SymInt)


def is_empty(example: Any) -> bool:
    """Whether a node's value is a tensor that has no elements in any call."""
    return isinstance(example, torch.Tensor) and 0 in map(fixed, example.shape)


class Importer:
    """`values` has a value, a size or a list of them for each node that has been added.

    `tensors` are the positions of the inputs that become the graph's. If there are `integers`,
    the graph's last input is a vector of those.
    """

    def __init__(self, inputs: Sequence[Any], constants: dict[int, Array], algorithm: str) -> None:
        self.graph, self._algorithm = Graph(), algorithm
        self.values: dict[Any, Any] = {}
        self.tensors: list[int] = []
        self.integers: list[int] = []
        self._symbols: dict[Any, Expr] = {}
        examples = [node.meta.get("val") for node in inputs]
        for index, (node, example) in enumerate(zip(inputs, examples, strict=True)):
            if not is_size(example):
                self.values[node] = self._tensor(index, example, constants.get(index))
        # These come second, since one that is also a dim is known not to be negative.
        for index, (node, example) in enumerate(zip(inputs, examples, strict=True)):
            if is_size(example):
                self.values[node] = self._size(example, natural=False)
                self.integers += [index] * (fixed(example) is None)
        if symbols := [self.values[inputs[index]] for index in self.integers]:
            vector = self.graph.add_input(S64, (len(symbols),))
            self.graph.reads[vector] = np.array(symbols, object)

    def _tensor(self, index: int, example: Any, constant: Array | None) -> Value:
        dtype, dims = checked_type(example), tuple(map(self._size, example.shape))
        if is_empty(example):
            return ops.broadcast_to(ops.constant(self.graph, 0, dtype), dims)
        if constant is not None:
            return ops.constant(self.graph, constant)
        self.tensors.append(index)
        return self.graph.add_input(dtype, dims)

    def _size(self, size: Any, natural: bool = True) -> Size:
        if (known := fixed(size)) is not None:
            return known
        symbol = self._symbols.setdefault(size.node.expr, sizes.symbol(natural=natural))
        assert symbol.atom is not None
        self.graph.hints[symbol.atom] = example_size(size)
        return symbol

    def add(self, node: Any) -> None:
        """Adds a node whose inputs have been added. Raises `Error` if it must stay in PyTorch."""
        args, named = map_arg((node.args, node.kwargs), self.values.__getitem__)
        if node.target is getitem:
            self.values[node] = args[0][args[1]]
            return
        operator, call = OPERATORS[node.target], Call(node, self.graph, self._algorithm)
        self.graph.sources = (node.name,)
        if operator.promotes:
            args, named = map_aggregate(
                (args, named), lambda x: ops.cast(x, call.dtype) if isinstance(x, Value) else x
            )
        try:
            operator.signature.bind(call, *args, **named)
        except TypeError as error:
            raise UnimplementedError(f"its arguments are unusual: {error}") from None
        result, example = operator.function(call, *args, **named), node.meta["val"]
        if isinstance(example, tuple | list):
            require(len(result) == len(example), "the number of its results depends on a size")
            self.values[node] = [
                _fitted(*pair) if call.uses(index) else None
                for index, pair in enumerate(zip(result, example, strict=True))
            ]
        else:
            self.values[node] = result if is_size(example) else _fitted(result, example)


def _fitted(value: Value | None, example: Any) -> Value | None:
    """A result in PyTorch's type, and with each size fixed that PyTorch knows to be."""
    if example is None:
        return None
    dtype = checked_type(example)
    if value is None:
        raise UnimplementedError("it has a result that the primitives do not give")
    require(value.rank == example.ndim, "its result has an unusual number of axes")
    pairs = list(zip(value.dims, map(fixed, example.shape), strict=True))
    agree = all(size is None or isinstance(ours, Expr) or ours == size for ours, size in pairs)
    require(agree, "its result has an unusual shape")
    dims = [ours if size is None else size for ours, size in pairs]
    return ops.reshape(ops.cast(value, dtype), dims)


def reason_to_decline(node: Any) -> str | None:
    """Why a node must stay in PyTorch, found by importing it alone. None if it need not."""
    operator, example = OPERATORS.get(node.target), node.meta.get("val")
    if operator is None or example is None:
        return "no primitive computes it"
    is_several = isinstance(example, tuple | list)
    results = [each for each in (example if is_several else [example]) if each is not None]
    inputs = [each.meta.get("val") for each in node.all_input_nodes]
    try:
        is_unpacked = not is_several or all(user.target is getitem for user in node.users)
        require(is_unpacked, "its results are used as a whole")
        require(operator.takes_empty or not any(map(is_empty, inputs + results)), "it is empty")
        for result in results:
            if not is_size(result):
                checked_type(result)
                is_dense = operator.is_free or memory_order(result) is not None
                require(is_dense, "its result has gaps")
        importer = Importer(node.all_input_nodes, {}, "auto")
        importer.add(node)
        for added in importer.graph.nodes:
            if added.descriptor:
                _check_problem(added, importer.graph.hints)
    except Error as error:
        return str(error)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        # Such as a symbolic size where ATen usually has a number. PyTorch can still run it.
        return f"importing it failed with {error!r}"
    return None


def _check_problem(node: Node, hints: sizes.Bindings) -> None:
    values = {**node.inputs, **node.outputs}
    tensors = {name: dense(hints.resolve(v.dims), v.dtype) for name, v in values.items()}
    attrs = {name: hints.resolve(attr) for name, attr in node.attrs.items()}
    checked_problem(*describe(node, tensors, attrs))
