"""What a study is: a measurement with its own table, where a suite has one ratio a problem."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from primdnn.cli.table import format_table

from .harness import Pace
from .libraries import Settings

# The last argument has the texts of `--only`.
Study = Callable[[Settings, Pace, list[str]], dict[str, Any]]


def selected(names: Iterable[str], wanted: list[str]) -> list[str]:
    """The names that contain any of the wanted texts."""
    return [name for name in names if any(text in name for text in wanted)]


def record(
    title: str, columns: list[str], rows: list[list[Any]], verdict: str, wrong: Sequence[str] = ()
) -> dict[str, Any]:
    """A study's record for the JSON file. `wrong` has the results that disagree with a peer's."""
    figures = {"columns": columns, "rows": rows, "wrong": wrong}
    return {"title": title, **figures, "verdict": f"{title}: {verdict}"}


def format_study(study: dict[str, Any]) -> str:
    """A study's table, then what went wrong, then its figure."""
    cells = [[name, *(f"{v:.2f}" if v else "" for v in values)] for name, *values in study["rows"]]
    table = format_table([study["columns"], *cells], "<".ljust(len(study["columns"]), ">"))
    return "\n".join([table, *(f"WRONG: {how}" for how in study["wrong"]), study["verdict"]])
