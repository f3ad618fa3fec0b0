"""Finds the group norms that PyTorch exports as an instance norm between two reshapes."""

import numpy as np

from primdnn.graph import ops
from primdnn.graph.ir import Node, Value
from primdnn.graph.passes.rewriting import Match, rewrite


def _is_all(value: Value | None, number: int) -> bool:
    return value is None or (value.array is not None and bool(np.all(value.array == number)))


@rewrite("view_reshape")
def group_norm_recognised(match: Match, node: Node) -> Value | None:
    """Each group was made one channel, with no scale or shift of its own."""
    norm = match.producer(node.inputs["src"], "group_norm")
    if norm is None or norm.inputs["src"].node.kind != "view_reshape":
        return None
    x, groups = norm.inputs["src"].node.inputs["src"], norm.attrs["groups"]
    if x.rank < 3 or not isinstance(x.dims[1], int) or not isinstance(groups, int):
        return None
    if norm.result.dims[:2] != (x.dims[0], groups) or not groups or x.dims[1] % groups:
        return None
    if not (_is_all(norm.inputs.get("scale"), 1) and _is_all(norm.inputs.get("shift"), 0)):
        return None
    return ops.group_norm(x, None, None, groups=groups, epsilon=norm.attrs["epsilon"])


@rewrite("binary")
def vector_into_group_norm(match: Match, node: Node) -> Value | None:
    """A vector along the channels is the norm's scale if it multiplies, and its shift if added."""
    for algorithm, name in (("mul", "scale"), ("add", "shift")):
        for x, vector in match.operands(node.result, algorithm):
            norm = match.producer(x, "group_norm")
            if norm is None or {name, "shift"} & {*norm.inputs} or vector.dtype.is_integer:
                continue
            if (1, *vector.dims)[-x.rank :] == (1, x.dims[1]) + (1,) * (x.rank - 2):
                given = norm.inputs | {name: ops.reshape(vector, [x.dims[1]])}
                options = {key: norm.attrs[key] for key in ("groups", "epsilon")}
                return ops.group_norm(
                    given["src"], given.get("scale"), given.get("shift"), **options
                )
    return None


REWRITES = (group_norm_recognised, vector_into_group_norm)
