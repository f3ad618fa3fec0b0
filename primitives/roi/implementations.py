"""The implementations of ROI pooling and ROI align."""

from math import prod
from typing import Any

from primdnn.cdefs import ffi, lib
from primdnn.engine.dispatch.implementation import Config, Implementation, Reference
from primdnn.engine.jobs.program import Fault, Program
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div
from primdnn.engine.tensor.memory_desc import channels_last, is_contiguous_along
from primdnn.primitives.roi.descriptor import RoiProblem

NHWC = channels_last(4)
# No pixel's gradient can be a long sum if all the boxes together have only this many bins.
_FEW_BINS = 1024


def _add_box_check(problem: RoiProblem, program: Program) -> dict[str, Any]:
    """Adds the job that checks and copies the boxes. Returns the fields that every kernel takes."""
    tensors = program.tensors
    boxes, images = tensors["rois"].dims[0], tensors[problem.src].dims[0]
    params = {
        "algorithm": getattr(lib, f"ROI_{problem.method.upper()}"),
        "aligned": problem.aligned,
        "sampling_ratio": problem.sampling_ratio,
        "spatial_scale": problem.spatial_scale,
        "src": tensors[problem.src].struct(),
        "rois": tensors["rois"].struct(),
        "dst": tensors[problem.dst].struct(),
        "boxes": program.book("boxes", boxes * ffi.sizeof("struct roi_box")),
    }
    if "workspace" in tensors:
        params["workspace"] = tensors["workspace"].struct()

    def describe(fault: Fault) -> str:
        start = f"rois: box {fault.item} has"
        if fault.code == lib.ROI_BAD_BATCH:
            return f"{start} batch index {fault.value:g}, but src has a batch of {images}"
        return f"{start} the coordinate {fault.value:g}, but each must be finite after scaling"

    program.add_job("roi_check", params, items=1, cycles=0, describe_fault=describe)
    return params


class Channels(Implementation[RoiProblem, Config]):
    """A vector across channels, in f32. The result is transposed while it is in cache."""

    name = "channels"

    def accept(self) -> Config:
        problem = self.problem
        layouts = {"rois": self.plain("rois")}
        if "workspace" in problem.args:
            layouts["workspace"] = problem.args["workspace"]
        if not problem.is_forward:
            layouts["diff_src"] = self.dense("diff_src", NHWC, F32)
            return Config(layouts | {"diff_dst": self.contiguous("diff_dst", NHWC, F32)})
        src, dst = problem.args["src"], problem.args["dst"]
        leader = src if dst.is_any else dst
        is_last = leader.is_any or is_contiguous_along(leader, 1)
        return Config(
            layouts
            | {
                "src": self.contiguous("src", NHWC, F32),
                "dst": self.contiguous("dst", NHWC, F32)
                if is_last
                else self.dense("dst", None, F32),
            }
        )

    def _block_channels(self) -> int:
        return int(lib.ROI_CHANNELS) if self.problem.is_forward else 32

    def cycles(self, config: Config) -> float:
        """The boxes are data, so each is taken to cover a sixteenth of the map."""
        problem = self.problem
        (boxes, channels, *bins), sizes = (
            problem.args[problem.dst].dims,
            problem.args[problem.src].dims,
        )
        vectors = ceil_div(channels, min(self.isa.vlen, self._block_channels()))
        return boxes * vectors * (40 * prod(bins) + 3 * prod(sizes[2:]) / 16)

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        src, dst = program.tensors[problem.src], program.tensors[problem.dst]
        params = _add_box_check(problem, program)
        params.update(spans=[], taps=[], samples=[])
        for size, bins in zip(src.dims[2:], dst.dims[2:], strict=True):
            # With no ratio, the samples of a bin are more than half a pixel apart.
            samples = bins * problem.sampling_ratio or 2 * (size + bins + 4)
            params["samples"].append(samples)
            for name, count in (("span", bins), ("tap", 2 * samples)):
                nbytes = count * ffi.sizeof(f"struct roi_{name}")
                params[f"{name}s"].append(program.book(f"{name}s", nbytes, per_thread=True))
        block = self._block_channels()
        result = program.tensors[problem.result]
        if not problem.is_forward and dst.dims[0] * prod(dst.dims[2:]) > _FEW_BINS:
            pixels, channels = prod(src.dims[2:]), min(block, src.dims[1])
            params["terms"] = program.book("terms", 8 * pixels, per_thread=True)
            params["totals"] = program.book("totals", 8 * pixels * channels, per_thread=True)
        program.add_job(
            "roi_forward" if problem.is_forward else "roi_backward",
            params | {"block_channels": block},
            items=result.dims[0] * ceil_div(src.dims[1], block),
            cycles=self.cycles(config) + result.desc.size / 4,
        )


class Planes(Channels):
    """One channel at a time, for boxes that are too few to repay a copy of the whole map."""

    name = "planes"

    def accept(self) -> Config:
        self.require(self.problem.is_forward, "needs a forward pass")
        self.require(not self.problem.args["src"].is_any, "leaves `any` to channels last")
        layouts = dict(super().accept().layouts)
        return Config(layouts | {"src": self.plain("src", dtype=F32)})

    def _block_channels(self) -> int:
        return 1


class ReferenceRoi(Reference[RoiProblem]):
    """One sample at a time."""

    def accept(self) -> Config:
        layouts = dict(super().accept().layouts)
        if not self.problem.is_forward:
            layouts["diff_src"] = self.dense("diff_src", None, F32)
        return Config(layouts)

    def plan(self, config: Config, program: Program) -> None:
        problem, params = self.problem, _add_box_check(self.problem, program)
        if not problem.is_forward:
            pixels = prod(program.tensors[problem.src].dims[2:])
            params["totals"] = program.book("totals", 8 * pixels, per_thread=True)
        program.add_job(
            "reference_roi" if problem.is_forward else "reference_roi_backward",
            params,
            items=prod(program.tensors[problem.result].dims[:2]),
            cycles=program.tensors[problem.dst].desc.size * 200,
        )
