"""Numbers as people write them: `1,234.5`, `1.234,5`, `1 234,5`, `(17)`, `17-`, `$12`, `12 kg`, `9.2M`."""

from __future__ import annotations

import numpy as np
import polars as pl

from handful.readers.tabular.cells import as_text, per_value, tidy

_MONEY = r"(?:[a-z]{0,2}\p{Sc}|usd|eur|gbp|chf|jpy|kr\.?)"
_PARTS = (
    rf"^(?<before>{_MONEY}? ?[(+-]? ?{_MONEY}?) ?"
    r"(?<digits>[0-9](?:[0-9.,'’ ]*[0-9])?|[.,][0-9]+)(?<power>e[+-]?[0-9]+)?"
    rf"(?<after>-?) ?{_MONEY}?(?<unit>[\p{{L}}%°][\p{{L}}%°/]{{0,11}}[23]?)?\)?$"
)
_WITH_POINT = r"^([0-9]*|[1-9][0-9]{0,2}([,'’ ][0-9]{2,3})*[,'’ ][0-9]{3})(\.[0-9]+)?$"
_WITH_COMMA = r"^([0-9]*|[1-9][0-9]{0,2}([.'’ ][0-9]{3})+)(,[0-9]+)?$"
# Only in this case and against the digits: `12m` and `300 K` are more often metres and kelvins. A plain
# `12B` is more often a house or a seat.
MAGNITUDE = r"[0-9](k|K|M|bn)\b|[.,$€£][0-9]+B\b"
FACTORS = {"k": 1e3, "m": 1e6, "b": 1e9, "bn": 1e9}


def plain_numbers(cells: pl.Series) -> np.ndarray | None:
    """The cells as float64, with NaN for nulls, if none needs more than a cast."""
    if cells.dtype != pl.String and not cells.dtype.is_numeric():
        return None
    numbers = cells.cast(pl.Float64, strict=False)
    return numbers.to_numpy() if numbers.null_count() == cells.null_count() else None


def readings(texts: pl.Series) -> pl.DataFrame:
    """Each text's value if the decimal mark is a point (`.`) and if it is a comma (`,`), and its `unit`."""
    parts = tidy(texts).str.to_lowercase().str.replace_all("[−–]", "-").str.extract_groups(_PARTS)
    digits, unit = pl.col("digits"), pl.col("unit").fill_null("")
    scaled = pl.lit(texts.str.contains(MAGNITUDE)) & unit.is_in(list(FACTORS))
    factor = pl.when(scaled).then(unit.replace_strict(FACTORS, default=1.0)).otherwise(1.0)
    sign = pl.when((pl.col("before") + pl.col("after")).str.contains("[(-]")).then(-1.0).otherwise(1.0)

    def value(mark: str, valid: str) -> pl.Expr:
        bare = digits.str.replace_all(f"[^0-9{mark}]", "").str.replace(",", ".", literal=True)
        number = (bare + pl.col("power").fill_null("")).cast(pl.Float64, strict=False)
        return pl.when(digits.str.contains(valid)).then(sign * factor * number).alias(mark)

    return parts.struct.unnest().select(
        value(".", _WITH_POINT),
        value(",", _WITH_COMMA),
        pl.when(scaled).then(pl.lit("")).otherwise(unit).alias("unit"),
    )


def read_numbers(cells: pl.Series, decimal: str = ".", unit: str = "") -> np.ndarray:
    """The cells as float64, with NaN for blanks, words and values in another unit.

    `decimal` decides only the cells that can be read both ways, such as `1,234`.
    """
    if cells.dtype.is_numeric() or (decimal == "." and not unit):
        numbers = plain_numbers(cells)
        if numbers is not None:
            return numbers

    def spelled(texts: pl.Series) -> np.ndarray:
        value = pl.when(pl.col("unit") == unit).then(pl.coalesce(decimal, "," if decimal == "." else "."))
        return readings(texts).select(value).to_series().to_numpy()

    texts = as_text(cells)
    if unit:
        return per_value(texts, spelled)
    # Most cells need only a cast, so the patterns see the rest alone.
    easy = texts.str.strip_chars()
    if decimal == ",":
        easy = easy.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    cast = easy.cast(pl.Float64, strict=False)
    numbers = cast.to_numpy(writable=True)
    rest = (cast.is_null() & texts.is_not_null()).arg_true().to_numpy()
    if len(rest):
        numbers[rest] = per_value(texts.gather(rest), spelled)
    return numbers
