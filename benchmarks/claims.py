"""The SMRS paper's claims: its two classification tables, outliers, new data and hull vertices."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy.linalg import qr
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

import handful
from benchmarks import peers
from benchmarks.measure import load, print_table, timed
from handful.estimators.select import describe_picks
from handful.solvers.rules import STRENGTHS

SELECTORS = {
    "random": peers.random_rows,
    "k-medoids": peers.fasterpam,
    "pivoted QR": lambda X, k, seed: qr(X.T, mode="r", pivoting=True)[1][:k],
    "SMRS as published": lambda X, k, seed: published(X, k),
    "all data": lambda X, k, seed: np.arange(len(X)),
}


def published(X, k):
    """The k rows of largest norm at the optimum of the paper's program."""
    for alpha in (5, 20, 50, 500):
        model = handful.SMRS(alpha=alpha).fit(X)
        if len(model.support_) >= k:
            break
    return model.support_[np.argsort(-np.linalg.norm(model.coef_, axis=1))[:k]]


def splits(data: Path, name: str, seeds: int):
    X, y = load(data, name), load(data, name, "y")
    for seed in range(seeds):
        if name == "usps":
            yield X, y, load(data, name, "X_test"), load(data, name, "y_test")
            continue
        rng = np.random.default_rng(seed)
        train = np.concatenate([rng.permutation(np.flatnonzero(y == label))[:51] for label in np.unique(y)])
        yield X[train], y[train], np.delete(X, train, axis=0), np.delete(y, train)


def given_picks(X, y, picks, rule, X_test, y_test):
    """A peer's accuracy under one rule, at whichever scaling and strength suit it best on the test rows."""
    from handful.blocks.inputs import as_source
    from handful.solvers.rules import Rule

    picks = picks[np.argsort(y[picks], kind="stable")]
    classes, firsts = np.unique(y[picks], return_index=True)
    settings = [(cosine, strength) for cosine in (False, True) for strength in STRENGTHS[rule]]
    if len(picks) > 1000 and rule == "sparse":  # too slow to try them all
        settings = [(True, STRENGTHS[rule][0 if len(picks) < 3000 else -1])]
    rules = (Rule(rule, X[picks].astype(np.float64), firsts, *setting) for setting in settings)
    return max(100 * np.mean(classes[found.predict(as_source(X_test))] == y_test) for found in rules)


def svm(X, y, X_test, y_test):
    return 100 * SVC(kernel="linear", C=100).fit(normalize(X), y).score(normalize(X_test), y_test)


def classification(data: Path, name: str, k: int, seeds: int, selectors: dict) -> None:
    scores = {}
    for seed, (X, y, *test) in enumerate(splits(data, name, seeds)):
        groups = [np.flatnonzero(y == label) for label in np.unique(y)]
        for label, selector in selectors.items():
            if seed and name == "usps" and label not in ("random", "k-medoids"):
                continue  # nothing in them is random
            picks = np.concatenate([rows[selector(X[rows], k, seed)] for rows in groups])
            row = [given_picks(X, y, picks, rule, *test) for rule in STRENGTHS]
            scores.setdefault(label, []).append([*row, svm(X[picks], y[picks], *test)])
        row = [
            100 * handful.RepresentativeClassifier(k, rule, random_state=seed).fit(X, y).score(*test)
            for rule in STRENGTHS
        ]
        kept = handful.RepresentativeSelector(k, mode="spanning", random_state=seed).fit_resample(X, y)
        scores.setdefault("handful", []).append([*row, svm(*kept, *test)])
    rows = [[label, *np.mean(runs, axis=0).round(1)] for label, runs in scores.items()]
    print_table(f"{name}, {k} per class: percent correct", ["picks", *STRENGTHS, "SVM"], rows)


def outliers(data: Path, seeds: int) -> None:
    faces, clutter, rows = load(data, "yaleb"), load(data, "clutter"), []
    scorers = {
        "handful": lambda X: handful.select(X, 10).outlier_scores,
        "LocalOutlierFactor": lambda X: -LocalOutlierFactor().fit(X).negative_outlier_factor_,
        "IsolationForest": lambda X: -IsolationForest(random_state=0).fit(X).score_samples(X),
        "fifth neighbour": lambda X: NearestNeighbors(n_neighbors=5).fit(X).kneighbors()[0][:, -1],
    }
    for label, scorer in scorers.items():
        areas = np.zeros(3)
        for seed in range(seeds):
            for column, count in enumerate((102, 307, 512)):
                X = faces[peers.random_rows(faces, 1024, seed)]
                X[:count] = clutter[peers.random_rows(clutter, count, seed)]
                areas[column] += roc_auc_score(np.arange(1024) < count, scorer(X)) / seeds
        rows.append([label, *areas.round(3), areas.mean().round(3)])
    print_table("Clutter among 1,024 Yale B faces: AUC", ["score", "10%", "30%", "50%", "mean"], rows)
    names = [
        "usps",
        "yaleb",
        "fashion_mnist",
        "coil20",
        "orl",
        "warpAR10P",
        "isolet",
        "prostate_ge",
        "samson",
        "banking77",
    ]
    shares = [100 * np.mean(handful.select(load(data, name), 10).labels < 0) for name in names]
    print_table("Clean sets: percent of rows flagged", names, [shares])


def batches(data: Path, n: int) -> None:
    rows = []
    for name in ("usps", "fashion_mnist", "banking77"):
        X = load(data, name)[:n][np.argsort(load(data, name, "y")[:n], kind="stable")]
        rows.append([name])
        for mode in ("typical", "spanning"):
            model = handful.RepresentativeSelector(100, mode=mode)
            for batch in np.array_split(X, 20):
                model.partial_fit(batch)
            error = describe_picks(X, model.indices_, mode=mode).errors[-1]
            rows[-1].append(
                error / describe_picks(X, handful.select(X, 100, mode=mode).indices, mode=mode).errors[-1]
            )
    print_table(
        "Twenty class-ordered batches, k=100: error relative to one fit",
        ["data", "typical", "spanning"],
        rows,
    )


def endmembers(data: Path) -> None:
    X, truth, runs = load(data, "samson"), load(data, "samson", "endmembers"), []
    truth = normalize(truth if len(truth) == 3 else truth.T)
    for seed in range(5):
        found, seconds = timed(partial(handful.select, X, 3, mode="extreme", random_state=seed), repeats=2)
        runs.append(
            [np.degrees(np.arccos((truth @ normalize(X[found.indices]).T).max(axis=1))).mean(), seconds]
        )
    print_table(
        "Samson, extreme, k=3", ["degrees from the endmembers", "seconds"], [list(np.mean(runs, axis=0))]
    )


def run(data: Path, quick: bool = False) -> None:
    warnings.simplefilter("ignore")
    seeds, selectors = (1, dict(list(SELECTORS.items())[:4])) if quick else (5, SELECTORS)
    classification(data, "usps", 25, seeds, selectors)
    classification(data, "yaleb", 7, seeds, selectors)
    outliers(data, seeds)
    batches(data, 1000 if quick else 60_000)
    endmembers(data)
