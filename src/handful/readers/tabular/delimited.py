"""CSV and TSV files, read block by block with every cell kept as the text that was saved."""

from __future__ import annotations

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import chardet
import polars as pl

from handful.errors import InputError
from handful.readers.tabular.layout import HEAD_ROWS, Layout, check_width, data_rows, find_layout

BLOCK_CHARS = 1 << 24
_HEAD_BYTES = 1 << 20
_HEAD_CELLS = 50_000
_CELL_CHARS = 1 << 26
NO_SEPARATOR = "\x1f"
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16"),
    *(
        "cp1250",
        "cp1251",
        "cp1252",
        "cp1253",
        "cp1254",
        "cp1255",
        "cp1256",
        "cp932",
        "cp949",
        "gb18030",
        "big5",
    ),
)


@dataclass
class Dialect:
    """How a text file was saved. The picks are written back the same way."""

    separator: str = ","
    encoding: str = "utf-8"
    quote: str | None = '"'
    escape: str | None = None

    def rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        marks: dict[str, Any] = {
            "delimiter": self.separator,
            "quotechar": self.quote,
            "escapechar": self.escape,
        }
        return csv.reader(lines, skipinitialspace=True, strict=True, **marks)


def open_bytes(path: Path) -> IO[bytes]:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # type: ignore[return-value]


def text_encoding(path: Path) -> str:
    """The encoding that the start of the file shows."""
    with open_bytes(path) as file:
        found = chardet.detect(file.read(_HEAD_BYTES), max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS)
    if found["encoding"] is None:
        raise InputError(f"{path} is not a text file")
    return found["encoding"].lower().replace("ascii", "utf-8")


def open_text(path: Path, encoding: str, newline: str | None = None) -> IO[str]:
    return io.TextIOWrapper(open_bytes(path), encoding, newline=newline)


def is_tab_separated(path: Path) -> bool:
    """Whether nearly all of the first rows have one number of cells between tabs. An indent makes no cell."""
    with suppress(OSError, UnicodeError, InputError, csv.Error):  # the reader will say what is wrong
        with open_text(path, text_encoding(path), newline="") as file:
            lines = [line for line in file.readlines(_HEAD_BYTES)[: 10 * HEAD_ROWS] if line.strip()]
        if 2 * sum("\t" in line.strip() for line in lines) <= max(len(lines), 2):
            return False
        for quoting in (csv.QUOTE_NONE, csv.QUOTE_MINIMAL):
            widths = Counter(map(len, csv.reader(lines, delimiter="\t", quoting=quoting)))
            [(width, n_rows)] = widths.most_common(1)
            if width > 1 and n_rows >= max(0.9 * widths.total(), 2):
                return True
    return False


def read_delimited(path: Path, dialect: Dialect, notes: list[str]) -> Iterator[pl.DataFrame]:
    """The file's data rows. `dialect` is filled in with what the file turns out to use."""
    csv.field_size_limit(max(csv.field_size_limit(), _CELL_CHARS))
    dialect.encoding = text_encoding(path)
    with open_text(path, dialect.encoding, newline="") as file:
        lines = file.readlines(_HEAD_BYTES)[:HEAD_ROWS]
        if lines and lines[0].lower().startswith("sep=") and len(lines[0].rstrip("\r\n")) == 5:
            dialect.separator, lines[0] = lines[0][4], "\n"
        else:
            dialect.separator = _separator(lines)
        cut = len(lines) == HEAD_ROWS or bool(file.read(1))
    if not _parses(lines, dialect, cut):
        if _parses(lines, replace(dialect, escape="\\"), cut):  # as Spark and MySQL write a quote in a cell
            dialect.escape = "\\"
        elif dialect.separator == "\t":  # TSV is often written without any quoting
            dialect.quote = None
    width = max((len(row) for row in csv.reader(lines, delimiter=dialect.separator)), default=1)
    check_width(width, path)
    with open_text(path, dialect.encoding, newline="") as file:
        try:
            head = list(islice(dialect.rows(file), min(HEAD_ROWS, max(12, _HEAD_CELLS // (width or 1)))))
        except csv.Error as error:
            raise _bad_quotes(path, "near the start", error) from None
    if head and head[0][:1] and head[0][0].lower().startswith("sep="):
        head[0] = []
    layout = find_layout(head, path)
    notes += layout.notes
    with open_text(path, dialect.encoding, newline="") as file:
        for _ in islice(dialect.rows(iter(file.readline, "")), layout.start):
            pass
        yield from data_rows(_blocks(file, dialect, layout, path), layout, notes)


def _separator(lines: list[str]) -> str:
    """The separator that gives most rows one width. A comma loses ties, as it also occurs inside cells."""

    def agreement(separator: str) -> float:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        widths = [len(row) for row in rows if "".join(row).strip()] or [1]
        [(width, _)] = Counter(widths[len(widths) // 2 :]).most_common(1)
        if width == 1 or (separator == "," and _is_one_column(lines)):
            return 0
        return widths.count(width) / len(widths)

    best = max(("\t", ";", ",", "|"), key=agreement)
    return best if agreement(best) else NO_SEPARATOR


def _is_one_column(lines: list[str]) -> bool:
    """Whether one name heads a column of unquoted sentences, or of numbers with decimal commas."""
    numbers = all(re.fullmatch(r"-?\d+(,\d+)?", line.strip()) for line in lines[1:5])
    sentences = all(map(str.strip, lines[:2])) and not re.search(r",[^ \d]|\D,\d", "".join(lines))
    return "," not in lines[0] and (numbers or (sentences and ", " in "".join(lines)))


def _parses(lines: list[str], dialect: Dialect, cut: bool) -> bool:
    """Whether the quotes in `lines` follow `dialect`. If the lines were `cut` short, the last may be open."""
    try:
        list(dialect.rows(lines))
    except csv.Error as error:
        return cut and "end of data" in str(error)
    return True


def _blocks(file: IO[str], dialect: Dialect, layout: Layout, path: Path) -> Iterator[pl.DataFrame]:
    """Polars parses the blocks that follow RFC 4180. The rest need the more forgiving `csv` module."""
    schema = dict.fromkeys(layout.names, pl.String)
    n_rows = layout.start
    while text := file.read(BLOCK_CHARS) + file.readline():
        block = _strict_block(text, dialect, schema)
        if block is None:
            block = _lenient_block(text, file, dialect, schema, path, n_rows)
        n_rows += len(block)
        yield block


def _strict_block(text: str, dialect: Dialect, schema: dict[str, type[pl.String]]) -> pl.DataFrame | None:
    if dialect.escape and dialect.escape in text:
        return None
    if "\r" in text or (dialect.quote and '"' in text):
        separator = rf"\x{ord(dialect.separator):02x}"
        cell = rf'(?:"(?:[^"]|"")*"|[^"\r\n{separator}]*)' if dialect.quote else rf"[^\r\n{separator}]*"
        if not pl.Series([text]).str.contains(rf"^(?:{cell}(?:{separator}|\r?\n))*{cell}$").item():
            return None
    first = dialect.separator.join("x" * len(schema)) + "\n"  # Polars takes the width from the first row
    try:
        return pl.read_csv(
            (first + text).encode(),
            has_header=False,
            separator=dialect.separator,
            quote_char=dialect.quote,
            schema=schema,
        ).slice(1)
    except pl.exceptions.PolarsError:
        return None


def _lenient_block(
    text: str, file: IO[str], dialect: Dialect, schema: dict[str, type[pl.String]], path: Path, above: int
) -> pl.DataFrame:
    """The rows that start in `text`; the last one may go on in `file`."""
    lines = io.StringIO(text, newline="")
    rows: list[list[str | None]] = []
    try:
        for row in dialect.rows(chain(lines, iter(file.readline, ""))):
            if "".join(row[len(schema) :]).strip():
                raise InputError(
                    f"{path}: row {above + len(rows) + 1} has {len(row)} cells for {len(schema)} columns; "
                    f"a cell that holds {dialect.separator!r} needs quotes around it"
                )
            rows.append([cell or None for cell in row[: len(schema)]] + [None] * (len(schema) - len(row)))
            if lines.tell() == len(text):
                break
    except csv.Error as error:
        raise _bad_quotes(path, f"in row {above + len(rows) + 1}", error) from None
    return pl.DataFrame(rows, schema=schema, orient="row")


def _bad_quotes(path: Path, where: str, error: csv.Error) -> InputError:
    return InputError(f"{path}: a quote {where} is not closed, or not doubled inside its cell ({error})")
