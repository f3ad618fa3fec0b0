"""The implementations of binary and sum."""

from collections.abc import Sequence
from math import prod

from primdnn.cdefs import lib
from primdnn.engine.dispatch.adapter import operand_layout
from primdnn.engine.dispatch.implementation import Config, Implementation, Reference
from primdnn.engine.jobs.epilogue import Epilogue, broadcast, quantization_of
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import F32, S32
from primdnn.engine.tensor.layout import merge_axes
from primdnn.engine.tensor.memory_desc import axis_order, dense
from primdnn.primitives.binary.descriptor import BinaryProblem
from primdnn.primitives.common.dense import has_arithmetic, leading_order, streaming_grid


def _needs_exact(problem: BinaryProblem) -> bool:
    """Whether f32 could spoil an integer result."""
    types = [desc.dtype for desc in problem.args.values()]
    return S32 in types and all(t.is_integer for t in types) and not has_arithmetic(problem)


def _add_binary(program: Program, kernel: str, problem: BinaryProblem, cycles: float) -> None:
    """Adds a job that takes `struct binary_params`; or several, for a very long list of sources."""
    dst = program.tensors["dst"]
    sources = [broadcast(program.tensors[name], dst.dims) for name in problem.sources]
    order = axis_order(dst.desc)

    def add(result: Tensor, operands: Sequence[Tensor]) -> None:
        tensors = [result, *operands]
        dims, strides = merge_axes(
            [dst.dims[axis] for axis in order],
            [[steps[axis] for axis in order] for steps in (t.strides for t in tensors)],
        )
        grid = streaming_grid(prod(dims[:-1]), dims[-1])
        row_dims = dims[:-1] or (1,)
        params = {
            "algorithm": getattr(lib, f"BINARY_{problem.algorithm.upper()}"),
            "grid": grid,
            "row_rank": len(row_dims),
            "row_dims": row_dims,
            "count": len(tensors),
            "operands": [
                (t.at, t.dtype.code, steps[-1], steps[:-1])
                for t, steps in zip(tensors, strides, strict=True)
            ],
        }
        program.add_job(kernel, params, items=grid.items, cycles=dst.desc.size * cycles)

    if len(sources) > lib.MAX_EXACT_SOURCES:
        partial = program.book_tensor("partial sum", dense(dst.dims, S32, order))
        while len(sources) > lib.MAX_EXACT_SOURCES:
            add(partial, sources[: lib.MAX_EXACT_SOURCES])
            sources[: lib.MAX_EXACT_SOURCES] = [partial]
    add(dst, sources)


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
    """Arithmetic on two f32 tensors goes straight through, and the rest takes the epilogue."""

    name = "vector"

    def accept(self) -> Config:
        args = self.problem.args
        full_size = [args[n] for n in self.problem.sources if args[n].dims == args["dst"].dims]
        dst = self.plain("dst", leading_order([*full_size, args["dst"]]))
        return Config(
            {"dst": dst} | {n: operand_layout(args[n], dst) for n in self.problem.sources}
        )

    def plan(self, config: Config, program: Program) -> None:
        if _needs_exact(self.problem):
            _add_binary(program, "binary_exact", self.problem, 4 * len(self.problem.sources))
        elif self._is_direct(program):
            _add_binary(program, "binary_pair", self.problem, 4 / self.isa.vlen)
        else:
            _epilogue(self.problem, program).add_map(program, program.tensors["src0"])

    def _is_direct(self, program: Program) -> bool:
        problem, dst = self.problem, program.tensors["dst"]
        if problem.algorithm not in ("add", "sub", "mul", "div") or has_arithmetic(problem):
            return False
        inner = [dst.strides[axis] for axis in axis_order(dst.desc) if dst.dims[axis] > 1][-1:]
        all_f32 = all(tensor.dtype is F32 for tensor in program.tensors.values())
        return len(problem.sources) == 2 and all_f32 and inner == [1]


class ReferenceBinary(Reference[BinaryProblem]):
    """One element at a time."""

    def plan(self, config: Config, program: Program) -> None:
        if _needs_exact(self.problem):
            _add_binary(
                program, "reference_binary_exact", self.problem, 50 * len(self.problem.sources)
            )
        else:
            _epilogue(self.problem, program).add_reference_map(program, program.tensors["src0"])
