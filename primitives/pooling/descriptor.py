"""`PoolingDesc`, and its problem."""

from dataclasses import dataclass
from math import prod

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_prop_kind, parse_tensor
from primdnn.engine.describe.problem import Problem, output_desc
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import InvalidArgumentsError, UnimplementedError
from primdnn.engine.tensor.data_type import S32, U8
from primdnn.engine.tensor.memory_desc import MemoryDesc, channels_last, dense
from primdnn.primitives.common.gradients import check_data_gradient
from primdnn.primitives.common.window import (
    Padding,
    PerAxis,
    parse_padding,
    sliding_windows,
    spatial_dims,
)

ALGORITHMS = ("max", "avg_include_padding", "avg_exclude_padding")


@dataclass(frozen=True, kw_only=True)
class PoolingDesc(Descriptor):
    """Max or average pooling over 1 to 3 spatial axes. `strides=None` means the kernel.

    The overhang of `ceil_mode` never counts in an average. A window that holds only padding gives
    -inf or the least integer for `max`, and real zero for an average. NaN propagates. The gradient
    of `max` goes to the first largest element.
    """

    kind = "pooling"
    parsers = {
        "prop_kind": parse_prop_kind,
        "algorithm": parse.one_of(ALGORITHMS),
        "src": parse_tensor,
        "kernel": parse.integer_or_integers,
        "strides": parse.optional(parse.integer_or_integers),
        "padding": parse_padding,
        "dilation": parse.integer_or_integers,
        "ceil_mode": parse.flag,
    }

    prop_kind: PropKind | str = PropKind.FORWARD_INFERENCE
    algorithm: str
    src: MemoryDesc
    kernel: PerAxis
    strides: PerAxis | None = None
    padding: Padding = 0
    dilation: PerAxis = 1
    ceil_mode: bool = False

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        return PoolingProblem(self, attr, hint)


class PoolingProblem(Problem):
    """`src` and `dst` name the larger tensor and the pooled one, which may be gradients."""

    def __init__(self, desc: PoolingDesc, attr: Attr, hint: Problem | None) -> None:
        prop_kind, src = PropKind(desc.prop_kind), desc.src
        self.algorithm = desc.algorithm
        self.is_forward = prop_kind.is_forward
        self.windows = sliding_windows(
            spatial_dims("src", src),
            desc.kernel,
            desc.kernel if desc.strides is None else desc.strides,
            desc.dilation,
            desc.padding,
            ceil_mode=desc.ceil_mode,
        )
        self.taps = prod(w.kernel for w in self.windows)
        dims = (*src.dims[:2], *(w.output for w in self.windows))
        dst = output_desc("dst", desc.dst, dims, src.dtype)

        workspace = None
        if desc.algorithm == "max" and prop_kind is not PropKind.FORWARD_INFERENCE:
            if self.taps >= 1 << 31:
                raise UnimplementedError(f"kernel has {self.taps} taps, too many for a workspace")
            # One layout whatever the implementation, so that any two passes can share it.
            workspace = dense(dims, U8 if self.taps <= 255 else S32, channels_last(len(dims)))

        if self.is_forward:
            self.src, self.dst = "src", "dst"
            outputs = {"dst": dst, "workspace": workspace}
            super().__init__(attr, {"src": src}, outputs, post_ops=True, quantized=("src", "dst"))
            return
        check_data_gradient("pooling", prop_kind, src, dst)
        if (
            workspace
            and isinstance(hint, PoolingProblem)
            and (hint.args.get("workspace"), hint.windows) != (workspace, self.windows)
        ):
            raise InvalidArgumentsError(
                "hint has no workspace for this problem: it must be the same max pooling, "
                "with prop_kind forward_training"
            )
        self.src, self.dst = "diff_src", "diff_dst"
        super().__init__(attr, {"diff_dst": dst, "workspace": workspace}, {"diff_src": src})
