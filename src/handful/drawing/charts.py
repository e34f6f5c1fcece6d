"""The charts of a selection, each an `<svg>` element. Text takes the colour of the page around it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape

import numpy as np

from handful.drawing.figure import FONT, HEIGHT, MUTED, PALETTE, WIDTH, color

_LEFT, _RIGHT, _TOP, _BOTTOM = 46, WIDTH - 14, 36, HEIGHT - 40
_MOST_POINTS = 400  # on a curve, or bars in a row
_MOST_NUMBERED = 40  # picks on a map


def error_curve(
    errors: np.ndarray, random: np.ndarray | None = None, *, unit: str = "picks", title: str = "Error left"
) -> str:
    """The error after each pick, as a share of the total variance, against that of random picks."""
    curves = [(f"these {unit}", errors, PALETTE[0], "none")]
    if random is not None:
        curves.append((f"random {unit}", random, MUTED, "5 4"))
    top, parts = _y_axis(max(float(np.max(values, initial=0)) for _, values, _, _ in curves))
    parts += _x_axis(len(errors), f"number of {unit}")
    ends_high = errors[-1] > 0.4 * top  # then the legend goes under the curves
    for row, (name, values, stroke, dashes) in reversed(list(enumerate(curves))):
        steps = np.unique(np.linspace(0, len(values) - 1, min(len(values), _MOST_POINTS)).astype(int))
        points = [(_x(step + 1, len(errors)), _y(values[step], top)) for step in steps]
        line = f'fill="none" stroke="{stroke}" stroke-width="2.2" stroke-dasharray="{dashes}"'
        parts.append(f'<polyline points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in points)}" {line}/>')
        for x, y in points if len(points) <= 25 else []:
            parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.8" fill="{stroke}"/>')
        y = (_BOTTOM - 28 if ends_high else _TOP + 16) + 17 * row
        parts.append(f'<path d="M{_RIGHT - 24} {y - 4}h24" {line}/>')
        parts.append(_text(_RIGHT - 30, y, f"{name}: {values[-1]:.3f}", "end"))
    return _chart(title, parts)


def weight_bars(weights: np.ndarray, noun: str = "row") -> str:
    """How many items each pick stands for."""
    weights = weights[:_MOST_POINTS]
    top, parts = _y_axis(float(np.max(weights, initial=0)))
    parts += _x_axis(len(weights), "pick")
    width = min(0.8 * (_RIGHT - _LEFT) / len(weights), 36)
    for pick, weight in enumerate(weights):
        x, y = _x(pick + 1, len(weights)) - width / 2, _y(weight, top)
        parts.append(
            f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{_BOTTOM - y:.1f}" '
            f'fill="{color(pick)}"><title>Pick {pick + 1}: {weight:,.10g}</title></rect>'
        )
    return _chart(f"{noun.capitalize()}s that each pick stands for", parts)


def scatter_map(points: np.ndarray, labels: np.ndarray, picks: np.ndarray) -> str:
    """Items at `points`, in the colours of their `labels`, under the picks at `picks`."""
    everything = np.concatenate([points, picks])
    low, extent = everything.min(axis=0), np.ptp(everything, axis=0)
    corner, size = np.array([14, HEIGHT - 14]), np.array([WIDTH - 28, -(HEIGHT - 50)])
    share = np.where(extent > 0, (everything - low) / np.where(extent > 0, extent, 1), 0.5)
    points, picks = np.split(corner + share * size, [len(points)])

    dots: dict[str, list[str]] = {}
    for (x, y), label in zip(points, labels, strict=True):
        dots.setdefault(color(label), []).append(f"M{x:.1f} {y:.1f}h0")
    style = f'stroke-width="{3.2 if len(points) > 500 else 5}" stroke-linecap="round" opacity=".55"'
    parts = [f'<path d="{"".join(path)}" stroke="{stroke}" {style}/>' for stroke, path in dots.items()]
    for pick, (x, y) in reversed(list(enumerate(picks))):
        parts.append(marker(f"{x:.1f}", y, pick, numbered=pick < _MOST_NUMBERED))
    return _chart("Map: alike items lie together", parts)


def marker(x: str, y: float, pick: int, *, numbered: bool = True) -> str:
    """A pick's disc, with its rank on it."""
    disc = (
        f'<circle cx="{x}" cy="{y:.1f}" r="{9 if numbered else 3.5}" fill="{color(pick)}" stroke="#fff" '
        f'stroke-width="1.2"><title>Pick {pick + 1}</title></circle>'
    )
    style = 'text-anchor="middle" font-size="10" font-weight="700" fill="#fff" pointer-events="none"'
    return disc + (f'<text x="{x}" y="{y + 3.5:.1f}" {style}>{pick + 1}</text>' if numbered else "")


def _chart(title: str, parts: Sequence[str]) -> str:
    return (
        f'<svg width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}" role="img" '
        f'aria-label="{escape(title)}" fill="currentColor" {FONT}>'
        f'<text x="4" y="17" font-size="14" font-weight="600">{escape(title)}</text>{"".join(parts)}</svg>'
    )


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" opacity=".75">{escape(text)}</text>'


def _x(count: int, most: int) -> float:
    return _LEFT + (count - 0.5) / most * (_RIGHT - _LEFT)


def _y(value: float, top: float) -> float:
    return _BOTTOM - value / top * (_BOTTOM - _TOP)


def _round_step(least: float) -> float:
    """The smallest of 1, 2, 5, 10, ... times a power of ten that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def _x_axis(most: int, name: str) -> list[str]:
    step = int(_round_step(max(most / 8, 1)))
    ticks = [_text(_x(count, most), _BOTTOM + 16, f"{count:,}") for count in range(step, most + 1, step)]
    return [*ticks, _text((_LEFT + _RIGHT) / 2, HEIGHT - 5, name)]


def _y_axis(largest: float) -> tuple[float, list[str]]:
    """The value at the top of the axis, and its grid lines and numbers."""
    largest = largest if largest > 1e-9 else 1.0
    step = _round_step(largest / 5)
    lines = math.ceil(largest / step)
    parts = []
    for value in step * np.arange(lines + 1):
        y = _y(value, lines * step)
        text = f"{value / 1e6:g}M" if step >= 5e5 else f"{value / 1e3:g}k" if step >= 2e3 else f"{value:g}"
        parts.append(f'<path d="M{_LEFT} {y:.1f}H{_RIGHT}" stroke="currentColor" opacity=".12"/>')
        parts.append(_text(_LEFT - 6, y + 4, text if value else "0", "end"))
    return lines * step, parts
