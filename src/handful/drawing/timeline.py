"""A video as a band of colours: which pick stands for each moment."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from handful.drawing.charts import marker
from handful.drawing.figure import FONT, color

_SLICES = 600
_MOST_NUMBERED = 24


def clock(seconds: float) -> str:
    """A time as `1:02.50`, or `1:00:02.50` past the hour."""
    minutes, hundredths = divmod(round(max(seconds, 0) * 100), 6000)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02d}" if hours else str(minutes)) + f":{hundredths / 100:05.2f}"


def timeline(times: np.ndarray, end: float, labels: np.ndarray, picks: Sequence[tuple[int, int]]) -> str:
    """An `<svg>` as wide as its container. `picks` has each pick's label and its position in `times`."""
    start = float(times[0])
    length = max(end - start, 1e-9)
    moments = start + (np.arange(_SLICES) + 0.5) / _SLICES * length
    showing = labels[np.maximum(np.searchsorted(times, moments, side="right") - 1, 0)]
    edges = np.flatnonzero(np.diff(showing)) + 1
    parts = [
        f'<rect x="{first / _SLICES:.3%}" width="{(stop - first) / _SLICES:.3%}" y="26" height="26" '
        f'fill="{color(showing[first])}" shape-rendering="crispEdges"/>'
        for first, stop in zip([0, *edges], [*edges, _SLICES], strict=True)
    ]
    for pick, position in picks:
        x = f"{(times[position] - start) / length:.3%}"
        parts.append(f'<line x1="{x}" x2="{x}" y1="14" y2="52" stroke="currentColor"/>')
        parts.append(
            f'<a href="#pick-{pick + 1}">{marker(x, 11, pick, numbered=len(picks) <= _MOST_NUMBERED)}</a>'
        )
    for share, anchor in [(0.0, "start"), (0.5, "middle"), (1.0, "end")]:
        label = clock(start + share * length)
        parts.append(f'<text x="{share:.0%}" y="68" text-anchor="{anchor}" opacity=".75">{label}</text>')
    return (
        f'<svg width="100%" height="72" overflow="visible" fill="currentColor" {FONT}>{"".join(parts)}</svg>'
    )
