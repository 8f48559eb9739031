"""Draws the benchmark's figures: `python -m tools.benchmark.chart FIGURES.json CHART.svg`."""

from __future__ import annotations

import argparse
import json
import math
from pathlib import Path
from typing import Any

# key: (label, marker, colour)
_SERIES = {
    "floor_ms": ("roofline floor", "|", "#000000"),
    "library_ms": ("fastest of CuPy, PyTorch and JAX", "D", "#e69f00"),
    "device_ms": ("opt-py, on the device", "o", "#0072b2"),
    "region_ms": ("opt-py, with copies", "x", "#56b4e9"),
    "cpu_ms": ("one CPU core", "s", "#999999"),
}


def draw(report: dict[str, Any], path: Path) -> None:
    """Programs that gave a wrong result, or launched nothing, have no times of ours."""
    import matplotlib
    from matplotlib.figure import Figure

    rows = report["programs"]
    figure = Figure(figsize=(9, 1.5 + 0.25 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for key, (label, marker, colour) in _SERIES.items():
        is_ours = key in ("device_ms", "region_ms")
        times = [
            math.nan if is_ours and row["result"] != "same bits" else row.get(key) or math.nan
            for row in rows
        ]
        axes.plot(times, range(len(rows)), marker, color=colour, label=label)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(rows)), [row["program"] for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel(f"milliseconds, on {report['device']} (less is better)")
    axes.grid(color="#e8e8e8")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "opt-py"}):
        figure.savefig(path, format="svg", metadata={"Date": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tools.benchmark.chart")
    parser.add_argument("figures", type=Path)
    parser.add_argument("chart", type=Path)
    given = parser.parse_args()
    draw(json.loads(given.figures.read_text()), given.chart)
