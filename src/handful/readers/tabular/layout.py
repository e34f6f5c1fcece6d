"""Where the table is in a sheet or delimited file: below any title, with its header and without its total."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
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


def find_layout(head: Sequence[Row], source: object) -> Layout:
    """The layout that the first rows show.

    The header is the first row that has a name for each column in common use. Titles and export details
    are narrower than that, or are set off by an empty row.
    """
    rows = {i: {j: c.strip() for j, c in enumerate(row) if c.strip()} for i, row in enumerate(head)}
    rows = {i: row for i, row in rows.items() if row}
    if not rows:
        raise InputError(f"{source} is empty")
    width = max(len(head[i]) for i in rows)
    check_width(width, source)
    order = list(rows)
    body = [rows[i] for i in order[len(order) // 2 :]]
    filled = Counter(j for row in body for j in row)
    common = sorted(j for j, count in filled.items() if 2 * count >= len(body)) or sorted(filled)
    numeric = [j for j in common if _mostly_numbers([row.get(j, "") for row in body[-10:]])]

    def wordy(i: int) -> bool:
        cells = [cell for j in numeric if (cell := rows[i].get(j, "")).casefold() not in BLANKS]
        return bool(cells) and not any(_NUMBER.fullmatch(cell) for cell in cells)

    # A saved data frame leaves its first column, the index, without a name.
    full = [i for i in order[:_TITLE_ROWS] if all(j in rows[i] for j in common[1:] or common)]
    top = full[0] if full else order[0]
    for above, i in pairwise(order[:_TITLE_ROWS]):
        if i > top and i in full and wordy(i) and rows[i] != rows[top]:
            preamble = all(len(rows[j]) <= 2 for j in order[: order.index(i)])
            group_names = above == top and len(set(rows[top].values())) < len(set(rows[i].values()))
            set_off = i > above + 1 or any(mark in rows[top][min(rows[top])] for mark in "#:")
            if group_names or (preamble and set_off and len(rows[i]) >= len(rows[top])):
                top = i

    if not wordy(top):
        names = [i for i in order if i < top and wordy(i) and 2 * len(rows[i]) > len(common)]
        if names:
            top = names[0]
        elif _is_data(rows[top], numeric, [rows[i] for i in order if i > top]):
            start = next(i for i in order if any(_NUMBER.fullmatch(rows[i].get(j, "")) for j in numeric))
            return Layout(unique_names([""] * width), start, notes=[f"{source} has no header row."])
        elif not numeric and top > order[0] and 2 * len(rows[order[order.index(top) - 1]]) > len(common) + 1:
            top = order[order.index(top) - 1]

    header = list(head[top])
    width = max(
        len(header), sorted(len(head[i]) for i in order if i >= top)[(len(order) - order.index(top)) // 2]
    )
    if len(header) == width - 1 and common[-1] == width - 1:
        header.insert(0, "")  # R writes no cell above its row names
    layout = Layout(unique_names(header + [""] * (width - len(header))), top + 1, header)
    if top > order[0]:
        layout.notes.append(f"The header of {source} is in row {top + 1}; the rows above it were left out.")
    below = top + 1
    if below in rows and below != order[-1] and wordy(below) and _are_units(rows[below], numeric):
        layout.start += 1
        layout.notes.append(f"Row {below + 1} of {source} holds units and was left out.")
    return layout


def _mostly_numbers(cells: list[str]) -> bool:
    found = [bool(_NUMBER.fullmatch(cell)) for cell in cells if cell.casefold() not in BLANKS]
    return 2 * sum(found) > len(found)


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
    return all(cell[0] in "([" or cell.casefold() in ("unit", "units") for cell in others)


def data_rows(blocks: Iterable[pl.DataFrame], layout: Layout, notes: list[str]) -> Iterator[pl.DataFrame]:
    """The blocks without empty rows, repeats of the header and a closing row of totals."""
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
        footer = _footer(last.select(pl.nth(range(len(layout.names)))))
        if footer:
            notes.append(f"The last row, starting {footer!r}, is not data and was left out.")
        yield last.head(-1) if footer else last


def _footer(block: pl.DataFrame) -> str | None:
    """The first cell of the last row, if that row is a total or the end of a Markdown fence."""
    (column, label), *rest = [(j, c.strip()) for j, c in enumerate(block.row(-1)) if c and c.strip()]
    if label == "```":
        return label
    if _TOTAL.fullmatch(label.casefold()) and rest and all(_NUMBER.fullmatch(cell) for _, cell in rest):
        once = np.sum(block.to_series(column).str.strip_chars().to_numpy() == label) == 1
        return label if once and len(block) > 1 else None
    return None
