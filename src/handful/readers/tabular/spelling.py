"""How a table spells its numbers and dates. What one cell leaves open, other cells and columns settle."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from handful.errors import InputError
from handful.readers.tabular import dates, numbers
from handful.readers.tabular.cells import as_text, distinct, is_blank
from handful.readers.tabular.formats import ORIGINAL
from handful.readers.tabular.store import Table

_GLANCE = 200  # cells that tell whether a column is worth reading as numbers or dates
_WAYS = {"number": (".", ","), "date": ("day", "month")}


@dataclass
class Spelling:
    """What the cells of a column of numbers or dates show."""

    kind: str  # "number" or "date"
    way: str | None = None  # the decimal mark, or what comes first in a date, if the cells tell
    unclear: str | None = None  # a cell that can be read both ways, if the choice matters
    unit: str = ""
    unreadable: int = 0
    example: str = ""  # of the unreadable cells


def spellings(table: Table, names: Sequence[str], known: dict[str, str]) -> dict[str, Spelling]:
    """The spelling of each of the columns `names` that holds numbers or dates, with its `way` settled.

    `known` gives the ways of an earlier batch.
    """
    first = table.sources[0]
    separator = first.dialect.separator if first.format == "csv" else None
    columns = {name: table.sample.get_column(name) for name in names}
    plain = {name for name, cells in columns.items() if numbers.plain_numbers(cells) is not None}
    found = {name: None if name in plain else _spelling(cells) for name, cells in columns.items()}
    typed = plain
    if separator == ";" or any(spelling and spelling.way == "," for spelling in found.values()):
        typed = plain - _saved_as_text(table)
        found |= {name: _points(columns[name]) for name in plain - typed}  # here, 1.234 may be a thousand
    spelled = {name: spelling for name, spelling in found.items() if spelling}
    shown = {spelling.way for spelling in spelled.values()}
    unsettled = {name: spelling for name, spelling in spelled.items() if spelling.way is None}
    if unsettled and not shown & {".", ","}:
        pointed = (_points(columns[name]).way for name in typed & _saved_as_text(table))
        shown.add("." if separator == "," or any(pointed) else None)
    for name, spelling in unsettled.items():
        ways = _WAYS[spelling.kind]
        others = [way for way in ways if way in shown]
        if len(others) == 1:
            spelling.way = others[0]
        elif known.get(name) in ways:
            spelling.way = known[name]
        elif spelling.unclear is None:
            spelling.way = ways[0]
        else:
            raise _ambiguous(name, spelling)
    return spelled | {name: Spelling("number", ".") for name in typed}


def _saved_as_text(table: Table) -> set[str]:
    """The columns whose numbers follow someone's locale, as opposed to the file format's own notation."""
    if table.sources[0].format == "xlsx" and len(table.sources) == 1:
        types = table.sample.get_column(ORIGINAL).str
        fractions = (table.sample.get_column(name).str.contains(".", literal=True) for name in table.names)
        typed = (
            (fraction & (types.slice(place, 1) == "n")).any() for place, fraction in enumerate(fractions)
        )
        return {name for name, own in zip(table.names, typed, strict=True) if not own}
    return set(table.names) if table.sources[0].format == "csv" else set()


def _ambiguous(name: str, spelling: Spelling) -> InputError:
    if spelling.kind == "date":
        cause = "has either the day or the month first; write the dates like 2024-01-31"
    else:
        cause = "has either a decimal or a thousands mark; write the numbers like 1234.5"
    return InputError(f"column {name!r}: {spelling.unclear!r} {cause}, or leave the column out with --ignore")


def _points(cells: pl.Series) -> Spelling:
    """The spelling of a column that reads as plain numbers, in a file that may use decimal commas."""
    texts = as_text(cells).drop_nulls()
    pointed = texts.filter(texts.str.contains(".", literal=True))
    if not pointed.str.contains(r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$").all():
        return Spelling("number", ".")
    return Spelling("number", unclear=pointed[0] if 0 < len(pointed) < len(texts) else None)


def _spelling(cells: pl.Series) -> Spelling | None:
    if dates.plain_dates(cells) is not None:
        return Spelling("date")
    if cells.dtype != pl.String:
        return None
    texts, positions = distinct(cells)
    filled = ~is_blank(texts)
    texts, counts = texts.filter(filled), np.bincount(positions)[filled]
    glance = texts.gather_every(len(texts) // _GLANCE + 1)
    if not len(texts) or 2 * glance.str.contains(r"\d").sum() < len(glance):
        return None
    for kind, readings in (("number", numbers.readings), ("date", dates.readings)):
        if 2 * readings(glance).select(pl.coalesce(_WAYS[kind])).to_series().count() >= len(glance):
            spelling = _judge(kind, texts, counts, readings(texts))
            if spelling:
                return spelling
    return None


def _judge(kind: str, texts: pl.Series, counts: np.ndarray, readings: pl.DataFrame) -> Spelling | None:
    """The spelling of distinct `texts` that occur `counts` times, if enough of them can be read."""
    ways = _WAYS[kind]
    first, second = (readings[way].cast(pl.Float64).to_numpy() for way in ways)
    read = ~np.isnan(first) | ~np.isnan(second)
    spelling = Spelling(kind)
    if kind == "number":
        units = readings.select("unit", n=counts * read).group_by("unit").sum()
        spelling.unit = units.sort("n", "unit", descending=[True, False])["unit"][0]
        read &= (readings["unit"] == spelling.unit).to_numpy()
    # A few stray cells, or a few remarks such as "pending" or "<0.5", do not make numbers a category.
    n_odd = int((~read).sum())
    if counts[~read].sum() > 0.1 * counts.sum() and not (n_odd <= 3 and read.sum() >= 4 * n_odd):
        return None
    if n_odd:
        spelling.unreadable, spelling.example = int(counts[~read].sum()), texts.filter(~read)[0]

    votes = [counts[read & np.isnan(other)].sum() for other in (second, first)]
    if max(votes) > 10 * min(votes):
        spelling.way = ways[int(np.argmax(votes))]
    elif kind == "date" and (readings["mark"].filter(read) == ".").all():
        spelling.way = "day"
    both = read & (np.abs(first - second) > 0)
    # Numbers that all carry the same mark differ by one factor, which standardising takes out.
    if both.any() and (kind == "date" or (read & ~both).any()):
        spelling.unclear = texts.filter(both)[0]
    return spelling
