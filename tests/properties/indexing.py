"""A random problem for each indexing primitive, with its oracle."""

import numpy as np

import primdnn as dnn
from tests.oracles import indexing as oracle
from tests.oracles.rounding import stored
from tests.properties.draws import ALL_TYPES, FLOATS
from tests.properties.problem import Problem


def _source(d, budget=3000, repeats=True):
    """A tensor, and one of its axes, which is not empty."""
    dims = list(d.dims(d.pick(1, 2, 2, 3, 4, 5), budget))
    axis = d.random.randrange(len(dims))
    dims[axis] = dims[axis] or 1
    return d.tensor(dims, d.pick(*ALL_TYPES), repeats), d.pick(axis, axis - len(dims))


def _with(dims, axis, *sizes):
    return (*dims[: axis % len(dims)], *sizes, *dims[axis % len(dims) + 1 :])


def _index_tensor(d, dims):
    return d.tensor(dims, d.pick("s64", "s64", "s32"), repeats=True)


def _within(length, name="indices"):
    return lambda rng, inputs: {name: rng.integers(-length, length, inputs[name].shape)}


def select(d):
    dims, dtype = d.dims(d.pick(0, 1, 2, 3, 4)), d.pick(*ALL_TYPES)
    shapes = [dims, d.pick(dims, d.broadcastable(dims)), d.broadcastable(dims)]
    d.random.shuffle(shapes)
    types = d.pick("bool", "bool", *ALL_TYPES), dtype, d.pick(dtype, dtype, dtype, *ALL_TYPES)
    condition, x, y = (d.tensor(*each, repeats=True) for each in zip(shapes, types, strict=True))
    desc = dnn.SelectDesc(
        condition=condition, src0=x, src1=y, dst=d.result(dims, dtype, dtype, *ALL_TYPES)
    )
    return Problem(desc, lambda v: np.where(v["condition"] != 0, v["src0"], v["src1"]), nan="src0")


def gather(d):
    src, axis = _source(d, 1000)
    if d.chance(0.5):
        descriptor, take, shape = dnn.GatherDesc, np.take, d.dims(d.pick(0, 1, 1, 2), 20)
        dims = _with(src.dims, axis, *shape)
    else:
        descriptor, take = dnn.GatherElementsDesc, np.take_along_axis
        dims = _with(src.dims, axis, *d.dims(1, 20))
        shape = [n if a == axis % len(dims) else d.pick(n, n, 1) for a, n in enumerate(dims)]
    dst = d.result(dims, src.dtype, src.dtype, *ALL_TYPES)
    return Problem(
        descriptor(src=src, indices=_index_tensor(d, shape), axis=axis, dst=dst),
        lambda v: take(v["src"], np.int64(v["indices"]), axis),
        special=_within(src.dims[axis]),
        nan="src",
    )


def scatter(d):
    (src, axis), (count,) = _source(d, 1000, repeats=False), d.dims(1, 20)
    dims = _with(src.dims, axis, count)
    descriptor, put, shape = d.pick(
        (dnn.ScatterDesc, oracle.scatter, (count,)),
        (dnn.ScatterElementsDesc, oracle.scatter_elements, dims),
    )
    fields = {"axis": axis, "accumulate": src.dtype not in ("s8", "u8") and d.chance(0.5)}
    updates = d.tensor(d.pick(dims, dims, d.broadcastable(dims)), src.dtype, repeats=True)
    dst = d.pick(src, d.result(src.dims, src.dtype))
    return Problem(
        descriptor(src=src, indices=_index_tensor(d, shape), updates=updates, dst=dst, **fields),
        lambda v: put(v["src"], np.int64(v["indices"]), v["updates"], **fields),
        special=_within(src.dims[axis]),
        nan="updates",
    )


def pad(d):
    src, _ = _source(d, 300)
    mode = "constant" if 0 in src.dims else d.pick("constant", "reflect", "edge", "wrap")
    widths = (0, 0, 0, 1, 2, 3) if len(src.dims) > 2 else (0, 1, 2, 9, 40)
    padding = [d.pick((0, 0), (d.number(*widths), d.number(*widths))) for _ in src.dims]
    dims = [size + sum(pair) for size, pair in zip(src.dims, padding, strict=True)]
    value = d.pick(0, 1, 7)
    desc = dnn.PadDesc(
        src=src, padding=padding, mode=mode, value=value, dst=d.result(dims, src.dtype, *ALL_TYPES)
    )
    constant = {"constant_values": stored(value, src.dtype)} if mode == "constant" else {}
    return Problem(desc, lambda v: np.pad(v["src"], padding, mode, **constant), nan="src")


def cumsum(d):
    src, axis = _source(d, repeats=False)
    desc = dnn.CumsumDesc(src=src, axis=axis, dst=d.pick(src, d.result(src.dims, *ALL_TYPES)))
    return Problem(desc, lambda v: np.cumsum(v["src"], axis), nan="src")


def arg_max(d):
    src, axis = _source(d, 9000)
    descriptor, find = d.pick((dnn.ArgMaxDesc, np.argmax), (dnn.ArgMinDesc, np.argmin))
    desc = descriptor(src=src, axis=axis, dst=d.result(_with(src.dims, axis), "s64", "s32"))
    return Problem(desc, lambda v: find(v["src"], axis), nan="src")


def top_k(d):
    src, axis = _source(d)
    k = d.number(*(min(n, src.dims[axis]) for n in (0, 1, 2, 5, 16, 70)))
    fields = {"k": k, "axis": axis, "largest": d.chance(0.5)}
    return Problem(
        dnn.TopKDesc(src=src, dst=d.result(_with(src.dims, axis, k), src.dtype, "f32"), **fields),
        lambda v: dict(zip(("dst", "indices"), oracle.top_k(v["src"], **fields), strict=True)),
        nan="src",
    )


def rotary(d):
    (batch, heads, length), (pairs,) = d.dims(3, 60), d.dims(1, 70)
    src = d.tensor((batch, heads, length, 2 * pairs + d.pick(0, 0, 1, 19)), d.pick(*FLOATS))
    tables = [d.tensor((length + 3, pairs), d.pick(src.dtype, *FLOATS), repeats=True) for _ in "cs"]
    positions = d.pick(None, _index_tensor(d, (length,)), _index_tensor(d, (batch, length)))
    fields = {
        "cos": tables[0],
        "sin": tables[1],
        "positions": positions,
        "interleaved": d.chance(0.5),
    }
    desc = dnn.RotaryDesc(src=src, dst=d.pick(src, d.result(src.dims, *FLOATS)), **fields)
    return Problem(
        desc,
        lambda v: oracle.rotary(v["src"], v["cos"], v["sin"], v.get("positions"), desc.interleaved),
        special=_within(length + 3, "positions") if positions else lambda rng, inputs: {},
    )


PROBLEMS = [select, gather, scatter, pad, cumsum, arg_max, top_k, rotary]
