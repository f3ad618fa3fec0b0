"""Running a `Problem` on this library."""

import contextlib
import functools
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import primdnn as dnn

from .operands import checked_operand, is_checked, operand, output_names, quantization_operands
from .problem import Problem, Step, Tensor

_DESCRIPTORS = {
    "conv": "Convolution",
    "deconv": "Deconvolution",
    "pool": "Pooling",
    "ip": "InnerProduct",
}


def physical_memory() -> int:
    """The machine's memory in bytes."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _memory_desc(tensor: Tensor) -> dnn.MemoryDesc:
    if tensor.packed:
        return tensor.packed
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
    if problem.described:
        return problem.described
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
        desc, attr = describe(problem)
        forward = self._forward_pass(desc, engine)
        hint = forward.pd if forward else None
        self.pd: dnn.PrimitiveDesc = dnn.PrimitiveDesc(engine, desc, attr, hint=hint, impl=impl)
        primitive = dnn.Primitive(self.pd)
        if sum(desc.nbytes for desc in self.pd.args.values()) > physical_memory():
            raise MemoryError
        self.args: dict[str, dnn.Memory] = {
            name: dnn.Memory.from_array(values)
            for name, values in quantization_operands(problem).items()
        }
        for name, desc in self.pd.args.items():
            if name not in self.args:
                self.args[name] = dnn.Memory(desc)
                if name not in ("workspace", "scratchpad"):
                    # Outputs too: a sum post-op reads them, and a check sees what is left over.
                    self._fill(name, operand(name, desc.dims, str(desc.dtype), narrow=narrow))
        if forward:
            names = (name for name in self.args if name == "workspace" or is_checked(name))
            self.args |= {name: forward.args[name] for name in names}
        self.execute: Callable[[], object] = functools.partial(
            primitive.execute, stream, **self.args
        )
        if not forward:
            self._fill_checked_operands()

    def _forward_pass(self, desc: Any, engine: dnn.Engine) -> "Run | None":
        """The forward pass, already run, of a backward one that reads its workspace."""
        if not self.problem.direction.startswith("backward"):
            return None
        described = replace(desc, prop_kind="forward_training"), dnn.Attr()
        pd = dnn.PrimitiveDesc(engine, *described)
        if pd.init() != dnn.Status.SUCCESS or "workspace" not in pd.args:
            return None
        forward = Run(Problem(self.problem.kind, "", {}, described=described), engine, self.stream)
        forward.execute()
        return forward

    def _fill(self, name: str, values: NDArray[Any]) -> None:
        memory = self.args[name]
        if memory.desc.strides is None:
            dnn.reorder(self.stream, values, memory)
        else:
            memory.numpy()[...] = values

    def _fill_checked_operands(self) -> None:
        """Indices and lengths get the widest range, among the problem's dims, that a run takes."""
        names = [name for name in self.args if is_checked(name)]
        if not names:
            return
        sizes = {size for desc in self.pd.args.values() for size in desc.dims if size > 1}
        for size in (*sorted(sizes, reverse=True), 1):
            for name in names:
                desc = self.args[name].desc
                self._fill(name, checked_operand(name, desc.dims, str(desc.dtype), size))
            with contextlib.suppress(dnn.InvalidArgumentsError):
                self.execute()
                return

    def results(self) -> dict[str, NDArray[Any]]:
        """Row-major copies of the outputs."""
        results = {}
        for name in output_names(self.problem):
            memory = self.args[name]
            results[name] = np.empty(memory.desc.dims, memory.desc.dtype.numpy)
            dnn.reorder(self.stream, memory, results[name])
        return results
