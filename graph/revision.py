"""Plans a new shape by changing only the steps that differ from an earlier plan's.

That suits a decoder whose cache grows with each call, while most of its tensors keep their sizes.
"""

from collections.abc import Sequence
from functools import cached_property

from primdnn.engine.errors import Error
from primdnn.engine.runtime.schedule import Step
from primdnn.engine.tensor.layout import round_up
from primdnn.engine.tensor.memory import ALIGNMENT, Array
from primdnn.graph.cache import BoundedCache
from primdnn.graph.ir import Node, Value
from primdnn.graph.layouts import Chooser, Kernels
from primdnn.graph.segments import Segment, Task
from primdnn.graph.sizes import Atom, Bindings, expressions_in, symbols_in
from primdnn.graph.specialize import ARENA, Place, Plan, Planner

# A result that changes its size gets new room after the arena. This bounds that room, in bytes.
_MAX_GROWTH = 16 << 20
# What an original takes for each tensor, beside its plan.
_PLACE_BYTES = 300


class Original:
    """A plan that was made in full, with the sizes that it is for and the place of each tensor.

    `earlier` is the segment's last one. One thread at a time may use it.
    """

    def __init__(
        self,
        segment: Segment,
        bindings: Bindings,
        plan: Plan,
        places: dict[Value, Place],
        earlier: "Original | None",
    ) -> None:
        self.segment, self.plan, self.places = segment, plan, places
        self.sizes = {symbol: bindings[symbol] for symbol in segment.symbols}
        self.nbytes = plan.nbytes + _PLACE_BYTES * len(places)
        self.dependencies: _Dependencies | None = earlier.dependencies if earlier else None

    @cached_property
    def step_indices(self) -> dict[Node, int]:
        """Where the step of each node is, if it has one."""
        return {node: index for index, node in enumerate(self.plan.nodes)}

    def revised(
        self,
        inputs: Sequence[Array],
        bindings: Bindings,
        chooser: Chooser,
        cache: BoundedCache[Kernels],
    ) -> Plan | None:
        """A plan for these sizes, unless too much of this one would change."""
        self.dependencies = self.dependencies or _Dependencies(self.segment)
        changed = self.dependencies.changed(self, bindings)
        if not changed or 2 * len(changed) > len(self.segment.tasks):
            return None
        return _Reviser(self, bindings, chooser, cache).revise(inputs, changed)


class _Dependencies:
    """The nodes of a segment whose results or attributes depend on each symbol."""

    def __init__(self, segment: Segment) -> None:
        self._nodes: dict[Atom, set[Node]] = {symbol: set() for symbol in segment.symbols}
        known: dict[object, list[Atom]] = {}
        for node, *_ in segment.tasks:
            sizes = (*[value.dims for value in node.outputs.values()], *node.attrs.values())
            expressions = tuple(expressions_in(sizes))
            if expressions not in known:
                known[expressions] = symbols_in(expressions)
            for symbol in known[expressions]:
                self._nodes.setdefault(symbol, set()).add(node)

    def changed(self, original: Original, bindings: Bindings) -> set[Node]:
        """Those that depend on a symbol whose value is new."""
        differing = [s for s, size in original.sizes.items() if bindings[s] != size]
        return set().union(*[self._nodes[symbol] for symbol in differing])


class _TooDifferentError(Exception):
    """The new shape needs a plan of its own."""


class _Reviser(Planner):
    """Every buffer keeps its lifetime, so a result that keeps its layout may keep its place."""

    def __init__(
        self,
        original: Original,
        bindings: Bindings,
        chooser: Chooser,
        cache: BoundedCache[Kernels],
    ) -> None:
        super().__init__(original.segment, bindings, chooser, cache, None)
        self._original, self._places = original, dict(original.places)
        self._arena_bytes = original.plan.arena_bytes

    def revise(self, inputs: Sequence[Array], changed: set[Node]) -> Plan | None:
        """None if the segment has to be planned in full, which also reports any error."""
        try:
            self._replan(inputs, changed)
        except (_TooDifferentError, Error):
            return None
        old, indices = self._original.plan, self._original.step_indices
        steps: dict[int, Step] = {}
        kernels = old.kernels.copy()
        for node, step, each in zip(self._nodes, self._steps, self._kernels, strict=True):
            steps[indices[node]], kernels[indices[node]] = step, each
        return Plan(
            old.schedule.with_steps(steps),
            self._arena_bytes,
            self._results(),
            old.nodes,
            kernels,
            old.tables + self._tables,
            old.nbytes + sum(table.nbytes for table in self._tables),
        )

    def _replan(self, inputs: Sequence[Array], changed: set[Node]) -> None:
        places, old = self._places, self._original.places
        self._place_inputs(inputs)
        moved = {value for value in self._segment.inputs if places[value] != old[value]}
        for task in self._segment.tasks:
            node = task.node
            if node in changed or not moved.isdisjoint(node.inputs.values()):
                count = len(self._steps)
                self._add(task)
                if (len(self._steps) > count) != (node in self._original.step_indices):
                    raise _TooDifferentError
                moved.update([v for v in node.outputs.values() if places.get(v) != old.get(v)])

    def _take(self, owner: Value | None, nbytes: int) -> int:
        start = self._arena_bytes
        self._arena_bytes += round_up(nbytes, ALIGNMENT)
        if self._arena_bytes > self._original.plan.arena_bytes + _MAX_GROWTH:
            raise _TooDifferentError
        return start

    def _place_result(self, task: Task, kernels: Kernels, name: str) -> Place:
        node, desc, old = task.node, kernels.args[name], self._original.places
        value = node.outputs.get(name)
        if value in self._exported:
            return super()._place_result(task, kernels, name)
        before = old.get(value) if value else None
        if value is node.result and kernels.accumulates:
            addend = self._places[node.inputs[kernels.accumulates]]
            if addend != before and addend.offset < self._original.plan.arena_bytes:
                raise _TooDifferentError
            return addend
        if before and before[2:] == (desc.dims, desc.placement):
            # It may have taken over an input's memory, which the new kernels might not allow.
            starts = [old[each][:2] for each in node.inputs.values() if each in old]
            if before[:2] not in starts:
                return before
        return Place(ARENA, self._take(value, desc.nbytes), desc.dims, desc.placement)
