"""Runs segments on what one model owns: its weights, its cached plans and its arenas."""

import os
import threading
import weakref
from collections.abc import Hashable, Sequence
from typing import cast

from primdnn.cdefs import ffi, lib
from primdnn.engine.dispatch import tracing
from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.errors import InvalidArgumentsError
from primdnn.engine.runtime.runner import MAX_RETAINED_SCRATCH, Runner
from primdnn.engine.tensor.memory import Array, Memory, address_of, allocate, new_array
from primdnn.graph.cache import BoundedCache
from primdnn.graph.head_start import HeadStart
from primdnn.graph.layouts import Chooser, Kernels
from primdnn.graph.report import ModelStepTime, Report
from primdnn.graph.revision import Original
from primdnn.graph.segments import Segment
from primdnn.graph.sizes import Bindings
from primdnn.graph.specialize import Plan, Planner, blame
from primdnn.graph.weights import Weights

# The most that one model keeps of plans, and of steps that plans for other shapes may share.
PLAN_CACHE_BYTES = 16 << 20
STEP_CACHE_BYTES = 8 << 20
# A shorter segment is planned before a thread could start.
_MIN_TASKS_TO_START_EARLY = 8
# A shorter one is planned about as quickly as it is revised.
_MIN_TASKS_TO_REVISE = 16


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
        # Under each segment itself is its last full plan, which later ones may be revised from.
        self.plans: BoundedCache[Plan | Original] = BoundedCache(PLAN_CACHE_BYTES)
        self.lock = threading.RLock()
        self._steps: BoundedCache[Kernels] = BoundedCache(STEP_CACHE_BYTES)
        self._chooser = Chooser(engine)
        self._idle: list[_Workspace] = []
        _all_resources.add(self)

    def run(
        self,
        segment: Segment,
        inputs: list[Array],
        bindings: Bindings,
        report: Report | None,
        targets: Sequence[int] = (),
    ) -> list[Array]:
        """One C call. The first exports go to the addresses in `targets`. Returns the others."""
        # The first result does not wait for this, and a model that runs once never pays for it.
        if self.weights.fresh and segment.has_run:
            self.weights.use_huge_pages()
        segment.has_run = True
        if segment.open.symbols:
            inputs, strides = segment.open.arguments(segment.inputs, inputs)
        else:
            strides = [array.strides for array in inputs]
        key = (segment, *[bindings[s] for s in segment.symbols], *strides)
        plan, done = self._cached(key) or self._revised(key, segment, inputs, bindings), 0
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = _Workspace(self.engine.threads)
        if plan is None and not (report or targets) and self._can_start_early(segment, workspace):
            plan, results, done = self._plan_while_running(
                key, segment, inputs, bindings, workspace
            )
        else:
            plan = plan or self._plan(key, segment, inputs, bindings, None)
            results = _new_results(segment, plan, bindings, len(targets))
        if workspace.arena.size < plan.arena_bytes:
            workspace.grow(plan.arena_bytes, keeps_contents=done > 0)
        bases = [0, *map(address_of, (workspace.arena, *inputs)), *targets]
        bases += map(address_of, results)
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
        has_buffers = workspace.arena.size > 0 and not segment.open.symbols
        return has_core and is_long and has_buffers and not tracing.tracer

    def _plan_while_running(
        self,
        key: Hashable,
        segment: Segment,
        inputs: list[Array],
        bindings: Bindings,
        workspace: _Workspace,
    ) -> tuple[Plan, list[Array], int]:
        """The plan, its results so far, and the number of its steps that have run."""
        cores = min(lib.primdnn_thread_limit() or self.engine.threads, self.engine.threads)
        buffers = (workspace.arena, workspace.runner.arena)
        with self.lock:
            if plan := self._cached(key):  # another thread has made it
                return plan, _new_results(segment, plan, bindings), 0
            with HeadStart(segment, inputs, *buffers, cores - 1) as early:
                plan = self._plan(key, segment, inputs, bindings, early)
        results = [
            Memory(desc, buffer=early.results[base]).numpy()
            for desc, base in zip(plan.results, sorted(early.results), strict=True)
        ]
        return plan, results, early.end()

    def _cached(self, key: Hashable) -> Plan | None:
        return cast("Plan | None", self.plans.get(key))

    def _original(self, segment: Segment) -> Original | None:
        return cast("Original | None", self.plans.get(segment))

    def _revised(
        self, key: Hashable, segment: Segment, inputs: list[Array], bindings: Bindings
    ) -> Plan | None:
        with self.lock:
            plan, original = self._cached(key), self._original(segment)
            if plan is None and original:
                plan = original.revised(inputs, bindings, self._chooser, self._steps)
                if plan:
                    self.plans.put(key, plan)
            return plan

    def _plan(
        self,
        key: Hashable,
        segment: Segment,
        inputs: list[Array],
        bindings: Bindings,
        early: HeadStart | None,
    ) -> Plan:
        with self.lock:
            if plan := self._cached(key):  # another thread has made it
                return plan
            planner = Planner(segment, bindings, self._chooser, self._steps, early)
            plan = planner.plan(inputs)
            if len(segment.tasks) >= _MIN_TASKS_TO_REVISE:
                earlier = self._original(segment)
                self.plans.put(segment, Original(segment, bindings, plan, planner.places, earlier))
            self.plans.put(key, plan)
            return plan


def _new_results(segment: Segment, plan: Plan, bindings: Bindings, first: int = 0) -> list[Array]:
    descs = plan.results
    if segment.open.symbols:
        descs = segment.open.resized([export.value for export in segment.exports], descs, bindings)
    return [new_array(desc) for desc in descs[first:]]


_all_resources: "weakref.WeakSet[Resources]" = weakref.WeakSet()


def _reset_in_child() -> None:
    """The thread that held a model's lock does not exist in a forked child."""
    for resources in _all_resources:
        resources.lock = threading.RLock()
        # Moving weights would give this child a copy of its own.
        resources.weights.fresh.clear()


os.register_at_fork(after_in_child=_reset_in_child)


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
