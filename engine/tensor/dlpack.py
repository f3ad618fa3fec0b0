"""DLPack in both directions, with no copy.

NumPy does the exchange and keeps the owner alive. It knows no bf16, so a bf16 tensor passes
through it as uint16: only the type code in the capsule is changed.
"""

import contextlib
import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from primdnn.engine.errors import InvalidArgumentsError, invalid
from primdnn.engine.tensor.torch_view import is_parameter, view_of

CPU_DEVICE = (1, 0)
_HOST_DEVICE_TYPES = (1, 3, 11)  # the CPU, and memory that CUDA or ROCm has pinned on it
_UINT, _BFLOAT = 1, 4
_READ_ONLY, _IS_COPIED = 1, 2
_LEGACY, _VERSIONED = b"dltensor", b"dltensor_versioned"

# Prototypes of our own, since other libraries set the types of `ctypes.pythonapi`'s.
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """The start of `DLTensor`."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _VersionedTensor(ctypes.Structure):
    """The start of `DLManagedTensorVersioned`."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _contents(capsule: object) -> tuple[_Tensor, int | None]:
    """A capsule's tensor, and its flags. One from before DLPack 1.0 has none."""
    name = _capsule_name(capsule)
    if name == _LEGACY:
        return _Tensor.from_address(_capsule_pointer(capsule, name)), None
    if name == _VERSIONED:
        managed = _VersionedTensor.from_address(_capsule_pointer(capsule, name))
        if managed.version[0] == 1:
            return managed.tensor, managed.flags
    raise BufferError("its capsule is not an unused one of DLPack 0.x or 1.x")


class _Producer:
    """Stands between a tensor and NumPy, and notes what the capsule held."""

    is_bf16 = False
    flags: int | None = None

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.tensor.__dlpack__(**options)
        tensor, self.flags = _contents(capsule)
        if (tensor.code, tensor.bits) == (_BFLOAT, 16):
            self.is_bf16, tensor.code = True, _UINT
        return capsule


def _lies_in_writable_pages(array: NDArray[Any]) -> bool:
    """Asks the kernel, for a capsule that does not say. Only Linux tells, so others are trusted."""
    if not array.size:
        return True
    reaches = [stride * (size - 1) for size, stride in zip(array.shape, array.strides, strict=True)]
    low = array.ctypes.data + sum(min(reach, 0) for reach in reaches)
    high = low + sum(map(abs, reaches)) + array.itemsize
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as mappings:
        for line in mappings:
            addresses, permissions, _ = line.split(maxsplit=2)
            start, end = (int(address, 16) for address in addresses.split(b"-"))
            if start >= high:
                break
            if end > low and b"w" not in permissions:
                return False
    return True


def as_ndarray(tensor: Any, *, only_to_read: bool = False) -> NDArray[Any]:
    """A NumPy array itself, or a NumPy view of any other DLPack tensor.

    `only_to_read` saves finding out whether the view may be writable.
    """
    if isinstance(tensor, np.ndarray):
        return tensor
    if (view := view_of(tensor)) is not None:
        return view
    if isinstance(tensor, type) or not hasattr(tensor, "__dlpack_device__"):
        raise invalid("the array", tensor, "it must be a NumPy array or a DLPack tensor")
    if getattr(tensor, "requires_grad", False):
        kind: Any = type(tensor)
        if is_parameter(kind):
            return _with_access(as_ndarray(tensor.detach()), is_writable=False)
        raise InvalidArgumentsError(
            "the tensor requires a gradient, which would not be tracked: pass tensor.detach()"
        )
    device = getattr(tensor, "device", "another device")
    try:
        is_on_host = tensor.__dlpack_device__()[0] in _HOST_DEVICE_TYPES
    except ValueError:  # PyTorch's answer for a device that DLPack has no code for
        is_on_host = False
    if not is_on_host:
        raise InvalidArgumentsError(
            f"the tensor is on {device}, and must be on the CPU: pass tensor.cpu()"
        )
    if getattr(tensor, "is_neg", bool)():
        raise InvalidArgumentsError("the tensor is negated lazily: pass tensor.resolve_neg()")
    producer = _Producer(tensor)
    try:
        array = np.from_dlpack(producer)
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidArgumentsError(f"DLPack cannot share the tensor: {error}") from None
    if producer.is_bf16:
        import ml_dtypes

        array = array.view(ml_dtypes.bfloat16)
    if only_to_read:
        return array
    # NumPy's own flag will not do: before 2.2.5, it made every DLPack tensor read-only.
    if producer.flags is None:
        return _with_access(array, _lies_in_writable_pages(array))
    return _with_access(array, not producer.flags & (_READ_ONLY | _IS_COPIED))


def _with_access(array: NDArray[Any], is_writable: bool) -> NDArray[Any]:
    if array.flags.writeable == is_writable:
        return array
    interface = {**array.__array_interface__, "data": (array.ctypes.data, not is_writable)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array)).view(array.dtype)


def export_array(array: NDArray[Any], **options: Any) -> Any:
    """The capsule for `__dlpack__`, which takes the same options."""
    if array.dtype.name != "bfloat16":
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)
    _contents(capsule)[0].code = _BFLOAT
    return capsule
