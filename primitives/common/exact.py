"""Plans elementwise arithmetic on integers, which the epilogue's f32 would round.

A problem becomes a chain of steps. They run in the narrowest integers that give the exact result,
or in double precision where a wide integer meets a float.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from primdnn.cdefs import lib
from primdnn.engine.describe.attr import COMPARISONS
from primdnn.engine.describe.eltwise import resolve_eltwise
from primdnn.engine.describe.problem import Problem
from primdnn.engine.jobs.epilogue import broadcast
from primdnn.engine.jobs.program import Program, Tensor
from primdnn.engine.jobs.short_rows import merged, with_long_rows
from primdnn.engine.tensor.data_type import (
    BOOL,
    S32,
    S64,
    U8,
    WIDE_INTEGERS,
    DataType,
    narrowest_integer,
)
from primdnn.engine.tensor.memory_desc import strided
from primdnn.primitives.common.dense import streaming_grid
from primdnn.primitives.common.walk import walk_of

_OWN_CODES = {
    "neg": lib.STEP_NEGATE,
    "abs": lib.STEP_ABS,
    "square": lib.STEP_SQUARE,
}
_ADDITIVE = frozenset(("add", "sub", "neg", "abs"))
_LOGIC = frozenset(("and", "or", "xor"))
_PRODUCTS = frozenset(("mul", "square"))
_WHOLE_DIVISIONS = frozenset(("div_trunc", "div_floor", "mod", "fmod"))
_MULTIPLICATIVE = _PRODUCTS | _WHOLE_DIVISIONS | {"prelu", "pow", "div"}
# Those whose result may lie beyond the range of their operands.
_GROWING = _ADDITIVE | _MULTIPLICATIVE - {"mod", "fmod"}
# This step does nothing, and says that those around it hold only for integers.
_ONLY_INTEGERS = "only integers"
_INEXACT = "inexact"
# The kernel takes longer to start a row than to work through this many bytes.
_SHORT_ROW = 512


class Step(NamedTuple):
    """Combines the value so far with the argument named `operand`, or else with `constant`."""

    algorithm: str
    operand: str | None = None
    constant: float = 0


class Chain(NamedTuple):
    """The first step only loads. `lanes` holds the value; None is double precision."""

    steps: Sequence[Step]
    lanes: DataType | None
    wraps: bool = False


def eltwise_steps(algorithm: str, alpha: float | None, beta: float | None) -> list[Step]:
    """An activation as steps."""
    _, alpha, beta = resolve_eltwise(algorithm, alpha, beta)
    scaling = [] if alpha == 1 else [Step("mul", constant=alpha)]
    match algorithm:
        case "relu":
            return [Step("prelu", constant=alpha) if alpha else Step("max")]
        case "clip" | "clip_v2":
            return [Step("max", constant=alpha), Step("min", constant=beta)]
        case "linear":
            return [*scaling, Step("add", constant=beta)] if beta else scaling
        case "pow":
            return [Step("square") if beta == 2 else Step("pow", constant=beta), *scaling]
        case "neg" | "abs" | "square":
            return [Step(algorithm)]
        case "not":
            return [Step("eq")]
        case "sign":
            return [Step(_ONLY_INTEGERS), Step("max", constant=-1), Step("min", constant=1)]
        case "round" | "floor" | "ceil":
            return [Step(_ONLY_INTEGERS)]
    return [Step(_INEXACT)]


def exact_chain(problem: Problem, steps: Sequence[Step], *, wraps: bool = False) -> Chain | None:
    """These steps and the problem's post-ops; or None if f32 does as well, or must do."""
    sources = {desc.dtype for name, desc in problem.args.items() if name != problem.result}
    if problem.quantization or not any(dtype.is_integer for dtype in sources):
        return None
    steps, dst = [*steps, *_post_op_steps(problem)], problem.args[problem.result].dtype
    algorithms = {step.algorithm for step in steps}
    if _INEXACT in algorithms:
        return None
    sources |= {dst} if problem.has_sum else set()
    has_wide_source = any(dtype in WIDE_INTEGERS for dtype in sources)
    steps = [step for step in steps if step.algorithm != _ONLY_INTEGERS]
    wraps = wraps and dst.is_integer and dst is not BOOL
    lanes = _lanes(steps[1:], sources, dst, wraps)
    if lanes is None:
        return Chain(steps, None) if has_wide_source and _ONLY_INTEGERS not in algorithms else None
    # Bytes are exact in f32 too, which is quicker than s64 or a division of integers.
    suits_f32 = lanes is S64 or "div" in algorithms or not dst.is_integer
    if suits_f32 and not (has_wide_source or wraps or dst in WIDE_INTEGERS):
        return None
    return Chain(steps, lanes, wraps)


def _post_op_steps(problem: Problem) -> Iterator[Step]:
    for index, op in enumerate(problem.attr.post_ops):
        if op.kind == "eltwise":
            yield from eltwise_steps(str(op.algorithm), op.alpha, op.beta)
        elif op.kind == "binary":
            yield Step(str(op.algorithm), f"post_op_{index}")
        else:
            is_plain = op.scale == 1 and not op.zero_point
            yield Step("add", problem.result) if is_plain else Step(_INEXACT)


def _lanes(
    steps: Sequence[Step], sources: set[DataType], dst: DataType, wraps: bool
) -> DataType | None:
    """The narrowest integers in which only the last step can overflow, and dst would too."""
    if not all(dtype.is_integer for dtype in sources):
        return None
    algorithms = [step.algorithm for step in steps]
    # A fraction may be rounded only as it is stored, and a float holds a product that s64 cannot.
    if "div" in algorithms[:-1] or (dst is BOOL and "div" in algorithms):
        return None
    if not dst.is_integer and {"div", "pow", *_PRODUCTS}.intersection(algorithms):
        return None
    if any(step.algorithm == "pow" and step.constant < 0 for step in steps[:-1]):
        return None
    held = [limit for dtype in sources for limit in dtype.limits]
    for step in steps:
        constant = _whole_constant(step)
        if constant is None:
            return None
        held.append(constant)
    if _GROWING.intersection(algorithms):
        held += (-1, 1) if dst is BOOL else dst.limits if dst.is_integer else S64.limits
    suits_bytes = {*(_PRODUCTS if wraps else ()), *(_WHOLE_DIVISIONS if min(held) >= 0 else ())}
    if _MULTIPLICATIVE.intersection(algorithms) - suits_bytes:
        held += S32.limits
    early = set() if wraps else _GROWING.intersection(algorithms[:-1])
    if early:
        reach = max(map(abs, held)) * (len(steps) + 1)
        held += (-reach, reach) if early <= _ADDITIVE and reach < 2**31 else S64.limits
    return narrowest_integer(min(held), max(held))


def _whole_constant(step: Step) -> int | None:
    """What the lanes must hold of the step's constant, or None if no integer can."""
    constant = step.constant
    if (step.algorithm == "max" and constant <= -(2**63)) or (
        step.algorithm == "min" and constant >= 2**63
    ):
        return 0
    return int(constant) if abs(constant) <= 2**63 and constant == int(constant) else None


def add_exact(program: Program, chain: Chain, *, is_reference: bool = False) -> None:
    """Adds the jobs.

    The fast kernel needs contiguous rows in dst, and contiguous or constant ones in each operand.
    """
    dst, lanes = program.tensors["dst"], chain.lanes
    named = [broadcast(program.tensors[s.operand], dst.dims) for s in chain.steps if s.operand]
    if lanes is U8 and not is_reference:
        dst, *named = _bools_as_bytes(chain.steps, [dst, *named])
    whole, size = merged([dst, *named]), lanes.size if lanes else 8
    lowest, highest = lanes.limits if lanes else (0, 0)
    is_slow = any(step.algorithm in _MULTIPLICATIVE for step in chain.steps)
    per_step = 50 if is_reference else size / program.isa.vlen * (2 if is_slow else 0.4)
    # Sums of narrower integers cannot overflow these lanes, and wrapping them is quicker.
    has_room = all(t.dtype.size < size for t in named) and all(
        step.algorithm in _ADDITIVE and not step.constant for step in chain.steps
    )
    for tensors in [whole] if is_reference else with_long_rows(program, whole, _SHORT_ROW // size):
        walk = walk_of(tensors, partial(streaming_grid, size=size))
        operands = iter(walk.operands[1:])
        steps = [
            (_code(step), next(operands))
            if step.operand
            else (_code(step), (), int(max(lowest, min(step.constant, highest))), step.constant)
            for step in chain.steps
        ]
        program.add_job(
            "reference_exact" if is_reference else "exact",
            {"lanes": lanes.code if lanes else lib.TYPE_NONE, "wraps": chain.wraps}
            | {"grid": walk.grid, "row_rank": walk.row_rank, "row_dims": walk.row_dims}
            | {
                "dst": walk.operands[0],
                "step_count": len(steps),
                "steps_wrap": chain.wraps or has_room,
            }
            | {"steps": program.table("struct exact_step", steps)},
            items=walk.grid.items,
            cycles=tensors[0].desc.size * len(steps) * per_step,
        )


def _bools_as_bytes(steps: Sequence[Step], tensors: Sequence[Tensor]) -> list[Tensor]:
    """dst and the operands. A bool is u8 where making it 0 or 1 would change nothing."""
    if len(steps) < 2:
        return list(tensors)
    first = steps[1]
    only_tests = first.algorithm in _LOGIC or first in (Step("eq"), Step("ne"))
    may_skip = [steps[-1].algorithm in (*_LOGIC, *COMPARISONS), only_tests]
    may_skip += [step.algorithm in _LOGIC for step in steps[1:] if step.operand]
    return [
        Tensor(t.at, strided(t.dims, U8, t.strides)) if skips and t.dtype is BOOL else t
        for t, skips in zip(tensors, may_skip, strict=True)
    ]


def _code(step: Step) -> int:
    code: int = _OWN_CODES.get(step.algorithm) or getattr(lib, f"BINARY_{step.algorithm.upper()}")
    return code
