"""Places buffers in one arena, so that those whose lifetimes do not meet share memory."""

from primdnn.engine.tensor.layout import round_up
from primdnn.engine.tensor.memory import ALIGNMENT


class Arena:
    """Hands out offsets in the order in which steps run. `nbytes` is its size so far."""

    def __init__(self) -> None:
        self.nbytes = 0
        # The gaps: each one's end by its start, and its start by its end.
        self._ends: dict[int, int] = {}
        self._starts: dict[int, int] = {}

    def take(self, nbytes: int) -> tuple[int, int]:
        """The start and end of a buffer, in the gap that was freed last among those with room.

        That one is the most likely still to be in cache.
        """
        nbytes = round_up(nbytes, ALIGNMENT)
        if not nbytes:
            return 0, 0
        gaps = zip(reversed(self._ends.items()), range(16), strict=False)
        start = next((start for (start, end), _ in gaps if end - start >= nbytes), None)
        if start is None:
            start = self._starts.get(self.nbytes, self.nbytes)
        end = self._remove_gap(start) if start in self._ends else start
        if end > start + nbytes:
            self._add_gap(start + nbytes, end)
        self.nbytes = max(self.nbytes, start + nbytes)
        return start, start + nbytes

    def release(self, start: int, end: int) -> None:
        """Frees a buffer, and joins it to the gaps on either side."""
        if start == end:
            return
        if end in self._ends:
            end = self._remove_gap(end)
        if start in self._starts:
            start = self._starts[start]
            self._remove_gap(start)
        self._add_gap(start, end)

    def _add_gap(self, start: int, end: int) -> None:
        self._ends[start], self._starts[end] = end, start

    def _remove_gap(self, start: int) -> int:
        end = self._ends.pop(start)
        del self._starts[end]
        return end
