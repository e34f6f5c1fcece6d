"""Rows of numbers in `.npy` files: as items of their own, or as the features of other items."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from handful.blocks.files import natural_order, open_rows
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
    """The rows of an array. A row has no name, so it is known by its values."""

    kind = "array"
    noun = "row"

    def describe(self, positions: Sequence[int]) -> list[dict[str, Any]]:
        return [{"digest": f"{digest:016x}"} for digest in _digests(self.features.take(positions))]

    def locate(self, known: Sequence[dict[str, Any] | str]) -> list[int | None]:
        try:
            given = [int(item["index"] if isinstance(item, dict) else item) for item in known]
        except ValueError as error:
            raise InputError(f"earlier picks from an array must be row numbers ({error})") from error
        found = [position if 0 <= position < len(self) else None for position in given]
        there = _digests(self.features.take([position or 0 for position in found])).tolist()
        wanted = {
            place: int(item["digest"], 16)
            for place, item in enumerate(known)
            if isinstance(item, dict) and "digest" in item
        }
        if moved := {i: digest for i, digest in wanted.items() if found[i] is None or there[i] != digest}:
            search = partial(_rows_with, np.array(list(moved.values()), np.uint64))
            digests, rows = self.features.reduce(search, [np.concatenate] * 2, stage="finding earlier picks")
            row_of = dict(zip(digests.tolist(), rows.tolist(), strict=True))
            for place, digest in moved.items():
                found[place] = row_of.get(digest)
        return found

    def preview(self, positions: Sequence[int], size: int) -> list[Image | str | dict[str, str]]:
        return [show_values(row) for row in self.rows(positions)]

    def export(self, positions: Sequence[int], weights: Sequence[float], folder: Path) -> list[str]:
        (folder / "picks.npy").write_bytes(npy_bytes(self.rows(positions)))
        return ["picks.npy"] * len(positions)

    def rows(self, positions: Sequence[int]) -> np.ndarray:
        """The rows as they are stored, in their own type."""
        distinct, order = np.unique(np.asarray(positions, dtype=np.intp), return_inverse=True)
        return np.asarray(self.features.fetch(distinct))[order]


def _digests(rows: np.ndarray) -> np.ndarray:
    """A polynomial hash of each row's values as float64."""
    bits = np.ascontiguousarray(rows).view(np.uint64)
    return (bits ^ (bits >> np.uint64(29))) @ np.full(rows.shape[1], 0x9E3779B97F4A7C15, np.uint64).cumprod()


def _rows_with(wanted: np.ndarray, block: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray]:
    digests = _digests(block)
    hits = np.flatnonzero(np.isin(digests, wanted))
    return digests[hits], start + hits


def npy_bytes(array: np.ndarray) -> bytes:
    """A `.npy` file's content. Python's own write names the cause of a full disk, and NumPy's does not."""
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def show_values(row: np.ndarray) -> dict[str, str]:
    """A row's first values, by column."""
    cells = {str(column): f"{float(value):.4g}" for column, value in enumerate(row[:_VALUES_SHOWN])}
    return cells | ({"…": "…"} if len(row) > _VALUES_SHOWN else {})


def read_arrays(paths: Sequence[Path], options: ReadOptions) -> Items:
    """Open `.npy` files and folders of `.npy` shards as one array, without loading them."""
    files = []
    for path in paths:
        shards = walk(path, "array") if path.is_dir() else [path]
        files += sorted(shards, key=lambda file: [natural_order(Path(part)) for part in file.parts])
    return ArrayItems(features=open_rows(*files))
