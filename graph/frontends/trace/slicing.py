"""NumPy's basic indexing, as views."""

import numbers
from typing import Any

from primdnn.engine.errors import InvalidArgumentsError, invalid
from primdnn.graph import ops
from primdnn.graph.frontends.trace.recorder import Recorder
from primdnn.graph.frontends.trace.size import as_size
from primdnn.graph.ir import Value


def indexed(recorder: Recorder, x: Value, key: Any) -> Value:
    """`x[key]`, for integers, slices, None and one ellipsis."""
    items = list(key) if isinstance(key, tuple) else [key]
    taken = sum(item is not None and item is not ... for item in items)
    if taken > x.rank or sum(item is ... for item in items) > 1:
        raise invalid("the index", key, f"it may have {x.rank} entries, and one ellipsis")
    axis, skipped = 0, x.rank - taken
    for item in items:
        if item is ...:
            axis += skipped
        elif item is None:
            x, axis = ops.unsqueeze(x, [axis]), axis + 1
        elif isinstance(item, slice):
            start, stop = (
                n if n is None else as_size(recorder, n) for n in (item.start, item.stop)
            )
            step = 1 if item.step is None else x.graph.concrete(as_size(recorder, item.step))
            x, axis = ops.slice_axis(x, axis, start, stop, step), axis + 1
        elif isinstance(item, numbers.Integral) and not isinstance(item, bool):
            index = as_size(recorder, item)
            position, length = recorder.example((index, x.dims[axis]))
            if not -length <= position < length:
                raise InvalidArgumentsError(f"index {position} is outside an axis of {length}")
            x = ops.pick(x, axis, index)
        else:
            rule = "a traced tensor takes integers, slices, None and ...; use F.gather for the rest"
            raise invalid("the index", item, rule)
    return x
