"""Where the table is in a sheet or delimited file: below any title, with its header and without its total."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from statistics import median_high

import polars as pl

from handful.errors import InputError
from handful.readers.tabular.cells import BLANKS, blank_rows, name_key

MAX_COLUMNS = 20_000
HEAD_ROWS = 100
_TITLE_ROWS = 30
_NUMBER = re.compile(r"[(+−-]?[$€£]?-?[.,]?\d[\d.,:/\s-]*(e[+-]?\d+)?[%)$€£]?", re.IGNORECASE)
_TOTAL = re.compile(
    r"(grand )?(totals?|totale|totaal|sum|summe|somme|suma|gesamt\w*|итого|всего|合计|合計|总计)( general)?:?"
)
_FOOTNOTE = re.compile(r"(sources?|notes?|quelle|fuente|exported|generated)\b.*:|[*#©] ", re.IGNORECASE)

Row = Sequence[str]


@dataclass
class Layout:
    """The names of the columns, and the row where the data starts."""

    names: list[str]
    start: int
    header: Row = ()
    notes: list[str] = field(default_factory=list)


def check_width(n_columns: int, source: object) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(f"{source} has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}")


def unique_names(names: Iterable[str]) -> list[str]:
    """The names without surrounding spaces, with a number for those that are missing or repeated."""
    seen: Counter[str] = Counter()
    result = []
    for position, cell in enumerate(names):
        name = base = cell.strip() or f"column {position + 1}"
        while seen[name_key(name)]:
            seen[name_key(base)] += 1
            name = f"{base} ({seen[name_key(base)]})"
        seen[name_key(name)] += 1
        result.append(re.sub(r"^(\*|\^.*\$)$", r"\1 ", name))  # or Polars would take it for a pattern
    return result


class _Head:
    """The first rows that are not empty, as `{column: cell}` under their positions."""

    def __init__(self, head: Sequence[Row]) -> None:
        rows = {i: {j: c.strip() for j, c in enumerate(row) if c.strip()} for i, row in enumerate(head)}
        order = [i for i, row in rows.items() if row]
        late = order[len(order) // 2 :]
        self.width = median_high([len(head[i]) for i in late] or [0])
        comments = set(takewhile(lambda i: head[i][0][:1] == "#" and len(head[i]) != self.width, order))
        self.rows = {i: rows[i] for i in order if i not in comments}
        self.order = list(self.rows)
        filled = Counter(j for i in late for j in rows[i])
        self.common = sorted(j for j, count in filled.items() if 2 * count >= len(late)) or sorted(filled)
        self.numeric = [j for j in self.common if _mostly_numbers([rows[i].get(j, "") for i in late[-10:]])]

    def numbers(self, i: int) -> list[str]:
        """The numbers that row `i` has in the columns of numbers."""
        return [cell for j in self.numeric if _NUMBER.fullmatch(cell := self.rows[i].get(j, ""))]

    def wordy(self, i: int) -> bool:
        """Whether row `i` has words, and no numbers, in the columns of numbers."""
        filled = any(self.rows[i].get(j, "").casefold() not in BLANKS for j in self.numeric)
        return filled and not self.numbers(i)

    def widest(self) -> int:
        """The first row with a cell for each column in common use, passing over details and group names."""
        rows, first = self.rows, self.order[:_TITLE_ROWS]
        # A saved data frame leaves its first column, the index, without a name.
        full = [i for i in first if all(j in rows[i] for j in self.common[1:] or self.common)]
        top = full[0] if full else first[0]
        for place, (above, i) in enumerate(pairwise(first), 1):
            if i > top and i in full and self.wordy(i) and rows[i] != rows[top]:
                groups = above == top and len(set(rows[top].values())) < len(set(rows[i].values()))
                details = all(len(rows[j]) <= 2 and len(self.numbers(j)) < 2 for j in first[:place])
                set_off = i > above + 1 or any(mark in rows[top][min(rows[top])] for mark in "#:")
                if groups or (details and set_off and len(rows[i]) >= len(rows[top])):
                    top = i
        return top

    def header(self) -> int | None:
        """The row of names, if there is one."""
        top = self.widest()
        if self.wordy(top):
            return top
        # A header that leaves a column without a name is narrower than the data.
        above = [i for i in self.order if i < top]
        if names := [i for i in above if self.wordy(i) and 2 * len(self.rows[i]) > len(self.common)]:
            return names[0]
        if not self.numeric and above and 2 * len(self.rows[above[-1]]) > len(self.common) + 1:
            return above[-1]
        rest = [self.rows[i] for i in self.order if i > top]
        if not self.numeric:
            row = self.rows[top]
            below = [other for other in rest if other != row]
            recurs = [any(other.get(j) == cell for other in below) for j, cell in row.items()]
            if top - 1 in above and (any(recurs) or (_has_prose(row) and not _has_prose(self.rows[top - 1]))):
                return top - 1
            return None if len(row) > 1 and any(recurs) and (all(recurs) or _has_prose(row)) else top
        return None if _is_data(self.rows[top], self.numeric, rest) else top


def find_layout(rows: Sequence[Row], source: object) -> Layout:
    """The layout that the first `rows` of a file show."""
    head = _Head(rows)
    if not head.rows:
        raise InputError(f"{source} is empty")
    top = head.header()
    if top is None:
        start = next(filter(head.numbers, head.order), head.widest())
        return Layout(unique_names([""] * head.width), start, notes=[f"{source} has no header row."])
    header = list(rows[top])
    if len(header) == head.width - 1 == head.common[-1]:
        header.insert(0, "")  # R writes no cell above its row names
    layout = Layout(unique_names(header + [""] * (head.width - len(header))), top + 1, header)
    if top > head.order[0]:
        layout.notes.append(f"The header of {source} is in row {top + 1}; the rows above it were left out.")
    second = head.rows[top + 1] if top + 1 in head.order[:-1] else {}
    unitless = set(second.values()) == {"-"} and bool(head.numeric)
    if unitless or (second and head.wordy(top + 1) and _are_units(second, head.numeric)):
        layout.start += 1
        layout.notes.append(f"Row {top + 2} of {source} holds units and was left out.")
    return layout


def _mostly_numbers(cells: list[str]) -> bool:
    found = [bool(_NUMBER.fullmatch(cell)) for cell in cells if cell.casefold() not in BLANKS]
    return 2 * sum(found) > len(found)


def _has_prose(row: dict[int, str]) -> bool:
    return any(len(cell.split()) >= 4 for cell in row.values())


def _is_data(row: dict[int, str], numeric: list[int], rest: list[dict[int, str]]) -> bool:
    """Whether a first row is data, and not names that are numbers, such as years or wavelengths."""
    numbers = [row[j] for j in numeric if _NUMBER.fullmatch(row.get(j, ""))]
    if not numbers or any(row.get(j, "0")[0].isalpha() and row[j].casefold() not in BLANKS for j in numeric):
        return False
    words = [j for j in row if j not in numeric]
    if any(row[j] == other.get(j) for j in words for other in rest):
        return True

    def sorted_run(cells: list[str]) -> bool:
        keys = [(len(cell.partition(".")[0]), cell) for cell in cells]
        return len(set(keys)) == len(keys) and keys in (sorted(keys), sorted(keys, reverse=True))

    if all(re.fullmatch(r"(19|20)\d\d", cell) for cell in numbers):
        return not sorted_run(numbers) or any(other.get(numeric[0]) == numbers[0] for other in rest)
    if len(numbers) > 1 and numbers == [str(i) for i in range(len(numbers))]:
        return False
    also_sorted = all(sorted_run([other.get(j, "") for j in numeric]) for other in rest[:5])
    return also_sorted or len(numbers) < (3 if words else 8) or not sorted_run(numbers)


def _are_units(row: dict[int, str], numeric: list[int]) -> bool:
    others = [cell for j, cell in row.items() if j not in numeric and cell.casefold() not in BLANKS]
    if not all(cell[0] in "([" or cell.casefold() in ("unit", "units") for cell in others):
        return False
    units = {row[j] for j in numeric if j in row}
    return len(units) > 1 or any(len(unit) <= 5 or not unit.isalpha() for unit in units)


def data_rows(blocks: Iterable[pl.DataFrame], layout: Layout, notes: list[str]) -> Iterator[pl.DataFrame]:
    """The blocks without empty rows, repeats of the header and closing totals or notes."""
    last = None
    for block in blocks:
        cells = block.select(pl.nth(range(len(layout.names))))
        dropped = blank_rows(cells)
        if len(layout.header) > 1:
            for row in (cells.to_series(1) == layout.header[1]).arg_true():
                dropped[row] |= all(
                    (a or "") == b for a, b in zip(cells.row(row), layout.header, strict=False)
                )
        if not dropped.all():
            if last is not None:
                yield last
            last = block.filter(~dropped) if dropped.any() else block
    if last is not None:
        while len(last) > 1 and (footer := _footer(last.select(pl.nth(range(len(layout.names)))))):
            notes.append(f"A closing row, starting {footer[:40]!r}, is not data and was left out.")
            last = last.head(-1)
        yield last


def _footer(block: pl.DataFrame) -> str | None:
    """The first cell of the last row, if that row is a total or a note."""
    (column, label), *rest = [(j, c.strip()) for j, c in enumerate(block.row(-1)) if c and c.strip()]
    if not rest:
        return label if label == "```" or (block.width > 2 and _FOOTNOTE.match(label)) else None
    if _TOTAL.fullmatch(label.casefold()) and all(_NUMBER.fullmatch(cell) for _, cell in rest):
        return label if (block.to_series(column).str.strip_chars() == label).sum() == 1 else None
    return None
