"""Draw the ratios that `perf.compare --json` wrote: `python -m perf.chart FIGURES... CHART.svg`."""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

_PEER_NAMES = {
    "numpy": "NumPy",
    "onednn": "oneDNN",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "pytorch": "PyTorch",
}


def draw(suites: list[dict[str, Any]]) -> Figure:
    """A bar per suite for its ratio, with a dot for each of its problems."""
    figure = Figure(figsize=(9, 1 + 0.36 * len(suites)), layout="constrained")
    axes = figure.subplots()
    labels = []
    for row, suite in enumerate(suites):
        ratio = suite["ratio"]
        axes.barh(row, ratio - 1, 0.6, left=1, color="#7fb2dd" if ratio >= 1 else "#eba07e")
        dots = [problem["ratio"] for problem in suite["problems"] if problem["ratio"]]
        axes.plot(dots, [row] * len(dots), ".", color="#333333", alpha=0.5, markersize=4)
        axes.text(1.01, row, f"{ratio:.2f}x", va="center", transform=axes.get_yaxis_transform())
        peers = ", ".join(_PEER_NAMES[name] for name in suite["versions"] if name in _PEER_NAMES)
        labels.append(f"{suite['title']}\n{peers}")
    axes.axvline(1, color="#333333", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(suites)), labels, fontsize=8)
    axes.set_ylim(len(suites) - 0.5, -0.5)
    axes.set_xlabel("primdnn's speed over the fastest peer's; each dot is one problem")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def main() -> None:
    """Where several files hold the same suite, the last counts."""
    parser = argparse.ArgumentParser(prog="python -m perf.chart", description=__doc__)
    parser.add_argument("figures", nargs="+", type=Path)
    parser.add_argument("chart", type=Path)
    args = parser.parse_args()
    suites = {}
    for path in args.figures:
        suites.update(json.loads(path.read_text())["suites"])
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "primdnn"}):
        draw([suite for suite in suites.values() if suite.get("ratio")]).savefig(args.chart)


if __name__ == "__main__":
    main()
