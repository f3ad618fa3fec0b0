import copy
import gc
import mmap
import weakref

import numpy as np
import pytest

import primdnn as dnn
from primdnn import Memory, MemoryDesc


@pytest.mark.parametrize("size", [1, 5, 1000, 70_000])
def test_new_memory_is_zero_and_aligned(size):
    for _ in range(5):
        memory = Memory(MemoryDesc((size,), "s8"))
        assert memory.raw().ctypes.data % 64 == 0
        assert memory.raw().shape == (size,) and not memory.numpy().any()
        memory.raw().fill(1)


def test_views_share_the_bytes():
    memory = Memory(MemoryDesc((2, 3), "u8", strides=(-1, 2)))
    memory.numpy()[...] = [[1, 2, 3], [4, 5, 6]]
    assert memory.raw().tolist() == [4, 1, 5, 2, 6, 3]
    assert np.shares_memory(np.asarray(memory), memory.raw())
    assert not np.shares_memory(np.array(memory), memory.raw())
    assert not np.shares_memory(copy.deepcopy(memory).raw(), memory.raw())
    assert np.asarray(memory, np.float64).tolist() == [[1, 2, 3], [4, 5, 6]]


def test_over_an_arena_and_a_mapped_file(tmp_path):
    arena, stream = bytearray(20), dnn.Stream(dnn.Engine())
    memory = Memory(MemoryDesc((2,), "s32"), buffer=memoryview(arena)[3:])
    dnn.reorder(stream, np.float32([1, -1]), memory)
    assert arena == bytes(3) + np.int32([1, -1]).tobytes() + bytes(9)
    with pytest.raises(BufferError):
        arena.clear()

    (tmp_path / "weights").write_bytes(np.int32([7, 8]).tobytes())
    with open(tmp_path / "weights", "rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    mapped = Memory(memory.desc, buffer=mapping)
    with pytest.raises(BufferError):
        mapping.close()
    dnn.reorder(stream, mapped, memory)
    assert memory.numpy().tolist() == [7, 8]
    with pytest.raises(dnn.InvalidArgumentsError, match="dst is read-only"):
        dnn.reorder(stream, memory, mapped)


def test_a_wrapped_array_is_shared_and_kept_alive():
    array = np.arange(12, dtype=np.float32).reshape(3, 4).copy()
    owner, view = weakref.ref(array), Memory.from_array(array[::-1, 1::2]).numpy()
    view[0, 0] = -1
    assert array[2, 1] == -1
    del array
    gc.collect()
    assert owner() is not None
    del view
    assert owner() is None


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Memory(MemoryDesc((2,), "f32", "any")), "definite layout"),
        (lambda: Memory((2, 3)), "desc is"),
        (lambda: Memory(MemoryDesc((2,)), buffer=bytes(7)), "has 7 bytes.*needs 8"),
        (lambda: Memory(MemoryDesc((2,)), buffer=np.zeros(99)[::2]), "contiguous"),
        (lambda: Memory(MemoryDesc((2,)), buffer=memoryview(bytes(99))[::-1]), "contiguous"),
        (lambda: Memory(MemoryDesc((2,)), buffer=np.zeros(9, object)), "plain data"),
        (lambda: Memory(MemoryDesc((2,)), buffer="text and more"), "buffer is"),
        (lambda: Memory(MemoryDesc((2, 3), "f32", "aB8b")).numpy(), "blocked"),
        (lambda: np.asarray(Memory(MemoryDesc((2, 3), "f32", "aB8b"))), "blocked"),
        (lambda: Memory.from_array(np.zeros(3, "f4,u1")["f0"]), "multiple of the element"),
    ],
)
def test_refusals(make, words):
    with pytest.raises(dnn.InvalidArgumentsError, match=words):
        make()


@pytest.mark.parametrize("size", [2**46, 2**63, 10**30])
def test_too_much_is_a_memory_error(size):
    with pytest.raises(MemoryError):
        Memory(MemoryDesc((size, 2)))
