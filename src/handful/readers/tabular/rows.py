"""Items that are a table's rows: how they are shown, written back and found again."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from handful.errors import InputError
from handful.readers.items import Items
from handful.readers.tabular.cells import as_text, brief
from handful.readers.tabular.export import write_rows
from handful.readers.tabular.infer import A_NAME, AN_ID, infer_encoders, named_as_id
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
        ids, names = self._keys
        lines = [item for item in known if isinstance(item, str)]
        if not ids and len(lines) == len(known) and all(map(str.isdecimal, lines)):
            return self._by_numbers(lines)
        column = next(iter(ids + names), None)
        if column is None and lines:
            raise InputError("the table has no id column, so a list must give rows by their index")
        rows: list[Any] = [{column: item} if isinstance(item, str) else item.get("cells") for item in known]
        if not all(isinstance(row, dict) for row in rows):
            raise InputError("the earlier picks are not rows of a table")
        if not self.table.find("index") and all(row.keys() == {"index"} for row in rows):
            return self._by_index([row["index"].strip() for row in rows])
        found = find_rows(self.table, rows, known)
        for key in ids + names:
            if lost := [place for place, position in enumerate(found) if position is None]:
                for place, position in zip(lost, self._edited(key, [rows[i] for i in lost]), strict=True):
                    found[place] = position
        return found

    @cached_property
    def _keys(self) -> tuple[list[str], list[str]]:
        """The columns of ids, the likeliest first, and those of names, whatever the options left out."""
        uses = {column.name: column.use for column in self.columns if not column.features}
        for name in [name for name, use in uses.items() if use not in (AN_ID, A_NAME)]:
            with suppress(InputError):
                uses[name] = infer_encoders(self.table, [name])[0].use
        ids, names = ([name for name in uses if uses[name] == use] for use in (AN_ID, A_NAME))
        return sorted(ids, key=named_as_id, reverse=True), names

    def _by_index(self, lines: Sequence[str]) -> list[int | None]:
        return [int(line) if line.isdecimal() and int(line) < len(self) else None for line in lines]

    def _by_numbers(self, lines: Sequence[str]) -> list[int | None]:
        """Whole numbers are indices, or the values of a column of distinct numbers that holds them all."""
        indices = self._by_index(lines)
        readings = {} if None in indices else {tuple(indices): "index"}
        for name in self.table.names:
            cells = self.table.sample.get_column(name).drop_nulls()
            whole = as_text(cells.head(100)).str.contains(r"^\s*-?[0-9]+(\.0*)?\s*$").all()
            if (
                whole
                and cells.is_unique().all()
                and None not in (rows := _only_rows(self.table, name, lines))
            ):
                readings.setdefault(tuple(rows), name)
        if len(readings) > 1:
            first, second, *_ = readings.values()
            raise InputError(
                f"the listed numbers may give each row's {first!r} or its {second!r}; "
                "save the list as a .csv file with one of those names as its first line"
            )
        return list(next(iter(readings), indices))

    def _edited(self, key: str, rows: Sequence[dict[str, str]]) -> list[int | None]:
        """Find by the column `key` rows in which a cell, or up to half of them, has changed.

        If more differs, the id has gone to another row, as in a different table that also counts from 1.
        """
        rows = [{own: row[name] for name in row if (own := self.table.find(name))} for row in rows]
        if not any(key in row for row in rows):
            return [None] * len(rows)
        found = _only_rows(self.table, key, [row.get(key, "") for row in rows])
        current = iter(self._cells(hits) if (hits := [i for i in found if i is not None]) else [])
        for place, row in enumerate(rows):
            if found[place] is not None:
                now = next(current)
                shared = [name for name in row if name != key and row[name] and now.get(name)]
                old, new = (
                    _fingerprints([pl.Series([r[name] for name in shared], dtype=pl.String)])
                    for r in (row, now)
                )
                if (old != new).sum() > max(1, len(shared) // 2):
                    found[place] = None
        return found


def _only_rows(table: Table, name: str, cells: Sequence[str]) -> list[int | None]:
    """For each of `cells`, the position of the row that has it in the column `name`, if just one does."""
    wanted = _fingerprints([pl.Series(cells, dtype=pl.String)])
    present = np.concatenate([_fingerprints([block.get_column(name)]) for block in table.blocks()])
    hits = np.flatnonzero(np.isin(present, wanted))
    prints, firsts, counts = np.unique(present[hits], return_index=True, return_counts=True)
    only = dict(zip(prints[counts == 1].tolist(), hits[firsts[counts == 1]].tolist(), strict=True))
    return [
        only.get(mark) if cell.strip() else None for cell, mark in zip(cells, wanted.tolist(), strict=True)
    ]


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
