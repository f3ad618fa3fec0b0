"""Each ATen operator that the back end takes, on samples from PyTorch's operator database."""

import os

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from primdnn.graph.frontends.torch.registry import OPERATORS
from primdnn.torch import backend
from tests.peers.torch_backend import assert_same

# For each operator and type, spread over all of its samples.
SAMPLES = int(os.environ.get("TORCH_SAMPLES", 3))
ON_ANY_TYPE = """
add sub rsub mul div floor_divide remainder maximum minimum clamp clamp_min clamp_max eq ne lt le gt
ge logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor bitwise_not
where masked_fill abs neg sum amax amin max min any all argmax argmin cumsum cat stack repeat flip
roll tril triu constant_pad_nd index_select gather __getitem__ full full_like new_full zeros ones
zeros_like ones_like new_zeros new_ones fill scalar_tensor arange clone float long bool
"""
ON_FLOATS = """
pow __rpow__ addcmul addcdiv isnan tanh sigmoid exp log sqrt rsqrt reciprocal erf log1p expm1 sin
cos floor ceil round softmax log_softmax mean var std linalg.vector_norm slice_scatter
select_scatter mm bmm mv dot addmm baddbmm matmul native_layer_norm native_dropout_backward
"""
LAYERS = """
relu gelu silu mish hardswish hardsigmoid hardtanh leaky_relu elu softplus prelu glu conv1d conv2d
conv3d conv_transpose1d conv_transpose2d linear embedding layer_norm group_norm batch_norm
instance_norm max_pool1d max_pool2d max_pool3d avg_pool2d avg_pool3d adaptive_avg_pool2d
adaptive_avg_pool3d interpolate pad pixel_shuffle pixel_unshuffle channel_shuffle
scaled_dot_product_attention
"""
VIEWS = """
view reshape permute t transpose expand unsqueeze squeeze narrow select split split_with_sizes
unbind
"""
FLOAT_NAMES = {*(ON_FLOATS + VIEWS).split(), *(f"nn.functional.{n}" for n in LAYERS.split())}
NAMES = FLOAT_NAMES | {*ON_ANY_TYPE.split()}
# These draw random numbers, or have no operator that we take.
LEFT_OUT = ("nearest-exact", "circular", "replicate_negative", "triton_optimized")
CASES = [
    pytest.param(op, dtype, id=f"{op.full_name}-{str(dtype)[6:]}")
    for op in op_db
    if op.name in NAMES and op.variant_test_name not in LEFT_OUT
    for dtype in (torch.float32, torch.bfloat16, torch.int64, torch.uint8, torch.bool)
    if op.supports_dtype(dtype, "cpu") and (dtype.is_floating_point or op.name not in FLOAT_NAMES)
]
taken = set()


def _is_usual(op, sample):
    """Not random, not empty, and with a shape that does not depend on data."""
    tensors = [x for x in tree_leaves([sample.input, sample.args]) if isinstance(x, torch.Tensor)]
    if op.name == "narrow" and len(tensors) > 1:
        return False
    if op.name == "__getitem__" and any(x.dtype in (torch.bool, torch.uint8) for x in tensors[1:]):
        return False
    return not sample.kwargs.get("dropout_p") and all(x.numel() for x in tensors)


def _as_graph(op, samples):
    """One graph that calls the operator on every sample, and its inputs."""
    leaves, structure = tree_flatten([(s.input, s.args, s.kwargs) for s in samples])
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def call_all(*tensors):
        given = dict(zip(places, tensors, strict=True))
        calls = tree_unflatten([given.get(i, leaf) for i, leaf in enumerate(leaves)], structure)
        results = tree_leaves([op(x, *args, **named) for x, args, named in calls])
        # A view alone would stay in PyTorch.
        return [y.clone() if op.name in VIEWS.split() else y for y in results]

    graph = torch.fx.Graph()
    inputs = tuple(graph.placeholder(f"x{i}") for i in places)
    graph.output(graph.call_function(call_all, inputs))
    return torch.fx.GraphModule({}, graph), [leaves[i] for i in places]


def _with_gradients(function, tensors):
    inputs = [x.detach().clone().requires_grad_(x.requires_grad) for x in tensors]
    results = function(inputs)(*inputs)
    tracked, leaves = ([x for x in each if x.requires_grad] for each in (results, inputs))
    if not tracked:
        return results, inputs
    seeds = [torch.arange(y.numel()).cos().reshape(y.shape).to(y.dtype) for y in tracked]
    return results, [*inputs, *torch.autograd.grad(tracked, leaves, seeds, allow_unused=True)]


@pytest.mark.parametrize(("op", "dtype"), CASES)
def test_values_strides_and_gradients(op, dtype, watch):
    tracks = op.supports_autograd and dtype is torch.float32
    samples = [s for s in op.sample_inputs("cpu", dtype, requires_grad=tracks) if _is_usual(op, s)]
    count = SAMPLES if dtype is torch.float32 else (SAMPLES + 2) // 3
    module, tensors = _as_graph(op, samples[:: -max(1, len(samples) // count)][:count])
    results, gradients = _with_gradients(lambda inputs: backend(module, inputs), tensors)
    expected, expected_gradients = _with_gradients(lambda inputs: module, tensors)
    tolerance = 2e-2 if dtype is torch.bfloat16 else 2e-5
    assert_same(results, expected, tolerance)
    if tensors:
        assert_same(gradients, expected_gradients, 10 * tolerance, strides=False, least=1)
    assert not watch.fallen_regions
    taken.update(watch.targets)


def test_the_samples_reach_every_operator(request):
    if sum(item.originalname.startswith("test_values_s") for item in request.session.items) < len(
        CASES
    ):
        pytest.skip("needs all the samples to have run")
    assert sorted(str(target) for target in OPERATORS.keys() - taken) == []
