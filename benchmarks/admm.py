"""SMRS as published: ADMM on the whole N x N matrix, written from the description of the method.

It minimises |C|_1,q + |Y - YC|_F^2 / (2 lam), with columns that sum to 1, at a fixed rho = alpha, and stops
when the mean absolute residual of both constraints is below 1e-7. The linear system is inverted once, so a
step costs one N x N x N product and one shrinkage.
"""

import time
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Result:
    coef: np.ndarray  # N x N
    norms: np.ndarray  # of its rows
    objective: float  # |Y - YC|_F^2 / 2 + lam * |C|_1,q, as `handful.SMRS` counts it
    n_iter: int
    converged: bool


def shrink(rows: np.ndarray, step: float, q: float, nonnegative: bool) -> np.ndarray:
    """The proximal map of `step` times each row's q-norm."""
    rows = np.maximum(rows, 0) if nonnegative else rows
    if q == 2:
        return rows * (1 - step / np.maximum(np.sqrt(np.vecdot(rows, rows)), step))[:, None]
    sizes, levels = np.abs(rows), np.zeros((len(rows), 1))
    live = sizes.sum(axis=1) > step  # the other rows vanish, and need no sorting
    falling = np.sort(sizes[live], axis=1)[:, ::-1]
    levels[live, 0] = ((np.cumsum(falling, axis=1) - step) / np.arange(1, rows.shape[1] + 1)).max(axis=1)
    return np.clip(rows, -levels, levels)


def solve(X, alpha=5.0, q=2, nonnegative=False, max_iter=5000, seconds=np.inf) -> Result:
    """The rows of X are the samples. It gives up after `max_iter` steps or `seconds`."""
    deadline = time.perf_counter() + seconds
    Y = np.asarray(X, np.float64) - np.mean(X, axis=0, dtype=np.float64)
    n, rho = len(Y), alpha
    gram = Y @ Y.T
    lam = np.linalg.norm(gram, 2 if q == 2 else 1, axis=1).max() / alpha
    fixed = gram / (lam * rho) + 1
    inverse = np.linalg.inv(fixed + np.eye(n))
    C, U, u = np.zeros((n, n)), np.zeros((n, n)), np.zeros(n)  # U and u are the multipliers over rho
    n_iter, converged = 0, False
    while not converged and n_iter < max_iter and (not n_iter or time.perf_counter() < deadline):
        right = fixed + C
        right -= U
        right -= u
        Z = inverse @ right
        U += Z
        C = shrink(U, 1 / rho, q, nonnegative)
        U -= C
        excess = Z.sum(axis=0) - 1
        u += excess
        Z -= C
        n_iter, converged = n_iter + 1, max(np.abs(Z, out=Z).mean(), np.abs(excess).mean()) < 1e-7
    norms = np.linalg.norm(C, q, axis=1)
    return Result(C, norms, np.sum((Y - C.T @ Y) ** 2) / 2 + lam * norms.sum(), n_iter, bool(converged))


def ranked_rows(X, alpha=5.0, **options) -> np.ndarray:
    """All row positions by falling norm (eq. 8); the first k are the paper's k representatives."""
    return np.argsort(-solve(X, alpha, **options).norms, kind="stable")
