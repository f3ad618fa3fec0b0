"""Indices are data, so every run checks them before it writes anything."""

from collections.abc import Sequence

import numpy as np

from primdnn.engine.errors import invalid
from primdnn.engine.jobs.program import Fault, Program, Tensor
from primdnn.engine.tensor.data_type import (
    S8,
    S32,
    S64,
    U8,
)
from primdnn.engine.tensor.layout import ceil_div
from primdnn.engine.tensor.memory_desc import (
    MemoryDesc,
    strided,
)

INDEX_TYPES = (S64, S32, S8, U8)
_BLOCK = 4096


def check_index_type(name: str, desc: MemoryDesc) -> None:
    """Raises unless the tensor holds integers."""
    if desc.dtype not in INDEX_TYPES:
        raise invalid(name, desc, f"its type must be one of {', '.join(INDEX_TYPES)}")


def add_index_check(
    program: Program, name: str, length: int, what: str, is_reference: bool
) -> None:
    """Adds the job that checks row-major s64 indices into `what`, such as "axis 0 of src"."""
    indices = program.tensors[name]
    dims, count = indices.dims, indices.desc.size

    def describe(fault: Fault) -> str:
        _, index, position = fault[:3]
        place = ", ".join(map(str, np.unravel_index(int(position), dims))) if dims else ""
        rule = f"it must be from {-length} to {length - 1}" if length else "there can be none"
        return f"{name}{place and f'[{place}]'} is {index}, but {what} has size {length}, so {rule}"

    params = {"indices": indices.at, "count": count, "length": length, "block": _BLOCK}
    if count > _BLOCK and not is_reference:
        blocks = ceil_div(count, _BLOCK)
        params["suspect"] = program.book("suspect blocks", blocks)
        program.add_job("screen_indices", params, items=blocks, cycles=count / 2)
    program.add_job("check_indices", params, items=1, cycles=count, describe_fault=describe)


def view(tensor: Tensor, dims: Sequence[int], strides: Sequence[int]) -> Tensor:
    """The same memory under other dims and strides."""
    return Tensor(tensor.at, strided(tuple(dims), tensor.dtype, tuple(strides)))
