from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from scipy.spatial import ConvexHull

from handful import HandfulWarning, select


def convex_error(X, picks):
    H = cp.Variable((len(X), len(picks)), nonneg=True)
    value = cp.Problem(cp.Minimize(cp.sum_squares(H @ X[list(picks)] - X)), [cp.sum(H, axis=1) == 1]).solve()
    return value / (len(X) * X.var(axis=0).sum())


@pytest.mark.parametrize(("n", "k", "m"), [(300, 3, 2), (60_000, 5, 30), (3000, 12, 40)])
def test_planted_corners_are_found_among_mixtures(n, k, m):
    rng = np.random.default_rng(0)
    corners, places = rng.normal(size=(k, m)), rng.choice(n, k, replace=False)
    X = rng.dirichlet(np.ones(k), n) @ corners
    X[places] = corners
    for count in (k, "auto"):
        found = select(X, count, mode="extreme")
        assert set(found.indices) == set(places)
        assert found.errors[-1] < 1e-4


def test_errors_match_cvxpy():
    X = np.random.default_rng(1).normal(size=(60, 5))
    found = select(X, 7, mode="extreme")
    assert found.errors == pytest.approx([convex_error(X, found.indices[:j]) for j in range(1, 8)], rel=1e-3)


def test_near_the_best_choice_of_hull_vertices():
    X = np.random.default_rng(2).normal(size=(25, 2))
    best = min(convex_error(X, picks) for picks in combinations(ConvexHull(X).vertices, 4))
    assert convex_error(X, select(X, 4, mode="extreme").indices) <= 1.02 * best


def test_more_picks_than_vertices():
    X = np.random.default_rng(3).normal(size=(80, 2))
    with pytest.warns(HandfulWarning, match="convex hull"):
        found = select(X, 25, mode="extreme")
    assert len(set(found.indices)) == 25
    assert set(ConvexHull(X).vertices) <= set(found.indices)


def test_errors_are_exact_on_thin_data():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(120, 12)) * 0.4 ** np.arange(12)
    found = select(X, 14, mode="extreme")
    assert found.errors[-1] == pytest.approx(convex_error(X, found.indices), rel=1e-3)
