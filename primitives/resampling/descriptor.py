"""`ResamplingDesc`, and its problem."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, isfinite
from typing import Any, NamedTuple

from primdnn.cdefs import lib
from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_prop_kind, parse_tensor
from primdnn.engine.describe.problem import Problem, of_any_type, output_desc
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import InvalidArgumentsError, UnimplementedError, invalid, shown
from primdnn.engine.tensor.layout import Dims
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.primitives.common.gradients import check_data_gradient
from primdnn.primitives.common.window import PerAxis, per_axis, spatial_dims

# The longest spatial axis. Positions then fit in 32 bits, and products of two in 64.
MAX_SIZE = 1 << 30
# The inputs that an output reads along one axis.
TAPS = {"nearest": 1, "linear": 2, "cubic": 4}
COORDINATES = (
    "half_pixel",
    "align_corners",
    "asymmetric",
    "pytorch_half_pixel",
    "half_pixel_symmetric",
)
ROUNDINGS = ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
Scales = float | Sequence[float]


def _parse_scales(name: str, value: Any) -> float | tuple[float, ...]:
    return (parse.tuple_of(parse.number) if parse.is_sequence(value) else parse.number)(name, value)


@dataclass(frozen=True, kw_only=True)
class ResamplingDesc(Descriptor):
    """Resizes 1 to 3 spatial axes by `nearest`, `linear` or `cubic`, with no antialiasing.

    `scales` says how much each axis grows, and `output_size` defaults to the sizes times the
    scales, rounded down. `coordinates` and `rounding` take the names of ONNX's Resize. `rounding`
    is for `nearest`: None is `floor` for `asymmetric`, and otherwise `round_prefer_ceil`. So the
    defaults are PyTorch's `nearest-exact`, and its `align_corners=False`.
    """

    kind = "resampling"
    parsers = {
        "prop_kind": parse_prop_kind,
        "algorithm": parse.one_of(TAPS),
        "src": parse_tensor,
        "output_size": parse.optional(parse.integer_or_integers),
        "scales": parse.optional(_parse_scales),
        "coordinates": parse.one_of(COORDINATES),
        "rounding": parse.optional(parse.one_of(ROUNDINGS)),
        "cubic_coefficient": parse.number,
    }

    prop_kind: PropKind | str = PropKind.FORWARD_INFERENCE
    algorithm: str
    src: MemoryDesc
    output_size: PerAxis | None = None
    scales: Scales | None = None
    coordinates: str = "half_pixel"
    rounding: str | None = None
    cubic_coefficient: float = -0.75

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return ResamplingProblem(self, attr)


class Sampling(NamedTuple):
    """C's `struct sampling`. The last three have a value for each of three axes."""

    algorithm: int
    coordinates: int
    rounding: int
    cubic_coefficient: float
    scales: tuple[float, ...]
    inputs: Dims
    outputs: Dims


def _scales_and_sizes(desc: ResamplingDesc, inputs: Dims) -> tuple[tuple[float, ...], Dims]:
    """A scale of 0 stands for the ratio of the sizes."""
    rank, scales = len(inputs), desc.scales
    if scales is None:
        if desc.output_size is None:
            raise InvalidArgumentsError("output_size and scales are None, but one must be given")
        return (0,) * rank, per_axis("output_size", desc.output_size, rank)
    each = tuple(scales) if isinstance(scales, Sequence) else (scales,) * rank
    if len(each) != rank:
        raise invalid(
            "scales", scales, f"it needs a number, or one for each of {rank} spatial axes"
        )
    if not all(1 / MAX_SIZE <= scale <= MAX_SIZE for scale in each):
        raise invalid("scales", scales, f"each must be from 1/{MAX_SIZE} to {MAX_SIZE}")
    outputs = tuple([floor(size * scale) for size, scale in zip(inputs, each, strict=True)])
    if desc.output_size is not None:
        outputs = per_axis("output_size", desc.output_size, rank)
    elif 0 in outputs:
        raise invalid("scales", scales, f"each must leave at least one element of {shown(inputs)}")
    is_used = desc.coordinates != "align_corners"
    return tuple(
        scale if is_used and (scale, size) != (1, output) else 0
        for scale, size, output in zip(each, inputs, outputs, strict=True)
    ), outputs


class ResamplingProblem(Problem):
    """`source` names the tensor that is read."""

    def __init__(self, desc: ResamplingDesc, attr: Attr) -> None:
        prop_kind, src = PropKind(desc.prop_kind), desc.src
        inputs = spatial_dims("src", src)
        if 0 in inputs:
            raise InvalidArgumentsError(
                f"src has dims {shown(src.dims)}, so it has nothing to sample"
            )
        scales, outputs = _scales_and_sizes(desc, inputs)
        if max(*inputs, *outputs) > MAX_SIZE:
            raise UnimplementedError(f"a spatial axis may have at most {MAX_SIZE} elements")
        if not isfinite(desc.cubic_coefficient):
            raise invalid("cubic_coefficient", desc.cubic_coefficient, "it must be finite")
        usual_rounding = "floor" if desc.coordinates == "asymmetric" else "round_prefer_ceil"
        missing = 3 - len(inputs)
        self.sampling = Sampling(
            getattr(lib, f"RESAMPLING_{desc.algorithm.upper()}"),
            getattr(lib, f"COORDINATES_{desc.coordinates.upper()}"),
            getattr(lib, f"ROUNDING_{(desc.rounding or usual_rounding).upper()}"),
            desc.cubic_coefficient,
            (0,) * missing + scales,
            (1,) * missing + inputs,
            (1,) * missing + outputs,
        )
        dst = output_desc("dst", desc.dst, (*src.dims[:2], *outputs), src.dtype)
        self.taps, self.is_forward = TAPS[desc.algorithm], prop_kind.is_forward
        self.source = "src" if self.is_forward else "diff_dst"
        self.only_moves = self.is_forward and self.taps == 1 and not attr.post_ops
        if self.is_forward:
            types = of_any_type("src", "dst") if self.only_moves else None
            super().__init__(attr, {"src": src}, {"dst": dst}, post_ops=True, types=types)
        else:
            check_data_gradient("resampling", prop_kind, src, dst)
            super().__init__(attr, {"diff_dst": dst}, {"diff_src": src})
