"""The implementations of local response normalization."""

from typing import Any, NamedTuple

from primdnn.cdefs import lib
from primdnn.engine.dispatch.implementation import Config, Reference
from primdnn.engine.jobs.program import Program, Ref
from primdnn.engine.tensor.data_type import F32
from primdnn.engine.tensor.layout import Dims, ceil_div, dense_strides
from primdnn.primitives.common.dense import DenseImplementation
from primdnn.primitives.lrn.descriptor import LrnProblem


class Axis(NamedTuple):
    """C's `struct lrn_axis`."""

    length: int
    stride: int
    before: int
    after: int


def _axes(problem: LrnProblem, order: Dims | None) -> list[Axis]:
    """The window in a dense tensor. No part of it is longer than its axis."""
    dims = problem.args["src"].dims
    strides, sides = dense_strides(dims, order), (problem.size // 2, (problem.size - 1) // 2)
    return [
        Axis(dims[axis], strides[axis], *(min(side, dims[axis] - 1) for side in sides))
        for axis in problem.axes
    ]


def _struct(problem: LrnProblem, axes: list[Axis]) -> tuple[Any, ...]:
    """C's `struct lrn`."""
    return (problem.k, problem.factor, problem.beta, len(axes), axes)


class VectorLrn(DenseImplementation[LrnProblem]):
    """A pass for each axis of the window. The last one also finishes the result."""

    name = "vector"

    def accept(self) -> Config:
        lines = [axis.length * axis.stride for axis in _axes(self.problem, self.order())]
        self.require(max(lines) < 1 << 31, "needs a window whose axes span under 2^31 elements")
        return super().accept()

    def cycles(self, config: Config) -> float:
        problem = self.problem
        taps = sum(axis.before + axis.after + 3 for axis in _axes(problem, None))
        return problem.args["src"].size / self.isa.vlen * (10 + taps) * (2 - problem.is_forward)

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        axes, count = _axes(problem, self.order()), problem.args["src"].size
        # Between these, base^-beta and the next power down stay well inside f32.
        reach = 2 ** (60 / (abs(problem.beta) + 1))
        shared = {"lrn": _struct(problem, axes), "count": count, "low": 1 / reach, "high": reach}
        shared |= {name: program.ref(name) for name in ("src", "diff_dst", "diff_src")}
        partial = [program.book("partial sums", count, F32) for _ in axes[1:]]

        def add_passes(stage: int, window: list[Axis], terms: Ref, result: Ref) -> None:
            for axis, target in zip(window, [*partial, result], strict=True):
                fields: dict[str, Any] = {"axis": axis, "terms": terms, "result": target}
                fields["stage"] = stage if target is result else lib.LRN_STORE
                fields["squares"] = terms == program.ref("src")
                items, cycles = ceil_div(count, lib.LRN_BLOCK), self.cycles(config) / len(window)
                program.add_job("lrn", shared | fields, items=items, cycles=cycles)
                terms = target

        if problem.is_forward:
            add_passes(lib.LRN_FORWARD, axes, program.ref("src"), program.ref("dst"))
            return
        ratios = program.book("ratios", count, F32)
        add_passes(lib.LRN_RATIOS, axes, program.ref("src"), ratios)
        mirrored = [axis._replace(before=axis.after, after=axis.before) for axis in axes]
        add_passes(lib.LRN_BACKWARD, mirrored, ratios, program.ref("diff_src"))


class ReferenceLrn(Reference[LrnProblem]):
    """One element at a time, in double precision."""

    def plan(self, config: Config, program: Program) -> None:
        problem, count = self.problem, self.problem.args["src"].size
        params: dict[str, Any] = {"lrn": _struct(problem, _axes(problem, None)), "count": count}
        for name, tensor in program.tensors.items():
            params["result" if name == problem.result else name] = tensor.struct()
        items = ceil_div(count, lib.LRN_BLOCK)
        program.add_job("reference_lrn", params, items=items, cycles=count * 500)
