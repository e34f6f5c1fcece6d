"""Cells and column names as text: what counts as blank, and as the same."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Callable

import numpy as np
import polars as pl

# What people and programs write in place of a number or date that they do not have.
BLANKS = frozenset(
    {"", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "nan", "nat", "none", "null", "nil", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
_LIST_ITEMS = 8


def name_key(name: str) -> str:
    """A column's name without differences of letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def as_text(cells: pl.Series) -> pl.Series:
    """Cells of any type as strings, with lists and records as JSON. Nulls stay null."""
    if cells.dtype == pl.String:
        return cells
    if cells.dtype == pl.Binary:
        return cells.bin.encode("hex")
    if cells.dtype.is_nested():
        texts = [
            None if c is None else json.dumps(c, ensure_ascii=False, default=str) for c in cells.to_list()
        ]
        return pl.Series(cells.name, texts, pl.String)
    return cells.dt.to_string("polars") if cells.dtype == pl.Duration else cells.cast(pl.String)


def brief(cells: pl.Series) -> pl.Series:
    """Cells as text with no nulls, and with long lists of numbers cut to their first few."""
    if isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner.is_numeric():
        items = cells.cast(pl.List(cells.dtype.inner)).list.head(_LIST_ITEMS + 1).cast(pl.List(pl.String))
        cells = "[" + items.list.join(", ") + "]"
    long_list = rf"(?s)^(\[(?:\s*-?[0-9][^\s,]*[\s,]){{{_LIST_ITEMS}}})\s*-?[0-9].*"
    return as_text(cells).fill_null("").str.replace(long_list, "${1} …]")


def tidy(texts: pl.Series) -> pl.Series:
    """Texts in one Unicode form, with single plain spaces and none at the ends."""
    return texts.str.normalize("NFKC").str.replace_all(r"[\s\x00]+", " ").str.strip_chars()


def labels(cells: pl.Series) -> pl.Series:
    """Cells as category names, so that `Male`, `MALE` and ` male.` are one. Blank is the empty name.

    A doubled letter keeps its case, which tells the genotypes `AA`, `Aa` and `aa` apart.
    """
    text = pl.first()
    lower = text.str.to_lowercase()
    doubled = (text.str.len_chars() == 2) & (lower == lower.str.reverse())
    names = tidy(as_text(cells).fill_null("")).str.replace(r"(.)\.0*$", "${1}").to_frame()
    return names.select(pl.when(doubled).then(text).otherwise(lower)).to_series()


def distinct(cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct texts in order of appearance, and each cell's position among them."""
    texts = as_text(cells).fill_null("")
    values = texts.unique(maintain_order=True)
    if len(values) == len(texts):
        return values, np.arange(len(texts))
    return values, texts.replace_strict(values, np.arange(len(values)), return_dtype=pl.Int64).to_numpy()


def per_value(cells: pl.Series, read: Callable[[pl.Series], np.ndarray]) -> np.ndarray:
    """`read(cells)`, with the work done once for each distinct text."""
    values, positions = distinct(cells)
    return read(values)[positions]


def is_blank(cells: pl.Series) -> np.ndarray:
    """Which cells are empty or hold a mark such as `n/a`."""
    return per_value(cells, lambda texts: tidy(texts).str.to_lowercase().is_in(list(BLANKS)).to_numpy())


def blank_rows(block: pl.DataFrame) -> np.ndarray:
    """Which rows hold nothing but spaces. Usually the first column settles it."""
    rows = np.arange(len(block))
    for cells in block:
        if not len(rows):
            break
        texts = cells if len(rows) == len(block) else cells.gather(rows)
        rows = rows[(texts.str.strip_chars().fill_null("") == "").to_numpy()]
    blank = np.zeros(len(block), bool)
    blank[rows] = True
    return blank
