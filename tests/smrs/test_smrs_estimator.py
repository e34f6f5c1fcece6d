"""Ranking, outliers, awkward data, errors and scikit-learn's contract."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator
from smrs.oracle import blobs, optimum

from handful import SMRS, HandfulWarning, InputError, smrs_path


@pytest.mark.filterwarnings("ignore::handful.HandfulWarning")
def test_estimator_checks():
    check_estimator(SMRS(), on_skip=None)


def test_frames_and_pickles():
    X = blobs(40, 3)
    model = pickle.loads(pickle.dumps(SMRS().fit(pd.DataFrame(X, columns=list("abc")))))
    assert model.feature_names_in_.tolist() == list("abc")
    assert model.coef_ == pytest.approx(SMRS().fit(X).coef_)
    with pytest.raises(InputError, match="feature names"):
        model.partial_fit(pd.DataFrame(X, columns=list("bac")))


def test_norms_index_and_ranking_follow_from_the_coefficients():
    model = SMRS(20).fit(blobs(200, 10))
    sizes = np.abs(model.coef_)
    assert model.row_norms_ == pytest.approx(np.linalg.norm(sizes, axis=1))
    assert model.rsi_ == pytest.approx(
        (200 * sizes.max(axis=1) - sizes.sum(axis=1)) / (199 * sizes.sum(axis=1))
    )
    norms = model.row_norms_[np.searchsorted(model.support_, model.representatives_)]
    assert norms[0] == model.row_norms_.max()
    assert np.all(np.diff(norms) <= 0)


def test_near_copies_are_pruned_but_distant_rows_are_not():
    X = np.repeat(10 * np.eye(4, 30), 10, axis=0) + 0.05 * np.random.default_rng(0).normal(size=(40, 30))
    model = SMRS(50).fit(X)
    assert len(model.support_) > 4
    assert sorted(model.representatives_ // 10) == [0, 1, 2, 3]


def test_lone_rows_are_outliers_and_small_groups_are_not():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(n, 50)) + 3 * rng.normal(size=50) for n in (1, 1, 300, 100, 15)])
    model = SMRS(20).fit(X)
    assert model.outliers_.tolist() == [0, 1]
    assert model.representatives_.min() > 1
    assert model.representatives_.max() >= 402
    assert SMRS(20, outlier_threshold=1).fit(X).outliers_.size == 0
    strict = SMRS(20, outlier_threshold=0.005).fit(X)
    assert np.array_equal(strict.outliers_, strict.support_[strict.rsi_ > 0.005])


@pytest.mark.parametrize("shape", [(200, 20), (40, 60)])
@pytest.mark.parametrize(("factor", "message"), [(100, "not used to set lambda"), (1e6, "left out")])
def test_one_huge_row_is_named_and_spoils_nothing(shape, factor, message):
    X = blobs(*shape)
    clean = SMRS().fit(np.delete(X, 7, axis=0))
    X[7] *= factor
    with pytest.warns(HandfulWarning, match=f"row 7 .*{message}"):
        model = SMRS().fit(X)
    assert model.lambda_ == pytest.approx(clean.lambda_)
    assert len(model.support_) >= 0.7 * len(clean.support_)
    assert model.outliers_.tolist() == [7]
    assert model.dual_gap_ <= 1e-6
    assert model.coef_.shape == (len(model.support_), len(X))


def test_a_far_row_stays_in_the_program():
    X = blobs(30, 4)
    X[0] *= 100
    with pytest.warns(HandfulWarning):
        model = SMRS().fit(X)
    assert model.objective_ == pytest.approx(optimum(X, model), rel=1e-6)


@pytest.mark.parametrize("n", [300, 5000])
@pytest.mark.parametrize("change", [lambda X: X * 1e-12, lambda X: X * 1e12, lambda X: X + 1e7])
def test_units_and_origin_do_not_matter(change, n):
    X = blobs(n, 5)
    model = SMRS().fit(change(X))
    assert np.array_equal(model.support_, SMRS().fit(X).support_)
    assert model.dual_gap_ <= 1e-6


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"q": np.inf}, {"epsilon": 0}, {"epsilon": 0, "nonnegative": True}])
@pytest.mark.parametrize("shape", [(1, 3), (6, 2), (3, 9)])
def test_equal_rows_have_one_representative(shape, options):
    model = SMRS(**options).fit(np.full(shape, 0.1))
    assert model.representatives_.tolist() == [0]
    assert model.coef_ == pytest.approx(np.ones((1, shape[0])))


@pytest.mark.parametrize("shape", [(300, 4), (9, 20)])
def test_nan_is_located(shape):
    X = blobs(*shape)
    X[5, 2] = np.nan
    with pytest.raises(InputError, match="NaN at row 5, column 2"):
        SMRS().fit(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 0}, "alpha must be"),
        ({"q": 1}, "q must be 2 or inf"),
        ({"tau": 9, "epsilon": 1}, "tau and epsilon"),
        ({"alpha": 3, "tau": 9}, "alpha and tau"),
        ({"tau": 3.9}, "tau >= 4 "),
        ({"tau": 0.9, "q": np.inf}, "tau >= 1 "),
        ({"epsilon": 1e3}, "more error than"),
        ({"alpha": 1, "affine": False}, "keeps no row"),
        ({"kernel": "precomputed"}, "must be square"),
        ({"kernel": "rbf", "kernel_params": {"width": 1}}, "cannot be computed"),
        ({"kernel": lambda a, b: np.linalg.norm(a - b)}, "not positive semidefinite"),
        ({"favor_old": 1}, "favor_old must be"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(InputError, match=message):
        SMRS(**options).fit(blobs(16, 3))


def test_a_path_takes_no_bound():
    with pytest.raises(InputError, match="runs over alphas"):
        smrs_path(blobs(16, 3), tau=5)


@pytest.mark.parametrize(("options", "m"), [({}, 30_000), ({"kernel": "rbf"}, 2), ({"nonnegative": True}, 2)])
def test_what_cannot_fit_is_refused(options, m):
    with pytest.raises(InputError, match=r"at most .* handful\.select"):
        SMRS(**options).fit(sparse.csr_array((30_000, m)))
