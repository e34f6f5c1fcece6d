"""The demo's picture: a map of many small grey-scale images, beside the few that stand for them."""

from __future__ import annotations

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from handful.drawing.figure import color

_SIZE = (1600, 760)
_MAP = (40, 118, 1000, 610)  # left, top, width, height
_CELL, _SMALL = (11, 16), 13  # the room for one small image on the map, and its size
_MAP_TILE = 46
_TILE, _STEP, _PER_ROW, _GRID_LEFT = 104, (124, 158), 3, 1200
_GROUND, _PANEL, _INK, _SOFT = "#0f141c", "#1a212d", "#f1f5f9", "#9aa5b5"
_SCALE = 2  # drawn larger and then shrunk, for smooth edges


def glyph(ink: np.ndarray, size: int) -> Image.Image:
    """A tiny image with values from 0 to 1, smoothly enlarged and with its edges sharpened."""
    smooth = np.asarray(
        Image.fromarray(ink.astype(np.float32)).resize((size, size), Image.Resampling.BICUBIC)
    )
    return Image.fromarray((255 * np.clip((smooth - 0.25) / 0.4, 0, 1)).astype(np.uint8))


def draw_poster(ink: np.ndarray, points: np.ndarray, labels: np.ndarray, picks: np.ndarray) -> bytes:
    """A PNG of the images `ink` near their `points`, in the colours of their picks, and of the picks."""
    poster = Image.new("RGB", (_SCALE * _SIZE[0], _SCALE * _SIZE[1]), _GROUND)
    draw = ImageDraw.Draw(poster)

    def write(x: float, y: float, text: str, size: int, fill: str, anchor: str = "ls") -> None:
        draw.text((_SCALE * x, _SCALE * y), text, fill, ImageFont.load_default(_SCALE * size), anchor=anchor)

    def stamp(item: int, x: float, y: float, size: int, fill: str) -> None:
        corner = (round(_SCALE * (x - size / 2)), round(_SCALE * (y - size / 2)))
        poster.paste(fill, corner, glyph(ink[item], _SCALE * size))

    def tile(item: int, x: float, y: float, size: int, fill: str) -> None:
        box = [_SCALE * edge for edge in (x - size / 2, y - size / 2, x + size / 2, y + size / 2)]
        draw.rounded_rectangle(box, _SCALE * size // 6, _PANEL, fill, _SCALE * 3)
        stamp(item, x, y, round(0.68 * size), _INK)

    places = _spread(points, picks)
    for item, (x, y) in enumerate(places):
        stamp(item, x, y, _SMALL, color(labels[item]))
    for label, item in enumerate(picks):
        tile(item, places[item, 0], places[item, 1], _MAP_TILE, color(label))
        x = _GRID_LEFT + _TILE / 2 + label % _PER_ROW * _STEP[0]
        y = _MAP[1] + _TILE / 2 + label // _PER_ROW * _STEP[1]
        tile(item, x, y, _TILE, color(label))
        write(x, y + _TILE / 2 + 26, f"stands for {np.sum(labels == label)}", 16, _SOFT, "ms")
    write(_MAP[0], 68, f"See all {len(ink):,} handwritten digits", 38, _INK)
    write(_GRID_LEFT, 68, f"by looking at {len(picks)}", 38, _INK)
    x, y = _SCALE * 1120, _SCALE * (_MAP[1] + _MAP[3] / 2)
    draw.line([(x - 20, y - 44), (x + 20, y), (x - 20, y + 44)], _SOFT, 4 * _SCALE, joint="curve")

    file = io.BytesIO()
    poster.reduce(_SCALE).save(file, "PNG")
    return file.getvalue()


def _spread(points: np.ndarray, picks: np.ndarray) -> np.ndarray:
    """Move each point to the nearest free cell of the map, so that no image hides another."""
    left, top, width, height = _MAP
    points = points - points.mean(axis=0)
    points = points @ np.linalg.svd(points, full_matrices=False)[2].T  # the long way lies across
    margin = 60
    wanted = margin + (points - points.min(axis=0)) / np.ptp(points, axis=0) * (
        width - 2 * margin,
        height - 2 * margin,
    )
    cells = np.mgrid[0 : width : _CELL[0], 0 : height : _CELL[1]].astype(float).reshape(2, -1).T
    places = wanted.copy()
    for place in places[picks]:
        cells[np.abs(cells - place).max(axis=1) < _MAP_TILE / 2 + 4] = np.inf
    for item in np.setdiff1d(np.arange(len(points)), picks):
        nearest = np.argmin(((cells - wanted[item]) ** 2).sum(axis=1))
        places[item], cells[nearest] = cells[nearest], np.inf
    return places + np.array([left, top])
