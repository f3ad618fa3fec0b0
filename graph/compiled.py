"""Runs a graph: binds its symbols, and calls each segment's plan for those sizes."""

import os
import threading
import weakref
from collections.abc import Hashable, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from primdnn.cdefs import ffi, lib
from primdnn.engine.dispatch import tracing
from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.errors import Error, InvalidArgumentsError
from primdnn.engine.runtime.runner import MAX_RETAINED_SCRATCH, Runner
from primdnn.engine.tensor.memory import Array, Memory, address_of, allocate, new_array
from primdnn.graph.cache import BoundedCache
from primdnn.graph.head_start import HeadStart
from primdnn.graph.ir import Graph, Node, Value
from primdnn.graph.layouts import Chooser, Kernels
from primdnn.graph.report import ModelStepTime, Report
from primdnn.graph.segments import Segment, cut
from primdnn.graph.sizes import Atom, Bindings, Expr
from primdnn.graph.specialize import Plan, Planner, blame
from primdnn.graph.weights import Weights

# The most that one model keeps of plans, and of steps that plans for other shapes may share.
PLAN_CACHE_BYTES = 16 << 20
STEP_CACHE_BYTES = 8 << 20
# A shorter segment is planned before a thread could start.
_MIN_TASKS_TO_START_EARLY = 8


class _Workspace:
    """The arena and the scratch that one call in flight borrows."""

    def __init__(self, threads: int) -> None:
        self.runner = Runner(threads, flush_denormals=False)
        self.arena = allocate(0)

    def grow(self, nbytes: int, *, keeps_contents: bool) -> None:
        kept, self.arena = self.arena if keeps_contents else allocate(0), allocate(0)
        self.arena = allocate(nbytes)
        self.arena[: kept.size] = kept


class Resources:
    """What all the graphs of one model share. `lock` is held while anything is built or planned."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.weights = Weights(engine)
        self.plans: BoundedCache[Plan] = BoundedCache(PLAN_CACHE_BYTES)
        self.lock = threading.RLock()
        self._steps: BoundedCache[Kernels] = BoundedCache(STEP_CACHE_BYTES)
        self._chooser = Chooser(engine)
        self._idle: list[_Workspace] = []
        _all_resources.add(self)

    def run(
        self, segment: Segment, inputs: list[Array], bindings: Bindings, report: Report | None
    ) -> list[Array]:
        """One C call. Returns the segment's exports."""
        key = (segment, *[bindings[s] for s in segment.symbols], *[a.strides for a in inputs])
        plan, done = self.plans.get(key), 0
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = _Workspace(self.engine.threads)
        if plan is None and not report and self._can_start_early(segment, workspace):
            threads = (lib.primdnn_thread_limit() or self.engine.threads) - 1
            buffers = (workspace.arena, workspace.runner.arena)
            with (
                self.lock,
                HeadStart(
                    segment, inputs, *buffers, min(threads, self.engine.threads - 1)
                ) as early,
            ):
                plan = self._plan(key, segment, inputs, bindings, early)
            done = early.end()
            written = [early.results[base] for base in sorted(early.results)]
            results = [
                Memory(d, buffer=b).numpy() for d, b in zip(plan.results, written, strict=True)
            ]
        else:
            plan = plan or self._plan(key, segment, inputs, bindings, None)
            results = [new_array(desc) for desc in plan.results]
        if workspace.arena.size < plan.arena_bytes:
            workspace.grow(plan.arena_bytes, keeps_contents=done > 0)
        bases = [0, *map(address_of, (workspace.arena, *inputs, *results))]
        seconds = ffi.new("double[]", len(plan.nodes)) if report else ffi.NULL
        try:
            workspace.runner.run(plan.schedule, bases, seconds, first=done)
        except InvalidArgumentsError as error:
            raise blame(plan.nodes[workspace.runner.faulty_step], error) from None
        if workspace.arena.size <= MAX_RETAINED_SCRATCH or not self._idle:
            self._idle.append(workspace)
        if report:
            _report_plan(report, plan, seconds)
        return results

    def _can_start_early(self, segment: Segment, workspace: _Workspace) -> bool:
        """That needs a spare core, and the buffers that an earlier call has left."""
        has_core = self.engine.threads > 1 and lib.primdnn_thread_limit() != 1
        is_long = len(segment.tasks) >= _MIN_TASKS_TO_START_EARLY
        return has_core and is_long and workspace.arena.size > 0 and not tracing.tracer

    def _plan(
        self,
        key: Hashable,
        segment: Segment,
        inputs: list[Array],
        bindings: Bindings,
        early: HeadStart | None,
    ) -> Plan:
        with self.lock:
            planner = Planner(segment, bindings, self._chooser, self._steps, early)
            return self.plans.put(key, planner.plan(inputs))


_all_resources: "weakref.WeakSet[Resources]" = weakref.WeakSet()


def _reset_in_child() -> None:
    """The thread that held a model's lock does not exist in a forked child."""
    for resources in _all_resources:
        resources.lock = threading.RLock()


os.register_at_fork(after_in_child=_reset_in_child)


class CompiledGraph:
    """A graph that is ready to run. It takes the graph's constants, and is safe on many threads."""

    def __init__(self, graph: Graph, resources: Resources) -> None:
        self._resources = resources
        self._inputs = graph.inputs
        self._guards = list(graph.guards.items())
        self._notes = graph.notes
        self.written = [index for index, v in enumerate(graph.inputs) if v in graph.written]
        self._signature = [
            (
                value.dtype.numpy,
                [size.atom if isinstance(size, Expr) else size for size in value.dims],
            )
            for value in graph.inputs
        ]
        self._reads = [
            (index, [symbol.atom for symbol in graph.reads[value].flat])
            for index, value in enumerate(graph.inputs)
            if value in graph.reads
        ]
        self._parts, _ = cut(graph, resources.weights)
        self._result_count = len(graph.outputs)
        graph.examples.clear()
        graph.take_nodes()
        last_reader = {v: part for part in self._parts for v in _reads_of(part)}
        self._spent: dict[object, list[Value]] = {}
        for value, part in last_reader.items():
            self._spent.setdefault(id(part), []).append(value)

    def bind(self, arrays: Sequence[Array]) -> Bindings | None:
        """The symbols' values for these inputs, or None if this graph does not serve them."""
        bindings = Bindings()
        for array, (dtype, sizes) in zip(arrays, self._signature, strict=True):
            if array.dtype != dtype or array.ndim != len(sizes):
                return None
            for size, actual in zip(sizes, array.shape, strict=True):
                if (bindings.setdefault(size, actual) if type(size) is Atom else size) != actual:
                    return None
        for index, symbols in self._reads:
            bindings.update(zip(symbols, arrays[index].ravel().tolist(), strict=True))
        try:
            if any(bindings.evaluate(size) != value for size, value in self._guards):
                return None
        except InvalidArgumentsError:
            return None
        return bindings

    def run(
        self, arrays: Sequence[Array], bindings: Bindings, report: Report | None = None
    ) -> list[Array]:
        """The results, each a new row-major array. `bindings` comes from `bind`."""
        held = dict(zip(self._inputs, arrays, strict=True))
        if report:
            report.add_notes(self._notes)
        *earlier, last = self._parts
        for part in earlier:
            if isinstance(part, Segment):
                results = self._resources.run(
                    part, [held[v] for v in part.inputs], bindings, report
                )
                held.update(zip([export.value for export in part.exports], results, strict=True))
            else:
                _run_on_host(part.node, held, bindings, report)
            for value in self._spent.get(id(part), ()):
                del held[value]
        assert isinstance(last, Segment)
        return self._resources.run(last, [held[value] for value in last.inputs], bindings, report)


def _reads_of(part: Any) -> list[Value]:
    return part.inputs if isinstance(part, Segment) else list(part.node.inputs.values())


def _run_on_host(
    node: Node, held: dict[Value, Array], bindings: Bindings, report: Report | None
) -> None:
    arrays = [held[value] for value in node.inputs.values()]
    if node.kind == "read":
        bindings.update(zip(node.attrs["symbols"], arrays[0].ravel().tolist(), strict=True))
        return
    start = perf_counter()
    try:
        result = node.attrs["function"](*arrays, *bindings.resolve(node.attrs["arguments"]))
    except Error as error:
        raise blame(node, error) from None
    held[node.result] = result = np.asarray(result, node.result.dtype.numpy)
    for size, actual in zip(node.result.dims, result.shape, strict=True):
        if isinstance(size, Expr) and size.atom and size.atom.function is None:
            bindings.setdefault(size.atom, actual)
    if report:
        name, seconds = node.attrs["name"], perf_counter() - start
        report.steps.append(ModelStepTime(name, "numpy", seconds, node.sources))


def _report_plan(report: Report, plan: Plan, seconds: Sequence[float]) -> None:
    report.segments += 1
    report.arena_bytes = max(report.arena_bytes, plan.arena_bytes)
    report.scratch_bytes = max(report.scratch_bytes, plan.schedule.scratch_bytes)
    for node, kernels, time in zip(plan.nodes, plan.kernels, seconds, strict=True):
        operation = kernels.operation
        name = "+".join([operation.name, *(str(op.algorithm) for op in node.post_ops)])
        report.steps.append(ModelStepTime(name, operation.impl_name, time, node.sources))
        where = node.sources[0] if node.sources else name
        report.conversions += [f"{argument} of {where}" for argument in kernels.converted]
