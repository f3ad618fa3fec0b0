"""Batch and group norm."""

from math import prod

from primdnn.cdefs import lib
from primdnn.engine.describe.eltwise import resolve_eltwise
from primdnn.engine.dispatch.implementation import Config
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import Dims, ceil_div, round_up
from primdnn.engine.tensor.memory_desc import dense
from primdnn.primitives.common.dense import (
    ITEM_FLOATS,
    DenseImplementation,
    Grid,
    even_piece,
    streaming_grid,
)
from primdnn.primitives.norm.common import norm_struct, plan_empty
from primdnn.primitives.norm.descriptor import NormProblem

# Planes this small are quicker to copy to channels last, and back.
_FEW_PIXELS = 16


class ChannelNorm(DenseImplementation[NormProblem]):
    """Sums each chunk of each channel, turns the sums into coefficients, and applies those.

    It takes channels first or last, so either plain layout is read twice and written once.
    """

    name = "vector"

    def order(self) -> Dims:
        given, dims = self.given_order(), self.problem.dims
        spatial = [axis for axis in given if axis > 1]
        if [axis for axis in given if dims[axis] > 1][-1:] == [1]:
            return (0, *spatial, 1)
        return (0, 1, *spatial)

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        if plan_empty(problem, program):
            return
        images, channels, pixels = problem.dims[0], problem.channels, prod(problem.dims[2:])
        order = self.order()
        if problem.across_batch and pixels <= _FEW_PIXELS <= channels and images >= 4:
            order = (0, *[axis for axis in order if axis > 1], 1)
        is_planar = pixels > 1 and (order[1] == 1 or channels == 1)
        layout = "planar" if is_planar else "interleaved"
        if problem.across_batch and not is_planar:
            images, pixels = 1, images * pixels
        sets = 1 if problem.across_batch else images
        groups = problem.statistics // sets
        # With one pixel, a group is one run in either layout.
        sums_runs = is_planar or (pixels == 1 and problem.is_forward and groups < channels)
        lines = groups if sums_runs and problem.is_forward else channels
        line_length = pixels * channels // lines
        chunk = even_piece(line_length, 2 * ITEM_FLOATS if sums_runs else 128)
        chunks = ceil_div(line_length, chunk)
        vector_cycles = images * channels * pixels * 3 / self.isa.vlen
        params = {
            "norm": norm_struct(problem, program),
            **{name: self.source(program, name, order) for name in ("src", "diff_dst")},
            **{"images": images, "pixels": pixels, "chunk": chunk, "chunks": chunks},
            **{"groups": groups, "lines": lines, "line_length": line_length},
            "is_planar": is_planar,
            "across_batch": problem.across_batch,
            "coefficients": program.book(
                "coefficients", lib.NORM_COEFFICIENTS * sets * channels, F32
            ),
        }

        def add(kernel: str, grid: Grid, cycles: float, matrices: int = 1) -> None:
            job = params | {"grid": grid}
            program.add_job(f"norm_{kernel}", job, items=matrices * grid.items, cycles=cycles)

        sums = 0 if problem.reads_statistics else images * chunks * lines
        if sums:
            params["sums"] = program.book("sums", 3 * sums, F32)
            if sums_runs:
                grid = Grid(images * lines, line_length, max(1, 2 * ITEM_FLOATS // chunk), chunk)
                add("sums_planar", grid, vector_cycles)
            else:
                grid = Grid(pixels, channels, chunk, even_piece(channels, lib.NORM_COLUMNS))
                add("sums_interleaved", grid, vector_cycles, images)
        scalar_cycles = 10 * sums + 30 * sets * channels
        add("coefficients", Grid(problem.statistics, 1, 16, 1), scalar_cycles)
        if {"diff_scale", "diff_shift"} & {*problem.args}:
            add("weight_gradients", Grid(channels, 1, 16, 1), scalar_cycles)

        if is_planar:
            grid, matrices = streaming_grid(images * channels, pixels), 1
        else:
            grid, matrices = streaming_grid(pixels, channels), images
            if grid.patch_cols == channels:
                grid = grid._replace(patch_rows=round_up(grid.patch_rows, 4))
        post_ops, dst = problem.attr.post_ops, program.tensors[problem.result]
        if [op.kind for op in post_ops] == ["eltwise"] and dst.desc == dense(dst.dims, F32, order):
            op = resolve_eltwise(str(post_ops[0].algorithm), post_ops[0].alpha, post_ops[0].beta)
            params |= {"dst": dst.at, "has_activation": True, "activation": op}
            add(f"apply_{layout}", grid, vector_cycles, matrices)
            return
        with self.raw_result(program, order) as params["dst"]:
            add(f"apply_{layout}", grid, vector_cycles, matrices)
