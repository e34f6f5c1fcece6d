"""`ColumnSelector` and `JointSparsePCA` beside their peers, on clean data and with 15% junk rows.

A junk row is uniform noise over the data's range. Every method is fitted on all rows and judged on the clean
ones: by the share of their variance left, and by 1-NN accuracy on its output, over five random halves.
"""

import multiprocessing
from functools import partial
from pathlib import Path

import numpy as np
from scipy.linalg import qr
from sklearn.decomposition import PCA, SparsePCA
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from skmatter.feature_selection import CUR

from benchmarks.measure import load, print_table, timed
from handful import ColumnSelector, JointSparsePCA

SETS = ["coil20", "orl", "warpAR10P", "yaleb", "isolet", "usps", "prostate_ge"]
SPARSE_PCA_SETS = ["coil20", "usps"]
JUNK = 0.15


def selectors(k):
    """Each gives the positions of k columns. The peers get centred data, on which they do best."""
    return {
        "ColumnSelector": lambda X: ColumnSelector(k).fit(X).indices_,
        "CUR": lambda X: CUR(n_to_select=k).fit(X - X.mean(axis=0)).selected_idx_,
        "pivoted QR": lambda X: qr(X - X.mean(axis=0), mode="r", pivoting=True)[1][:k],
        "top variance": lambda X: np.argsort(-X.var(axis=0))[:k],
        "random": lambda X: np.random.default_rng(0).choice(X.shape[1], k, replace=False),
    }


def projections(d, k):
    return {
        "PCA": PCA(d, random_state=0),
        "JSPCA, no sparsity": JointSparsePCA(d, 0),
        "JSPCA, defaults": JointSparsePCA(d),
        f"JSPCA, {k} columns": JointSparsePCA(d, n_features_to_select=k),
        "JSPCA, published loss": JointSparsePCA(d, robust="features"),
    }


def corrupted(X):
    """A copy with junk rows, and the mask of the clean ones."""
    rng = np.random.default_rng(0)
    junk = rng.permutation(len(X)) < JUNK * len(X)
    X = X.copy()
    X[junk] = rng.uniform(X.min(), X.max(), (junk.sum(), X.shape[1]))
    return X, ~junk


def left(X, rebuilt):
    return float(
        np.sum((X - rebuilt) ** 2, dtype=np.float64) / np.sum((X - X.mean(axis=0)) ** 2, dtype=np.float64)
    )


def left_by_regression(X, features):
    basis = np.column_stack([features, np.ones(len(X))])
    return left(X, basis @ np.linalg.lstsq(basis, X)[0])


def accuracy(features, y):
    halves = StratifiedShuffleSplit(5, test_size=0.5, random_state=0)
    return float(cross_val_score(KNeighborsClassifier(1, algorithm="brute"), features, y, cv=halves).mean())


def compare_selectors(X, y, clean, k):
    rows = []
    for method, choose in selectors(k).items():
        columns, seconds = timed(partial(choose, X), repeats=3, budget=1.0)
        kept, ours = X[clean][:, columns], rows[0][1] if rows else seconds
        rows.append(
            [method, seconds, seconds / ours, left_by_regression(X[clean], kept), accuracy(kept, y[clean])]
        )
    return rows


def compare_projections(X, y, clean, d, k):
    target, rows = X[clean], []
    best = 1 - PCA(d, svd_solver="arpack").fit(target.astype(np.float64)).explained_variance_ratio_.sum()
    for method, model in projections(d, k).items():
        seconds = timed(partial(model.fit, X), repeats=3, budget=0.5)[1]
        scores = model.transform(target)
        share = left(target, model.inverse_transform(scores))
        used = np.count_nonzero(model.components_.any(axis=0))
        rows.append(
            [method, seconds, used, share, share / best, (1 - share) / (1 - best), accuracy(scores, y[clean])]
        )
    return rows


def _fit_sparse_pca(X, d):
    return timed(partial(SparsePCA(d, random_state=0).fit, X), repeats=1)


def compare_sparse_pca(X, y, d, k, cap):
    """SparsePCA at its defaults, in a process that is stopped after `cap` seconds."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(_fit_sparse_pca, (X[:5, :5], 1))  # imports are not on its clock
        try:
            model, seconds = pool.apply_async(_fit_sparse_pca, (X, d)).get(cap)
        except multiprocessing.TimeoutError:
            model, seconds = None, cap
    ours = [JointSparsePCA(d), JointSparsePCA(d, n_features_to_select=k)]
    ratios = [seconds / timed(partial(estimator.fit, X), repeats=3, budget=1.0)[1] for estimator in ours]
    if model is None:
        return [*(f"over {value:.4g}" for value in (seconds, *ratios)), "stopped", "", ""]
    scores, used = model.transform(X), np.count_nonzero(model.components_.any(axis=0))
    return [seconds, *ratios, used, left_by_regression(X, scores), accuracy(scores, y)]


def run(data: Path, quick: bool = False) -> None:
    d, k, cap = (3, 6, 2.0) if quick else (20, 50, 60.0)
    chosen, projected, raced = [], [], []
    for name in ["usps"] if quick else SETS:
        X, y = load(data, name), load(data, name, "y")
        X, y = (X[:300, ::4], y[:300]) if quick else (X, y)
        for state, (given, clean) in {"clean": (X, np.ones(len(X), bool)), "junk": corrupted(X)}.items():
            chosen += [[name, state, *row] for row in compare_selectors(given, y, clean, k)]
            projected += [[name, state, *row] for row in compare_projections(given, y, clean, d, k)]
        if name in SPARSE_PCA_SETS:
            raced.append([name, *compare_sparse_pca(X, y, d, k, cap)])
    lead = ["data", "rows", "method", "seconds"]
    print_table(f"{k} columns", [*lead, "time / ours", "variance left", "1-NN"], chosen)
    quality = ["variance left", "left / clean PCA's", "explained / clean PCA's", "1-NN"]
    print_table(f"{d} components", [*lead, "columns", *quality], projected)
    ratios = ["time / JSPCA's, defaults", f"time / JSPCA's, {k} columns"]
    print_table(
        f"SparsePCA, {d} components", ["data", "seconds", *ratios, "columns", "variance left", "1-NN"], raced
    )
