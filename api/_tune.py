"""`tune`: chooses an implementation by timing them."""

from time import perf_counter
from typing import Any

import numpy as np

from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.runtime.primitive import Primitive
from primdnn.engine.runtime.recording import unrecorded
from primdnn.engine.runtime.stream import Stream
from primdnn.engine.tensor.memory import Memory

ROUNDS = 5
SLICE_SECONDS = 0.005


@unrecorded()
def tune(engine: Engine, desc: Descriptor, attr: Attr | None = None) -> PrimitiveDesc:
    """Times the implementations that accept the problem, and returns the fastest.

    They take turns over several rounds, with warm caches, and each counts by its best time. The
    reference is returned only if nothing else accepts.
    """
    default = PrimitiveDesc(engine, desc, attr)
    rivals = [p for p in default.implementations() if not p.selection.implementation.is_reference]
    if default.selection.implementation.is_reference or len(rivals) < 2:
        return default
    stream = Stream(engine)
    trials = [(Primitive(pd), _arguments(pd)) for pd in rivals]
    best = [float("inf")] * len(rivals)
    for _ in range(ROUNDS):
        for index, (primitive, args) in enumerate(trials):
            deadline = perf_counter() + SLICE_SECONDS
            while (start := perf_counter()) < deadline or best[index] == float("inf"):
                primitive.execute(stream, **args)
                best[index] = min(best[index], perf_counter() - start)
    return rivals[best.index(min(best))]


def _arguments(pd: PrimitiveDesc) -> dict[str, Any]:
    """Zeros, which are valid for any argument; but scales of one, so that nothing becomes NaN."""
    args = {name: Memory(desc) for name, desc in pd.args.items()}
    for name, memory in args.items():
        # Writing maps real pages: untouched ones would all be one page, and always in cache.
        memory.raw().fill(0)
        if name.endswith("_scale") and memory.desc.strides is not None:
            np.copyto(memory.numpy(), 1)
    return args
