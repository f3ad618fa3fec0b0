"""The packed format that the register tile reads: matrices, as panels of words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Config
from primdnn.engine.errors import UnimplementedError
from primdnn.engine.jobs.isa import AVAILABLE, Isa
from primdnn.engine.jobs.packing import FORMATS, PackedFormat
from primdnn.engine.jobs.program import Program, Ref, Tensor
from primdnn.engine.tensor.data_type import BF16, F32, S8, U8, DataType
from primdnn.engine.tensor.layout import Dims, ceil_div, dense_strides, round_up
from primdnn.engine.tensor.memory import Array, Memory
from primdnn.engine.tensor.memory_desc import MemoryDesc, Packing, packed
from primdnn.primitives.common.product.guard import Guard, guarded

FORMAT, VERSION = "panels", 1


class Word(NamedTuple):
    """C's `enum word`: `elements` of a source fill 32 bits, and one of type `native` already does.

    `suffix` ends the names of the kernels that multiply it.
    """

    code: int
    elements: int
    native: DataType | None
    suffix: str

    def count(self, elements: int) -> int:
        """The words that a run of elements takes."""
        return ceil_div(elements, self.elements)

    def shift(self, dtype: DataType) -> int:
        """What is added to each code of this type to make it fit the word."""
        if self.elements != 4 or dtype is self.native:
            return 0
        return 128 if dtype is S8 else -128


F32_WORD = Word(lib.WORD_F32, 1, F32, "f32")
BF16_WORD = Word(lib.WORD_BF16, 2, BF16, "bf16")
BYTE_WORD = Word(lib.WORD_U8, 4, U8, "int8")
_INT8_WORDS = {
    None: Word(lib.WORD_S16, 2, None, "int8"),
    U8: BYTE_WORD,
    S8: Word(lib.WORD_S8, 4, S8, "int8"),
}
_WORDS = {word.code: word for word in (F32_WORD, BF16_WORD, *_INT8_WORDS.values())}


@dataclass(frozen=True)
class PanelConfig(Config):
    """How an implementation multiplies, and the matrices that its weights are packed as."""

    word: Word
    matrices: Sequence["Matrices"]


def word_for(isa: Isa, src: DataType, weights: DataType) -> Word:
    """How this instruction set multiplies these types."""
    if weights is S8:
        return _INT8_WORDS[isa.int8_source]
    return BF16_WORD if src is weights is BF16 and "gemm_bf16" in isa.kernels else F32_WORD


# A run of indices: how many, on which axis of the weights, and how far apart.
Steps = tuple[tuple[int, int, int], ...]


class Matrices(NamedTuple):
    """A batch of K x N matrices within the weights, whose first element has the index `start`.

    K and N each have up to four axes. K comes in runs of `run`, each padded to whole words.
    """

    start: Dims
    batch: Steps
    k: Steps
    n: Steps
    run: int

    def depth(self, word: Word) -> int:
        """The words in a column."""
        return _count(self.k) // self.run * word.count(self.run) if self.run else 0

    def matrix_bytes(self, word: Word, vlen: int) -> int:
        """The size of one packed matrix, with its columns' sums."""
        return 4 * round_up(_count(self.n), vlen) * (self.depth(word) + (word.suffix == "int8"))

    def nbytes(self, word: Word, vlen: int) -> int:
        """The size of the whole batch."""
        return _count(self.batch) * self.matrix_bytes(word, vlen)


def panel_layout(
    weights: MemoryDesc, isa: Isa, word: Word, parts: Sequence[Matrices], panel_cols: int = 0
) -> MemoryDesc:
    """The weights as these batches of matrices, one after another."""
    params = (word.code, isa.vlen, isa.tile_cols, panel_cols or isa.tile_cols, *map(tuple, parts))
    nbytes = sum([part.nbytes(word, isa.vlen) for part in parts])
    return packed(weights, Packing(FORMAT, VERSION, params, nbytes))


def packing_isa(program: Program, vlen: int, tile_cols: int) -> Isa:
    """An instruction set with this tile, which a reorder's own engine may not have."""
    for isa in (program.isa, *AVAILABLE.values()):
        if (isa.vlen, isa.tile_cols) == (vlen, tile_cols):
            return isa
    raise UnimplementedError("the layout was packed for another CPU; give the weights as 'any'")


def _count(steps: Steps) -> int:
    count = 1
    for size, _, _ in steps:
        count *= size
    return count


def _walk(steps: Steps, strides: Dims, rank: int) -> tuple[Dims, Dims]:
    """Dims and strides, filled on the left to at least `rank` axes."""
    missing = rank - len(steps)
    return (
        (1,) * missing + tuple([size for size, _, _ in steps]),
        (0,) * missing + tuple([strides[a] * step if n > 1 else 0 for n, a, step in steps]),
    )


class Panels(NamedTuple):
    """The parameters of a packed layout."""

    word: Word
    vlen: int
    tile_cols: int
    panel_cols: int
    parts: list[Matrices]

    @classmethod
    def of(cls, desc: MemoryDesc) -> "Panels":
        """From what `panel_layout` made."""
        assert desc.packing is not None
        word, vlen, tile_cols, panel_cols, *parts = desc.packing.params
        return cls(_WORDS[word], vlen, tile_cols, panel_cols, [Matrices(*part) for part in parts])


def pack_panels(
    program: Program, plain: Tensor, at: Ref, panels: Panels, guard: Guard | None = None
) -> None:
    """Adds a job for each batch of matrices."""
    word, vlen, tile_cols, panel_cols, parts = panels
    isa, strides = packing_isa(program, vlen, tile_cols), plain.strides
    for part in parts:
        cols, batches = _count(part.n), _count(part.batch)
        batch_dims, batch_strides = _walk(part.batch, strides, 1)
        n = _walk(part.n, strides, 4)
        # Contiguous columns are read in long runs. Others are read one panel at a time.
        block_cols = 128 if n[1][-1] == 1 and batches * cols >= 512 else max(panel_cols, 16)
        first = sum([index * stride for index, stride in zip(part.start, strides, strict=True)])
        params = {
            "src": plain.at.plus(first * plain.dtype.size),
            "dst": at,
            "type": plain.dtype.code,
            "word": word.code,
            "batch_rank": len(batch_dims),
            "batch_dims": batch_dims,
            "batch_strides": batch_strides,
            "k": _walk(part.k, strides, 4),
            "n": n,
            "run": part.run,
            "depth": part.depth(word),
            "cols": cols,
            "panel_cols": panel_cols,
            "block_cols": block_cols,
            "matrix_bytes": part.matrix_bytes(word, vlen),
        }
        nbytes = part.nbytes(word, vlen)
        items = batches * ceil_div(cols, block_cols)
        program.add_job(*guarded(guard, "pack", params), items=items, cycles=nbytes / 4, isa=isa)
        at = at.plus(nbytes)


def unpack_panels(memory: Memory, layout: Panels) -> Array:
    """The weights that were packed."""
    word, vlen, _, panel_cols, parts = layout
    dtype = memory.desc.dtype
    stored: Any = {1: np.float32, 2: np.int16 if dtype is S8 else dtype.numpy, 4: np.int8}
    weights = np.zeros(memory.desc.dims, dtype.numpy)
    strides, data = dense_strides(weights.shape), memory.raw()
    for part in parts if weights.size else ():
        batches, depth, cols = _count(part.batch), part.depth(word), round_up(_count(part.n), vlen)
        nbytes = part.nbytes(word, vlen)
        matrices = data[:nbytes].view(stored[word.elements]).reshape(batches, -1, word.elements)
        panels = [
            matrices[:, col * depth : min(col + panel_cols, cols) * depth].reshape(
                batches, depth, -1, word.elements
            )
            for col in range(0, cols, panel_cols)
        ]
        values = np.concatenate(panels, axis=2).swapaxes(2, 3)
        values = values.reshape(batches, -1, word.count(part.run) * word.elements, cols)
        dims, steps = _walk(part.batch + part.k + part.n, strides, 0)
        view = np.lib.stride_tricks.as_strided(
            weights[tuple(slice(index, None) for index in part.start)],
            dims,
            [step * dtype.size for step in steps],
        )
        view[...] = values[:, :, : part.run, : _count(part.n)].reshape(dims)
        data = data[nbytes:]
    return weights


FORMATS[FORMAT] = PackedFormat(
    VERSION,
    lambda program, plain, dst: pack_panels(program, plain, dst.at, Panels.of(dst.desc)),
    lambda memory: unpack_panels(memory, Panels.of(memory.desc)),
)
