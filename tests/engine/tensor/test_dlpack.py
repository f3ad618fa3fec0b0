"""DLPack in both directions. tests/peers does the same with PyTorch."""

import ctypes
import gc
import mmap
import sys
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
@pytest.mark.parametrize("dtype", [dtype for dtype in dnn.DataType if dtype.bits >= 8])
def test_a_round_trip_shares_the_memory(producer, dtype):
    memory = dnn.Memory(dnn.MemoryDesc((2, 3), dtype, strides=(-1, 4)))
    other = dnn.Memory.from_array(producer(memory))
    assert other.desc == memory.desc
    dnn.reorder(dnn.Stream(dnn.Engine()), np.arange(6, dtype=np.float32).reshape(2, 3), other)
    assert memory.numpy().tolist() == np.arange(6).reshape(2, 3).astype(dtype.numpy).tolist()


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


class OverMapping(Foreign):
    """Exports unversioned capsules over a file, and does not know whether it may be written."""

    def __init__(self, path, access):
        with path.open("r+b") as file:
            self.mapping = mmap.mmap(file.fileno(), 0, access=access)
        address = np.frombuffer(self.mapping, np.uint8).ctypes.data
        super().__init__(np.ctypeslib.as_array((ctypes.c_float * 4).from_address(address)))

    __dlpack__ = Legacy.__dlpack__


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_unversioned_capsule_is_writable_only_if_its_pages_are(tmp_path):
    x, stream = np.float32([1, 2, 3, 4]), dnn.Stream(dnn.Engine())
    (tmp_path / "data").write_bytes(bytes(16))
    read_only, writable = (
        OverMapping(tmp_path / "data", access) for access in (mmap.ACCESS_READ, mmap.ACCESS_WRITE)
    )
    desc = dnn.ReorderDesc(src=dnn.MemoryDesc((4,)))
    copy = dnn.Primitive(dnn.PrimitiveDesc(stream.engine, desc))
    for write in [
        lambda out: dnn.functional.reorder(x, out=out),
        lambda out: dnn.reorder(stream, x, out),
        lambda out: dnn.reorder(stream, x, dnn.Memory.from_array(out)),
        lambda out: dnn.prepare(desc)(src=x, dst=out),
        lambda out: copy.execute(stream, src=x, dst=out),
        lambda out: dnn.quantized.dequantize(dnn.quantized.quantize(x), out=out),
    ]:
        writable.owner[:] = 0
        with pytest.raises(dnn.InvalidArgumentsError, match="read-only"):
            write(read_only)
        write(writable)
        assert dnn.functional.reorder(read_only).round().tolist() == [1, 2, 3, 4]


def test_numpy_may_call_every_dlpack_tensor_read_only(monkeypatch):
    def read_only_import(producer, honest=np.from_dlpack):
        array = honest(producer)
        array.flags.writeable = False
        return array

    monkeypatch.setattr(np, "from_dlpack", read_only_import)
    out = np.zeros(2, np.float32)
    dnn.functional.reorder(np.float32([1, 2]), out=Foreign(out))
    assert out.tolist() == [1, 2]
