"""A model's constants, each packed once for every layout that a kernel wants it in."""

import hashlib
from weakref import WeakValueDictionary, ref

import numpy as np

from primdnn.engine.dispatch import select
from primdnn.engine.dispatch.engine import Engine
from primdnn.engine.jobs.packing import format_of
from primdnn.engine.runtime.runner import Runner
from primdnn.engine.runtime.schedule import Operation
from primdnn.engine.tensor.layout import may_repeat
from primdnn.engine.tensor.memory import Array, Memory
from primdnn.engine.tensor.memory_desc import MemoryDesc
from primdnn.engine.tensor.pages import use_huge_pages
from primdnn.primitives.reorder import ReorderDesc


class Weight:
    """One constant. Once it is packed in a format that loses nothing, the original is let go."""

    __slots__ = (
        "__weakref__",
        "_copies",
        "_engine",
        "_fresh",
        "_is_read_in_place",
        "_original",
        "desc",
    )

    def __init__(self, constant: Array | Memory, engine: Engine, fresh: list[ref[Memory]]) -> None:
        self._engine, self._fresh = engine, fresh
        self._original: Memory | None = _as_memory(constant)
        self._is_read_in_place = False
        self._copies: dict[MemoryDesc, Memory] = {}
        self.desc = self._original.desc

    @property
    def nbytes(self) -> int:
        """What all its forms take."""
        forms = {self._original, *self._copies.values()}
        return sum(memory.desc.nbytes for memory in forms if memory)

    def address(self, desc: MemoryDesc) -> int:
        """Where the constant is in this layout, for as long as this object lives."""
        memory = self._copies.get(desc)
        if memory is None:
            memory = self._copies[desc] = self._converted(desc)
            if desc != self.desc or desc.strides is None:
                self._fresh.append(ref(memory))
        return memory.address

    def _converted(self, desc: MemoryDesc) -> Memory:
        original = self._original or self._unpacked()
        if desc == self.desc:
            self._original, self._is_read_in_place = original, True
            return original
        selection = select(self._engine, ReorderDesc(src=original.desc, dst=desc))
        copy = Memory(desc)
        operation = Operation("reorder", "", selection.program, selection.scratch_bytes)
        runner = Runner(self._engine.threads, flush_denormals=False)
        runner.run_one(operation, [0, 0, 0, original.address, copy.address])
        if self._keeps_every_bit(desc) and not self._is_read_in_place:
            self._original = None
        return copy

    def _keeps_every_bit(self, desc: MemoryDesc) -> bool:
        return bool(desc.packing and desc.dtype is self.desc.dtype and format_of(desc).unpack)

    def _unpacked(self) -> Memory:
        packed = next(m for desc, m in self._copies.items() if self._keeps_every_bit(desc))
        unpack, restored = format_of(packed.desc).unpack, Memory(self.desc)
        assert unpack is not None
        restored.numpy()[...] = unpack(packed)
        return restored


class Weights:
    """The constants of every graph of one model.

    While `shared`, graphs that hold equal constants get one `Weight`, found by a hash of all its
    bytes. That is for a model that is built again when its inputs change.
    """

    def __init__(self, engine: Engine) -> None:
        self.shared = True
        # What has been laid out for a kernel since the last move into huge pages.
        self.fresh: list[ref[Memory]] = []
        self._engine = engine
        self._all: WeakValueDictionary[object, Weight] = WeakValueDictionary()

    @property
    def nbytes(self) -> int:
        """What they all take."""
        return sum(weight.nbytes for weight in list(self._all.values()))

    def use_huge_pages(self) -> None:
        """Moves the fresh ones. That takes about as long as copying them."""
        memories = [each() for each in self.fresh]
        self.fresh.clear()
        use_huge_pages(memory.raw() for memory in memories if memory)

    def add(self, constant: Array | Memory) -> Weight:
        """The `Weight` of a constant, which the caller must keep alive."""
        memory = _as_memory(constant)
        weight = Weight(memory, self._engine, self.fresh)
        key = (weight.desc, _digest(memory)) if self.shared else id(weight)
        return self._all.setdefault(key, weight)


def _as_memory(constant: Array | Memory) -> Memory:
    return constant if isinstance(constant, Memory) else Memory.from_array(constant)


def _digest(memory: Memory) -> bytes:
    """Of the span where that is no more than the elements, as it is for a broadcast."""
    desc = memory.desc
    is_sparse = desc.strides is not None and desc.nbytes > desc.size * desc.dtype.size
    if is_sparse and not may_repeat(desc.dims, desc.placement):
        memory = Memory.from_array(np.ascontiguousarray(memory.numpy()))
    return hashlib.sha256(memory.raw().data).digest()
