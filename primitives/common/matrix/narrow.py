"""A float source times weights that stay narrow in memory. All of these read one packed format."""

from dataclasses import dataclass
from math import lcm
from typing import Any

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Config
from primdnn.engine.jobs.copy import add_copy
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import BF16, F32
from primdnn.engine.tensor.layout import ceil_div, round_up
from primdnn.engine.tensor.memory_desc import strided
from primdnn.primitives.common.matrix.base import MatrixProduct, Product, add_matmul_job
from primdnn.primitives.common.matrix.converting import add_converting_product, converting_cycles
from primdnn.primitives.common.matrix.groups import GROUPED
from primdnn.primitives.common.matrix.narrow_format import (
    KINDS,
    PANEL_COLS,
    Narrow,
    by_panel,
    narrow_layout,
)
from primdnn.primitives.common.product.blocking import (
    CACHED_BYTES,
    Blocking,
    even_block,
    longest_pass,
    with_weights,
)
from primdnn.primitives.common.product.panels import BF16_WORD, word_for

# The most rows and columns of an item that keeps its sums in memory.
ITEM_ROWS, ITEM_COLS = 32, 256
# The kernels cut rows into blocks at multiples of this.
TILE_ROWS = 8


@dataclass(frozen=True)
class NarrowConfig(Config):
    """The geometry of the packed weights."""

    narrow: Narrow


class _NarrowProduct(MatrixProduct[NarrowConfig]):
    def accept(self) -> NarrowConfig:
        problem = self.problem
        self.require(not problem.is_weights_gradient, "needs an activation as result")
        source, weights = problem.args[problem.left], problem.args["weights"]
        is_narrow = weights.dtype in KINDS and not problem.is_integer
        self.require(is_narrow, "needs a float source, and weights narrower than f32")
        is_native = word_for(self.isa, source.dtype, weights.dtype) is BF16_WORD
        self.require(weights.packing or not is_native, "leaves bf16 to the dot product")
        layout, narrow = narrow_layout(weights, problem.axes["weights"], problem.group)
        layouts = self.in_rows(problem.left, F32) | self.in_rows(problem.result)
        for name in GROUPED:
            if name in problem.args and name not in problem.quantization:
                layouts[name] = by_panel(problem.args[name])
        return NarrowConfig(layouts | {"weights": layout}, narrow)

    def _struct(self, narrow: Narrow, program: Program) -> dict[str, Any]:
        """Scales that are not by group are left to the epilogue."""
        quantization = self.problem.quantization
        scales, zero_points = map(program.tensors.get, GROUPED)
        if zero_points is not None and "weights_zero_point" in quantization:
            dims, dtype = (narrow.groups, narrow.cols), zero_points.dtype
            repeated = Tensor(zero_points.at, strided(dims, dtype, (0, *zero_points.strides)))
            zero_points = program.book_tensor("zero points", by_panel(repeated.desc))
            add_copy(program, repeated, zero_points)
        return narrow.struct(None if "weights_scale" in quantization else scales, zero_points)

    def _vector_cycles(self, config: NarrowConfig, each: float) -> float:
        """The time of a kernel that takes this long for a row and a vector of weights."""
        shape = self.problem.shape
        vectors = ceil_div(shape.cols, PANEL_COLS) * PANEL_COLS / self.isa.vlen * (shape.depth + 8)
        cycles = shape.matrices * shape.rows * vectors * each
        return with_weights(cycles, self.streamed_bytes(config))

    def _add_by_panels(
        self,
        config: NarrowConfig,
        program: Program,
        kernel: str,
        product: Product,
        narrow: dict[str, Any],
    ) -> None:
        """Each thread takes a run of panels, and so reads one run of memory.

        If the weights stay in the cache, it takes a run of rows: those that it wrote a step ago.
        """
        shape, is_large = product.shape, config.narrow.matrix_bytes > CACHED_BYTES
        height, pairs = ITEM_ROWS, shape.matrices * ceil_div(shape.cols, 2 * PANEL_COLS)
        while height > TILE_ROWS and pairs * ceil_div(shape.rows, height) < 3 * program.threads:
            height //= 2
        row_blocks = ceil_div(shape.rows, height)
        wanted = ceil_div(8 * program.threads, shape.matrices * row_blocks)
        panels = ceil_div(ceil_div(shape.cols, PANEL_COLS), wanted)
        # The tile for several rows may be two panels wide.
        block_cols = min(round_up(panels, min(shape.rows, 2)) * PANEL_COLS, ITEM_COLS)
        blocking = Blocking(shape.rows, shape.cols, row_blocks, block_cols, rows_fastest=is_large)
        add_matmul_job(
            program,
            kernel,
            product,
            blocking,
            self.output(program),
            cycles=self.cycles(config),
            sums=min(shape.rows, ITEM_ROWS) * round_up(block_cols, 2 * PANEL_COLS),
            narrow=narrow,
        )


class NarrowGemm(_NarrowProduct):
    """For many rows. Each item widens a panel at a time into its cache, for the register tile."""

    name = "narrow_gemm"

    def accept(self) -> NarrowConfig:
        config = super().accept()
        self.require(self.problem.shape.depth > 0, "needs products to sum")
        return config

    def cycles(self, config: NarrowConfig) -> float:
        each = 2.5 if self.problem.is_weight_only else 1.5
        cycles = converting_cycles(self.isa, self.problem.tall_shape, each)
        return with_weights(cycles, self.streamed_bytes(config))

    def plan_product(self, config: NarrowConfig, program: Program) -> None:
        narrow = config.narrow
        # A block of the depth starts at a whole word of the packed weights.
        is_ragged = narrow.groups > 1 and narrow.group % 8
        multiple = narrow.group if is_ragged else lcm(8, narrow.block)
        most = max(1, longest_pass(self.isa) // multiple) * multiple
        add_converting_product(
            program,
            "narrow_gemm",
            self.product(program, narrow.matrix_bytes).merged(),
            self.output(program),
            cycles=self.cycles(config),
            block_depth=even_block(narrow.depth, most, multiple),
            panel_cols=PANEL_COLS,
            narrow=self._struct(narrow, program),
        )


class NarrowBf16(_NarrowProduct):
    """For many rows and bf16 weights. It rounds the source to bf16, for the CPU's dot product."""

    name = "narrow_bf16"

    def accept(self) -> NarrowConfig:
        problem, depth = self.problem, self.problem.shape.depth
        self.require(problem.quantize_src, "needs quantize_src=True")
        self.require(problem.args["weights"].dtype is BF16, "needs bf16 weights")
        self.require("narrow_bf16" in self.isa.kernels, "needs the bf16 dot product")
        self.require(depth > 0 and depth % 2 == 0, "needs pairs of products to sum")
        config = super().accept()
        return NarrowConfig({**config.layouts, **self.in_rows("src", BF16)}, config.narrow)

    def cycles(self, config: NarrowConfig) -> float:
        shape = self.problem.tall_shape
        cycles = converting_cycles(self.isa, shape._replace(depth=shape.depth // 2), 3)
        return with_weights(cycles, self.streamed_bytes(config))

    def plan_product(self, config: NarrowConfig, program: Program) -> None:
        shape, src, weights = self.product(program, config.narrow.matrix_bytes).merged()
        words = shape.depth // 2
        add_converting_product(
            program,
            "narrow_bf16",
            Product(shape._replace(depth=words), src._replace(col_stride=4), weights),
            self.output(program),
            cycles=self.cycles(config),
            block_depth=even_block(words, longest_pass(self.isa)),
            panel_cols=PANEL_COLS,
            keeps_rows=config.narrow.matrix_bytes <= CACHED_BYTES,
            narrow=config.narrow.struct(),
        )


class NarrowGemv(_NarrowProduct):
    """For a few rows. It widens the weights in registers."""

    name = "narrow_gemv"

    def cycles(self, config: NarrowConfig) -> float:
        rows, widening = self.problem.tall_shape.rows, 1.2 if self.problem.is_weight_only else 0.4
        return self._vector_cycles(config, 0.5 + widening * ceil_div(rows, 2) / max(1, rows))

    def plan_product(self, config: NarrowConfig, program: Program) -> None:
        product = self.product(program, config.narrow.matrix_bytes).merged()
        narrow = self._struct(config.narrow, program)
        self._add_by_panels(config, program, "narrow_gemv", product, narrow)


class NarrowInt8(_NarrowProduct):
    """For any number of rows. It rounds the source to 8 bits first, and multiplies integers."""

    name = "narrow_int8"

    def accept(self) -> NarrowConfig:
        problem = self.problem
        self.require(problem.quantize_src, "needs quantize_src=True")
        self.require(problem.is_weight_only, "needs a float source and integer weights")
        self.require(problem.shares_weights, "needs one matrix of weights")
        config = super().accept()
        order = range(len(problem.args["src"].dims))
        layouts = {**config.layouts, "src": self.dense("src", order, F32)}
        return NarrowConfig(layouts, config.narrow)

    def cycles(self, config: NarrowConfig) -> float:
        narrow = config.narrow
        is_halved = KINDS[narrow.dtype].bits == 4 or self.isa.int8_source is not None
        return self._vector_cycles(config, (0.15 if is_halved else 0.28) + 1.5 / narrow.block)

    def plan_product(self, config: NarrowConfig, program: Program) -> None:
        shape, narrow = self.problem.tall_shape, config.narrow
        _, src, weights = self.product(program, narrow.matrix_bytes)
        struct = self._struct(narrow, program)
        stride = narrow.places // narrow.block * (lib.ROUNDED_HEADER + 2 * narrow.block)
        rounded = program.book("rounded source", shape.rows * stride)
        block_rows = ceil_div(4096, shape.depth + 1)
        params = {
            "src": src.at,
            "narrow": struct,
            "dst": rounded,
            "rows": shape.rows,
            "block_rows": block_rows,
            "dst_stride": stride,
        }
        items, cycles = ceil_div(shape.rows, block_rows), 2 * shape.rows * shape.depth
        program.add_job("round_source", params, items=items, cycles=cycles)
        product = Product(shape, src._replace(at=rounded, row_stride=stride), weights)
        self._add_by_panels(config, program, "narrow_int8", product, struct)
