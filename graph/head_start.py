"""Hides the time that planning a new shape takes, by running its first steps meanwhile.

Planning is Python, and keeps one core busy. The other cores run each step as soon as it is planned.
"""

from collections.abc import Sequence
from typing import Self

from primdnn.cdefs import ffi, lib
from primdnn.engine.runtime.schedule import Step
from primdnn.engine.tensor.memory import Array, address_of, allocate
from primdnn.graph.segments import Segment


class HeadStart:
    """Takes steps in order, up to the first that outgrows the buffers of earlier calls.

    It keeps alive all that those steps touch. `results` has the bytes of the results they write.
    """

    def __init__(
        self, segment: Segment, inputs: Sequence[Array], arena: Array, scratch: Array, threads: int
    ) -> None:
        self.results: dict[int, Array] = {}
        self._arena_bytes, self._scratch_bytes = arena.size, scratch.size
        self._owners: list[object] = [segment, inputs, arena, scratch]
        self._steps = ffi.new("struct step[]", len(segment.tasks))
        addresses = [0, *map(address_of, (arena, *inputs))] + [0] * len(segment.exports)
        self._bases = ffi.new("uintptr_t[]", addresses)
        runner = (address_of(scratch), threads)
        self._native = ffi.new("struct head_start *", (runner, self._steps, self._bases))
        self._count = 0
        self.is_open = True

    def add_result(self, base: int, nbytes: int) -> None:
        """Allocates one of the segment's results, before the step that writes it is offered."""
        self.results[base] = allocate(nbytes)
        self._bases[base] = address_of(self.results[base])

    def offer(self, step: Step, arena_bytes: int, tables: list[Array]) -> None:
        """Runs the next step, unless it needs more of the arena or of scratch than there is."""
        operation = step.operation
        if arena_bytes > self._arena_bytes or operation.scratch_bytes > self._scratch_bytes:
            self.is_open = False
            return
        slots = ffi.new("struct relocation[]", step.slots)
        self._owners += (operation, slots, tables)
        self._steps[self._count] = (operation.program.native, slots, operation.program.threads)
        self._count += 1
        lib.primdnn_offer_step(self._native)

    def end(self) -> int:
        """Stops, and returns how many steps have run. One with a fault is left for the caller."""
        return int(lib.primdnn_end_head_start(self._native))

    def __enter__(self) -> Self:
        lib.primdnn_begin_head_start(self._native)
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()

    def __del__(self) -> None:
        """Ctrl-C can skip `__exit__`, but the thread must end before its buffers are freed."""
        if hasattr(self, "_native"):
            self.end()
