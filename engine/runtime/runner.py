"""Makes the C call for a stream, and owns its scratch arena."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from primdnn.cdefs import ffi, lib
from primdnn.engine.dispatch.tracing import OnRun
from primdnn.engine.errors import InvalidArgumentsError
from primdnn.engine.jobs.program import Fault, Program
from primdnn.engine.tensor.memory import Array, address_of, allocate

# A larger arena is freed after the run that needed it.
MAX_RETAINED_SCRATCH = 256 << 20


class Operation(NamedTuple):
    """A program, with the most threads that its scratch serves and the arena that it needs."""

    name: str
    impl_name: str
    program: Program
    threads: int
    arena_bytes: int
    on_run: OnRun | None = None


class Step(NamedTuple):
    """One execution. `owners` keeps the addresses in `slots` valid."""

    operation: Operation
    slots: list[int]
    owners: object


class Batch:
    """Steps in the form that one C call runs."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = tuple(steps)
        self._slots = [ffi.new("uintptr_t[]", step.slots) for step in steps]
        self.native = ffi.new(
            "struct step[]",
            [
                (step.operation.program.native, slots, step.operation.threads)
                for step, slots in zip(steps, self._slots, strict=True)
            ],
        )
        self.arena_bytes = max([step.operation.arena_bytes for step in steps], default=0)
        self.is_traced = any(step.operation.on_run for step in steps)


class Runner:
    """One caller at a time may use it."""

    def __init__(self, threads: int, flush_denormals: bool) -> None:
        self._native = ffi.new("struct runner *", (0, threads, flush_denormals))
        self._arena: Array | None = None
        self.arena_bytes = 0

    def run_one(self, operation: Operation, slots: list[int]) -> None:
        """Runs one execution, with the GIL released."""
        if operation.on_run:
            return self.run_batch(Batch([Step(operation, slots, None)]))
        if operation.arena_bytes > self.arena_bytes:
            self._grow(operation.arena_bytes)
        failed = lib.primdnn_run(self._native, operation.program.native, slots, operation.threads)
        if self.arena_bytes > MAX_RETAINED_SCRATCH:
            self.release()
        if failed:
            raise self._fault(operation)

    def run_batch(self, batch: Batch, seconds: Any = ffi.NULL) -> None:
        """Runs the steps up to the first fault. `seconds` gets the time of each."""
        if batch.arena_bytes > self.arena_bytes:
            self._grow(batch.arena_bytes)
        if batch.is_traced and seconds == ffi.NULL:
            seconds = ffi.new("double[]", len(batch.steps))
        failed = lib.primdnn_run_steps(self._native, batch.native, len(batch.steps), seconds)
        if self.arena_bytes > MAX_RETAINED_SCRATCH:
            self.release()
        if failed:
            raise self._fault(batch.steps[self._native.faulty_step].operation)
        for index, step in enumerate(batch.steps if batch.is_traced else ()):
            if step.operation.on_run:
                step.operation.on_run(seconds[index])

    def release(self) -> None:
        """Frees the arena."""
        self.arena_bytes = self._native.arena = 0
        self._arena = None

    def _grow(self, nbytes: int) -> None:
        self.release()
        self._arena = allocate(nbytes)
        self._native.arena = address_of(self._arena)
        self.arena_bytes = nbytes

    def _fault(self, operation: Operation) -> InvalidArgumentsError:
        fault = self._native.fault
        return InvalidArgumentsError(
            operation.program.describe_fault(Fault(fault.code, fault.index, fault.value))
        )
