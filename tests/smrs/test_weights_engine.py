import cvxpy as cp
import numpy as np
import pytest

from handful.solvers.weight_form import Problem, _GramPoint, _ScatterPoint
from handful.solvers.weights import _interior_point, group_lasso


@pytest.mark.parametrize(("n", "d"), [(60, 6), (10, 40)])
def test_group_lasso_matches_cvxpy_with_exact_zeros(n, d):
    rng = np.random.default_rng(0)
    atoms, targets = rng.normal(size=(n, d)), rng.normal(size=(3, d))
    lam = np.linalg.norm(atoms @ targets.T, axis=1).max() / 2
    C = cp.Variable((n, 3))
    objective = cp.sum_squares(targets - C.T @ atoms) / 2 + lam * cp.sum(cp.norm(C, 2, axis=1))
    best = cp.Problem(cp.Minimize(objective)).solve(solver=cp.CLARABEL)
    used = np.linalg.norm(C.value, axis=1) > 1e-5
    result = group_lasso(atoms, targets, lam)
    C.value = result.coef
    assert [result.objective, objective.value] == pytest.approx([best, best], rel=1e-6)
    assert np.array_equal(result.coef.any(axis=1), used)
    assert 0 < used.sum() < n
    assert group_lasso(atoms, targets, lam, start=result.weights).n_iter == 0


def test_orthonormal_atoms_are_shrunk_by_lam():
    result = group_lasso(np.eye(2), np.array([[3.0, 0.3], [4.0, 0.4]]), 1.0)
    assert result.coef == pytest.approx(np.array([[2.4, 3.2], [0, 0]]))


@pytest.mark.parametrize("affine", [True, False])
def test_both_forms_agree_and_their_hessian_is_the_derivative(affine):
    rng = np.random.default_rng(1)
    problem = Problem(rng.normal(size=(7, 5)), rng.uniform(1, 2, 5), 0.7, affine)
    weights = rng.uniform(size=7) * (np.arange(7) != 2)
    scatter, gram = _ScatterPoint(problem, weights), _GramPoint(problem, weights)
    assert gram.value == pytest.approx(scatter.value)
    assert gram.theta() == pytest.approx(scatter.theta())
    slopes = [(scatter.scores - problem.at(weights + step).scores) / 1e-7 for step in 1e-7 * np.eye(7)]
    for point in (scatter, gram):
        assert point.hessian(np.arange(7), np.float64) == pytest.approx(np.array(slopes), abs=1e-4)


def test_interior_point_solves_a_nearly_singular_quadratic():
    rng = np.random.default_rng(2)
    half = rng.uniform(size=(30, 4))
    hessian, gradient, lowest = half @ half.T + 1e-9 * np.eye(30), rng.normal(size=30), -rng.uniform(size=30)
    x = cp.Variable(30)
    objective = cp.sum_squares(half.T @ x) / 2 + gradient @ x
    best = cp.Problem(cp.Minimize(objective), [x >= lowest]).solve(solver=cp.CLARABEL)
    x.value = _interior_point(hessian, gradient, lowest)
    assert objective.value == pytest.approx(best, rel=1e-5)
    assert np.all(x.value >= lowest)
