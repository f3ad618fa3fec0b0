"""Decides which of a module's weights are packed ahead, and sees when they change.

A tensor's version misses writes through `.data` or a NumPy view. So a packed weight that the user
has not frozen is fingerprinted, all of it, on each call.
"""

import weakref
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch

from primdnn.engine.runtime.fingerprint import Fingerprinter
from primdnn.engine.tensor.memory import Array
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.graph.frontends.torch.partition import Piece
from primdnn.graph.frontends.torch.registry import aten
from primdnn.graph.frontends.torch.tensors import as_array, fixed

Compiled = TypeVar("Compiled")
# Packing repays its cost over about this many calls.
_CALLS_TO_REPAY = 16
_LOOKUPS = (aten.embedding.default, aten.index_select.default, aten.index.Tensor)


def weights_to_pack(
    piece: Piece, weights: Collection[str], inputs: Sequence[Any], freeze: bool
) -> tuple[list[int], list[int]]:
    """The positions of the inputs that are frozen, and of those that are fingerprinted.

    A matrix is read in place about as fast as it is fingerprinted. Filters gain more from packing,
    and the vectors beside them fold into them. A table that is only looked up gains nothing.
    """
    filters = {node.args[1] for node in piece.nodes if node.target is aten.convolution.default}
    for node in reversed(piece.nodes):
        if node in filters:
            filters.update(node.all_input_nodes)
    frozen, watched = [], []
    for index, (node, tensor) in enumerate(zip(piece.inputs, inputs, strict=True)):
        if node.name not in weights or not isinstance(tensor, torch.Tensor):
            continue
        array, example = as_array(tensor), node.meta["val"]
        if array is None or None in map(fixed, (*example.shape, *example.stride())):
            continue
        if freeze and isinstance(tensor, torch.nn.Parameter):
            frozen += [index] * any(user.target not in _LOOKUPS for user in node.users)
        elif node in filters or (filters and array.ndim <= 1):
            watched.append(index)
    return frozen, watched


@dataclass
class _Instance(Generic[Compiled]):
    """The weights of one module. `calls` counts those since they last changed."""

    references: list[Any]
    fingerprint: bytes | None = None
    calls: int = 0
    compiled: Compiled | None = None


class PackedGraphs(Generic[Compiled]):
    """A graph with packed weights for each module that a region serves, while the module lives."""

    def __init__(
        self,
        frozen: list[int],
        watched: list[int],
        inputs: Sequence[Any],
        compile: Callable[[dict[int, Array], int], Compiled],
    ) -> None:
        self._watched, self._positions, self._compile = watched, frozen + watched, compile
        self._instances: dict[Hashable, _Instance[Compiled]] = {}
        # Weights are packed once they have not changed for this many calls.
        self._patience = 0
        self._is_frozen = bool(frozen)
        self._fingerprinter = Fingerprinter([_span(inputs[index]) for index in watched])

    def for_weights(self, inputs: Sequence[Any], threads: int) -> Compiled | None:
        """None if the weights are better read in place."""
        if not self._positions:
            return None
        key = (threads, *[id(inputs[index]) for index in self._positions])
        instance = self._instances.get(key) or self._add(key, inputs)
        addresses = [inputs[index].data_ptr() for index in self._watched]
        if 0 in addresses:
            return None
        current = self._fingerprinter.fingerprint(addresses, threads)
        if current != instance.fingerprint:
            self._retire(instance)
            instance = self._instances[key] = _Instance(instance.references, current)
        if instance.compiled is None and instance.calls >= self._patience:
            # Copies, because PyTorch may move or free a tensor's memory.
            copies = {index: _copy(inputs[index]) for index in self._positions}
            instance.compiled = self._compile(copies, threads)
        instance.calls += 1
        return instance.compiled

    def _add(self, key: Hashable, inputs: Sequence[Any]) -> _Instance[Compiled]:
        """An id may be used again once its tensor has gone, so the entry goes with any of them."""

        def forget(_: object) -> None:
            if instance := self._instances.pop(key, None):
                self._retire(instance)

        references = [weakref.ref(inputs[index], forget) for index in self._positions]
        return self._instances.setdefault(key, _Instance(references))

    def _retire(self, instance: _Instance[Compiled]) -> None:
        """Weights that change often, as a moving average does, are not packed each time."""
        if instance.compiled is not None and not self._is_frozen:
            was_wasted = instance.calls < self._patience + _CALLS_TO_REPAY
            self._patience = 2 * self._patience + _CALLS_TO_REPAY if was_wasted else 0


def _span(tensor: Any) -> int:
    """The bytes from its first element to its last. Dynamo's guards keep its layout the same."""
    return MemoryDesc.from_array(_view(tensor)).nbytes


def _view(tensor: Any) -> Array:
    array = as_array(tensor)
    assert array is not None, "Dynamo's guards keep a tensor's kind the same"
    return array


def _copy(tensor: Any) -> Array:
    return _view(tensor).copy("K")
