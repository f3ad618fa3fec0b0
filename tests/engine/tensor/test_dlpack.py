"""DLPack in both directions. tests/peers does the same with PyTorch."""

import gc
import weakref

import numpy as np
import pytest

import primdnn as dnn


class Foreign:
    """Another library's tensor."""

    def __init__(self, owner, device=(1, 0)):
        self.owner, self.kind = owner, device

    def __dlpack__(self, **options):
        return self.owner.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.kind


class Legacy(Foreign):
    def __dlpack__(self, stream=None):
        return self.owner.__dlpack__()


@pytest.mark.parametrize("producer", [Foreign, Legacy])
@pytest.mark.parametrize("dtype", list(dnn.DataType))
def test_a_round_trip_shares_the_memory(producer, dtype):
    memory = dnn.Memory(dnn.MemoryDesc((2, 3), dtype, strides=(-1, 4)))
    other = dnn.Memory.from_array(producer(memory))
    assert other.desc == memory.desc
    dnn.reorder(dnn.Stream(dnn.Engine()), np.arange(6, dtype=np.float32).reshape(2, 3), other)
    assert memory.numpy().tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize("producer", [Foreign, Legacy])
def test_the_owner_lives_as_long_as_the_memory(producer):
    array = np.ones(4, np.float32)
    alive, memory = weakref.ref(array), dnn.Memory.from_array(producer(array))
    del array
    gc.collect()
    assert alive() is not None
    del memory
    gc.collect()
    assert alive() is None


def test_what_cannot_be_shared_is_refused():
    read_only = np.broadcast_to(np.float32(0), (1,))
    with pytest.raises(dnn.InvalidArgumentsError, match=r"read-?only"):
        dnn.functional.reorder(np.ones(1, np.float32), out=Foreign(read_only))
    with pytest.raises(dnn.InvalidArgumentsError, match="must be on the CPU"):
        dnn.Memory.from_array(Foreign(read_only, device=(2, 0)))
    with pytest.raises(dnn.InvalidArgumentsError, match="float64"):
        dnn.Memory.from_array(Foreign(np.ones(1)))
    with pytest.raises(dnn.InvalidArgumentsError, match="blocked"):
        np.from_dlpack(dnn.Memory(dnn.MemoryDesc((1, 3, 2, 2), "f32", "nChw8c")))
