"""Non-maximum suppression. The size of its result depends on the data, so it runs in NumPy."""

import numpy as np

from primdnn.engine.errors import InvalidArgumentsError
from primdnn.engine.tensor.data_type import F32, S64
from primdnn.engine.tensor.memory import Array
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.ir import Value


def _survivors(lows: Array, highs: Array, ranked: Array, limit: int, overlap: float) -> list[int]:
    """Keeps the best box, drops those that overlap it too much, and repeats with the rest."""
    areas = (highs - lows).prod(-1)
    kept: list[int] = []
    while ranked.size and len(kept) < limit:
        best, ranked = ranked[0], ranked[1:]
        kept.append(best)
        sides = np.minimum(highs[ranked], highs[best]) - np.maximum(lows[ranked], lows[best])
        shared = sides.clip(0).prod(-1)
        ranked = ranked[~(shared / (areas[ranked] + areas[best] - shared) > overlap)]
    return kept


def _suppress(
    boxes: Array, scores: Array, limit: Array, overlap: Array, least: Array, is_centred: int
) -> Array:
    if scores.ndim != 3 or boxes.shape != (scores.shape[0], scores.shape[2], 4):
        rule = "they must be (batch, boxes, 4) and (batch, classes, boxes)"
        raise InvalidArgumentsError(
            f"the inputs have dims {boxes.shape} and {scores.shape}, but {rule}"
        )
    selected = []
    with np.errstate(all="ignore"):
        a, b = boxes[..., :2], boxes[..., 2:]
        a, b = (a - b / 2, a + b / 2) if is_centred else (np.minimum(a, b), np.maximum(a, b))
        for entry, label in np.argwhere((scores > least).any(-1)):
            candidates = np.flatnonzero(scores[entry, label] > least)
            ranked = candidates[np.argsort(-scores[entry, label, candidates], kind="stable")]
            kept = _survivors(a[entry], b[entry], ranked, limit.item(), overlap.item())
            selected += [(entry, label, box) for box in kept]
    return np.array(selected, np.int64).reshape(-1, 3)


@operator("NonMaxSuppression", since=10)
def non_max_suppression(
    boxes: Value,
    scores: Value,
    limit: Value | None = None,
    overlap: Value | None = None,
    least: Value | None = None,
    *,
    center_point_box: int = 0,
) -> Value:
    graph = boxes.graph
    numbers = [
        ops.reshape(given, ()) if given else ops.constant(graph, usual, dtype)
        for given, usual, dtype in ((limit, 0, S64), (overlap, 0, F32), (least, -np.inf, F32))
    ]
    inputs, dims = [boxes, scores, *numbers], (sizes.symbol(), 3)
    return ops.on_host(graph, "nms", _suppress, inputs, (center_point_box,), S64, dims)
