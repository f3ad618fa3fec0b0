"""What a run did, for `Model.profile` and `Model.explain`."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from primdnn.engine.errors import printable


class ModelStepTime(NamedTuple):
    """One step of a model, its time in seconds, and the nodes of the source that it covers."""

    name: str
    impl_name: str
    time: float
    nodes: tuple[str, ...]


class Report:
    """Collects the steps of one call, and what was done to the graphs that ran."""

    def __init__(self) -> None:
        self.steps: list[ModelStepTime] = []
        self.segments = 0
        self.arena_bytes = self.scratch_bytes = 0
        self.conversions: list[str] = []
        # Each operator that ran on a fallback, and why.
        self.fallbacks: dict[str, str] = {}
        self._notes: dict[int, Mapping[str, int]] = {}

    def add_notes(self, notes: Mapping[str, int]) -> None:
        """Takes what the passes did to a graph. One that runs many times counts once."""
        self._notes[id(notes)] = notes

    def explanation(self, weight_bytes: int) -> str:
        """Everything but the times, as text."""
        from tabulate import tabulate  # Imported late, because it is slow to load.

        notes: Counter[str] = Counter()
        for each in self._notes.values():
            notes.update(each)
        sections = {
            "Fused and folded": [f"{what}: {count}" for what, count in notes.items()],
            "Converted on each call": self.conversions,
            "Fell back": [f"{name}: {reason}" for name, reason in self.fallbacks.items()],
        }
        lines = [f"{len(self.steps)} steps, in {self.segments} C call{'s' * (self.segments != 1)}"]
        lines.append(
            f"Memory: {weight_bytes:,} bytes of weights, {self.arena_bytes:,} bytes of buffers, "
            f"{self.scratch_bytes:,} bytes of scratch"
        )
        for title, entries in sections.items():
            lines.append(f"{title}:{'' if entries else ' nothing'}")
            lines += [f"  {printable(entry)}" for entry in entries]
        rows = [(s.name, s.impl_name, printable(", ".join(s.nodes))) for s in self.steps]
        table = tabulate(rows, ("step", "implementation", "nodes"), "plain", disable_numparse=True)
        return "\n".join([*lines, "", table])
