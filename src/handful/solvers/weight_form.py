"""The group lasso with its coefficients eliminated: value, scores and curvature at given weights.

Since |c| = min over w > 0 of (|c|^2 / w + w) / 2, the optimum of

    1/2 |T - C'Z|_F^2 + lam * sum_i |C_i|_2             Z: atoms, T: targets, one per row

is lam / 2 times the least value, over w >= 0, of

    f(w) = trace(T M^-1 T') + sum(w),       M = lam I + Z' diag(w) Z.

With the dual matrix Theta = M^-1 T' and V = Z Theta, the coefficients are C = diag(w) V, the score of atom i
is s_i = |V_i|^2, the gradient is 1 - s and the Hessian is 2 (Z M^-1 Z') * (V V'), elementwise.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from handful.blocks.ops import product, squared_norms


@dataclass(frozen=True)
class Problem:
    """A group lasso. If `affine`, the last coordinate has no ridge in M, so it is rebuilt exactly."""

    atoms: np.ndarray  # n x d
    targets: np.ndarray  # k x d, or the diagonal of a d x d matrix
    lam: float
    affine: bool = False

    def restricted(self, positions: np.ndarray) -> Problem:
        return replace(self, atoms=self.atoms[positions])

    def times_targets(self, rows: np.ndarray) -> np.ndarray:
        return rows * self.targets if self.targets.ndim == 1 else product(rows, self.targets)

    @cached_property
    def soft(self) -> np.ndarray:
        """1 for each coordinate that counts in the loss."""
        return np.append(np.ones(self.atoms.shape[1] - 1), 0.0 if self.affine else 1.0)

    @cached_property
    def energy(self) -> float:
        return float(np.sum(self.targets**2 * self.soft))

    @cached_property
    def products(self) -> tuple[np.ndarray, np.ndarray]:
        """Z Z' and Z T' over the coordinates that count in the loss."""
        atoms = self.atoms * self.soft
        return atoms @ atoms.T, self.times_targets(atoms)

    def at(self, weights: np.ndarray) -> Point:
        """Raises LinAlgError where M is singular, which is outside the domain of f."""
        n, d = self.atoms.shape
        # The Gram form subtracts nearly equal numbers when the penalty is tiny.
        if n < 0.7 * d and self.lam > 1e-8 * self.energy:
            return _GramPoint(self, weights)
        return _ScatterPoint(self, weights)


def inverse_factor(matrix: np.ndarray) -> np.ndarray:
    """The lower triangular L^-1, where L L' is `matrix`, which is overwritten."""
    if not len(matrix):
        return matrix
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


class Point:
    """What is known at one vector of weights."""

    weights: np.ndarray
    trace: float
    duals: np.ndarray  # V

    def theta(self) -> np.ndarray:
        raise NotImplementedError

    def leverages(self, positions: np.ndarray, dtype: type) -> np.ndarray:
        """Z M^-1 Z' for some atoms."""
        raise NotImplementedError

    @cached_property
    def scores(self) -> np.ndarray:
        return squared_norms(self.duals)

    @property
    def value(self) -> float:
        return self.trace + float(self.weights.sum())

    @property
    def penalty(self) -> float:
        """The sum of the row norms of C."""
        return float(self.weights @ np.sqrt(self.scores))

    @property
    def misfit(self) -> float:
        """The squared error, over lam."""
        return max(self.trace - float(self.weights @ self.scores), 0.0)

    def gap(self, top_score: float) -> float:
        """The relative duality gap, if no atom scores above `top_score`. Theta / r is then dual feasible."""
        r = np.sqrt(max(top_score, 1.0))
        gap = self.misfit * (1 - 1 / r) ** 2 + 2 * (self.penalty - self.weights @ self.scores / r)
        return float(max(gap, 0.0) / (self.misfit + 2 * self.penalty or 1.0))

    def hessian(self, positions: np.ndarray, dtype: type) -> np.ndarray:
        duals: np.ndarray = self.duals[positions].astype(dtype, copy=False)
        hessian = self.leverages(positions, dtype)
        hessian *= duals @ duals.T
        hessian *= 2
        return hessian


class _ScatterPoint(Point):
    """Factors the d x d matrix M."""

    def __init__(self, problem: Problem, weights: np.ndarray) -> None:
        self.problem, self.weights = problem, weights
        used = np.flatnonzero(weights)
        scaled = problem.atoms[used]
        scaled *= np.sqrt(weights[used])[:, None]
        matrix = scaled.T @ scaled
        matrix.flat[:: len(matrix) + 1] += problem.lam * problem.soft
        self.root = inverse_factor(matrix)
        half = problem.times_targets(self.root)
        self.trace = float(squared_norms(half).sum())
        if problem.targets.ndim == 1:
            self._theta = problem.times_targets(self.root.T @ self.root)
        else:
            self._theta = self.root.T @ half
        self.duals = product(problem.atoms, self._theta.T)

    def theta(self) -> np.ndarray:
        return self._theta

    def leverages(self, positions: np.ndarray, dtype: type) -> np.ndarray:
        size = np.abs(self.root).max(axis=0)  # keeps single precision within its range
        half = product((self.problem.atoms[positions] * size).astype(dtype), (self.root / size).astype(dtype))
        return half @ half.T


class _GramPoint(Point):
    """Factors a matrix with one row for each weighted atom. The exact coordinate is a rank-one correction."""

    def __init__(self, problem: Problem, weights: np.ndarray) -> None:
        self.problem, self.weights = problem, weights
        gram, cross = problem.products
        self.used = used = np.flatnonzero(weights)
        matrix = gram[np.ix_(used, used)]
        matrix.flat[:: len(used) + 1] += problem.lam / weights[used]
        root = inverse_factor(matrix)
        self.half, explained = root @ gram[used], root @ cross[used]
        self.trace = (problem.energy - float(squared_norms(explained).sum())) / problem.lam
        self.duals = (cross - self.half.T @ explained) / problem.lam
        self.lift = np.zeros(len(weights))
        if problem.affine:
            ones = root @ problem.atoms[used, -1]
            pivot = np.sqrt(problem.lam * (ones @ ones))
            if pivot == 0:
                raise np.linalg.LinAlgError("no atom has weight")
            self.lift = (problem.atoms[:, -1] - ones @ self.half) / pivot
            owed = (problem.times_targets(1 - problem.soft[None])[0] - ones @ explained) / pivot
            self.trace += float(owed @ owed)
            self.duals += np.outer(self.lift, owed)

    def theta(self) -> np.ndarray:
        problem, used = self.problem, self.used
        atoms, duals = problem.atoms[used], self.duals[used]
        targets = np.diag(problem.targets) if problem.targets.ndim == 1 else problem.targets
        theta = (targets.T - (atoms.T * self.weights[used]) @ duals) / problem.lam
        if problem.affine:
            ones = atoms[:, -1]
            theta[-1] = (ones @ duals - (ones @ atoms[:, :-1]) @ theta[:-1]) / (ones @ ones)
        return theta

    def leverages(self, positions: np.ndarray, dtype: type) -> np.ndarray:
        half, lift = self.half[:, positions], self.lift[positions]
        plain = (self.problem.products[0][np.ix_(positions, positions)] - half.T @ half) / self.problem.lam
        return (plain + np.outer(lift, lift)).astype(dtype, copy=False)
