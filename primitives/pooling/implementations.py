"""Pooling's implementations."""

from math import prod

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Config, Implementation, Reference
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import F32, INT8_TYPES, S32
from primdnn.engine.tensor.layout import ceil_div, merge_axes, round_up
from primdnn.engine.tensor.memory_desc import MemoryDesc, channels_last
from primdnn.primitives.pooling.descriptor import MAX_OVERLAP, PoolingProblem
from primdnn.primitives.pooling.params import dequantizes_first, pooling_params

# Work is split until there are this many items, where the problem allows.
ENOUGH_ITEMS = 128
# What the taps of an item read, over contiguous channels.
ITEM_BYTES = 1 << 17
# The time of an item that takes one window after another.
ITEM_CYCLES = 20_000


def _has_evenly_spaced(tensor: Tensor, axes: slice) -> bool:
    return len(merge_axes(tensor.dims[axes], [tensor.strides[axes]])[0]) == 1


class _Vectorised(Implementation[PoolingProblem, Config]):
    """What the fast implementations share."""

    def layouts(self, order: tuple[int, ...]) -> dict[str, MemoryDesc]:
        """Both tensors contiguous along the last axis of `order`. Gradients are f32."""
        problem = self.problem
        dtype = None if problem.is_forward else F32
        layouts = {n: self.contiguous(n, order, dtype) for n in (problem.src, problem.dst)}
        if dequantizes_first(problem):
            layouts["src"] = self.dense("src", order)
        if "workspace" in problem.args:
            layouts["workspace"] = problem.args["workspace"]
        return layouts

    def add_forward(
        self,
        config: Config,
        program: Program,
        kernel: str,
        col_axis: int,
        items: int,
        **fields: int,
    ) -> None:
        """Adds the job of a kernel whose epilogue has `col_axis` as its columns."""
        dst = program.tensors["dst"]
        epilogue = Epilogue(dst).finish(self.problem, program)
        row_axes = [axis for axis in range(len(dst.dims)) if axis != col_axis]
        params = pooling_params(self.problem, program) | fields
        computed = S32 if kernel == "pooling_s32" else F32
        if params.get("is_direct") and (epilogue.stages or dst.dtype is not computed):
            params["is_direct"] = False
        if not params.get("is_direct"):
            params["epilogue"] = epilogue.struct(program, row_axes, col_axis)
        program.add_job(kernel, params, items=items, cycles=self.cycles(config))


class Channels(_Vectorised):
    """A vector across channels. It alone reads s32 and writes a workspace."""

    name = "channels"

    def accept(self) -> Config:
        is_short = self.problem.is_forward or prod(self.problem.overlaps()) <= MAX_OVERLAP
        self.require(is_short, f"needs at most {MAX_OVERLAP} windows over an input")
        return Config(self.layouts(channels_last(len(self.problem.windows) + 2)))

    def _takes_bytes(self) -> bool:
        problem = self.problem
        return (
            all(problem.args[name].dtype in INT8_TYPES for name in (problem.src, problem.dst))
            and problem.taps <= lib.POOLING_TAPS
            and not (problem.attr.post_ops or problem.has_varying_quantization)
            and "workspace" not in problem.args
        )

    def cycles(self, config: Config) -> float:
        batch, channels, *outputs = self.problem.args[self.problem.dst].dims
        taps = prod(self.problem.window_sizes)
        vectors = ceil_div(channels, self.isa.vlen * (4 if self._takes_bytes() else 1))
        listing = 40 if self.problem.is_adaptive or not self.problem.is_forward else 0
        return batch * prod(outputs) * (listing + (vectors + 1) * (1.5 * taps + 3))

    def _channel_block(self, others: int, multiple: int) -> int:
        channels = self.problem.args[self.problem.dst].dims[1]
        block = round_up(ceil_div(channels, ceil_div(ENOUGH_ITEMS, others)), multiple)
        return min(block, channels, int(lib.POOLING_CHANNELS))

    def plan(self, config: Config, program: Program) -> None:
        batch, channels, *sizes = program.tensors[self.problem.result].dims
        rows, cols = batch * prod(sizes[:-1]), sizes[-1]
        if not self.problem.is_forward:
            block = self._channel_block(rows, 64)
            params = pooling_params(self.problem, program) | {"block_channels": block}
            items = rows * ceil_div(channels, block)
            program.add_job("pooling_backward", params, items=items, cycles=2 * self.cycles(config))
            return
        if program.tensors["src"].dtype is S32 and not dequantizes_first(self.problem):
            block = self._channel_block(rows, 64)
            items, is_exact = rows * ceil_div(channels, block), "src_scale" not in program.tensors
            self.add_forward(
                config, program, "pooling_s32", 1, items, is_direct=is_exact, block_channels=block
            )
            return
        takes_bytes = self._takes_bytes()
        size = program.tensors["src"].dtype.size
        # A tap reads at least a kilobyte where it can, so that the hardware prefetches it.
        block = self._channel_block(rows * cols, 1024 // size)
        width = round_up(block, self.isa.vlen)
        pixels = ceil_div(ITEM_BYTES, self.problem.taps * width * size)
        most_cols = min(pixels, lib.POOLING_BLOCK * (4 if takes_bytes else 1) // width)
        block_cols = ceil_div(cols, ceil_div(cols, most_cols))
        block_rows = max(pixels // cols, 1)
        items = ceil_div(rows, block_rows) * ceil_div(cols, block_cols) * ceil_div(channels, block)
        blocks = {"block_channels": block, "block_rows": block_rows, "block_cols": block_cols}
        if not takes_bytes:
            self.add_forward(
                config, program, "pooling_channels", 1, items, is_direct=True, **blocks
            )
            return
        params = pooling_params(self.problem, program) | blocks
        params |= {name: program.ref(name) for name in ("dst_scale", "dst_zero_point")}
        program.add_job("pooling_bytes", params, items=items, cycles=self.cycles(config))


class _ChannelsFirst(_Vectorised):
    """What the channels-first implementations share."""

    def accept(self) -> Config:
        self.require(self.problem.is_forward, "needs a forward pass")
        self.require(self.problem.args["src"].dtype is not S32, "needs a source other than s32")
        self.require("workspace" not in self.problem.args, "writes no workspace")
        self.require(not self.problem.args["src"].is_any, "leaves `any` to channels last")
        return Config(self.layouts(tuple(range(len(self.problem.windows) + 2))))


class Planes(_ChannelsFirst):
    """Global pooling of contiguous planes."""

    name = "planes"

    def accept(self) -> Config:
        windows = self.problem.windows
        self.require(
            all(w.output == 1 and w.kernel == w.extent == w.input for w in windows)
            and not any(w.before or w.after for w in windows),
            "needs one window over the whole input",
        )
        layouts = dict(super().accept().layouts)
        src = layouts["src"]
        if merge_axes(src.dims[2:], [(src.strides or ())[2:]])[1][0] != (1,):
            layouts["src"] = self.dense("src")
        return Config(layouts)

    def cycles(self, config: Config) -> float:
        planes = prod(self.problem.args["src"].dims[:2])
        return planes * (15 + 1.5 * self.problem.taps / self.isa.vlen)

    def plan(self, config: Config, program: Program) -> None:
        batch, channels = program.tensors["dst"].dims[:2]
        block = min(ceil_div(4096, self.problem.taps), lib.POOLING_CHANNELS)
        items = batch * ceil_div(channels, block)
        self.add_forward(config, program, "pooling_planes", 1, items, block_channels=block)


class Rows(_ChannelsFirst):
    """Reduces whole rows over depth and height, and then along the width."""

    name = "rows"

    def accept(self) -> Config:
        width = self.problem.windows[-1]
        self.require(not self.problem.is_adaptive, "needs evenly spaced windows")
        self.require(
            self.problem.taps // width.kernel <= lib.POOLING_TAPS and width.extent <= 128,
            "needs a window of at most 256 rows and 128 columns",
        )
        self.require(width.stride <= 16, "needs a stride of at most 16")
        return super().accept()

    def cycles(self, config: Config) -> float:
        width, dims = self.problem.windows[-1], self.problem.args["dst"].dims
        down = (width.input / self.isa.vlen + 1) * 1.5 * self.problem.taps / width.kernel
        across = ceil_div(width.output, self.isa.vlen) * width.stride * (width.kernel + 2)
        return prod(dims[:-1]) * (20 + down + across)

    def plan(self, config: Config, program: Program) -> None:
        dst, width, vlen = program.tensors["dst"], self.problem.windows[-1], self.isa.vlen
        batch, channels, *sizes = dst.dims
        rows, cols = prod(sizes[:-1]), sizes[-1]
        block_cols = min(round_up(cols, vlen), round_up(2048 // width.stride, vlen))
        line = round_up(block_cols * width.stride + width.extent - 1, vlen)
        most_rows = min(lib.POOLING_BLOCK // block_cols, lib.POOLING_LINES // line)
        block_rows = ceil_div(rows, ceil_div(rows, most_rows))
        block = max(1, min(most_rows // rows, batch * channels // ENOUGH_ITEMS))
        items = ceil_div(channels, block) * ceil_div(rows, block_rows) * ceil_div(cols, block_cols)
        self.add_forward(
            config,
            program,
            "pooling_rows",
            len(dst.dims) - 1,
            batch * items,
            is_direct=_has_evenly_spaced(dst, slice(2, -1)),
            line=line,
            block_channels=block,
            block_rows=block_rows,
            block_cols=block_cols,
        )


class Windows(_ChannelsFirst):
    """One window at a time, with vectors along its width. It suits wide or uneven windows."""

    name = "windows"

    def accept(self) -> Config:
        self.require(self.problem.windows[-1].dilation == 1, "needs no dilation along the width")
        return super().accept()

    def _window_cycles(self) -> float:
        *others, width = self.problem.window_sizes
        return 30 + prod(others) * (8 + 1.2 * width / self.isa.vlen)

    def cycles(self, config: Config) -> float:
        return self.problem.args["dst"].size * self._window_cycles()

    def plan(self, config: Config, program: Program) -> None:
        *others, cols = program.tensors["dst"].dims
        windows = int(min(max(1, ITEM_CYCLES / self._window_cycles()), lib.POOLING_BLOCK))
        block_cols = min(cols, windows)
        most_rows = lib.POOLING_BLOCK // round_up(block_cols, self.isa.vlen)
        block_rows = min(windows // block_cols, most_rows)
        items = ceil_div(prod(others), block_rows) * ceil_div(cols, block_cols)
        blocks = {"block_rows": block_rows, "block_cols": block_cols}
        self.add_forward(config, program, "pooling_windows", len(others), items, **blocks)


class ReferencePooling(Reference[PoolingProblem]):
    """One window at a time."""

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        params, dst = pooling_params(problem, program), program.tensors[problem.dst]
        if problem.is_forward:
            params["epilogue"] = Epilogue(dst).finish(problem, program).reference_struct(program)
        program.add_job(
            "reference_pooling" if problem.is_forward else "reference_pooling_backward",
            params,
            items=prod(dst.dims[:2]),
            cycles=dst.desc.size * problem.taps * 30,
        )
