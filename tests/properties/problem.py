"""What a property needs to know of a random problem."""

from collections.abc import Callable
from typing import NamedTuple

import primdnn as dnn


class Problem(NamedTuple):
    """`oracle` takes the inputs in real units. It returns the result before bias and post-ops, or
    every output by name. It may be off by `tolerance` times its largest value, or times `least`.

    `special` gives the inputs that cannot be arbitrary. `nan` names one that may hold NaN.
    """

    desc: object
    oracle: Callable
    attr: dnn.Attr = dnn.Attr()
    tolerance: float = 0
    least: float = 4
    special: Callable = lambda rng, inputs: {}
    nan: str = ""
    hint: object = None
