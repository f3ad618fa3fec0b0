"""`Recorder`: the graph of one trace, and the memory that its tensors share."""

import os
import sys
import weakref
from collections.abc import Callable, Collection
from types import FrameType

from primdnn.engine.errors import Error, UnimplementedError
from primdnn.engine.tensor.layout import Dims
from primdnn.engine.tensor.memory import Array, Memory
from primdnn.graph import ops
from primdnn.graph.ir import Graph, Node, Value
from primdnn.graph.sizes import Shape
from primdnn.primitives.reorder import ReorderDesc


class Recorder:
    """It is open only while the function runs."""

    def __init__(self) -> None:
        self._graph: Graph | None = Graph()
        self._constants: dict[int, tuple[Array | Memory, Value]] = {}

    @property
    def graph(self) -> Graph:
        """Raises once the trace has ended."""
        if self._graph is None:
            raise Error(
                "a traced tensor or size was used after its function returned, but it has no value "
                "of its own: return it from the compiled function instead of keeping it"
            )
        return self._graph

    def close(self) -> None:
        """Ends the trace, so that a tensor that escaped can add nothing to the graph.

        Packed weights that the function made and then dropped are marked as the graph's own.
        """
        owners = [(weakref.ref(known), value.node) for known, value in self._constants.values()]
        self._graph = None
        self._constants.clear()
        for owner, node in owners:
            if node.kind == "packed":
                node.attrs["is_private"] = owner() is None

    def check_owns(self, other: "Recorder") -> None:
        """Raises for a tensor or size from another trace."""
        if other.graph is not self.graph:
            raise Error(
                "traced values from two compiled functions met: pass them as arguments, instead of "
                "closing over them"
            )

    def begin(self, operator: str) -> None:
        """Names the next nodes after an operator, and the line of the user's code that asks."""
        frame: FrameType = sys._getframe()  # noqa: SLF001
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("primdnn."):
            frame = frame.f_back
        file = os.path.basename(frame.f_code.co_filename)
        self.graph.sources = (f"{operator} at {file}:{frame.f_lineno}",)

    def constant(self, known: Array | Memory) -> Value:
        """One value for each array or packed tensor, however often the function uses it."""
        if id(known) not in self._constants:
            graph = self.graph
            value = (
                ops.packed(graph, known)
                if isinstance(known, Memory)
                else ops.constant(graph, known)
            )
            self._constants[id(known)] = known, value
        return self._constants[id(known)][1]

    def example(self, shape: Shape) -> Dims:
        """What the sizes are in the call that is being traced. This adds no guard."""
        dims: Dims = self.graph.hints.resolve(shape)
        return dims


class Storage:
    """The memory of an argument or of a result. `value` is what it holds now."""

    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        self.value = value


class View:
    """A way to see a storage. After a write, it is derived again from the new contents."""

    def __init__(
        self,
        storage: Storage,
        parent: "View | None" = None,
        derive: Callable[[Value], Value] | None = None,
        *,
        may_copy: bool = False,
    ) -> None:
        self.storage, self._parent, self._derive = storage, parent, derive
        # A reshape is a copy in some layouts, and so nothing may be written through it.
        self.may_copy = may_copy
        self._seen = storage.value
        self._value = derive(parent.value) if parent and derive else storage.value

    @property
    def value(self) -> Value:
        """The view of what the storage holds now."""
        if self._seen is not self.storage.value:
            self._seen = self._value = self.storage.value
            if self._parent and self._derive:
                self._value = self._derive(self._parent.value)
        return self._value

    def derived(self, derive: Callable[[Value], Value], *, may_copy: bool = False) -> "View":
        """A view of this view."""
        return View(self.storage, self, derive, may_copy=may_copy or self.may_copy)

    @property
    def is_of_argument(self) -> bool:
        """Whether the storage is an array of the caller's."""
        return self.storage.value.base.node.kind == "input"

    def write(self, result: Value, in_place: Collection[str] = ()) -> None:
        """Stores a result that has this view's dims.

        `in_place` names the inputs that the result's primitive may overwrite.
        """
        if not self.is_of_argument:
            if self._parent:
                raise UnimplementedError(
                    "out is a slice or another view of a tensor that the function computed, but "
                    "only a whole tensor or a slice of an argument can be written: use F.scatter "
                    "or F.concat"
                )
            self.storage.value = result
            return
        if self.may_copy:
            raise UnimplementedError(
                "out is a reshaped argument, which is a copy in some layouts: write to the "
                "argument itself, or to a slice of it"
            )
        target, graph = self.value, result.graph
        node = result.node
        is_direct = _can_write_directly(node, target, in_place)
        writer = node.copy(dst=target) if is_direct else Node(ReorderDesc, {"src": result}, {})
        writer.inputs["dst"] = target
        graph.add(writer, {"dst": (target.dtype, target.dims)})
        graph.written.add(target.base)
        graph.epoch += 1
        version = Node("view_version", {"src": target.base}, {})
        self.storage.value = graph.add(version, {"dst": (target.dtype, target.base.dims)}).result


def _can_write_directly(node: Node, target: Value, in_place: Collection[str]) -> bool:
    """A kernel may read the memory that it writes only where it is made to work in place."""
    return (
        node.descriptor is not None
        and len(node.outputs) == 1
        and node.epoch == target.graph.epoch
        and not node.result.readers
        and node.result.dtype is target.dtype
        and all(
            value.base is not target.base or (value is target and name in in_place)
            for name, value in node.inputs.items()
        )
    )
