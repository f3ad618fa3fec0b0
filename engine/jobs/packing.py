"""The formats of packed weights. Each belongs to the implementations that read it."""

from collections.abc import Callable
from typing import NamedTuple

from primdnn.engine import pickles
from primdnn.engine.errors import UnimplementedError
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.memory import Array, Memory
from primdnn.engine.tensor.memory_desc import MemoryDesc


class PackedFormat(NamedTuple):
    """`pack(program, plain, packed)` adds the packing jobs, from any strides.

    `unpack` gives the weights back, and is None for a format that loses bits.
    """

    version: int
    pack: Callable[[Program, Tensor, Tensor], None]
    unpack: Callable[[Memory], Array] | None = None


FORMATS: dict[str, PackedFormat] = {}


def format_of(desc: MemoryDesc) -> PackedFormat:
    """The format of a packed layout."""
    assert desc.packing is not None
    if desc.packing.format not in FORMATS:  # an unpickled layout, whose primitive is not loaded yet
        pickles.load_descriptors()
    found = FORMATS.get(desc.packing.format)
    if found is None or found.version != desc.packing.version:
        raise UnimplementedError(f"{desc} is from another version; give the weights as 'any' again")
    return found
