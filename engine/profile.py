"""What `Plan.profile` returns."""

from typing import Any, NamedTuple


class StepTime(NamedTuple):
    """One step of a plan: its primitive, its implementation, and its time in seconds."""

    name: str
    impl_name: str
    time: float


class Profile(list[Any]):
    """The steps of a plan or a model, in order. It prints as a table."""

    @property
    def time(self) -> float:
        """The seconds that all the steps took."""
        return float(sum(step.time for step in self))

    def __str__(self) -> str:
        from tabulate import tabulate  # Imported late, because it is slow to load.

        total = self.time
        rows = [
            (str(index), name, impl_name, f"{time * 1e3:.3f}", f"{time / (total or 1):.1%}")
            for index, (name, impl_name, time, *_) in enumerate(self)
        ]
        return tabulate(
            [*rows, ("", "total", "", f"{total * 1e3:.3f}", "")],
            ("step", "name", "implementation", "ms", "share"),
            tablefmt="plain",
            colalign=("right", "left", "left", "right", "right"),
            disable_numparse=True,
        )

    __repr__ = __str__
