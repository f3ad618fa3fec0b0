"""The indexing operations that NumPy has no one function for."""

import numpy as np


def scatter_elements(data, indices, updates, axis, accumulate=False):
    """One index after another, so that the last of equal ones wins."""
    axis, result = axis % data.ndim, data.copy()
    dims = (*data.shape[:axis], indices.shape[axis], *data.shape[axis + 1 :])
    indices, updates = np.broadcast_to(indices, dims), np.broadcast_to(updates, dims)
    for k in range(dims[axis] if data.size else 0):
        index, update = indices.take([k], axis), updates.take([k], axis)
        if accumulate:
            update = update + np.take_along_axis(result, index, axis)
        np.put_along_axis(result, index, update, axis)
    return result


def scatter(data, indices, updates, axis, accumulate=False):
    shape = [len(indices) if a == axis % data.ndim else 1 for a in range(data.ndim)]
    return scatter_elements(data, indices.reshape(shape), updates, axis, accumulate)


def top_k(x, k, axis=-1, largest=True):
    """A stable sort puts NaN last, so for the largest it sorts the line backwards, and reverses."""
    keys = x if x.dtype.kind in "iub" else np.float64(x)
    order = np.argsort(np.flip(keys, axis) if largest else keys, axis, stable=True)
    if largest:
        order = x.shape[axis] - 1 - np.flip(order, axis)
    order = order.take(np.arange(k), axis)
    return np.take_along_axis(x, order, axis), order


def rotary(x, cos, sin, positions=None, interleaved=False):
    """As a product of complex numbers."""
    x, pairs = np.array(x, np.float64), cos.shape[1]
    positions = np.arange(x.shape[2]) if positions is None else np.int64(positions)
    turns = (np.float64(cos) + 1j * np.float64(sin))[np.atleast_2d(positions)][:, None]
    real, imaginary = (
        (x[..., 0 : 2 * pairs : 2], x[..., 1 : 2 * pairs : 2])
        if interleaved
        else (x[..., :pairs], x[..., pairs : 2 * pairs])
    )
    turned = (real + 1j * imaginary) * turns
    real[...], imaginary[...] = turned.real, turned.imag
    return x
