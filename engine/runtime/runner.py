"""Makes the C call for a stream, and owns its scratch arena."""

from collections.abc import Sequence
from typing import Any

from primdnn.cdefs import ffi, lib
from primdnn.engine.errors import InvalidArgumentsError
from primdnn.engine.jobs.affinity import free_workers_from_binding
from primdnn.engine.jobs.program import Fault
from primdnn.engine.runtime.schedule import Batch, Execution, Operation, Schedule
from primdnn.engine.tensor.memory import address_of, allocate

# A larger arena is freed after the run that needed it.
MAX_RETAINED_SCRATCH = 256 << 20


class Runner:
    """One caller at a time may use it."""

    def __init__(self, threads: int, flush_denormals: bool) -> None:
        free_workers_from_binding()
        self.flush_denormals = flush_denormals
        self._native = ffi.new("struct runner *", (0, threads, flush_denormals))
        self.arena = allocate(0)
        self.arena_bytes = 0

    def run_one(self, operation: Operation, addresses: list[int]) -> None:
        """Runs one execution, with the GIL released."""
        if operation.on_run:
            batch = Batch([Execution(operation, addresses, None)])
            return self.run(batch.schedule, batch.bases)
        if operation.scratch_bytes > self.arena_bytes:
            self._grow(operation.scratch_bytes)
        program = operation.program
        failed = lib.primdnn_run(self._native, program.native, addresses, program.threads)
        if self.arena_bytes > MAX_RETAINED_SCRATCH:
            self.release()
        if failed:
            raise self._fault(operation)

    def run(
        self, schedule: Schedule, bases: Sequence[int], seconds: Any = ffi.NULL, first: int = 0
    ) -> None:
        """Runs the steps from `first` up to the first fault. `seconds` gets the time of each."""
        operations = schedule.operations
        if schedule.scratch_bytes > self.arena_bytes:
            self._grow(schedule.scratch_bytes)
        if schedule.is_traced and seconds == ffi.NULL:
            seconds = ffi.new("double[]", len(operations))
        failed = lib.primdnn_run_steps(
            self._native, schedule.native + first, len(operations) - first, bases, seconds
        )
        if self.arena_bytes > MAX_RETAINED_SCRATCH:
            self.release()
        if failed:
            self._native.faulty_step += first
            raise self._fault(operations[self.faulty_step])
        for index, operation in enumerate(operations if schedule.is_traced else ()):
            if operation.on_run:
                operation.on_run(seconds[index])

    @property
    def faulty_step(self) -> int:
        """After a fault in `run`, the index of the step that reported it."""
        return int(self._native.faulty_step)

    def release(self) -> None:
        """Frees the arena."""
        self.arena_bytes = self._native.arena = 0
        self.arena = allocate(0)

    def _grow(self, nbytes: int) -> None:
        self.release()
        self.arena = allocate(nbytes)
        self._native.arena = address_of(self.arena)
        self.arena_bytes = nbytes

    def _fault(self, operation: Operation) -> InvalidArgumentsError:
        fault = self._native.fault
        describe = operation.program.jobs[self._native.faulty_job].describe_fault
        return InvalidArgumentsError(describe(Fault(fault.code, fault.index, fault.value)))
