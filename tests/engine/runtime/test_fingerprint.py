import numpy as np
import pytest

import primdnn as dnn
from primdnn.engine.runtime.fingerprint import Fingerprinter
from tests.guarded import guarded_memory

PIECE = 1 << 18


@pytest.mark.parametrize("size", [1, 15, 16, 65, 4096, 4111, PIECE, 3 * PIECE + 7])
def test_every_change_is_seen(size, rng):
    memories = [guarded_memory(dnn.MemoryDesc((size,), "u8"), at_end) for at_end in (True, False)]
    data, twin = (memory.numpy() for memory in memories)
    data[:] = twin[:] = rng.integers(0, 256, size)
    fingerprinter = Fingerprinter([size])

    def fingerprint(array, threads=3):
        return fingerprinter.fingerprint([array.ctypes.data], threads)

    seen = {fingerprint(data), fingerprint(twin, 1)}
    assert len(seen) == 1
    places = {*range(min(size, 130)), size - 1, *rng.integers(0, size, 100).tolist()}
    for place in places:
        data[place] ^= 128
        seen.add(fingerprint(data))
    assert len(seen) == 1 + len(places)


@pytest.mark.parametrize("run", [8, 16, 64, 4096, PIECE])
def test_runs_that_change_places_are_seen(run, rng):
    data, fingerprinter = rng.integers(0, 256, (2, run), np.uint8), Fingerprinter([2 * run])
    swapped = data[::-1].copy()
    assert len({fingerprinter.fingerprint([x.ctypes.data], 2) for x in (data, swapped)}) == 2
