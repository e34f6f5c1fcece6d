"""The picked rows, written back with their weights."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Sequence
from datetime import datetime, time
from pathlib import Path

import polars as pl

from handful.readers.tabular.cells import as_text
from handful.readers.tabular.delimited import NO_SEPARATOR, Dialect
from handful.readers.tabular.formats import ORIGINAL
from handful.readers.tabular.store import Table

# A spreadsheet runs a cell that starts with one of these signs, unless the sign is that of a number.
_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?!-*[\d.,\s$€£%]*(?:[eE][+-]?\d+)?\s*$|(?i:inf|infinity|nan)$))")


def cell_texts(table: Table, rows: pl.DataFrame) -> list[dict[str, str]]:
    """Each row's cells by column name, as they were saved."""
    names = table.names
    columns = [as_text(rows.get_column(name)).to_list() for name in names]
    return [dict(zip(names, (cell or "" for cell in row), strict=True)) for row in zip(*columns, strict=True)]


def write_rows(table: Table, rows: pl.DataFrame, weights: Sequence[float], folder: Path) -> str:
    """Write `picks.csv`, and the rows in the input's own format too. Returns the name of the latter."""
    column = "weight"
    while table.find(column):
        column = f"pick_{column}"
    counts = [int(weight) if float(weight).is_integer() else float(weight) for weight in weights]
    header = [*table.names, column]
    formats = {source.format for source in table.sources}
    dialect = table.sources[0].dialect if formats == {"csv"} else Dialect()
    if len({source.dialect.encoding for source in table.sources}) > 1:
        dialect = Dialect(dialect.separator)
    name = "picks.tsv" if dialect.separator == "\t" else "picks.csv"
    records = [list(cells.values()) for cells in cell_texts(table, rows)]
    cells = [header, *([*row, str(count)] for row, count in zip(records, counts, strict=True))]
    _write_delimited(cells, dialect, folder / name)

    if formats == {"parquet"}:
        rows.with_columns(pl.Series(column, counts, strict=False)).write_parquet(folder / "picks.parquet")
        return "picks.parquet"
    if formats == {"jsonl"}:
        lines = zip(rows.get_column(ORIGINAL), counts, strict=True)
        tails = ((line[:-1].rstrip(), f'"{column}": {count}}}') for line, count in lines)
        _write_lines(
            [head + (", " if head != "{" else "") + tail for head, tail in tails], folder / "picks.jsonl"
        )
        return "picks.jsonl"
    if formats == {"xlsx"} and len(table.sources) == 1:
        types = ["s" * len(header), *(letters + "n" for letters in rows.get_column(ORIGINAL))]
        _write_sheet(cells, types, folder / "picks.xlsx")
        return "picks.xlsx"
    if formats == {"lines"}:
        _write_lines(rows.get_column("text").to_list(), folder / "picks.txt")
        return "picks.txt"
    if any(_FORMULA.match(cell) for row in cells for cell in row):  # so that an exact copy exists
        exact = (dict(zip(header, [*row, n], strict=True)) for row, n in zip(records, counts, strict=True))
        _write_lines([json.dumps(record, ensure_ascii=False) for record in exact], folder / "picks.jsonl")
    return name


def _write_lines(lines: Sequence[str], path: Path) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def _write_delimited(cells: list[list[str]], dialect: Dialect, path: Path) -> None:
    """Keeping a legacy encoding keeps the bytes, even where its name was a wrong guess."""
    encoding = dialect.encoding
    if encoding.startswith("utf"):  # Excel needs a byte-order mark to see more than ASCII
        encoding = "utf-8" if all(cell.isascii() for row in cells for cell in row) else "utf-8-sig"
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=dialect.separator.replace(NO_SEPARATOR, ","))
        writer.writerows([f"'{cell}" if _FORMULA.match(cell) else cell for cell in row] for row in cells)


def _write_sheet(cells: list[list[str]], types: list[str], path: Path) -> None:
    import xlsxwriter

    with path.open("wb") as file, xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet("picks")
        day, moment, clock = (
            book.add_format({"num_format": form})
            for form in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "hh:mm:ss")
        )
        for i, (row, letters) in enumerate(zip(cells, types, strict=True)):
            for j, (cell, letter) in enumerate(zip(row, letters, strict=True)):
                if letter == "n":
                    sheet.write_number(i, j, float(cell))
                elif letter == "b":
                    sheet.write_boolean(i, j, cell == "True")
                elif letter == "d":
                    sheet.write_datetime(i, j, datetime.fromisoformat(cell), moment if ":" in cell else day)
                elif letter == "t":
                    sheet.write_datetime(i, j, time.fromisoformat(cell), clock)
                elif cell:
                    sheet.write_string(i, j, cell)
        sheet.autofit()
