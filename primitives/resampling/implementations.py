"""Resampling's implementations."""

from dataclasses import dataclass
from math import prod
from typing import Any

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Config, Implementation, Reference
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32, S32, DataType
from primdnn.engine.tensor.layout import Dims, ceil_div, merge_axes, round_up
from primdnn.engine.tensor.memory_desc import channels_last
from primdnn.primitives.common.window import as_5d, struct_5d
from primdnn.primitives.resampling.descriptor import ResamplingProblem


def _params(problem: ResamplingProblem, program: Program) -> dict[str, Any]:
    return {
        "is_linear": problem.is_linear,
        "is_backward": not problem.is_forward,
        "from": struct_5d(program.tensors[problem.source]),
        "to": struct_5d(program.tensors[problem.result]),
    }


@dataclass(frozen=True)
class GatherConfig(Config):
    """For each of three axes: the size that is read, the size written, and the most neighbours."""

    reads: Dims
    writes: Dims
    neighbours: Dims


class _Gather(Implementation[ResamplingProblem, GatherConfig]):
    """What the fast implementations share."""

    @property
    def dtype(self) -> DataType:
        """What the kernel works in: f32, or s32 where elements only move, so they stay exact."""
        problem = self.problem
        types = {problem.args[name].dtype for name in (problem.source, problem.result)}
        return S32 if types == {S32} and not (problem.is_linear or problem.attr.post_ops) else F32

    def configure(self, order: Dims) -> GatherConfig:
        """Both tensors contiguous along the last axis of `order`, and the source as it is read."""
        problem = self.problem
        source, result = problem.args[problem.source], problem.args[problem.result]
        reads, writes = as_5d(source.dims, 1)[2:], as_5d(result.dims, 1)[2:]
        width = 2 if problem.is_linear else 1
        neighbours = [
            min(read, width if problem.is_forward else ceil_div(width * read, written))
            for read, written in zip(reads, writes, strict=True)
        ]
        layouts = {
            problem.source: self.contiguous(problem.source, order, self.dtype),
            problem.result: self.contiguous(problem.result, order),
        }
        return GatherConfig(layouts, reads, writes, tuple(neighbours))

    def add_jobs(
        self,
        config: GatherConfig,
        program: Program,
        kernel: str,
        col_axis: int,
        items: int,
        fields: dict[str, Any],
    ) -> None:
        """Adds the job that fills the matrices, and then the kernel's."""
        result, params = program.tensors[self.problem.result], _params(self.problem, program)
        params["axes"] = []
        for size, most in zip(config.writes, config.neighbours, strict=True):
            pitch = round_up(size, self.isa.vlen)
            first, count = (program.book(name, pitch, S32) for name in ("first", "count"))
            weights = program.book("weights", pitch * most, F32)
            params["axes"].append((pitch, most, first, count, weights))
        program.add_job("resampling_matrices", params, items=3, cycles=0)
        epilogue = Epilogue(result).finish(self.problem, program)
        row_axes = [axis for axis in range(len(result.dims)) if axis != col_axis]
        params |= {"epilogue": epilogue.struct(program, row_axes, col_axis), **fields}
        params["is_direct"] &= result.dtype is self.dtype and not epilogue.stages
        program.add_job(kernel, params, items=items, cycles=self.cycles(config))


class Channels(_Gather):
    """A vector across channels."""

    name = "channels"

    def accept(self) -> GatherConfig:
        return self.configure(channels_last(len(self.problem.args[self.problem.result].dims)))

    def cycles(self, config: GatherConfig) -> float:
        batch, channels = self.problem.args[self.problem.result].dims[:2]
        vectors = ceil_div(channels, self.isa.vlen)
        return batch * prod(config.writes) * (vectors + 4) * (prod(config.neighbours) + 2)

    def plan(self, config: GatherConfig, program: Program) -> None:
        batch, channels = program.tensors[self.problem.result].dims[:2]
        block = min(channels, 512)
        cols = lib.RESAMPLING_BLOCK // round_up(block, self.isa.vlen)
        rows = batch * prod(config.writes[:2])
        items = rows * ceil_div(config.writes[2], cols) * ceil_div(channels, block)
        fields = {"block_channels": block, "block_cols": cols, "is_direct": True}
        self.add_jobs(config, program, "resampling_channels", 1, items, fields)


class Rows(_Gather):
    """Blends whole rows over depth and height, and then picks along the width."""

    name = "rows"

    def accept(self) -> GatherConfig:
        source = self.problem.args[self.problem.source]
        self.require(self.dtype is F32, "needs a problem that f32 computes exactly")
        config = self.configure(tuple(range(len(source.dims))))
        self.require(
            config.reads[2] <= 64 * config.writes[2], "needs rows that shrink at most 64 times"
        )
        return config

    def cycles(self, config: GatherConfig) -> float:
        dims, vlen = self.problem.args[self.problem.result].dims, self.isa.vlen
        down = (config.reads[2] / vlen + 4) * (prod(config.neighbours[:2]) + 1)
        windows = ceil_div(config.reads[2], config.writes[2])
        across = ceil_div(config.writes[2], vlen) * (2 * config.neighbours[2] * windows + 1)
        return prod(dims[:-1]) * (10 + down + across)

    def plan(self, config: GatherConfig, program: Program) -> None:
        result, vlen = program.tensors[self.problem.result], self.isa.vlen
        rows, cols = prod(config.writes[:2]), min(round_up(config.writes[2], vlen), 1024)
        # The inputs under the columns, with room for the neighbours and for one whole vector.
        span = ceil_div((cols + 2) * config.reads[2], config.writes[2])
        line = round_up(min(span, config.reads[2]) + config.neighbours[2] + vlen + 2, vlen)
        block_rows = min(rows, max(lib.RESAMPLING_BLOCK // max(cols, line), 1))
        fields = {
            "lines": program.book("lines", block_rows * line, F32, per_thread=True),
            "line": line,
            "block_rows": block_rows,
            "block_cols": cols,
            "is_direct": len(merge_axes(result.dims[2:-1], [result.strides[2:-1]])[0]) == 1,
        }
        items = (
            prod(result.dims[:2]) * ceil_div(rows, block_rows) * ceil_div(config.writes[2], cols)
        )
        self.add_jobs(config, program, "resampling_rows", len(result.dims) - 1, items, fields)


class ReferenceResampling(Reference[ResamplingProblem]):
    """One element at a time."""

    def plan(self, config: Config, program: Program) -> None:
        result = program.tensors[self.problem.result]
        epilogue = Epilogue(result).finish(self.problem, program).reference_struct(program)
        params = _params(self.problem, program) | {"epilogue": epilogue}
        items = prod(result.dims[:-1])
        program.add_job("reference_resampling", params, items=items, cycles=result.desc.size * 300)
