"""Aligned tables and the progress bar."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from tabulate import tabulate
from tqdm import tqdm

from primdnn.engine.errors import printable

_Item = TypeVar("_Item")
_ALIGNMENTS = {"<": "left", ">": "right"}
_QUIET_SECONDS = 1.0


def format_table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Rows as columns. `align` has a `<` or `>` for each; an empty column is left out."""
    shown = [i for i in range(len(align)) if len(rows) == 1 or any(row[i] for row in rows[1:])]
    return tabulate(
        [[printable(row[i]) for i in shown] for row in rows],
        tablefmt="plain",
        colalign=[_ALIGNMENTS[align[i]] for i in shown],
        disable_numparse=True,
    )


def milliseconds(seconds: float | None) -> str:
    """A time for a table's cell."""
    if seconds is None:
        return ""
    return f"{seconds * 1e3:.4f}" if seconds < 1e-4 else f"{seconds * 1e3:.3f}"


def progress(items: Sequence[_Item]) -> Iterable[_Item]:
    """The items, with a bar on a terminal's standard error once the run proves long."""
    return tqdm(items, disable=None, leave=False, delay=_QUIET_SECONDS, unit="problem")


class LoadingBars:
    """Watches a model load. Once that proves long, each of its loops gets a bar in turn."""

    def __init__(self) -> None:
        self._quiet_until = time.monotonic() + _QUIET_SECONDS
        self._has_bar = False

    def __call__(self, items: Sequence[_Item], activity: str) -> Iterable[_Item]:
        return items if self._has_bar else self._bar(items, activity)

    def _bar(self, items: Sequence[_Item], activity: str) -> Iterator[_Item]:
        delay = max(0.0, self._quiet_until - time.monotonic())
        self._has_bar = True
        try:
            yield from tqdm(items, activity, disable=None, leave=False, delay=delay, unit="node")
        finally:
            self._has_bar = False
