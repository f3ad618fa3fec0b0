"""The kernels for weights that change on every run, at sizes that fill several of their blocks."""

import numpy as np
import pytest

import primdnn as dnn
from tests.harness import check, md
from tests.oracles import product as oracle


def normal(rng, *shapes):
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


@pytest.mark.parametrize("layout", ["abcd", "acdb", "cdba", "dabc"])
@pytest.mark.parametrize(("images", "channels", "outputs"), [(2, 35, 70), (26, 16, 17)])
def test_winograd_reads_weights_in_any_order(engine, rng, layout, images, channels, outputs):
    dims = (images, channels, 6, 5), (outputs, channels, 3, 3), (images, outputs, 6, 5)
    x, w, y = normal(rng, *dims)
    fields = {"src": md(x), "weights": md(w, layout), "padding": 1, "algorithm": "winograd"}
    expected = oracle.convolution(x, w, padding=1)
    desc = dnn.ConvolutionDesc(**fields)
    results = check(engine, desc, expected=expected, tolerance=2e-5, src=x, weights=w)
    assert any(name.startswith("winograd_plain") for name in results)
    expected = {"diff_src": oracle.adjoint(y, w, x.shape[2:], padding=1)}
    desc = dnn.ConvolutionDesc(prop_kind="backward_data", **fields)
    check(engine, desc, expected=expected, tolerance=2e-5, diff_dst=y, weights=w)


@pytest.mark.parametrize(
    ("dims", "outputs", "padding"),
    [((3, 70, 25, 26), 19, 1), ((1, 17, 7, 9), 270, ((2, 0), (0, 3)))],
)
def test_winograds_gradient(engine, rng, dims, outputs, padding):
    weights = dnn.MemoryDesc((outputs, dims[1], 3, 3), "f32", "acdb")
    check_gradient(engine, rng, dims, weights, algorithm="winograd", padding=padding)


@pytest.mark.parametrize("strides", [1, 2])
@pytest.mark.parametrize("padding", [0, 1, ((3, 0), (0, 1))])
@pytest.mark.parametrize("dims", [(2, 19, 30, 9), (1, 272, 5, 6)])
def test_the_depthwise_gradient(engine, rng, dims, strides, padding):
    weights = dnn.MemoryDesc((dims[1], 1, 3, 3))
    check_gradient(engine, rng, dims, weights, groups=dims[1], strides=strides, padding=padding)


def check_gradient(engine, rng, dims, weights, algorithm="auto", **geometry):
    src = dnn.MemoryDesc(dims, "f32", "acdb")
    desc = dnn.ConvolutionDesc(
        prop_kind="backward_weights", src=src, weights=weights, algorithm=algorithm, **geometry
    )
    x, y = normal(rng, dims, dnn.PrimitiveDesc(engine, desc).args["diff_dst"].dims)
    expected = {"diff_weights": oracle.weights_gradient(x, y, weights.dims[2:], **geometry)}
    impl = "depthwise" if "groups" in geometry else None
    check(engine, desc, expected=expected, tolerance=2e-5, impl=impl, src=x, diff_dst=y)


@pytest.mark.parametrize(("kernel", "padding"), [(3, 1), (3, ((0, 1), (4, 2))), (5, 2), (1, 0)])
def test_a_depthwise_adjoint_with_strides_of_2(engine, rng, kernel, padding):
    geometry = {"groups": 19, "strides": 2, "padding": padding}
    src, weights = dnn.MemoryDesc((2, 19, 10, 7), "f32", "acdb"), (19, 1, kernel, kernel)
    desc = dnn.ConvolutionDesc(
        prop_kind="backward_data", src=src, weights=dnn.MemoryDesc(weights), **geometry
    )
    y, w = normal(rng, dnn.PrimitiveDesc(engine, desc).args["diff_dst"].dims, weights)
    expected = {"diff_src": oracle.adjoint(y, w, src.dims[2:], **geometry)}
    check(engine, desc, expected=expected, tolerance=3e-6, impl="depthwise", diff_dst=y, weights=w)


@pytest.mark.parametrize("strides", [1, 2])
@pytest.mark.parametrize(("dims", "outputs"), [((3, 16, 24, 25), 70), ((2, 80, 3, 4), 210)])
def test_a_pointwise_gradient_in_the_weights_own_order(engine, rng, dims, outputs, strides):
    weights = dnn.MemoryDesc((outputs, dims[1], 1, 1))
    check_gradient(engine, rng, dims, weights, strides=strides)
