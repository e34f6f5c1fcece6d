"""Every mode, option and estimator at three sizes and two widths, on generated rows.

Each cell is seconds, then that time over one float32 pass against 100 rows (at least a millisecond).
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import handful
from benchmarks import peers
from benchmarks.measure import print_table, timed
from handful import select


def in_batches(X, y):
    model = handful.RepresentativeSelector(20)
    for batch in np.array_split(X, 4):
        model.partial_fit(batch)


def command(folder):
    arguments = ["pick", str(folder / "rows.npy"), "-k", "20", "-o", str(folder / "out")]
    subprocess.run([sys.executable, "-m", "handful", *arguments], capture_output=True, check=True)


JOBS = {
    **{f"typical, k={k}": lambda X, y, k=k: select(X, k) for k in (5, 100, 1000, 5000, "auto")},
    **{
        f"{mode}, k={k}": lambda X, y, k=k, mode=mode: select(X, k, mode=mode)
        for mode in ("spanning", "extreme")
        for k in (5, 100)
    },
    "cosine, k=20": lambda X, y: select(X, 20, metric="cosine"),
    "by 10 labels, k=5": lambda X, y: select(X, 5, by=y),
    "include, exclude, weights, k=20": lambda X, y: select(
        X, 20, include=range(10), exclude=y == 9, sample_weight=y + 1
    ),
    "RepresentativeSelector(20)": lambda X, y: handful.RepresentativeSelector(20).fit(X),
    "partial_fit, 4 batches": in_batches,
    **{
        f"classifier, {rule}": lambda X, y, rule=rule: (
            handful.RepresentativeClassifier(5, rule).fit(X, y).predict(X)
        )
        for rule in ("neighbor", "subspace", "sparse")
    },
    "SMRS": lambda X, y: handful.SMRS().fit(X),
    "ColumnSelector(5)": lambda X, y: handful.ColumnSelector(5).fit(X),
    "JointSparsePCA(3)": lambda X, y: handful.JointSparsePCA(3).fit(X),
    "JointSparsePCA(3), 6 columns": lambda X, y: handful.JointSparsePCA(3, n_features_to_select=6).fit(X),
}


def run(data: Path, quick: bool = False) -> None:
    shapes = [(n, m) for n in ((100, 1000) if quick else (100, 10_000, 1_000_000)) for m in (10, 256)]
    with tempfile.TemporaryDirectory() as folder:
        jobs = JOBS | {"handful pick, k=20": lambda X, y: command(Path(folder))}
        rows = [[name] for name in jobs]
        for n, m in shapes:
            X, y = peers.clusters(n, m, 30, seed=n + m), np.arange(n) * 10 // n
            np.save(Path(folder) / "rows.npy", X)
            unit = max(timed(partial(np.matmul, X, X[:100].T))[1], 1e-3)
            for row, job in zip(rows, jobs.values(), strict=True):
                seconds = timed(partial(job, X, y), repeats=3, budget=1)[1]
                row.append(f"{seconds:.2g} ({seconds / unit:.0f}x)")
                print(n, m, row[0], row[-1], file=sys.stderr)
    print_table("Seconds, and times one plain pass", ["job", *(f"{n:,} x {m}" for n, m in shapes)], rows)
