"""A table gives the same features however it was saved, or a message that names the cause."""

import csv
import gzip
import json
import unicodedata
from datetime import date

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from tables.table_files import (
    HEADER,
    cells,
    customers,
    features_of,
    read,
    save,
    save_columns,
    standardised,
    uses,
)

from handful.errors import InputError
from handful.readers.tabular import delimited
from handful.readers.tabular.dates import read_dates
from handful.readers.tabular.layout import MAX_COLUMNS
from handful.readers.tabular.numbers import read_numbers

ROWS = customers()
CLEAN = [HEADER, *ROWS]


def changed(column, change, table=CLEAN):
    j = HEADER.index(column)
    return [table[0], *([*row[:j], change(row[j]), *row[j + 1 :]] for row in table[1:])]


def dated(form):
    return changed("joined", lambda cell: date.fromisoformat(cell).strftime(form))


def german(cell):
    return f"{float(cell):,.2f}".removesuffix(".00").translate(str.maketrans(",.", ".,"))


GERMAN = changed("visits", german, changed("balance", german, dated("%d.%m.%Y")))
SAVED = {
    "semicolons": (CLEAN, {"delimiter": ";"}),
    "bars": (CLEAN, {"delimiter": "|"}),
    "windows": (CLEAN, {"encoding": "cp1252", "lineterminator": "\r\n"}),
    "byte-order mark": (CLEAN, {"encoding": "utf-8-sig"}),
    "unicode text": (CLEAN, {"encoding": "utf-16", "delimiter": "\t", "lineterminator": "\r\n"}),
    "old mac": (CLEAN, {"lineterminator": "\r"}),
    "all quoted": (CLEAN, {"quoting": csv.QUOTE_ALL}),
    "german": (GERMAN, {"delimiter": ";", "encoding": "cp1252"}),
    "separator line": ([["sep=", ""], *CLEAN], {"delimiter": ";"}),
    "title": ([["Customers", *[""] * 5], [], *CLEAN], {}),
    "export details": ([["Exported:", "2024-03-01"], ["Rows:", "60"], *CLEAN], {}),
    "group names": ([["who", "who", "when", "money", "use", "use"], *CLEAN], {}),
    "units": ([HEADER, ["", "", "", "EUR", "", ""], *ROWS], {}),
    "total": ([*CLEAN, ["Total", "", "", "51234.10", "9", ""]], {}),
    "dashes for units": ([CLEAN[0], ["", "", "", "-", "-", ""], *CLEAN[1:]], {}),
    "notes below": ([*CLEAN, [], ["Source: the shop"], ["* in euros"]], {}),
    "comments": ([["# saved by a", "b", "c", "d", "e", "f", "g"], ["# on Monday"], *CLEAN], {}),
    "compact dates": (dated("%Y%m%d"), {}),
    "empty rows": ([*CLEAN[:9], [], ["  "], [""] * 6, *CLEAN[9:], [""] * 6, []], {}),
    "two files joined": ([*CLEAN[:30], HEADER, *CLEAN[30:]], {}),
    "offset": ([[], *(["", *row, ""] for row in CLEAN)], {}),
    "spaces": ([[f" {cell} " for cell in row] for row in CLEAN], {}),
    "reversed columns": ([row[::-1] for row in CLEAN], {}),
    "capitals": ([[cell.upper() for cell in row] if i % 2 == 0 else row for i, row in enumerate(CLEAN)], {}),
    "decomposed": (CLEAN[:30] + [[unicodedata.normalize("NFD", c) for c in row] for row in CLEAN[30:]], {}),
    "day first": (dated("%d/%m/%Y"), {}),
    "month first": (dated("%m/%d/%y"), {}),
    "month names": (dated("%b %d, %Y"), {}),
    "serial dates": (changed("joined", lambda cell: date.fromisoformat(cell).toordinal() - 693_594), {}),
    "thousands": (changed("visits", lambda cell: f"{int(cell):,}"), {}),
    "accounts": (changed("balance", lambda c: f"(${-float(c):,.2f})" if c[0] == "-" else f"${c}"), {}),
    "unit in cells": (changed("balance", lambda cell: f"{cell} kg"), {}),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return read(save(tmp_path_factory.mktemp("clean") / "clean.csv", CLEAN)).features


@pytest.mark.parametrize("name", SAVED)
def test_same_features_as_the_clean_file(name, clean, tmp_path):
    rows, dialect = SAVED[name]
    np.testing.assert_allclose(read(save(tmp_path / "a [1].CSV", rows, **dialect)).features, clean, atol=1e-6)


def test_same_features_in_every_format(clean, tmp_path):
    typed = [[i, c, date.fromisoformat(d), float(b), int(v), m == "true"] for i, c, d, b, v, m in ROWS]
    pl.DataFrame(typed, HEADER, orient="row").write_parquet(tmp_path / "a[1].parquet")
    lines = [json.dumps(dict(zip(HEADER, row, strict=True)), default=str) for row in typed]
    (tmp_path / "a.jsonl").write_text("\r\n".join(lines) + "\n\n")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(save(tmp_path / "a.csv", CLEAN).read_bytes()))
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "d/m/yy"}) as book:
        book.add_worksheet("notes").write(0, 0, "See the next sheet")
        sheet = book.add_worksheet()
        for i, row in enumerate([["Customers"], [], HEADER, *typed]):
            sheet.write_row(i + 1, 1, row)
    for name in ("a[1].parquet", "a.jsonl", "a.csv.gz", "a.xlsx"):
        np.testing.assert_allclose(read(tmp_path / name).features, clean, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("block", [50, 1 << 20])
def test_quotes_and_line_breaks_survive_any_block_size(block, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARS", block)
    notes = ['a "b", c', "two\nlines", "plain", "x\r\ny"] * 5
    path = save_columns(tmp_path / "a.csv", note=notes, x=np.arange(20) / 2)
    with path.open("a") as file:
        file.write('5" disk,1.5\nshort\n3" nail,2.5,\n')
    assert cells(read(path), "note") == [*notes, '5" disk', "short", '3" nail']


def test_tsv_without_quoting_keeps_its_quotes(tmp_path):
    (tmp_path / "a.tsv").write_text('said\tx\n"Hi" she said\t1.5\n"open\t2.5\nplain\t4\n')
    assert cells(read(tmp_path / "a.tsv"), "said") == ['"Hi" she said', '"open', "plain"]


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n6.3,3.3,other\n", ["column 1", "column 2", "column 3"], 3),
        ("1.5,2.5\n0.5,7.5\n3.5,1.0\n", ["column 1", "column 2"], 3),
        ("0,1,2\n1.5,2.5,1\n0.5,7.5,2\n", ["0", "1", "2"], 2),
        ("land,2019,2020\nNO,1.5,2.5\nSE,0.5,7.5\n", ["land", "2019", "2020"], 2),
        (",a,b\n0,1.5,x\n1,2.5,y\n", ["column 1", "a", "b"], 2),
        ('"a","b"\n"r1",1.5,2\n"r2",2.5,3\n', ["column 1", "a", "b"], 2),
        ("a,,c\n1.5,2,x\n2.5,3,y\n", ["a", "column 2", "c"], 2),
        ("a,A,a\n1.5,2,3\n2.5,3,4\n", ["a", "A (2)", "a (3)"], 2),
        ("a,b\nNA,NA\n1.5,2\n2.5,3\n4,1\n", ["a", "b"], 4),
        ("Report,Sales\nBy,Ann\n\nkind,price\nx,1.5\ny,2.5\nx,3\ny,1\n", ["kind", "price"], 4),
        ("Pets\n\nkind,colour\ncat,red\ndog,red\n", ["kind", "colour"], 2),
        ("price\n1,5\n2,25\n3,0\n", ["price"], 3),
        ("*,^a$\n1.5,2\n2.5,3\n", ["* ", "^a$ "], 2),
        ("said\nhi, you, and you\nyes, no\nthe cat, the dog\nwell, then, no\nyes, no\n", ["said"], 5),
        ('a,b\n"say \\"hi\\", you",1.5\nx,2\n', ["a", "b"], 2),
        ("a,b\npending,\n1,2.5\n2,3\n4,1\n5,7\n", ["a", "b"], 5),
        ("stage,n\nTotal,1.5\npart,2\nTotal,3\n", ["stage", "n"], 3),
    ],
)
def test_header_and_rows_are_found(text, names, n_rows, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    items = read(tmp_path / "a.csv")
    assert (list(uses(items)), len(items)) == (names, n_rows)


def test_spelled_numbers():
    spelled = {"1,234.5": 1234.5, "1.234,5": 1234.5, "1\xa0234,5": 1234.5, "1'234.5": 1234.5, "(17)": -17}
    spelled |= {
        "17-": -17,
        "−17": -17,
        "１７": 17,
        "-$1.5": -1.5,
        "1,5 €": 1.5,
        "12,34,567": 1234567,
        "1E3": 1e3,
    }
    spelled |= {"1,234": 1234, "1-2": np.nan, "A12": np.nan, "5k": 5000, "5m": np.nan, "1.2.3": np.nan}
    np.testing.assert_array_equal(read_numbers(pl.Series(list(spelled))), list(spelled.values()))


def test_spelled_dates():
    noon = ["2024-02-03T12:00:00Z", "2024-02-03 13:30+01:30", "3/2/24 12:00 PM", "3rd February 2024 12:00"]
    noon += ["Sat, 03 Feb 2024 07:00:00 -0500", "Feb. 3, 2024 12:00", "2024年2月3日 12:00", "03-Feb-24 12:00"]
    noon += ["3. Februar 2024 12:00", "3 févr. 2024 12:00"]
    days = (date(2024, 2, 3) - date(1970, 1, 1)).days
    found = read_dates(pl.Series([*noon, "2024-02", "06:00", "31/02/2024", "soon"]))
    np.testing.assert_allclose(found, [days + 0.5] * len(noon) + [days - 2, 0.25, np.nan, np.nan], rtol=1e-12)


def test_another_column_settles_the_order_of_day_and_month(tmp_path):
    start, end = ["01/02/2024", "02/01/2024", "03/03/2024"], ["01/20/2024", "02/21/2024", "03/03/2024"]
    items = read(save_columns(tmp_path / "a.csv", start=start, end=end))
    np.testing.assert_allclose(features_of(items, "start")[:, 0], standardised([2, 32, 63]), atol=1e-6)


def test_json_records_may_nest_and_vary(tmp_path):
    (tmp_path / "a.jsonl").write_text(
        '{"u": {"age": 1.50}, "t": ["a"]}\n{"u": {"age": NaN}, "n": 7}\n{"u": null}\n'
    )
    assert read(tmp_path / "a.jsonl").preview([0, 1], 0) == [
        {"u.age": "1.50", "t": "[a]", "n": ""},
        {"u.age": "NaN", "t": "", "n": "7"},
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"a,b\n", "no data rows"),
        ("a.csv", b"d,x\n01/02/2024,1\n03/04/2024,2\n", "'d': '01/02/2024' has either the day or the month"),
        ("a.csv", b"n;x\n1.234;a\n567;b\n", "'n': '1.234' has either a decimal or a thousands mark"),
        ("a.csv", b'a,b\n1,"x\n2,y\n', "quote"),
        ("a.csv", b"a,b\n" + b"1,x\n" * 200 + b"2,x,y\n", "row 202 has 3 cells for 2 columns"),
        ("a.csv", b"a,b\n1,x\n2,x,y\n3,x\n4,x\n5,y\n", "row 3 has 3 cells for 2 columns"),
        ("a.csv", bytes(range(256)) * 9, "not a text file"),
        ("a.csv", b"id\na1\na2\na3\n", "no column is left"),
        ("a.csv", b"x," * MAX_COLUMNS + b"x\n" + b"1," * MAX_COLUMNS + b"1\n", "the limit is 20,000"),
        ("a.csv.gz", gzip.compress(b"a,b\n1,2\n" * 99)[:-20], "cannot be read"),
        ("a.jsonl", b'{"a": 1}\n{"a": \n', "line 2"),
        ("a.jsonl", b'[{"a": 1}]\n', "line 1 is not a JSON object"),
        ("a.parquet", b"not parquet at all", "cannot be read"),
        ("a.xlsx", b"a,b\n1,2\n", "not a readable xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_line(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message) as caught:
        read(tmp_path / name)
    assert "\n" not in str(caught.value)
