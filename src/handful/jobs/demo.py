"""`handful demo`: scikit-learn's bundled digits, summarised and drawn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from handful.drawing.layout import lay_out
from handful.jobs.choose import Settings
from handful.jobs.pick import pick_items
from handful.jobs.present import write_outcome
from handful.readers.items import Items
from handful.report.folder import ResultFolder, check_folder
from handful.report.poster import draw_poster, glyph

_PICKS = 12
_SOURCE = "Handwritten digits by E. Alpaydin and C. Kaynak, as bundled with scikit-learn"


@dataclass(kw_only=True, eq=False)
class _Digits(Items):
    kind = "images"
    noun = "digit"

    ink: np.ndarray  # one 8 x 8 picture per item, from 0 to 1

    def describe(self, positions: Sequence[int]) -> list[dict[str, Any]]:
        return [{} for _ in positions]

    def preview(self, positions: Sequence[int], size: int) -> list[Image.Image | str | dict[str, str]]:
        return [self._picture(position, min(size, 240)) for position in positions]

    def export(self, positions: Sequence[int], weights: Sequence[float], folder: Path) -> list[str]:
        names = [f"{rank:03d}.png" for rank in range(1, len(positions) + 1)]
        for position, name in zip(positions, names, strict=True):
            self._picture(position, 240).save(folder / name)
        return names

    def _picture(self, position: int, size: int) -> Image.Image:
        return glyph(np.pad(self.ink[position], 1), size).convert("RGB")


def run_demo(out: Path) -> dict[str, Any]:
    """Write the usual result and `demo.png` to `out`, and return the manifest."""
    check_folder(out)
    from sklearn.datasets import load_digits

    digits = load_digits()
    items = _Digits(features=digits.data, ink=digits.images / 16)
    outcome = pick_items(items, Settings(_PICKS))
    poster = draw_poster(
        items.ink, lay_out(digits.data, steps=500), outcome.labels, outcome.selection.indices
    )
    with ResultFolder(out) as folder:
        outcome.fields |= {"inputs": [_SOURCE], "picture": folder.write("demo.png", poster)}
        return write_outcome(outcome, folder)
