"""Aligned tables and the progress bar."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")
_BAR_WIDTH = 30
_QUIET_SECONDS = 1.0


def printable(text: str) -> str:
    """Text with its control characters escaped, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def format_table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Rows as columns. `align` has a `<` or `>` for each; an empty column is left out."""
    cells = [[printable(cell) for cell in row] for row in rows]
    shown = [i for i in range(len(align)) if len(cells) == 1 or any(row[i] for row in cells[1:])]
    widths = {i: max(len(row[i]) for row in cells) for i in shown}
    lines = ("  ".join(f"{row[i]:{align[i]}{widths[i]}}" for i in shown) for row in cells)
    return "\n".join(line.rstrip() for line in lines)


def milliseconds(seconds: float | None) -> str:
    """A time for a table's cell."""
    if seconds is None:
        return ""
    return f"{seconds * 1e3:.4f}" if seconds < 1e-4 else f"{seconds * 1e3:.3f}"


def progress(items: Sequence[_Item]) -> Iterator[_Item]:
    """Yield the items, with a bar on a terminal's standard error once the run proves long."""
    start, drawn = time.monotonic(), ""
    try:
        for done, item in enumerate(items):
            if sys.stderr.isatty() and time.monotonic() - start > _QUIET_SECONDS:
                bar = "#" * (_BAR_WIDTH * done // len(items))
                drawn = f"[{bar:.<{_BAR_WIDTH}}] {done}/{len(items)}"
                print(f"\r{drawn}", end="", file=sys.stderr, flush=True)
            yield item
    finally:
        if drawn:
            print("\r" + " " * len(drawn) + "\r", end="", file=sys.stderr, flush=True)
