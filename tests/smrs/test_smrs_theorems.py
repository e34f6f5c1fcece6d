"""The paper's claims at epsilon = 0, where they hold and where they do not."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull

from handful import SMRS

pytestmark = pytest.mark.filterwarnings("error")


def cloud(m, seed=0):
    return np.random.default_rng(seed).uniform(size=(60, m))


@pytest.mark.parametrize("q", [2, np.inf])
@pytest.mark.parametrize("m", [2, 3, 4])
def test_theorem_1_finds_exactly_the_vertices(m, q):
    X = cloud(m)
    model = SMRS(epsilon=0, nonnegative=True, q=q).fit(X)
    assert set(model.support_) == set(ConvexHull(X).vertices)
    assert model.coef_[:, model.support_] == pytest.approx(np.eye(len(model.support_)))
    assert np.delete(model.coef_, model.support_, axis=1).max() < 1
    assert model.coef_.T @ X[model.support_] == pytest.approx(X, abs=1e-5)


def test_theorem_1_skips_points_on_faces_and_copies():
    grid = np.indices((4, 4)).reshape(2, -1).T
    assert SMRS(epsilon=0, nonnegative=True).fit(np.vstack([grid, grid])).support_.tolist() == [0, 3, 12, 15]


def test_theorem_1_fails_under_a_penalty():
    X = cloud(2)
    assert set(SMRS(nonnegative=True).fit(X).support_) != set(ConvexHull(X).vertices)


@pytest.mark.parametrize("m", [2, 3, 4])
def test_theorem_2_finds_spanning_vertices(m):
    X = cloud(m)
    support = SMRS(epsilon=0).fit(X).support_
    assert set(support) < set(ConvexHull(X).vertices)
    assert np.linalg.matrix_rank(X[support] - X[support[0]]) == m


@pytest.mark.parametrize("q", [2, np.inf])
def test_theorem_2_finds_the_corners_of_a_simplex(q):
    rng = np.random.default_rng(0)
    X = np.vstack([np.eye(4), rng.dirichlet(np.ones(4), 40)]) @ rng.normal(size=(4, 9))
    model = SMRS(epsilon=0, q=q).fit(X)
    if q == 2:
        assert model.support_.tolist() == [0, 1, 2, 3]
    else:  # there are ties, so the corners' value is only a bound
        assert model.objective_ <= 4 * (1 + 1e-6)


def subspaces(dims, rng, shifted):
    parts = [
        rng.normal(size=(25, d)) @ rng.normal(size=(d, 20)) + shifted * rng.normal(size=20) for d in dims
    ]
    return np.vstack(parts), np.repeat(np.arange(len(dims)), 25)


@pytest.mark.parametrize("shifted", [False, True])
def test_theorem_3_picks_from_every_subspace(shifted):
    X, labels = subspaces([2, 3, 4], np.random.default_rng(0), shifted)
    model = SMRS(epsilon=0).fit(X)
    assert np.all(np.bincount(labels[model.support_]) >= [2, 3, 4])
    if shifted:  # affinely independent
        assert np.abs(model.coef_[labels[model.support_, None] != labels]).max() < 1e-6


def test_theorem_3_mixes_subspaces_that_share_a_point():
    model = SMRS(epsilon=0).fit(np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]))
    assert np.abs(model.coef_[:2, 2:]).max() > 0.1


def test_independent_outliers_represent_only_themselves():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(5, 20)), subspaces([2, 3], rng, True)[0]])
    model = SMRS(epsilon=0).fit(X)
    assert model.coef_[:5] == pytest.approx(np.eye(5, len(X)), abs=1e-6)
    assert model.outliers_.tolist() == [0, 1, 2, 3, 4]
    assert model.representatives_.min() >= 5
