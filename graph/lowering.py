"""Spells a primitive's node as a descriptor and attributes."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from primdnn.engine.describe.attr import NO_ATTR, Attr, PostOp
from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import Dims
from primdnn.engine.tensor.memory_desc import MemoryDesc, axis_order, dense, undecided
from primdnn.graph.ir import Node

# What stands for the operand in a node's binary post-op, until its layout is known.
ANY_OPERAND = undecided((), F32)


def describe(
    node: Node,
    tensors: Mapping[str, MemoryDesc],
    attrs: Mapping[str, Any],
    accumulated: int | None = None,
) -> tuple[Descriptor, Attr]:
    """`attrs` are the node's, with sizes evaluated. Post-op `accumulated` adds `dst` itself."""
    assert node.descriptor is not None
    parsers = node.descriptor.parsers
    if "diff_dst" in tensors:
        tensors = _forward_tensors(tensors)
    group = attrs.get("weights_group")
    named = [name for name in tensors if name in parsers and (group or name not in node.axes)]
    fields: dict[str, Any] = {name: tensors[name] for name in (*named, "dst") if name in tensors}
    if "srcs" in parsers:
        fields["srcs"] = [d for name, d in tensors.items() if name.rstrip("0123456789") == "src"]
    fields |= attrs
    fields.pop("weights_group", None)
    desc = node.descriptor(**fields)
    if not node.post_ops and not node.axes:
        return desc, NO_ATTR
    operands = [tensors.get(f"post_op_{index}") for index in range(len(node.post_ops))]
    axes = tuple(node.axes.items())
    return desc, _attributes(node.post_ops, tuple(operands), axes, group, accumulated)


def _forward_tensors(tensors: Mapping[str, MemoryDesc]) -> dict[str, MemoryDesc]:
    """A gradient's descriptor has one field for a tensor and its gradient, so no view will do."""
    fields = {name.removeprefix("diff_"): desc for name, desc in tensors.items()}
    for name, desc in tensors.items():
        if f"diff_{name}" in tensors:
            fields[name] = dense(desc.dims, desc.dtype, axis_order(desc))
    return fields


@lru_cache(maxsize=256)
def _attributes(
    given: tuple[PostOp, ...],
    operands: tuple[MemoryDesc | None, ...],
    axes: tuple[tuple[str, Dims], ...],
    group: int | None,
    accumulated: int | None,
) -> Attr:
    post_ops = [
        op if operand is None else PostOp.binary(str(op.algorithm), operand)
        for op, operand in zip(given, operands, strict=True)
    ]
    if accumulated is not None:
        post_ops[accumulated] = PostOp.sum()
    scales, zero_points = (
        {name.removesuffix(end): each for name, each in axes if name.endswith(end)}
        for end in ("_scale", "_zero_point")
    )
    groups = {"weights": (group, 1)} if group else {}
    return Attr(post_ops=post_ops, scales=scales, zero_points=zero_points, groups=groups)
