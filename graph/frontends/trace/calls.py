"""Records a call of `primdnn.functional` on traced tensors, with its eager meaning."""

from collections.abc import Mapping
from typing import Any

from primdnn.engine.describe.attr import Attr, PostOp
from primdnn.engine.describe.descriptor import Descriptor, parse_optional_tensor, parse_tensor
from primdnn.engine.describe.problem import Problem
from primdnn.engine.enums import PropKind
from primdnn.engine.errors import Error
from primdnn.engine.tensor.data_type import F32, DataType
from primdnn.engine.tensor.memory_desc import MemoryDesc, dense
from primdnn.graph import ops, sizes
from primdnn.graph.frontends.trace.shapes import result_dims
from primdnn.graph.frontends.trace.size import TracedSize, as_size, map_sizes
from primdnn.graph.frontends.trace.tensor import TracedTensor
from primdnn.graph.ir import Node, Value
from primdnn.graph.lowering import ANY_OPERAND
from primdnn.primitives.matmul import MatmulDesc
from primdnn.primitives.reorder import ReorderDesc

# The option of each primitive that may stay symbolic. A size in any other ties the trace.
_SYMBOLIC_OPTIONS = {
    "reshape": "shape",
    "pad": "padding",
    "top_k": "k",
    "resampling": "output_size",
    "adaptive_pooling": "output_size",
}


class TracedCall:
    """`tensors` are arrays, traced tensors and traced sizes, and at least one is traced.

    The caller checks the problem on `examples` and `example_options`, and then calls `record`.
    """

    def __init__(self, tensors: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        traced = {n: t for n, t in tensors.items() if isinstance(t, TracedTensor | TracedSize)}
        self._recorder = recorder = next(iter(traced.values())).recorder
        self._tensors, self._options = dict(tensors), options
        self._out = self._tensors.pop("dst", None)
        if self._out is not None and not isinstance(self._out, TracedTensor):
            raise Error(
                "out is an array that the compiled function closes over, and those are constants: "
                "pass it as an argument"
            )
        self.examples: dict[str, MemoryDesc] = {}
        for name, tensor in traced.items():
            recorder.check_owns(tensor.recorder)
            value = self._value_of(tensor)
            self.examples[name] = dense(recorder.example(value.dims), value.dtype)
        self.example_options = {
            name: map_sizes(option, lambda size: recorder.example((as_size(recorder, size),))[0])
            for name, option in options.items()
        }

    def record(self, desc: Descriptor, attr: Attr, problem: Problem) -> dict[str, TracedTensor]:
        """Adds the checked problem to the graph, and returns its outputs by name."""
        self._recorder.begin(desc.kind)
        inputs = {name: self._value_of(tensor) for name, tensor in self._tensors.items()}
        node = Node(type(desc), inputs, self._attrs(desc, problem))
        if "weights" in attr.groups:
            node.attrs["weights_group"] = attr.groups["weights"][0]
            ops.GroupedWeights.at(node).attach(node)
        self._add_post_ops(node, attr)
        results = _added(node, problem)
        tensors = {name: TracedTensor.of(self._recorder, v) for name, v in results.items()}
        if self._out is not None:
            result, target = results["dst"], self._out.value
            for size, wanted in zip(result.dims, target.dims, strict=True):
                _assume_equal(result, size, wanted)
            in_place = [name for output, name in problem.in_place if output == "dst"]
            self._out.view.write(result, in_place)
            tensors["dst"] = self._out
        return tensors

    def _value_of(self, tensor: Any) -> Value:
        if isinstance(tensor, TracedSize):
            return ops.from_sizes(self._recorder.graph, [tensor.expr], F32, ())
        return tensor.value if isinstance(tensor, TracedTensor) else self._recorder.constant(tensor)

    def _attrs(self, desc: Descriptor, problem: Problem) -> dict[str, Any]:
        attrs = {
            name: getattr(desc, name)
            for name, parser in desc.parsers.items()
            if parser not in (parse_tensor, parse_optional_tensor) and name != "srcs"
        }
        if attrs.get("prop_kind") is PropKind.FORWARD_INFERENCE:
            del attrs["prop_kind"]
        # Wrapping means nothing for floats, and would keep other operators from fusing.
        if "wrap" in attrs and not any(d.dtype.is_integer for d in problem.args.values()):
            attrs["wrap"] = False
        for name, option in self._options.items():
            if name == _SYMBOLIC_OPTIONS.get(desc.kind):
                attrs[name] = _with_symbols(attrs[name], option)
            else:
                map_sizes(option, int)
        return attrs

    def _add_post_ops(self, node: Node, attr: Attr) -> None:
        """A sum becomes an addition of what `out` holds, so that the graph sees it being read."""
        for index, op in enumerate(attr.post_ops):
            if op.kind == "sum":
                old = self._out.value
                if (op.scale, op.zero_point) != (1, 0):
                    old = ops.mul(ops.sub(ops.cast(old, F32), op.zero_point), op.scale)
                node.inputs[f"post_op_{index}"] = old
            is_eltwise = op.kind == "eltwise"
            node.post_ops += (
                op if is_eltwise else PostOp.binary(op.algorithm or "add", ANY_OPERAND),
            )


def _with_symbols(parsed: Any, given: Any) -> Any:
    """An option in its parsed form, with the symbols back in place of their example values."""
    if isinstance(given, list | tuple):
        return tuple(map(_with_symbols, parsed, given))
    return given.expr if isinstance(given, TracedSize) else parsed


def _assume_equal(x: Value, a: sizes.Size, b: sizes.Size) -> None:
    """A call in which they differ is traced again, and then gets the descriptor's own error."""
    x.graph.concrete(sizes.equal(a, b))


def _added(node: Node, problem: Problem) -> dict[str, Value]:
    """Some primitives are spelled with other operators, which more rewrites understand."""
    x, dtype = next(iter(node.inputs.values())), problem.args["dst"].dtype
    match node.kind:
        case "reshape":
            shape = node.attrs["shape"]
            view = ops.reshape(x, shape if isinstance(shape, tuple) else [shape])
        case "transpose":
            view = ops.transpose(x, node.attrs["axes"])
        case "inner_product" if node.inputs["weights"].node.kind != "packed":
            return {"dst": _as_matmul(node, dtype)}
        case "matmul" if min(x.rank, node.inputs["weights"].rank) == 1:
            return {"dst": _with_vectors_as_matrices(node, dtype)}
        case "batch_norm" if _is_foldable(node, dtype):
            scale, shift = map(node.inputs.get, ("scale", "shift"))
            mean, variance = node.inputs["mean"], node.inputs["variance"]
            _assume_equal(x, x.dims[1], mean.dims[0])
            return {"dst": ops.batch_norm(x, scale, shift, mean, variance, node.attrs["epsilon"])}
        case _:
            return _with_results(node, problem)
    return {"dst": ops.emit(ReorderDesc, {"src": view}, dtype, view.dims)}


def _with_results(node: Node, problem: Problem) -> dict[str, Value]:
    graph = next(iter(node.inputs.values())).graph
    dims = result_dims(node)
    if dims is None:
        for value in node.inputs.values():
            for size in value.dims:
                graph.concrete(size)
        dims = {name: problem.args[name].dims for name in problem.outputs}
    results = {n: (problem.args[n].dtype, dims[n]) for n in problem.outputs if n in dims}
    return graph.add(node, results).outputs


def _is_foldable(node: Node, dtype: DataType) -> bool:
    x, *vectors = node.inputs.values()
    is_f32 = x.dtype is F32 and dtype is F32 and not node.post_ops
    return is_f32 and "mean" in node.inputs and all(v.array is not None for v in vectors)


def _as_matmul(layer: Node, dtype: DataType) -> Value:
    x, w = layer.inputs["src"], layer.inputs["weights"]
    for size, wanted in zip(x.dims[1:], w.dims[1:], strict=True):
        _assume_equal(x, size, wanted)
    if bias := layer.inputs.get("bias"):
        _assume_equal(x, sizes.element_count(bias.dims), w.dims[0])
    factors = {"src": ops.flatten(x, 1), "weights": ops.transpose(ops.flatten(w, 1))}
    node = Node(MatmulDesc, layer.inputs | factors, {}, layer.post_ops)
    return ops.emit_node(node, dtype, (x.dims[0], w.dims[0]))


def _with_vectors_as_matrices(node: Node, dtype: DataType) -> Value:
    x, w = node.inputs["src"], node.inputs["weights"]
    added = [axis for axis, factor in ((-2, x), (-1, w)) if factor.rank == 1]
    for name, value in node.inputs.items():
        if value.rank and (name == "bias" or name.startswith("post_op_")):
            node.inputs[name] = ops.unsqueeze(value, added)
    node.inputs["src"] = ops.unsqueeze(x, [0]) if x.rank == 1 else x
    node.inputs["weights"] = ops.unsqueeze(w, [1]) if w.rank == 1 else w
    dims = result_dims(node)
    assert dims is not None
    return ops.copy(ops.squeeze(ops.emit_node(node, dtype, dims["dst"]), added))
