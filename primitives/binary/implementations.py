"""The implementations of binary and sum."""

from collections.abc import Callable, Sequence
from math import prod

from primdnn.cdefs import lib
from primdnn.engine.dispatch.adapter import operand_layout
from primdnn.engine.dispatch.implementation import Implementation, Layouts, Reference
from primdnn.engine.jobs.epilogue import Epilogue, broadcast, value_of
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.tensor.data_type import F32, S32
from primdnn.engine.tensor.layout import merge_axes
from primdnn.engine.tensor.memory_desc import axis_order, dense
from primdnn.primitives.binary.descriptor import BinaryProblem
from primdnn.primitives.common.dense import has_arithmetic, leading_order, streaming_grid

# One epilogue has room for this many sources beside the most post-ops, at three operands each.
_SOURCES_BESIDE_POST_OPS = 2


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


def _add_chains(
    program: Program, problem: BinaryProblem, add_map: Callable[[Epilogue, Program, Tensor], None]
) -> None:
    """Sends the first source through an epilogue of the rest; through several if they are many."""
    dst = program.tensors["dst"]

    def quantization(name: str) -> list[Tensor | None]:
        dims = program.tensors[name].dims
        return [value_of(problem, program, f"{name}_{v}", dims) for v in ("scale", "zero_point")]

    first, *rest = problem.sources
    source, (scale, zero_point) = program.tensors[first], quantization(first)
    room = _SOURCES_BESIDE_POST_OPS + lib.MAX_POST_OPS - len(problem.attr.post_ops) - 1
    partial = dst
    if len(rest) > room:
        partial = program.book_tensor("partial sum", dense(dst.dims, F32, axis_order(dst.desc)))
    for start in range(0, len(rest) or 1, room):
        is_last = start + room >= len(rest)
        epilogue = Epilogue(dst if is_last else partial)
        epilogue.binary("sub", zero_point)
        epilogue.binary("mul", scale)
        for name in rest[start : start + room]:
            epilogue.binary(problem.algorithm, program.tensors[name], *quantization(name))
        add_map(epilogue.finish(problem, program) if is_last else epilogue, program, source)
        source, scale, zero_point = partial, None, None


class VectorBinary(Implementation[BinaryProblem]):
    """Arithmetic on two f32 tensors goes straight through, and the rest takes the epilogue."""

    name = "vector"

    def accept(self) -> Layouts:
        args = self.problem.args
        full_size = [args[n] for n in self.problem.sources if args[n].dims == args["dst"].dims]
        dst = self.plain("dst", leading_order([*full_size, args["dst"]]))
        return {"dst": dst} | {n: operand_layout(args[n], dst) for n in self.problem.sources}

    def plan(self, program: Program) -> None:
        if _needs_exact(self.problem):
            _add_binary(program, "binary_exact", self.problem, 4 * len(self.problem.sources))
        elif self._is_direct(program):
            _add_binary(program, "binary_pair", self.problem, 4 / self.isa.vlen)
        else:
            _add_chains(program, self.problem, Epilogue.add_map)

    def _is_direct(self, program: Program) -> bool:
        problem, dst = self.problem, program.tensors["dst"]
        if problem.algorithm not in ("add", "sub", "mul", "div") or has_arithmetic(problem):
            return False
        inner = [dst.strides[axis] for axis in axis_order(dst.desc) if dst.dims[axis] > 1][-1:]
        all_f32 = all(tensor.dtype is F32 for tensor in program.tensors.values())
        return len(problem.sources) == 2 and all_f32 and inner == [1]


class ReferenceBinary(Reference[BinaryProblem]):
    """One element at a time."""

    def plan(self, program: Program) -> None:
        if _needs_exact(self.problem):
            _add_binary(
                program, "reference_binary_exact", self.problem, 50 * len(self.problem.sources)
            )
        else:
            _add_chains(program, self.problem, Epilogue.add_reference_map)
