"""A guess at the header or at a column's meaning does not cost rows or quantities."""

import numpy as np
import pytest
from tables.table_files import cells, features_of, read, save, save_columns, sentences, standardised, uses

TEXTS = sentences(20)[0]


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ([["text", ""]], [[text, "xy"[i % 2]] for i, text in enumerate(TEXTS)]),
        ([["text", ""]], [[text, text[::-1]] for text in TEXTS]),
        ([["name", "city", ""]], [[f"p{i}", "ABC"[i % 3], "xy"[i % 2]] for i in range(20)]),
        ([["Tickets", ""], ["text", "label"]], [[text, "xy"[i % 2]] for i, text in enumerate(TEXTS)]),
        ([], [["xy"[i % 2], text] for i, text in enumerate(TEXTS)]),
    ],
)
def test_a_table_of_words_keeps_its_first_row(header, rows, tmp_path):
    assert len(read(save(tmp_path / "a.csv", header + rows))) == len(rows)


def test_distinct_whole_numbers_may_be_quantities(tmp_path):
    scattered = np.random.default_rng(0).permutation(400)[:300]
    quantities = {"rank": scattered, "v": scattered, "depth_m": range(300), "Time (s)": range(300)}
    ids = {"n": range(300), "user_id": scattered, "line": np.argsort(scattered), "kept": np.sort(scattered)}
    found = uses(read(save_columns(tmp_path / "a.csv", **quantities, **ids)))
    assert {name for name, use in found.items() if use == "ignored: an id"} == ids.keys()


def test_thousands_and_millions_are_multiplied_out(tmp_path):
    views = ["9.2M", "12k", "220", "$1.5bn", "65", "3K"]
    items = read(save_columns(tmp_path / "a.csv", views=views, length=[f"{i}m" for i in range(1, 13, 2)]))
    values = features_of(items, "views")[:, 0]
    assert "blank" not in uses(items)["views"]
    assert np.argsort(values).tolist() == [4, 2, 5, 1, 0, 3]
    np.testing.assert_allclose(features_of(items, "length")[:, 0], standardised(range(6)), atol=1e-6)
    assert cells(items, "views") == views
