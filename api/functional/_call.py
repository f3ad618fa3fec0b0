"""The one path that every function of `primdnn.functional` takes from arrays to a result.

An array is described once, here. A later call with the same shapes, strides and types finds its
primitive in the cache, and describes nothing.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from primdnn._cache import CACHE
from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.errors import InvalidArgumentsError, invalid
from primdnn.engine.runtime.binding import as_memory
from primdnn.engine.tensor.data_type import FLOAT_TYPES
from primdnn.engine.tensor.memory import Array, new_array, with_whole_strides
from primdnn.engine.tensor.memory_desc import MemoryDesc

# Takes a `MemoryDesc` or None for each tensor, and the options, all by name.
Describe = Callable[..., Descriptor]
_PLAIN_TYPES = {int, str, type(None)}


def call(describe: Describe, tensors: dict[str, Any], out: Any, **options: Any) -> Array:
    """Runs the problem on the tensors, of which optional ones may be None, and returns `dst`."""
    return call_for_all(describe, tensors, out, options)["dst"]


def call_for_all(
    describe: Describe, tensors: dict[str, Any], out: Any, options: dict[str, Any]
) -> dict[str, Array]:
    """`call`, for a problem with several results. Returns every argument by name."""
    tensors["dst"] = out
    key: list[object] = [describe]
    arrays = {}
    for name, tensor in tensors.items():
        if tensor is not None:
            array = arrays[name] = tensor if type(tensor) is np.ndarray else as_array(name, tensor)
            key += (name, array.shape, array.strides, array.dtype)
    for value in options.values():
        key.append(value if type(value) in _PLAIN_TYPES else _frozen(value))
    if out is not None and not arrays["dst"].flags.writeable:
        raise InvalidArgumentsError("out is read-only, but an output must be writable")

    executable = CACHE.get(tuple(key))
    if executable is None:
        inputs = {name: with_whole_strides(a) for name, a in arrays.items() if name != "dst"}
        if any(array is not arrays[name] for name, array in inputs.items()):
            return call_for_all(describe, tensors | inputs, out, options)
        descs = {name: _describe(name, array) for name, array in arrays.items()}
        desc = describe(**dict.fromkeys(tensors) | descs, **options)
        executable = CACHE.put(tuple(key), _reading(PrimitiveDesc(CACHE.engine, desc), descs))

    selection = executable.selection
    for name in selection.problem.outputs:
        if name not in arrays:
            arrays[name] = new_array(selection.args[name])
    CACHE.execute(executable.execute_described, arrays)
    return arrays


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


def _reading(pd: PrimitiveDesc, given: dict[str, MemoryDesc]) -> PrimitiveDesc:
    """A problem that takes these tensors as they lie, such as a norm's scale in bf16."""
    expected = pd.selection.args
    differing = {name: desc for name, desc in given.items() if desc != expected[name]}
    for name, desc in differing.items():
        wanted = expected[name]
        converts = desc.dtype is wanted.dtype or {desc.dtype, wanted.dtype} <= {*FLOAT_TYPES}
        if desc.dims != wanted.dims or not converts:
            raise InvalidArgumentsError(f"{name} must be {wanted}, but it is {desc}")
    return pd.with_selection(pd.selection.with_layouts(differing)) if differing else pd
