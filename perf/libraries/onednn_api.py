"""The part of oneDNN's C API that the comparison needs. Import this before NumPy.

NumPy would otherwise bring in a libstdc++ that is too old for conda-forge's build.
"""

import ctypes
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from . import UnsupportedError

Handle = ctypes.c_void_p
DATA_TYPES = {"f16": 1, "bf16": 2, "f32": 3, "s32": 4, "s8": 5, "u8": 6}
PROP_KINDS = {"forward_training": 64, "forward_inference": 96, "backward": 128}
ARGUMENTS = {
    "src": 1,
    "src0": 1,
    "src1": 2,
    "dst": 17,
    "weights": 33,
    "bias": 41,
    "scale": 51,
    "shift": 52,
    "workspace": 64,
    "diff_src": 129,
    "diff_dst": 145,
    "diff_weights": 161,
    "diff_bias": 169,
}
SCALES, ZERO_POINTS, POST_OP = 4096, 8192, 32768
QUERY_IMPL_INFO, QUERY_ARGUMENT = 8, 255
TAG_ANY = 1
_UNIMPLEMENTED = 3


class Argument(ctypes.Structure):
    """`dnnl_exec_arg_t`."""

    _fields_ = (("index", ctypes.c_int), ("memory", Handle))


def _load() -> ctypes.CDLL:
    prefix = Path(os.environ.get("PRIMDNN_ONEDNN") or Path(__file__).parents[2] / ".peers/onednn")
    for name in ("libdnnl.so.3", "libdnnl.3.dylib"):
        if (prefix / "lib" / name).exists():
            return ctypes.CDLL(str(prefix / "lib" / name))
    raise UnsupportedError(f"no oneDNN in {prefix}: run `make compare`, or set PRIMDNN_ONEDNN")


lib = _load()
lib.dnnl_primitive_desc_query_md.restype = Handle
lib.dnnl_version.restype = ctypes.POINTER(ctypes.c_int)
lib.dnnl_alg_kind2str.restype = lib.dnnl_fmt_tag2str.restype = ctypes.c_char_p
lib.dnnl_status2str.restype = ctypes.c_char_p


def call(function: str, *args: Any) -> None:
    """Call `dnnl_<function>` and check its status."""
    status = getattr(lib, f"dnnl_{function}")(*args)
    if status == _UNIMPLEMENTED:
        raise UnsupportedError("not implemented for this CPU")
    if status:
        raise RuntimeError(f"dnnl_{function}: {lib.dnnl_status2str(status).decode()}")


def create(function: str, *args: Any) -> Handle:
    """Call a function that returns a handle through its first argument."""
    handle = Handle()
    call(function, ctypes.byref(handle), *args)
    return handle


def dims(values: Sequence[int]) -> Any:
    """A `dnnl_dims_t`."""
    return (ctypes.c_int64 * 12)(*values)


def _values_by_name(to_text: Callable[[int], bytes], *starts: int, count: int) -> dict[str, int]:
    values = (start + offset for start in starts for offset in range(count))
    return {to_text(value).decode(): value for value in values}


# Asking the library for its enums' names keeps this right for any release.
TAGS = _values_by_name(lib.dnnl_fmt_tag2str, 0, count=1500)
ALGORITHMS = _values_by_name(
    lib.dnnl_alg_kind2str, 0, 0x1FF, 0x2FF, 0x3FF, 0xAFF, 0x1FFF0, 0x30000, count=64
)
