"""`ReorderDesc`, `CastDesc`, `TransposeDesc` and `ReshapeDesc`, and their problems."""

from collections.abc import Sequence
from dataclasses import dataclass

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_tensor
from primdnn.engine.describe.problem import Problem, of_any_type, output_desc
from primdnn.engine.errors import invalid
from primdnn.engine.tensor.data_type import DataType
from primdnn.engine.tensor.memory_desc import MemoryDesc, infer_dims

_TYPES = of_any_type("src", "dst")


def _check_readable(src: MemoryDesc) -> None:
    if src.packing:
        raise invalid("src", src, "a packed layout can be reordered into, and not out of")


@dataclass(frozen=True, kw_only=True)
class ReorderDesc(Descriptor):
    """A copy into another layout or type. `dst_scale` quantizes, and `src_scale` dequantizes."""

    kind = "reorder"
    parsers = {"src": parse_tensor}

    src: MemoryDesc

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        _check_readable(self.src)
        dst = output_desc("dst", self.dst, self.src.dims, self.src.dtype)
        # 4-bit codes can only change their layout.
        is_move = dst.dtype is self.src.dtype and not (
            attr.post_ops or attr.scales or attr.zero_points
        )
        return Problem(
            attr,
            {"src": self.src},
            {"dst": dst},
            post_ops=True,
            quantized=("src", "dst"),
            types=dict.fromkeys(_TYPES, tuple(DataType)) if is_move else _TYPES,
        )


@dataclass(frozen=True, kw_only=True)
class CastDesc(Descriptor):
    """A copy into the type of `dst`, as NumPy's `astype`: floats truncate, and integers wrap."""

    kind = "cast"
    parsers = {"src": parse_tensor}

    src: MemoryDesc

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        _check_readable(self.src)
        dst = output_desc("dst", self.dst, self.src.dims, self.src.dtype)
        return Problem(attr, {"src": self.src}, {"dst": dst}, types=_TYPES)


@dataclass(frozen=True, kw_only=True)
class TransposeDesc(Descriptor):
    """Axis i of `dst` is axis `axes[i]` of `src`; None reverses them. `any` is row-major."""

    kind = "transpose"
    parsers = {"src": parse_tensor, "axes": parse.optional(parse.integers)}

    src: MemoryDesc
    axes: Sequence[int] | None = None

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return TransposeProblem(self, attr)


class TransposeProblem(Problem):
    """`axes` names each axis of `src` once."""

    def __init__(self, desc: TransposeDesc, attr: Attr) -> None:
        src = desc.src
        _check_readable(src)
        self.axes = tuple(reversed(range(len(src.dims))) if desc.axes is None else desc.axes)
        dst = output_desc("dst", desc.dst, src.permute(self.axes).dims, src.dtype)
        super().__init__(attr, {"src": src}, {"dst": dst}, types=_TYPES)


@dataclass(frozen=True, kw_only=True)
class ReshapeDesc(Descriptor):
    """The same elements in row-major order, under a `shape` that may hold one -1.

    `dst` may be the memory of `src`. Nothing moves then, if every element is already in its place.
    """

    kind = "reshape"
    parsers = {"src": parse_tensor, "shape": parse.integer_or_integers}

    src: MemoryDesc
    shape: int | Sequence[int]

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        _check_readable(self.src)
        shape = (self.shape,) if isinstance(self.shape, int) else tuple(self.shape)
        dst = output_desc(
            "dst", self.dst, infer_dims("shape", shape, self.src.dims), self.src.dtype
        )
        problem = Problem(
            attr, {"src": self.src}, {"dst": dst}, in_place=[("dst", "src")], types=_TYPES
        )
        problem.reshapes = True
        return problem
