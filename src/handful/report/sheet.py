"""The contact sheet: the picks side by side in one picture, each with its caption."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from contextlib import suppress

from PIL import Image, ImageDraw, ImageFont, ImageOps

from handful.drawing.figure import color
from handful.report.page import Card, usual_shape

NAME = "contact-sheet.jpg"
_FONTS = ("Arial Unicode.ttf", "DejaVuSans.ttf", "segoeui.ttf")  # of macOS, Linux and Windows
_GAP, _CAPTION, _SHEET_WIDTH = 14, 48, 2000

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def load_font(size: int) -> Font:
    """A system font that covers many scripts, or else Pillow's own."""
    for name in _FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def contact_sheet(cards: Sequence[Card]) -> bytes:
    """A JPEG of the cards' pictures, in their order."""
    pictures = [card.item.preview for card in cards if isinstance(card.item.preview, Image.Image)]
    shape = usual_shape(pictures)
    n_columns = _fullest_grid(len(cards), shape)
    width = max(200, min(max(picture.width for picture in pictures), _SHEET_WIDTH // n_columns))
    height = round(width / shape)
    step_x, step_y = width + _GAP, height + _CAPTION + _GAP
    size = (n_columns * step_x + _GAP, math.ceil(len(cards) / n_columns) * step_y + _GAP)
    sheet = Image.new("RGB", size, "#141a24")
    draw, large, small = ImageDraw.Draw(sheet), load_font(15), load_font(13)
    for place, (card, picture) in enumerate(zip(cards, pictures, strict=True)):
        x, y = _GAP + place % n_columns * step_x, _GAP + place // n_columns * step_y
        sheet.paste(ImageOps.pad(picture, (width, height), color="#1d2533"), (x, y))
        y += height
        label = card.label or 0
        tag = draw.textlength(str(label + 1), large) + 14
        draw.rounded_rectangle((x, y + 6, x + tag, y + 26), 10, color(label))
        draw.text((x + tag / 2, y + 16), str(label + 1), "#fff", large, anchor="mm")
        draw.text(
            (x + tag + 7, y + 16), _fit(card.heading, large, width - tag - 7), "#fff", large, anchor="lm"
        )
        draw.text((x, y + 38), _fit(card.item.name, small, width), "#aab4c4", small, anchor="lm")
    file = io.BytesIO()
    sheet.save(file, "JPEG", quality=90)
    return file.getvalue()


def _fullest_grid(n_pictures: int, shape: float) -> int:
    """The number of columns that gives a landscape sheet with few empty places."""
    ideal = min(max(math.sqrt(1.6 * n_pictures / shape), 1), n_pictures)
    return min({math.floor(ideal), math.ceil(ideal)}, key=lambda columns: (-n_pictures % columns, -columns))


def _fit(text: str, font: Font, width: float) -> str:
    """One line within `width`. The middle is cut, since names tend to differ at their ends."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    cuts = (f"{text[: 2 * half]}…{text[-half:]}" for half in range(min(len(text) // 3, 30), 0, -1))
    return next((cut for cut in (text, *cuts) if font.getlength(cut) <= width), "…")
