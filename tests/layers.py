"""Small primitives for the tests of everything around them."""

import numpy as np

import primdnn as dnn
from tests.harness import md


def primitive(desc, attr=None, threads=3):
    return dnn.Primitive(dnn.PrimitiveDesc(dnn.Engine(threads=threads), desc, attr))


def increment(x):
    """dst = src + 1."""
    return primitive(dnn.EltwiseDesc(algorithm="linear", alpha=1, beta=1, src=md(x), dst=md(x)))


def convolution_desc(src=(1, 16, 8, 8), weights=(16, 16, 3, 3), layout="any", **fields):
    src, weights = dnn.MemoryDesc(src, "f32", layout), dnn.MemoryDesc(weights, "f32", "any")
    return dnn.ConvolutionDesc(src=src, weights=weights, **fields)


class Product:
    """A matrix product that takes scratch and every thread. Its result is exact."""

    def __init__(self, size=256, threads=3):
        self.a, self.b = np.float32(np.random.default_rng(0).integers(-3, 4, (2, size, size)))
        desc = dnn.MatmulDesc(src=md(self.a), weights=md(self.b), dst=md(self.a))
        self.primitive = primitive(desc, threads=threads)
        self.engine = self.primitive.pd.engine
        assert self.primitive.pd.selection.program.jobs[-1].items >= 2 * threads
        self.expected = np.einsum("ij,jk", self.a, self.b)

    def start(self, stream, factor=1):
        """Returns the result, which is NaN until the work is done, and its event."""
        dst = np.full_like(self.a, np.nan)
        return dst, self.primitive.execute(stream, src=self.a * factor, weights=self.b, dst=dst)

    def check(self, stream, factor=1):
        dst, event = self.start(stream, factor)
        event.wait()
        assert np.array_equal(dst, self.expected * factor)


def pool_one_box(stream, image):
    """Any `image` but 0 is a fault in the data. Returns the result and its event."""
    src, rois = np.ones((1, 1, 2, 2), np.float32), np.float32([[image, 0, 0, 1, 1]])
    dst = np.zeros((1, 1, 1, 1), np.float32)
    desc = dnn.RoiPoolingDesc(algorithm="max", src=md(src), rois=md(rois), output_size=1)
    return dst, primitive(desc).execute(stream, src=src, rois=rois, dst=dst)
