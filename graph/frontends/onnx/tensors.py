"""Reads the tensors of a model file, which is not trusted."""

from math import prod
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np

from primdnn.engine.errors import InvalidArgumentsError, UnimplementedError, shown
from primdnn.engine.tensor.data_type import DataType
from primdnn.engine.tensor.memory import Array
from primdnn.graph.frontends.onnx.messages import messages

# A sparse tensor is stored in full, so it may have at most this many elements.
MAX_SPARSE_ELEMENTS = 1 << 28
# The types that are read without importing `onnx`, each with the field that may list its elements.
_COMMON_TYPES = {
    messages.TensorProto.FLOAT: ("float32", "float_data"),
    messages.TensorProto.FLOAT16: ("float16", None),
    messages.TensorProto.DOUBLE: ("float64", "double_data"),
    messages.TensorProto.INT64: ("int64", "int64_data"),
    messages.TensorProto.INT32: ("int32", "int32_data"),
    messages.TensorProto.INT8: ("int8", "int32_data"),
    messages.TensorProto.UINT8: ("uint8", "int32_data"),
    messages.TensorProto.BOOL: ("bool", "int32_data"),
}


def numpy_type(code: int) -> np.dtype[Any]:
    """The dtype of one of ONNX's element types."""
    if code in _COMMON_TYPES:
        return np.dtype(_COMMON_TYPES[code][0])
    from onnx import helper

    try:
        dtype: np.dtype[Any] = helper.tensor_dtype_to_np_dtype(code)
    except KeyError:
        raise InvalidArgumentsError(f"{code} is not an element type of ONNX") from None
    return dtype


def native_type(code: int) -> DataType:
    """Our type for one of ONNX's. Raises `UnimplementedError` if there is none."""
    found = DataType.of_numpy(numpy_type(code))
    if found is None or found.bits < 8:
        raise UnimplementedError(f"the primitives have no {numpy_type(code)}")
    return found


def _inline(tensor: Any) -> Array:
    dtype, field = _COMMON_TYPES.get(tensor.data_type, (None, None))
    if dtype and tensor.HasField("raw_data"):
        return np.frombuffer(tensor.raw_data, dtype).reshape(tensor.dims)
    if field:
        return np.array(getattr(tensor, field)).astype(dtype).reshape(tensor.dims)
    from onnx import numpy_helper

    array: Array = numpy_helper.to_array(tensor)
    return array


class TensorReader:
    """`path` is the model's file, beside which any external data must lie."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._mapped: dict[Path, Array] = {}

    def read(self, tensor: Any) -> Array:
        """The elements. External ones are mapped, and not copied."""
        try:
            if min(tensor.dims, default=0) < 0:
                raise ValueError("a size is negative")
            if tensor.data_location != messages.TensorProto.EXTERNAL:
                return _inline(tensor)
            return self._external(tensor)
        except (ValueError, TypeError, KeyError, IndexError, OverflowError) as error:
            start = f"tensor {shown(tensor.name)} with dims {shown(tuple(tensor.dims))}"
            if isinstance(error, InvalidArgumentsError):
                raise InvalidArgumentsError(f"{start}: {error}") from None
            raise InvalidArgumentsError(f"{start} disagrees with its data: {error}") from None

    def read_sparse(self, tensor: Any) -> Array:
        """A sparse tensor in full."""
        values, indices, dims = self.read(tensor.values), self.read(tensor.indices), [*tensor.dims]
        start = f"sparse tensor {shown(tensor.values.name)} with dims {shown(dims)}"
        if prod(dims) > MAX_SPARSE_ELEMENTS:
            raise UnimplementedError(f"{start} has more than {MAX_SPARSE_ELEMENTS} elements")
        try:
            full = np.zeros(dims, values.dtype)
            flat = indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dims)
            full.reshape(-1)[flat] = values
        except (ValueError, TypeError, IndexError) as error:
            raise InvalidArgumentsError(f"{start} disagrees with its data: {error}") from None
        return full

    def _external(self, tensor: Any) -> Array:
        fields = {entry.key: entry.value for entry in tensor.external_data}
        location = fields.get("location", "")
        try:
            data, offset = self._map(location), int(fields.get("offset") or 0)
        except (OSError, RuntimeError) as error:  # pathlib raises the second for a loop of links
            cause = getattr(error, "strerror", "its links form a loop")
            start = f"its external data at {shown(location)}"
            raise InvalidArgumentsError(f"{start} cannot be read: {cause}") from None
        dtype = numpy_type(tensor.data_type)
        # NumPy keeps a type of fewer than 8 bits in a whole byte, but the file does not.
        is_packed = dtype.itemsize == 1 and dtype.kind == "V" and "8" not in dtype.name
        usual = data.size - offset if is_packed else prod(tensor.dims) * dtype.itemsize
        length = int(fields.get("length") or usual)
        if offset < 0 or length < 0 or offset + length > data.size:
            raise InvalidArgumentsError(
                f"its external data is bytes {offset} to {offset + length} of {shown(location)}, "
                f"but that file is too short: it has {data.size}"
            )
        stored = data[offset : offset + length]
        if not is_packed:
            return stored.view(dtype).reshape(tensor.dims)
        inline = messages.TensorProto(dims=tensor.dims, data_type=tensor.data_type)
        inline.raw_data = stored.tobytes()
        return _inline(inline)

    def _map(self, location: str) -> Array:
        start = f"its external data is at {shown(location)}"
        if self._path is None:
            raise InvalidArgumentsError(f"{start}, so the model must be loaded from its path")
        if PureWindowsPath(location).anchor or PurePosixPath(location).anchor:
            raise InvalidArgumentsError(f"{start}, but an absolute path is not allowed")
        file = (self._path.parent / location.replace("\\", "/")).resolve()
        # A hub's cache links the model and its data into one other folder.
        folders = (self._path.parent.resolve(), self._path.resolve().parent)
        if ".." in PureWindowsPath(location).parts or not any(map(file.is_relative_to, folders)):
            raise InvalidArgumentsError(f"{start}, which is outside the model's folder")
        if not file.is_file():
            raise InvalidArgumentsError(f"{start}, but there is no such file beside the model")
        if file not in self._mapped:
            has_bytes = file.stat().st_size > 0
            mapped = np.memmap(file, np.uint8, "r") if has_bytes else np.empty(0, np.uint8)
            self._mapped[file] = np.asarray(mapped)
        return self._mapped[file]
