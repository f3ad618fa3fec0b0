"""Checks the arguments of an execution, and turns them into the addresses that C reads."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy import ndarray

from primdnn.cdefs import ffi, lib
from primdnn.engine import parse
from primdnn.engine.describe.attr import int32
from primdnn.engine.describe.problem import Problem
from primdnn.engine.errors import InvalidArgumentsError, invalid, shown
from primdnn.engine.runtime.executor import Executor
from primdnn.engine.tensor.data_type import F32, S32
from primdnn.engine.tensor.dlpack import as_ndarray
from primdnn.engine.tensor.memory import Array, Memory, address_of
from primdnn.engine.tensor.memory_desc import MemoryDesc, dense
from primdnn.engine.tensor.torch_view import view_of

# How hard NumPy may try to prove that two interleaved arrays are disjoint.
_OVERLAP_EFFORT = 1_000_000
_OWN_TYPES = frozenset([Memory, ndarray, float, int])
_NUMBER_TYPES = {F32: float, S32: int}


class Binder:
    """The parameters of one primitive. It converts nothing, and writes nothing."""

    def __init__(self, problem: Problem, args: Mapping[str, MemoryDesc]) -> None:
        self._problem = problem
        self._descs = args
        self._names = list(args)
        self._has_scratchpad = "scratchpad" in args
        # Each argument's name, descriptor and whether it is an output; the dims, dtype and byte
        # strides of an array that matches in the usual case; and the type of a plain number that
        # may stand for it. Python unpacks a plain tuple faster than a named one.
        self._rows: list[tuple[Any, ...]] = []
        spans = []
        for index, (name, desc) in enumerate(args.items()):
            is_output = name in problem.outputs or name == "scratchpad"
            dtype = strides = number = None
            if desc.strides is not None:
                dtype, strides = (
                    desc.dtype.numpy,
                    tuple([s * desc.dtype.size for s in desc.strides]),
                )
            if name in problem.quantization and desc.size == 1:
                number = _NUMBER_TYPES[desc.dtype]
            self._rows.append((name, desc, is_output, desc.dims, dtype, strides, number))
            if desc.nbytes:
                spans.append((index, is_output, -desc.origin, desc.nbytes - desc.origin))
        # Arguments i and j share bytes of their spans when low < address i - address j < high.
        self._pairs = [
            (i, j, other_start - end, other_end - start)
            for i, is_output, start, end in spans
            if is_output
            for j, other_is_output, other_start, other_end in spans
            if j < i or not other_is_output
        ]
        # Addresses at which no pair meets. A loop over the same buffers checks its pairs once.
        self._last_apart: list[int] = []

    def bind(self, args: dict[str, Any], executor: Executor) -> tuple[list[int], bool]:
        """Returns the slot table, and whether an output is one of the inputs.

        Each value in `args` is replaced by whatever keeps its address valid. If the executor
        will read the buffers later, a copy of one will not do.
        """
        if len(args) != len(self._names):
            self._refuse_names(args)
        addresses = []
        for name, desc, is_output, dims, dtype, strides, number in self._rows:
            value: Any = args.get(name)
            kind = type(value)
            if kind not in _OWN_TYPES and (view := view_of(value)) is not None:
                value = args[name] = view
                kind = ndarray
            if kind is Memory and (value.desc is desc or value.desc == desc):
                address, writable = value.address, not is_output or value.writable
            elif (
                kind is ndarray
                and value.shape == dims
                and value.strides == strides
                and value.dtype is dtype
            ):
                address, writable = address_of(value), not is_output or value.flags.writeable
            elif kind is number and -(1 << 31) <= value < 1 << 31:
                value = args[name] = ffi.new("float *" if number is float else "int32_t *", value)
                address, writable = int(ffi.cast("uintptr_t", value)), False
            else:
                if name not in args:
                    self._refuse_names(args)
                value = args[name] = self._checked(name, desc, value, executor.defers)
                if isinstance(value, Memory):
                    address, writable = value.address, value.writable
                else:
                    address, writable = address_of(value), value.flags.writeable
            if is_output and not writable:
                raise InvalidArgumentsError(f"{name} is read-only, but an output must be writable")
            addresses.append(address)
        return self._slots(addresses, args)

    def bind_described(self, arrays: dict[str, Array], may_overlap: bool) -> tuple[list[int], bool]:
        """`bind`, for arrays that are known to match, and outputs that are known to be writable."""
        addresses = [address_of(arrays[name]) for name in self._names]
        if may_overlap or self._has_scratchpad:
            return self._slots(addresses, arrays)
        return [0, 0, 0, *addresses], False

    def _slots(self, addresses: list[int], args: dict[str, Any]) -> tuple[list[int], bool]:
        in_place = False
        if addresses != self._last_apart:
            are_apart = True
            for i, j, low, high in self._pairs:
                if low < addresses[i] - addresses[j] < high:
                    in_place |= self._check_overlap(i, j, addresses, args)
                    are_apart = False
            if are_apart:
                self._last_apart = addresses
        if self._has_scratchpad:
            return [0, addresses[-1], 0, *addresses[:-1]], in_place
        return [0, 0, 0, *addresses], in_place

    def _refuse_names(self, args: Mapping[str, Any]) -> None:
        faults = [f"{name} is missing" for name in self._names if name not in args]
        faults += [f"{shown(name)} is unexpected" for name in args if name not in self._names]
        raise InvalidArgumentsError(
            f"{' and '.join(faults)}: the arguments are {', '.join(self._names)}"
        )

    def _checked(self, name: str, desc: MemoryDesc, value: Any, deferred: bool) -> Memory | Array:
        if name in self._problem.quantization:
            return as_quantization(name, desc, value, deferred)
        if name == "scratchpad":
            return _as_scratchpad(desc, value)
        tensor, given = described(name, value, desc, only_to_read=name not in self._problem.outputs)
        if given != desc:
            raise InvalidArgumentsError(f"{name} must be {desc}, but it is {given}")
        return tensor

    def _check_overlap(self, i: int, j: int, addresses: list[int], args: dict[str, Any]) -> bool:
        """For two arguments whose spans meet: True if in place, False if disjoint, or raises."""
        output, other, descs = self._names[i], self._names[j], self._descs
        if (output, other) in self._problem.in_place and _are_one_tensor(
            descs[output], addresses[i], descs[other], addresses[j], self._problem.reshapes
        ):
            return True
        first, second = _elements(args[output]), _elements(args[other])
        try:
            if not np.shares_memory(first, second, _OVERLAP_EFFORT):  # type: ignore[arg-type]
                return False
        except np.exceptions.TooHardError:
            pass
        rule = "an output may not overlap another argument"
        if (output, other) in self._problem.in_place:
            rule = "to work in place, they must be exactly the same tensor"
        raise InvalidArgumentsError(f"{output} overlaps {other}, but {rule}")


assert (lib.SLOT_SHARED, lib.SLOT_FIRST_ARGUMENT) == (1, 3), (
    "`_slots` writes the table in this order"
)


def as_memory(name: str, value: Any, expected: MemoryDesc | None = None) -> Memory:
    """A tensor argument as `Memory`, with no copy. An error names the argument."""
    return Memory.from_array(described(name, value, expected)[0])


def described(
    name: str, value: Any, expected: MemoryDesc | None = None, *, only_to_read: bool = False
) -> tuple[Memory | Array, MemoryDesc]:
    """A tensor argument in a form that binds quickly, with no copy, and its descriptor."""
    if isinstance(value, Memory):
        return value, value.desc
    try:
        if type(value) is not ndarray:
            value = np.asarray(as_ndarray(value, only_to_read=only_to_read))
        return value, MemoryDesc.from_array(value)
    except InvalidArgumentsError as error:
        wanted = "a tensor" if expected is None else expected
        raise InvalidArgumentsError(f"{name} must be {wanted}: {error}") from None


def _are_one_tensor(a: MemoryDesc, at_a: int, b: MemoryDesc, at_b: int, reshapes: bool) -> bool:
    if reshapes:
        return at_a - a.origin == at_b - b.origin
    return at_a == at_b and a == b


def _elements(value: Memory | Array) -> Array:
    if isinstance(value, Memory):
        return value.raw() if value.desc.strides is None else value.numpy()
    return value


def as_quantization(name: str, desc: MemoryDesc, value: Any, deferred: bool) -> Memory:
    """Scales or zero points: a number, or a tensor of any shape with the right count."""
    if isinstance(value, int | float | np.generic):
        with np.errstate(over="ignore"):
            if desc.dtype is F32:
                value = np.array([parse.number(name, value)], F32.numpy)
            else:
                value = np.array([int32(name, value)], S32.numpy)
    memory = as_memory(name, value, desc)
    given = memory.desc
    if given.dtype is not desc.dtype or given.size != desc.size or given.strides is None:
        raise InvalidArgumentsError(
            f"{name} must be {desc.size} {desc.dtype} values, but it is {given}"
        )
    if given == dense(given.dims, given.dtype):
        return memory
    if deferred:
        raise invalid(name, given, "a recorded or queued run needs its values row-major")
    return Memory.from_array(np.ascontiguousarray(memory.numpy()))


def _as_scratchpad(desc: MemoryDesc, value: Any) -> Memory:
    try:
        if value is None:
            raise invalid("buffer", value, "it must be a contiguous buffer")
        if isinstance(value, Memory) and value.desc.strides is not None:
            value = value.numpy()
        return Memory(desc, buffer=value)
    except InvalidArgumentsError as error:
        raise InvalidArgumentsError(f"scratchpad needs {desc.nbytes} bytes: {error}") from None
