"""The SMRS programs written out in CVXPY, and their objective recomputed from a model's coefficients."""

import cvxpy as cp
import numpy as np


def blobs(n, m, seed=0):
    rng = np.random.default_rng(seed)
    return 2 * rng.normal(size=(3, m))[rng.integers(3, size=n)] + rng.normal(size=(n, m))


def optimum(X, model, costs=1.0, candidates=None):
    """The least objective of the program that `model` states, at its lambda."""
    atoms = X if candidates is None else X[candidates]
    C = cp.Variable((len(atoms), len(X)))
    residual = X.T - atoms.T @ C
    penalty = cp.sum(cp.multiply(costs, cp.norm(C, 2 if model.q == 2 else "inf", axis=1)))
    constraints = [cp.sum(C, axis=0) == 1] * model.affine + [C >= 0] * model.nonnegative
    if model.tau is not None:
        bounded = cp.Problem(cp.Minimize(cp.norm(residual, "fro")), [*constraints, penalty <= model.tau])
        return bounded.solve(solver=cp.CLARABEL) ** 2
    if model.epsilon is not None:
        bound = cp.norm(residual, "fro") <= model.epsilon if model.epsilon else residual == 0
        objective, constraints = penalty, [*constraints, bound]
    else:
        objective = cp.sum_squares(residual) / 2 + model.lambda_ * penalty
    return cp.Problem(cp.Minimize(objective), constraints).solve(solver=cp.CLARABEL)


def attained(X, model):
    """The objective at `model.coef_`, after checking that it is feasible."""
    C = model.coef_
    error = np.linalg.norm(X - C.T @ X[model.support_])
    penalty = np.linalg.norm(C, model.q, axis=1).sum()
    assert not model.affine or np.allclose(C.sum(axis=0), 1, atol=1e-7)
    assert not model.nonnegative or C.min() >= -1e-12
    if model.tau is not None:
        assert penalty <= model.tau * (1 + 1e-5)
        return error**2
    if model.epsilon is not None:
        assert error <= model.epsilon + 1e-5 * np.linalg.norm(X)
        return penalty
    return error**2 / 2 + model.lambda_ * penalty
