"""A primitive as the fields of a log line, in oneDNN's notation wherever that can express it."""

import re
from collections.abc import Iterator
from typing import Any

from primdnn._spelling import changed_fields, spelled
from primdnn.engine.describe.attr import PostOp
from primdnn.engine.describe.eltwise import resolve_eltwise
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.tensor.layout import Dims, format_tag, parse_tag
from primdnn.engine.tensor.memory_desc import MAX_DIMS, MemoryDesc, axis_order, dense
from primdnn.primitives.common.window import per_axis

_SHORT_NAMES = {"weights": "wei", "bias": "bia", "workspace": "ws"}
_QUANTIZED_NAMES = {"src": "src0", "src0": "src0", "src1": "src1", "weights": "wei", "dst": "dst"}
_WINDOWED = ("convolution", "deconvolution", "pooling")
_WINDOW = {"algorithm", "strides", "padding", "dilation"}
_NORM = {"epsilon", "scale", "shift"}
_ANY_RANK, _ROWS_OR_IMAGES, _IMAGES = range(1, MAX_DIMS + 1), range(2, 6), range(3, 6)
# The primitives that oneDNN's notation has: the ranks that it takes, and the descriptor's fields
# that it expresses or that leave the work as it is. Anything else is spelled out in full.
_NOTATION: dict[str, tuple[range, set[str]]] = {
    "batch_normalization": (_ROWS_OR_IMAGES, _NORM),
    "binary": (_ANY_RANK, {"algorithm", "src0", "src1"}),
    "concat": (_ANY_RANK, {"srcs", "axis"}),
    "convolution": (_IMAGES, _WINDOW | {"groups"}),
    "deconvolution": (_IMAGES, _WINDOW | {"groups", "output_padding"}),
    "eltwise": (_ANY_RANK, {"algorithm", "alpha", "beta", "use_dst"}),
    "group_normalization": (_ROWS_OR_IMAGES, _NORM | {"groups"}),
    "inner_product": (_ROWS_OR_IMAGES, set()),
    "layer_normalization": (_ANY_RANK, _NORM | {"rms"}),
    "matmul": (_ANY_RANK[1:], set()),
    "pooling": (_IMAGES, _WINDOW | {"kernel", "ceil_mode"}),
    "reduction": (_ANY_RANK, {"algorithm", "axes", "p", "epsilon"}),
    "reorder": (_ANY_RANK, set()),
    "resampling": (_IMAGES, {"algorithm", "output_size"}),
    "softmax": (_ANY_RANK, {"axis", "log"}),
    "sum": (_ANY_RANK, {"srcs"}),
}
_COMMON_FIELDS = {"prop_kind", "src", "weights", "bias", "dst"}
_ATTR_FIELDS = {"post_ops", "scales", "zero_points", "scratchpad"}
_POST_OP_FIELDS = {"kind", "algorithm", "alpha", "beta", "scale", "zero_point", "desc"}

_Tensors = dict[str, MemoryDesc]


def kind_of(pd: PrimitiveDesc) -> str:
    """oneDNN's name for the primitive."""
    return re.sub("_norm$", "_normalization", pd.desc.kind)


def describe(pd: PrimitiveDesc) -> str:
    """The fields from the engine to the shapes, joined by commas."""
    kind, desc = kind_of(pd), pd.desc
    tensors = {
        name: resolved
        for name, resolved in pd.args.items()
        if not name.endswith(("_scale", "_zero_point", "scratchpad")) and "post_op" not in name
    }
    merged = {name.removeprefix("diff_"): resolved for name, resolved in tensors.items()}
    if _has_notation(kind, pd, merged):
        if "weights" in merged:  # oneDNN keeps this order in every direction
            merged = {n: merged[n] for n in ("src", "weights", "bias", "dst") if n in merged}
        fields = (
            " ".join(_onednn_tensor(pd, name, merged) for name in merged),
            " ".join(_attributes(pd, merged)),
            " ".join(_auxiliary(kind, pd, merged)),
            _shapes(kind, desc, {name: tensor.dims for name, tensor in merged.items()}),
        )
    else:
        fields = (
            " ".join(_tensor(pd, name, tensor) for name, tensor in tensors.items()),
            "",
            f"desc:{spelled(desc, pd.attr)}",
            ":".join(_joined(tensor.dims) for tensor in tensors.values()),
        )
    return ",".join(("cpu", kind, pd.impl_name, str(getattr(desc, "prop_kind", "undef")), *fields))


def _has_notation(kind: str, pd: PrimitiveDesc, tensors: _Tensors) -> bool:
    if kind not in _NOTATION:
        return False
    (ranks, fields), attr = _NOTATION[kind], pd.attr
    main = [tensors[name] for name in ("src", "weights") if name in tensors] or [tensors["dst"]]
    return (
        changed_fields(pd.desc).keys() <= fields | _COMMON_FIELDS
        and all(len(tensor.dims) in ranks for tensor in main)
        and all(tensor.size for tensor in tensors.values())
        and not isinstance(getattr(pd.desc, "padding", 0), str)
        and not (attr.post_ops and "diff_dst" in pd.args)
        and changed_fields(attr).keys() <= _ATTR_FIELDS
        and all(changed_fields(op).keys() <= _POST_OP_FIELDS for op in attr.post_ops)
        and {*attr.scales, *attr.zero_points} <= _QUANTIZED_NAMES.keys()
    )


def _mask(axes: Any) -> int:
    return sum(1 << axis for axis in axes)


def _broadcast_mask(dims: Dims, rank: int) -> int:
    return _mask(axis for axis, size in enumerate(dims, rank - len(dims)) if size != 1)


def _joined(dims: Dims) -> str:
    return "x".join(map(str, dims))


def _tensor(pd: PrimitiveDesc, name: str, tensor: MemoryDesc) -> str:
    given = getattr(pd.desc, name, False)
    chosen = "a" if given is None or (isinstance(given, MemoryDesc) and given.is_any) else ""
    form, tag, strides = "blocked", "", ""
    if tensor.packing:
        form = "opaque"
    elif tensor.strides is None:
        tag = format_tag(*parse_tag(str(tensor.layout), len(tensor.dims)))
    else:
        tag = format_tag(axis_order(tensor), ())
        if tensor != dense(tensor.dims, tensor.dtype, axis_order(tensor)):
            strides = _joined(tensor.strides)
    name = _SHORT_NAMES.get(name, name.rstrip("0123456789"))
    return f"{name}:{tensor.dtype}:{chosen}:{form}:{tag}:{strides}:f0"


def _onednn_tensor(pd: PrimitiveDesc, name: str, tensors: _Tensors) -> str:
    """A tensor with the axes that oneDNN would give it."""
    kind, tensor, rank = pd.desc.kind, tensors[name], len(tensors["dst"].dims)
    if kind.endswith("convolution") and name == "weights" and not tensor.packing:
        desc: Any = pd.desc
        tensor = _onednn_weights(tensor, desc.groups, transposed=kind == "deconvolution")
    if kind in ("matmul", "binary") and tensor.strides is not None:
        tensor = tensor.reshape((1,) * (rank - len(tensor.dims)) + tensor.dims)
    if (kind, name) == ("matmul", "bias"):
        return f"{_tensor(pd, name, tensor)}_mask{_broadcast_mask(tensor.dims, rank)}"
    return _tensor(pd, name, tensor)


def _onednn_weights(weights: MemoryDesc, groups: int, *, transposed: bool) -> MemoryDesc:
    """oneDNN's weights lead with an axis for the groups, if any, and then the output channels."""
    first, *others = weights.dims
    dims = (groups, first // groups, *others)
    if groups > 1 and weights.strides is not None:
        strides = (weights.strides[0] * dims[1], *weights.strides)
        weights = MemoryDesc(dims, weights.dtype, strides=strides)
    elif groups > 1:
        order, blocks = parse_tag(str(weights.layout), len(weights.dims))
        tag = format_tag([0, *(a + 1 for a in order)], [(a + 1, size) for a, size in blocks])
        weights = MemoryDesc(dims, weights.dtype, tag)
    axes, channels = list(range(len(weights.dims))), int(groups > 1)
    if transposed:
        axes[channels : channels + 2] = channels + 1, channels
    return weights.permute(axes)


def _attributes(pd: PrimitiveDesc, tensors: _Tensors) -> Iterator[str]:
    attr = pd.attr
    if attr.scratchpad == "user":
        yield "attr-scratchpad:user"
    for label, axes, dtype in (
        ("scales", attr.scales, "f32"),
        ("zero-points", attr.zero_points, "s32"),
    ):
        entries = []
        for name in axes:
            rank = len((tensors.get(name) or pd.args[name]).dims)
            mask = _mask(axis % rank for axis in axes[name])
            if mask and name == "weights" and pd.desc.kind.endswith("convolution"):
                mask = 3 if getattr(pd.desc, "groups", 1) > 1 else 1  # the output channels
            elif pd.desc.kind in ("matmul", "binary"):  # the line gives them all dst's rank
                mask <<= len(tensors["dst"].dims) - rank
            entries.append(f"{_QUANTIZED_NAMES[name]}:{mask}:{dtype}")
        if entries:
            yield f"attr-{label}:{'+'.join(entries)}"
    if attr.post_ops:
        rank = len(tensors["dst"].dims)
        yield "attr-post-ops:" + "+".join(_post_op(op, rank) for op in attr.post_ops)


def _post_op(op: PostOp, rank: int) -> str:
    if op.desc is not None:
        name = f"binary_{op.algorithm}:{op.desc.dtype}"
        name = "prelu" if name == "binary_prelu:f32" else name
        return f"{name}:{_broadcast_mask(op.desc.dims, rank)}"
    if op.kind == "sum":
        text = f"sum:{op.scale:g}:{op.zero_point}".removesuffix(":0")
        return "sum" if text == "sum:1" else text
    alpha, beta = _alpha_and_beta(op)
    return f"eltwise_{op.algorithm}:{alpha:g}:{beta:g}".removesuffix(":0").removesuffix(":0")


def _alpha_and_beta(op: Any) -> tuple[float, float]:
    _, alpha, beta = resolve_eltwise(op.algorithm, op.alpha, op.beta)
    return alpha, beta


def _auxiliary(kind: str, pd: PrimitiveDesc, tensors: _Tensors) -> Iterator[str]:
    desc: Any = pd.desc
    if kind.endswith("convolution"):
        yield f"alg:{kind}_{'winograd' if pd.impl_name.startswith('winograd') else 'direct'}"
    elif kind == "softmax":
        yield f"alg:softmax_{'log' if desc.log else 'accurate'}"
    elif hasattr(desc, "algorithm"):
        use_dst = "_use_dst_for_bwd" if getattr(desc, "use_dst", False) else ""
        yield f"alg:{kind}_{desc.algorithm}{use_dst}"
    if kind == "eltwise":
        yield "alpha:{:g} beta:{:g}".format(*_alpha_and_beta(desc))
    if kind == "reduction":
        yield f"p:{desc.p:g} eps:{desc.epsilon:g}"
    if hasattr(desc, "axis"):
        yield f"axis:{desc.axis % max(len(tensors['dst'].dims), 1)}"
    if kind.endswith("_normalization"):
        is_given = kind == "batch_normalization" and desc.prop_kind == "forward_inference"
        flags = {"G": is_given, "C": desc.scale, "H": desc.shift, "M": getattr(desc, "rms", False)}
        yield "flags:" + "".join(letter for letter, is_set in flags.items() if is_set)


def _shapes(kind: str, desc: Any, dims: dict[str, Dims]) -> str:
    if kind in _WINDOWED:
        return _window(kind, desc, dims)
    if kind in ("inner_product", "batch_normalization", "group_normalization", "resampling"):
        batch, channels, *sizes = dims["src"]
        groups = f"g{desc.groups}" if kind == "group_normalization" else ""
        text = f"{groups}mb{batch}ic{channels}"
        for index, letter in enumerate("dhw"[-len(sizes) :] if sizes else ""):
            text += f"i{letter}{sizes[index]}"
            text += f"o{letter}{dims['dst'][2 + index]}" if kind == "resampling" else ""
        return text + (f"oc{dims['dst'][1]}" if kind == "inner_product" else "")
    if kind in ("reorder", "eltwise", "softmax", "layer_normalization", "sum"):
        return _joined(dims["dst"])
    if kind == "reduction":
        return ":".join(map(_joined, dims.values()))
    rank = len(dims["dst"])
    sources = (dims[name] for name in dims if name not in ("dst", "bias"))
    return ":".join(_joined((1,) * (rank - len(source)) + source) for source in sources)


def _window(kind: str, desc: Any, dims: dict[str, Dims]) -> str:
    (batch, ic, *inputs), (_, oc, *outputs) = dims["src"], dims["dst"]
    rank = len(inputs)
    if kind == "pooling":
        head, kernel = f"mb{batch}ic{ic}", per_axis("kernel", desc.kernel, rank)
    else:
        groups = f"g{desc.groups}" if desc.groups > 1 else ""
        head, kernel = f"{groups}mb{batch}_ic{ic}oc{oc}", dims["weights"][2:]
    strides = per_axis("strides", desc.strides or kernel, rank)
    gaps = [step - 1 for step in per_axis("dilation", desc.dilation, rank)]
    sides = (desc.padding,) * rank if isinstance(desc.padding, int) else desc.padding
    before = [side if isinstance(side, int) else side[0] for side in sides]
    axes = zip("dhw"[-rank:], inputs, outputs, kernel, strides, gaps, before, strict=True)
    return head + "".join(
        "_" + "".join(f"{key}{letter}{value}" for key, value in zip("ioksdp", values, strict=True))
        for letter, *values in axes
    )
