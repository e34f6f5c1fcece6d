"""What each column holds, judged from the table's sample, and so which encoder it gets."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
import polars as pl

from handful.errors import InputError
from handful.readers.items import Loss
from handful.readers.tabular.cells import as_text, distinct, is_blank, labels
from handful.readers.tabular.dates import read_dates
from handful.readers.tabular.encoders import (
    MAX_LEVELS,
    Category,
    Date,
    Encoder,
    Ignored,
    Number,
    Vector,
    Words,
    as_lists,
    centre_and_scale,
    read_vectors,
)
from handful.readers.tabular.numbers import read_numbers
from handful.readers.tabular.spelling import Spelling, spellings
from handful.readers.tabular.store import Table
from handful.readers.tfidf import UNSPACED, Vocabulary

AN_ID = "ignored: an id"
A_NAME = "ignored: an id or name, as most values differ"
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|sku|isbn)$|^id[\W_]"
    r"|^(row|user|customer|client|passenger|patient|order|product|item|sample|record|employee)id$)|[a-z]I[dD]$"
)
_CODE_NAME = re.compile(
    r"(^|[\W_])(zip|zip.?code|postcode|postal.?code|phone)$|^unnamed: 0$|^__index_level_0__$", re.IGNORECASE
)
_COUNTER_NAME = re.compile(r"^(index|row|#)$|[\W_](number|key)$|(^|[\W_])(no|nr)\.?$", re.IGNORECASE)
_QUANTITY_NAME = re.compile(
    r"(^|[\W_])(rank|ranking|score|rating|age|count|amount|price|cost|total|size|depth|height|width|length"
    r"|distance|altitude|elevation|area|volume|weight|mass|dose|speed|temp|temperature|pressure|angle|duration"
    r"|frequency|wavelength|quantity|percent)s?($|[\W_])|[\W_]([kcmnu]?m|ft|[km]?g|ml|m?s|sec|k?hz|deg|pct|%)\W?$",
    re.IGNORECASE,
)
_LIST_START = re.compile(r"\s*\[\s*-?[0-9.]")
_TIME_NAME = re.compile(r"date|time|day|year", re.IGNORECASE)
_COMPACT_DATES = 1900_01_01, 2100_12_31
_MOST_WORDS = 1_000
_NOTABLE = 0.02  # the share of a column's cells that may be unreadable without a warning


def named_as_id(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def infer_encoders(table: Table, names: Sequence[str]) -> list[Encoder]:
    """An encoder for each of the columns `names`."""
    vectors = {name: vector for name in names if (vector := _vector(table.sample.get_column(name)))}
    spelled = spellings(table, [name for name in names if name not in vectors], {})
    encoders = [vectors.get(name) or _encoder(table, name, spelled.get(name)) for name in names]
    others = sum(bool(encoder.width) for encoder in encoders) - len(vectors)
    for vector in vectors.values():
        vector.weight = max(1, others / len(vectors))
    return encoders


def adapt_encoders(table: Table, earlier: Sequence[Encoder]) -> list[Encoder]:
    """An earlier batch's encoders, for a table that may spell its names, numbers and dates another way."""
    encoders = []
    for encoder in earlier:
        name = table.find(encoder.name)
        if name is None and encoder.width:
            raise InputError(f"the column {encoder.name!r} of the earlier batches is missing")
        if name is not None:
            encoders.append(replace(encoder, name=name))
    numbers = [encoder for encoder in encoders if isinstance(encoder, Number)]
    spelled = spellings(table, [e.name for e in numbers], {e.name: e.spelling for e in numbers})
    for encoder in numbers:
        cells, spelling = table.sample.get_column(encoder.name), spelled.get(encoder.name)
        kind = type(encoder).__name__.lower()
        if (
            spelling
            and spelling.kind == kind
            and (spelling.unit or encoder.unit) == (encoder.unit or spelling.unit)
        ):
            encoder.spelling, encoder.unit = str(spelling.way), spelling.unit
        odd = ~np.isfinite(encoder.read(cells))
        if odd.any():
            odd &= ~is_blank(cells)
        if 2 * odd.sum() > len(cells):
            raise InputError(
                f"column {encoder.name!r} held {kind}s{f' in {encoder.unit}' if encoder.unit else ''} "
                f"in the earlier batches, but now holds {as_text(cells).filter(odd)[0]!r}"
            )
        if odd.any():
            _note_unreadable(table, encoder.name, int(odd.sum()), as_text(cells).filter(odd)[0])
    return encoders


def _encoder(table: Table, name: str, spelling: Spelling | None) -> Encoder:
    cells = table.sample.get_column(name)
    named_code = bool(_CODE_NAME.search(name)) or named_as_id(name)
    if spelling is None:
        return _labelled(table, cells, named_code)
    way = str(spelling.way)
    values = read_dates(cells, way) if spelling.kind == "date" else read_numbers(cells, way, spelling.unit)
    finite = values[np.isfinite(values)]
    if not len(finite):
        return _empty(table, name)
    if spelling.kind == "number" and (finite == np.rint(finite)).all():
        compact = _COMPACT_DATES[0] <= finite.min() <= finite.max() <= _COMPACT_DATES[1] and not named_code
        if compact and np.isfinite(read_dates(cells)).sum() == len(finite):
            return _encoder(table, name, Spelling("date", "day"))
        if _counts_rows(name, finite, table):
            return Ignored(name, AN_ID)
        if named_code or _zero_padded(cells):
            return _labelled(table, cells, is_code=True)
    use = f"{spelling.kind}, standardised" if finite.min() < finite.max() else f"{spelling.kind}, constant"
    if len(finite) < len(values):
        use += f"; {_share(len(values) - len(finite), len(values))} blank"
    if spelling.unreadable:
        use += f", counting unreadable cells such as {spelling.example[:40]!r}"
        _note_unreadable(table, name, spelling.unreadable, spelling.example)
    kind = Date if spelling.kind == "date" else Number
    return kind(name, use, *centre_and_scale(finite), len(finite) < len(values), way, spelling.unit)


def _note_unreadable(table: Table, name: str, count: int, example: str) -> None:
    if count >= _NOTABLE * len(table.sample):
        cells = f"{_share(count, len(table.sample))} of the cells in column {name!r}"
        table.notes.append(Loss(f"{cells}, such as {example[:40]!r}, cannot be read and count as blanks."))


def _share(count: int, total: int) -> str:
    return f"{count / total:.0%}" if 100 * count >= total else "under 1%"


def _empty(table: Table, name: str) -> Ignored:
    return Ignored(name, "ignored: empty" if len(table.sample) == len(table) else "ignored: empty, or nearly")


def _counts_rows(name: str, values: np.ndarray, table: Table) -> bool:
    """Whether whole numbers just number the rows: all different, and either named so or with few gaps."""
    if (
        len(values) < 5
        or len(table.names) == 1
        or _TIME_NAME.search(name)
        or len(np.unique(values)) < len(values)
    ):
        return False
    if _COUNTER_NAME.search(name) or (name == "column 1" and table.names[1] != "column 2"):
        return True
    extent, steps = values.max() - values.min(), np.diff(values)
    scattered = extent >= len(table) and 0.1 < (steps > 0).mean() < 0.9  # with gaps, and in no order
    if (
        extent >= 1.5 * len(table)
        or scattered
        or _QUANTITY_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    ):
        return False
    years = 1800 <= values.min() <= values.max() <= 2200
    counts = (steps > 0).all() if values.min() in (0, 1) else len(values) >= 10 and (steps == 1).all()
    return not years and (len(values) > 200 or bool(counts))


def _zero_padded(cells: pl.Series) -> bool:
    """Whether whole numbers are codes such as `007`. Two digits are more often hours or months."""
    return cells.dtype == pl.String and bool(cells.str.contains(r"^\s*0[0-9]{2,}\s*$").any())


def _labelled(table: Table, cells: pl.Series, is_code: bool) -> Encoder:
    """The encoder of a column that is not a quantity: an id, free text or a category."""
    name = cells.name
    values, positions = distinct(cells)
    levels = pl.DataFrame({"level": labels(values), "n": np.bincount(positions)})
    levels = (
        levels.group_by("level", maintain_order=True).sum().sort("n", descending=True, maintain_order=True)
    )
    filled = levels.filter(pl.col("level") != "")
    if not len(filled):
        return _empty(table, name)
    n_cells = filled["n"].sum()
    mostly_distinct = len(filled) > max(0.5 * n_cells, 8) or len(filled) == n_cells >= 5  # type: ignore[operator]
    if not is_code and (mostly_distinct or len(filled) > MAX_LEVELS) and _is_prose(filled["level"]):
        vocabulary = Vocabulary.learn(as_text(cells).fill_null(""), _MOST_WORDS, n_rare=16)
        return Words(name, "free text, by its words", asdict(vocabulary))
    if is_code and (len(filled) > MAX_LEVELS or mostly_distinct or len(filled) == n_cells > 1):  # type: ignore[operator]
        return Ignored(name, AN_ID)
    if mostly_distinct:
        return Ignored(name, A_NAME)
    use = (
        f"category, {len(filled):,} value{'s' * (len(filled) > 1)}"
        if len(levels) > 1
        else "category, constant"
    )
    if len(table.sample) < len(table) and levels["n"][-1] == 1:
        use += " or more"
    if len(filled) < len(levels):
        use += f"; {_share(len(cells) - int(n_cells), len(cells))} blank"
    return Category(name, use, filled["level"].head(MAX_LEVELS).to_list())


def _is_prose(texts: pl.Series) -> bool:
    some = texts.gather_every(len(texts) // 500 + 1)
    words = (
        some.str.count_matches(r"\S*\p{L}\S*").to_numpy() + some.str.count_matches(UNSPACED).to_numpy() / 2
    )
    return bool(words.mean() >= 3)


def _vector(cells: pl.Series) -> Vector | None:
    """The encoder of a column that holds lists of numbers, all of one length."""
    if cells.dtype == pl.String:
        first = (cells.drop_nulls() if cells.null_count() else cells)[:8].to_list()
        if not any(_LIST_START.match(cell) for cell in first):
            return None
    elif not (isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner.is_numeric()):
        return None
    lists = as_lists(cells.gather_every(len(cells) // 5_000 + 1))
    lengths = lists.list.len().filter(lists.list.len() > 1)
    if not len(lengths):
        return None
    length = int(lengths.mode().max())  # type: ignore[arg-type]
    _, vectors = read_vectors(lists, length)
    if len(vectors) < 0.9 * len(lengths):
        if cells.dtype == pl.String and cells.head(100).str.contains(r"[0-9]\s+\.\.\.\s+-?[0-9]").any():
            raise InputError(f"column {cells.name!r} holds vectors that were saved cut short, with '...'")
        return None
    median = np.median(vectors, axis=0).astype(np.float64)
    spread = float(np.median(np.linalg.norm(vectors - median, axis=1))) or float(
        np.abs(vectors - median).max()
    )
    return Vector(cells.name, f"embedding of {length:,} numbers", median.tolist(), spread or 1.0)
