"""Extreme picks: the rows whose convex hull leaves the least squared error (Theorem 1, with exactly k).

Everything works on inner products. For picks with Gram matrix K and a target with products p, the mix h
on the simplex minimises h'Kh - 2 h'p.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from handful.blocks.ops import Rows, beside, inner, namespace, product, squared_norms, stack, to_host
from handful.blocks.source import RowSource
from handful.solvers.picks.sample import Sample, candidates

_TARGETS = 2048
_POOL = 512
_WORK = 3e8  # the swap search stops after about this many updates of a mix's entries


def convex_mixes(K: np.ndarray, P: np.ndarray, H: np.ndarray, slack: np.ndarray, steps: int) -> np.ndarray:
    """Improve the mixes `H` by ADMM with one shared inverse, until each is within `slack` of its optimum."""
    k = len(K)
    centring = np.eye(k) - 1 / k
    values, vectors = np.linalg.eigh(centring @ K @ centring)
    if values[-1] <= 0:
        return H
    rho = 0.3 * np.exp(np.log(values[values > 1e-9 * values[-1]]).mean())
    inverse = centring @ (vectors / (np.maximum(values, 0) + rho)) @ vectors.T @ centring  # keeps sums at 1
    H, active = H.copy(), np.arange(len(H))
    slopes = H @ K - P
    Z, base = H.copy(), (P - K.mean(axis=0)) @ inverse + 1 / k
    U = np.minimum(np.einsum("ij,ij->i", slopes, H)[:, None] - slopes, 0) * (H == 0) / rho
    for _ in range(-(-steps // 10)):
        open_ = 2 * (np.einsum("ij,ij->i", slopes, H[active]) - slopes.min(axis=1)) > slack[active]
        if not open_.any():
            break
        active, Z, U, base = active[open_], Z[open_], U[open_], base[open_]
        for _ in range(10):
            U += 1.6 * ((Z - U) @ (rho * inverse) + base) - 0.6 * Z
            Z = np.maximum(U, 0)
            U -= Z
        H[active] = Z / np.maximum(Z.sum(axis=1, keepdims=True), 1e-300)
        slopes = H[active] @ K - P[active]
    return H


@dataclass(frozen=True)
class _Fit:
    picks: np.ndarray
    mixes: np.ndarray
    errors: np.ndarray  # per target
    total: float


class _Hulls:
    """Fits of the targets by convex hulls of some of the atoms."""

    def __init__(self, atoms: Rows, targets: Rows, weights: np.ndarray) -> None:
        atoms, targets = atoms.astype(np.float64), targets.astype(np.float64)
        self.K, self.P = product(atoms, atoms), product(targets, atoms)
        self.norms, self.weights = squared_norms(targets), weights
        self.work = 0.0

    def fit(self, picks: np.ndarray, earlier: _Fit | None, steps: int, precision: float = 1e-3) -> _Fit:
        K, P = self.K[np.ix_(picks, picks)], self.P[:, picks]
        mixes = np.zeros(P.shape)
        errors = self.norms
        if earlier is not None:
            new, old = np.nonzero(picks[:, None] == earlier.picks)
            mixes[:, new], errors = earlier.mixes[:, old], earlier.errors
        corners = K.diagonal() - 2 * P
        nearest = np.eye(len(K))[corners.argmin(axis=1)]
        mixes += (1 - mixes.sum(axis=1, keepdims=True)) * nearest
        slack = precision * (errors + np.average(errors, weights=self.weights)) + 1e-12 * self.norms.mean()
        solved = convex_mixes(K, P, mixes, slack, steps)
        options = np.array([nearest, mixes, np.where(solved.any(axis=1, keepdims=True), solved, nearest)])
        errors = np.einsum("oij,oij->oi", options @ K - 2 * P, options)  # ADMM need not descend
        mixes = options[errors.argmin(axis=0), np.arange(len(P))]
        errors = np.maximum(self.norms + errors.min(axis=0), 0)
        self.work += steps * P.size + self.P.size
        return _Fit(picks, mixes, errors, float(errors @ self.weights))

    def hopeful(self, fit: _Fit, free: np.ndarray, count: int) -> np.ndarray:
        """The free atoms that gain most if every target moved straight towards them, as far as helps."""
        worst = np.argsort(-fit.errors * self.weights)[:512]
        H, P = fit.mixes[worst], self.P[worst]
        rebuilt = H @ self.K[fit.picks]
        own = np.einsum("ij,ij->i", rebuilt[:, fit.picks], H)[:, None]
        toward = np.maximum(P - rebuilt + (own - np.einsum("ij,ij->i", P[:, fit.picks], H)[:, None]), 0)
        lengths = np.maximum(self.K.diagonal() - 2 * rebuilt + own, 1e-300)
        moves = np.minimum(toward, lengths) / lengths
        hopes = np.where(free, self.weights[worst] @ (moves * (2 * toward - moves * lengths)), 0)
        hopes[fit.picks] = 0
        return np.argsort(-hopes, kind="stable")[: min(count, np.count_nonzero(hopes > 0))]

    def grow(self, fit: _Fit, k: int, free: np.ndarray) -> _Fit:
        while len(fit.picks) < k and fit.total > 1e-9 * (self.norms @ self.weights):
            if not len(best := self.hopeful(fit, free, 1)):
                break
            fit = self.fit(np.append(fit.picks, best), fit, 30 if k <= 16 else 10)
        return fit

    def swap(self, fit: _Fit, n_fixed: int, free: np.ndarray, premium: np.ndarray) -> _Fit:
        """Drop each pick in turn, least used first, and try the most promising newcomers in its place."""
        improved, steps = len(fit.picks) > 1, 60 if len(fit.picks) <= 16 else 20
        while improved and self.work < _WORK:
            improved = False
            fit = self.fit(fit.picks, fit, steps)
            outside = self.hopeful(fit, free, 2)
            for pick in fit.picks[n_fixed + np.argsort((self.weights @ fit.mixes)[n_fixed:])]:
                if self.work > _WORK:
                    break
                rest = fit.picks[fit.picks != pick]
                hopeful = {*self.hopeful(self.fit(rest, fit, steps // 2), free, 2), *outside} - {*fit.picks}
                for trial in [self.fit(np.append(rest, atom), fit, steps) for atom in sorted(hopeful)]:
                    if trial.total < fit.total * (1 - 1e-4 - premium[pick] / len(rest)):
                        fit, improved = trial, True
        return fit


def _outward_block(picks: Rows, mixes: np.ndarray, block: Rows, start: int, free: np.ndarray | None) -> tuple:
    xp = namespace(block)
    reach = beside(block, mixes) @ inner(beside(block, picks), block)
    if free is not None:
        reach = reach + beside(block, np.where(free, 0, -np.inf))
    return ((to_host(xp.max(reach, axis=1)), start + to_host(xp.argmax(reach, axis=1))),)


def _farthest(parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    reach, rows = (np.array(field) for field in zip(*parts, strict=True))
    return reach.max(axis=0), rows[reach.argmax(axis=0), np.arange(rows.shape[1])]


def outermost(source: RowSource, picks: Rows, free: np.ndarray | None) -> np.ndarray:
    """Positions of the free rows that lie farthest out past each pick: two directions each, in one pass."""
    k = picks.shape[0]
    centring = np.eye(k) - 1 / k
    gram = centring @ product(picks, picks).astype(np.float64) @ centring
    mixes = np.vstack([centring, np.linalg.pinv(gram, rcond=1e-6, hermitian=True)])
    function = partial(_outward_block, picks, mixes)
    ((reach, rows),) = source.reduce(function, [_farthest], free, stage="finding corners", width=2 * k)
    return np.unique(rows[np.isfinite(reach)])


def _pool(sample: Sample, k: int, rng: np.random.Generator) -> np.ndarray:
    """Rows that reach farthest in the directions of other rows, and a spread of ordinary ones."""
    free = np.flatnonzero(sample.free)
    if len(free) <= max(_POOL, 3 * k):
        return free
    spread = candidates(sample, max(_POOL // 2, 2 * k), rng)
    others = sample.rows[rng.permutation(spread)]
    directions = stack([sample.rows[spread], sample.rows[spread] - others])
    return np.union1d(spread, free[product(directions, sample.rows[free]).argmax(axis=1)])


def extreme(
    source: RowSource,
    allowed: np.ndarray | None,
    sample: Sample,
    k: int,
    rng: np.random.Generator,
    loyalty: float,
) -> np.ndarray:
    """Positions of up to `k` rows; fewer when their hull already holds the sample."""
    slots = np.concatenate([sample.fixed, _pool(sample, k, rng)])
    positions, atoms, n_fixed = sample.positions[slots], sample.rows[slots], len(sample.fixed)
    targets, weights = sample.targets(_TARGETS if k <= 32 else _TARGETS // 2, rng)
    hulls = _Hulls(atoms, targets, weights)
    free = np.arange(len(slots)) >= n_fixed
    start = np.flatnonzero(np.isin(slots, sample.start))[:k]
    picks = np.concatenate([np.arange(n_fixed), start])
    if not len(picks):  # alone, the most central row is best; with company, begin from the edge
        spread = hulls.K.diagonal() - 2 * weights @ hulls.P / weights.sum()
        picks = np.array([spread.argmin() if k == 1 else spread.argmax()])
    fit = hulls.grow(hulls.fit(picks, None, 30), n_fixed + k, free)
    hulls.work = 0
    fit = hulls.swap(fit, n_fixed, free, loyalty * np.isin(np.arange(len(slots)), start))
    if len(fit.picks) > 1 and source.shape[0] > _POOL:
        # The true corners are seldom in a sample, so look for them among all rows and try them too.
        corners = np.setdiff1d(outermost(source, atoms[fit.picks], allowed), positions[fit.picks])
        if len(corners):
            rows = source.take(corners)
            kept, positions = fit.picks, np.concatenate([positions[fit.picks], corners])
            light = np.full(len(corners), weights.sum() / source.shape[0])
            hulls = _Hulls(
                stack([atoms[kept], rows]), stack([targets, rows]), np.concatenate([weights, light])
            )
            hulls.work = _WORK / 2
            free = np.arange(len(positions)) >= n_fixed
            fit = hulls.grow(hulls.fit(np.arange(len(kept)), None, 60), n_fixed + k, free)
            fit = hulls.swap(fit, n_fixed, free, loyalty * np.isin(positions, sample.positions[sample.start]))
    use = (hulls.weights @ fit.mixes)[n_fixed:]
    return positions[fit.picks[n_fixed + np.argsort(-use, kind="stable")]]


def hull_errors(picks: Rows, targets: Rows, weights: np.ndarray) -> np.ndarray:
    """The summed squared distance of the targets to the convex hull of the first 1, 2, ... picks."""
    hulls, k = _Hulls(picks, targets, weights), picks.shape[0]
    # Past 32 picks the curve is smooth, so it is measured at a few lengths and joined up.
    lengths = np.union1d(np.arange(1, min(k, 32) + 1), np.geomspace(min(k, 32), k, 8).round().astype(int))
    fit, totals = None, []
    for length in lengths:
        last = length == k
        fit = hulls.fit(np.arange(length), fit, 300 if last or k <= 16 else 30, 1e-5 if last else 1e-4)
        totals.append(fit.total)
    return np.interp(np.arange(1, k + 1), lengths, np.minimum.accumulate(totals))
