"""Resampling's implementations."""

from dataclasses import dataclass
from math import ceil, prod
from typing import Any

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Config, Implementation, Reference
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import BF16, F16, F32, S32, U8, USUAL_TYPES
from primdnn.engine.tensor.layout import Dims, ceil_div, merge_axes, round_up
from primdnn.engine.tensor.memory_desc import axis_order, channels_last, dense
from primdnn.primitives.common.window import as_5d, struct_5d
from primdnn.primitives.resampling.descriptor import ResamplingProblem
from primdnn.primitives.resampling.matrices import Shape, add_matrices, shapes_of

# What an item of `Copy` writes.
_ITEM_BYTES = 1 << 15
# About the longest line that an item blends.
_LINE_FLOATS = 1 << 14


def _tensors(problem: ResamplingProblem, program: Program) -> dict[str, Any]:
    return {
        "from": struct_5d(program.tensors[problem.source]),
        "to": struct_5d(program.tensors[problem.result]),
    }


def _needs_exact_moves(problem: ResamplingProblem) -> bool:
    """Whether whole numbers that are beyond f32 or the epilogue must come through exactly."""
    src, dst = (problem.args[name].dtype for name in (problem.source, problem.result))
    return problem.only_moves and (src is S32 or not {src, dst}.issubset(USUAL_TYPES))


@dataclass(frozen=True)
class GatherConfig(Config):
    """The matrices of depth, height and width."""

    shapes: tuple[Shape, ...]

    @property
    def writes(self) -> Dims:
        """The result's size on each axis."""
        return tuple([shape.writes for shape in self.shapes])


class _Gather(Implementation[ResamplingProblem, GatherConfig]):
    """Weighted sums in f32."""

    def configure(self, order: Dims, *, blends_down: bool) -> GatherConfig:
        """Both tensors contiguous along the last axis of `order`.

        A forward pass that `blends_down` into lines reads the usual narrow types as they are.
        """
        problem, dtype = self.problem, self.problem.args[self.problem.source].dtype
        is_read = blends_down and problem.is_forward and dtype in (BF16, F16, U8)
        self.require(not _needs_exact_moves(problem), "needs a problem that f32 computes exactly")
        layouts = {
            problem.source: self.contiguous(problem.source, order, dtype if is_read else F32),
            problem.result: self.contiguous(problem.result, order),
        }
        return GatherConfig(layouts, tuple(shapes_of(problem)))

    def terms(self, shape: Shape) -> float:
        """The neighbours of a usual position."""
        usual = self.problem.taps * (1 if self.problem.is_forward else shape.step)
        return min(shape.neighbours, max(usual, 1))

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
        result, params = program.tensors[self.problem.result], _tensors(self.problem, program)
        params["axes"] = add_matrices(self.problem, program)
        epilogue = Epilogue(result).finish(self.problem, program)
        row_axes = [axis for axis in range(len(result.dims)) if axis != col_axis]
        params |= {"epilogue": epilogue.struct(program, row_axes, col_axis), **fields}
        params["is_direct"] &= result.dtype is F32 and not epilogue.stages
        program.add_job(kernel, params, items=items, cycles=self.cycles(config))


class Channels(_Gather):
    """A vector across channels."""

    name = "channels"

    def accept(self) -> GatherConfig:
        rank = len(self.problem.args[self.problem.result].dims)
        return self.configure(channels_last(rank), blends_down=False)

    def cycles(self, config: GatherConfig) -> float:
        batch, channels = self.problem.args[self.problem.result].dims[:2]
        vectors, terms = ceil_div(channels, self.isa.vlen), prod(map(self.terms, config.shapes))
        return batch * prod(config.writes) * (vectors + 4) * (terms + 2)

    def plan(self, config: GatherConfig, program: Program) -> None:
        batch, channels = program.tensors[self.problem.result].dims[:2]
        block = min(channels, 512)
        cols = lib.RESAMPLING_BLOCK // round_up(block, self.isa.vlen)
        rows = batch * prod(config.writes[:2])
        items = rows * ceil_div(config.writes[2], cols) * ceil_div(channels, block)
        fields = {"block_channels": block, "block_cols": cols, "is_direct": True}
        self.add_jobs(config, program, "resampling_channels", 1, items, fields)


class Pixels(_Gather):
    """Blends whole rows of pixels over depth and height, and then along the width."""

    name = "pixels"

    def accept(self) -> GatherConfig:
        problem = self.problem
        dims = problem.args[problem.source].dims
        config = self.configure(order := channels_last(len(dims)), blends_down=True)
        width = config.shapes[2]
        self.require(width.neighbours <= 128, "needs at most 128 neighbours along a row")
        self.require(dims[1] * width.neighbours <= _LINE_FLOATS // 4, "needs fewer channels")
        layouts = {name: self.dense(name, order, d.dtype) for name, d in config.layouts.items()}
        return GatherConfig(layouts, config.shapes)

    def cycles(self, config: GatherConfig) -> float:
        batch, channels = self.problem.args[self.problem.result].dims[:2]
        *outer, width = config.shapes
        down = (width.reads * channels / self.isa.vlen + 4) * (prod(map(self.terms, outer)) + 1)
        across = width.writes * (ceil_div(channels, self.isa.vlen) + 2) * (self.terms(width) + 3)
        return batch * prod(config.writes[:2]) * (100 + down + across)

    def plan(self, config: GatherConfig, program: Program) -> None:
        problem, width, vlen = self.problem, config.shapes[2], self.isa.vlen
        result = program.tensors[problem.result]
        batch, channels = result.dims[:2]
        most = min(
            lib.RESAMPLING_BLOCK // round_up(channels, vlen), _LINE_FLOATS / channels / width.step
        )
        cols = ceil_div(width.writes, ceil_div(width.writes, ceil(most)))
        rows, is_direct = batch * prod(config.writes[:2]), not problem.attr.post_ops
        if is_direct:
            runs = Tensor(result.at, dense((rows, width.writes * channels), result.dtype))
            epilogue = Epilogue(runs).struct(program, (0,), 1)
        else:
            row_axes = (0, *range(2, len(result.dims)))
            epilogue = Epilogue(result).finish(problem, program).struct(program, row_axes, 1)
        params = _tensors(problem, program) | {
            "axes": add_matrices(problem, program),
            "lines": program.book("line", width.span(cols) * channels + vlen, F32, per_thread=True),
            "block_cols": cols,
            "is_direct": is_direct,
            "epilogue": epilogue,
        }
        items = rows * ceil_div(width.writes, cols)
        program.add_job("resampling_pixels", params, items=items, cycles=self.cycles(config))


class Rows(_Gather):
    """Blends whole rows over depth and height, and then picks along the width."""

    name = "rows"

    def accept(self) -> GatherConfig:
        rank = len(self.problem.args[self.problem.source].dims)
        config = self.configure(tuple(range(rank)), blends_down=True)
        self.require(config.shapes[2].neighbours <= 512, "needs at most 512 neighbours along a row")
        return config

    def cycles(self, config: GatherConfig) -> float:
        dims, vlen = self.problem.args[self.problem.result].dims, self.isa.vlen
        *outer, width = config.shapes
        down = (width.reads / vlen + 4) * (prod(map(self.terms, outer)) + 1)
        across = ceil_div(width.writes, vlen) * (
            2 * self.terms(width) * min(ceil(width.step), 4) + 1
        )
        return prod(dims[:-1]) * (10 + down + across)

    def plan(self, config: GatherConfig, program: Program) -> None:
        result, vlen, width = program.tensors[self.problem.result], self.isa.vlen, config.shapes[2]
        most = min(width.writes, 1024, ceil(_LINE_FLOATS / width.step))
        rows, cols = prod(config.writes[:2]), round_up(most, vlen)
        # With room for the last column's neighbours, and for one whole vector.
        line = round_up(width.span(cols) + width.neighbours + vlen + 2, vlen)
        block_rows = min(rows, max(lib.RESAMPLING_BLOCK // max(cols, line), 1))
        fields = {
            "lines": program.book("lines", block_rows * line, F32, per_thread=True),
            "line": line,
            "block_rows": block_rows,
            "block_cols": cols,
            "is_direct": len(merge_axes(result.dims[2:-1], [result.strides[2:-1]])[0]) == 1,
        }
        items = prod(result.dims[:2]) * ceil_div(rows, block_rows) * ceil_div(width.writes, cols)
        self.add_jobs(config, program, "resampling_rows", len(result.dims) - 1, items, fields)


@dataclass(frozen=True)
class CopyConfig(Config):
    """`channels` move together, as one element."""

    channels: int


class Copy(Implementation[ResamplingProblem, CopyConfig]):
    """Nearest, by moving bytes, so it is exact for every type."""

    name = "copy"

    def accept(self) -> CopyConfig:
        self.require(self.problem.only_moves, "needs a forward pass of nearest, with no post-ops")
        src = self.problem.args["src"]
        rank = len(src.dims)
        if [axis for axis in axis_order(src) if src.dims[axis] > 1][-1:] == [1]:
            order, channels = channels_last(rank), src.dims[1]
            src = self.contiguous("src", order)
        else:
            order, channels, src = tuple(range(rank)), 1, self.plain("src")
        return CopyConfig({"src": src, "dst": self.dense("dst", order, src.dtype)}, channels)

    def cycles(self, config: CopyConfig) -> float:
        dst, sampling = config.layouts["dst"], self.problem.sampling
        # A row that repeats the one before is one plain copy.
        picked = min(1, sampling.inputs[1] / sampling.outputs[1]) * dst.size / config.channels
        rows = dst.size / config.channels / dst.dims[-1]
        return picked * (1.25 if config.channels == 1 else 4) + 15 * rows + dst.nbytes / 24

    def plan(self, config: CopyConfig, program: Program) -> None:
        src, dst = program.tensors["src"], program.tensors["dst"]
        batch, channels, *spatial = as_5d(dst.dims, 1)
        dims, size = (batch, channels // config.channels, *spatial), src.dtype.size
        cols = min(dims[4], ceil_div(_ITEM_BYTES, size * config.channels))
        rows = ceil_div(_ITEM_BYTES, size * config.channels * cols)
        params = {
            "from": src.at,
            "to": dst.at,
            "first": [matrix.first for matrix in add_matrices(self.problem, program)],
            "element_bytes": size * config.channels,
            "dims": dims,
            "from_strides": [stride * size for stride in as_5d(src.strides)],
            "to_strides": [stride * size for stride in as_5d(dst.strides)],
            "block_rows": rows,
            "block_cols": cols,
        }
        items = ceil_div(prod(dims[:4]), rows) * ceil_div(dims[4], cols)
        program.add_job("resampling_copy", params, items=items, cycles=self.cycles(config))


class ReferenceResampling(Reference[ResamplingProblem]):
    """One element at a time."""

    def accept(self) -> Config:
        layouts = dict(super().accept().layouts)
        if _needs_exact_moves(self.problem):
            layouts["dst"] = self.plain("dst", axis_order(layouts["dst"]), layouts["src"].dtype)
        return Config(layouts)

    def plan(self, config: Config, program: Program) -> None:
        problem, result = self.problem, program.tensors[self.problem.result]
        params = _tensors(problem, program) | {
            "sampling": problem.sampling,
            "is_backward": not problem.is_forward,
            "epilogue": Epilogue(result).finish(problem, program).reference_struct(program),
        }
        kernel = "reference_resampling" + "_copy" * _needs_exact_moves(problem)
        program.add_job(kernel, params, items=prod(result.dims[:-1]), cycles=result.desc.size * 300)
