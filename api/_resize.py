"""The same problem at another batch, length or image size."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.dispatch.selection import checked_problem
from primdnn.engine.tensor.layout import Dims
from primdnn.engine.tensor.memory_desc import MemoryDesc, axis_order, dense


def resized(pd: PrimitiveDesc, dims: Mapping[str, Dims]) -> tuple[Descriptor, Attr]:
    """The descriptor and attributes for arguments with these dims. Outputs follow from inputs."""
    desc = pd.desc
    # A field describes its tensor's gradient too.
    dims = {name.removeprefix("diff_"): value for name, value in dims.items()}
    if "diff_src" in pd.args and "src" not in dims and "dst" in dims:
        dims["src"] = _source_of_gradient(pd, dims["dst"])
    changes: dict[str, Any] = {}
    for name, field in vars(desc).items():
        if isinstance(field, MemoryDesc) and name in dims:
            changes[name] = _with_dims(field, dims[name])
        elif name == "srcs":
            changes[name] = [
                _with_dims(f, dims.get(f"src{i}", f.dims)) for i, f in enumerate(field)
            ]
    post_ops = [
        replace(op, desc=_with_dims(op.desc, dims.get(f"post_op_{i}", op.desc.dims)))
        if op.desc
        else op
        for i, op in enumerate(pd.attr.post_ops)
    ]
    attr = replace(pd.attr, post_ops=post_ops)
    # The outputs that the descriptor names: `dst`, and others such as a recurrent layer's state.
    outputs = {
        name: field
        for name, field in vars(desc).items()
        if isinstance(field, MemoryDesc) and (name == "dst" or name in pd.selection.problem.outputs)
    }
    if outputs:
        inferred = checked_problem(replace(desc, **changes | dict.fromkeys(outputs)), attr).args
        for name, field in outputs.items():
            changes[name] = _with_dims(field, (inferred.get(name) or inferred[f"diff_{name}"]).dims)
    return replace(desc, **changes), attr


def _source_of_gradient(pd: PrimitiveDesc, dims: Dims) -> Dims:
    """A strided window hides its source's size, so only an axis that passes through can change."""
    src, dst = pd.args["diff_src"].dims, pd.args["diff_dst"].dims
    if len(src) != len(dst):
        return (dims[0], *src[1:])
    return tuple(new if a == b else a for a, b, new in zip(src, dst, dims, strict=True))


def _with_dims(desc: MemoryDesc, dims: Dims) -> MemoryDesc:
    """The same kind of layout: a blocked one keeps its tag, and a plain one its order of axes."""
    if dims == desc.dims:
        return desc
    if desc.strides is None:
        return MemoryDesc(dims, desc.dtype, "any" if desc.packing else desc.layout)
    return dense(dims, desc.dtype, axis_order(desc))
