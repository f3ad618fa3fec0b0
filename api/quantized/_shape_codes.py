"""MXNet's two sets of reshape codes."""

from collections import deque
from math import prod

from primdnn.engine.errors import invalid
from primdnn.engine.tensor.layout import Dims
from primdnn.engine.tensor.memory_desc import infer_dims

CODES = {
    "legacy": {0: "copy", -2: "rest", -3: "merge", -4: "split"},
    "npx": {-2: "copy", -3: "drop", -4: "rest", -5: "merge", -6: "split"},
}


def resolve_shape(source: Dims, shape: Dims, codes: str, *, reverse: bool) -> Dims:
    """Reads `shape` from left to right, with a cursor over the source's dims."""
    order = -1 if reverse else 1
    dims, entries = deque(source[::order]), deque(shape[::order])
    result: list[int] = []

    def take(queue: deque[int], count: int) -> list[int]:
        if len(queue) < count:
            what = f"dims than the source's {source}" if queue is dims else "sizes after a split"
            raise invalid("shape", shape, f"its {codes} codes need more {what}")
        return [queue.popleft() for _ in range(count)]

    while entries:
        entry = entries.popleft()
        action = CODES[codes].get(entry)
        if action is None:
            if entry < -1:
                raise invalid("shape", shape, f"{entry} is not one of the {codes} codes")
            result.append(entry)
            take(dims, min(len(dims), 1))
        elif action == "rest":
            result += take(dims, len(dims))
        elif action == "split":
            whole = take(dims, 1)
            result += infer_dims("a split in shape", tuple(take(entries, 2)), tuple(whole))
        elif action == "drop":
            if take(dims, 1) != [1]:
                raise invalid("shape", shape, f"only a dim of 1 can be dropped from {source}")
        else:
            result.append(prod(take(dims, 2 if action == "merge" else 1)))
    return infer_dims("shape", tuple(result[::order]), source)
