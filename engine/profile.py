"""What `Plan.profile` returns."""

from typing import NamedTuple


class StepTime(NamedTuple):
    """One step of a plan: its primitive, its implementation, and its time in seconds."""

    name: str
    impl_name: str
    time: float


class Profile(list[StepTime]):
    """The steps of a plan, in order. It prints as a table."""

    @property
    def time(self) -> float:
        """The seconds that all the steps took."""
        return sum(step.time for step in self)

    def __str__(self) -> str:
        total = self.time
        rows = [("step", "name", "implementation", "ms", "share")]
        for index, (name, impl_name, time) in enumerate(self):
            share = time / total if total else 0
            rows.append((str(index), name, impl_name, f"{time * 1e3:.3f}", f"{share:.1%}"))
        rows.append(("", "total", "", f"{total * 1e3:.3f}", ""))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join(map("{:{}{}}".format, row, "><<>>", widths)).rstrip() for row in rows
        )

    __repr__ = __str__
