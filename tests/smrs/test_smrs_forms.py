"""Every program against CVXPY."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from smrs.oracle import attained, blobs, optimum

from benchmarks import admm
from handful import SMRS, smrs_path

pytestmark = pytest.mark.filterwarnings("error")


def check(X, model, rel):
    best = optimum(X, model)
    assert [model.objective_, attained(X, model)] == pytest.approx([best, best], rel=rel)
    assert model.dual_gap_ <= model.tol


@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize(("n", "m", "alpha"), [(30, 4, 5), (16, 30, 5), (25, 1, 5), (25, 8, 50)])
def test_penalised_form_with_duplicates(n, m, alpha, affine):
    X = blobs(n, m)
    X = np.vstack([X, X[:5]])
    model = SMRS(alpha, affine=affine).fit(X)
    check(X, model, 1e-6)
    Y = X - affine * X.mean(axis=0)
    assert model.lambda_ == pytest.approx(np.linalg.norm(Y @ Y.T, axis=1).max() / alpha)
    assert model.support_.max() < n


@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("q", [2, np.inf])
@pytest.mark.parametrize("form", ["alpha", "tau", "epsilon", "exact"])
def test_every_form(form, q, nonnegative, affine):
    X = blobs(14, 4, seed=3)
    bounds = {"alpha": {}, "tau": {"tau": 5.0 if q == 2 else 2.0}, "epsilon": {"epsilon": 4.0}}
    options = bounds.get(form, {"epsilon": 0})
    check(X, SMRS(q=q, nonnegative=nonnegative, affine=affine, tol=1e-5, **options).fit(X), 1e-4)


def test_a_slack_tau_gives_the_exact_solution():
    X = blobs(20, 3)
    model = SMRS(tau=100).fit(X)
    assert model.objective_ == 0
    assert np.array_equal(model.support_, SMRS(epsilon=0).fit(X).support_)


@pytest.mark.parametrize("options", [{}, {"nonnegative": True}])
def test_kernels_solve_the_program_in_feature_space(options):
    X = blobs(20, 3)
    K = rbf_kernel(X, gamma=0.1)
    given = SMRS(kernel="precomputed", **options).fit(K)
    check(np.linalg.cholesky(K), given, 1e-6)
    computed = SMRS(kernel="rbf", kernel_params={"gamma": 0.1}, **options).fit(X)
    assert computed.objective_ == pytest.approx(given.objective_)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "cosine", np.dot])
def test_kernels_ignore_the_unit(kernel):
    X = blobs(30, 3)
    assert np.array_equal(SMRS(kernel=kernel).fit(X).support_, SMRS(kernel=kernel).fit(1e6 * X).support_)


@pytest.mark.parametrize("options", [{}, {"q": np.inf}])
def test_path_equals_separate_fits(options):
    X, alphas = blobs(40, 8), [10, 2, 5]
    for alpha, model in zip(alphas, smrs_path(X, alphas, **options), strict=True):
        assert model.objective_ == pytest.approx(SMRS(alpha, **options).fit(X).objective_, rel=2e-6)
        assert model.n_features_in_ == 8


@pytest.mark.parametrize("options", [{}, {"q": np.inf}])
def test_an_early_stop_warns_and_its_gap_is_a_true_bound(options):
    X = blobs(200, 20)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        rough = SMRS(20, max_iter=1, **options).fit(X)
    best = SMRS(20, tol=1e-5, **options).fit(X).objective_
    assert rough.objective_ * (1 - rough.dual_gap_) <= best <= rough.objective_ * (1 + 1e-5)


@pytest.mark.parametrize("options", [{}, {"q": np.inf}, {"nonnegative": True}])
def test_the_benchmark_peer_solves_the_same_program(options):
    X = blobs(30, 6)
    assert admm.solve(X, **options).objective == pytest.approx(SMRS(**options).fit(X).objective_, rel=1e-4)
