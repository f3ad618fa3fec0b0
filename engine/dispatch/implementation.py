"""The base of every implementation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar, Generic, NoReturn, TypeVar

from primdnn.engine.describe.problem import Problem
from primdnn.engine.errors import UnimplementedError
from primdnn.engine.jobs.isa import Isa
from primdnn.engine.jobs.program import Program
from primdnn.engine.tensor.data_type import DataType
from primdnn.engine.tensor.memory_desc import (
    MemoryDesc,
    axis_order,
    dense,
    is_contiguous_along,
    undecided,
)

Layouts = Mapping[str, MemoryDesc]


@dataclass(frozen=True)
class Config:
    """What `accept` decided. An implementation that decides more than layouts subclasses it.

    `layouts` has the descriptor that the kernels need for each argument. An argument given as
    `any` takes that layout. One given in another layout or type is converted through scratch. One
    that is left out is made row-major.
    """

    layouts: Layouts


P = TypeVar("P", bound=Problem, covariant=True)
C = TypeVar("C", bound=Config)


class Implementation(Generic[P, C]):
    """One technique for one primitive. It checks and plans, and has no `execute`.

    It holds only the problem and the instruction set: `accept` returns all that it decides. Only
    `plan` sees a thread count, so the choice of implementation cannot depend on one.
    """

    # The technique, as in `impl_name`.
    name: ClassVar[str]
    # The reference is slow, so it is chosen only when nothing else accepts.
    is_reference: ClassVar[bool] = False

    problem: P
    isa: Isa

    def __init__(self, problem: P, isa: Isa) -> None:
        vars(self).update(problem=problem, isa=isa)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"an implementation keeps no state, so {name} belongs in its Config")

    def accept(self) -> C:
        """Declines through `require`, or returns its configuration for this problem."""
        raise NotImplementedError

    def cycles(self, config: C) -> float:
        """Its rough time on one thread, by which rivals are ranked. Conversions are added to it."""
        return 0

    def plan(self, config: C, program: Program) -> None:
        """Books scratch and adds jobs. It is not called if every output is empty."""
        raise NotImplementedError

    def plan_in_place(self, config: C, program: Program) -> None:
        """Plans the run in which an output is an input. Override it if `plan` will not do."""
        self.plan(config, program)

    def require(self, condition: object, reason: str) -> None:
        """Declines unless the condition holds. A reason reads like "needs f32 throughout"."""
        if not condition:
            raise UnimplementedError(reason)

    def plain(
        self, name: str, order: Iterable[int] | None = None, dtype: DataType | None = None
    ) -> MemoryDesc:
        """An argument as given, whatever its strides; or dense in `order` if it has none.

        `order` defaults to the one closest to the given layout. `dtype` asks for another type.
        """
        given = self.problem.args[name]
        if given.strides is not None and dtype in (None, given.dtype):
            return given
        return self.dense(name, axis_order(given) if order is None else order, dtype)

    def contiguous(
        self, name: str, order: Iterable[int], dtype: DataType | None = None
    ) -> MemoryDesc:
        """An argument as given if the last axis of `order` is contiguous; or dense in `order`."""
        given, order = self.problem.args[name], tuple(order)
        if dtype in (None, given.dtype) and order and is_contiguous_along(given, order[-1]):
            return given
        return self.dense(name, order, dtype)

    def dense(
        self, name: str, order: Iterable[int] | None = None, dtype: DataType | None = None
    ) -> MemoryDesc:
        """An argument with no gaps, its axes in `order` from the outermost; None is row-major."""
        given = self.problem.args[name]
        return dense(given.dims, dtype or given.dtype, order)


class Reference(Implementation[P, Config]):
    """`ref:any`: plain C that takes every valid problem, with any strides."""

    name = "ref"
    is_reference = True

    def accept(self) -> Config:
        """Takes every plain layout as it is. `any` follows the first argument of the same rank."""
        args = self.problem.args
        first = next(iter(args.values()), undecided((), DataType.F32))
        layouts = {
            name: self.plain(name, axis_order(first) if len(d.dims) == len(first.dims) else None)
            for name, d in args.items()
        }
        return Config(layouts)
