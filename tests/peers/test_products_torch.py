"""Convolution, deconvolution and inner product against PyTorch and its autograd."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import primdnn as dnn
from tests.harness import check, md

GEOMETRIES = [
    ((2, 6, 17), (3,), {"strides": 2, "padding": 1, "dilation": 2}),
    ((2, 18, 9, 10), (3, 3), {"padding": 1}),
    ((1, 12, 8, 7), (1, 1), {"strides": 2}),
    ((2, 12, 9, 8), (3, 2), {"strides": (2, 3), "padding": (2, 0), "groups": 3}),
    ((1, 12, 6, 6), (3, 3), {"padding": 1, "groups": 12}),
    ((1, 6, 5, 6, 7), (2, 3, 3), {"padding": (0, 1, 2), "dilation": (2, 1, 1)}),
]


def check_every_direction(engine, rng, make_desc, function, shapes):
    x, w, b = (rng.standard_normal(shape, np.float32) for shape in shapes)
    leaves = [torch.tensor(a, dtype=torch.float64, requires_grad=True) for a in (x, w, b)]
    y = function(*leaves)
    dy = rng.standard_normal(y.shape, np.float32)
    dx, dw, db = (g.numpy() for g in torch.autograd.grad(y, leaves, torch.tensor(dy).double()))
    for prop_kind, inputs, expected in [
        ("forward_training", {"src": x, "weights": w, "bias": b}, y.detach().numpy()),
        ("backward_data", {"diff_dst": dy, "weights": w}, {"diff_src": dx}),
        ("backward_weights", {"src": x, "diff_dst": dy}, {"diff_weights": dw, "diff_bias": db}),
    ]:
        desc = make_desc(prop_kind=prop_kind, src=md(x), weights=md(w), bias=md(b))
        check(engine, desc, expected=expected, tolerance=2e-5, **inputs)


@pytest.mark.parametrize(("src", "kernel", "geometry"), GEOMETRIES, ids=str)
@pytest.mark.parametrize("transposed", [False, True])
def test_convolution(engine, rng, src, kernel, geometry, transposed):
    groups = geometry.get("groups", 1)
    if transposed:
        geometry = geometry | {"output_padding": int("strides" in geometry)}
    weights = (src[1], 12 // groups) if transposed else (12, src[1] // groups)
    theirs = getattr(functional, f"conv{'_transpose' * transposed}{len(kernel)}d")
    keywords = {name.replace("strides", "stride"): value for name, value in geometry.items()}
    ours = dnn.DeconvolutionDesc if transposed else dnn.ConvolutionDesc
    check_every_direction(
        engine,
        rng,
        lambda **fields: ours(**fields, **geometry),
        lambda *tensors: theirs(*tensors, **keywords),
        [src, weights + kernel, 12],
    )


@pytest.mark.parametrize("src", [(3, 20), (11, 5, 2, 3)], ids=str)
def test_inner_product(engine, rng, src):
    def linear(x, w, b):
        return functional.linear(x.flatten(1), w.flatten(1), b)

    check_every_direction(engine, rng, dnn.InnerProductDesc, linear, [src, (19, *src[1:]), 19])


def test_matmul(engine, rng):
    x, w = (rng.standard_normal(shape, np.float32) for shape in ((2, 1, 9, 33), (3, 33, 20)))
    expected = (torch.tensor(x).double() @ torch.tensor(w).double()).numpy()
    desc = dnn.MatmulDesc(src=md(x), weights=md(w))
    check(engine, desc, expected=expected, tolerance=2e-6, src=x, weights=w)
