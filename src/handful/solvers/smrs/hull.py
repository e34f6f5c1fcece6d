"""Eq. 11: the least penalty with Y = YC, C >= 0 and columns that sum to 1.

Splitting crawls here, because a nearly flat vertex needs a huge multiplier. But Theorem 1 fixes the support:
a vertex can only rebuild itself, and trading any other row for a mix of vertices never raises the penalty.
So the vertices are found first, by nonnegative least squares, and the gap is taken over them.
"""

from functools import partial

import numpy as np
from scipy.optimize import nnls

from handful.blocks.ops import squared_norms
from handful.blocks.threads import spans
from handful.progress import track
from handful.solvers.smrs.pool import Solution
from handful.solvers.smrs.proximal import check_size, stored_columns
from handful.solvers.smrs.row_penalty import Penalty
from handful.solvers.smrs.space import Space, distinct

_FLAT = 1e-9  # the distance from a hull, in standard deviations, within which a row lies on it
_STIFF = 1e5  # the weight of the equalities in a least-squares problem


def _mix(atoms: np.ndarray, target: np.ndarray) -> np.ndarray:
    return nnls(atoms.T, target, maxiter=30 * len(atoms))[0] if len(atoms) else np.zeros(0)


def _outward(atoms: np.ndarray, target: np.ndarray) -> np.ndarray | None:
    """A direction in which `target` lies beyond all `atoms`, if there is one."""
    residual = target - _mix(atoms, target) @ atoms
    return residual if residual @ residual > _FLAT**2 else None


def _vertices(points: np.ndarray) -> np.ndarray:
    """Of distinct points whose last coordinate is 1. Each is tested against the vertices found so far."""
    sure, squares = np.zeros(len(points), bool), squared_norms(points)
    for span in spans(len(points), 256):  # most vertices in many dimensions are alone in their own direction
        sure[span] = (points[span] @ points.T >= squares[span, None] - 1e-6).sum(axis=1) == 1
    found = sure.copy()
    for i in track(np.argsort(-squares), "finding vertices", len(points), "row"):
        while not found[i] and (direction := _outward(points[found], points[i])) is not None:
            found[np.argmax(np.where(found, -np.inf, points @ direction))] = True
    for i in np.flatnonzero(found & ~sure):  # a tie may have let in a point of a face
        found[i] = False
        found[i] = _outward(points[found], points[i]) is not None
    return np.flatnonzero(found)


def solve_hull(space: Space, penalty: Penalty, tol: float, max_iter: int) -> Solution:
    rows = space.coordinates(np.arange(len(space)))
    points = rows * (np.sqrt(space.count) / space.lengths)
    first = distinct(rows[:, :-1], np.arange(len(rows)))
    support = first[_vertices(points[first])]
    check_size(len(support), len(rows))
    atoms, coef = points[support], np.zeros((len(support), len(rows)))
    coef[np.arange(len(support)), support] = 1
    others, weights = np.delete(np.arange(len(rows)), support), np.ones(len(support))
    n_iter, gap = 0, 1.0
    for _ in track(range(max_iter), "solving"):
        # Each column takes its least sum(c^2 / w), as in the weight form.
        roots, n_iter = np.sqrt(weights), n_iter + 1
        stiff = np.hstack([_STIFF * atoms * roots[:, None], np.eye(len(support))]) if len(others) else atoms
        for j in others:
            coef[:, j] = roots * _mix(stiff, np.append(_STIFF * points[j], np.zeros(len(support))))
        coef /= coef.sum(axis=0)
        norms = penalty.norms(coef)
        # For q = inf every norm is 1, which no feasible C can beat.
        ratios = norms / weights
        gap = max(1 - norms @ ratios / ratios.max() / norms.sum(), 0.0)
        if gap <= tol:
            break
        weights = weights * ratios ** (1.7 if n_iter > 1 else 1)
        weights *= norms.sum() / weights.sum()
    error = float(squared_norms(rows - coef.T @ rows[support]).sum())
    return Solution(
        support, norms, partial(stored_columns, coef), 0.0, error, norms.sum(), float(gap), n_iter
    )
