"""Activations, softmax, the norms and attention against PyTorch and its autograd."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import primdnn as dnn
from primdnn.engine.describe.eltwise import ELTWISE_ALGORITHMS
from primdnn.primitives.eltwise.descriptor import SLOPE_FROM_DST
from tests.harness import check, md

ACTIVATIONS = {
    "relu": ((0.1,), lambda x: functional.leaky_relu(x, 0.1)),
    "clip": ((-1, 2), lambda x: x.clamp(-1, 2)),
    "clip_v2": ((-1, 2), lambda x: functional.hardtanh(x, -1, 2)),
    "linear": ((3, 2), lambda x: 3 * x + 2),
    "pow": ((2, 1.5), lambda x: 2 * x**1.5),
    "swish": ((), functional.silu),
    "soft_relu": ((2,), lambda x: functional.softplus(x, 2)),
    "logistic": ((), torch.sigmoid),
    "gelu_tanh": ((), lambda x: functional.gelu(x, approximate="tanh")),
    "gelu_erf": ((), functional.gelu),
    **{n: ((), getattr(functional, n)) for n in ("elu", "hardsigmoid", "hardswish", "mish")},
    **{
        n: ((), getattr(torch, n)) for n in ("abs", "square", "sqrt", "round", "exp", "log", "tanh")
    },
    **{n: ((), getattr(torch, n)) for n in ("neg", "reciprocal", "rsqrt", "erf", "log1p", "expm1")},
    **{n: ((), getattr(torch, n)) for n in ("sin", "cos", "floor", "ceil", "sign")},
}


def autograd(function, diff, *arrays):
    """The result, and the gradient of each array."""
    leaves = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in arrays]
    result = function(*leaves)
    result.backward(torch.tensor(diff, dtype=torch.float64))
    return result.detach().numpy(), *(leaf.grad.numpy() for leaf in leaves)


# A logical result has no gradient.
@pytest.mark.parametrize("algorithm", [name for name in ELTWISE_ALGORITHMS if name != "not"])
def test_eltwise(engine, rng, algorithm):
    parameters, function = ACTIVATIONS[algorithm]
    x, diff = np.float32(rng.normal(0, 3, (2, 999)))
    x[0] = 0
    if algorithm in ("log", "sqrt", "pow", "rsqrt", "log1p", "reciprocal"):
        x = np.abs(x) + 0.1
    y, diff_x = autograd(function, diff, x)
    fields = dict(zip(("alpha", "beta"), parameters, strict=False), algorithm=algorithm, src=md(x))
    check(engine, dnn.EltwiseDesc(**fields), expected=y, tolerance=2e-6, src=x)
    for use_dst in {False, algorithm in SLOPE_FROM_DST}:
        desc = dnn.EltwiseDesc(prop_kind="backward_data", use_dst=use_dst, **fields)
        data = {"dst": y} if use_dst else {"src": x}
        check(engine, desc, expected={"diff_src": diff_x}, tolerance=2e-6, diff_dst=diff, **data)


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax(engine, rng, axis, log):
    x, diff = np.float32(rng.normal(0, 3, (2, 5, 19, 35)))
    y, diff_x = autograd(lambda x: (x.log_softmax if log else x.softmax)(axis), diff, x)
    fields = {"src": md(x), "axis": axis, "log": log}
    check(engine, dnn.SoftmaxDesc(**fields), expected=y, tolerance=1e-6, src=x)
    desc = dnn.SoftmaxDesc(prop_kind="backward_data", **fields)
    check(engine, desc, expected={"diff_src": diff_x}, tolerance=2e-6, dst=y, diff_dst=diff)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize(
    ("kind", "fields", "function"),
    [
        (dnn.LayerNormDesc, {}, lambda x, g, b: functional.layer_norm(x, [18], g, b)),
        (
            dnn.LayerNormDesc,
            {"rms": True},
            lambda x, g, b: functional.rms_norm(x, [18], g, 1e-5) + b,
        ),
        (dnn.BatchNormDesc, {}, lambda x, g, b: functional.batch_norm(x, None, None, g, b, True)),
        (dnn.GroupNormDesc, {"groups": 3}, lambda x, g, b: functional.group_norm(x, 3, g, b)),
    ],
)
def test_norms(engine, rng, kind, fields, function, layout):
    x, diff = np.float32(rng.normal(1, 2, (2, 4, 18, 9, 18)))
    scale, shift = np.float32(rng.normal(size=(2, 18)))
    y, *gradients = autograd(function, diff, x, scale, shift)
    desc = kind(prop_kind="forward_training", src=md(x, layout), **fields)
    results = check(engine, desc, expected=y, tolerance=1e-6, src=x, scale=scale, shift=shift)
    saved = next(iter(results.values()))
    inputs = {"src": x, "scale": scale, "diff_dst": diff} | {
        n: saved[n] for n in ("mean", "variance")
    }
    named = list(zip(("diff_src", "diff_scale", "diff_shift"), gradients, strict=True))
    for prop_kind, expected in (("backward", named), ("backward_data", named[:1])):
        desc = kind(prop_kind=prop_kind, src=md(x, layout), **fields)
        check(engine, desc, expected=dict(expected), tolerance=3e-6, **inputs)


@pytest.mark.parametrize("hiding", ["causal", "bottom_right", "added", "bool"])
@pytest.mark.parametrize(("queries", "keys"), [(70, 130), (130, 70)])
def test_attention(engine, rng, queries, keys, hiding):
    key, value = np.float32(rng.normal(size=(2, 2, 2, keys, 32)))
    query, diff = np.float32(rng.normal(size=(2, 2, 4, queries, 32)))
    arrays, mask = {"query": query, "key": key, "value": value}, None
    if hiding == "bottom_right":
        mask = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
    elif hiding == "bool":
        arrays["mask"] = rng.random((2, 1, queries, keys)) < 0.5
        mask = torch.tensor(arrays["mask"])
    elif hiding == "added":
        arrays["mask"] = np.float32(rng.normal(size=(2, 1, queries, keys)))
        arrays["mask"][:, :, 5] = -np.inf
        mask = torch.tensor(arrays["mask"], dtype=torch.float64)

    def attend(*tensors):
        options = {"is_causal": hiding == "causal", "enable_gqa": True}
        return functional.scaled_dot_product_attention(*tensors, mask, **options)

    y, *gradients = autograd(attend, diff, query, key, value)
    fields = {name: md(x) for name, x in arrays.items()}
    fields["causal"] = hiding if hiding == "bottom_right" else hiding == "causal"
    check(engine, dnn.AttentionDesc(**fields), expected=y, tolerance=3e-6, **arrays)
    expected = dict(zip(("diff_query", "diff_key", "diff_value"), gradients, strict=True))
    desc = dnn.AttentionDesc(prop_kind="backward", **fields)
    check(engine, desc, expected=expected, tolerance=3e-6, diff_dst=diff, **arrays)


def test_prelu(engine, rng):
    x, diff = np.float32(rng.normal(size=(2, 2, 11, 5, 7)))
    x[0, :, 0], slopes = 0, np.float32(rng.normal(size=(11, 1, 1)))
    y, diff_x, diff_slopes = autograd(lambda x, w: functional.prelu(x, w.view(-1)), diff, x, slopes)
    fields, arrays = {"src": md(x), "weights": md(slopes)}, {"src": x, "weights": slopes}
    check(engine, dnn.PreluDesc(**fields), expected=y, tolerance=1e-7, **arrays)
    desc = dnn.PreluDesc(prop_kind="backward", **fields)
    expected = {"diff_src": diff_x, "diff_weights": diff_slopes}
    check(engine, desc, expected=expected, tolerance=1e-6, diff_dst=diff, **arrays)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("size", [2, 5])
def test_lrn(engine, rng, layout, size):
    x, diff = np.float32(rng.normal(0, 3, (2, 2, 11, 5, 7)))
    y, diff_x = autograd(lambda x: functional.local_response_norm(x, size, 0.3, k=2), diff, x)
    fields = {"src": md(x, layout), "size": size, "alpha": 0.3, "k": 2}
    check(engine, dnn.LrnDesc(**fields), expected=y, tolerance=1e-6, src=x)
    desc = dnn.LrnDesc(prop_kind="backward_data", **fields)
    check(engine, desc, expected={"diff_src": diff_x}, tolerance=2e-6, src=x, diff_dst=diff)
