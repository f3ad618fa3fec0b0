"""The classification losses."""

from typing import Any

from primdnn.engine import parse
from primdnn.engine.tensor.data_type import F32, S64
from primdnn.graph import ops
from primdnn.graph.frontends.onnx.registry import operator
from primdnn.graph.ir import Value


@operator("NegativeLogLikelihoodLoss", since=12)
@ops.in_f32
def negative_log_likelihood(
    x: Value,
    labels: Value,
    class_weights: Value | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Value:
    labels, counts = ops.cast(labels, S64), ops.constant(x.graph, True)
    if ignore_index is not None:
        counts = ops.binary(labels, ignore_index, "ne")
        labels = ops.select(counts, labels, 0)
    weights = ops.gather(class_weights, labels) if class_weights else ops.as_value(1, x)
    weights = ops.broadcast_to(ops.select(counts, weights, 0), labels.dims)
    picked = ops.squeeze(ops.gather_elements(x, ops.unsqueeze(labels, [1]), 1), [1])
    losses = ops.select(counts, ops.eltwise(ops.mul(picked, weights), "neg"), 0)
    if parse.one_of(("none", "sum", "mean"))("reduction", reduction) == "none":
        return losses
    total, weight = (
        ops.reshape(ops.reduction(each, "sum", range(each.rank)), ()) for each in (losses, weights)
    )
    return total if reduction == "sum" else ops.div(total, weight)


@operator("SoftmaxCrossEntropyLoss", since=12)
def softmax_cross_entropy(
    scores: Value, labels: Value, class_weights: Value | None = None, **options: Any
) -> list[Value]:
    logs = ops.softmax(ops.cast(scores, F32), 1, log=True)
    loss = negative_log_likelihood(logs, labels, class_weights, **options)
    return [ops.cast(each, scores.dtype) for each in (loss, logs)]
