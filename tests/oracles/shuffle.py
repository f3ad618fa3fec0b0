"""Shuffle, as a list of indices."""

import numpy as np


def shuffle(x, groups, axis=1, *, backward=False):
    size = x.shape[axis]
    sources = np.int64(
        [place % groups * (size // groups) + place // groups for place in range(size)]
    )
    return np.take(x, np.argsort(sources) if backward else sources, axis)
