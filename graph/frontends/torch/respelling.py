"""Respells a few nodes of an ATen graph, so that more of it can leave PyTorch.

The functions that new nodes call run only where those nodes stay in PyTorch after all.
"""

from operator import getitem
from typing import Any

import torch

from primdnn.graph.frontends.torch.registry import aten
from primdnn.graph.frontends.torch.tensors import memory_order

_ATTENTION = aten._scaled_dot_product_flash_attention_for_cpu.default  # noqa: SLF001
_ATTENTION_BACKWARD = aten._scaled_dot_product_flash_attention_for_cpu_backward.default  # noqa: SLF001
_MAX_POOLS = {2: aten.max_pool2d_with_indices.default, 3: aten.max_pool3d_with_indices.default}
_MAX_POOL_BACKWARDS = {
    2: aten.max_pool2d_with_indices_backward.default,
    3: aten.max_pool3d_with_indices_backward.default,
}


def _calls(graph: Any, target: Any) -> list[Any]:
    """The index behind `find_nodes` does not follow a change of target."""
    return [node for node in graph.nodes if node.target is target]


def _is_result_of(node: Any, target: Any, first: Any) -> bool:
    """Whether a node is one of the results of this operator on that first argument."""
    return node.target is getitem and (node.args[0].target, node.args[0].args[0]) == (target, first)


def max_pool_gradient(rank: int, grad: Any, x: Any, *fields: Any) -> Any:
    """Finds the maxima again, and so needs no indices from the forward pass."""
    return _MAX_POOL_BACKWARDS[rank](grad, x, *fields, _MAX_POOLS[rank](x, *fields)[1])


def attention_gradients(
    grad: Any, query: Any, key: Any, value: Any, *fields: Any, **named: Any
) -> Any:
    """Finds the scores again, and so needs nothing from the forward pass."""
    saved = _ATTENTION(query, key, value, *fields, **named)
    return _ATTENTION_BACKWARD(grad, query, key, value, *saved, *fields, **named)


def save_less(joint: Any) -> None:
    """In a graph of both passes, frees the gradients from what our forward passes do not give."""
    for node in _calls(joint, aten.detach.default):
        if all(user.op != "output" for user in node.users):
            node.replace_all_uses_with(node.args[0])
    for rank, target in _MAX_POOL_BACKWARDS.items():
        for node in _calls(joint, target):
            *args, indices = node.args
            if _is_result_of(indices, _MAX_POOLS[rank], args[1]) and _is_on_cpu(node):
                node.target, node.args = max_pool_gradient, (rank, *args)
    for node in _calls(joint, _ATTENTION_BACKWARD):
        if _is_result_of(node.args[5], _ATTENTION, node.args[1]):
            node.target, node.args = attention_gradients, node.args[:4] + node.args[6:]
    # A clipped value lies strictly inside the bounds only if its source does.
    for node in _calls(joint, aten.hardtanh_backward.default):
        for user in list(node.args[1].users):
            if user.target is aten.hardtanh.default and user.args == node.args[1:] and user < node:
                node.update_arg(1, user)
                break
    joint.eliminate_dead_code()


def _is_on_cpu(node: Any) -> bool:
    return bool(node.meta["val"].is_cpu)


def dropout_mask(dims: Any, order: Any, chance: float) -> Any:
    """The elements that PyTorch's dropout keeps. It draws them in the order of their addresses."""
    return torch.empty_permuted(dims, order, dtype=torch.bool, device="cpu").bernoulli_(chance)


def draw_dropout_apart(graph: Any) -> None:
    """Lets PyTorch draw each mask without waiting for the tensor, so dropout cuts no region."""
    for node in _calls(graph, aten.native_dropout.default):
        x, p, is_training = node.args
        y, kept = node.meta["val"]
        is_usual = is_training and isinstance(p, float) and 0 < p < 1 and y.is_cpu
        if not is_usual or (order := memory_order(kept)) is None:
            continue
        with graph.inserting_before(node):
            dims = [_size_node(graph, x, axis) for axis in range(y.ndim)]
            mask = graph.call_function(dropout_mask, (dims, order, 1 - p))
            scaled = graph.call_function(
                aten.native_dropout_backward.default, (x, mask, 1 / (1 - p))
            )
        scaled.meta["val"], mask.meta["val"] = y, kept
        for user in list(node.users):
            user.replace_all_uses_with((scaled, mask)[user.args[1]])
            graph.erase_node(user)
        graph.erase_node(node)


def _size_node(graph: Any, x: Any, axis: int) -> Any:
    """A fixed size, or else an input of the graph that has it, or else a node that reads it."""
    size = x.meta["val"].shape[axis]
    if not isinstance(size, torch.SymInt):
        return size
    for node in graph.find_nodes(op="placeholder"):
        given = node.meta.get("val")
        if isinstance(given, torch.SymInt) and given.node.expr == size.node.expr:
            return node
    node = graph.call_function(aten.sym_size.int, (x, axis))
    node.meta["val"] = size
    return node
