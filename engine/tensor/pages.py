"""Moves memory into huge pages, from which weights stream with far fewer misses in the TLB."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from primdnn.cdefs import lib
from primdnn.engine.tensor.memory import Array, address_of

_SETTING = Path("/sys/kernel/mm/transparent_hugepage/enabled")


def _is_allowed() -> bool:
    """Both the system and NumPy have a switch that turns huge pages off."""
    try:
        is_off = "[never]" in _SETTING.read_text()
    except OSError:
        return False
    return not is_off and os.environ.get("NUMPY_MADVISE_HUGEPAGE") != "0"


def use_huge_pages(buffers: Iterable[Array]) -> None:
    """For each huge page that these contiguous buffers mostly fill. No address changes."""
    size, filled = lib.HUGE_PAGE_BYTES, Counter[int]()
    for buffer in buffers:
        start = address_of(buffer)
        end = start + buffer.nbytes
        for page in range(start - start % size, end, size):
            filled[page] += min(end, page + size) - max(start, page)
    pages = [page for page, nbytes in filled.items() if 2 * nbytes >= size]
    for page in pages if pages and _is_allowed() else ():
        lib.primdnn_use_huge_page(page)
