"""Plans one segment for definite sizes: every step's kernels, and every tensor's place."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

from primdnn.engine.errors import Error, InvalidArgumentsError
from primdnn.engine.runtime.schedule import Schedule, Step
from primdnn.engine.tensor.layout import Dims, dense_strides, reshaped_strides
from primdnn.engine.tensor.memory import MAX_BYTES, Array, address_of
from primdnn.engine.tensor.memory_desc import MemoryDesc, dense, strided, undecided
from primdnn.graph import shape_arithmetic
from primdnn.graph.buffers import Arena
from primdnn.graph.cache import BoundedCache
from primdnn.graph.head_start import HeadStart
from primdnn.graph.ir import Node, Value
from primdnn.graph.layouts import Chooser, Kernels
from primdnn.graph.progress import tracked
from primdnn.graph.segments import Segment, Task
from primdnn.graph.sizes import Bindings, Shape
from primdnn.primitives.reorder import ReorderDesc

# The bases of a plan. Constants are at fixed addresses, which are offsets from zero. The inputs
# come after the arena, and then the results.
ZERO, ARENA, FIRST_INPUT = range(3)
_NO_SCRATCH = [(ZERO, 0)] * 3
_UNEXPORTED = (ARENA, None)
# What a plan takes for each step, beside its kernels.
_STEP_BYTES = 400


class Place(NamedTuple):
    """Where a tensor lies. `offset` counts bytes, and `strides` elements."""

    base: int
    offset: int
    dims: Dims
    strides: Dims


class Plan(NamedTuple):
    """A segment's schedule. `results` describes the arrays that each run allocates.

    `nodes` and `kernels` have an entry for each step. `tables` are constants that it points to.
    """

    schedule: Schedule
    arena_bytes: int
    results: list[MemoryDesc]
    nodes: list[Node]
    kernels: list[Kernels]
    tables: list[Array]
    nbytes: int


def blame(node: Node, error: Exception) -> Exception:
    """The same error, naming the nodes of the user's model that it comes from."""
    named = ", ".join(node.sources[:3]) + (", ..." if len(node.sources) > 3 else "")
    return type(error)(f"{named or node.kind}: {error}")


class Planner:
    """Walks a segment once, in the order in which it runs."""

    def __init__(
        self,
        segment: Segment,
        bindings: Bindings,
        chooser: Chooser,
        cache: BoundedCache[Kernels],
        head_start: HeadStart | None,
    ) -> None:
        self._segment, self._bindings = segment, segment.open.typical(bindings)
        self._chooser, self._cache = chooser, cache
        self._head_start = head_start
        self._arena = Arena()
        self._places: dict[Value, Place] = {}
        # The parts of the arena that are freed with each owner.
        self._buffers: dict[Value | None, list[tuple[int, int]]] = {}
        self._dims: dict[int, Dims] = {}
        first = FIRST_INPUT + len(segment.inputs)
        self._exported = {
            export.writer: (base, export.order)
            for base, export in enumerate(segment.exports, first)
        }
        self._steps: list[Step] = []
        self._nodes: list[Node] = []
        self._kernels: list[Kernels] = []
        self._tables: list[Array] = []

    def plan(self, inputs: Sequence[Array]) -> Plan:
        """The plan for inputs with these strides."""
        self._place_inputs(inputs)
        for task in tracked(self._segment.tasks, "planning"):
            try:
                self._add(task)
            except Error as error:
                raise blame(task.node, error) from None
            for owner in task.last_reads:
                for buffer in self._buffers.pop(owner, ()):
                    self._arena.release(*buffer)

        nbytes = sum(kernels.nbytes for kernels in {id(k): k for k in self._kernels}.values())
        nbytes += _STEP_BYTES * (len(self._steps) + 1) + sum(t.nbytes for t in self._tables)
        schedule, arena_bytes = Schedule(self._steps), self._arena.nbytes
        return Plan(
            schedule, arena_bytes, self._results(), self._nodes, self._kernels, self._tables, nbytes
        )

    @property
    def places(self) -> dict[Value, Place]:
        """Where each tensor that has been planned lies."""
        return self._places

    def _place_inputs(self, inputs: Sequence[Array]) -> None:
        pairs = zip(self._segment.inputs, inputs, strict=True)
        for base, (value, array) in enumerate(pairs, FIRST_INPUT):
            if value in self._segment.open.caches:
                desc = dense(self._evaluated(value.dims), value.dtype)
            else:
                desc = MemoryDesc.from_array(array)
            self._places[value] = Place(base, 0, desc.dims, desc.placement)

    def _add(self, task: Task) -> None:
        if task.node.descriptor:
            self._add_step(task)
        elif task.node.is_view:
            self._add_view(task)
        else:
            self._add_table(task.node)

    def _results(self) -> list[MemoryDesc]:
        results = []
        for value, writer, order in self._segment.exports:
            dims, strides = self._evaluated(value.dims), self._places[writer].strides
            results.append(
                strided(dims, value.dtype, strides if order is None else dense_strides(dims))
            )
        return results

    def _evaluated(self, shape: Shape) -> Dims:
        dims = self._dims.get(id(shape))
        if dims is None:
            dims = self._dims[id(shape)] = tuple(map(self._bindings.evaluate, shape))
            if min(dims, default=0) < 0 or prod([size or 1 for size in dims]) > MAX_BYTES:
                rule = f"none may be negative, and a tensor may hold at most {MAX_BYTES} bytes"
                raise InvalidArgumentsError(f"the result's dims come to {dims}, but {rule}")
        return dims

    def _place(self, value: Value) -> Place:
        place = self._places.get(value)
        if place is None:
            weight = self._segment.weights[value]
            desc = weight.desc
            place = self._places[value] = Place(
                ZERO, weight.address(desc), desc.dims, desc.placement
            )
        return place

    def _add_table(self, node: Node) -> None:
        value, resolve = node.result, self._bindings.resolve
        dims = self._evaluated(value.dims)
        if node.kind == "sizes":
            array = shape_arithmetic.as_array(resolve(node.attrs["elements"]), value.dtype, dims)
        else:
            function: Callable[..., Array] = node.attrs["function"]
            array = (
                function(*resolve(node.attrs["arguments"]))
                .astype(value.dtype.numpy, "C")
                .reshape(dims)
            )
        self._tables.append(array)
        self._places[value] = Place(ZERO, address_of(array), dims, dense_strides(dims))

    def _add_view(self, task: Task) -> None:
        node, value = task.node, task.node.result
        base, offset, given, strides = self._place(node.inputs["src"])
        dims = self._evaluated(value.dims)
        if node.kind == "view_transpose":
            strides = tuple([strides[axis] for axis in node.attrs["axes"]])
        elif node.kind == "view_slice":
            starts, steps = self._bindings.resolve((node.attrs["starts"], node.attrs["steps"]))
            first, strides = _sliced(given, strides, dims, starts, steps)
            offset += first * value.dtype.size
        elif node.kind == "view_broadcast":
            strides = _broadcast(given, strides, dims)
        elif node.kind == "view_reshape":
            if prod(dims) != prod(given):
                raise InvalidArgumentsError(f"dims {given} cannot be reshaped to {dims}")
            viewed = reshaped_strides(given, strides, dims)
            if viewed is None:
                base, offset = self._add_row_major_copy(task)
            strides = viewed or dense_strides(dims)
        if 1 in dims:
            strides = tuple([s if size > 1 else 0 for size, s in zip(dims, strides, strict=True)])
        self._places[value] = Place(base, offset, dims, strides)

    def _add_row_major_copy(self, task: Task) -> tuple[int, int]:
        """For a reshape that no strides can express."""
        source = task.node.inputs["src"]
        place, dtype = self._place(source), source.dtype
        key = (dtype, place.dims, place.strides)
        kernels = self._cache.get(key)
        if kernels is None:
            tensors = {
                "src": strided(place.dims, dtype, place.strides),
                "dst": dense(place.dims, dtype),
            }
            copy = Node(ReorderDesc, {}, {})
            kernels = self._chooser.plan(copy, dtype, tensors, {}, frozenset(), None)
            self._cache.put(key, kernels)
        start = self._take(task.owner, kernels.args["dst"].nbytes)
        self._append(task.node, kernels, [place[:2], (ARENA, start)])
        return ARENA, start

    def _take(self, owner: Value | None, nbytes: int) -> int:
        buffer = self._arena.take(nbytes)
        self._buffers.setdefault(owner, []).append(buffer)
        return buffer[0]

    def _append(self, node: Node, kernels: Kernels, slots: list[tuple[int, int]]) -> None:
        if not kernels.operation.program.jobs:
            return
        self._steps.append(Step(kernels.operation, _NO_SCRATCH + slots))
        self._nodes.append(node)
        self._kernels.append(kernels)
        if head_start := self._head_start:
            # An argument is written only once the whole plan is known to be sound.
            head_start.is_open &= "dst" not in node.inputs
            if head_start.is_open:
                head_start.offer(self._steps[-1], self._arena.nbytes, self._tables)

    def _add_step(self, task: Task) -> None:
        node, constants = task.node, task.constants
        places = {n: self._places[value] for n, value in node.inputs.items() if n not in constants}
        kernels = self._kernels_for(task, places)
        slots = []
        for name, desc in kernels.args.items():
            if name in constants:
                slots.append((ZERO, self._segment.weights[node.inputs[name]].address(desc)))
                continue
            if name in kernels.outputs:
                places[name] = places.get(name) or self._place_result(task, kernels, name)
                if value := node.outputs.get(name):
                    self._places[value] = places[name]
            slots.append(places[name][:2])
        self._append(node, kernels, slots)
        for buffer in self._buffers.pop(None, ()):
            self._arena.release(*buffer)

    def _kernels_for(self, task: Task, places: dict[str, Place]) -> Kernels:
        node = task.node
        attrs: Any = (
            self._bindings.resolve(tuple(node.attrs.values())) if task.has_symbols else None
        )
        results = [
            (self._evaluated(value.dims), self._exported.get(value, _UNEXPORTED)[1])
            for value in node.outputs.values()
        ]
        addend = _addend(task) if node.post_ops and node.result not in self._exported else None
        key = (task.layer, attrs, addend, *results, *[place[2:] for place in places.values()])
        if kernels := self._cache.get(key):
            return kernels
        tensors = {}
        for name, value in node.inputs.items():
            place = places.get(name)
            weights = self._segment.weights
            tensors[name] = (
                strided(place.dims, value.dtype, place.strides) if place else weights[value].desc
            )
        for (name, value), (dims, order) in zip(node.outputs.items(), results, strict=True):
            dtype = value.dtype
            desc = undecided(dims, dtype) if order is None else dense(dims, dtype, order)
            tensors.setdefault(name, desc)
        attrs = node.attrs if attrs is None else dict(zip(node.attrs, attrs, strict=True))
        kernels = self._chooser.plan(node, task.layer, tensors, attrs, task.constants, addend)
        return self._cache.put(key, kernels)

    def _place_result(self, task: Task, kernels: Kernels, name: str) -> Place:
        """In an array of its own, over an input that is no longer needed, or in the arena."""
        node, desc = task.node, kernels.args[name]
        value = node.outputs.get(name)
        if value in self._exported:
            if self._head_start:
                self._head_start.add_result(self._exported[value][0], desc.nbytes)
            return Place(self._exported[value][0], 0, desc.dims, desc.placement)
        if value is node.result:
            spent = kernels.accumulates or next(
                (n for n in kernels.overwrites if n in task.reusable), None
            )
            if spent:
                self._buffers[value] = self._buffers.pop(node.inputs[spent])
                return self._places[node.inputs[spent]]
        return Place(ARENA, self._take(value, desc.nbytes), desc.dims, desc.placement)


def _addend(task: Task) -> str | None:
    """The operand of a post-op that adds, if nothing needs it afterwards."""
    for index, op in enumerate(task.node.post_ops):
        name = f"post_op_{index}"
        if op.algorithm == "add" and name in task.reusable and not task.node.axes:
            return name
    return None


def _sliced(given: Dims, strides: Dims, dims: Dims, starts: Dims, steps: Dims) -> tuple[int, Dims]:
    """The offset of a slice's first element, and its strides."""
    if 0 in dims:
        return 0, strides
    first = 0
    for length, stride, count, start, step in zip(given, strides, dims, starts, steps, strict=True):
        last = start + (count - 1) * step
        if not (0 <= start < length and 0 <= last < length):
            raise InvalidArgumentsError(f"elements {start} to {last} leave an axis of {length}")
        first += start * stride
    return first, tuple([stride * step for stride, step in zip(strides, steps, strict=True)])


def _broadcast(given: Dims, strides: Dims, dims: Dims) -> Dims:
    added = len(dims) - len(given)
    if any(size not in (1, full) for size, full in zip(given, dims[added:], strict=True)):
        raise InvalidArgumentsError(f"dims {given} do not broadcast to {dims}")
    return (0,) * added + tuple([s if n > 1 else 0 for n, s in zip(given, strides, strict=True)])
