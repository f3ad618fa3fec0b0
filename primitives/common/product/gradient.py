"""Plans a weight gradient: the product of an image's windows, transposed, with a gradient."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod

from primdnn.cdefs import lib
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import ABSENT, Program, Ref, Tensor
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import ceil_div, round_up
from primdnn.primitives.common.product.blocking import (
    ENOUGH_ITEMS,
    Blocking,
    even_block,
    tile_cycles,
)
from primdnn.primitives.common.product.epilogue import ProductEpilogue
from primdnn.primitives.common.product.image import Image
from primdnn.primitives.common.product.output import output_of
from primdnn.primitives.common.window import NO_AXIS, Window

# A split has at least this many pixels, so that adding the splits up costs little.
MIN_SPLIT_PIXELS = 768


def add_weights_gradient(
    program: Program,
    src: Image,
    gradient: Image,
    result: ProductEpilogue | None,
    row_axes: Sequence[int] = (),
    col_axis: int = 0,
    *,
    column_sums: Tensor | None = None,
    gather: bool = True,
) -> None:
    """`result`'s rows are (tap, channel) of `src`, and its columns the gradient's channels.

    `column_sums` gets the gradient's sum for each channel. Either may be None. The pixels are
    split by the problem's size alone and then added in order, so the bits never vary.
    """
    isa, groups, cols = program.isa, gradient.groups, gradient.channels
    src, gradient = _as_one_line(src, gradient)
    rows = src.taps * src.channels if result is not None else 0
    width = gradient.windows[2].output
    lines = gradient.pixels // width
    block_width = even_block(width, lib.MAX_BLOCK_ROWS)
    block_lines = even_block(lines, lib.MAX_BLOCK_ROWS // width) if block_width == width else 1
    blocks = ceil_div(lines, block_lines) * ceil_div(width, block_width)

    block_cols = even_block(ceil_div(cols, isa.tile_cols), 128 // isa.tile_cols) * isa.tile_cols
    blocking = Blocking(rows, cols, max(1, ceil_div(rows, lib.MAX_BLOCK_ROWS)), block_cols, False)
    wanted = ceil_div(ENOUGH_ITEMS, groups * blocking.items)
    splits = max(1, min(wanted, blocks, gradient.pixels // MIN_SPLIT_PIXELS))
    block_rows, pixels = blocking.block_rows(isa), block_lines * block_width

    all_cols = groups * cols
    params = {
        "src": src.struct(),
        "gradient": gradient.struct(),
        "groups": groups,
        "lines": lines,
        "block_lines": block_lines,
        "block_width": block_width,
        "splits": splits,
        "blocking": blocking,
        "sums": program.book("sums", block_rows * block_cols, F32, per_thread=True),
        "panels": program.book("panels", pixels * block_cols, F32, per_thread=True),
    }
    if gather:
        count = pixels * (block_rows + 32)
        params["columns"] = program.book("columns", count, F32, per_thread=True)
    parts = sums = ABSENT
    if result is not None and splits == 1:
        params["output"] = output_of(program, result, row_axes, col_axis)
    elif result is not None:
        partial = program.book_dense("partial weights", (splits * rows, all_cols), F32)
        params["output"] = output_of(program, ProductEpilogue(partial), (0,), 1)
        parts = partial.at
    if column_sums is not None:
        params["column_sums"] = sums = program.book("partial bias", splits * all_cols, F32)
    cycles = groups * (tile_cycles(isa, rows, cols, gradient.pixels) + gradient.pixels * cols / 4)
    items = splits * groups * blocking.items
    program.add_job("weights_gradient", params, items=items, cycles=cycles)

    if result is not None and splits > 1:
        add_split_sum(program, parts, splits, result, row_axes, col_axis)
    if column_sums is not None:
        add_split_sum(program, sums, splits, Epilogue(column_sums), (), 0)


def add_bias_gradient(program: Program, gradient: Tensor, bias: Tensor) -> None:
    """Sums an activation's gradient over every axis but its channels."""
    if gradient.desc.size == 0:
        add_split_sum(program, ABSENT, 0, Epilogue(bias), (), 0)
    else:
        image = Image.pointwise(gradient)
        add_weights_gradient(program, image, image, None, column_sums=bias)


def add_split_sum(
    program: Program,
    parts: Ref,
    splits: int,
    epilogue: Epilogue,
    row_axes: Sequence[int],
    col_axis: int,
) -> None:
    """Adds up [splits][rows][cols] floats, for the epilogue. With no splits, the sums are zero."""
    dst = epilogue.operands[0]
    rows, cols = prod([dst.dims[axis] for axis in row_axes]), dst.dims[col_axis]
    if rows * cols == 0:
        return
    block_cols = min(cols, 512)
    block_rows = 512 // round_up(block_cols, program.isa.vlen)
    params = {
        "parts": parts,
        "splits": splits,
        "rows": rows,
        "cols": cols,
        "block_rows": block_rows,
        "block_cols": block_cols,
        "epilogue": epilogue.struct(program, row_axes, col_axis),
    }
    items = ceil_div(rows, block_rows) * ceil_div(cols, block_cols)
    program.add_job("split_sum", params, items=items, cycles=(splits + 1) * rows * cols / 4)


def _as_one_line(src: Image, gradient: Image) -> tuple[Image, Image]:
    """Where both are plain matrices, sees all their pixels as one line."""
    if src.taps > 1 or src.is_padded:
        return src, gradient
    lines = []
    for image in (src, gradient):
        sizes = (image.images, *[w.output for w in image.windows])
        spatial = zip(image.strides[2:], image.windows, strict=True)
        steps = (image.strides[0], *[stride * w.stride for stride, w in spatial])
        moving = [(n, step) for n, step in zip(sizes, steps, strict=True) if n > 1] or [(1, 0)]
        if any(a[1] != b[0] * b[1] for a, b in pairwise(moving)):
            return src, gradient
        if any(w.before for w in image.windows):
            return src, gradient
        windows = (NO_AXIS, NO_AXIS, Window(image.pixels, image.pixels, 1))
        strides = (0, image.strides[1], 0, 0, moving[-1][1])
        lines.append(image._replace(images=1, strides=strides, windows=windows))
    return lines[0], lines[1]
