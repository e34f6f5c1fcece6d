"""SMRS with q = inf or C >= 0, which have no weight form.

Rounds of `Splitting` run on a working set of rows of C. After each, a scan of all rows gives the duality gap
and the rows to add. A dual matrix Theta is feasible when no row of Z Theta has a dual norm above 1.
"""

from functools import partial

import numpy as np

from handful.blocks.ops import product, squared_norms
from handful.errors import InputError
from handful.progress import track
from handful.solvers.smrs.pool import Solution, vanishing_lam
from handful.solvers.smrs.row_penalty import Penalty
from handful.solvers.smrs.space import Space, distinct
from handful.solvers.smrs.splitting import Splitting
from handful.solvers.weight_form import Problem

MAX_ROWS = 20_000
MAX_VALUES = 20_000_000  # in the working rows of C, of which about 25 copies are held
STEPS_PER_ROUND = 25


def check_size(n_rows: int, n_targets: int) -> None:
    if n_rows * n_targets > MAX_VALUES:
        raise InputError(
            f"q=inf and nonnegative=True hold at most {MAX_VALUES:,} coefficients, and this needs "
            f"{n_rows:,} x {n_targets:,}; lower alpha, use fewer rows, or use the default form"
        )


class ProximalSolver:
    """Solves at one lam after another, each from the last. `costs` is the diagonal of the paper's Q."""

    def __init__(
        self, space: Space, penalty: Penalty, costs: np.ndarray | None, start: Solution, max_iter: int
    ) -> None:
        self.space, self.penalty, self.max_iter = space, penalty, max_iter
        rows = space.coordinates(np.arange(len(space)))
        self.targets = rows if space.targets is None else rows[space.targets]
        gains = np.ones(len(rows)) if costs is None else 1 / costs
        first = distinct(rows[:, : len(space.spread)], np.argsort(np.argsort(-gains, kind="stable")))
        self.positions = np.union1d(first, start.support)
        self.gains = gains[self.positions]
        self.atoms = rows[self.positions] * self.gains[:, None]
        self._set_working(np.searchsorted(self.positions, start.support))
        self.coef = np.ascontiguousarray(start.coefficients()) / self.gains[self.working, None]
        self.slopes = self.coef / Penalty(penalty.q).dual_norms(self.coef)[:, None]
        self.n_iter = 0

    def _set_working(self, working: np.ndarray) -> None:
        check_size(len(working), len(self.targets))
        self.working = working

    def solve(self, lam: float, tol: float) -> Solution:
        ridge = lam or vanishing_lam(self.space)
        splitting, gaps, stride, rough = None, [1.0], 10.0, lam > 0
        for _ in track(range(self.max_iter), "solving"):
            sizes = self.penalty.dual_norms(self.coef)
            steps = stride * (sizes + (sizes.mean() or 1) / 2)
            # Single precision serves until a small gap stops shrinking.
            rough = rough and len(gaps) < 15 and (gaps[-1] > 2e-5 or 1e-6 < gaps[-1] < gaps[-2] / 2)
            dtype = np.float32 if rough and self.coef.size > 1 << 15 else np.float64
            if splitting is None or dtype is not splitting.dtype or _far_apart(steps, splitting.steps):
                problem = Problem(self.atoms[self.working], self.targets, ridge, self.space.affine)
                splitting = None  # frees its memory first
                splitting = Splitting(problem, self.penalty, self.coef, self.slopes, steps, dtype)
            splitting.advance(STEPS_PER_ROUND // (2 if gaps[-1] > 0.01 and len(gaps) < 5 else 1))
            self.n_iter += 1
            self.coef, self.slopes, duals = splitting.read()
            scores = self.penalty.dual_norms_of_products(self.atoms, duals)
            solution = self._certified(lam, duals, scores.max())
            gaps.append(solution.gap)
            if solution.gap <= tol:
                break
            # Long steps help the dual and short ones the primal, so favour whichever lags.
            excess = scores[self.working].max() - 1
            if gaps[-1] > gaps[-2] / 2 and (len(gaps) < 20 or len(gaps) % 4 == 0):
                factor = 0.4 if excess < 0.15 * gaps[-1] else 2.5 if excess > 0.8 * gaps[-1] else 1
                stride = min(max(stride * factor, 1e-3), 1000)
            if self._revise(scores, duals):
                splitting = None
        return solution

    def _revise(self, scores: np.ndarray, duals: np.ndarray) -> bool:
        """Add the worst violators and drop idle rows, if either is worth a new start."""
        used = self.coef.any(axis=1)
        inside, outside = scores[self.working], scores.copy()
        outside[self.working] = 0
        excess = max(inside.max() - 1, 0)
        idle = ~used & (inside < 1 - 3 * max(excess, 1e-3)) & used.any()
        if outside.max() <= 1 + min(0.3 * excess, 0.1) and idle.mean() <= 0.15:
            return False
        new = np.argsort(-outside, kind="stable")[: max(16, used.sum() // 2)]
        new = new[outside[new] > 1]
        self._set_working(np.concatenate([self.working[~idle], new]))
        self.coef = np.concatenate([self.coef[~idle], np.zeros((len(new), len(duals)))])
        slopes = product(self.atoms[new], duals) / outside[new, None]
        self.slopes = np.concatenate([self.slopes[~idle], slopes])
        return True

    def _certified(self, lam: float, duals: np.ndarray, top: float) -> Solution:
        """Make the present rows feasible, and compare their objective with the dual's."""
        used = np.flatnonzero(self.coef.any(axis=1))
        used = used[np.argsort(self.working[used])]
        rows, coef, d = self.working[used], self.coef[used], len(self.space.spread)
        gains, feasible = self.gains[rows], True
        if self.space.affine:
            coef = self.penalty.nudged(coef, gains)
            sums = gains @ coef
            feasible = sums.min() > 0
            coef /= np.where(sums > 0, sums, 1)
        error = float(squared_norms(self.targets - product(coef.T, self.atoms[rows].T)).sum())
        norms, r = self.penalty.norms(coef), max(top, 1.0)
        bound = np.vdot(duals, self.targets) / r - lam / 2 * np.sum(duals[:, :d] ** 2) / r**2
        value = norms.sum() + (error / (2 * lam) if lam else 0)
        gap = abs(value - bound) / (value or 1) if feasible else 1.0
        if not lam:  # the constraint of no error holds only in the limit, so its violation counts too
            gap = max(gap, np.sqrt(error / (self.space.spread.sum() or 1)))
        coef *= gains[:, None]
        support, columns = self.positions[rows], partial(stored_columns, coef)
        return Solution(
            support, norms * gains, columns, lam, error, float(norms.sum()), float(gap), self.n_iter
        )


def _far_apart(steps: np.ndarray, others: np.ndarray) -> bool:
    return bool(np.abs(np.log(steps / others)).max() > 0.7)


def stored_columns(coef: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
    return coef if columns is None else coef[:, columns]
