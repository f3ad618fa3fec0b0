"""Each ATen operator that the back end takes, on samples from PyTorch's operator database."""

import os

import pytest
import torch
from torch.nn import functional as TF
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from primdnn.graph.frontends.torch.registry import OPERATORS, aten
from primdnn.torch import backend
from tests.peers.torch_backend import assert_same, compiled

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
    for dtype in (torch.float32, torch.bfloat16, torch.int64, torch.bool)
    if op.supports_dtype(dtype, "cpu") and (dtype.is_floating_point or op.name not in FLOAT_NAMES)
]
PADDINGS = ("reflect", "replicate")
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


def _by_overload(x, cube, counts):
    """The overloads that a few samples do not reach."""
    rows, row = x[0], x[0, 0, 0]
    return [
        *(getattr(aten, n).Scalar(x, 3) for n in ["add", "sub", "rsub", "mul", "div", "fill"]),
        *(getattr(aten, n).Scalar(counts, 3) for n in ["eq", "ne", "lt", "le", "gt", "ge"]),
        *(counts % 4, counts // -4, torch.div(counts, -4, rounding_mode="trunc")),
        *(x.clamp(-1, 1), x.clamp_min(0), x.clamp_max(0), x**3, aten.fill(x, row[1])),
        *(x.masked_fill(x > 0, row[0]), x.masked_fill(x > 0, 2), aten._safe_softmax(x, 1)),
        *(
            aten.copy(x.detach(), rows.detach()),
            torch.ops.prims.convert_element_type(counts, torch.float32),
        ),
        *(torch.tensor([1.0, 2]) * 2, aten._unsafe_index(x, [None, counts % 3])),
        *(torch.arange(4), torch.arange(1, 4), torch.arange(1, 9, 3), aten.alias(x) * 2),
        *(x[:1].squeeze() * 2, x[:1].squeeze(0) * 2, x[:1, :1].squeeze((0, 1)) * 2),
        *(x.sum(), x.mean(), x.max(), x.min(), (x > 2).any(), (x > 2).all()),
        *((x > 1).any(1), (x > -1).all(1), TF.adaptive_avg_pool3d(cube, 2)),
        *(TF.pad(y, (1, 2) * (y.ndim - 2), m) for y in (rows, x, cube) for m in PADDINGS),
        TF.batch_norm(x, torch.zeros(3), torch.ones(3)),
        TF.batch_norm(x, torch.zeros(3), torch.ones(3), training=True),
        TF.batch_norm(x, None, None, training=True),
        *(x.new_full((2,), 3), x.new_ones(2), 2**x, TF.softplus(x, 2)),
        torch.slice_scatter(x, x[:, :, :2] * 2, 2, 1, 3),
        *(TF.interpolate(x, (7, 5), mode=mode) for mode in ("nearest", "bilinear", "bicubic")),
        TF.interpolate(rows, scale_factor=1.7, mode="linear", align_corners=True),
        TF.interpolate(cube, scale_factor=1.5, mode="trilinear"),
        TF.scaled_dot_product_attention(x, x, x),
        TF.adaptive_avg_pool2d(x.contiguous(memory_format=torch.channels_last), 1) * 2,
    ]


def _by_size(x, cube, counts):
    n, y = x.shape[0], TF.avg_pool2d(x.detach(), 2)
    sizes = [n + 2, n - 1, n * n, n // 2, n % 3, torch.sym_max(n, 3), torch.sym_min(n, 3), -n]
    return [y.flatten(1).softmax(1), *(y * size for size in sizes)]


@pytest.mark.parametrize("function", [_by_overload, _by_size])
def test_what_the_samples_miss(function, watch):
    x, cube = (torch.randn(s, requires_grad=True) for s in ((5, 3, 6, 8), (1, 2, 4, 4, 4)))
    tensors, fast = [x, cube, torch.arange(-3, 7)], compiled(function, function is _by_size)
    ours, theirs = (_with_gradients(lambda _, f=f: f, tensors) for f in (fast, function))
    assert_same(ours, theirs, 1e-4, strides=False)
    assert not watch.fallen_regions
    taken.update(watch.targets)


def test_every_operator_has_run(request):
    if sum(item.module.__name__ == __name__ for item in request.session.items) < len(CASES) + 3:
        pytest.skip("needs all the tests of this file to have run")
    missing = OPERATORS.keys() - taken
    assert not missing, " ".join(sorted(map(str, missing)))
