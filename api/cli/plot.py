"""A bar chart of times, for `--plot`."""

import importlib.util
from collections.abc import Mapping, Sequence
from pathlib import Path

from primdnn.engine.errors import printable

from .problem import InputError, quote

MAX_BARS = 200
_FORMATS = (".png", ".svg", ".pdf")


def check_plot(path: Path) -> None:
    """Refuse a chart that could not be written, before any time is spent on measuring."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"--plot {quote(str(path))} must end in {', '.join(_FORMATS)}")
    if not path.parent.is_dir():
        raise InputError(f"--plot {quote(str(path))}: its folder does not exist")
    if importlib.util.find_spec("matplotlib") is None:
        raise InputError("--plot needs matplotlib: `pip install matplotlib`, or the `plot` extra")


def plot_times(
    path: Path, labels: Sequence[str], series: Mapping[str, Sequence[float]], most: int = MAX_BARS
) -> None:
    """Draw a bar per label and series, from times in seconds. A long list keeps its slowest."""
    from matplotlib.figure import Figure

    slowest = sorted(range(len(labels)), key=lambda i: -max(times[i] for times in series.values()))
    shown = sorted(slowest[:most])
    figure = Figure(figsize=(8, 1.2 + 0.14 * (1 + len(series)) * len(shown)))
    axes = figure.subplots()
    height = 0.8 / len(series)
    for index, (name, times) in enumerate(series.items()):
        places = [row - 0.4 + (index + 0.5) * height for row in range(len(shown))]
        bars = axes.barh(places, [times[i] * 1e3 for i in shown], height, label=name)
        axes.bar_label(bars, fmt="%.3g", padding=2, fontsize=7)
    names = [printable(labels[i])[:100] for i in shown]
    axes.set_yticks(range(len(shown)), names, fontsize=8, parse_math=False)
    axes.set(xlabel="milliseconds (shorter is better)", ylim=(max(len(shown), 1) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    if len(shown) < len(labels):
        axes.set_title(f"The slowest {len(shown)} of {len(labels)}")
    if len(series) > 1:
        axes.legend()
    try:
        figure.savefig(path, bbox_inches="tight")
    except OSError as error:
        raise InputError(f"--plot {quote(str(path))}: {error.strerror}") from None
