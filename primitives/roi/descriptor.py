"""`RoiPoolingDesc` and `RoiAlignDesc`, and their problem."""

from dataclasses import dataclass
from math import prod

import numpy as np

from primdnn.engine import parse
from primdnn.engine.describe.attr import Attr
from primdnn.engine.describe.descriptor import Descriptor, parse_prop_kind, parse_tensor
from primdnn.engine.describe.problem import Problem, output_desc
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import InvalidArgumentsError, UnimplementedError, invalid, shown
from primdnn.engine.tensor.data_type import S32
from primdnn.engine.tensor.memory_desc import MemoryDesc, channels_last, dense
from primdnn.primitives.common.gradients import check_data_gradient
from primdnn.primitives.common.window import PerAxis, per_axis

MAX_SAMPLING_RATIO = 1024
_FLOAT32 = np.finfo(np.float32)


@dataclass(frozen=True, kw_only=True)
class _RoiDesc(Descriptor):
    parsers = {
        "prop_kind": parse_prop_kind,
        "src": parse_tensor,
        "rois": parse_tensor,
        "output_size": parse.integer_or_integers,
        "spatial_scale": parse.number,
    }

    prop_kind: PropKind | str = PropKind.FORWARD_INFERENCE
    algorithm: str
    src: MemoryDesc
    rois: MemoryDesc
    output_size: PerAxis
    spatial_scale: float = 1.0


@dataclass(frozen=True, kw_only=True)
class RoiPoolingDesc(_RoiDesc):
    """The `max` of each bin of each box, or one `bilinear` sample of it.

    `rois` has rows of (batch, x1, y1, x2, y2). `bin_edges` is `exact` as in OpenVINO, or `float` as
    in torchvision and ONNX. `bilinear` takes coordinates from 0 to 1, and ignores `spatial_scale`.
    """

    kind = "roi_pooling"
    parsers = {
        **_RoiDesc.parsers,
        "algorithm": parse.one_of(("max", "bilinear")),
        "bin_edges": parse.one_of(("exact", "float")),
    }

    bin_edges: str = "exact"

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        method = f"max_{self.bin_edges}" if self.algorithm == "max" else "bilinear"
        return RoiProblem(self, attr, hint, method)


@dataclass(frozen=True, kw_only=True)
class RoiAlignDesc(_RoiDesc):
    """The `avg` or the `max` of bilinear samples in each bin of each box.

    `rois` has rows of (batch, x1, y1, x2, y2). A bin has `sampling_ratio` samples on each axis, or
    for 0 its size rounded up. `aligned` moves the scaled boxes back by half a pixel.
    """

    kind = "roi_align"
    parsers = {
        **_RoiDesc.parsers,
        "algorithm": parse.one_of(("avg", "max")),
        "sampling_ratio": parse.integer,
        "aligned": parse.flag,
    }

    sampling_ratio: int = 0
    aligned: bool = True

    def problem(self, attr: Attr, hint: Problem | None) -> Problem:
        """Checks the problem as a whole."""
        if not 0 <= self.sampling_ratio <= MAX_SAMPLING_RATIO:
            rule = f"it must be from 0 to {MAX_SAMPLING_RATIO}"
            raise invalid("sampling_ratio", self.sampling_ratio, rule)
        problem = RoiProblem(self, attr, hint, f"align_{self.algorithm}")
        problem.sampling_ratio, problem.aligned = self.sampling_ratio, self.aligned
        return problem


class RoiProblem(Problem):
    """`method` is a name of C's `enum roi_algorithm`. `src` and `dst` may name gradients."""

    sampling_ratio = 0
    aligned = False

    def __init__(self, desc: _RoiDesc, attr: Attr, hint: Problem | None, method: str) -> None:
        prop_kind, src, rois = PropKind(desc.prop_kind), desc.src, desc.rois
        if len(src.dims) != 4:
            raise InvalidArgumentsError(
                f"src has dims {shown(src.dims)}, but it needs (N, C, H, W)"
            )
        if len(rois.dims) != 2 or rois.dims[1] != 5:
            raise InvalidArgumentsError(
                f"rois has dims {shown(rois.dims)}, but it needs rows of (batch, x1, y1, x2, y2)"
            )
        self.method, self.is_forward = method, prop_kind.is_forward
        self.spatial_scale = 1.0 if method == "bilinear" else desc.spatial_scale
        if not float(_FLOAT32.tiny) <= self.spatial_scale <= float(_FLOAT32.max):
            raise invalid("spatial_scale", desc.spatial_scale, "it must be a positive, finite f32")
        dims = (rois.dims[0], src.dims[1], *per_axis("output_size", desc.output_size, 2))
        dst = output_desc("dst", desc.dst, dims, src.dtype)
        if dst.dtype is not src.dtype:
            raise UnimplementedError(f"dst is {dst.dtype}, but it must be {src.dtype} like src")
        if src.dtype is S32:
            raise UnimplementedError("src is s32, but it must be a float type or an 8-bit one")

        workspace = None
        if method.startswith("max") and prop_kind is not PropKind.FORWARD_INFERENCE:
            if prod(src.dims[2:]) >= 1 << 31:
                raise UnimplementedError(f"src has dims {src.dims}, too large for a workspace")
            workspace = dense(dims, S32, channels_last(4))

        if self.is_forward:
            self.src, self.dst = "src", "dst"
            super().__init__(attr, {"src": src, "rois": rois}, {"dst": dst, "workspace": workspace})
            return
        check_data_gradient(desc.kind, prop_kind, src)
        if workspace is None and method != "align_avg":
            raise UnimplementedError(f"{desc.kind} with {desc.algorithm} has no backward pass")
        if workspace and hint and hint.args.get("workspace") != workspace:
            raise InvalidArgumentsError(
                "hint has no workspace for this problem: it must be the same max ROI pooling, "
                "with prop_kind forward_training"
            )
        self.src, self.dst = "diff_src", "diff_dst"
        inputs = {"diff_dst": dst, "rois": rois, "workspace": workspace}
        super().__init__(attr, inputs, {"diff_src": src})
