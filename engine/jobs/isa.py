"""The instruction sets that were built, and their kernels."""

from typing import Any, NamedTuple

from primdnn.cdefs import ffi, lib
from primdnn.engine.tensor.data_type import DataType


class Kernel(NamedTuple):
    """A C function, the type of its parameters, and the instruction set that it was built for."""

    run: Any
    params_type: str
    isa: str


class Isa(NamedTuple):
    """What planning needs to know of an instruction set.

    The register tile is `tile_rows` by `tile_cols` floats, in vectors of `vlen`. Integer products
    read u8 or s8, four to a word; or s16, two to a word, if `int8_source` is None.
    """

    name: str
    vlen: int
    tile_rows: int
    tile_cols: int
    int8_source: DataType | None
    kernels: dict[str, Kernel]

    @property
    def pairs_bytes(self) -> bool:
        """Whether its only multiplication of bytes is x86's, which adds two products in 16 bits."""
        return self.name in ("avx2", "avx512")


def vector_passes(isa: Isa) -> int:
    """2 where the CPU runs each vector as two halves, and otherwise 1."""
    return 2 if isa.vlen == 16 and _HALVES_AVX512 else 1


def _text(pointer: Any) -> str:
    return str(ffi.string(pointer), "ascii")


def _load() -> dict[str, Isa]:
    found: dict[str, Isa] = {}
    tables = lib.primdnn_tables()
    count = 0
    while table := tables[count]:
        count += 1
        if not all(map(lib.primdnn_cpu_has, ffi.string(table.features).split())):
            continue
        # With the dot product, `neon` is replaced by its extension.
        name, shape = _text(table.isa).replace("neon_dot", "neon"), table.shape
        kernels = dict(found[_text(table.extends) or "any"].kernels) if found else {}
        entry = table.kernels
        while entry.name:
            kernels[_text(entry.name)] = Kernel(entry.run, f"struct {_text(entry.params)} *", name)
            entry += 1
        source = next((dtype for dtype in DataType if dtype.code == shape.int8_source), None)
        columns = shape.tile_vectors * shape.vlen
        found[name] = Isa(name, shape.vlen, shape.tile_rows, columns, source, kernels)
    del found["any"]
    return found


_HALVES_AVX512 = lib.primdnn_cpu_has(b"halved_avx512")
# Those that run on this CPU, from the least capable to the most.
AVAILABLE = _load()
# Every name that some CPU has, each family in the same order.
FAMILIES = (
    ("generic", "avx2", "avx2_vnni", "avx512", "avx512_vnni", "avx512_bf16"),
    ("generic", "neon"),
)
