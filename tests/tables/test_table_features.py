"""What each kind of column becomes, in one batch and in later ones."""

import json

import numpy as np
import polars as pl
import pytest
from tables.table_files import HEADER, customers, features_of, read, save, save_columns, standardised, uses

from handful.errors import InputError
from handful.readers.tabular import delimited, features, store

RNG = np.random.default_rng(0)
X = RNG.normal(size=300).round(4)


def test_each_column_says_how_it_was_used(tmp_path):
    n = len(X)
    path = save_columns(
        tmp_path / "a.csv",
        row=range(n),
        CustomerID=RNG.integers(10**6, size=n),
        code=[f"{i:04}" for i in RNG.permutation(5 * n)[:n]],
        email=[f"u{i}@example.org" for i in range(n)],
        store_id=RNG.integers(3, size=n),
        paid=RNG.integers(10**6, size=n),
        metres=["n/a" if i % 10 == 0 else x for i, x in enumerate(X)],
        level=["pending" if i % 5 == 0 else x for i, x in enumerate(X)],
        nothing=[""] * n,
        day=np.datetime64("2024-01-01") + np.arange(n),
        gene=RNG.choice(["AA", "Aa", "aa"], n),
        remark=[" ".join(RNG.choice(["late", "card", "lost", "paid", "twice", "again"], 7)) for _ in X],
        secret=X,
    )
    assert uses(read(path, ignore=("Secret",))) == {
        **dict.fromkeys(["row", "CustomerID", "code"], "ignored: an id"),
        "email": "ignored: an id or name, as most values differ",
        "store_id": "category, 3 values",
        "paid": "number, standardised",
        "metres": "number, standardised; 10% blank",
        "level": "number, standardised; 20% blank, counting unreadable cells such as 'pending'",
        "nothing": "ignored: empty",
        "day": "date, standardised",
        "gene": "category, 3 values",
        "remark": "free text, by its words",
        "secret": "ignored, as asked",
    }


@pytest.mark.parametrize(("factor", "shift"), [(1e-12, 0), (1e200, 0), (1, 1.7e9)])
def test_units_do_not_matter(factor, shift, tmp_path):
    items = read(save_columns(tmp_path / "a.csv", x=X * factor + shift))
    np.testing.assert_allclose(items.features[:, 0], standardised(X), atol=1e-5)


def test_a_wild_value_stands_out_without_flattening_the_rest(tmp_path):
    scores = read(save_columns(tmp_path / "a.csv", x=[*X, 1e300])).features[:, 0]
    np.testing.assert_allclose(scores[:-1], standardised(X), atol=1e-5)
    assert 20 < scores[-1] < 1000


def test_a_rare_flag_counts_about_as_much_as_a_category(tmp_path):
    flags = read(save_columns(tmp_path / "a.csv", x=X, flag=[1] + [0] * 299))
    assert np.ptp(features_of(flags, "flag")) == pytest.approx(2)


def test_a_blank_is_neither_zero_nor_typical(tmp_path):
    rows = features_of(read(save_columns(tmp_path / "a.csv", x=["", *(X + 50)], y=[0, *X])), "x")
    assert rows[0].tolist() == [0, 1]
    np.testing.assert_allclose(rows[1:], np.c_[standardised(X), np.zeros(len(X))], atol=1e-5)


def test_many_categories_stay_narrow_and_apart(tmp_path):
    rows = read(save_columns(tmp_path / "a.csv", kind=[f"k{i}" for i in range(300)] * 3)).features
    assert rows.shape[1] == 64
    np.testing.assert_array_equal(rows[:300], rows[300:600])
    assert (rows[:300] @ rows[:300].T - np.eye(300)).max() < 0.7


def test_embedding_columns_keep_their_geometry_in_any_format(tmp_path):
    vectors = (RNG.normal(size=(40, 6)) * [9, 1, 1, 1, 1, 0.1] + 5).round(3).astype(np.float32)
    pl.DataFrame({"e": vectors}).write_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"e": row}) for row in vectors.tolist()))
    save_columns(tmp_path / "a.csv", id=range(40), e=vectors.tolist())
    save_columns(tmp_path / "b.csv", id=range(40), e=list(vectors))
    for name in ("a.parquet", "a.jsonl", "a.csv", "b.csv"):
        rows = read(tmp_path / name).features[:, :6]
        moved, wanted = rows - rows[0], vectors - vectors[0]
        np.testing.assert_allclose(moved / moved.std(), wanted / wanted.std(), atol=1e-4, err_msg=name)


def test_every_parquet_type_is_read_and_shown(tmp_path):
    n = pl.Series("n", [3, 1, 4, 1, None, 9])
    table = pl.DataFrame([n]).with_columns(
        decimal=pl.col("n").cast(pl.Decimal(9, 2)),
        zoned=pl.col("n").cast(pl.Datetime("ms", "Europe/Oslo")),
        lasted=pl.col("n").cast(pl.Duration("ms")),
        clock=(pl.col("n") * 10**9).cast(pl.Time),
        kind=pl.col("n").cast(pl.String).cast(pl.Categorical),
        raw=pl.col("n").cast(pl.String).cast(pl.Binary),
        record=pl.struct("n"),
        tags=pl.concat_list(pl.lit("a"), pl.col("n").cast(pl.String)),
        void=None,
    )
    table.write_parquet(tmp_path / "a.parquet")
    items = read(tmp_path / "a.parquet")
    for name in ("decimal", "zoned", "lasted", "clock"):
        np.testing.assert_allclose(features_of(items, name), features_of(items, "n"), atol=1e-6, err_msg=name)
    assert items.preview([0], 0)[0]["record"] == '{"n": 3}'
    assert (
        pl.read_parquet(tmp_path / items.export([4, 0], [1, 5], tmp_path)[0])
        .drop("weight")
        .equals(table[[4, 0]])
    )


def test_by_joins_spellings_and_takes_no_part_in_the_features(tmp_path):
    items = read(save_columns(tmp_path / "a.csv", Sex=["Male", "MALE ", "", "female"], x=X[:4]), by="sex")
    assert items.groups.tolist() == ["Male", "Male", "", "female"]
    assert items.features.shape == (4, 1)


def test_limits_and_unknown_columns(tmp_path, monkeypatch):
    path = save_columns(tmp_path / "a.csv", amount=X, kind=list("abcdef") * 50)
    with pytest.raises(InputError, match="no column 'amont'; the nearest are 'amount'"):
        read(path, ignore=("amont",))
    monkeypatch.setattr(features, "MAX_GROUPS", 100)
    with pytest.raises(InputError, match="more than 100 values"):
        read(path, by="amount")
    monkeypatch.setattr(features, "MAX_FEATURES", 5)
    with pytest.raises(InputError, match="7 features; the limit is 5"):
        read(path)


def test_a_later_batch_gets_the_first_batchs_features(tmp_path):
    rows = customers()
    first = read(save(tmp_path / "a.csv", [HEADER, *rows]))
    encoding = json.loads(json.dumps(first.encoding))
    later = [
        [i, city.upper(), day, paid.replace(".", ","), *rest, "x"] for i, city, day, paid, *rest in rows[:9]
    ]
    later += [["900", city, *later[0][2:]] for city in ("Lima", "Lima", "Quito")]
    table = [row[::-1] for row in [[*map(str.title, HEADER), "extra"], *later]]
    second = read(save(tmp_path / "b.csv", table, delimiter=";"), encoding=encoding)
    np.testing.assert_allclose(second.features[:9], first.features[:9], atol=1e-6)
    lima, again, quito = features_of(second, "City")[9:]
    assert lima.tolist() == again.tolist() != quito.tolist()
    assert np.linalg.norm(features_of(first, "city") - lima, axis=1).min() >= 1
    assert second.encoding == encoding
    assert uses(second)["extra"] == "ignored: not in the first batch"


def test_a_later_batch_that_does_not_fit_is_refused(tmp_path):
    encoding = read(save_columns(tmp_path / "a.csv", x=X, mass=[f"{x} kg" for x in X])).encoding
    with pytest.raises(InputError, match="'mass' of the earlier batches is missing"):
        read(save_columns(tmp_path / "b.csv", x=X), encoding=encoding)
    with pytest.raises(InputError, match="held numbers in kg"):
        read(save_columns(tmp_path / "b.csv", x=X, mass=[f"{x} lb" for x in X]), encoding=encoding)


def test_a_table_on_disk_equals_the_table_in_memory(tmp_path, monkeypatch):
    rows = sorted(customers(5000), key=lambda row: float(row[3]))
    path = save(tmp_path / "a.csv", [HEADER, *rows])
    monkeypatch.setattr(store, "SAMPLE_ROWS", 2000)
    whole = read(path)
    for name, value in {"MEMORY_BYTES": 100_000, "_PIECE_BYTES": 1, "_BLOCK_BYTES": 1}.items():
        monkeypatch.setattr(store, name, value)
    monkeypatch.setattr(delimited, "BLOCK_CHARS", 20_000)
    pieces = read(path)
    assert isinstance(pieces.features, np.memmap)
    np.testing.assert_array_equal(pieces.features, whole.features)
    balances = standardised([row[3] for row in rows])  # the file is sorted, so its start is no fair sample
    np.testing.assert_allclose(features_of(pieces, "balance")[:, 0], balances, atol=0.15)
    wanted = [4999, 0, 2500, 0]
    assert [list(row.values()) for row in pieces.preview(wanted, 0)] == [rows[i] for i in wanted]


def test_a_folder_of_shards_is_one_table(tmp_path):
    table = pl.DataFrame({"x": X, "n": RNG.integers(9, size=300), "site": ["a"] * 100 + ["b"] * 200})
    table.write_parquet(tmp_path / "whole.parquet")
    parts = {
        "site=a": table[:100, :2],
        "site=b": table[100:].select(pl.col("n").cast(float), "x"),
        "_log": table,
    }
    for name, part in parts.items():
        (tmp_path / "shards" / name).mkdir(parents=True)
        part.write_parquet(tmp_path / "shards" / name / "part.parquet")
    shards = read(tmp_path / "shards")
    np.testing.assert_array_equal(shards.features, read(tmp_path / "whole.parquet").features)
    assert shards.describe([100])[0]["path"] == str(tmp_path / "shards" / "site=b" / "part.parquet")
    with pytest.raises(InputError, match="lacks the column 'site'"):
        read(tmp_path / "whole.parquet", tmp_path / "shards" / "site=a" / "part.parquet")
