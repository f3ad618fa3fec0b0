import numpy as np
import pytest

import primdnn as dnn
from primdnn import functional as F
from tests.harness import assert_close
from tests.oracles import pooling, product


@pytest.mark.parametrize(
    ("size", "kernel", "stride", "dilation", "padding"),
    [
        (9, 3, 1, 1, (1, 1)),
        (9, 4, 1, 1, (1, 2)),
        (9, 3, 1, 3, (3, 3)),
        (8, 3, 2, 1, (0, 1)),
        (9, 3, 2, 1, (1, 1)),
        (8, 1, 3, 1, (0, 0)),
        (1, 6, 2, 1, (2, 3)),
    ],
)
def test_convolution_and_pooling(rng, size, kernel, stride, dilation, padding):
    x, w = rng.standard_normal((1, 2, size), np.float32), rng.random((3, 2, kernel), np.float32)
    window = {"strides": stride, "dilation": dilation}
    y = F.conv(x, w, padding="same", **window)
    assert y.shape[2] == -(-size // stride)
    assert_close(y, product.convolution(x, w, padding=[padding], **window), 1e-6)
    expected = pooling.pool(x, "max", kernel=kernel, padding=[padding], **window)
    assert_close(F.max_pool(x, kernel, padding="same", **window), expected)


@pytest.mark.parametrize(
    ("kernel", "stride", "extra", "before"),
    [(3, 1, 0, 1), (3, 2, 0, 0), (3, 2, 1, 1), (2, 5, 0, 0)],
)
def test_deconvolution(rng, kernel, stride, extra, before):
    y, w = rng.standard_normal((1, 3, 4), np.float32), rng.random((3, 2, kernel), np.float32)
    x = F.deconv(y, w, strides=stride, padding="same", output_padding=extra)
    assert_close(x, product.adjoint(y, w, [4 * stride], strides=stride, padding=before), 1e-6)


def test_other_words():
    x = np.ones((1, 1, 5), np.float32)
    assert F.max_pool(x, 2, strides=1, padding="valid").shape == (1, 1, 4)
    with pytest.raises(dnn.InvalidArgumentsError, match="padding is 'full'"):
        F.max_pool(x, 2, padding="full")
