"""`PRIMDNN_VERBOSE`: lines in the v1 format of `ONEDNN_VERBOSE`, which `primdnn replay` reads."""

import os
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from primdnn.engine.describe.attr import PostOp
from primdnn.engine.describe.eltwise import resolve_eltwise
from primdnn.engine.dispatch import tracing
from primdnn.engine.dispatch.primitive_desc import PrimitiveDesc
from primdnn.engine.dispatch.tracing import OnRun, Refusals
from primdnn.engine.enums import Status
from primdnn.engine.tensor.layout import Dims, format_tag, parse_tag
from primdnn.engine.tensor.memory_desc import MemoryDesc, axis_order, dense
from primdnn.primitives.common.window import per_axis

_SHORT_NAMES = {"weights": "wei", "bias": "bia", "workspace": "ws"}
_QUANTIZED_NAMES = {"src": "src0", "weights": "wei"}
_WINDOWED = ("convolution", "deconvolution", "pooling")


def install() -> None:
    """Starts printing if the environment asks for it."""
    level = os.environ.get("PRIMDNN_VERBOSE", "").strip()
    if level in ("1", "2"):
        tracing.tracer = Printer(int(level))
    elif level not in ("", "0"):
        warnings.warn(f"PRIMDNN_VERBOSE is {level!r}, but it must be 0, 1 or 2", stacklevel=2)


class Printer:
    """Level 1 prints each execution. Level 2 adds each creation and each refusal."""

    def __init__(self, level: int) -> None:
        self.level = level

    def initialised(
        self, pd: PrimitiveDesc, seconds: float, cause: str, refusals: Refusals
    ) -> None:
        """Prints the refusals, and then the creation if there was one."""
        if self.level < 2:
            return
        head = f"{_kind(pd)},"
        for name, reason in refusals():
            _print(f"create:dispatch,{head}cpu,{name},{_one_field(reason)}")
        if pd.init() is Status.SUCCESS:
            _print(f"create:cache_miss,{_description(pd)},{seconds * 1e3:g}")
        else:
            _print(f"create:check,{head}{pd.init()}: {_one_field(cause)}")

    def on_run(self, pd: PrimitiveDesc) -> OnRun:
        """The line is put together once, so that printing it costs little."""
        description = _description(pd)
        return lambda seconds: _print(f"exec,{description},{seconds * 1e3:g}")


def _print(text: str) -> None:
    """One write per line keeps the lines of different threads whole."""
    if sys.stdout is not None:
        sys.stdout.write(f"onednn_verbose,v1,primitive,{text}\n")
        sys.stdout.flush()


def _one_field(text: str) -> str:
    return " ".join(text.replace(",", ";").split())


def _kind(pd: PrimitiveDesc) -> str:
    return re.sub("_norm$", "_normalization", pd.desc.kind)


def _description(pd: PrimitiveDesc) -> str:
    kind, desc = _kind(pd), pd.desc
    tensors = {}
    for name, resolved in pd.args.items():
        if not name.endswith(("_scale", "_zero_point")) and not name.startswith("post_op"):
            tensors[name.removeprefix("diff_")] = resolved
    tensors.pop("scratchpad", None)
    if "weights" in tensors:  # oneDNN keeps this order in every direction
        tensors = {n: tensors[n] for n in ("src", "weights", "bias", "dst") if n in tensors}
    fields = (
        str(getattr(desc, "prop_kind", "undef")),
        " ".join(_tensor(pd, name, tensors) for name in tensors),
        " ".join(_attributes(pd, tensors)),
        " ".join(_auxiliary(kind, pd, tensors)),
        _shapes(kind, desc, {name: tensor.dims for name, tensor in tensors.items()}),
    )
    return ",".join(("cpu", kind, pd.impl_name, *fields))


def _mask(axes: Any) -> int:
    return sum(1 << axis for axis in axes)


def _broadcast_mask(dims: Dims, rank: int) -> int:
    return _mask(axis for axis, size in enumerate(dims, rank - len(dims)) if size != 1)


def _joined(dims: Dims) -> str:
    return "x".join(map(str, dims))


def _tensor(pd: PrimitiveDesc, name: str, tensors: dict[str, MemoryDesc]) -> str:
    tensor, given = tensors[name], getattr(pd.desc, name, False)
    chosen = "a" if given is None or (isinstance(given, MemoryDesc) and given.is_any) else ""
    form, tag, strides, suffix = "blocked", "", "", ""
    if tensor.packing:
        form = "opaque"
    elif tensor.strides is None:
        tag = format_tag(*parse_tag(str(tensor.layout), len(tensor.dims)))
    else:
        tag = format_tag(axis_order(tensor), ())
        if tensor != dense(tensor.dims, tensor.dtype, axis_order(tensor)):
            strides = _joined(tensor.strides)
    if (pd.desc.kind, name) == ("deconvolution", "weights"):  # oneDNN's lead with the outputs
        tag = tag.translate(str.maketrans("abAB", "baBA"))
    if (pd.desc.kind, name) == ("matmul", "bias"):
        suffix = f"_mask{_broadcast_mask(tensor.dims, len(tensors['dst'].dims))}"
    name = _SHORT_NAMES.get(name, name.rstrip("0123456789"))
    return f"{name}:{tensor.dtype}:{chosen}:{form}:{tag}:{strides}:f0{suffix}"


def _attributes(pd: PrimitiveDesc, tensors: dict[str, MemoryDesc]) -> Iterator[str]:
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
            entries.append(f"{_QUANTIZED_NAMES.get(name, name)}:{mask}:{dtype}")
        if entries:
            yield f"attr-{label}:{'+'.join(entries)}"
    if attr.post_ops:
        rank = len(tensors["dst"].dims)
        yield "attr-post-ops:" + "+".join(_post_op(op, rank) for op in attr.post_ops)


def _post_op(op: PostOp, rank: int) -> str:
    if op.desc is not None:
        return f"binary_{op.algorithm}:{op.desc.dtype}:{_broadcast_mask(op.desc.dims, rank)}"
    if op.kind == "sum":
        text = f"sum:{op.scale:g}:{op.zero_point}".removesuffix(":0")
        return "sum" if text == "sum:1" else text
    alpha, beta = _alpha_and_beta(op)
    return f"eltwise_{op.algorithm}:{alpha:g}:{beta:g}".removesuffix(":0").removesuffix(":0")


def _alpha_and_beta(op: Any) -> tuple[float, float]:
    _, alpha, beta = resolve_eltwise(op.algorithm, op.alpha, op.beta)
    return alpha, beta


def _auxiliary(kind: str, pd: PrimitiveDesc, tensors: dict[str, MemoryDesc]) -> Iterator[str]:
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
    if kind in ("matmul", "binary", "concat"):
        rank = len(dims["dst"])
        sources = (dims[name] for name in dims if name not in ("dst", "bias"))
        return ":".join(_joined((1,) * (rank - len(source)) + source) for source in sources)
    return ":".join(map(_joined, dims.values()))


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
