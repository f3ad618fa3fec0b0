"""A random problem for each primitive, with its oracle."""

import numpy as np

import primdnn as dnn
from primdnn.primitives.resampling.descriptor import COORDINATES
from tests.oracles import product, roi
from tests.oracles.attention import attention as attend
from tests.oracles.attention import attention_gradients
from tests.oracles.eltwise import eltwise as activate
from tests.oracles.eltwise import slope
from tests.oracles.lrn import lrn as normalize_locally
from tests.oracles.norm import norm as normalize
from tests.oracles.pooling import pool, pool_backward
from tests.oracles.prelu import prelu as leak
from tests.oracles.prelu import prelu_gradients
from tests.oracles.resampling import ROUNDINGS, resample
from tests.oracles.rnn import GATES
from tests.oracles.rnn import rnn as recur
from tests.oracles.shuffle import shuffle as interleave
from tests.oracles.softmax import softmax as soften
from tests.oracles.softmax import softmax_backward
from tests.properties import indexing
from tests.properties.draws import ACTIVATIONS, ALL_TYPES, FLOATS, TYPES
from tests.properties.problem import Problem

BINARY = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "max": np.maximum, "min": np.minimum},
    **{"ge": np.greater_equal, "lt": np.less, "eq": np.equal, "ne": np.not_equal},
}


def _direction(d, *backward):
    return d.pick("forward_inference", "forward_inference", "forward_training", *backward)


def _product_types(d, prop_kind):
    """Those of src, weights and dst."""
    if prop_kind.startswith("forward") and d.chance(0.35):
        return d.pick("u8", "s8"), "s8", d.pick("s32", "f32", "u8", "s8", "bf16")
    usual = d.pick(*FLOATS)
    dst = d.pick(usual, usual, *(TYPES if prop_kind.startswith("forward") else FLOATS))
    return usual, d.pick(usual, usual, usual, *FLOATS), dst


def _product_attr(d, types, dims, src_axes, weights_axes, src_zero_point_axes=()):
    scales = {"src": src_axes, "weights": weights_axes, "dst": range(len(dims))}
    zero_points = {"dst": range(len(dims))}
    if types[1] == "s8":
        zero_points |= {"src": src_zero_point_axes, "weights": weights_axes}
    return d.attr(dims, scales, zero_points)


def _window(d, sizes):
    """A kernel and a geometry, and the sizes enlarged until a window fits."""
    if d.chance(0.3):
        kernel, strides, dilation = ([value] * len(sizes) for value in (d.pick(1, 3, 3), 1, 1))
    else:
        kernel = [abs(d.number(1, 2, 3, 3, 3, 9 - 2 * len(sizes))) for _ in sizes]
        strides = [d.number(1, 1, 2, 2, 3, 4) for _ in sizes]
        dilation = [d.number(1, 1, 1, 2, 3) for _ in sizes]
    padding = [(d.number(0, 0, 1, 1, 2, 4), d.number(0, 0, 1, 1, 3, -1, -s)) for s in strides]
    if d.wildness and d.chance(0.2):
        # A small tensor, lost in its padding.
        far = d.pick(2**15, 2**20, 2**30, 2**31 - 1)
        padding[-1], strides[-1] = (far, d.pick(0, far)), d.pick(far, far // 2 + 1)
        d.pick(kernel, dilation, [0])[-1] = far
    fitted = [
        max(n, (k - 1) * gap + 1 - sum(p), 1 - p[1])
        for n, k, gap, p in zip(sizes, kernel, dilation, padding, strict=True)
    ]
    return kernel, {"strides": strides, "dilation": dilation, "padding": padding}, fitted


def _output_size(sizes, kernel, geometry):
    return product.output_size(sizes, kernel, **geometry) if all(geometry["strides"]) else sizes


def convolution(d, transposed=False):
    prop_kind = _direction(d, "backward_data", "backward_weights")
    rank = d.pick(1, 2, 2, 2, 3)
    kernel, geometry, sizes = _window(d, d.dims(rank, 400, empty=False))
    groups = geometry["groups"] = d.number(1, 1, 1, 1, 1, 2, 3, 8, 17, 40)
    small = [d.pick(1, 1, 1, 2, 4) for _ in "io"]
    ic, oc = small if groups > 3 else d.dims(2, 2200 // rank**2 // max(groups, 1))
    batch, groups = abs(d.number(*[1] * 30, *[2, 3] * 9, 0)), abs(groups)
    x, w = (batch, ic * groups, *sizes), (oc * groups, ic, *kernel)
    y = (batch, oc * groups, *[max(n, 0) for n in _output_size(sizes, kernel, geometry)])
    (src, dst), types = (y, x) if transposed else (x, y), _product_types(d, prop_kind)
    fields = {"prop_kind": prop_kind, "algorithm": d.pick("auto", "auto", "direct"), **geometry}
    if transposed:
        axes = zip(sizes, y[2:], kernel, *list(geometry.values())[:3], strict=True)
        fields["output_padding"] = [
            n - ((o - 1) * s + (k - 1) * gap + 1 - sum(p)) for n, o, k, s, gap, p in axes
        ]
    is_forward = prop_kind.startswith("forward")
    desc = (dnn.DeconvolutionDesc if transposed else dnn.ConvolutionDesc)(
        src=d.tensor(src, types[0], repeats=is_forward),
        weights=d.tensor(w, types[1], repeats=is_forward),
        bias=d.pick(None, d.tensor(dst[1:2], d.pick(*FLOATS))),
        dst=d.result(dst, types[2]),
        **fields,
    )

    def oracle(v):
        if prop_kind == "backward_weights":
            pair = (v["diff_dst"], v["src"]) if transposed else (v["src"], v["diff_dst"])
            return {
                "diff_weights": product.weights_gradient(*pair, kernel, **geometry),
                "diff_bias": v["diff_dst"].sum((0, *range(2, rank + 2))),
            }
        source = v["src" if is_forward else "diff_dst"]
        if is_forward == transposed:
            return product.adjoint(source, v["weights"], sizes, **geometry)
        return product.convolution(source, v["weights"], **geometry)

    if not is_forward:
        return Problem(desc, oracle, d.attr(src if prop_kind == "backward_data" else None))
    attr = _product_attr(d, types, dst, [0], [int(transposed)])
    return Problem(desc, oracle, attr, nan="src" if desc.algorithm == "direct" else "")


def deconvolution(d):
    return convolution(d, transposed=True)


def matmul(d):
    batch, types = d.dims(d.pick(0, 0, 1, 2, 3), 6), _product_types(d, "forward")
    m, k, n = d.dims(3, 150_000)
    src, weights = (*d.broadcastable(batch), m, k), (*d.broadcastable(batch), k, n)
    dims = (*_broadcast(src[:-2], weights[:-2]), m, n)
    desc = dnn.MatmulDesc(
        src=d.tensor(src, types[0], repeats=True),
        weights=d.tensor(weights, types[1], repeats=True),
        bias=d.pick(None, d.tensor(d.broadcastable(dims), d.pick(*FLOATS), repeats=True)),
        dst=d.result(dims, types[2]),
    )
    rows, columns = range(len(src) - 1), [*range(len(weights) - 2), -1]
    attr = _product_attr(d, types, dims, rows, columns, rows)
    return Problem(desc, lambda v: v["src"] @ v["weights"], attr, nan="src")


def _broadcast(a, b):
    a, b = ((1,) * (max(len(a), len(b)) - len(dims)) + dims for dims in (a, b))
    return tuple(m if n == 1 else n for n, m in zip(a, b, strict=True))


def inner_product(d):
    prop_kind = _direction(d, "backward_data", "backward_weights")
    types, spatial = _product_types(d, prop_kind), d.dims(d.pick(0, 0, 1, 2, 3), 12)
    n, ic, oc = d.dims(3, 30_000)
    desc = dnn.InnerProductDesc(
        prop_kind=prop_kind,
        src=d.tensor((n, ic, *spatial), types[0]),
        weights=d.tensor((oc, ic, *spatial), types[1]),
        bias=d.pick(None, d.tensor((oc,), d.pick(*FLOATS))),
        dst=d.result((n, oc), types[2]),
    )

    def oracle(v):
        if prop_kind == "backward_weights":
            gradient = np.tensordot(v["diff_dst"].T, v["src"], 1)
            return {"diff_weights": gradient, "diff_bias": v["diff_dst"].sum(0)}
        if prop_kind == "backward_data":
            return np.tensordot(v["diff_dst"], v["weights"], 1)
        features = range(1, len(spatial) + 2)
        return np.tensordot(v["src"], v["weights"], (features, features))

    if prop_kind.startswith("backward"):
        return Problem(desc, oracle)
    return Problem(desc, oracle, _product_attr(d, types, (n, oc), [0], [0], [0]), nan="src")


def pooling(d):
    prop_kind, rank = _direction(d, "backward_data"), d.pick(1, 2, 2, 3)
    algorithm = d.pick("max", "max", "avg_include_padding", "avg_exclude_padding")
    kernel, window, sizes = _window(d, d.dims(rank, 300, empty=False))
    outputs = _output_size(sizes, kernel, window)
    window |= {"kernel": kernel, "ceil_mode": d.chance(0.3)}
    dims, is_forward = (abs(d.number(1, 2)), *d.dims(1, 140), *sizes), prop_kind != "backward_data"
    types = (*FLOATS, "u8", "s8", "u8", "s8", "s32") if is_forward else FLOATS
    src = d.tensor(dims, d.pick(*types))
    # Ceil mode's dims are left to be inferred.
    result = (*dims[:2], *([1] * rank if window["ceil_mode"] else outputs))
    dst = None if window["ceil_mode"] else d.result(result, *[src.dtype] * 12, *types)
    fields = {"algorithm": algorithm, "src": src, "dst": dst, **window}
    desc, tolerance = dnn.PoolingDesc(prop_kind=prop_kind, **fields), 2e-6 * (algorithm != "max")
    if not is_forward:
        return Problem(
            desc,
            lambda v: pool_backward(
                v.get("src", np.zeros(dims)), v["diff_dst"], algorithm, **window
            ),
            tolerance=tolerance,
            hint=dnn.PoolingDesc(prop_kind="forward_training", **fields),
        )
    quantized = {"src": [0, 1], "dst": [0, 1]}
    return Problem(
        desc,
        lambda v: pool(v["src"], algorithm, **window),
        d.attr(result, quantized, quantized),
        tolerance,
        least=300 if src.dtype.is_integer else 30,
        nan="src",
    )


def roi_operator(d):
    method = d.pick("exact", "float", "bilinear", "avg", "avg", "max")
    prop_kind = _direction(d, *["backward_data"] * (method not in ("bilinear", "max")))
    dims = (d.pick(1, 2), *d.dims(1, 70, empty=False), *d.dims(2, 300, empty=False))
    fields = {"output_size": (d.number(1, 2, 3, 7), d.number(1, 2, 3, 7))}
    if method != "bilinear":
        fields["spatial_scale"] = d.pick(1, 0.5, 0.0625)
    if method in ("avg", "max"):
        kind, algorithm = dnn.RoiAlignDesc, method
        fields |= {"sampling_ratio": d.number(0, 0, 1, 2, 3), "aligned": d.chance(0.5)}
    else:
        kind, algorithm = dnn.RoiPoolingDesc, "bilinear" if method == "bilinear" else "max"
        fields |= {} if method == "bilinear" else {"bin_edges": method}
    count, is_forward = abs(d.number(1, 2, 5)), prop_kind != "backward_data"
    src = d.tensor(dims, d.pick(*FLOATS, *("u8", "s8") * is_forward))
    tensors = {"src": src, "rois": d.tensor((count, 5), "f32"), "algorithm": algorithm}
    tensors["dst"] = d.result((count, dims[1], *fields["output_size"]), src.dtype)

    def boxes(rng, inputs):
        if method == "bilinear":
            corners = rng.uniform(-0.1, 1.1, (count, 4))
            return {"rois": np.float32(np.c_[rng.integers(0, dims[0], count), corners])}
        return {"rois": roi.random_boxes(rng, count, dims, fields["spatial_scale"])}

    def oracle(v):
        if method == "bilinear":
            return roi.roi_bilinear(v["src"], v["rois"], **fields)
        if kind is dnn.RoiPoolingDesc and is_forward:
            return roi.roi_pool(v["src"], v["rois"], **fields)
        if kind is dnn.RoiPoolingDesc:
            return roi.roi_pool_backward(v["src"], v["rois"], v["diff_dst"], **fields)
        if is_forward:
            return roi.roi_align(v["src"], v["rois"], algorithm, **fields)
        return roi.roi_align_backward(dims, v["rois"], v["diff_dst"], **fields)

    return Problem(
        kind(prop_kind=prop_kind, **tensors, **fields),
        oracle,
        tolerance=0 if "bin_edges" in fields else 1e-4,
        least=255 if src.dtype.is_integer else 4,
        special=boxes,
        hint=None if is_forward else kind(prop_kind="forward_training", **tensors, **fields),
    )


def _any_rank(d, least=0):
    return d.dims(max(least, d.pick(0, 1, 2, 2, 3, 3, 4, 4, 4, 5, 7, 12)), 9000)


def _quantized_attr(d, post_ops, **tensors):
    axes = {name: range(len(dims)) for name, dims in tensors.items()}
    return d.attr(tensors["dst"] if post_ops else None, axes, axes)


def reorder(d):
    dims = _any_rank(d)
    src = d.tensor(dims, d.pick(*ALL_TYPES), repeats=True)
    desc = dnn.ReorderDesc(src=src, dst=d.result(dims, *[src.dtype] * 5, *ALL_TYPES))
    return Problem(
        desc, lambda v: v["src"], _quantized_attr(d, True, src=dims, dst=dims), nan="src"
    )


def transpose(d):
    dims = _any_rank(d)
    src, axes = d.tensor(dims, d.pick(*ALL_TYPES), repeats=True), d.order(len(dims))
    dst = d.result([dims[axis] for axis in axes], *[src.dtype] * 9, *ALL_TYPES)
    desc = dnn.TransposeDesc(src=src, dst=dst, axes=[d.number(a, a - len(dims)) for a in axes])
    return Problem(desc, lambda v: v["src"].transpose(axes), nan="src")


def reshape(d):
    factors = _any_rank(d)

    def grouped():
        dims = []
        for size in d.pick(factors, factors, factors[::-1]):
            dims.append(size * dims.pop() if dims and d.chance(0.4) else size)
        return dims

    src, shape = d.tensor(grouped(), d.pick(*ALL_TYPES), repeats=True), grouped()
    desc = dnn.ReshapeDesc(src=src, shape=shape, dst=d.result(shape, *[src.dtype] * 9, *ALL_TYPES))
    return Problem(desc, lambda v: v["src"].reshape(shape), nan="src")


def _same_layout_or_not(d, src, types):
    """`dst` is often described as `src` is, so that it can be run in place."""
    repeats = src.strides is not None and 0 in src.strides
    return src if d.chance(0.4) and not repeats else d.result(src.dims, src.dtype, *types)


def eltwise(d):
    prop_kind, dims = _direction(d, "backward_data"), _any_rank(d)
    types = FLOATS if prop_kind == "backward_data" else TYPES
    op, src = d.pick(*ACTIVATIONS), d.tensor(dims, d.pick(*types))
    desc = dnn.EltwiseDesc(
        prop_kind=prop_kind,
        src=src,
        dst=_same_layout_or_not(d, src, types),
        **dict(zip(("algorithm", "alpha", "beta"), op, strict=False)),
    )
    if prop_kind == "backward_data":
        return Problem(
            desc,
            lambda v: v["diff_dst"] * slope(op[0], v["src"], *op[1:]),
            tolerance=4e-6,
            special=lambda rng, inputs: {"src": inputs["src"] + 0.25},  # off every kink
        )
    attr = _quantized_attr(d, True, src=dims, dst=dims)
    return Problem(desc, lambda v: activate(op[0], v["src"], *op[1:]), attr, 1e-6, nan="src")


def binary(d):
    dims, algorithm, dtype = _any_rank(d), d.pick(*BINARY), d.pick(*ALL_TYPES)
    src0, src1 = (
        d.tensor(shape, d.pick(dtype, dtype, *ALL_TYPES), repeats=True)
        for shape in (d.pick(dims, dims, d.broadcastable(dims)), d.broadcastable(dims))
    )
    dims = _broadcast(src0.dims, src1.dims)
    dst = (
        _same_layout_or_not(d, src0, ALL_TYPES) if src0.dims == dims else d.result(dims, *ALL_TYPES)
    )
    return Problem(
        dnn.BinaryDesc(algorithm=algorithm, src0=src0, src1=src1, dst=dst),
        lambda v: np.float64(BINARY[algorithm](v["src0"], v["src1"])),
        _quantized_attr(d, True, src0=src0.dims, src1=src1.dims, dst=dims),
        nan="src1",
    )


def summation(d):
    dims, dtype = _any_rank(d), d.pick(*ALL_TYPES)
    srcs = [
        d.tensor(dims, d.pick(dtype, dtype, dtype, *ALL_TYPES)) for _ in range(d.pick(1, 2, 3, 11))
    ]
    names = [f"src{index}" for index in range(len(srcs))]
    return Problem(
        dnn.SumDesc(srcs=srcs, dst=_same_layout_or_not(d, srcs[-1], ALL_TYPES)),
        lambda v: sum(v[name] for name in names),
        _quantized_attr(d, True, dst=dims, **dict.fromkeys(names, dims)),
        nan="src0",
    )


def concat(d):
    dims, dtype = _any_rank(d, least=1), d.pick(*ALL_TYPES)
    axis, lengths = d.random.randrange(len(dims)), d.dims(d.pick(1, 2, 2, 4), 20)
    shapes = {f"src{i}": (*dims[:axis], n, *dims[axis + 1 :]) for i, n in enumerate(lengths)}
    dims = (*dims[:axis], sum(lengths), *dims[axis + 1 :])
    srcs = [d.tensor(s, d.pick(dtype, dtype, *ALL_TYPES), repeats=True) for s in shapes.values()]
    return Problem(
        dnn.ConcatDesc(
            srcs=srcs, axis=d.number(axis, axis - len(dims)), dst=d.result(dims, *ALL_TYPES)
        ),
        lambda v: np.concatenate([v[name] for name in shapes], axis),
        _quantized_attr(d, False, dst=dims, **shapes),
        nan="src0",
    )


def softmax(d):
    prop_kind, dims = _direction(d, "backward_data"), _any_rank(d, least=1)
    src = d.tensor(dims, d.pick(*FLOATS))
    fields = {"axis": d.number(*range(-len(dims), len(dims))), "log": d.chance(0.3)}
    dst = _same_layout_or_not(d, src, FLOATS if prop_kind == "backward_data" else TYPES)
    desc = dnn.SoftmaxDesc(prop_kind=prop_kind, src=src, dst=dst, **fields)
    if prop_kind != "backward_data":
        return Problem(desc, lambda v: soften(v["src"], **fields), d.attr(dims), 2e-6, 0, nan="src")
    return Problem(
        desc,
        lambda v: softmax_backward(v["dst"], v["diff_dst"], **fields),
        tolerance=4e-6,
        special=lambda rng, inputs: {"dst": soften(inputs["dst"], **fields)},
    )


def norm(d):
    kind, prop_kind = d.pick("layer", "batch", "group"), _direction(d, "backward_data", "backward")
    dims = list(d.dims(d.pick(2, 2, 3, 4, 4, 5), 6000, empty=False))
    fields = {"epsilon": d.pick(0.01, 0.5)}
    if kind == "layer":
        fields["rms"] = d.chance(0.3)
    elif kind == "group":
        fields["groups"] = d.number(1, 2, 3, 8)
        dims[1] = max(1, dims[1] // 3) * abs(fields["groups"])
    src, is_forward = d.tensor(dims, d.pick(*FLOATS)), prop_kind.startswith("forward")
    desc = getattr(dnn, f"{kind.title()}NormDesc")(
        prop_kind=prop_kind,
        src=src,
        dst=_same_layout_or_not(d, src, TYPES if is_forward else FLOATS),
        scale=d.chance(0.7),
        shift=d.chance(0.7),
        **fields,
    )

    def everything(v):
        ones = np.ones(dims[-1 if kind == "layer" else 1])
        weights = v.get("scale", ones), v.get("shift", 0 * ones)
        return normalize(kind, v["src"], *weights, v.get("diff_dst", v["src"]), **fields)

    def moments(rng, inputs):
        return {name: everything(inputs)[name] for name in {"mean", "variance"} & {*inputs}}

    return Problem(desc, everything, d.attr(dims if is_forward else None), 2e-5, 20, moments)


def reduction(d):
    dims, algorithm = _any_rank(d), d.pick("sum", "mean", "max", "min", "norm_lp_sum")
    axes = tuple(axis for axis in d.order(len(dims)) if d.chance(0.5))
    src = d.tensor(dims, d.pick(*ALL_TYPES), repeats=True)
    result = [1 if axis in axes else size for axis, size in enumerate(dims)]
    desc = dnn.ReductionDesc(
        algorithm=algorithm, src=src, axes=axes, dst=d.result(result, *ALL_TYPES)
    )

    def oracle(v):
        x, over = v["src"], {"axis": axes, "keepdims": True}
        if algorithm in ("max", "min"):
            return getattr(x, algorithm)(**over, initial=np.inf * (1 if algorithm == "min" else -1))
        if algorithm == "norm_lp_sum":
            return np.sqrt((x * x).sum(**over))
        return x.sum(**over) / (max(1, np.prod(np.take(dims, axes))) if algorithm == "mean" else 1)

    tolerance = 0 if algorithm in ("sum", "max", "min") else 2e-6
    return Problem(desc, oracle, d.attr(result), tolerance, nan="src")


def resampling(d):
    prop_kind, rank = _direction(d, "backward_data"), d.pick(1, 2, 2, 3)
    algorithm, outer = d.pick("nearest", "linear", "cubic"), (d.pick(1, 2), *d.dims(1, 40))
    inputs, outputs = (d.dims(rank, 300, empty=False) for _ in "io")
    types = FLOATS if prop_kind == "backward_data" else TYPES
    src = d.tensor((*outer, *inputs), d.pick(*types))
    dst = d.result((*outer, *outputs), src.dtype, *types)
    fields = {
        "coordinates": d.pick("half_pixel", *COORDINATES),
        "rounding": d.pick(None, *ROUNDINGS),
    }
    if d.chance(0.3):
        fields["scales"] = tuple(d.pick(0.25, 0.5, 1, 2, 8) for _ in inputs)
    desc = dnn.ResamplingDesc(
        prop_kind=prop_kind, algorithm=algorithm, src=src, dst=dst, output_size=outputs, **fields
    )
    tolerance = 4e-6 * (algorithm != "nearest")
    if prop_kind == "backward_data":
        return Problem(
            desc,
            lambda v: resample(v["diff_dst"], algorithm, inputs, backward=True, **fields),
            tolerance=tolerance,
            least=30,
        )
    attr, least = d.attr((*outer, *outputs)), 300 if src.dtype.is_integer else 4
    return Problem(
        desc, lambda v: resample(v["src"], algorithm, outputs, **fields), attr, tolerance, least
    )


def attention(d):
    batch, key_heads, sharing = (abs(d.number(1, 1, 2, 3)) or 1 for _ in range(3))
    (queries, keys), sizes = d.dims(2, 9000), (*d.dims(1, 130), *d.dims(1, 130))
    heads, dtype = key_heads * sharing, d.pick(*FLOATS)
    shapes = {
        "query": (batch, heads, queries, sizes[0]),
        "key": (batch, key_heads, keys, sizes[0]),
        "value": (batch, key_heads, keys, sizes[1]),
    }
    prop_kind = _direction(d, "backward")
    repeats = prop_kind != "backward"
    tensors = {n: d.tensor(s, d.pick(dtype, *FLOATS), repeats) for n, s in shapes.items()}
    if d.chance(0.5):
        dims = d.broadcastable((batch, heads, queries, keys))
        tensors["mask"] = d.tensor(dims, d.pick("bool", "bool", *FLOATS), repeats=True)
    if d.chance(0.3):
        tensors["key_lengths"] = d.tensor((batch,), d.pick("s32", "s64"), repeats=True)
    fields = {
        "scale": d.pick(None, 0.125, -0.25),
        "causal": d.pick(False, False, True, "bottom_right"),
    }
    if fields["causal"] and d.chance(0.5):
        fields["window"] = d.number(1, 2, 7, 40, 100)
    dst = d.result((batch, heads, queries, sizes[1]), *FLOATS)
    desc = dnn.AttentionDesc(prop_kind=prop_kind, **tensors, dst=dst, **fields)
    is_bool = desc.mask and desc.mask.dtype == "bool"

    def hiding(rng, inputs):
        special = {"key_lengths": rng.integers(0, keys + 1, batch)} if desc.key_lengths else {}
        if desc.mask:
            seen = rng.random(desc.mask.dims) < 0.6
            special["mask"] = seen if is_bool else np.where(seen, inputs["mask"], -np.inf)
        return special

    def oracle(v):
        given = {name: v[name] for name in tensors} | ({"mask": v["mask"] != 0} if is_bool else {})
        if prop_kind == "backward":
            return attention_gradients(**given, diff_dst=v["diff_dst"], **fields)
        return attend(**given, **fields)

    least = 4 if repeats else 200
    return Problem(desc, oracle, tolerance=2e-5, least=least, special=hiding, nan="value")


def rnn(d):
    prop_kind = _direction(d, "backward", "backward_data", "backward_weights")
    fields = {"algorithm": d.pick(*GATES, "gru"), "reset_after": d.chance(0.5)}
    fields["direction"] = d.pick("forward", "reverse", "both")
    steps, (batch, units), (channels,) = abs(d.number(1, 2, 3, 5)), d.dims(2, 96), d.dims(1, 40)
    rows = (1 + (fields["direction"] == "both"), GATES[fields["algorithm"]] * units)
    states = ["state", "dst_state", *["cell", "dst_cell"] * (fields["algorithm"] == "lstm")]
    optional = dict.fromkeys(("bias", "bias_state"), rows) | dict.fromkeys(
        states, (rows[0], batch, units)
    )
    shapes = {
        "src": (steps, batch, channels),
        "weights": (*rows, channels),
        "weights_state": (*rows, units),
        **{name: dims for name, dims in optional.items() if d.chance(0.6)},
    }
    dtype = d.pick(*FLOATS)
    tensors = {n: d.tensor(dims, d.pick(dtype, dtype, *FLOATS)) for n, dims in shapes.items()}
    if d.chance(0.4):
        tensors["lengths"] = d.tensor((batch,), d.pick("s32", "s64"), repeats=True)
    tensors["dst"] = d.result((steps, batch, rows[0] * units), *FLOATS)

    def gentle(rng, inputs):
        """Powers of two keep the weights exact in every type."""
        special = {
            n: inputs[n] / (4 << shapes[n][2].bit_length()) for n in inputs if "weights" in n
        }
        if "lengths" in inputs:
            special["lengths"] = rng.integers(0, steps + 1, batch)
        return special

    def oracle(v):
        lengths = np.int64(v["lengths"]) if "lengths" in v else None
        return recur(**fields, **v | {"lengths": lengths})

    return Problem(
        dnn.RnnDesc(prop_kind=prop_kind, **tensors, **fields),
        oracle,
        tolerance=2e-5,
        special=gentle,
        hint=dnn.RnnDesc(prop_kind="forward_training", **tensors, **fields),
    )


def lrn(d):
    prop_kind, dims = _direction(d, "backward_data"), d.dims(d.pick(2, 3, 4, 4, 5), 1000)
    fields = {"size": d.number(1, 2, 3, 5, 5, 8), "alpha": d.pick(1e-4, 0.5), "k": d.pick(1, 2)}
    fields["beta"] = d.pick(0.75, 0.75, 1.25)
    if len(dims) > 2 and d.chance(0.4):
        fields |= {"algorithm": "within_channel", "size": d.number(1, 2, 3)}
    src, dst = d.tensor(dims, d.pick(*FLOATS)), d.result(dims, *FLOATS)
    return Problem(
        dnn.LrnDesc(prop_kind=prop_kind, src=src, dst=dst, **fields),
        lambda v: normalize_locally(v["src"], diff_dst=v.get("diff_dst"), **fields),
        tolerance=4e-6,
        nan="src",
    )


def prelu(d):
    prop_kind = _direction(d, "backward", "backward_data", "backward_weights")
    dims, is_forward = d.dims(d.pick(0, 1, 2, 4, 4)), prop_kind.startswith("forward")
    src = d.tensor(dims, d.pick(*FLOATS), repeats=is_forward)
    weights = d.tensor(d.broadcastable(dims), d.pick(*FLOATS), repeats=is_forward)
    desc = dnn.PreluDesc(prop_kind=prop_kind, src=src, weights=weights, dst=d.result(dims, *FLOATS))
    if is_forward:
        return Problem(desc, lambda v: leak(v["src"], v["weights"]), d.attr(dims), nan="src")
    return Problem(desc, lambda v: prelu_gradients(**v), nan="src")


def shuffle(d):
    prop_kind, dims = _direction(d, "backward_data"), list(d.dims(d.pick(1, 2, 4, 4), 1000))
    axis, groups = d.random.randrange(-len(dims), len(dims)), d.number(1, 2, 3, 4, 8, 17)
    dims[axis] *= abs(groups)
    backward = prop_kind == "backward_data"
    types = FLOATS if backward else TYPES
    src = d.tensor(tuple(dims), d.pick(*types))
    dst = d.result(tuple(dims), src.dtype, src.dtype, *types)
    return Problem(
        dnn.ShuffleDesc(prop_kind=prop_kind, src=src, dst=dst, groups=groups, axis=axis),
        lambda v: interleave(v["diff_dst" if backward else "src"], groups, axis, backward=backward),
    )


PROBLEMS = [
    *(convolution, deconvolution, matmul, inner_product, pooling, roi_operator, reorder, transpose),
    *(reshape, eltwise, binary, summation, concat, softmax, norm, reduction, resampling, attention),
    *(rnn, lrn, prelu, shuffle),
    *indexing.PROBLEMS,
]
