"""Post-ops, scales and zero points as oneDNN spells them, in benchdnn's options and in its logs."""

import re
from collections.abc import Iterator, Mapping

from primdnn.engine.describe.attr import BINARY_ALGORITHMS

from .problem import (
    InputError,
    Step,
    Tensor,
    UnsupportedError,
    parse_dtype,
    parse_float,
    parse_int,
    quote,
)
from .tags import parse_layout

_ARGUMENTS = {"src0": "src", "src": "src0", "wei": "weights"}
_POLICY_MASKS = {"common": 0, "host_scalar": 0}
_POLICY_MASKS |= {"per_w": 8, "per_mb_w": 9, "per_spatial": 12, "per_mb_spatial": 13}
_TAKE_ALPHA = ("relu", "elu", "swish", "soft_relu")
_TAKE_ALPHA_AND_BETA = ("clip", "clip_v2", "linear", "pow", "hardswish", "hardsigmoid")
_ELTWISE_ALIASES = {
    "brelu": "bounded_relu",
    "clamp": "clip",
    "gelu": "gelu_tanh",
    "hswish": "hardswish",
    "soft_relu_v2": "soft_relu",
    "srelu": "soft_relu",
}
# Stand-ins for the values that the oldest logs leave out. They do not change the work.
_UNLOGGED_VALUES = {"bounded_relu": (6.0,), "clip": (0.0, 6.0), "linear": (1.0, 0.0)}
# A plus sign joins entries, unless it belongs to a number, as in 1e+06.
_JOINER = re.compile(r"(?<![0-9.][eE])(?<!:)\+")


def parse_eltwise(name: str, values: tuple[float, ...] | None) -> Step:
    """An algorithm of any oneDNN release as one of ours, with the values that it takes.

    oneDNN writes or omits zeros freely. `values` is None where a log has no place for them.
    """
    name = name.removesuffix("_use_dst_for_bwd").removesuffix("_dst")
    name = _ELTWISE_ALIASES.get(name, name)
    if values is None:
        values = _UNLOGGED_VALUES.get(name, ())
    alpha, beta = (*values, 0.0, 0.0)[:2]
    if name == "bounded_relu":
        return Step("clip", (0.0, alpha))
    if name == "logsigmoid":
        return Step("soft_relu", (-1.0,))
    # Before oneDNN 3, these two took no values, and logs show zeros in their place.
    is_unset = not values or (name in ("soft_relu", "hardswish") and not alpha and not beta)
    if is_unset and name not in ("clip", "clip_v2", "linear", "pow"):
        return Step(name)
    count = 2 if name in _TAKE_ALPHA_AND_BETA else int(name in _TAKE_ALPHA)
    return Step(name, (alpha, beta)[:count])


def parse_post_ops(text: str, dst: Tensor) -> tuple[Step, ...]:
    """Read `sum:0.5+relu+add:f32:per_oc`. A log's `eltwise_` and `binary_` prefixes may stay."""
    entries = _JOINER.split(text) if text else ()
    return tuple(step for entry in entries for step in _post_op(entry, dst))


def _post_op(entry: str, dst: Tensor) -> Iterator[Step]:
    spelled, *fields = entry.split(":")
    name = spelled.lower().removeprefix("eltwise_").removeprefix("binary_")
    if name == "select" or name.startswith(("dw", "depthwise")) or name.endswith("_inplace"):
        raise UnsupportedError(f"there is no post-op {quote(name)}")
    # `pow` and `prelu` have two forms, and the binary one names a type first.
    names_type = bool(fields and re.fullmatch(r"[a-z]+[0-9]+", fields[0]))
    if name in BINARY_ALGORITHMS and (names_type or name not in ("pow", "prelu")):
        if not 1 <= len(fields) <= 3:
            raise InputError(f"post-op {quote(entry)} must be ALG:TYPE[:MASK[:TAG]]")
        yield Step(name, operand=_operand(dst, *fields))
    elif name == "prelu" and len(fields) <= 2:
        yield Step(name, operand=_operand(dst, "f32", *fields))
    elif len(fields) > 3:
        raise InputError(f"post-op {quote(entry)} has more than the three values that it takes")
    elif name == "sum":
        if fields[2:] not in ([], [dst.dtype], ["undef"]):
            raise UnsupportedError(f"post-op {quote(entry)} reads {dst.dtype} as another type")
        scale, zero_point = [*fields, *("1", "0")[len(fields) :]][:2]
        values = parse_float(scale, "a sum's scale"), parse_float(zero_point, "a sum's zero point")
        yield Step(name, values)
    else:
        what = f"a value of post-op {quote(name)}"
        numbers = tuple(parse_float(field, what, finite=False) for field in fields)
        yield parse_eltwise(name, numbers[:2])
        if numbers[2:] not in ((), (1,)):  # a scale for the result
            yield Step("linear", (numbers[2], 0.0))


def _operand(dst: Tensor, dtype: str, policy: str = "common", tag: str = "any") -> Tensor:
    axes = parse_axes(policy, len(dst.dims), channel_axis=1)
    dims = tuple(size if axis in axes else 1 for axis, size in enumerate(dst.dims))
    return Tensor(dims, parse_dtype(dtype), None if tag == "any" else parse_layout(tag, len(dims)))


def parse_quantization(
    text: str, kind: str, tensors: Mapping[str, Tensor]
) -> dict[str, tuple[int, ...]]:
    """Read `src:common+wei:per_oc` or `src0:0:f32+wei:1:f32` into the axes of each argument.

    A value or a type may follow the mask. Neither changes the work.
    """
    result: dict[str, tuple[int, ...]] = {}
    for entry in filter(None, _JOINER.split(text)):
        spelled, policy, *details = f"{entry}:".split(":")
        name = spelled.removeprefix("m")  # a concat's sources are msrc0, msrc1...
        name = name if name in tensors else _ARGUMENTS.get(name, "")
        if spelled.startswith("attr_post_op") or policy in ("mx", "dynamic_fp"):
            raise UnsupportedError(f"there is no quantization such as {quote(entry)}")
        if name not in tensors:
            raise InputError(f"{kind} has no argument {quote(spelled)} to quantize")
        if any(re.fullmatch(r"[0-9]+(x[0-9]+)+", detail) for detail in details):
            raise UnsupportedError(f"{quote(entry)} has a value for each group of elements")
        rank = len(tensors[name].dims)
        if name == "weights" and kind != "matmul":
            # oneDNN's weights lead with (groups and) output channels; ours have them in one axis.
            varies = parse_axes(policy, rank + 1, channel_axis=0)
            result[name] = ((1,) if kind == "deconv" else (0,)) if varies else ()
        else:
            result[name] = parse_axes(policy, rank, rank - 1 if kind == "matmul" else 1)
    return result


def parse_axes(policy: str, rank: int, channel_axis: int) -> tuple[int, ...]:
    """The axes that a mask has bits for, or that a policy such as `per_oc` stands for."""
    masks = {
        **_POLICY_MASKS,
        "per_oc": 1 << channel_axis,
        "per_ocic": 3 << max(channel_axis - 1, 0),
        "per_tensor": (1 << rank) - 1,
    }
    if listed := re.fullmatch("per_dim_([0-9]+)", policy):
        masks[policy] = sum(1 << int(digit) for digit in set(listed[1]))
    mask = masks[policy] if policy in masks else parse_int(policy, "a mask or policy")
    if mask >> rank:
        raise UnsupportedError(f"mask {quote(policy)} names an axis beyond the {rank} there are")
    return tuple(axis for axis in range(rank) if mask >> axis & 1)
