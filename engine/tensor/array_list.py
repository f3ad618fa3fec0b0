"""The layouts and addresses of many NumPy arrays, from one call into C."""

from functools import cache
from typing import Any

import numpy as np

from primdnn.cdefs import ffi, lib
from primdnn.engine.tensor.data_type import ELEMENT_TYPES


@cache
def _known() -> Any:
    """Each `DataType` keeps its dtype alive, so no other object can take that address."""
    dtypes = [id(dtype.numpy) for dtype in ELEMENT_TYPES]
    return ffi.new("struct numpy_objects *", (object.__basicsize__, id(np.ndarray), dtypes))


def read_arrays(arrays: tuple[Any, ...], addresses: Any) -> bytes | None:
    """A key for their dtypes, shapes and strides. `addresses` gets each one's element zero.

    None unless each is a plain `ndarray` with one of the usual dtypes.
    """
    items, count = id(arrays) + tuple.__basicsize__, len(arrays)
    layouts = np.empty(count * (1 + 2 * lib.MAX_DIMS), np.int64)
    room = ffi.from_buffer("int64_t[]", layouts)
    words = lib.primdnn_read_arrays(_known(), items, count, addresses, room)
    return layouts[:words].tobytes() if words else None
