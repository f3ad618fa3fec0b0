"""Running a `Problem` on this library."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import primdnn as dnn

from .operands import operand, output_names, quantization_operands
from .problem import Problem, Step, Tensor

_DESCRIPTORS = {
    "conv": "Convolution",
    "deconv": "Deconvolution",
    "pool": "Pooling",
    "ip": "InnerProduct",
}


def _memory_desc(tensor: Tensor) -> dnn.MemoryDesc:
    return dnn.MemoryDesc(tensor.dims, tensor.dtype, tensor.layout, strides=tensor.strides)


def _post_op(step: Step) -> dnn.PostOp:
    if step.operand:
        return dnn.PostOp.binary(step.algorithm, _memory_desc(step.operand))
    if step.algorithm == "sum":
        scale, zero_point = step.values
        return dnn.PostOp.sum(scale, int(zero_point))
    return dnn.PostOp.eltwise(step.algorithm, *step.values)


def describe(problem: Problem) -> tuple[Any, dnn.Attr]:
    """The problem's descriptor and attributes."""
    name = _DESCRIPTORS.get(problem.kind) or problem.kind.title().replace("_", "")
    fields: dict[str, Any] = {name: _memory_desc(t) for name, t in problem.tensors.items()}
    if problem.kind in ("concat", "sum"):
        fields["srcs"] = [fields.pop(name) for name in problem.tensors if name != "dst"]
    attr = dnn.Attr(
        post_ops=[_post_op(step) for step in problem.post_ops],
        scales=problem.scales,
        zero_points=problem.zero_points,
    )
    if not hasattr(dnn, f"{name}Desc"):
        raise dnn.UnimplementedError(f"there is no {problem.kind} primitive")
    descriptor = getattr(dnn, f"{name}Desc")
    fields |= problem.options
    if unknown := [key for key in fields if key not in descriptor.__dataclass_fields__]:
        raise dnn.InvalidArgumentsError(f"{problem.kind} takes no {unknown[0]}")
    return descriptor(**fields), attr


class Run:
    """A problem made ready: its primitive, and seeded arguments in the layouts that it chose."""

    def __init__(
        self,
        problem: Problem,
        engine: dnn.Engine,
        stream: dnn.Stream,
        *,
        impl: str | None = None,
        narrow: bool = False,
    ) -> None:
        self.problem, self.stream = problem, stream
        forward = None
        if problem.kind == "pool" and problem.direction.startswith("backward"):
            options = {**problem.options, "prop_kind": "forward_training"}
            forward = Run(replace(problem, options=options), engine, stream)
            forward.execute()
        hint = forward.pd if forward else None
        self.pd: dnn.PrimitiveDesc = dnn.PrimitiveDesc(
            engine, *describe(problem), hint=hint, impl=impl
        )
        primitive = dnn.Primitive(self.pd)
        self.args: dict[str, dnn.Memory] = {
            name: dnn.Memory.from_array(values)
            for name, values in quantization_operands(problem).items()
        }
        for name, desc in self.pd.args.items():
            if name not in self.args:
                self.args[name] = dnn.Memory(desc)
                self._fill(name, narrow)
        if forward and "workspace" in self.args:
            self.args["workspace"] = forward.args["workspace"]
        self.execute: Callable[[], object] = functools.partial(
            primitive.execute, stream, **self.args
        )

    def _fill(self, name: str, narrow: bool) -> None:
        """Outputs are filled too: a sum post-op reads them, and a check sees what is left over."""
        memory = self.args[name]
        if name != "workspace":
            values = operand(name, memory.desc.dims, str(memory.desc.dtype), narrow=narrow)
            if 0 in (memory.desc.strides or ()):  # a broadcast input, which no reorder may write
                memory.numpy()[...] = values
            else:
                dnn.reorder(self.stream, values, memory)

    def results(self) -> dict[str, NDArray[Any]]:
        """Row-major copies of the outputs."""
        results = {}
        for name in output_names(self.problem):
            memory = self.args[name]
            results[name] = np.empty(memory.desc.dims, memory.desc.dtype.numpy)
            dnn.reorder(self.stream, memory, results[name])
        return results
