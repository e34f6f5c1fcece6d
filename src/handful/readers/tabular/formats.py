"""Each kind of table file as blocks of rows."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from handful.errors import InputError
from handful.readers.items import Loss
from handful.readers.tabular.delimited import Dialect, open_text, read_delimited, text_encoding
from handful.readers.tabular.layout import HEAD_ROWS, check_width, data_rows, find_layout, unique_names

# A hidden column with what the cells' text leaves out: a JSON record's own line, or a sheet row's types.
ORIGINAL = " original"
BLOCK_LINES = 20_000
BLOCK_CELLS = 1 << 23
_RECORD_CHARS = 1 << 21

_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".jsonl": "jsonl", ".ndjson": "jsonl", ".xlsx": "xlsx"}
# Text that was cut in the middle of an emoji ends in half a surrogate pair, which is not valid Unicode.
_HALF_EMOJI = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
_TYPE_LETTERS = {bool: "b", float: "n", int: "n"}


@dataclass
class Source:
    """One file of a table."""

    path: Path
    format: str  # "csv", "parquet", "jsonl", "xlsx" or "lines"
    partition: dict[str, str] = field(default_factory=dict)  # cells given by folder names such as `year=2024`
    dialect: Dialect = field(default_factory=Dialect)

    @classmethod
    def of(cls, path: Path, root: Path | None = None) -> Source:
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        folders = path.relative_to(root).parts[:-1] if root else ()
        pairs = [unquote(name).split("=", 1) for name in folders if "=" in name]
        return cls(path, _FORMATS.get(suffix, "csv"), dict(pairs))

    def blocks(self, notes: list[str]) -> Iterator[pl.DataFrame]:
        """The data rows. Whatever was left out is explained in `notes`."""
        try:
            for block in self._blocks(notes):
                extra = {name: pl.lit(cell) for name, cell in self.partition.items() if name not in block}
                yield block.with_columns(**extra) if extra else block
        except UnicodeError:
            raise InputError(
                f"{self.path} is not {self.dialect.encoding} throughout; save it as UTF-8"
            ) from None
        except (OSError, EOFError, pl.exceptions.PolarsError) as error:
            cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            raise InputError(f"{self.path} cannot be read: {cause}") from None
        if not self.dialect.encoding.startswith("utf"):
            notes.append(f"{self.path} is not Unicode and was read as {self.dialect.encoding}.")

    def _blocks(self, notes: list[str]) -> Iterator[pl.DataFrame]:
        if self.format == "csv":
            return read_delimited(self.path, self.dialect, notes)
        if self.format == "xlsx":
            return _read_sheet(self.path, notes)
        if self.format == "lines":
            return _read_lines(self.path, self.dialect)
        return (
            _read_parquet(self.path) if self.format == "parquet" else _read_records(self.path, self.dialect)
        )


def _read_parquet(path: Path) -> Iterator[pl.DataFrame]:
    rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    schema = rows.collect_schema()
    check_width(len(schema), path)
    n_rows = rows.select(pl.len()).collect().item()
    # A list column hides its width, so the first rows tell what a row takes.
    step = max(1, 8 * BLOCK_CELLS * 64 // max(512, int(rows.head(64).collect().estimated_size())))
    names = unique_names(schema)
    for start in range(0, n_rows, step):
        block = rows.slice(start, step).collect()
        block.columns = names
        yield block


def _read_lines(path: Path, dialect: Dialect) -> Iterator[pl.DataFrame]:
    dialect.encoding = text_encoding(path)
    with open_text(path, dialect.encoding) as file:
        n_lines = 0
        while lines := file.readlines(BLOCK_CELLS):
            block = pl.DataFrame({"text": lines}).with_row_index("line", n_lines + 1)
            text = pl.col("text").str.strip_suffix("\n")
            yield block.with_columns(text).filter(text.str.contains(r"\S"))
            n_lines += len(lines)


def _read_records(path: Path, dialect: Dialect) -> Iterator[pl.DataFrame]:
    """JSON Lines. Numbers stay the text that was saved, and nested objects become columns like `user.age`."""
    decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
    dialect.encoding = text_encoding(path)
    with open_text(path, dialect.encoding) as file:
        above = 0
        while lines := file.readlines(_RECORD_CHARS):
            records, originals = [], []
            for number, line in enumerate(map(str.strip, lines), above + 1):
                if line:
                    try:
                        records.append(decode(_HALF_EMOJI.sub(_mend, line) if "\\u" in line else line))
                    except (json.JSONDecodeError, RecursionError) as error:
                        cause = getattr(error, "msg", "nested too deeply")
                        raise InputError(f"{path}: line {number} is not one JSON object ({cause})") from None
                    if line[0] != "{":
                        raise InputError(f"{path}: line {number} is not a JSON object, as each row must be")
                    originals.append(line)
            columns = list(_columns(records, "", path))
            names = [*unique_names(name for name, _ in columns), ORIGINAL]
            cells = [*(cells for _, cells in columns), originals]
            yield pl.DataFrame([pl.Series(*column, pl.String) for column in zip(names, cells, strict=True)])
            above += len(lines)


def _mend(match: re.Match[str]) -> str:
    return "\ufffd" if match[1] else match[0]


def _columns(records: list[dict[str, Any]], prefix: str, path: Path) -> Iterator[tuple[str, list[Any]]]:
    keys = dict.fromkeys(chain.from_iterable(records))
    check_width(len(keys), path)
    for key in keys:
        cells = [record.get(key) for record in records]
        types = set(map(type, cells)) - {type(None)}
        if dict in types:
            yield from _columns([c if type(c) is dict else {} for c in cells], f"{prefix}{key}.", path)
        if types - {str}:
            cells = [None if c is None or type(c) is dict else _json_cell(c) for c in cells]
        if types != {dict}:
            yield prefix + key, cells


def _json_cell(value: Any) -> str:
    if type(value) is not list:
        return value if type(value) is str else json.dumps(value, ensure_ascii=False)
    return f"[{', '.join(value if set(map(type, value)) == {str} else map(_json_cell, value))}]"


def _read_sheet(path: Path, notes: list[str]) -> Iterator[pl.DataFrame]:
    """The workbook's first visible sheet, passing over any that are mere notes beside a larger one."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = [
                book.get_sheet_by_name(sheet.name, load_merged_cells=False)
                for sheet in book.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
            ]
    except CalamineError as error:
        raise InputError(f"{path} is not a readable xlsx workbook ({error})") from None
    if not sheets:
        raise InputError(f"{path} has no visible sheet")
    largest = max(sheet.height * sheet.width for sheet in sheets)
    sheet = next(sheet for sheet in sheets if 4 * sheet.height * sheet.width >= largest)
    check_width(sheet.width, path)
    if others := ", ".join(repr(other.name) for other in sheets if other is not sheet and other.height):
        notes.append(Loss(f"Only the sheet {sheet.name!r} of {path} was read, not {others}."))
    rows = sheet.to_python(preserve_errors=True)
    above = sheet.start[0] if sheet.start else 0
    layout = find_layout([[]] * above + [list(map(_sheet_cell, row)) for row in rows[:HEAD_ROWS]], path)
    notes += layout.notes

    def blocks() -> Iterator[pl.DataFrame]:
        for start in range(layout.start - above, len(rows), BLOCK_LINES):
            cells = [
                [*(_sheet_cell(cell) or None for cell in row), "".join(map(_type_letter, row))]
                for row in rows[start : start + BLOCK_LINES]
            ]
            yield pl.DataFrame(cells, dict.fromkeys([*layout.names, ORIGINAL], pl.String), orient="row")

    yield from data_rows(blocks(), layout, notes)


def _sheet_cell(value: object) -> str:
    if isinstance(value, timedelta):
        return str(value.total_seconds() / 86_400)
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return value if isinstance(value, str) else str(getattr(value, "value", value))  # an error has a value


def _type_letter(value: object) -> str:
    if isinstance(value, date | time | timedelta):
        return "d" if isinstance(value, date) else "t" if isinstance(value, time) else "n"
    return _TYPE_LETTERS.get(type(value), "s")
