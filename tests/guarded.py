"""Buffers between two pages that cannot be touched, so that any stray access is a crash."""

import ctypes
import mmap

import numpy as np

import primdnn as dnn

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def forbid(pages):
    """Makes an array of whole pages crash whatever touches it."""
    assert _mprotect(pages.ctypes.data, pages.nbytes, 0) == 0


def guarded_memory(desc, at_end, skew=0):
    """Memory that touches the guard after it, or the one before. Every float in it is NaN.

    `skew` moves it that many bytes off the guard, to misalign it.
    """
    page = mmap.PAGESIZE
    inside = -(-(desc.nbytes + skew) // page) * page
    data = np.frombuffer(mmap.mmap(-1, inside + 2 * page, mmap.MAP_PRIVATE), np.uint8)
    for guard in (0, page + inside):
        forbid(data[guard : guard + page])
    start = page + (inside - desc.nbytes - skew if at_end else skew)
    memory = dnn.Memory(desc, buffer=data[start : start + desc.nbytes])
    memory.raw().fill(0xFF)
    return memory
