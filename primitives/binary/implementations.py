"""The implementations of binary and sum."""

from functools import partial

from primdnn.cdefs import lib
from primdnn.engine.dispatch.adapter import operand_layout
from primdnn.engine.dispatch.implementation import Config, Implementation, Reference
from primdnn.engine.jobs.epilogue import Epilogue, broadcast, quantization_of
from primdnn.engine.jobs.program import Program
from primdnn.engine.jobs.short_rows import merged, with_long_rows
from primdnn.engine.tensor.data_type import INT8_TYPES, S32
from primdnn.engine.tensor.memory_desc import axis_order, dense
from primdnn.primitives.binary.codes import add_pair_of_codes, is_pair_of_codes
from primdnn.primitives.binary.descriptor import BinaryProblem
from primdnn.primitives.common.dense import (
    has_arithmetic,
    leading_order,
    streaming_grid,
    with_contiguous_rows,
)
from primdnn.primitives.common.exact import Chain, Step, add_exact, exact_chain
from primdnn.primitives.common.walk import walk_of

_PAIR_ALGORITHMS = ("add", "sub", "mul", "div", "max", "min", "prelu")
_SLOW_ALGORITHMS = ("pow", "mod", "fmod", "div_floor")


def _chain(problem: BinaryProblem) -> Chain | None:
    steps = [Step(problem.algorithm, name) for name in problem.sources]
    return exact_chain(problem, steps, wraps=problem.wraps)


def _is_one_float_type(problem: BinaryProblem) -> bool:
    """Whether every tensor has the same float type, and there are no attributes."""
    types = {desc.dtype for desc in problem.args.values()}
    return len(types) == 1 and not types.pop().is_integer and not has_arithmetic(problem)


def _is_short_integer_sum(problem: BinaryProblem, config: Config) -> bool:
    """Whether a few dense tensors, all alike, are summed into another with no attributes."""
    dst = config.layouts["dst"]
    return (
        2 < len(problem.sources) <= lib.FEW_INTEGERS
        and dst.dtype in (S32, *INT8_TYPES)
        and not (has_arithmetic(problem) or problem.wraps)
        and {*config.layouts.values()} == {dense(dst.dims, dst.dtype, axis_order(dst))}
    )


def _epilogue(problem: BinaryProblem, program: Program) -> Epilogue:
    """What becomes of the first source: it is combined with each of the rest in turn."""
    epilogue = Epilogue(program.tensors["dst"])
    epilogue.dequantize(problem, program, problem.sources[0])
    for name in problem.sources[1:]:
        tensor = program.tensors[name]
        quantization = quantization_of(problem, program, name, tensor.dims)
        epilogue.binary(problem.algorithm, tensor, quantization)
    return epilogue.finish(problem, program)


class VectorBinary(Implementation[BinaryProblem, Config]):
    """Integers are exact, floats of one type go straight through, and the rest is an epilogue."""

    name = "vector"

    def accept(self) -> Config:
        args = self.problem.args
        full_size = [args[n] for n in self.problem.sources if args[n].dims == args["dst"].dims]
        dst = self.plain("dst", leading_order([*full_size, args["dst"]]))
        dst = with_contiguous_rows(dst, axis_order(dst))
        return Config(
            {"dst": dst} | {n: operand_layout(args[n], dst) for n in self.problem.sources}
        )

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        is_pair = len(problem.sources) == 2 and problem.algorithm in _PAIR_ALGORITHMS
        is_float = (is_pair or len(problem.sources) > 2) and _is_one_float_type(problem)
        if is_float or _is_short_integer_sum(problem, config):
            self._add_direct(program)
        elif chain := _chain(problem):
            add_exact(program, chain)
        elif is_pair_of_codes(problem, program):
            add_pair_of_codes(problem, program)
        else:
            per_vector = 40 if problem.algorithm in _SLOW_ALGORITHMS else 4
            first = program.tensors[problem.sources[0]]
            _epilogue(problem, program).add_map(program, first, per_vector)

    def _add_direct(self, program: Program) -> None:
        dst = program.tensors["dst"]
        sources = [broadcast(program.tensors[name], dst.dims) for name in self.problem.sources]
        algorithm = getattr(lib, f"BINARY_{self.problem.algorithm.upper()}")
        for tensors in with_long_rows(program, merged([dst, *sources])):
            walk = walk_of(tensors, partial(streaming_grid, size=dst.dtype.size))
            kernel, params = "binary_pair", {"algorithm": algorithm, "walk": walk}
            if len(sources) > 2:
                table = program.table("struct operand", walk.operands[1:])
                walk = walk._replace(operands=walk.operands[:1])
                kernel = "sum_integers" if dst.dtype.is_integer else "sum_floats"
                params = {"walk": walk, "count": len(sources), "sources": table}
            cycles = tensors[0].desc.size * 2 * len(sources) / self.isa.vlen
            program.add_job(kernel, params, items=walk.grid.items, cycles=cycles)


class ReferenceBinary(Reference[BinaryProblem]):
    """One element at a time."""

    def plan(self, config: Config, program: Program) -> None:
        problem = self.problem
        if chain := _chain(problem):
            add_exact(program, chain, is_reference=True)
        elif len(problem.sources) > 2 and _is_one_float_type(problem):
            steps = [Step("add", name) for name in problem.sources]
            add_exact(program, Chain(steps, None), is_reference=True)
        else:
            first = program.tensors[self.problem.sources[0]]
            _epilogue(self.problem, program).add_reference_map(program, first)
