"""The original rows come back unchanged, stay text in spreadsheets, and are found again."""

import csv
import json
from datetime import date

import numpy as np
import pytest
import xlsxwriter
from python_calamine import load_workbook
from tables.table_files import HEADER, customers, read, save, save_columns

from handful.errors import InputError


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.mark.parametrize(("encoding", "delimiter"), [("utf-8-sig", ","), ("cp1252", ";"), ("cp1250", ";")])
def test_rows_come_back_byte_for_byte(encoding, delimiter, tmp_path, out):
    rows = [
        ["weight", "code", "city"],
        ["1.50", "007", "Zürich"],
        ["-2e3", "+12", "a, b"],
        ["", "-", "Kraków"],
    ]
    dialect = {"encoding": encoding, "delimiter": delimiter, "lineterminator": "\r\n"}
    assert (
        read(save(tmp_path / "a.csv", rows, **dialect)).export([2, 0, 1], [5, 3, 1], out) == ["picks.csv"] * 3
    )
    wanted = [[*rows[0], "pick_weight"], [*rows[3], 5], [*rows[1], 3], [*rows[2], 1]]
    assert (out / "picks.csv").read_bytes() == save(tmp_path / "b.csv", wanted, **dialect).read_bytes()


def test_formulas_stay_text_and_have_an_exact_copy(tmp_path, out):
    notes = ["=1+1", "@SUM(A1)", "-2+3+cmd|' /C calc'!A0", "+A1", "\t=1", "-2-3"]
    read(save_columns(tmp_path / "a.csv", **{"=x": np.arange(6) / 2, "note": notes})).export(
        range(6), [1] * 6, out
    )
    written = list(csv.reader((out / "picks.csv").read_text().splitlines()))
    assert written[0][0] == "'=x"
    assert [row[1] for row in written[1:]] == [f"'{note}" for note in notes]
    assert [json.loads(line)["note"] for line in (out / "picks.jsonl").read_text().splitlines()] == notes


def test_a_workbook_comes_back_with_its_types(tmp_path, out):
    rows = [
        ["code", "n", "day", "ok"],
        ["007", 1.5, date(2024, 1, 2), True],
        ["=1+1", 2, date(2024, 3, 4), False],
    ]
    options = {"strings_to_formulas": False, "default_date_format": "yyyy-mm-dd"}
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", options) as book:
        sheet = book.add_worksheet()
        for i, row in enumerate(rows):
            sheet.write_row(i, 0, row)
    name = read(tmp_path / "a.xlsx").export([1, 0], [4, 2], out)[0]
    with load_workbook(out / name) as book:
        written = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert written == [[*rows[0], "weight"], [*rows[2], 4], [*rows[1], 2]]


def test_json_records_come_back_as_written(tmp_path, out):
    (tmp_path / "a.jsonl").write_text('{"a":1.50,"b":{"c":"007"}}\n{}\n{"a":2}\n')
    name = read(tmp_path / "a.jsonl").export([0, 1], [2, 1], out)[0]
    assert (out / name).read_text() == '{"a":1.50,"b":{"c":"007"}, "weight": 2}\n{"weight": 1}\n'


def test_picks_are_found_after_sorting_labelling_and_saving_again(tmp_path):
    rows = customers()
    known = read(save(tmp_path / "a.csv", [[*HEADER, "label"], *([*row, ""] for row in rows)])).describe(
        [6, 20, 59]
    )
    resaved = [[int(row[0]), *row[1:5], row[5].upper(), "cat"] for row in rows[:59]][::-1]
    later = read(save(tmp_path / "b.csv", [[*HEADER, "label"], *resaved]))
    assert later.locate(known) == [52, 38, None]
    assert later.locate(["007", "21", "999"]) == [52, 38, None]


def test_without_an_id_a_list_holds_indices(tmp_path):
    items = read(save_columns(tmp_path / "a.csv", x=[0.5, 1.5, 0.5]))
    assert items.locate(["2", "7"]) == [2, None]
    assert items.locate([{"index": 2, "cells": {"x": "0.5"}}]) == [2]
    with pytest.raises(InputError, match="no id column"):
        items.locate(["Ann"])


def test_own_embeddings_replace_the_columns(tmp_path):
    path = save(tmp_path / "a.csv", [HEADER, *customers()])
    np.save(tmp_path / "e.npy", vectors := np.random.default_rng(0).normal(size=(60, 3)))
    items = read(path, embeddings=tmp_path / "e.npy")
    np.testing.assert_array_equal(items.features, vectors)
    assert items.locate(["007"]) == [6]


@pytest.mark.parametrize("name", ["id", "line"])
def test_a_list_holds_ids_even_if_they_are_ignored(name, tmp_path):
    path = save_columns(tmp_path / "a.csv", **{name: range(1, 21), "x": np.arange(20) / 3})
    assert read(path, ignore=(name,)).locate(["3", "7"]) == [2, 6]


def test_numbers_that_may_be_indices_or_a_columns_values_are_refused(tmp_path):
    items = read(save_columns(tmp_path / "a.csv", customer=range(3, 63, 3), x=np.arange(20) / 3))
    with pytest.raises(InputError, match="'index' or its 'customer'"):
        items.locate(["3", "6"])
    assert items.locate(["3", "7"]) == [3, 7]
    assert items.locate(["3", "60"]) == [0, 19]
    assert items.locate([{"cells": {"index": "6"}}]) == [6]
    assert items.locate([{"cells": {"customer": "6"}}]) == [1]


def test_an_edited_row_is_found_by_its_id_but_another_tables_row_is_not(tmp_path):
    items = read(save(tmp_path / "a.csv", [HEADER, *customers()]))
    known = items.describe([4, 9])
    known[0]["cells"]["city"] = "Bergen"
    assert items.locate(known) == [4, 9]
    assert read(save(tmp_path / "b.csv", [HEADER, *customers(seed=1)])).locate(known) == [None, None]
