"""What a suite is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from primdnn.cli.benchdnn import read_problems
from primdnn.cli.problem import Problem


@dataclass(frozen=True)
class Suite:
    """Problems that are judged together. A ratio is the fastest peer's time over ours.

    A network compares summed times; any other suite takes the geometric mean of its ratios.
    `target` is the goal for that figure, and `floor` for the worst problem. A model's peak
    memory is reported too. `setup`, and then `prepare` for each problem, run before any library
    starts.
    """

    title: str
    problems: Sequence[Problem]
    target: float | None = None
    floor: float | None = None
    is_network: bool = False
    peers: tuple[str, ...] = ("onednn",)
    is_model: bool = False
    time_creation: bool = False
    setup: Callable[[], None] = lambda: None
    prepare: Callable[[Problem], object] = lambda problem: None


def problems(kind: str, text: str, name: str = "") -> list[Problem]:
    """Read benchdnn's notation, with batch 1 where none is given. `name` labels them all."""
    read = read_problems(kind, text.split(), default_batch=1)
    return [replace(problem, name=name or problem.name) for problem in read]
