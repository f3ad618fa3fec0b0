"""The tensors on a line of a oneDNN log, in the spelling of every release."""

import re
from dataclasses import dataclass

from .problem import InputError, Tensor, parse_dtype, parse_int, quote
from .tags import in_letters, own_weights_axes, own_weights_tag

# `src:f32` since oneDNN 3.6, and `src_f32` before.
_TENSOR = re.compile(
    r"(?P<name>[a-z_]{1,30}?[0-9]{0,9})[_:](?P<dtype>[a-z]{1,9}[0-9]\w{0,9}|undef|bool|boolean|bin)"
    r":(?P<properties>[apo0]*):(?P<form>\w*):(?P<tag>[^:]*)"
    r"(?::(?P<strides>-?[0-9]+(?:x-?[0-9]+)*)(?=:))?(?P<flags>.*)"
)
_NAMES = {"wei": "weights", "bia": "bias", "data": "src", "in": "src", "out": "dst"}
# These follow from the others.
_IMPLIED = ("ws", "stats", "diff", "scale", "shift")


@dataclass(frozen=True)
class Operand:
    """A tensor as the log gives it, without dims. `tag` is empty for a library's private layout."""

    dtype: str
    tag: str
    was_any: bool = False
    strides: tuple[int, ...] = ()
    bias_mask: str = ""


def read_operands(text: str, impl: str) -> dict[str, Operand]:
    """The tensors by name. Several sources are also `src0`, `src1` and so on."""
    words = text.split()
    if words and all(word.count(":") == 1 for word in words):
        found = _mkldnn_operands(dict(word.split(":") for word in words), impl)
    else:
        found = [pair for word in words if (pair := _onednn_operand(word))]
    found = [(_NAMES.get(name, name), operand) for name, operand in found]
    operands = dict(reversed(found))
    sources = [operand for name, operand in found if name == "src"]
    operands = {f"src{i}": operand for i, operand in enumerate(sources)} | operands
    if sources:
        operands.setdefault("dst", sources[0])
    return operands


def _onednn_operand(word: str) -> tuple[str, Operand] | None:
    match = _TENSOR.fullmatch(word)
    if not match:
        raise InputError(f"cannot read the tensor {quote(word)}")
    name = match["name"].removeprefix("diff_")
    if match["dtype"] == "undef" or name in _IMPLIED:
        return None
    strides = tuple(
        (-1 if step.startswith("-") else 1) * parse_int(step.removeprefix("-"), "each stride")
        for step in (match["strides"].split("x") if match["strides"] else ())
    )
    tag = in_letters(match["tag"]) if match["form"] == "blocked" else ""
    was_any, mask = "a" in match["properties"], match["flags"].partition("_mask")[2]
    return name, Operand(parse_dtype(match["dtype"]), tag, was_any, strides, mask)


def _mkldnn_operands(words: dict[str, str], impl: str) -> list[tuple[str, Operand]]:
    """Read MKL-DNN 0.x's `fsrc:nChw8c` and `in:f32_nchw`.

    Most of its lines give no types, but the implementation's name tells 8-bit and bf16 work apart.
    """
    found, given_type = [], words.pop("dt", "")
    is_integer = "int8" in impl or "s32" in impl
    for key, layout in words.items():
        name = "data" if key == "fmt" else key.removeprefix("f")
        if key in ("in", "out"):
            dtype, _, layout = layout.partition("_")
        elif is_integer:
            is_signed = name == "wei" or (name == "src" and "_s8s8" in words.get("fwei", ""))
            dtype = "s32" if name == "bia" else "s8" if is_signed else "u8"
        else:
            dtype = given_type or ("bf16" if "bf16" in impl and name != "bia" else "f32")
        if layout != "undef" and name not in _IMPLIED:
            # `blocked` stood for any strides at all, which the line does not give.
            tag = in_letters(layout.removesuffix("_s8s8"))
            found.append((name, Operand(parse_dtype(dtype), tag, was_any=layout == "blocked")))
    return found


def as_tensor(kind: str, name: str, operand: Operand, dims: tuple[int, ...]) -> Tensor:
    """Keep the layouts that the program chose. Where the library chose, so do we."""
    dtype, tag, strides = operand.dtype, operand.tag, operand.strides
    if name == "bias":
        return Tensor(dims, dtype)
    if kind == "reorder":
        if tag and (not strides or not tag.islower()):
            return Tensor(dims, dtype, tag)
        if tag or operand.was_any:
            return Tensor(dims, dtype, strides=strides or None)
        return Tensor(dims, dtype, "packed" if name == "dst" else None)
    if operand.was_any or not tag.islower():
        return Tensor(dims, dtype, "any")
    if name == "weights" and kind in ("conv", "deconv") and len(tag) - len(dims) in (0, 1):
        return _weights(operand, dims, transposed=kind == "deconv")
    if len(tag) != len(dims):
        return Tensor(dims, dtype, "any")
    return Tensor(dims, dtype, strides=strides) if strides else Tensor(dims, dtype, tag)


def _weights(operand: Operand, dims: tuple[int, ...], *, transposed: bool) -> Tensor:
    """oneDNN's convolution weights have an axis for the groups, and lead with the outputs."""
    if len(operand.strides) == len(operand.tag):
        steps = operand.strides[-len(dims) :]
        axes = own_weights_axes(list(range(len(dims))), len(dims), transposed=transposed) or []
        return Tensor(dims, operand.dtype, strides=tuple(steps[axis] for axis in axes))
    tag = own_weights_tag(operand.tag, len(dims), transposed=transposed)
    return Tensor(dims, operand.dtype, tag or "any")
