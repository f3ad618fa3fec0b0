"""The symbolic dims of each primitive's results, for a problem that is known to be valid."""

from collections.abc import Callable, Mapping
from math import floor
from typing import Any

import numpy as np

from primdnn.engine.tensor.data_type import F32
from primdnn.graph import ops, sizes
from primdnn.graph.ir import Graph, Node, Value
from primdnn.graph.sizes import Shape, Size

_KEEP_DIMS = (
    *("eltwise", "softmax", "layer_norm", "batch_norm", "group_norm", "lrn", "prelu", "shuffle"),
    *("reorder", "cast", "sum", "cumsum", "rotary", "scatter", "scatter_elements"),
)


def result_dims(node: Node) -> Mapping[str, Shape] | None:
    """By output, or None for a primitive with no rule here.

    It also gives the node's attributes the one spelling that the rewrites expect.
    """
    inputs, attrs = node.inputs, node.attrs
    x = next(iter(inputs.values()))
    if "axis" in attrs:
        attrs["axis"] = ops.axis_of(x, attrs["axis"])
    if node.kind == "rnn":
        results = ops.rnn(_stand_ins(inputs), algorithm=attrs["algorithm"])
        return {name: value.dims for name, value in results[0].node.outputs.items()}
    dims = x.dims if node.kind in _KEEP_DIMS else _main_dims(node, x)
    return None if dims is None else {"dst": dims, "indices": dims}


def _main_dims(node: Node, x: Value) -> Shape | None:
    inputs, attrs = node.inputs, node.attrs
    axis = attrs.get("axis", 0)
    before, after = x.dims[:axis], x.dims[axis + 1 :]
    match node.kind:
        case "binary" | "select":
            operands = [v.dims for name, v in inputs.items() if not name.startswith("post_op_")]
            return sizes.broadcast_shapes(*operands)
        case "convolution":
            return _windowed(node, ops.convolution, "src", "weights")
        case "deconvolution" if not isinstance(attrs["padding"], str):
            return _windowed(node, ops.deconvolution, "src", "weights")
        case "pooling":
            attrs["kernel"] = _each_axis(attrs["kernel"], x.rank - 2)
            attrs["strides"] = attrs["strides"] or attrs["kernel"]
            return _windowed(node, ops.pooling, "src")
        case "matmul":
            w = inputs["weights"]
            return (*sizes.broadcast_shapes(x.dims[:-2], w.dims[:-2]), x.dims[-2], w.dims[-1])
        case "attention":
            return (*x.dims[:3], inputs["value"].dims[3])
        case "reduction":
            axes = attrs["axes"] = tuple(sorted(a % x.rank for a in _each_axis(attrs["axes"], 1)))
            return tuple([1 if index in axes else size for index, size in enumerate(x.dims)])
        case "arg_max" | "arg_min":
            return (*before, *after)
        case "top_k":
            return (*before, sizes.as_natural(attrs["k"]), *after)
        case "gather" | "gather_weights":
            return (*before, *inputs["indices"].dims, *after)
        case "gather_elements":
            return sizes.broadcast_shapes((*before, 1, *after), inputs["indices"].dims)
        case "concat":
            return ops.concat(list(_stand_ins(inputs).values()), axis).dims
        case "pad":
            widths = np.broadcast_to(np.array(attrs["padding"], object), (x.rank or 1, 2))
            attrs["padding"] = tuple(map(tuple, widths.tolist()))
            grown = zip(x.dims, attrs["padding"], strict=False)
            return tuple([sizes.as_natural(size + sum(sides)) for size, sides in grown])
        case "roi_pooling" | "roi_align":
            return (inputs["rois"].dims[0], x.dims[1], *_each_axis(attrs["output_size"], 2))
        case "resampling" | "adaptive_pooling":
            return (*x.dims[:2], *_resized(x.dims[2:], attrs))
    return None


def _stand_ins(inputs: Mapping[str, Value]) -> dict[str, Value]:
    """f32 tensors of the same dims in a graph of their own, which every operator takes."""
    graph = Graph()
    return {name: graph.add_input(F32, value.dims) for name, value in inputs.items()}


def _windowed(node: Node, operator: Callable[..., Value], *names: str) -> Shape:
    result = operator(*map(_stand_ins(node.inputs).get, names), **node.attrs)
    node.attrs = result.node.attrs
    return result.dims


def _each_axis(value: Any, rank: int) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,) * rank


def _scaled(size: int, scale: float) -> int:
    return floor(size * scale)


def _resized(inputs: Shape, attrs: Mapping[str, Any]) -> list[Size]:
    if attrs["output_size"] is None:
        pairs = zip(inputs, _each_axis(attrs["scales"], len(inputs)), strict=True)
        return [
            size * int(scale)
            if scale == int(scale)
            else sizes.apply(_scaled, size, scale, natural=True)
            for size, scale in pairs
        ]
    pairs = zip(inputs, _each_axis(attrs["output_size"], len(inputs)), strict=True)
    return [size if wanted is None else sizes.as_natural(wanted) for size, wanted in pairs]
