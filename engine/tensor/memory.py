"""`Memory`: a buffer with a descriptor."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from primdnn.cdefs import ffi
from primdnn.engine import parse, pickles
from primdnn.engine.errors import InvalidArgumentsError, invalid
from primdnn.engine.tensor import dlpack
from primdnn.engine.tensor.layout import splits_elements
from primdnn.engine.tensor.memory_desc import MemoryDesc

Array = NDArray[Any]
ALIGNMENT = 64
# The most bytes that one tensor or one scratchpad may span: what a process can address.
MAX_BYTES = 1 << 47
# Aligning a smaller array would cost more time than it saves.
_SMALL_BYTES = 32 << 10
_BYTE = np.dtype(np.uint8)


class TensorLike(Protocol):
    """A `Memory`, a NumPy array, or any other DLPack tensor."""

    def __dlpack_device__(self) -> tuple[Any, int]: ...


# NumPy's C ABI puts the data pointer first in an array object. `.ctypes.data` takes a microsecond.
_FIRST_FIELDS = ffi.cast("uintptr_t *", object.__basicsize__)
_WORD_SHIFT = ffi.sizeof("uintptr_t").bit_length() - 1


def address_of(array: Array) -> int:
    """The address of element zero. `array` must be a NumPy array."""
    address: int = _FIRST_FIELDS[id(array) >> _WORD_SHIFT]
    return address


if address_of(_probe := np.empty(1)) != _probe.ctypes.data:
    raise ImportError("primdnn needs CPython, and NumPy arrays laid out as in NumPy 1 and 2")


def allocate(nbytes: int, *, zeroed: bool = False) -> Array:
    """Aligned bytes. Raises `MemoryError` if there is no room."""
    if nbytes > MAX_BYTES:
        raise MemoryError(f"cannot allocate more than {MAX_BYTES} bytes")
    block = (np.zeros if zeroed else np.empty)(nbytes + ALIGNMENT - 1, np.uint8)
    start = -address_of(block) % ALIGNMENT
    return block[start : start + nbytes]


def new_array(desc: MemoryDesc) -> Array:
    """An array in a plain layout, whose elements hold anything."""
    return array_maker(desc)()


def array_maker(desc: MemoryDesc) -> Callable[[], Array]:
    """`new_array`, for a layout that is wanted many times."""
    if desc.origin or not 0 < desc.nbytes <= MAX_BYTES or not desc.strides:
        return lambda: Memory(desc, buffer=allocate(desc.nbytes)).numpy()
    dims, dtype, padded = desc.dims, desc.dtype.numpy, desc.nbytes + ALIGNMENT - 1
    strides = tuple([stride * desc.dtype.size for stride in desc.strides])
    if desc.nbytes <= _SMALL_BYTES:
        return lambda: np.ndarray(dims, dtype, None, 0, strides)

    def aligned() -> Array:
        block = np.empty(padded, _BYTE)
        return np.ndarray(dims, dtype, block, -address_of(block) % ALIGNMENT, strides)

    return aligned


def with_whole_strides(array: Array) -> Array:
    """The array, or a copy of it if no `MemoryDesc` can describe its strides."""
    return array.copy() if splits_elements(array.shape, array.strides, array.itemsize) else array


class Memory:
    """A tensor: zero-filled and 64-byte aligned, or laid over `buffer` with no copy.

    `buffer` is any contiguous buffer of at least `desc.nbytes`, such as an arena or a mapped file.
    """

    __slots__ = ("__weakref__", "_address", "_bytes", "_desc", "_writable")

    def __init__(self, desc: MemoryDesc, *, buffer: Any = None) -> None:
        if parse.instance_of(MemoryDesc)("desc", desc).is_any:
            raise invalid("desc", desc, "memory needs a definite layout; take it from pd.args")
        data = allocate(desc.nbytes, zeroed=True) if buffer is None else _as_bytes(buffer)
        if data.size < desc.nbytes:
            raise InvalidArgumentsError(
                f"buffer has {data.size} bytes, but {desc} needs {desc.nbytes}"
            )
        self._desc = desc
        self._bytes = data[: desc.nbytes]
        self._address = address_of(data) + desc.origin
        self._writable = data.flags.writeable

    @classmethod
    def from_array(cls, a: TensorLike) -> "Memory":
        """Wraps a NumPy array, or any DLPack tensor on the CPU, with no copy."""
        if isinstance(a, Memory):
            return a
        a = dlpack.as_ndarray(a)
        desc = MemoryDesc.from_array(a)
        span = {
            "version": 3,
            "shape": (desc.nbytes,),
            "typestr": "|u1",
            "data": (address_of(a) - desc.origin, not a.flags.writeable),
        }
        return cls(desc, buffer=np.asarray(SimpleNamespace(__array_interface__=span, owner=a)))

    @property
    def desc(self) -> MemoryDesc:
        """The dims, type and layout."""
        return self._desc

    @property
    def address(self) -> int:
        """The address of element zero."""
        return self._address

    @property
    def writable(self) -> bool:
        """Whether it may be an output."""
        return self._writable

    def raw(self) -> NDArray[np.uint8]:
        """A view of the bytes, from the lowest address to the highest."""
        return self._bytes.view()

    def numpy(self) -> Array:
        """A view with the logical dims. A blocked or packed layout has none."""
        desc = self._desc
        if desc.strides is None:
            raise InvalidArgumentsError(
                f"NumPy cannot view the blocked or packed layout of {desc}; use a plain one"
            )
        strides = [
            stride * desc.dtype.size if abs(stride) <= MAX_BYTES else 0 for stride in desc.strides
        ]
        try:
            return np.ndarray(desc.dims, desc.dtype.numpy, self._bytes, desc.origin, strides)
        except ValueError as error:
            raise InvalidArgumentsError(f"NumPy cannot view {desc}: {error}") from None

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        view = self.numpy()
        if dtype is None or view.dtype == dtype:
            return view.copy() if copy else view
        if copy is False:
            raise invalid("dtype", dtype, f"a view of {self._desc} cannot convert")
        return view.astype(dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return dlpack.export_array(self.numpy(), **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CPU_DEVICE

    def __reduce__(self) -> pickles.Reduced:
        # A copy must get an address of its own.
        return pickles.reduced("Memory", desc=self._desc, data=self._bytes.tobytes())

    def __repr__(self) -> str:
        return f"Memory({self._desc})"


@pickles.restores("Memory")
def _restore(desc: MemoryDesc, data: bytes) -> Memory:
    memory = Memory(desc)
    memory.raw()[:] = np.frombuffer(data, np.uint8)
    return memory


def _as_bytes(buffer: Any) -> Array:
    if isinstance(buffer, Memory):
        return buffer.raw()
    if isinstance(buffer, np.ndarray):
        array = np.asarray(buffer)
        array = array.transpose(sorted(range(array.ndim), key=lambda axis: -array.strides[axis]))
        if array.flags.c_contiguous and not array.dtype.hasobject:
            return array.reshape(-1).view(np.uint8)
    else:
        try:
            if "O" not in memoryview(buffer).format:
                return np.frombuffer(buffer, np.uint8)
        except (TypeError, ValueError, BufferError):
            pass
    raise invalid("buffer", buffer, "it must be a contiguous buffer of plain data")
