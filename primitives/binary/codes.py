"""The sum or product of two quantized tensors, in one pass and with the epilogue's bits."""

from math import inf

from primdnn.cdefs import lib
from primdnn.engine.describe.eltwise import resolve_eltwise
from primdnn.engine.jobs.program import Program
from primdnn.engine.jobs.short_rows import merged
from primdnn.engine.tensor.data_type import INT8_TYPES
from primdnn.primitives.binary.descriptor import BinaryProblem
from primdnn.primitives.common.walk import walk_of


def is_pair_of_codes(problem: BinaryProblem, program: Program) -> bool:
    """Whether `add_pair_of_codes` can plan it."""
    dst = program.tensors["dst"].desc
    return (
        dst.dtype in INT8_TYPES
        and problem.algorithm in ("add", "mul")
        and [program.tensors[name].desc for name in problem.sources] == [dst, dst]
        and bool(problem.attr.scales)
        and not problem.has_varying_quantization
        and _clamp(problem) is not None
    )


def _clamp(problem: BinaryProblem) -> tuple[float, float] | None:
    """The limits that the post-ops come to, if they do nothing else."""
    if not problem.attr.post_ops:
        return -inf, inf
    op, *more = problem.attr.post_ops
    if more or op.kind != "eltwise":
        return None
    algorithm, alpha, beta = resolve_eltwise(str(op.algorithm), op.alpha, op.beta)
    if algorithm == lib.ELTWISE_RELU and alpha == 0:
        return 0, inf
    return (alpha, beta) if algorithm == lib.ELTWISE_CLIP else None


def add_pair_of_codes(problem: BinaryProblem, program: Program) -> None:
    """The three tensors have one type and one layout, whose rows are contiguous."""
    names, clamp = ("dst", *problem.sources), _clamp(problem)
    assert clamp is not None
    tensors = merged([program.tensors[name] for name in names])
    walk = walk_of(tensors)
    params = {
        "algorithm": getattr(lib, f"BINARY_{problem.algorithm.upper()}"),
        "low": clamp[0],
        "high": clamp[1],
        "codings": [(program.ref(f"{n}_scale"), program.ref(f"{n}_zero_point")) for n in names],
        "walk": walk,
    }
    cycles = 8 * tensors[0].desc.size / program.isa.vlen
    program.add_job("binary_codes", params, items=walk.grid.items, cycles=cycles)
