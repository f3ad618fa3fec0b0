"""Real PyTorch tensors, in and out with no copy."""

import pytest
import torch

import primdnn as dnn

DTYPES = {
    "f32": torch.float32,
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "s32": torch.int32,
    "s8": torch.int8,
    "u8": torch.uint8,
    "s64": torch.int64,
    "bool": torch.bool,
}


@pytest.mark.parametrize(("ours", "theirs"), DTYPES.items())
def test_both_ways(ours, theirs):
    tensor = torch.arange(120).reshape(2, 3, 4, 5).to(theirs).permute(0, 3, 1, 2)[:, 1:, ::2]
    memory = dnn.Memory.from_array(tensor)
    assert memory.desc == dnn.MemoryDesc(tensor.shape, ours, strides=tensor.stride())
    assert memory.numpy().astype(float).tolist() == tensor.tolist()
    back = torch.from_dlpack(memory)
    assert (back.data_ptr(), back.dtype, back.stride()) == (
        tensor.data_ptr(),
        theirs,
        tensor.stride(),
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tensors_as_arguments(dtype):
    x, w = torch.randint(3, (2, 4, 6, 6)).to(dtype), torch.randint(3, (5, 4, 2, 2)).to(dtype)
    out = torch.empty(2, 5, 5, 5, dtype=dtype)
    dnn.functional.conv(x, w, out=out)
    assert torch.equal(out, torch.nn.functional.conv2d(x, w))
    assert dnn.functional.transpose(torch.empty(0, 3, dtype=dtype)).shape == (3, 0)


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (torch.ones(2, requires_grad=True), r"gradient.*detach"),
        (torch.ones(2, device="meta"), r"on meta.*CPU"),
        (torch.ones(2).to_sparse(), "cannot share"),
        (torch.ones(2, dtype=torch.complex64).conj().imag, "resolve_neg"),
        (torch.ones(2, dtype=torch.float64), "float64"),
        (torch.ones(2).to(torch.float8_e4m3fn), "cannot share"),
    ],
)
def test_refusals_name_the_argument_and_the_cause(tensor, message):
    with pytest.raises(dnn.InvalidArgumentsError, match=f"src.*{message}"):
        dnn.functional.reorder(tensor)


class OwnParameter(torch.nn.Parameter):
    pass


@pytest.mark.parametrize("kind", [torch.nn.Parameter, OwnParameter])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_parameter_is_read_everywhere_and_written_nowhere(kind, dtype):
    w, stream = kind(torch.tensor([[1, 2], [3, 4]], dtype=dtype)), dnn.Stream(dnn.Engine())
    desc = dnn.MatmulDesc(src=dnn.MemoryDesc.from_array(w), weights=dnn.MemoryDesc.from_array(w))
    out = torch.empty(2, 2, dtype=dtype)
    dnn.Primitive(dnn.PrimitiveDesc(stream.engine, desc)).execute(stream, src=w, weights=w, dst=out)
    for y in (out, dnn.functional.matmul(w, w), dnn.prepare(desc, weights=w)(src=w)):
        assert y.tolist() == [[7, 10], [15, 22]]
    assert dnn.functional.transpose(kind(torch.empty(0, 3))).shape == (3, 0)
    with pytest.raises(dnn.InvalidArgumentsError, match="read-only"):
        dnn.functional.reorder(out, out=w)


def test_a_view_keeps_the_storage_alive_and_leaves_the_tensor_resizable():
    tensor = torch.ones(1 << 20)
    memory = dnn.Memory.from_array(tensor)
    tensor.data = torch.zeros(1)
    assert memory.numpy().sum() == 1 << 20
    dnn.functional.eltwise(tensor, "relu", out=tensor)
    assert tensor.resize_(1000).shape == (1000,)
