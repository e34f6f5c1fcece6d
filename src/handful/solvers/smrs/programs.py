"""Every SMRS program, solved through the penalised one: error / 2 + lam * penalty.

A bound on the penalty (eq. 7) or on the error (eq. 10) is met by a search over lam with warm starts.
"""

from dataclasses import replace

import numpy as np

from handful.errors import InputError
from handful.solvers.smrs.hull import solve_hull
from handful.solvers.smrs.pool import Solution, WeightsSolver, heaviest_rows, vanishing_lam
from handful.solvers.smrs.proximal import ProximalSolver
from handful.solvers.smrs.row_penalty import Penalty
from handful.solvers.smrs.space import Space


class Programs:
    """The programs on one set of rows. `ordinary` holds the rows that set lam0, if not all of them do."""

    def __init__(
        self,
        space: Space,
        penalty: Penalty,
        *,
        tol: float,
        max_iter: int,
        costs: np.ndarray | None = None,
        ordinary: Space | None = None,
    ) -> None:
        self.space, self.penalty, self.costs, self.tol, self.max_iter = space, penalty, costs, tol, max_iter
        self.weights = WeightsSolver(space, costs, max_iter)
        self.plain = costs is None and space.targets is None
        self.proximal: ProximalSolver | None = None
        ordinary = ordinary or space
        self.lam0 = self.lam0_of_q2 = self.weights.lam0 if ordinary is space else heaviest_rows(ordinary)[0]
        if penalty.q != 2:
            rows = ordinary.coordinates(np.arange(len(ordinary)))[:, : len(ordinary.spread)]
            targets = rows if ordinary.targets is None else rows[ordinary.targets]
            self.lam0 = float(Penalty(penalty.q).dual_norms_of_products(rows, targets).max())

    def _solve(self, lam: float, tol: float) -> Solution:
        if self.penalty == Penalty():
            return self.weights.solve(lam, tol)
        if not lam and self.penalty.nonnegative and self.space.affine and self.plain:
            return solve_hull(self.space, self.penalty, tol, self.max_iter)
        if self.proximal is None:
            alike = min(lam / (self.lam0 or 1), np.inf if self.space.affine else 0.5) * self.lam0_of_q2
            start = self.weights.solve(alike, 1e-3)
            self.proximal = ProximalSolver(self.space, self.penalty, self.costs, start, self.max_iter)
        return self.proximal.solve(lam, tol)

    def at_alpha(self, alpha: float) -> Solution:
        return self._solve(self.lam0 / alpha, self.tol)

    def within_error(self, epsilon: float) -> Solution:
        """The least penalty with |Y - YC|_F <= epsilon. The gap is relative to the penalty."""
        if epsilon == 0:
            return self._solve(0.0, self.tol)
        whole = np.sqrt(self.space.spread.sum())
        if epsilon >= whole:
            raise InputError(
                f"epsilon={epsilon:g} allows more error than the data's own size, {whole:g}, "
                "so it singles out no rows; lower it"
            )
        if epsilon < 1e-7 * whole:
            return self._solve(0.0, self.tol)
        return self._search(epsilon**2 / 2, on_error=True)

    def within_penalty(self, tau: float) -> Solution:
        """The least error with a penalty of at most tau. The gap is relative to the squared error."""
        least = self.space.count ** (1 / self.penalty.q) * self.space.affine
        if tau < least * (1 - 1e-12):
            raise InputError(
                f"tau={tau:g} is infeasible: columns that sum to 1 need tau >= {least:g} here "
                "(the root of the number of rows for q=2, and 1 for q=inf)"
            )
        return self._search(tau, on_error=False) if self.lam0 else self._solve(0.0, self.tol)

    def _search(self, limit: float, on_error: bool) -> Solution:
        """Regula falsi on log(lam), until the loss, or else the penalty, is just inside `limit`."""
        x, tol, exact_tried = np.log(self.lam0 / 5), 1e-3, on_error
        ends: dict[bool, tuple[float, float]] = {}  # by whether lam is too large: (x, miss)
        side, lowest, highest = None, np.log(vanishing_lam(self.space)), np.log(1e9 * self.lam0)
        step, care = 1.4, 0.1
        for _ in range(100):
            found = self._solve(float(np.exp(x)), tol)
            loss, penalty = found.error / 2, found.lam * found.penalty
            used, own, other = (loss, loss, penalty) if on_error else (found.penalty, penalty, loss)
            # By weak duality, the gap is the penalised one plus the price of the unused allowance.
            price = own / (used or 1) / (other or 1e-300)
            gap = found.gap * (own + other) / (other or 1e-300) + price * abs(limit - used)
            gap = max(gap, used / limit - 1)
            if gap <= self.tol or (found.gap > tol and found.gap > self.tol):
                break
            miss = np.log(max(used, 1e-9 * limit) / limit) * (1 if on_error else -1)
            needed = max(0.01 * min(abs(miss), 10 * miss**2), care * self.tol * other / (own + other), 1e-13)
            stale, tol = found.gap > 10 * needed and needed < tol, min(needed, 1e-3)
            if stale:  # too rough to tell on which side of the limit it lies
                continue
            too_large = bool(miss > 0)
            if too_large and not exact_tried and False not in ends and found.lam < 0.01 * self.lam0:
                exact_tried, exact = True, self._solve(0.0, self.tol)
                if exact.penalty <= limit * (1 + self.tol):
                    return exact
            if too_large == side and (not too_large) in ends:  # the Illinois rule
                ends[not side] = (ends[not side][0], ends[not side][1] / 2)
            ends[too_large], side = (x, miss), too_large
            if len(ends) == 2 and ends[True][0] - ends[False][0] < 1e-3 * abs(miss):
                # An inexact solve misplaced the other end. Look for it again nearby, and with more care.
                ends, step, care = {too_large: (x, miss)}, 3 * abs(miss), care / 10
            if len(ends) == 2:
                (low, below), (high, above) = ends[False], ends[True]
                x = low + (high - low) * below / (below - above)
            elif lowest < x < highest:
                x, step = x + (-step if too_large else step), min(4 * step, 1.4)
            else:
                break
        return replace(found, gap=float(gap))
