"""SMRS for q = 2 without a sign constraint: the weights engine on a pool, and passes that refill it.

The paper puts samples in columns; here they are rows, but C keeps its shape: one row per representative.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from handful.blocks.ops import product, squared_norms
from handful.errors import InputError
from handful.progress import track
from handful.solvers.smrs.space import PRECISIONS, Space, distinct
from handful.solvers.weight_form import Point, Problem
from handful.solvers.weights import descend, rough_weights

POOL = 2048  # rows that one pass brings in
MAX_SUPPORT = 10_000
_SPARES = 64


@dataclass(frozen=True)
class Solution:
    """A minimiser of `error / 2 + lam * penalty`, or at lam = 0 of `penalty` subject to no error."""

    support: np.ndarray  # increasing positions of the nonzero rows of C
    norms: np.ndarray  # their q-norms
    coefficients: Callable[..., np.ndarray]  # those rows of C: for all targets, or for the ones given
    lam: float
    error: float  # |Y - YC|_F^2
    penalty: float  # the sum of the norms, each times its row's cost
    gap: float  # relative, over all candidates
    n_iter: int  # since the solver was made
    spares: tuple[int, ...] = ()  # other rows worth keeping for a later batch


def vanishing_lam(space: Space) -> float:
    """A penalty so small that the error is zero up to rounding, which stands in for the limit lam = 0."""
    spread = space.spread[space.spread > 0]
    return 1e-9 * spread[-1] / np.sqrt(space.count) if len(spread) else 1.0


def _weight(space: Space, rows: np.ndarray) -> np.ndarray:
    linear = rows[:, : len(space.spread)]
    return np.einsum("ij,ij,j->i", linear, linear, space.spread)


def heaviest_rows(space: Space) -> tuple[float, np.ndarray]:
    """The largest row norm of Y'Y, and rows that come near it."""
    weights = np.append(space.spread, np.zeros(int(space.affine)))
    for precision in range(len(PRECISIONS)):
        positions, ceiling = np.arange(min(len(space), 2 * POOL)), 0.0
        if len(space) > 2 * POOL and len(space.spread):
            size = np.sqrt(space.spread[0] / space.count * space.spread[0])
            positions, ceiling = space.scan(np.diag(np.sqrt(weights)) / size, POOL, precision)
            ceiling *= size**2
        top = float(_weight(space, space.coordinates(positions)).max())
        if ceiling <= top:
            break
    return float(np.sqrt(top)), positions


class WeightsSolver:
    """Solves at one lam after another, each from the last. `costs` is the diagonal of the paper's Q."""

    def __init__(self, space: Space, costs: np.ndarray | None, max_iter: int) -> None:
        self.space, self.max_iter = space, max_iter
        self.gains = None if costs is None else 1 / costs  # a costly atom acts as a short one
        self.whole = len(space) <= 2 * POOL
        self.n_iter = self.precision = 0
        self.positions, self.atoms = np.zeros(0, np.intp), np.zeros((0, len(space.lengths)))
        self.weights, self.lam = np.zeros(0), 0.0
        if self.whole:
            self._refill(np.arange(len(space)))
        else:
            seeds = heaviest_rows(space)[1]
            self._refill(np.union1d(seeds, np.random.default_rng(0).integers(len(space), size=POOL)))
        norms = np.sqrt(_weight(space, self.atoms)) / self._gains(self.positions)
        self.lam0, self.heaviest = float(norms.max()), self.positions[np.argsort(-norms)[:_SPARES]]

    def _gains(self, positions: np.ndarray) -> np.ndarray:
        return np.ones(len(positions)) if self.gains is None else self.gains[positions]

    def _refill(self, positions: np.ndarray) -> None:
        """The pool becomes the support and the rows at `positions`, each distinct row once."""
        used = self.weights > 0
        if used.sum() > MAX_SUPPORT:
            raise InputError(f"the solution needs over {MAX_SUPPORT:,} representatives; ask for fewer")
        new = np.setdiff1d(positions, self.positions[used])
        positions = np.concatenate([self.positions[used], new])
        old = self.atoms[used] / self._gains(self.positions[used])[:, None]
        rows = np.concatenate([old, self.space.coordinates(new)]) if len(old) else self.space.coordinates(new)
        weights = np.concatenate([self.weights[used], np.zeros(len(new))])
        order = np.argsort(np.lexsort((positions, weights == 0, -self._gains(positions))))
        kept = np.union1d(distinct(rows[:, : len(self.space.spread)], order), np.flatnonzero(weights))
        self.positions, self.weights = positions[kept], weights[kept]
        self.atoms = rows if len(kept) == len(rows) else rows[kept]
        if self.gains is not None:
            self.atoms *= self.gains[self.positions, None]

    def solve(self, lam: float, tol: float) -> Solution:
        space, ridge = self.space, lam or vanishing_lam(self.space)
        fresh = not (self.weights.any() and 0.2 < self.lam / ridge < 5)
        if fresh:
            self.weights = rough_weights(Problem(self.atoms, space.lengths, ridge, space.affine))
        self.lam, last = ridge, self.n_iter + self.max_iter
        goal = max(tol / 2, 1e-3) if fresh and not self.whole else tol / 2
        for _ in track(range(self.max_iter), "solving"):
            problem = Problem(self.atoms, space.lengths, ridge, space.affine)
            found = descend(problem, self.weights, goal, last - self.n_iter)
            self.weights, self.n_iter = found.weights, self.n_iter + found.n_iter
            point, gap, working = found.point, found.gap, self.positions[found.working]
            close = self.positions[np.argsort(np.where(self.weights > 0, 0, -found.scores))[:_SPARES]]
            if self.whole:
                break
            gap = self._certify(point, found.scores.max(), tol)
            if gap <= tol or self.n_iter >= last or (found.gap > goal and gap <= 2 * found.gap):
                break
            goal = tol / 2
        return replace(self._solution(point, working, lam, gap), spares=(*self.heaviest, *close))

    def _certify(self, point: Point, top: float, tol: float) -> float:
        """The gap over all rows. The pass also refills the pool."""
        theta = point.theta()
        while True:
            count = max(POOL, 2 * int(np.count_nonzero(point.weights)))
            positions, ceiling = self.space.scan(theta, count, self.precision, self.gains)
            self._refill(positions)
            scores = squared_norms(product(self.atoms, theta.T))
            top = max(top, scores.max())
            gap, proven = point.gap(top), point.gap(max(top, ceiling))
            if proven <= tol or self.precision == len(PRECISIONS) - 1:
                return proven
            # A bound is too loose if it alone keeps the gap open, or fills the pool with harmless rows.
            loose = self.precision == 0 and ceiling > 1 and np.mean(scores > 1) < 0.1
            self.precision += bool(gap <= tol or loose)
            if gap > tol:
                return proven

    def _solution(self, point: Point, working: np.ndarray, lam: float, gap: float) -> Solution:
        used = np.flatnonzero(point.weights)
        used = used[np.argsort(working[used])]
        support, lengths = working[used], self.space.lengths
        rows = point.duals[used] * (point.weights[used] * self._gains(support))[:, None]
        matrix = (rows / np.where(lengths > 0, lengths, np.inf)).T
        coefficients = partial(_coefficients, self.space, matrix)
        norms = np.sqrt(squared_norms(rows))
        return Solution(
            support, norms, coefficients, lam, lam * point.misfit, point.penalty, gap, self.n_iter
        )


def _coefficients(space: Space, matrix: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
    if space.targets is not None:
        columns = space.targets if columns is None else space.targets[columns]
    return space.times(matrix, columns).T
