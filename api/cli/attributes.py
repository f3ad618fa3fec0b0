"""Layout tags and attributes as oneDNN spells them, in benchdnn's options and in its logs."""

import string
from collections.abc import Mapping

from primdnn.engine.describe.attr import BINARY_ALGORITHMS

from .problem import InputError, Step, Tensor, parse_dtype, parse_float, parse_int, quote

_ELTWISE_ALIASES = {"srelu": "soft_relu", "gelu": "gelu_tanh"}
_ARGUMENTS = {"src": "src", "src0": "src", "wei": "weights", "dst": "dst"}
_POLICY_MASKS = {"common": 0, "per_dim_0": 1, "per_dim_1": 2, "per_dim_01": 3, "per_dim_2": 4}
_TAKE_ALPHA = ("relu", "elu", "swish", "soft_relu")
_TAKE_ALPHA_AND_BETA = ("clip", "clip_v2", "linear", "pow", "hardswish", "hardsigmoid")


def expand_tag(tag: str, rank: int) -> str:
    """Write out the `x` of a tag such as `axb`, which stands for the remaining axes."""
    if "x" not in tag:
        return tag
    letters = string.ascii_lowercase[:rank]
    rest = "".join(letter for letter in letters if letter not in tag.lower())
    if rank == 1 and tag in ("abx", "axb"):
        return "a"
    return tag.replace("x", rest)


def eltwise_values(algorithm: str, values: tuple[float, ...]) -> tuple[float, ...]:
    """Those of alpha and beta that the algorithm takes. oneDNN writes or omits zeros freely."""
    count = 2 if algorithm in _TAKE_ALPHA_AND_BETA else int(algorithm in _TAKE_ALPHA)
    if not values and algorithm not in ("clip", "clip_v2", "linear", "pow"):
        return ()
    return (*values, 0.0, 0.0)[:count]


def parse_post_ops(text: str, dst: Tensor) -> tuple[Step, ...]:
    """Read `sum:0.5+relu+add:f32:per_oc`. A log's `eltwise_` and `binary_` prefixes may stay."""
    return tuple(_post_op(entry, dst) for entry in text.split("+")) if text else ()


def _post_op(entry: str, dst: Tensor) -> Step:
    name, *fields = entry.split(":")
    name = name.lower().removeprefix("eltwise_").removeprefix("binary_")
    if name in BINARY_ALGORITHMS:
        if not 1 <= len(fields) <= 3:
            raise InputError(f"post-op {quote(entry)} must be ALG:TYPE[:MASK[:TAG]]")
        axes = _axes(fields[1] if fields[1:] else "common", len(dst.dims), channel_axis=1)
        dims = tuple(size if axis in axes else 1 for axis, size in enumerate(dst.dims))
        tag = expand_tag(fields[2], len(dims)) if fields[2:] and fields[2] != "any" else None
        return Step(name, operand=Tensor(dims, parse_dtype(fields[0]), tag))
    if name == "sum" and fields[2:] == [dst.dtype]:
        fields.pop()
    if name == "sum":
        fields += ["1", "0"][len(fields) :]
    if len(fields) > 2:
        raise InputError(f"post-op {quote(entry)} has more than the two values that it takes")
    name = _ELTWISE_ALIASES.get(name, name)
    values = tuple(parse_float(value, f"a value of post-op {quote(name)}") for value in fields)
    return Step(name, values if name == "sum" else eltwise_values(name, values))


def parse_quantization(
    text: str, kind: str, tensors: Mapping[str, Tensor]
) -> dict[str, tuple[int, ...]]:
    """Read `src:common+wei:per_oc` or `src0:0:f32+wei:1:f32` into the axes of each argument.

    What follows the mask is a value or a type, and changes nothing about the work.
    """
    result: dict[str, tuple[int, ...]] = {}
    for entry in filter(None, text.split("+")):
        spelled, _, rest = entry.partition(":")
        name = spelled if spelled in tensors else _ARGUMENTS.get(spelled, "")
        if name not in tensors:
            raise InputError(f"{kind} has no argument {quote(spelled)} to quantize")
        rank, policy = len(tensors[name].dims), rest.partition(":")[0]
        if name == "weights" and kind != "matmul":
            # oneDNN's weights lead with (groups and) output channels; ours have them in one axis.
            varies = policy not in ("0", "common") and _axes(policy, 2, channel_axis=0)
            result[name] = ((1,) if kind == "deconv" else (0,)) if varies else ()
        else:
            result[name] = _axes(policy, rank, rank - 1 if kind == "matmul" else 1)
    return result


def _axes(policy: str, rank: int, channel_axis: int) -> tuple[int, ...]:
    masks = {**_POLICY_MASKS, "per_oc": 1 << channel_axis, "per_tensor": (1 << rank) - 1}
    mask = masks[policy] if policy in masks else parse_int(policy, "a mask or policy")
    if mask >> rank:
        raise InputError(f"mask {quote(policy)} names an axis beyond the {rank} that there are")
    return tuple(axis for axis in range(rank) if mask >> axis & 1)
