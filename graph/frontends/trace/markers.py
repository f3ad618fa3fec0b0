"""How `primdnn.functional` recognises traced values, without loading the graph layer."""

from typing import Any


class Traced:
    """A tensor or a size inside a function that is being traced."""

    __slots__ = ()


class TracedNumber(Traced):
    """A size, which may stand wherever a Python int may."""

    __slots__ = ()

    def indices_of(self, numbers: Any) -> Traced:
        """An s64 tensor of a size, or of a list of sizes and ints, in the same trace."""
        raise NotImplementedError
