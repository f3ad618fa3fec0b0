"""The one path that every function of `primdnn.functional` takes from arrays to a result.

An array is described once, here. A later call with the same shapes, strides and types finds its
primitive in the cache, and describes nothing.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from primdnn._cache import CACHE
from primdnn.cdefs import ffi, lib
from primdnn.engine.describe.attr import NO_ATTR, Attr, PostOp
from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.dispatch.selection import checked_problem
from primdnn.engine.errors import InvalidArgumentsError, invalid
from primdnn.engine.runtime.binding import described
from primdnn.engine.tensor.array_list import read_arrays
from primdnn.engine.tensor.data_type import F32, FLOAT_TYPES
from primdnn.engine.tensor.memory import Array, Memory, address_of, with_whole_strides
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.engine.tensor.torch_view import view_of
from primdnn.graph.frontends.trace.markers import Traced, TracedNumber

# Takes a `MemoryDesc` or None for each tensor, and the options, all by name.
Describe = Callable[..., Descriptor]
_PLAIN_TYPES = {int, str, type(None)}
# From this length on, a list of arrays is read more quickly in C.
_MANY = 5
_NUMBER_TYPES = (int, float, list, tuple, np.generic, TracedNumber)


def call(
    describe: Describe,
    tensors: dict[str, Any],
    out: Any,
    post_ops: Sequence[PostOp] = (),
    operands: dict[str, Any] | None = None,
    attr: Attr = NO_ATTR,
    /,
    **options: Any,
) -> Array:
    """Runs the problem on the tensors, of which optional ones may be None, and returns `dst`.

    `operands` are the function's other keywords: the tensors of binary post-ops, as `post_op_0`.
    `attr` has the attributes other than the post-ops.
    """
    if operands or type(post_ops) is not tuple or post_ops:
        attr = replace(attr, post_ops=post_ops)
        tensors |= _checked_operands(attr, operands or {}, out)
    return call_for_all(describe, tensors, out, options, attr)["dst"]


def call_for_all(
    describe: Describe,
    tensors: dict[str, Any],
    out: Any,
    options: dict[str, Any],
    attr: Attr = NO_ATTR,
) -> dict[str, Array]:
    """`call`, for a problem with several results. Returns every argument by name."""
    tensors["dst"] = out
    key: list[object] = [describe, attr is NO_ATTR or attr]
    arrays = {}
    # The inputs in packed and blocked layouts, which no array can view.
    opaque = {}
    for name, tensor in tensors.items():
        if tensor is not None:
            array = tensor
            if type(tensor) is not np.ndarray:
                if isinstance(tensor, Traced):
                    return _record(describe, tensors, options, attr)
                if type(tensor) is Memory and tensor.desc.strides is None and name != "dst":
                    arrays[name], opaque[name] = tensor.raw(), tensor.desc
                    key += (name, tensor.desc)
                    continue
                array = as_array(name, tensor)
            arrays[name] = array
            key += (name, array.shape, array.strides, array.dtype)
    for value in options.values():
        kind = type(value)
        if kind in _PLAIN_TYPES:
            key.append(value)
        elif kind is bool or kind is float:
            key.append((kind, value.hex() if kind is float else value))
        else:
            key.append(_frozen(value))
    if out is not None and not arrays["dst"].flags.writeable:
        raise InvalidArgumentsError("out is read-only, but an output must be writable")

    executable = CACHE.get(tuple(key))
    if executable is None:
        inputs = {name: with_whole_strides(a) for name, a in arrays.items() if name != "dst"}
        if copies := {name: a for name, a in inputs.items() if a is not arrays[name]}:
            return call_for_all(describe, tensors | copies, out, options, attr)
        descs = {name: _describe(name, array) for name, array in arrays.items()} | opaque
        pd = PrimitiveDesc(CACHE.engine, describe(**_fields(tensors, descs), **options), attr)
        executable = CACHE.put(tuple(key), _reading(pd, descs))
    CACHE.execute(executable.execute_described, arrays)
    return arrays


def call_on_list(describe: Describe, arrays: tuple[Any, ...], **options: Any) -> Array | None:
    """A quicker `call` for many NumPy arrays, named by `numbered`. None if it cannot serve."""
    if len(arrays) < _MANY:
        return None
    last = lib.SLOT_FIRST_ARGUMENT + len(arrays)
    slots = ffi.new("uintptr_t[]", last + 1)
    if (layouts := read_arrays(arrays, slots + lib.SLOT_FIRST_ARGUMENT)) is None:
        return None
    key = (describe, layouts, *map(_frozen, options.values()))
    executable = CACHE.get(key)
    if executable is None:
        if any(with_whole_strides(array) is not array for array in arrays):
            return None
        descs = {name: _describe(name, array) for name, array in numbered(arrays).items()}
        pd = PrimitiveDesc(CACHE.engine, describe(**descs, dst=None, **options))
        executable = CACHE.put(key, _reading(pd, descs))
    ((_, make),) = executable.output_makers
    dst = make()
    slots[last] = address_of(dst)
    CACHE.execute(executable.execute_slots, slots)
    return dst


def numbered(srcs: Sequence[Any]) -> dict[str, Any]:
    """The tensors of a list, by their names as arguments."""
    return {f"src{index}": src for index, src in enumerate(srcs)}


def _record(
    describe: Describe, tensors: dict[str, Any], options: dict[str, Any], attr: Attr
) -> dict[str, Any]:
    """Inside `compile`: checks the call as an eager one would be, and adds it to the trace."""
    from primdnn.graph.frontends.trace.calls import TracedCall

    given = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    descs = {}
    for name, tensor in given.items():
        if type(tensor) is Memory and tensor.desc.strides is None:
            descs[name] = tensor.desc
        elif not isinstance(tensor, Traced):
            given[name] = with_whole_strides(as_array(name, tensor))
            descs[name] = _describe(name, given[name])
    traced = TracedCall(given, options)
    descs |= traced.examples
    desc = describe(**_fields(tensors, descs), **traced.example_options)
    problem = checked_problem(desc, attr)
    _check_readable(problem.args, descs)
    return traced.record(desc, attr, problem)


def _fields(tensors: dict[str, Any], descs: dict[str, MemoryDesc]) -> dict[str, MemoryDesc | None]:
    return {name: descs.get(name) for name in tensors if not name.startswith("post_op_")}


def as_array(name: str, tensor: Any) -> Array:
    """A view of a tensor. Python numbers, and lists of them, become f32."""
    if isinstance(tensor, np.ndarray):
        return np.asarray(tensor)
    if type(tensor) is float and name != "dst":
        return np.array(tensor, F32.numpy)
    if (view := view_of(tensor)) is not None:
        return view
    if name == "dst" or not isinstance(tensor, _NUMBER_TYPES):
        viewed, _ = described(
            "out" if name == "dst" else name, tensor, only_to_read=name not in ("dst", "out")
        )
        return viewed.numpy() if isinstance(viewed, Memory) else viewed
    try:
        array = np.asarray(tensor)
        if array.dtype.kind in "iuf" and array.itemsize == 8:
            array = array.astype(np.float32)
    except ValueError:
        raise invalid(name, tensor, "it must be a tensor, or a regular list of numbers") from None
    return array


def _checked_operands(attr: Attr, operands: dict[str, Any], out: Any) -> dict[str, Any]:
    names = [f"post_op_{index}" for index, op in enumerate(attr.post_ops) if op.desc is not None]
    for name in operands:
        if not name.startswith("post_op_"):
            raise TypeError(f"the function got an unexpected keyword argument {name!r}")
        if name not in names:
            raise InvalidArgumentsError(f"{name} is unexpected: no such post-op takes a tensor")
    for name in names:
        if operands.get(name) is None:
            raise InvalidArgumentsError(f"{name} is missing: it is the tensor of that post-op")
    if out is None and any(op.kind == "sum" for op in attr.post_ops):
        raise InvalidArgumentsError("out is missing, but a sum post-op reads it")
    return operands


def _frozen(value: Any) -> object:
    """An option as part of a key. 1, 1.0 and True are equal, but not equally valid."""
    if type(value) in _PLAIN_TYPES:
        return value
    if isinstance(value, (list, tuple, range)):
        return tuple(map(_frozen, value))
    if isinstance(value, (bool, float, np.generic)):
        return type(value), repr(value)
    if isinstance(value, np.ndarray):
        return _frozen(value.tolist())
    if isinstance(value, (str, np.dtype, type)):
        return type(value), value
    return object()  # such as an iterator: it matches no entry, and the descriptor judges it


def _describe(name: str, array: Array) -> MemoryDesc:
    try:
        return MemoryDesc.from_array(array)
    except InvalidArgumentsError as error:
        hint = "; convert it with .astype(np.float32)" if array.itemsize == 8 else ""
        raise InvalidArgumentsError(f"{'out' if name == 'dst' else name}: {error}{hint}") from None


def _reading(pd: PrimitiveDesc, given: dict[str, MemoryDesc]) -> PrimitiveDesc:
    """A problem that takes these tensors as they lie, such as a norm's scale in bf16."""
    expected = pd.selection.args
    differing = {name: desc for name, desc in given.items() if desc != expected[name]}
    _check_readable(expected, differing)
    return pd.with_selection(pd.selection.with_layouts(differing)) if differing else pd


def _check_readable(expected: Mapping[str, MemoryDesc], given: dict[str, MemoryDesc]) -> None:
    for name, desc in given.items():
        wanted = expected[name]
        converts = desc.dtype is wanted.dtype or {desc.dtype, wanted.dtype} <= {*FLOAT_TYPES}
        if desc.dims != wanted.dims or not converts:
            raise InvalidArgumentsError(f"{name} must be {wanted}, but it is {desc}")
