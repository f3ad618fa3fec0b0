"""Schedules: steps that one C call runs, wherever their buffers happen to be."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import NamedTuple

from primdnn.cdefs import ffi
from primdnn.engine.dispatch.tracing import OnRun
from primdnn.engine.jobs.program import Program


class Operation(NamedTuple):
    """A primitive's program, with its names and the bytes of scratch that a runner must lend it."""

    name: str
    impl_name: str
    program: Program
    scratch_bytes: int
    on_run: OnRun | None = None


class Step(NamedTuple):
    """One execution. Each slot is a base, and a number of bytes after it."""

    operation: Operation
    slots: Sequence[tuple[int, int]]


class Schedule:
    """Steps that hold no addresses. Each run brings the address of every base.

    It is immutable, so any number of threads may run it at once, each on buffers of its own.
    """

    def __init__(self, steps: Sequence[Step]) -> None:
        self.operations = tuple([step.operation for step in steps])
        self._slots = ffi.new(
            "struct relocation[]", [slot for step in steps for slot in step.slots]
        )
        rows, first = [], 0
        for operation, slots in steps:
            rows.append((operation.program.native, self._slots + first, operation.program.threads))
            first += len(slots)
        self.native = ffi.new("struct step[]", rows)
        # The schedules whose slots its steps point into.
        self.parts: tuple[Schedule, ...] = ()
        self.scratch_bytes = max([op.scratch_bytes for op in self.operations], default=0)
        self.is_traced = any(operation.on_run for operation in self.operations)

    def with_steps(self, steps: Mapping[int, Step]) -> "Schedule":
        """A copy, with other steps at these indices."""
        revised, others = copy(self), Schedule(list(steps.values()))
        operations = list(self.operations)
        revised.native = ffi.new("struct step[]", len(operations))
        ffi.memmove(revised.native, self.native, ffi.sizeof(self.native))
        for position, (index, step) in enumerate(steps.items()):
            operations[index], revised.native[index] = step.operation, others.native[position]
        revised.operations, revised.parts = tuple(operations), (self, others)
        revised.scratch_bytes = max(self.scratch_bytes, others.scratch_bytes)
        revised.is_traced |= others.is_traced
        return revised


class Execution(NamedTuple):
    """An operation on definite buffers. `owners` keeps the `addresses` of its slots valid."""

    operation: Operation
    addresses: list[int]
    owners: object


class Batch:
    """Executions as a schedule, in which each slot has a base of its own."""

    def __init__(self, executions: Sequence[Execution]) -> None:
        self.executions = tuple(executions)
        addresses: list[int] = []
        steps = []
        for operation, own, _ in executions:
            steps.append(Step(operation, [(len(addresses) + i, 0) for i in range(len(own))]))
            addresses += own
        self.schedule = Schedule(steps)
        self.bases = ffi.new("uintptr_t[]", addresses)
