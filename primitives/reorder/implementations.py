"""Reorder's implementations."""

from primdnn.engine.copy import add_copy
from primdnn.engine.epilogue import Epilogue
from primdnn.engine.implementation import Implementation, Layouts, Reference
from primdnn.engine.memory_desc import axis_order
from primdnn.engine.problem import Problem
from primdnn.engine.program import Program


def _has_arithmetic(problem: Problem) -> bool:
    return bool(problem.attr.post_ops or problem.value_axes)


def _epilogue(problem: Problem, program: Program) -> Epilogue:
    epilogue = Epilogue(program.tensors["dst"])
    epilogue.dequantize(problem, program, "src")
    return epilogue.finish(problem, program)


class Copy(Implementation[Problem]):
    """Copies between any two layouts; with arithmetic, between plain ones."""

    name = "copy"

    def accept(self) -> Layouts:
        src, dst = self.problem.args["src"], self.problem.args["dst"]
        layouts = {"src": self.plain("src"), "dst": self.plain("dst", axis_order(src))}
        if not _has_arithmetic(self.problem):
            layouts |= {name: d for name, d in (("src", src), ("dst", dst)) if not d.is_any}
        return layouts

    def plan(self, program: Program) -> None:
        if _has_arithmetic(self.problem):
            _epilogue(self.problem, program).add_map(program, program.tensors["src"])
        else:
            add_copy(program, program.tensors["src"], program.tensors["dst"])


class ReferenceReorder(Reference[Problem]):
    """One element at a time."""

    def plan(self, program: Program) -> None:
        _epilogue(self.problem, program).add_reference_map(program, program.tensors["src"])
