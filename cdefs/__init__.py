"""The compiled C library. This binding holds no policy."""

from primdnn.cdefs._native import ffi, lib

__all__ = ["ffi", "lib"]
