"""Tables and texts through the whole job, and the commands of their guides."""

import csv
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from tables.table_files import HEADER, customers, save, save_columns, sentences

import handful
from handful.cli.main import main
from handful.errors import InputError

GUIDES = Path(__file__).resolve().parents[2] / "docs" / "guides"


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HANDFUL_CACHE_DIR", str(tmp_path / "cache"))


def test_a_messy_table_gives_one_original_row_of_each_kind():
    rng = np.random.default_rng(0)
    kind = rng.integers(4, size=400)
    path = save_columns(
        Path("a.csv"),
        id=[f"{i:03}" for i in range(400)],
        tiny=(kind % 2 + rng.normal(0, 0.05, 400)) * 1e-6,
        huge=["" if i % 40 == 0 else 1e9 * (k // 2 + rng.normal(0, 0.05)) for i, k in enumerate(kind)],
        day=np.datetime64("2020-01-01") + 300 * kind + rng.integers(30, size=400),
        shop=np.array(["<script>", "=1+1"])[kind // 2],
        nothing=[""] * 400,
    )
    with path.open("a") as file:
        file.write("400,1e3,0,2020-01-01,<script>,\n")
    result = handful.pick(path, 4, out="out")
    assert sorted(kind[result.indices]) == [0, 1, 2, 3]
    assert result.outliers[0]["index"] == 400
    original = list(csv.reader(path.read_text().splitlines()))[1:]
    written = list(csv.reader(Path("out/picks.csv").read_text().splitlines()))[1:]
    for pick, row in zip(result.picks, written, strict=True):
        assert [cell.removeprefix("'") for cell in row] == [*original[pick["index"]], str(pick["weight"])]
        assert not row[4].startswith("=")
    page = result.report.read_text("utf-8")
    assert "<script>" not in page
    assert all(use in page for use in ("ignored: an id", "ignored: empty", "date, standardised"))


def test_a_german_windows_file_gives_the_same_picks():
    rows = customers(300)
    german = [[i, c, ".".join(d.split("-")[::-1]), b.replace(".", ","), *rest] for i, c, d, b, *rest in rows]
    clean = save(Path("a.csv"), [HEADER, *rows])
    other = save(Path("b.csv"), [HEADER, *german], "cp1252", delimiter=";", lineterminator="\r\n")
    assert handful.pick(other, 8).indices.tolist() == handful.pick(clean, 8).indices.tolist()


@pytest.fixture
def planted():
    """Three sources of variation, each measured more than once, and columns that add nothing."""
    rng = np.random.default_rng(0)
    a, b, shop = rng.normal(size=300), rng.normal(size=300), rng.integers(3, size=300)
    return save_columns(
        Path("a.csv"),
        id=range(300),
        metres=a,
        feet=a * 3.28,
        mass=b,
        load=b + rng.normal(0, 0.1, 300),
        shop=np.array(["north", "south", "east"])[shop],
        rent=np.array([5, 9, 20])[shop] + rng.normal(0, 0.1, 300),
        country=["NO"] * 300,
        remark=sentences(300)[0],
    )


def test_original_columns_are_ranked_with_reasons(planted):
    ranking = handful.rank_columns(planted, out="out")
    assert len(ranking) == 3
    assert all(set(ranking.names) & source for source in ({"metres", "feet"}, {"mass", "load"}, {"shop"}))
    assert ranking.errors[-1] < 0.01
    assert (ranking.dropped["id"], ranking.dropped["country"]) == ("ignored: an id", "constant")
    assert ranking.dropped["remark"] == "ignored: free text"
    assert {"a copy of metres", "a copy of feet"} & set(ranking.dropped.values())
    manifest = json.loads(Path("out/selection.json").read_text())
    assert [column["name"] for column in manifest["columns"]] == ranking.names


def test_errors_are_those_of_least_squares(planted):
    ranking = handful.rank_columns(planted, 2, include="RENT", exclude=["metres", "id"], ignore="country")
    assert ranking.names[0] == "rent"
    assert "metres" not in ranking.names
    X = ranking.items.features - ranking.items.features.mean(axis=0, dtype=float)
    blocks = {column.name: X[:, column.features] for column in ranking.items.columns if column.features}
    kept = np.hstack([blocks[name] for name in ranking.names])
    left = [np.sum((B - kept @ np.linalg.lstsq(kept, B)[0]) ** 2) / np.sum(B**2) for B in blocks.values()]
    assert ranking.errors[-1] == pytest.approx(np.mean(left), abs=1e-5)


def test_jspca_keeps_a_column_of_each_source(planted):
    names = set(handful.rank_columns(planted, 3, method="jspca", n_components=3).names)
    assert all(names & source for source in ({"metres", "feet"}, {"mass", "load"}, {"shop", "rent"}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "at least 1"),
        ({"include": "id"}, "cannot be included"),
        ({"exclude": "colour"}, "no column 'colour'"),
        ({"method": "jspca", "include": "rent"}, "only to the method"),
    ],
)
def test_bad_options_are_refused(options, message, planted):
    with pytest.raises(InputError, match=message):
        handful.rank_columns(planted, **options)


@pytest.mark.parametrize(
    ("page", "models"),
    [("tables.md", False), ("text.md", False), pytest.param("text.md", True, marks=pytest.mark.models)],
)
def test_the_guides_commands_run(page, models, capsys):
    texts, topics = sentences()
    save(Path("customers.csv"), [HEADER, *customers()])
    save_columns(Path("tickets.csv"), message=texts, team=topics)
    Path("questions.txt").write_text("\n".join(texts))
    blocks = re.findall(r"```sh\n(.*?)```", (GUIDES / page).read_text("utf-8"), re.DOTALL)
    commands = [line for line in "".join(blocks).splitlines() if ("--model" in line) == models]
    assert commands
    for command in commands:
        assert main(shlex.split(command)[1:]) == 0, command
        printed = capsys.readouterr()
        assert (printed.out.split()[0], printed.err) == ("rank", ""), command
