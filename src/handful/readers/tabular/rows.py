"""Items that are a table's rows: how they are shown, written back and found again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from handful.errors import InputError
from handful.readers.items import Items
from handful.readers.tabular.cells import brief
from handful.readers.tabular.export import write_rows
from handful.readers.tabular.store import Table

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_SHOWN_COLUMNS = 1_000  # in the manifest; the exported rows are whole


@dataclass(kw_only=True, eq=False)
class TableItems(Items):
    """The rows of a table. A row is known by its cells, so it is found again after sorting or appending."""

    kind = "table"
    noun = "row"

    table: Table
    id_column: str | None = None
    name_column: str | None = None  # one whose values mostly differ, such as file names

    def describe(self, positions: Sequence[int]) -> list[dict[str, Any]]:
        rows = self._cells(positions)
        return [
            {**self._origin(position), "cells": row} for position, row in zip(positions, rows, strict=True)
        ]

    def _cells(self, positions: Sequence[int]) -> list[dict[str, str]]:
        rows, names = self.table.take(positions), self.table.names[:MAX_SHOWN_COLUMNS]
        columns = [rows.get_column(name) for name in names]
        # All in one call, since a wide table has many short columns.
        shown = brief(
            pl.concat([cells if cells.dtype == pl.String else brief(cells) for cells in columns])
        ).to_list()
        return [dict(zip(names, shown[row :: len(rows)], strict=True)) for row in range(len(rows))]

    def _origin(self, position: int) -> dict[str, Any]:
        return {"path": str(self.table.source_of(position).path)} if len(self.table.sources) > 1 else {}

    def preview(self, positions: Sequence[int], size: int) -> list[Image | str | dict[str, str]]:
        return [*self._cells(positions)]

    def export(self, positions: Sequence[int], weights: Sequence[float], folder: Path) -> list[str]:
        return [write_rows(self.table, self.table.take(positions), weights, folder)] * len(positions)

    def locate(self, known: Sequence[dict[str, Any] | str]) -> list[int | None]:
        """A line that the user wrote is a row's id or, in a table without ids, its index or its name."""
        column = self.id_column or self.name_column
        if self.id_column is None and all(isinstance(item, str) and item.isdecimal() for item in known):
            return [position if (position := int(str(item))) < len(self) else None for item in known]
        if column is None and any(isinstance(item, str) for item in known):
            raise InputError("the table has no id column, so a list must give rows by their index")
        rows = [{column: item} if isinstance(item, str) else item.get("cells") for item in known]
        if not all(isinstance(row, dict) for row in rows):
            raise InputError("the earlier picks are not rows of a table")
        return find_rows(self.table, rows, known)  # type: ignore[arg-type]


def find_rows(
    table: Table, rows: Sequence[dict[str, str]], known: Sequence[dict[str, Any] | str]
) -> list[int | None]:
    """The position of a row with the cells of each of `rows`: its earlier index if that still fits.

    Columns that are gone, or that were blank in all of `rows`, as a column for labels is, do not count.
    """
    filled = dict.fromkeys(name for row in rows for name, cell in row.items() if cell.strip())
    names = {name: own for name in filled if (own := table.find(name))}
    lists = {name for row in rows for name, cell in row.items() if cell.startswith("[")}
    names = {name: own for name, own in names.items() if name not in lists} or names  # their digits vary
    if not names:
        return [None] * len(rows)
    wanted = _fingerprints([pl.Series([row.get(name, "") for row in rows]) for name in names])
    present = np.concatenate(
        [_fingerprints([block.get_column(own) for own in names.values()]) for block in table.blocks()]
    )
    hits = np.flatnonzero(np.isin(present, wanted))
    prints, firsts = np.unique(present[hits], return_index=True)
    first = dict(zip(prints.tolist(), hits[firsts].tolist(), strict=True))
    indices = [item.get("index", -1) if isinstance(item, dict) else -1 for item in known]
    return [
        index if 0 <= index < len(present) and present[index] == fingerprint else first.get(int(fingerprint))
        for index, fingerprint in zip(indices, wanted, strict=True)
    ]


def _fingerprints(columns: Sequence[pl.Series]) -> np.ndarray:
    """A hash of each row that survives saving again, which may turn `1.50` into `1.5` and `007` into `7`."""
    prints = np.zeros(len(columns[0]), np.uint64)
    for cells in columns:
        texts = brief(cells).str.strip_prefix("'").str.strip_chars()
        numbers = texts.cast(pl.Float64, strict=False)
        exact = (numbers.abs() < 2**53).fill_null(False).to_numpy()  # long ids do not fit in a float
        hashes = np.where(exact, numbers.hash().to_numpy(), texts.str.to_lowercase().hash().to_numpy())
        prints = prints * np.uint64(0x9E3779B97F4A7C15) + hashes
    return prints
