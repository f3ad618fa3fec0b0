"""The implementations of reorder, cast, transpose and reshape."""

from collections.abc import Callable

from primdnn.engine.describe.problem import Problem
from primdnn.engine.dispatch.implementation import Config, Implementation, Layouts, P, Reference
from primdnn.engine.jobs.copy import add_copy, add_reference_copy
from primdnn.engine.jobs.epilogue import Epilogue
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.jobs.strided_copy import add_strided_copy
from primdnn.engine.tensor.layout import Dims, reshaped_strides
from primdnn.engine.tensor.memory_desc import axis_order, strided
from primdnn.primitives.common.dense import has_arithmetic
from primdnn.primitives.reorder.descriptor import TransposeProblem


def _epilogue(problem: Problem, program: Program) -> Epilogue:
    epilogue = Epilogue(program.tensors["dst"])
    epilogue.dequantize(problem, program, "src")
    return epilogue.finish(problem, program)


class Copy(Implementation[Problem, Config]):
    """Copies between any two layouts; with arithmetic, between plain ones."""

    name = "copy"

    def accept(self) -> Config:
        src, dst = self.problem.args["src"], self.problem.args["dst"]
        layouts = {"src": self.plain("src"), "dst": self.plain("dst", axis_order(src))}
        if not has_arithmetic(self.problem):
            layouts |= {name: d for name, d in (("src", src), ("dst", dst)) if not d.is_any}
        return Config(layouts)

    def plan(self, config: Config, program: Program) -> None:
        problem, src, dst = self.problem, program.tensors["src"], program.tensors["dst"]
        if problem.attr.post_ops or problem.has_varying_quantization:
            _epilogue(problem, program).add_map(program, src)
        elif problem.quantization:
            add_strided_copy(program, src, dst, {n: program.ref(n) for n in problem.quantization})
        else:
            add_copy(program, src, dst)


class ReferenceReorder(Reference[Problem]):
    """One element at a time."""

    def plan(self, config: Config, program: Program) -> None:
        _epilogue(self.problem, program).add_reference_map(program, program.tensors["src"])


class Cast(Implementation[Problem, Config]):
    """One copy between plain layouts."""

    name = "copy"

    def accept(self) -> Config:
        order = axis_order(self.problem.args["src"])
        return Config({name: self.plain(name, order) for name in ("src", "dst")})

    def plan(self, config: Config, program: Program) -> None:
        add_strided_copy(program, program.tensors["src"], program.tensors["dst"], is_cast=True)


class ReferenceCast(Reference[Problem]):
    """One element at a time."""

    def plan(self, config: Config, program: Program) -> None:
        add_reference_copy(program, program.tensors["src"], program.tensors["dst"], is_cast=True)


def _as_given(problem: Problem) -> Layouts:
    return {name: desc for name, desc in problem.args.items() if not desc.is_any}


def _permuted(problem: TransposeProblem, program: Program) -> Tensor:
    src = program.tensors["src"]
    return Tensor(src.at, src.desc.permute(problem.axes))


class Transpose(Implementation[TransposeProblem, Config]):
    """One copy, from a permuted view of the source."""

    name = "copy"

    def accept(self) -> Config:
        return Config(_as_given(self.problem))

    def plan(self, config: Config, program: Program) -> None:
        add_copy(program, _permuted(self.problem, program), program.tensors["dst"])


class _RowMajorReference(Reference[P]):
    def accept(self) -> Config:
        return Config({name: self.plain(name) for name in self.problem.args})


class ReferenceTranspose(_RowMajorReference[TransposeProblem]):
    """One element at a time."""

    def plan(self, config: Config, program: Program) -> None:
        add_reference_copy(program, _permuted(self.problem, program), program.tensors["dst"])


def _viewed(tensor: Tensor, dims: Dims) -> Tensor | None:
    """The same elements in the same order under other dims, if no data has to move."""
    if tensor.dims == dims:
        return tensor
    if tensor.desc.strides is None:
        return None
    strides = reshaped_strides(tensor.dims, tensor.strides, dims)
    return None if strides is None else Tensor(tensor.at, strided(dims, tensor.dtype, strides))


def _add_through_scratch(program: Program, copy: Callable[[Program, Tensor, Tensor], None]) -> None:
    src, dst = program.tensors["src"], program.tensors["dst"]
    flat = program.book_dense("row-major", src.dims, src.dtype)
    copy(program, src, flat)
    copy(program, Tensor(flat.at, flat.desc.reshape(dst.dims)), dst)


class Reshape(Implementation[Problem, Config]):
    """One copy where either side can be viewed under the other's dims, and otherwise two."""

    name = "copy"

    def accept(self) -> Config:
        return Config(_as_given(self.problem))

    def plan(self, config: Config, program: Program) -> None:
        src, dst = program.tensors["src"], program.tensors["dst"]
        if view := _viewed(src, dst.dims):
            add_copy(program, view, dst)
        elif view := _viewed(dst, src.dims):
            add_copy(program, src, view)
        else:
            _add_through_scratch(program, add_copy)

    def plan_in_place(self, config: Config, program: Program) -> None:
        src, dst = program.tensors["src"], program.tensors["dst"]
        view = _viewed(src, dst.dims)
        if view is None or view.desc != dst.desc:
            _add_through_scratch(program, add_copy)


class ReferenceReshape(_RowMajorReference[Problem]):
    """One element at a time, always through scratch."""

    def plan(self, config: Config, program: Program) -> None:
        _add_through_scratch(program, add_reference_copy)
