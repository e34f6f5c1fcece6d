"""Dates and times as people write them, read as days since 1970."""

from __future__ import annotations

import numpy as np
import polars as pl

from handful.readers.tabular.cells import as_text, per_value, tidy

_DAY = 86_400
_CLOCK = (
    r"(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})(?::(?<second>[0-9]{2}(?:\.[0-9]+)?))? ?(?<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?<east>[+-][0-9]{2}):?(?<east_minutes>[0-9]{2})?)?"
)
_PARTS = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?:(?<a>[0-9]{1,4}|\p{L}{3,10})(?:st|nd|rd|th)?(?<mark>[-/. 年]) ?"
    r"(?<b>[0-9]{1,4}|\p{L}{3,10})(?:st|nd|rd|th)?(?:(?:[-/., 月] ?|\.[,-] ?)(?<c>[0-9]{1,4})[.日]?)?)?"
    rf"(?:(?:^|t|,? ){_CLOCK})?$"
)
_NAMES = (
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari maart april mei juni juli augustus september oktober november december",
)
_MONTHS = {"mrz": "3", "mrt": "3"} | {
    name[:length]: str(month)
    for names in _NAMES
    for month, name in enumerate(names.split(), 1)
    for length in (3, 4, 10)
    if name[:length] != "jui"  # juin or juillet
}


def readings(texts: pl.Series) -> pl.DataFrame:
    """Each text's value if the `day` comes first and if the `month` does, and the `mark` between them."""
    plain = tidy(texts).str.to_lowercase().str.replace(r"^([0-9]{4})([0-9]{2})([0-9]{2})$", "${1}-${2}-${3}")
    parts = plain.str.extract_groups(_PARTS).struct.unnest()
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    def days(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
        digits, old = year.str.len_chars(), year >= "69"
        century = pl.when(digits == 4).then(pl.lit("")).when(digits == 2).then((20 - old).cast(pl.String))
        text = century + year + "-" + month.replace(_MONTHS) + "-" + day
        return text.str.to_date("%Y-%m-%d", strict=False).cast(pl.Int32)

    half = pl.col("half")
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "pm"))
    east = number("east") * 60 + number("east").sign() * number("east_minutes")
    clock = ((hour * 60 + number("minute") - east) * 60 + number("second")) / _DAY
    long_a, long_b, first = a.str.len_chars() == 4, b.str.len_chars() == 4, pl.lit("1")
    either = pl.coalesce(
        pl.when(long_a).then(days(a, b, c)),
        pl.when(long_a & c.is_null() & (pl.col("mark") != ".")).then(days(a, b, first)),
        pl.when(long_b & c.is_null() & (pl.col("mark") != ".")).then(days(b, a, first)),
        pl.when(a.is_null() & pl.col("hour").is_not_null()).then(0),
    )
    return parts.select(
        day=pl.coalesce(either, days(c, b, a)) + clock,
        month=pl.coalesce(either, days(c, a, b)) + clock,
        mark="mark",
    )


def plain_dates(cells: pl.Series) -> np.ndarray | None:
    """The cells as days, with NaN for nulls, if they have a date type or share one ISO spelling."""
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds().cast(pl.Float64).to_numpy() / (_DAY * 1e6)
    if cells.dtype == pl.Time:
        return cells.to_physical().cast(pl.Float64).to_numpy() / (_DAY * 1e9)
    if cells.dtype.is_temporal():
        return cells.dt.epoch("us").cast(pl.Float64).to_numpy() / (_DAY * 1e6)
    first = cells.drop_nulls().head(1)
    if cells.dtype == pl.String and first.str.contains("^[0-9]{4}-").any():
        for form in ("%F", "%F %T%.f", "%FT%T%.f", "%FT%T%.fZ"):
            if not first.str.to_datetime(form, strict=False).null_count():
                moments = cells.str.to_datetime(form, strict=False, time_unit="us")
                return plain_dates(moments) if moments.null_count() == cells.null_count() else None
    return None


def read_dates(cells: pl.Series, first: str = "day") -> np.ndarray:
    """The cells as days, with NaN for the rest. `first` decides only dates such as `01/02/2024`."""
    days = plain_dates(cells)
    if days is not None:
        return days
    value = pl.coalesce(first, "month" if first == "day" else "day")
    return per_value(as_text(cells), lambda texts: readings(texts).select(value).to_series().to_numpy())
