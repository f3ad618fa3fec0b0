"""Lengths of sequences. They are data, so each run checks them before it writes anything."""

from primdnn.engine.describe.problem import check_dims
from primdnn.engine.errors import invalid
from primdnn.engine.jobs.program import ABSENT, Fault, Program, Ref
from primdnn.engine.tensor.data_type import S32, S64
from primdnn.engine.tensor.memory_desc import MemoryDesc

LENGTH_TYPES = (S32, S64)


def check_lengths_desc(name: str, desc: MemoryDesc | None, batch: int) -> None:
    """Raises unless the argument is absent, or is one s32 or s64 for each batch entry."""
    if desc is not None:
        check_dims(name, desc, (batch,))
        if desc.dtype not in LENGTH_TYPES:
            raise invalid(name, desc, "lengths must be s32 or s64")


def add_lengths_check(program: Program, name: str, most: int, most_at: Ref = ABSENT) -> Ref:
    """Adds the job that checks the argument, if there is one. Returns its values, as int64.

    An s64 at `most_at` takes the place of `most`.
    """
    if name not in program.tensors:
        return ABSENT
    lengths = program.tensors[name]
    checked = program.book(name, 8 * lengths.desc.size)

    def describe(fault: Fault) -> str:
        rule = f"it must be from 0 to {fault.code - 1}"
        return f"{name}[{fault.item}] is {fault.value:.0f}, but {rule}"

    params = {"lengths": lengths.struct(), "most": most, "most_at": most_at, "checked": checked}
    program.add_job("check_lengths", params, items=1, cycles=0, describe_fault=describe)
    return checked
