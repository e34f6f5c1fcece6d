import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning

from handful import HandfulWarning, InputError, JointSparsePCA
from handful.blocks.inputs import as_source
from handful.solvers.columns import jspca, jspca_steps
from handful.solvers.columns.scatter import scatter_of, shifted


def low_rank(seed, n=200, m=30, rank=4, noise=0.3):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, rank)) @ rng.normal(size=(rank, m)) + noise * rng.normal(size=(n, m)) + 3


def error(model, X):
    return np.sum((X - model.inverse_transform(model.transform(X))) ** 2)


def degrees(a, b):
    return np.degrees(subspace_angles(np.atleast_2d(a).T, np.atleast_2d(b).T).max())


def toy(seed):
    rng = np.random.default_rng(seed)
    angle = rng.uniform(0, np.pi)
    along, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    line = np.outer(rng.uniform(-5, 5, 200), along) + 0.2 * rng.normal(size=(200, 2))
    return np.vstack([line, 5 * along + 7 * across + rng.normal(size=(20, 2))]) + 10, along


@pytest.mark.parametrize("seed", range(10))
def test_the_papers_toy(seed):
    X, along = toy(seed)
    model = JointSparsePCA(1).fit(X)
    assert degrees(PCA(1).fit(X).components_, along) > 10
    assert max(degrees(model.components_, along), degrees(model.loadings_, along)) < 2
    assert model.sample_weights_[200:].max() < 0.1 < model.sample_weights_[:200].min()
    assert np.median(model.transform(X)) == pytest.approx(0, abs=1e-9)


def test_the_published_loss_resists_bad_columns_but_not_bad_rows():
    X, along = toy(0)
    assert degrees(JointSparsePCA(1, robust="features").fit(X).loadings_, along) > 10
    X = low_rank(0, m=60, rank=2, noise=0.05)
    X[:, :3] = 9 * np.random.default_rng(1).normal(size=(200, 3))
    model = JointSparsePCA(2, 0, robust="features").fit(X)
    assert model.feature_weights_[:3].max() < 0.1 * model.feature_weights_[3:].min()

    def clean_error(fitted):
        return np.sum((X - fitted.inverse_transform(fitted.transform(X)))[:, 3:] ** 2)

    assert clean_error(model) < 0.1 * clean_error(PCA(2).fit(X))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(45))
def test_the_default_objective_never_rises(seed):
    rng = np.random.default_rng(seed)
    n, m, d = rng.integers(10, 120), rng.choice([6, 20, 90]), int(rng.integers(1, 5))
    X = low_rank(seed, n, m, rng.integers(2, 8)) * rng.uniform(0.2, 3, m) * rng.pareto(3, (n, 1))
    X[:, -1] = X[:, 0]
    options = [{"alpha": 0}, {"alpha": rng.uniform(0.01, 0.8)}, {"n_features_to_select": d + 1}][seed % 3]
    history = JointSparsePCA(d, tol=1e-8, max_iter=12, **options).fit(X).objective_history_
    assert history[-1] < history[0]
    assert np.diff(history).max() <= 1e-10 * history[0]


def test_the_reported_objective_is_the_documented_one():
    X = low_rank(0)
    X[:10] *= 5
    found = jspca.joint_sparse_pca(
        as_source(X), jspca.Settings(3, alpha=0.2), np.random.default_rng(0)
    ).descent
    Q, P, loss = found.factors.Q, found.factors.P, found.weighing.loss
    Y = X - found.weighing.data.origin - found.S.mean
    r = np.minimum(np.linalg.norm(Y - Y @ Q @ P.T, axis=1), loss.cap)
    rows = np.where(r < loss.knee, r**2 / 2, loss.knee * (r - loss.knee / 2))
    assert found.objectives[-1] == pytest.approx(rows.sum() + found.lam * np.linalg.norm(Q, axis=1).sum())
    assert np.allclose(P.T @ P, np.eye(3))


@pytest.mark.parametrize("shape", [(60, 12), (15, 40), (12, 260)])
@pytest.mark.parametrize("newton_most", [1200, -1])
def test_the_q_step_matches_cvxpy(shape, newton_most, monkeypatch):
    monkeypatch.setattr(jspca_steps, "_NEWTON_MOST", newton_most)
    rng = np.random.default_rng(0)
    X, weights = low_rank(0, *shape, noise=1.0), rng.uniform(0.1, 1, shape[0])
    X[:, 1], X[:, 2] = X[:, 0], 7.0
    R = (X - np.average(X, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    P = np.linalg.qr(rng.normal(size=(shape[1], 3)))[0]
    lam = 0.1 * np.linalg.norm(R.T @ R @ P, axis=1).max()
    S, Q = scatter_of(shifted(as_source(X)), weights), np.zeros_like(P)
    for _ in range(1 if newton_most > 0 else 30):
        Q = jspca_steps.solve_q(S, P, Q, S.times(P), S.times(P - Q), lam, 1e-8)[0]
    unknown = cp.Variable(P.shape)
    objective = cp.sum_squares(R @ P - R @ unknown) / 2 + lam * cp.sum(cp.norm(unknown, axis=1))
    best = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    unknown.value = Q
    assert objective.value == pytest.approx(best, rel=1e-6)
    assert 0 < np.count_nonzero(Q.any(axis=1)) < shape[1]


def test_the_published_iteration_stands_still_at_the_result():
    X = low_rank(0, m=20, noise=1.0)
    settings = jspca.Settings(2, alpha=0.15, by_rows=False, tol=1e-12, max_iter=500)
    found = jspca.joint_sparse_pca(as_source(X), settings, np.random.default_rng(0)).descent
    unit, Y = found.weighing.unit, X - X.mean(axis=0)
    Q, P = (
        found.factors.Q / np.sqrt(2 * unit),
        found.factors.P / found.weighing.t[:, None] * np.sqrt(2 * unit),
    )
    lam, S = found.lam * np.sqrt(2 / unit), Y.T @ Y
    D1 = 1 / (2 * np.maximum(np.linalg.norm(Y - Y @ Q @ P.T, axis=0), 1e-3 * unit))
    D2 = 1 / (2 * np.linalg.norm(Q, axis=1) + 1e-12)
    root = np.sqrt(D1)[:, None]
    next_Q = np.linalg.solve(lam * np.diag(D2) + S, S @ (root * (root * P)))
    E, _, Ut = np.linalg.svd(root * (S @ next_Q), full_matrices=False)
    assert np.abs(next_Q - Q).max() < 1e-4 * np.abs(Q).max()
    assert np.abs(E @ Ut / root - P).max() < 1e-4 * np.abs(P).max()
    assert 2 <= len(found.support) < 20


@pytest.mark.parametrize("robust", ["samples", "features"])
def test_useless_columns_are_dropped_from_all_components_at_once(robust):
    rng = np.random.default_rng(0)
    X = np.hstack([low_rank(0, m=8, rank=3, noise=0.1), 0.3 * rng.normal(size=(200, 40))])
    model = JointSparsePCA(3, robust=robust).fit(X)
    assert not model.components_[:, 8:].any()
    assert np.array_equal(model.get_support(), model.feature_scores_ > 0)
    assert error(model, X) < 1.1 * error(PCA(3).fit(X), X)


@pytest.mark.filterwarnings("ignore:alpha=")
def test_larger_alpha_keeps_fewer_columns_but_every_component():
    X = low_rank(0, m=60, rank=10)
    models = [JointSparsePCA(5, alpha).fit(X) for alpha in (0, 0.003, 0.03, 0.25, 1e6)]
    sizes = [model.get_support().sum() for model in models]
    assert sizes[0] == 60 > sizes[2] > sizes[3] >= sizes[4] >= 5
    assert all(model.explained_variance_ratio_.min() > 0.02 for model in models)
    with pytest.warns(HandfulWarning, match="wipe out"):
        JointSparsePCA(5, 1e6).fit(X)


@pytest.mark.parametrize("robust", ["samples", "features"])
@pytest.mark.parametrize("options", [{}, {"n_features_to_select": 6}])
def test_scale_and_offset_change_nothing(robust, options):
    X = low_rank(1)
    expected = JointSparsePCA(3, robust=robust, **options).fit(X).components_
    for other in (X * 1e-12, X * 1e12, X + 1e6):
        found = JointSparsePCA(3, robust=robust, **options).fit(other).components_
        assert np.allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("robust", ["samples", "features"])
@pytest.mark.parametrize(("shape", "k"), [((200, 30), 4), ((200, 30), 30), ((20, 500), 10), ((20, 500), 45)])
def test_a_count_is_met_exactly(robust, shape, k):
    X = low_rank(2, *shape, noise=0.1)
    model = JointSparsePCA(4, n_features_to_select=k, robust=robust).fit(X)
    assert model.get_support().sum() == np.count_nonzero(model.feature_scores_) == k
    assert model.explained_variance_ratio_.sum() > 0.99 * PCA(4).fit(X).explained_variance_ratio_.sum()


def test_groups_are_kept_whole():
    rng = np.random.default_rng(0)
    level = rng.integers(3, size=300)
    X = np.column_stack([np.eye(3)[level] * 4, 0.1 * rng.normal(size=(300, 6)), low_rank(0, 300, 4, 1, 0.1)])
    groups = [*"aaabbbccc", *"defg"]
    model = JointSparsePCA(3, n_features_to_select=2, groups=groups).fit(X)
    assert model.get_support(indices=True)[:3].tolist() == [0, 1, 2]
    assert model.get_support().sum() == 4
    assert model.explained_variance_ratio_.sum() > 0.98


def test_without_sparsity_or_outliers_it_is_close_to_pca():
    X = low_rank(3, m=100)
    model, pca = JointSparsePCA(4, 0).fit(X), PCA(4).fit(X)
    assert np.allclose(model.components_ @ model.components_.T, np.eye(4), atol=1e-6)
    assert model.explained_variance_ == pytest.approx(pca.explained_variance_, rel=0.01)
    assert error(model, X) < 1.001 * error(pca, X)


@pytest.mark.parametrize("options", [{}, {"n_features_to_select": 5}, {"robust": "features"}])
def test_explained_variance_is_what_each_component_takes_off_the_error(options):
    X = low_rank(4)
    model = JointSparsePCA(3, **options).fit(X)
    scores = model.transform(X)
    left = [(X - scores[:, :d] @ model.loadings_[:d]).var(axis=0, ddof=1).sum() for d in range(4)]
    assert model.explained_variance_ == pytest.approx(-np.diff(left))
    assert model.explained_variance_ratio_ == pytest.approx(-np.diff(left) / left[0])
    assert np.all(np.diff(model.explained_variance_) < 0)
    assert np.linalg.norm(model.components_, axis=1) == pytest.approx(1)


@pytest.mark.parametrize("shape", [(400, 50), (60, 900), (9000, 20)])
@pytest.mark.parametrize("size", [3, 1e6])
def test_junk_rows_take_no_component(shape, size, monkeypatch):
    monkeypatch.setattr(jspca, "_SAMPLE_MOST", 0)
    X, n_junk = low_rank(5, *shape), shape[0] * 15 // 100
    X[:n_junk] = size * np.random.default_rng(0).normal(size=(n_junk, shape[1]))
    model, clean = JointSparsePCA(6, 0).fit(X), X[n_junk:]
    assert error(model, clean) < 1.05 * error(PCA(6).fit(clean), clean)
    assert np.array_equal(model.sample_weights_ == 0, np.arange(shape[0]) < n_junk)


def test_transform_reads_only_the_chosen_columns():
    frame = pd.DataFrame(low_rank(0)).add_prefix("c")
    model = JointSparsePCA(3, n_features_to_select=5).fit(frame)
    expected = (frame.to_numpy() - model.mean_) @ model.components_.T
    frame[frame.columns[~model.get_support()]] = "unread"
    assert np.allclose(model.transform(frame), expected)
    X = np.where(model.get_support(), low_rank(0), np.nan)
    assert np.allclose(model.fit(low_rank(0)).transform(X), expected)
    column = model.get_support(indices=True)[3]
    X[7, column] = np.nan
    with pytest.raises(InputError, match=f"row 7, column {column}"):
        model.transform(X)


def test_it_says_when_it_has_not_converged():
    with pytest.warns(ConvergenceWarning, match="after 2 steps"):
        assert not JointSparsePCA(2, tol=1e-12, max_iter=2).fit(low_rank(0)).converged_
    model = JointSparsePCA(2).fit(low_rank(0))
    assert model.converged_
    assert model.dual_gap_ <= model.tol


@pytest.mark.parametrize("robust", ["samples", "features"])
@pytest.mark.parametrize("options", [{}, {"alpha": 0}, {"n_features_to_select": 5}])
def test_data_of_too_low_a_rank(robust, options):
    for rank in (0, 2):
        X = low_rank(0, rank=rank, noise=0)
        with pytest.warns(HandfulWarning, match=f"only {rank} of the 4"):
            model = JointSparsePCA(4, robust=robust, **options).fit(X)
        assert model.converged_
        assert error(model, X) < 1e-9


def test_a_pile_of_equal_rows_does_not_make_the_others_outliers():
    X = np.vstack([np.zeros((500, 30)), low_rank(0) - 3])
    model = JointSparsePCA(3, 0).fit(X)
    assert model.sample_weights_.min() > 0
    assert error(model, X) < 1.1 * error(PCA(3).fit(X), X)


@pytest.mark.parametrize("options", [{}, {"n_features_to_select": 5}, {"robust": "features"}])
def test_wide_data_never_builds_m_by_m(options):
    X = low_rank(0, 30, 6000)
    tracemalloc.start()
    JointSparsePCA(3, **options).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 8 / 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 0}, "positive integer"),
        ({"n_components": 31}, "n_features=30"),
        ({"alpha": -1}, "at least 0"),
        ({"robust": "rows"}, "samples"),
        ({"n_features_to_select": 1}, "at least 2 columns"),
        ({"n_features_to_select": 31}, "only 30"),
        ({"groups": range(30)}, "needs n_features_to_select"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        JointSparsePCA(**options).fit(low_rank(0))


@pytest.mark.parametrize(("robust", "size"), [("samples", 1e6), ("features", 1e4)])
def test_one_huge_row_or_column_leaves_a_fit_of_full_rank(robust, size):
    for huge in (np.s_[0], np.s_[:, 0]):
        X = low_rank(0)
        X[huge] *= size
        model = JointSparsePCA(3, robust=robust).fit(X)
        assert model.converged_
        assert np.linalg.matrix_rank(model.components_) == 3


def test_of_two_copies_the_one_in_larger_units_is_kept():
    X = low_rank(0, m=6, rank=2)
    X = np.hstack([1e-6 * X, X])
    assert JointSparsePCA(2, n_features_to_select=3).fit(X).get_support(indices=True).min() >= 6


@pytest.mark.parametrize("noise", [0, 0.01])
def test_shrinking_does_not_feed_on_itself_when_there_is_little_noise(noise):
    model = JointSparsePCA(4, 0.25).fit(low_rank(0, noise=noise))
    assert model.alpha_ == 0.25
    assert model.sample_weights_.min() > 0
    assert model.get_support().sum() < 15


@pytest.mark.parametrize("exponent", [1.2, 1.5, 2.2])
def test_one_hot_rows_are_not_mistaken_for_junk(exponent):
    X = np.eye(30)[np.random.default_rng(0).zipf(exponent, 2000) % 30]
    assert error(JointSparsePCA(3, 0).fit(X), X) < 1.15 * error(PCA(3).fit(X), X)
