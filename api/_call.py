"""The one path that every function of `primdnn.functional` takes from arrays to a result."""

from collections.abc import Callable
from typing import Any

import numpy as np

from primdnn._cache import CACHE, Entry
from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.errors import InvalidArgumentsError, invalid
from primdnn.engine.runtime.binding import as_memory
from primdnn.engine.runtime.primitive import Primitive
from primdnn.engine.tensor.memory import Array, Memory, allocate, with_whole_strides
from primdnn.engine.tensor.memory_desc import MemoryDesc

# Takes a `MemoryDesc` for each tensor and the options, all by name.
Describe = Callable[..., Descriptor]
_OPTIONAL = {"bias", "mask", "dst"}
_PLAIN_TYPES = {int, str, type(None)}
_SMALL_BYTES = 32 << 10


def call(describe: Describe, tensors: dict[str, Any], out: Any, **options: Any) -> Array:
    """Runs the problem on the tensors. An optional one that is None is left out."""
    tensors["dst"] = out
    key: list[object] = [describe]
    args = {}
    for name, tensor in tensors.items():
        if tensor is not None or name not in _OPTIONAL:
            if type(tensor) is not np.ndarray:
                tensor = as_array(name, tensor)
            args[name] = tensor
            key += (name, tensor.shape, tensor.strides, tensor.dtype)
    for value in options.values():
        key.append(value if type(value) in _PLAIN_TYPES else _frozen(value))

    entry = CACHE.get(tuple(key))
    if entry is None:
        inputs = {name: with_whole_strides(a) for name, a in args.items() if name != "dst"}
        if any(array is not args[name] for name, array in inputs.items()):
            return call(describe, inputs, out, **options)
        descs = {name: _describe(name, array) for name, array in args.items()}
        pd = PrimitiveDesc(CACHE.engine, describe(**descs, **options))
        primitive = Primitive(pd)
        outputs = [name for name in pd._choice().candidate.impl.problem.outputs if name not in args]
        entry = Entry(primitive, [(name, _allocator(pd.args[name])) for name in outputs])
        CACHE.put(tuple(key), entry)

    for name, allocator in entry.outputs:
        args[name] = allocator()
    CACHE.execute(entry.primitive, args)
    result: Array = args["dst"]
    return result


def as_array(name: str, tensor: Any) -> Array:
    """A view of a tensor. Python numbers, and lists of them, become f32."""
    if isinstance(tensor, np.ndarray):
        return np.asarray(tensor)
    if name == "dst" or not isinstance(tensor, int | float | list | tuple | np.generic):
        return as_memory("out" if name == "dst" else name, tensor).numpy()
    try:
        array = np.asarray(tensor)
        if array.dtype.kind in "iuf" and array.itemsize == 8:
            array = array.astype(np.float32)
    except ValueError:
        raise invalid(name, tensor, "it must be a tensor, or a regular list of numbers") from None
    return array


def _frozen(value: Any) -> object:
    """An option as part of a key. 1, 1.0 and True are equal, but not equally valid."""
    if type(value) in _PLAIN_TYPES:
        return value
    if isinstance(value, (bool, float, np.generic)):
        return type(value), repr(value)
    if isinstance(value, (list, tuple, range)):
        return tuple(map(_frozen, value))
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


def _allocator(desc: MemoryDesc) -> Callable[[], Array]:
    """Aligning a small output would cost more time than it saves."""
    if desc.nbytes > _SMALL_BYTES or desc.origin or not desc.nbytes or not desc.strides:
        return lambda: Memory(desc, buffer=allocate(desc.nbytes)).numpy()
    strides = tuple(stride * desc.dtype.size for stride in desc.strides)
    dims, dtype = desc.dims, desc.dtype.numpy
    return lambda: np.ndarray(dims, dtype, None, 0, strides)
