"""Panels of bytes if every weight is from -64 to 64, and of s16 otherwise.

Quantizers offer such 7-bit weights for x86 without VNNI, whose byte multiplication they cannot
saturate. Values are not known at planning, so a flag after the panels says which they are.
"""

from math import prod

from primdnn.engine.jobs.isa import Isa
from primdnn.engine.jobs.packing import FORMATS, PackedFormat
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import U8
from primdnn.engine.tensor.layout import round_up
from primdnn.engine.tensor.memory import Array, Memory
from primdnn.engine.tensor.memory_desc import MemoryDesc, Packing, packed
from primdnn.primitives.common.product.guard import Guard
from primdnn.primitives.common.product.panels import (
    BYTE_WORD,
    Panels,
    pack_panels,
    packing_isa,
    unpack_panels,
)

FORMAT, VERSION = "byte_pairs", 1
FLAG_BYTES = 64
# A shorter sum, or fewer weights, would not repay the jobs that do nothing.
LEAST_CHANNELS, LEAST_WEIGHTS = 32, 2048


def may_pair(isa: Isa, src: MemoryDesc, weights: MemoryDesc, channels: int) -> bool:
    """Whether to use this format, for a product that sums over runs of `channels`."""
    is_packed_once = weights.packing.format == FORMAT if weights.packing else weights.is_any
    is_large = channels >= LEAST_CHANNELS and weights.size >= LEAST_WEIGHTS
    fits = src.dtype is U8 and channels % 4 == 0
    return isa.pairs_bytes and fits and is_large and is_packed_once


def with_flag(panels: MemoryDesc) -> MemoryDesc:
    """This format, from the layout of one batch of s16 panels."""
    assert panels.packing is not None
    nbytes = panels.nbytes + FLAG_BYTES
    return packed(panels, Packing(FORMAT, VERSION, panels.packing.params, nbytes))


def guards(weights: Tensor) -> tuple[Guard, Guard] | None:
    """Those of the jobs for bytes and of the jobs for s16, if the weights have this format."""
    if weights.desc.packing is None or weights.desc.packing.format != FORMAT:
        return None
    flag = weights.at.plus(weights.desc.nbytes - FLAG_BYTES)
    return Guard(flag, True), Guard(flag, False)


def _pack(program: Program, plain: Tensor, dst: Tensor) -> None:
    found, widened = guards(dst), Panels.of(dst.desc)
    assert found is not None
    (part,), vlen = widened.parts, widened.vlen
    pack_panels(program, plain, dst.at, widened._replace(word=BYTE_WORD))
    params = {
        "weights": dst.at,
        "flag": found[0].flag,
        "matrices": prod([size for size, _, _ in part.batch]),
        "matrix_bytes": part.matrix_bytes(BYTE_WORD, vlen),
        "bytes": 4 * part.depth(BYTE_WORD) * round_up(prod([size for size, _, _ in part.n]), vlen),
    }
    isa = packing_isa(program, vlen, widened.tile_cols)
    program.add_job("prove_pairs", params, items=1, cycles=0, isa=isa)
    pack_panels(program, plain, dst.at, widened, found[1])


def _unpack(memory: Memory) -> Array:
    panels, is_bytes = Panels.of(memory.desc), memory.raw()[-FLAG_BYTES]
    return unpack_panels(memory, panels._replace(word=BYTE_WORD) if is_bytes else panels)


FORMATS[FORMAT] = PackedFormat(VERSION, _pack, _unpack)
