"""Generated tables, and short ways to save and read them."""

import csv
from datetime import date, timedelta

import numpy as np

from handful.readers.items import ReadOptions
from handful.readers.tables import read_tables

HEADER = ["id", "city", "joined", "balance", "visits", "member"]
TOPICS = [
    ["card", "lost", "stolen", "wallet", "blocked", "replace"],
    ["transfer", "pending", "abroad", "delay", "arrive", "recipient"],
    ["login", "password", "reset", "locked", "phone", "code"],
]


def sentences(n=90, seed=0):
    """Texts, and the subject of each."""
    rng = np.random.default_rng(seed)
    topics = rng.integers(len(TOPICS), size=n)
    return [" ".join(["help with my", *rng.choice(TOPICS[topic], 4)]) for topic in topics], topics


def customers(n=60, seed=0):
    """Rows of text, as a clean CSV file holds them."""
    rng = np.random.default_rng(seed)
    return [
        [
            f"{row + 1:03}",
            str(rng.choice(["Zürich", "Málaga", "Oslo"])),
            str(date(2024, 1, 1) + timedelta(int(rng.integers(360)))),
            f"{rng.normal(900, 900):.2f}",
            str(rng.integers(5000)),
            str(rng.choice(["true", "false"])),
        ]
        for row in range(n)
    ]


def save(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return path


def save_columns(path, **columns):
    return save(path, [list(columns), *zip(*columns.values(), strict=True)])


def read(*paths, **options):
    return read_tables(paths, ReadOptions(**options))


def uses(items):
    return {column.name: column.use for column in items.columns}


def features_of(items, name):
    [span] = [column.features for column in items.columns if column.name == name]
    return np.asarray(items.features[:, span.start : span.stop])


def cells(items, name):
    return [record["cells"][name] for record in items.describe(range(len(items)))]


def standardised(values):
    values = np.asarray(values, float)
    return (values - values.mean()) / values.std()
