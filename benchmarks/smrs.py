"""`handful.SMRS` against the paper's ADMM, and against the cost of one matrix product."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import admm
from benchmarks.measure import load, peak_mb, print_table, timed
from handful import SMRS

FORMS = [  # with the seconds after which ADMM is stopped
    ("q=2", {}, 110),
    ("q=inf", {"q": np.inf}, 80),
    ("nonnegative", {"nonnegative": True}, 40),
]


def against_admm(X: np.ndarray) -> None:
    rows = []
    for name, options, seconds in FORMS:
        model, ours = timed(partial(SMRS(**options).fit, X), repeats=9)
        peer, theirs = timed(partial(admm.solve, X, seconds=seconds, **options), repeats=1)
        at_least = "" if peer.converged else "over "
        rows.append(
            [
                name,
                ours,
                f"{at_least}{theirs:.3g}",
                f"{at_least}{theirs / ours:.0f}x",
                model.dual_gap_,
                f"{peer.objective / model.objective_ - 1:+.1e}",
                len(model.support_),
                np.count_nonzero(peer.norms),
            ]
        )
    header = [
        "form",
        "SMRS, s",
        "ADMM, s",
        "ratio",
        "our gap",
        "ADMM's excess objective",
        "our rows",
        "ADMM's",
    ]
    print_table(f"SMRS on {len(X):,} USPS rows, alpha=5 ('over': ADMM was stopped early)", header, rows)


def against_product(X: np.ndarray) -> None:
    model, ours = timed(partial(SMRS().fit, X), repeats=3)
    _, product = timed(lambda: X.T @ X)
    header = ["SMRS, s", "float32 X.T @ X, s", "ratio", "gap", "rows", "peak MB"]
    row = [
        ours,
        product,
        ours / product,
        model.dual_gap_,
        len(model.support_),
        peak_mb(partial(SMRS().fit, X)),
    ]
    print_table(f"SMRS certified on Fashion-MNIST, {len(X):,} x {X.shape[1]}", header, [row])


def run(data: Path, quick: bool = False) -> None:
    against_admm(load(data, "usps")[: 200 if quick else 2000])
    against_product(load(data, "fashion_mnist")[: 5000 if quick else None])
