"""A chart as SVG, which notebooks and browsers draw without any plotting package."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from handful.errors import InputError

WIDTH, HEIGHT = 400, 300  # of one chart: narrow enough for its text to stay legible on a phone
PALETTE = (
    *("#3b82f6", "#f59e0b", "#10b981", "#ef4444", "#8b5cf6", "#06b6d4"),
    *("#ec4899", "#84cc16", "#b4693a", "#5560c8", "#0f8a80", "#c9a400"),
)
MUTED = "#94a3b8"
FONT = 'font-family="system-ui, sans-serif" font-size="12"'


def color(pick: int) -> str:
    """The colour of a pick in every chart and page. Outliers, labelled -1, are grey."""
    return MUTED if pick < 0 else PALETTE[pick % len(PALETTE)]


@dataclass(frozen=True, repr=False)
class Figure:
    """An SVG picture. It shows in a notebook, and `save` writes it to a file."""

    svg: str

    def save(self, path: str | PathLike[str]) -> None:
        """Write the picture to a `.svg` file."""
        if Path(path).suffix.lower() != ".svg":
            raise InputError(f"a figure is saved as SVG, so {path} must end in .svg")
        Path(path).write_text(self.svg, encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return "<Figure: shows in a notebook, or call .save('figure.svg')>"


def side_by_side(charts: Sequence[str]) -> Figure:
    """One figure, on white, with the charts in a row."""
    gap = 16
    width, height = len(charts) * (WIDTH + gap) + gap, HEIGHT + 2 * gap
    placed = "".join(
        f'<g transform="translate({gap + column * (WIDTH + gap)} {gap})">{chart}</g>'
        for column, chart in enumerate(charts)
    )
    return Figure(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" color="#1e293b" style="max-width:100%;height:auto">'
        f'<rect width="{width}" height="{height}" fill="#fff"/>{placed}</svg>'
    )
