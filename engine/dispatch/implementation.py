"""The base of every implementation."""

from collections.abc import Iterable
from typing import Any, ClassVar, Generic, TypeVar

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

P = TypeVar("P", bound=Problem, covariant=True)
Layouts = dict[str, MemoryDesc]


class Implementation(Generic[P]):
    """One technique for one primitive. It checks and plans, and has no `execute`.

    Only `plan` sees a thread count, so the choice of implementation cannot depend on one.
    """

    # The technique, as in `impl_name`. "ref" marks the reference.
    name: ClassVar[str]

    def __init__(self, problem: P, isa: Isa) -> None:
        self.problem = problem
        self.isa = isa

    @classmethod
    def is_likely(cls, problem: Any) -> bool:
        """A quick test to save time: `init` tries an unlikely one only if no other accepts."""
        return cls.name != "ref"

    def accept(self) -> Layouts:
        """Declines through `require`, or returns the descriptor that it needs for each argument.

        An argument given as `any` takes that layout. One given in another layout or type is
        converted through scratch. One that is left out is made row-major.
        """
        raise NotImplementedError

    def cycles(self) -> float:
        """Its rough time on one thread, by which rivals are ranked. Conversions are added to it."""
        return 0

    def plan(self, program: Program) -> None:
        """Books scratch and adds jobs. It is not called if every output is empty."""
        raise NotImplementedError

    def plan_in_place(self, program: Program) -> bool:
        """Plans the run in which an output is an input, and returns True, if `plan` will not do."""
        return False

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
        given, made = self.problem.args[name], self.problem.dense_layouts
        key = (given.dims, dtype or given.dtype, None if order is None else tuple(order))
        if key not in made:
            made[key] = dense(*key)
        return made[key]


class Reference(Implementation[P]):
    """`ref:any`: plain C that takes every valid problem, with any strides."""

    name = "ref"

    def accept(self) -> Layouts:
        """Takes every plain layout as it is. `any` follows the first argument of the same rank."""
        args = self.problem.args
        first = next(iter(args.values()), undecided((), DataType.F32))
        return {
            name: self.plain(name, axis_order(first) if len(d.dims) == len(first.dims) else None)
            for name, d in args.items()
        }
