"""Tables and texts: the whole command beside only reading the file, and what the picks cover."""

import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import handful
from benchmarks.measure import print_table, timed

K = 20
_RUN_COMMAND = "import sys; from handful.cli.main import main; sys.exit(main())"
_READERS = {
    "Polars": "import sys, polars; polars.read_csv(sys.argv[1])",
    "pandas": "import sys, pandas; pandas.read_csv(sys.argv[1])",
    "Polars, Parquet": "import sys, polars; polars.read_parquet(sys.argv[1] + '/*.parquet')",
    "lines": "import sys; open(sys.argv[1], encoding='utf-8').readlines()",
    "TfidfVectorizer": "import sys; from sklearn.feature_extraction.text import TfidfVectorizer; "
    "TfidfVectorizer().fit_transform(open(sys.argv[1], encoding='utf-8'))",
}


def make_table(n: int, rng: np.random.Generator) -> tuple[pl.DataFrame, np.ndarray]:
    """An id, ten numbers, two categories and a date, sorted into K kinds of row."""
    kinds = np.sort(rng.integers(K, size=n))
    numbers = (3 * rng.normal(size=(K, 10))[kinds] + rng.normal(size=(n, 10))).round(3)
    columns = {
        "id": np.arange(n),
        **{f"x{j}": numbers[:, j] for j in range(10)},
        "city": pl.Series(["Oslo", "Lima", "Austin, TX", "Pune"]).gather(kinds % 4),
        "plan": pl.Series(["free", "team", "large"]).gather(kinds % 3),
        "day": np.datetime64("2020-01-01") + 50 * kinds + rng.integers(50, size=n),
    }
    return pl.DataFrame(columns), kinds


def write_texts(path: Path, n: int, rng: np.random.Generator) -> np.ndarray:
    """Lines of 14 words: half from one of K subjects, half from a long tail that all share."""
    kinds = rng.integers(K, size=n)
    letters = rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (50_000, 6))
    words = pl.Series(["".join(word) for word in letters])
    own = 30_000 + 40 * kinds[:, None] + rng.zipf(1.5, (n, 7)) % 40
    chosen = np.hstack([own, rng.zipf(1.2, (n, 7)) % 30_000])
    lines = words.gather(chosen.ravel()).reshape((n, 14)).arr.join(" ")
    lines.to_frame().write_csv(path, include_header=False)
    return kinds


def _process(code: str, *arguments: object) -> tuple[str, float]:
    """What a new Python process prints, and its peak resident memory in MB."""
    peak = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"
    command = [sys.executable, "-c", (peak if os.path.exists("/proc") else "") + code, *map(str, arguments)]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    output, _, status = printed.partition("Name:\t")
    return output, float(status.partition("VmHWM:")[2].split()[0]) / 1e3 if status else np.nan


def _compare(label: str, path: Path, kinds: np.ndarray, readers: list[str]) -> list[list]:
    pick = ("pick", path, "-k", K, "-o", path.parent / "out")
    (listing, memory), seconds = timed(lambda: _process(_RUN_COMMAND, *pick), repeats=3)
    found = len({kinds[int(line.split()[1])] for line in listing.splitlines()[1:]})
    rows = []
    for reader in readers:
        (_, their_memory), theirs = timed(lambda code=_READERS[reader]: _process(code, path), repeats=3)
        rows.append(
            [label, seconds, memory, f"{found} of {K}", reader, theirs, their_memory, seconds / theirs]
        )
    return rows


def _speed(folder: Path, quick: bool) -> None:
    rng, rows = np.random.default_rng(0), []
    for n in [500] if quick else [1_000, 2_000_000]:
        table, kinds = make_table(n, rng)
        table.write_csv(path := folder / "table.csv")
        size = f"{n:,} rows, {path.stat().st_size / 1e6:.3g} MB"
        rows += _compare(f"CSV, {size}", path, kinds, ["Polars", "pandas"])
    (folder / "shards").mkdir()
    for number, shard in enumerate(table.iter_slices(n // 4)):
        shard.write_parquet(folder / "shards" / f"{number}.parquet")
    rows += _compare(f"4 Parquet shards, {n:,} rows", folder / "shards", kinds, ["Polars, Parquet"])
    for n in [500] if quick else [1_000, 500_000]:
        kinds = write_texts(path := folder / "texts.txt", n, rng)
        size = f"{n:,} lines, {path.stat().st_size / 1e6:.3g} MB"
        rows += _compare(f"text, {size}", path, kinds, ["lines", "TfidfVectorizer"])
    header = ["Input", "handful pick, s", "MB", "Kinds found", "Only reading with", "s", "MB", "Time ratio"]
    print_table(f"The whole command with k={K}, report included, each in a new process", header, rows)


def _coverage(path: Path, quick: bool) -> None:
    from sklearn.feature_extraction.text import TfidfVectorizer

    with path.open(encoding="utf-8", newline="") as file:
        texts, intents = map(np.array, zip(*list(csv.reader(file))[1:], strict=True))
    plain, rng, rows = TfidfVectorizer(sublinear_tf=True).fit_transform(texts), np.random.default_rng(0), []
    for k in [30] if quick else [30, 77, 150]:
        ours, theirs = handful.pick(path, k, text_column="text"), handful.select(plain, k, metric="cosine")
        row = [k, np.mean([len(set(rng.choice(intents, k, replace=False))) for _ in range(100)])]
        for result in (ours, theirs):
            picked = intents[result.indices]
            row += [len(set(picked)), np.mean(picked[result.labels] == intents)]
        rows.append(row)
    header = ["k", "Intents, random", "Intents, ours", "Same intent as its pick, ours"]
    header += ["Intents, on scikit-learn's TF-IDF", "Same intent as its pick, on scikit-learn's TF-IDF"]
    print_table("banking77 test questions (77 intents), with no model", header, rows)


def run(data: Path, quick: bool = False) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _speed(Path(folder), quick)
    _coverage(data / "tables" / "banking77_test.csv", quick)
