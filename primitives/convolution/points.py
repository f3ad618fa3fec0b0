"""What the forms of Winograd's algorithm share: a product of matrices at each point."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import C
from primdnn.engine.jobs.cpu import l2_bytes
from primdnn.engine.jobs.program import Program, Ref
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div, round_up
from primdnn.engine.tensor.memory_desc import dense
from primdnn.primitives.common.product.blocking import Blocking, even_block, tile_cycles
from primdnn.primitives.common.window import as_5d
from primdnn.primitives.convolution.base import ActivationImplementation

# The transforms amplify rounding errors, so sums are blocked more finely than elsewhere.
BLOCK_DEPTH = 256
# The register tiles in an item that transforms its own inputs, and in one that does not.
FUSED_TILES, SHARED_TILES = 4, 9


class Products(NamedTuple):
    """At each point, `rows` tiles of the image by `cols` columns, over `taps` runs of `depth`.

    Where tiles are several lines high, `band` of them lie side by side.
    """

    points: int
    rows: int
    cols: int
    depth: int
    taps: int
    band: int


class PointProducts(ActivationImplementation[C]):
    """Transforms tiles of the source, multiplies at each point, and transforms the results back."""

    def product_cycles(self, shape: Products) -> float:
        """The time of the register tiles alone."""
        return shape.points * tile_cycles(self.isa, shape.rows, shape.cols, shape.depth, shape.taps)

    def add_products(
        self, program: Program, shape: Products, params: Mapping[str, Any], spare: int = 0
    ) -> None:
        """`params` are the other fields of `struct winograd_params`.

        A transform may write `spare` floats past the end of a row.
        """
        isa, (points, rows, _, depth, taps, _) = self.isa, shape
        row_stride = taps * round_up(depth + spare, isa.vlen)
        if row_stride % 256 == 0:
            row_stride += 16
        blocking, is_fused = self._blocking(shape, program.threads)
        block_rows = blocking.block_rows(isa)
        # An odd number of cache lines spreads the points over the cache's sets.
        point_stride = (ceil_div((block_rows if is_fused else rows) * row_stride, 16) | 1) * 16
        pass_cols = min(blocking.block_cols, self._widest_pass())
        products = points * (block_rows * pass_cols + 32)
        lines = (params["m"] + 1) * lib.LINE_PIXELS * pass_cols
        input_rows = ceil_div(256, row_stride)
        streams = self._streams(program, shape, block_rows) if is_fused else []
        params = {
            **params,
            "streams": streams,
            "stream_count": len(streams),
            "points": points,
            "depth": depth,
            "depth_taps": taps,
            "point_stride": point_stride,
            "row_stride": row_stride,
            "input_rows": input_rows,
            "block_depth": even_block(depth, BLOCK_DEPTH, 16),
            "pass_cols": pass_cols,
            "blocking": blocking,
            "inputs": program.book("inputs", points * point_stride, F32, per_thread=is_fused),
            "products": program.book("products", products, F32, per_thread=True),
            "lines": program.book("lines", lines, F32, per_thread=True),
        }
        if not is_fused:
            items, cycles = ceil_div(rows, input_rows), rows * row_stride * points / 2
            program.add_job("winograd_inputs", params, items=items, cycles=cycles)
        kernel = "winograd_int8" if self.problem.is_integer else "winograd"
        program.add_job(kernel, params, items=blocking.items, cycles=self.product_cycles(shape))

    def _streams(self, program: Program, shape: Products, block_rows: int) -> list[tuple[Ref, int]]:
        """C's `struct stream` for each tensor that is too large for L2, if the weights are not."""
        problem, tensors = self.problem, program.tensors
        if 4 * shape.points * shape.taps * shape.depth * shape.cols > l2_bytes() // 2:
            return []
        dims = tensors[problem.result].dims
        addends = [name for name in problem.operands if tensors[name].dims == dims]
        streams = []
        for name in (problem.source, problem.result, *addends[:1]):
            at, desc = tensor = tensors[name]
            if desc.nbytes <= l2_bytes() or desc != dense(
                desc.dims, desc.dtype, problem.channels_last
            ):
                continue
            step = desc.nbytes // shape.rows
            ahead = step * shape.band
            if name == problem.source:
                axes = zip(problem.phases.phases[0].windows, as_5d(tensor.strides)[2:], strict=True)
                reach = sum([(w.extent - 1 - w.before) * stride for w, stride in axes])
                ahead += step * block_rows + reach * desc.dtype.size
            streams.append((at.plus(ahead), step))
        return streams

    def _widest_pass(self) -> int:
        return 4 * self.isa.vlen if self.problem.is_integer else self.isa.tile_cols

    def _blocking(self, shape: Products, threads: int) -> tuple[Blocking, bool]:
        """Also says whether each item transforms its own inputs, which then stay in its cache.

        That is faster, but gives fewer items. Neither way changes the order of any sum.
        """
        isa, rows, cols = self.isa, shape.rows, shape.cols
        tiles = ceil_div(rows, isa.tile_rows)
        if (row_blocks := tiles // FUSED_TILES) >= max(8, 4 * threads):
            row_blocks -= row_blocks % threads
            return Blocking(rows, cols, row_blocks, round_up(cols, isa.tile_cols), False), True
        block_cols = self._widest_pass()
        wanted = ceil_div(max(8, 2 * threads), ceil_div(cols, block_cols))
        row_blocks = max(
            ceil_div(tiles, SHARED_TILES), min(wanted, ceil_div(tiles, 1 if threads > 8 else 3))
        )
        return Blocking(rows, cols, row_blocks, block_cols, rows_fastest=cols > rows), False
