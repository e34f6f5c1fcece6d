"""`select` against its peers at four sizes, and the plot of quality against time."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.measure import load, peak_mb, print_table, timed

OURS = {"handful": peers.typical}
MINIBATCH = {"MiniBatchKMeans + nearest row": peers.minibatch}
SAMPLED = {"FasterPAM on 5,000 rows": peers.fasterpam_sample}


def race(title: str, X: np.ndarray, k: int, methods: dict, seeds: int, memory: bool = True) -> list[list]:
    rows = []
    for label, method in methods.items():
        runs = []
        for seed in range(seeds):
            picks, seconds = timed(partial(method, X, k, seed), budget=1.5)
            runs.append(
                [
                    seconds,
                    peers.mean_distance(X, picks),
                    peers.variance_left(X, picks) if k < X.shape[1] else 0,
                ]
            )
        seconds, distance, left = np.mean(runs, axis=0)
        ratio = seconds / rows[0][1] if rows else 1.0
        rows.append(
            [
                label,
                seconds,
                ratio,
                round(peak_mb(partial(method, X, k, 0))) if memory else "",
                distance,
                left,
            ]
        )
    print_table(title, ["method", "seconds", "times ours", "peak MB", "distance", "variance left"], rows)
    return rows


def plot(rows: list[list], title: str, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = figure.subplots(1, 2)
    for axes, column, name in zip(
        panels, (4, 5), ("mean distance to the nearest pick", "variance left"), strict=True
    ):
        for row, marker in zip(rows, "osD^v<P", strict=False):
            colour = "#c2410c" if row[0].startswith("handful") else "#475569"
            axes.plot(row[1], row[column], marker, color=colour, markersize=8, label=row[0])
        axes.set(xscale="log", xlabel="seconds", ylabel=name)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(f"{title}: lower and further left is better")
    figure.savefig(path, dpi=100)


def run(data: Path, quick: bool = False) -> None:
    cut, seeds = (20, 1) if quick else (1, 5)
    X = load(data, "fashion_mnist")[: 60_000 // cut]
    race(f"Fashion-MNIST, {len(X):,} x 784, k=100", X, 100, OURS | MINIBATCH | SAMPLED, 2 * seeds)

    X = X[: 10_000 // cut]
    title = f"Fashion-MNIST, {len(X):,} x 784, k=100"
    others = {"handful, spanning": peers.spanning, "FasterPAM": peers.fasterpam, "apricot": peers.apricot}
    rows = race(title, X, 100, OURS | others | {"KMeans + nearest row": peers.kmeans} | MINIBATCH, seeds)
    if not quick:
        plot(rows, title, Path(__file__).parent.parent / "docs" / "quality-time.png")

    X = peers.clusters(1_000_000 // cut, 384, 2000 // cut)
    X = X[np.random.default_rng(0).permutation(len(X))]
    race(f"Generated clusters, {len(X):,} x 384, k={1000 // cut}", X, 1000 // cut, OURS | MINIBATCH, 1, False)

    X = np.random.default_rng(0).normal(size=(200, 10))
    race("Gaussian rows, 200 x 10, k=5", X, 5, OURS | {"FasterPAM": peers.fasterpam} | MINIBATCH, 10, False)

    command = [str(Path(sys.executable).with_name("handful")), "--help"]
    seconds = timed(partial(subprocess.run, command, capture_output=True, check=True))[1]
    print_table("Start-up", ["command", "seconds"], [["handful --help", seconds]])
