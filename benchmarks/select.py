"""`select` beside its peers on 5,000 rows of three data sets: time, memory and quality."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import admm, peers
from benchmarks.measure import load, peak_mb, print_table, timed

METHODS = {
    "FasterPAM": peers.fasterpam,
    "handful, typical": peers.typical,
    "handful, spanning": peers.spanning,
    "KMeans + nearest row": peers.kmeans,
    "MiniBatchKMeans + nearest row": peers.minibatch,
    "apricot": peers.apricot,
    "random": peers.random_rows,
}
HEADER = ["method", "seconds", "peak MB", "distance", "variance left", "1-NN %", "logistic %"]


def compare(data: Path, name: str, n: int, k: int, methods: dict, seeds: int) -> None:
    X, y, X_test, y_test = (load(data, name, key) for key in ("X", "y", "X_test", "y_test"))
    rows = []
    for label, method in methods.items():
        runs = []
        for seed in range(seeds):
            some = peers.random_rows(X, n, 100 + seed)
            part = X[some]
            picks, seconds = timed(partial(method, part, k, seed), repeats=2, budget=0.5)
            quality = peers.mean_distance(part, picks), peers.variance_left(part, picks)
            runs.append([seconds, *quality, *peers.accuracies(part[picks], y[some][picks], X_test, y_test)])
        seconds, *rest = np.mean(runs, axis=0)
        rows.append(
            [label, seconds, round(peak_mb(partial(method, part, k, 0))) if seconds < 20 else "", *rest]
        )
    first = rows[0][3:5]
    for row in rows:
        row[3:5] = np.divide(row[3:5], first)
    print_table(f"{name}, {n:,} rows, k={k}; distance and variance relative to FasterPAM", HEADER, rows)


def intents(data: Path, seeds: int) -> None:
    X, y = load(data, "banking77"), load(data, "banking77", "y")
    methods = {"handful": peers.typical, "MiniBatchKMeans": peers.minibatch, "random": peers.random_rows}
    found = [
        np.mean([len(set(y[method(X, 150, seed)])) for seed in range(seeds)]) for method in methods.values()
    ]
    print_table("Intents of 77 that 150 picks of the banking77 embeddings cover", list(methods), [found])


def run(data: Path, quick: bool = False) -> None:
    warnings.simplefilter("ignore")
    n, k, seeds = (500, 20, 1) if quick else (5000, 100, 5)
    for name in ("usps", "fashion_mnist", "banking77"):
        compare(data, name, n, k, METHODS, seeds)
    intents(data, seeds)
    # The paper's method holds N x N unknowns, so it gets fewer rows.
    few = dict(list(METHODS.items())[:3]) | {
        "the paper's ADMM, top k": lambda X, k, seed: admm.ranked_rows(X)[:k]
    }
    compare(data, "usps", n // 10, k // 4, few, min(seeds, 3))
