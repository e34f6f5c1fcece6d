"""Rows of numbers in `.npy` files: as items of their own, or as the features of other items."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from handful.blocks.files import _natural, open_rows
from handful.errors import InputError
from handful.readers.items import Items, ReadOptions
from handful.readers.suffixes import walk

if TYPE_CHECKING:
    from PIL.Image import Image

_VALUES_SHOWN = 8


def load_embeddings(path: Path, n_items: int) -> np.ndarray:
    """The user's own features, one row per item, as a read-only memory map."""
    try:
        rows = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: embeddings must be a .npy file of numbers ({error})") from error
    if rows.ndim != 2 or rows.dtype.kind not in "biuf":
        raise InputError(f"{path}: embeddings must be a 2-D array of numbers, not {rows.dtype} {rows.shape}")
    if len(rows) != n_items:
        raise InputError(f"{path} has {len(rows):,} rows for {n_items:,} items; it needs one row per item")
    return rows


@dataclass(kw_only=True, eq=False)
class ArrayItems(Items):
    """The rows of an array. A row has no name, so it is known by its position."""

    kind = "array"
    noun = "row"

    def describe(self, positions: Sequence[int]) -> list[dict[str, Any]]:
        return [{} for _ in positions]

    def locate(self, known: Sequence[dict[str, Any] | str]) -> list[int | None]:
        try:
            positions = [int(item["index"] if isinstance(item, dict) else item) for item in known]
        except ValueError as error:
            raise InputError(f"earlier picks from an array must be row numbers ({error})") from error
        return [position if 0 <= position < len(self) else None for position in positions]

    def preview(self, positions: Sequence[int], size: int) -> list[Image | str | dict[str, str]]:
        return [show_values(row) for row in self.rows(positions)]

    def export(self, positions: Sequence[int], weights: Sequence[float], folder: Path) -> list[str]:
        np.save(folder / "picks.npy", self.rows(positions))
        return ["picks.npy"] * len(positions)

    def rows(self, positions: Sequence[int]) -> np.ndarray:
        """The rows as they are stored, in their own type."""
        distinct, order = np.unique(np.asarray(positions, dtype=np.intp), return_inverse=True)
        return np.asarray(self.features.fetch(distinct))[order]


def show_values(row: np.ndarray) -> dict[str, str]:
    """A row's first values, by column."""
    cells = {str(column): f"{float(value):.4g}" for column, value in enumerate(row[:_VALUES_SHOWN])}
    return cells | ({"…": "…"} if len(row) > _VALUES_SHOWN else {})


def read_arrays(paths: Sequence[Path], options: ReadOptions) -> Items:
    """Open `.npy` files and folders of `.npy` shards as one array, without loading them."""
    files = []
    for path in paths:
        shards = walk(path, "array") if path.is_dir() else [path]
        files += sorted(shards, key=lambda file: [_natural(Path(part)) for part in file.parts])
    return ArrayItems(features=open_rows(*files))
