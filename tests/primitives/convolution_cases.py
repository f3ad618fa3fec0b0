"""Geometries that reach every edge of the convolution kernels."""

import random
from typing import NamedTuple

import numpy as np

import primdnn as dnn
from tests.oracles.product import output_size


class Case(NamedTuple):
    x: tuple
    w: tuple
    geometry: dict

    @property
    def y(self):
        return (self.x[0], self.w[0], *output_size(self.x[2:], self.w[2:], **self.geometry))

    def __str__(self):
        return f"{self.x}*{self.w}{self.geometry}".replace(" ", "").replace("'", "")


def case(x, oc, kernel, **geometry):
    return Case(x, (oc, x[1] // geometry.get("groups", 1), *kernel), geometry)


NAMED = [
    case((1, 3, 19, 21), 17, (7, 7), strides=2, padding=3),
    case((2, 3, 12, 12), 32, (4, 4), strides=4),
    case((1, 1, 50), 65, (10,), strides=5),
    case((2, 16, 9, 10), 64, (3, 3), padding=1),
    case((1, 17, 6, 11), 33, (3, 3), padding=((2, 0), (0, 3))),
    case((1, 8, 13, 12), 16, (3, 3), padding=2, dilation=(2, 3)),
    case((1, 4, 70, 69), 16, (3, 3), padding=1),
    case((1, 5, 4, 6, 7), 9, (2, 3, 3), padding=1, dilation=(2, 1, 1)),
    case((1, 270, 3, 4), 18, (3, 3), padding=1),
    case((1, 1100, 2, 4), 80, (1, 1)),
    case((3, 32, 17, 18), 48, (1, 1)),
    case((2, 12, 7, 8), 300, (1, 1), strides=2),
    case((1, 20, 1, 1), 7, (1, 1), padding=2),
    case((1, 4, 5), 6, (3,), padding=((9, 7),), strides=3),
    case((1, 6, 9, 9), 5, (2, 3), strides=(3, 2), padding=((0, -2), (1, -1))),
    case((1, 2, 11, 11), 3, (9, 9), padding=4, dilation=(1, 2)),
    case((1, 4, 900), 8, (3,), padding=1),
    case((1, 2, 20, 20), 5, (9, 9), strides=9),
    case((2, 32, 15, 17), 32, (3, 3), padding=1, groups=32),
    case((1, 19, 9, 16), 19, (3, 3), padding=1, strides=2, groups=19),
    case((1, 48, 8, 7), 48, (7, 7), padding=3, groups=48),
    case((1, 70, 6, 9), 70, (5, 5), padding=2, groups=70),
    case((1, 8, 3, 4, 70), 24, (2, 1, 4), padding=1, dilation=2, groups=8),
    case((1, 40, 7, 7), 40, (3, 3), padding=1, groups=10),
    case((1, 45, 5, 6), 10, (3, 2), strides=(1, 2), groups=5),
    case((2, 40, 5, 5), 66, (3, 3), padding=1, groups=2),
    case((1, 512, 5, 9), 512, (3, 3), padding=1, strides=(2, 1), groups=512),
    case((1, 32, 6, 15), 32, (3, 3), padding=1, strides=(1, 2), groups=2),
    case((1, 32, 5, 15), 32, (5, 5), padding=2, strides=2, groups=32),
    case((1, 41, 12, 240), 41, (3, 3), padding=((2, 1), (0, 5)), groups=41),
    case((1, 19, 4, 9, 8), 19, (3, 2, 5), padding=3, strides=2, dilation=(2, 3, 1), groups=19),
    case((1, 16, 14, 30), 16, (2, 2), padding=4, strides=(4, 3), dilation=(1, 2), groups=16),
    case((1, 16, 5, 9), 16, (3, 2), padding=(17, 33), dilation=(16, 64), groups=16),
    case((2, 5, 3, 9, 10), 9, (1, 1, 3), strides=(2, 3, 1), padding=(0, (0, 4), (2, 1))),
    case((1, 3, 1, 6000), 4, (1, 2), padding=(0, 1)),
    case((1, 3, 2, 2), 4, (3, 3), padding=40),
    case((1, 19, 70, 1), 19, (31, 1), padding=(15, 0), groups=19),
    case((2, 3, 9, 1, 1), 2, (3, 1, 1), strides=(2, 1, 3), padding=(1, 0, 0)),
    case((1, 3, 21, 270), 6, (5, 5), padding=2, groups=3),
    case((2, 40, 1, 1), 30, (3, 3), padding=1),
    case((1, 1, 70, 80), 6, (2, 2), strides=2),
    case((1, 32, 4, 17), 32, (3, 3), padding=1, groups=4),
    case((1, 16, 5, 17), 16, (3, 3), padding=1, strides=2, groups=2),
    case((1, 16, 5, 17), 16, (2, 3), padding=2, strides=2, groups=4),
    case((1, 12, 3, 9), 12, (3, 3), padding=1, groups=6),
]


def random_case(seed):
    r = random.Random(seed)
    rank, groups = r.choice([1, 2, 2, 3]), r.choice([1, 1, 1, 2, 3, 9])
    edges = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 48, 63, 64, 65][
        : 17 if groups == 1 else 10
    ]
    kernel = [r.choice([1, 2, 3, 3]) for _ in range(rank)]
    strides, dilation = ([r.choice([1, 1, 1, 2, 3]) for _ in range(rank)] for _ in "sd")
    padding = [(r.choice([0, 1, 3]), r.choice([0, 1, 2, -s])) for s in strides]
    sizes = [
        max(r.randint(1, 24 // rank), (k - 1) * d + 1 - sum(p))
        for k, d, p in zip(kernel, dilation, padding, strict=True)
    ]
    x = (r.choice([1, 2]), groups * r.choice(edges), *sizes)
    geometry = {"strides": strides, "dilation": dilation, "padding": padding, "groups": groups}
    return case(x, groups * r.choice(edges), kernel, **geometry)


CASES = NAMED + [random_case(seed) for seed in range(14)]


def layouts_for(case):
    """A maker of descriptors that varies from case to case, and from tensor to tensor."""
    r = random.Random(str(case))

    def describe(dims, dtype="f32"):
        choice = r.choice(["any", "any", "any", "plain", "last", "gaps", "reversed", "blocked"])
        letters = "abcde"[: len(dims)]
        last = f"a{letters[2:]}b"
        tags = {"any": "any", "plain": None, "last": last, "blocked": f"aB{letters[2:]}8b"}
        if choice in tags:
            return dnn.MemoryDesc(dims, dtype, tags[choice])
        strides = np.array(dnn.MemoryDesc([n + 1 for n in dims], dtype, last).strides)
        strides[[0, -1]] *= -1 if choice == "reversed" else 1
        return dnn.MemoryDesc(dims, dtype, strides=strides)

    return describe
