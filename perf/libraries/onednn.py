"""oneDNN, through its C API, in the layouts that it prefers."""

from . import onednn_api as api  # isort: skip (must load before NumPy)

import ctypes
import functools
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from primdnn import DataType
from primdnn.cli.operands import operand, output_names, quantization_operands
from primdnn.cli.problem import Problem, Tensor

from . import Loaded, Settings, UnsupportedError, onednn_rnn

_ALLOCATE = api.Handle(-1)
_USE_SCALE_AND_SHIFT = 6
_FUNCTION_NAMES = {"conv": "convolution", "deconv": "deconvolution", "ip": "inner_product"}


def _is_grouped(problem: Problem) -> bool:
    return bool(problem.options.get("groups", 1) > 1)


def _as_onednn_weights(problem: Problem, values: NDArray[Any]) -> NDArray[Any]:
    """A view with groups as an axis of their own, and output channels ahead of input channels."""
    if _is_grouped(problem):
        values = values.reshape(problem.options["groups"], -1, *values.shape[1:])
    first = int(_is_grouped(problem))
    return values.swapaxes(first, first + 1) if problem.kind == "deconv" else values


def _onednn_tensors(problem: Problem) -> dict[str, Tensor]:
    tensors = dict(problem.tensors)
    if "weights" in tensors:
        shape = _as_onednn_weights(problem, np.broadcast_to(0, tensors["weights"].dims)).shape
        tensors["weights"] = replace(tensors["weights"], dims=shape)
    if problem.kind == "matmul" and "bias" in tensors:
        ones = (1,) * (len(tensors["dst"].dims) - 1)
        tensors["bias"] = replace(tensors["bias"], dims=ones + tensors["bias"].dims)
    return tensors


def _mask(problem: Problem, name: str, axes: tuple[int, ...]) -> int:
    if name == "weights" and axes and problem.kind != "matmul":
        return 3 if _is_grouped(problem) else 1
    return sum(1 << axis for axis in axes)


def _window(problem: Problem) -> list[Any]:
    """Strides, kernel (pooling only), zero-based dilation, and padding before and after."""
    options = problem.options
    if "strides" not in options:
        return []
    before, after = np.array(options["padding"]).T
    rows = [options["strides"], *([options["kernel"]] if "kernel" in options else [])]
    rows += [np.subtract(options["dilation"], 1), before, after - options.get("output_padding", 0)]
    return [api.dims(row) for row in rows]


def _impl_name(pd: api.Handle) -> str:
    impl = ctypes.c_char_p()
    api.call("primitive_desc_query", pd, api.QUERY_IMPL_INFO, 0, ctypes.byref(impl))
    return (impl.value or b"").decode()


class Library:
    """Runs each problem with one call of `dnnl_primitive_execute`."""

    def __init__(self, settings: Settings) -> None:
        self.engine = api.create("engine_create", 1, ctypes.c_size_t(0))
        self.stream = api.create("stream_create", self.engine, 1)
        self.version = ".".join(str(api.lib.dnnl_version()[i]) for i in range(3))
        self.time_creation = settings.time_creation
        self.owned = ExitStack()
        api.call("set_primitive_cache_capacity", 0)

    def load(self, problem: Problem) -> Loaded:
        """Create the primitive, and reorder the inputs into its layouts."""
        self.owned.close()
        if problem.kind == "rnn":
            return self._load_rnn(problem)
        pd, primitive = self._create(problem)
        impl_name = _impl_name(pd)
        if self.time_creation:
            return Loaded(impl_name, lambda: self._create(problem))
        memories = self._arguments(problem, pd)
        name = output_names(problem)[0]

        def result() -> NDArray[Any]:
            tensor = problem.tensors[name.removeprefix("diff_")]
            values = np.empty(tensor.dims, DataType(tensor.dtype).numpy)
            view = _as_onednn_weights(problem, values) if "weights" in name else values
            self._reorder(memories[api.ARGUMENTS[name]], self._wrap(view, tensor.dtype))
            return values

        return Loaded(impl_name, self._bind(primitive, memories), result)

    def _load_rnn(self, problem: Problem) -> Loaded:
        """A backward pass follows one forward pass, whose results and workspace it reads."""
        slots, is_backward = onednn_rnn.arguments(problem), problem.direction == "backward"
        descs = [a and self._memory_desc(Tensor(a.values.shape, layout=a.layout)) for a in slots]
        arguments = {a.number: a.values for a in slots if a}
        way = onednn_rnn.DIRECTIONS[problem.options["direction"]]

        def create(name: str, prop_kind: str, *rest: Any) -> api.Handle:
            function = f"{onednn_rnn.family(problem)}_{name}_primitive_desc_create"
            head = (self.engine, api.PROP_KINDS[prop_kind], way, *descs)
            return self._own("primitive_desc", function, *head, *rest, None)

        def bind(pd: api.Handle, kept: dict[int, api.Handle]) -> Any:
            for number in arguments.keys() - kept.keys():
                kept[number] = self._new_memory(pd, number)
                self._reorder(self._wrap(arguments[number], "f32"), kept[number])
            return self._bind(self._own("primitive", "primitive_create", pd), kept)

        pd = create("forward", "forward_training" if is_backward else "forward_inference", 0)
        workspace, shown = api.ARGUMENTS["workspace"], api.ARGUMENTS["dst"]
        memories = {workspace: self._new_memory(pd, workspace)}
        run = bind(pd, memories)
        if is_backward:
            run()
            pd = create("backward", "backward", *descs, onednn_rnn.OVERWRITE_DIFF_WEIGHTS, pd)
            arguments |= {onednn_rnn.DIFF + number: values for number, values in arguments.items()}
            packed = {a.number for a in slots if a and a.layout}
            memories = {number: m for number, m in memories.items() if number not in packed}
            run, shown = bind(pd, memories), api.ARGUMENTS["diff_src"]

        def result() -> NDArray[Any]:
            values = np.empty_like(arguments[shown])
            self._reorder(memories[shown], self._wrap(values, "f32"))
            return values

        return Loaded(_impl_name(pd), run, result)

    def _new_memory(self, pd: api.Handle, number: int) -> api.Handle:
        desc = api.Handle(api.lib.dnnl_primitive_desc_query_md(pd, api.QUERY_ARGUMENT, number))
        return self._own("memory", "memory_create", desc, self.engine, _ALLOCATE)

    def _create(self, problem: Problem) -> tuple[api.Handle, api.Handle]:
        pd = self._primitive_desc(problem)
        return pd, self._own("primitive", "primitive_create", pd)

    def _own(self, kind: str, function: str, *args: Any) -> api.Handle:
        handle = api.create(function, *args)
        self.owned.callback(api.call, f"{kind}_destroy", handle)
        return handle

    def _memory_desc(self, tensor: Tensor) -> api.Handle:
        head = (len(tensor.dims), api.dims(tensor.dims), api.DATA_TYPES[tensor.dtype])
        if tensor.layout == "any" or tensor.layout in api.TAGS:
            tag = api.TAG_ANY if tensor.layout == "any" else api.TAGS[tensor.layout]
            return self._own("memory_desc", "memory_desc_create_with_tag", *head, tag)
        strides = list(tensor.strides or ())
        if tensor.layout:
            order = [ord(letter) - ord("a") for letter in tensor.layout]
            if sorted(order) != list(range(len(tensor.dims))):
                raise UnsupportedError(f"no tag {tensor.layout} for dims {tensor.dims}")
            inner = (order[order.index(axis) + 1 :] for axis in range(len(order)))
            strides = [int(np.prod([tensor.dims[axis] for axis in axes])) for axes in inner]
        given = api.dims(strides) if strides else None
        return self._own("memory_desc", "memory_desc_create_with_strides", *head, given)

    def _attr(self, problem: Problem) -> api.Handle:
        attr = self._own("primitive_attr", "primitive_attr_create")
        post_ops = self._own("post_ops", "post_ops_create")
        for step in problem.post_ops:
            if step.operand:
                algorithm = api.ALGORITHMS[f"binary_{step.algorithm}"]
                api.call(
                    "post_ops_append_binary", post_ops, algorithm, self._memory_desc(step.operand)
                )
            elif step.algorithm == "sum":
                scale, zero_point = step.values
                api.call("post_ops_append_sum", post_ops, ctypes.c_float(scale), int(zero_point), 0)
            else:
                algorithm = api.ALGORITHMS[f"eltwise_{step.algorithm}"]
                alpha, beta = map(ctypes.c_float, (*step.values, 0, 0)[:2])
                api.call("post_ops_append_eltwise", post_ops, algorithm, alpha, beta)
        api.call("primitive_attr_set_post_ops", attr, post_ops)
        for kind, masks in (("scales", problem.scales), ("zero_points", problem.zero_points)):
            for name, axes in masks.items():
                mask = _mask(problem, name, axes)
                api.call(f"primitive_attr_set_{kind}_mask", attr, api.ARGUMENTS[name], mask)
        return attr

    def _primitive_desc(self, problem: Problem) -> api.Handle:
        descs = {name: self._memory_desc(t) for name, t in _onednn_tensors(problem).items()}
        attr = self._attr(problem)
        if problem.kind == "reorder":
            ends = (descs["src"], self.engine, descs["dst"], self.engine)
            return self._own("primitive_desc", "reorder_primitive_desc_create", *ends, attr)
        function, args = self._creation_arguments(problem, descs)
        function += "_primitive_desc_create"
        return self._own("primitive_desc", function, self.engine, *args, attr)

    def _creation_arguments(
        self, problem: Problem, descs: dict[str, api.Handle]
    ) -> tuple[str, list[Any]]:
        kind, options, direction = problem.kind, problem.options, problem.direction
        prop_kind = api.PROP_KINDS.get(direction, api.PROP_KINDS["forward_inference"])
        src, weights, bias, dst = (descs.get(name) for name in ("src", "weights", "bias", "dst"))

        def algorithm(family: str) -> int:
            return api.ALGORITHMS[f"{family}_{options.get('algorithm')}"]

        if kind in _FUNCTION_NAMES:
            family = _FUNCTION_NAMES[kind]
            head = [algorithm(family)] if kind == "conv" else []
            if kind == "deconv":
                head = [api.ALGORITHMS["deconvolution_direct"]]
            tensors = [src, weights, *([] if direction == "backward_data" else [bias]), dst]
            if direction.startswith("forward"):
                return f"{family}_forward", [prop_kind, *head, *tensors, *_window(problem)]
            forward = replace(problem, options={**options, "prop_kind": "forward_training"})
            hint = self._primitive_desc(forward)
            return f"{family}_{direction}", [*head, *tensors, *_window(problem), hint]
        if direction.startswith("backward"):
            raise UnsupportedError(f"{kind} is only compared forward")
        match kind:
            case "matmul":
                return "matmul", [src, weights, bias, dst]
            case "pool":
                return "pooling_forward", [
                    prop_kind,
                    algorithm("pooling"),
                    src,
                    dst,
                    *_window(problem),
                ]
            case "eltwise":
                zero = ctypes.c_float(0)
                return "eltwise_forward", [prop_kind, algorithm("eltwise"), src, dst, zero, zero]
            case "softmax":
                last = len(problem.tensors["src"].dims) - 1
                return "softmax_forward", [
                    prop_kind,
                    api.ALGORITHMS["softmax_accurate"],
                    src,
                    dst,
                    last,
                ]
            case "layer_norm":
                rest = [None, ctypes.c_float(1e-5), _USE_SCALE_AND_SHIFT]
                return "layer_normalization_forward", [prop_kind, src, dst, *rest]
            case "lrn":
                factors = map(ctypes.c_float, (1e-4, 0.75, 1))
                across, size = (
                    api.ALGORITHMS["lrn_across_channels"],
                    ctypes.c_int64(options["size"]),
                )
                return "lrn_forward", [prop_kind, across, src, dst, size, *factors]
            case "prelu":
                return "prelu_forward", [prop_kind, src, weights, dst]
            case "shuffle":
                group_size = problem.tensors["src"].dims[1] // options["groups"]
                return "shuffle_forward", [prop_kind, src, dst, 1, ctypes.c_int64(group_size)]
            case "binary":
                return "binary", [algorithm("binary"), descs["src0"], descs["src1"], dst]
        raise UnsupportedError(f"no {kind}")

    def _arguments(self, problem: Problem, pd: api.Handle) -> dict[int, api.Handle]:
        tensors = dict(problem.tensors)
        if problem.kind == "layer_norm":
            tensors["scale"] = tensors["shift"] = Tensor(tensors["src"].dims[-1:])
        if problem.direction.startswith("backward"):
            read = "weights" if problem.direction == "backward_data" else "src"
            tensors = {n if n == read else f"diff_{n}": t for n, t in tensors.items()}
        indices = dict(api.ARGUMENTS)
        for i, step in enumerate(problem.post_ops):
            if step.operand:
                tensors[f"post_op_{i}"] = step.operand
                indices[f"post_op_{i}"] = api.POST_OP * (i + 1) | api.ARGUMENTS["src1"]
        memories = {
            indices[name]: self._new_memory(pd, indices[name]) for name in (*tensors, "workspace")
        }
        for name, tensor in tensors.items():
            values = operand(name, tensor.dims, tensor.dtype, narrow=True)
            if "weights" in name:
                values = _as_onednn_weights(problem, values)
            elif name == "bias":
                values = values.reshape(_onednn_tensors(problem)[name].dims)
            self._reorder(self._wrap(values, tensor.dtype), memories[indices[name]])
        for key, values in quantization_operands(problem).items():
            name, _, role = key.partition("_")
            flag, dtype = (api.SCALES, "f32") if role == "scale" else (api.ZERO_POINTS, "s32")
            memories[flag | api.ARGUMENTS[name]] = self._wrap(values, dtype)
        return memories

    def _wrap(self, array: NDArray[Any], dtype: str) -> api.Handle:
        strides = tuple(stride // array.itemsize for stride in array.strides)
        desc = self._memory_desc(Tensor(array.shape, dtype, strides=strides))
        self.owned.callback(id, array)  # keeps the array alive as long as its memory object
        return self._own(
            "memory", "memory_create", desc, self.engine, api.Handle(array.ctypes.data)
        )

    def _reorder(self, src: api.Handle, dst: api.Handle) -> None:
        descs = [api.Handle(), api.Handle()]
        for memory, desc in zip((src, dst), descs, strict=True):
            api.call("memory_get_memory_desc", memory, ctypes.byref(desc))
        ends = (descs[0], self.engine, descs[1], self.engine)
        pd = self._own("primitive_desc", "reorder_primitive_desc_create", *ends, None)
        primitive = self._own("primitive", "primitive_create", pd)
        self._bind(primitive, {api.ARGUMENTS["src"]: src, api.ARGUMENTS["dst"]: dst})()

    def _bind(self, primitive: api.Handle, memories: dict[int, api.Handle]) -> Any:
        """The OpenMP build finishes its work before `execute` returns, so nothing waits."""
        args = (api.Argument * len(memories))(*(api.Argument(*item) for item in memories.items()))
        return functools.partial(
            api.call, "primitive_execute", primitive, self.stream, len(args), args
        )
