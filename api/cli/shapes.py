"""benchdnn's problem descriptors, such as `ic3ih224oc64kh7sh2ph3` and `2x3:3x4`."""

import re
from dataclasses import dataclass, field
from typing import Any

from primdnn.engine.tensor.memory_desc import MAX_DIMS

from .problem import InputError, parse_int, quote

_AXIS_KEYS = [quantity + axis for axis in "dhw" for quantity in "iokspd"]
_KEYS = {
    "conv": ["g", "mb", "ic", "oc", *_AXIS_KEYS],
    "deconv": ["g", "mb", "ic", "oc", *_AXIS_KEYS],
    "pool": ["mb", "ic", *_AXIS_KEYS],
    "ip": ["mb", "ic", "oc", "id", "ih", "iw"],
    "image": ["g", "mb", "ic", "id", "ih", "iw", "od", "oh", "ow"],
}
_PAIR = re.compile(r"([a-z]+)(-?[0-9]+)_?")


@dataclass(frozen=True)
class Shape:
    """The dims of each tensor, and the descriptor fields that place the window."""

    dims: dict[str, tuple[int, ...]]
    window: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _Axis:
    source: int
    output: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int


def split_name(text: str) -> tuple[str, str, int]:
    """Separate `ic3ih8kh3n"stem*4"` into the descriptor, the name and the repeat count."""
    descriptor, _, name = text.partition("n")
    name = name.strip('"')
    label, star, count = name.rpartition("*")
    if star and count.isascii() and count.isdigit():
        return descriptor.removesuffix("_"), label, parse_int(count, "the repeat count")
    return descriptor.removesuffix("_"), name, 1


def parse_dims(text: str) -> tuple[int, ...]:
    """Read `2x3x4`."""
    dims = tuple(parse_int(part, "each dim") for part in text.split("x"))
    if len(dims) > MAX_DIMS:
        raise InputError(f"{len(dims)} dims are more than the limit of {MAX_DIMS}")
    return dims


def parse_shape(kind: str, text: str, batch: int = 0, default_batch: int = 2) -> Shape:
    """Read a descriptor that has no name. A `batch` other than 0 overrides `mb`, or axis 0."""
    if kind == "matmul":
        return _matmul(text, batch)
    if kind not in _KEYS:
        first, *rest = parse_dims(text)
        return Shape(dict.fromkeys(("src", "dst"), (batch or first, *rest)))
    values = _key_values(kind, text)
    batch = batch or values.get("mb", default_batch)
    for key in ("ic", "oc"):
        if key in _KEYS[kind] and key not in values:
            raise InputError(f"{key} is missing")
    if kind == "ip":
        spatial = tuple(values.get("i" + axis, 0) for axis in _present_axes(values))
        per_output = (values["ic"], *spatial)
        oc = values["oc"]
        return Shape(
            {"src": (batch, *per_output), "weights": (oc, *per_output), "dst": (batch, oc)}
        )
    return _windowed(kind, values, batch)


def parse_image(text: str) -> Shape:
    """Read the descriptor of a normalization or a resampling, such as `mb1ic8_ih4oh8_iw4ow8`."""
    values = _key_values("image", text)
    if "ic" not in values:
        raise InputError("ic is missing")
    head, axes = (values.get("mb", 2), values["ic"]), _present_axes(values)
    src = [values.get("i" + axis, 0) for axis in axes]
    dst = [values.get("o" + axis, size) for axis, size in zip(axes, src, strict=True)]
    groups = {"groups": values["g"]} if "g" in values else {}
    return Shape({"src": (*head, *src), "dst": (*head, *dst)}, groups)


def _key_values(kind: str, text: str) -> dict[str, int]:
    values, position = {}, 0
    while position < len(text):
        pair = _PAIR.match(text, position)
        if not pair:
            raise InputError(f"expected a key and a number at {quote(text[position:])}")
        if pair[1] not in _KEYS[kind]:
            raise InputError(f"{kind} has no key {quote(pair[1])}")
        values[pair[1]] = parse_int(pair[2], pair[1])
        position = pair.end()
    return values


def _present_axes(values: dict[str, int], quantities: str = "iokpd") -> str:
    """The letter whose values describe each spatial axis: `hh` where w copies h.

    An axis is present if it has a stride, or one of `quantities`.
    """
    present = "".join(
        axis
        for axis in "dhw"
        if any(values.get(quantity + axis) for quantity in quantities)
        or values.get("s" + axis, 1) != 1
    )
    if present in ("dh", "dw"):
        raise InputError("a depth needs both a height and a width, or neither")
    return {"h": "hh", "d": "ddd"}.get(present, present)


def _truncated(dividend: int, divisor: int) -> int:
    """The quotient as in C, which rounds towards zero."""
    return dividend // divisor if dividend >= 0 else -(-dividend // divisor)


def _axis(values: dict[str, int], letter: str, transposed: bool) -> _Axis:
    source, kernel, output = (values.get(quantity + letter, 0) for quantity in "iko")
    stride, dilation = values.get("s" + letter, 1), values.get("d" + letter, 0) + 1
    for quantity, value in (("i", source), ("k", kernel), ("s", stride)):
        if not value:
            raise InputError(f"{quantity}{letter} is missing or 0")
    extent = (kernel - 1) * dilation + 1
    before = values.get("p" + letter, None if output else 0)
    if not output:
        padding = 2 * (before or 0)
        if transposed:
            output = (source - 1) * stride + extent - padding
        else:
            output = _truncated(source + padding - extent, stride) + 1
        if output <= 0:
            raise InputError(f"no window fits along {letter}: the output size would be {output}")
    narrow, wide = (source, output) if transposed else (output, source)
    total = (narrow - 1) * stride + extent - wide
    if before is None:
        before = _truncated(total, 2)
    after = total - before
    if after <= -stride and not transposed:  # the least cropping that gives the same output size
        after += stride - 1
    return _Axis(source, output, kernel, stride, dilation, before, after)


def _windowed(kind: str, values: dict[str, int], batch: int) -> Shape:
    letters = _present_axes(values, "iokp" if kind == "pool" else "iokpd")
    axes = [_axis(values, letter, kind == "deconv") for letter in letters]
    if not axes:
        raise InputError("it needs a spatial axis, such as ih8kh3")
    ic, oc = values["ic"], values.get("oc", values["ic"])
    kernel = tuple(axis.kernel for axis in axes)
    dims = {"src": (batch, ic, *(axis.source for axis in axes))}
    window: dict[str, Any] = {
        "strides": tuple(axis.stride for axis in axes),
        "dilation": tuple(axis.dilation for axis in axes),
        "padding": tuple((axis.before, axis.after) for axis in axes),
    }
    if kind == "pool":
        window["kernel"] = kernel
    else:
        groups = window["groups"] = values.get("g") or 1
        if ic % groups or oc % groups:
            raise InputError(f"g{groups} must divide both ic{ic} and oc{oc}")
        channels = (oc, ic // groups) if kind == "conv" else (ic, oc // groups)
        dims["weights"] = channels + kernel
    if kind == "deconv":
        extra = [min(max(-axis.after, 0), max(axis.stride, axis.dilation) - 1) for axis in axes]
        window["padding"] = tuple((a.before, a.after + n) for a, n in zip(axes, extra, strict=True))
        window["output_padding"] = tuple(extra)
    dims["dst"] = (batch, oc, *(axis.output for axis in axes))
    return Shape(dims, window)


def _matmul(text: str, first: int) -> Shape:
    operands = [parse_dims(part) for part in text.split(":")]
    if len(operands) not in (2, 3) or len({len(dims) for dims in operands}) != 1:
        raise InputError("matmul needs MxK:KxN, with as many batch dims on each side")
    src, weights = operands[:2]
    if len(src) < 2 or src[-1] != weights[-2]:
        raise InputError("matmul needs MxK:KxN, with the same K on both sides")
    batch = tuple(b if a == 1 else a for a, b in zip(src[:-2], weights[:-2], strict=True))
    dst = operands[2] if len(operands) == 3 else (*batch, src[-2], weights[-1])
    if first:
        if batch and weights[0] != 1:
            weights = (first, *weights[1:])
        src, dst = (first, *src[1:]), (first, *dst[1:])
    return Shape({"src": src, "weights": weights, "dst": dst})
