"""Tells whether memory has changed, at the speed at which it can be read."""

import os
from collections.abc import Sequence

import numpy as np

from primdnn.cdefs import ffi, lib

# Chosen by each process, so that no change is missed every time. The chance is 2^-63.
_KEY = ffi.from_buffer("uint64_t[]", np.frombuffer(os.urandom(2 * lib.FINGERPRINT_BLOCK)).copy())


class Fingerprinter:
    """For buffers of these numbers of bytes, wherever they lie."""

    def __init__(self, sizes: Sequence[int]) -> None:
        most = lib.FINGERPRINT_PIECE
        pieces = [
            (buffer, start, min(most, size - start))
            for buffer, size in enumerate(sizes)
            for start in range(0, size, most)
        ]
        columns = np.array(pieces, np.int64).reshape(-1, 3).T.copy()
        self._buffers, self._offsets, self._sizes = columns
        self._most_threads = min(max(1, sum(sizes) // most), lib.MAX_THREADS)

    def fingerprint(self, addresses: Sequence[int], threads: int) -> bytes:
        """A hash of every byte. The caller keeps the buffers alive."""
        starts = np.array(addresses, np.int64)[self._buffers] + self._offsets
        hashes = ffi.new("uint64_t[]", 2 * len(starts))
        pieces = (ffi.from_buffer("int64_t[]", each) for each in (starts, self._sizes))
        threads = min(threads, self._most_threads)
        lib.primdnn_fingerprint(*pieces, len(starts), _KEY, hashes, threads)
        return bytes(ffi.buffer(hashes))
