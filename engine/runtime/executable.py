"""A selection, with what it takes to run it on a caller's arguments."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

from primdnn.engine.dispatch import tracing
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.errors import PerformanceWarning
from primdnn.engine.runtime.binding import Binder
from primdnn.engine.runtime.event import Event
from primdnn.engine.runtime.executor import Executor
from primdnn.engine.runtime.schedule import Operation
from primdnn.engine.tensor.memory import Array, array_maker


class Executable:
    """What stands behind a `Primitive`. Immutable, and safe on many threads at once."""

    def __init__(self, pd: PrimitiveDesc) -> None:
        self.selection = selection = pd.selection
        self._binder = Binder(selection.problem, selection.args)
        borrowed = 0 if "scratchpad" in selection.args else selection.scratch_bytes
        on_run = tracing.tracer.on_run(pd) if tracing.tracer else None
        usual = Operation(pd.desc.kind, selection.name, selection.program, borrowed, on_run)
        self._operations = (usual, usual._replace(program=selection.in_place_program))
        if selection.implementation.is_reference and not pd.impl:
            message = f"falling back to the slow reference implementation\n{pd.explain()}"
            warnings.warn(message, PerformanceWarning, stacklevel=3)

    def execute(self, executor: Executor, args: dict[str, Any], wait: bool = False) -> Event:
        """Checks the arguments, and hands the execution over. `wait` is as for `submit`."""
        addresses, in_place = self._binder.bind(args, executor)
        return executor.execute(self._operations[in_place], addresses, args, wait)

    def execute_described(self, executor: Executor, arrays: dict[str, Array]) -> Event:
        """`execute`, for arrays that are known to match, and whose outputs are writable.

        Each output that is missing is made, and added to `arrays`.
        """
        may_overlap = False
        for name, make in self.output_makers:
            if name in arrays:
                may_overlap = True
            else:
                arrays[name] = make()
        addresses, in_place = self._binder.bind_described(arrays, may_overlap)
        return executor.execute(self._operations[in_place], addresses, arrays)

    def execute_slots(self, executor: Executor, slots: Any) -> Event:
        """For a whole slot table, whose arguments match, lie apart and outlive the execution."""
        return executor.execute(self._operations[False], slots, None)

    @cached_property
    def output_makers(self) -> list[tuple[str, Callable[[], Array]]]:
        """Each output's name, and a function that returns a new array for it."""
        selection = self.selection
        return [(name, array_maker(selection.args[name])) for name in selection.problem.outputs]
