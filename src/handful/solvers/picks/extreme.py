"""Extreme picks: the rows whose convex hull leaves the least squared error (Theorem 1, with exactly k).

Everything works on inner products. For picks with Gram matrix K and a target with products p, the mix h
on the simplex minimises h'Kh - 2 h'p.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from handful.blocks.ops import Rows, beside, gram, inner, namespace, product, squared_norms, stack, to_host
from handful.blocks.source import RowSource
from handful.solvers.picks.mixes import convex_mixes
from handful.solvers.picks.sample import Sample, candidates
from handful.solvers.picks.typical import cover

_TARGETS = 2048
_POOL = 512
_EXACT = 32  # leading picks that are ranked, and whose errors are measured, one by one
_WORK = 3e7  # the swap search stops after this much of the work that `convex_mixes` counts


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
        self.K, self.P = gram(atoms), product(targets, atoms)
        self.norms, self.weights = squared_norms(targets), weights
        self.work = 0.0

    def fit(self, picks: np.ndarray, earlier: _Fit | None, precision: float = 3e-3) -> _Fit:
        K, P = self.K[np.ix_(picks, picks)], self.P[:, picks]
        mixes = np.zeros(P.shape)
        errors = np.zeros(len(P))
        if earlier is not None:
            new, old = np.nonzero(picks[:, None] == earlier.picks)
            mixes[:, new], errors = earlier.mixes[:, old], earlier.errors
        lost = np.flatnonzero(~mixes.any(axis=1))
        mixes[lost, (K.diagonal() - 2 * P[lost]).argmin(axis=1)] = 1
        mixes /= mixes.sum(axis=1, keepdims=True)
        slack = precision * (errors + np.average(errors, weights=self.weights)) + 1e-10 * self.norms.mean()
        self.work += convex_mixes(K, P, self.norms, mixes, slack) + 2 * P.size
        errors = np.maximum(self.norms + np.einsum("ij,ij->i", mixes @ K - 2 * P, mixes), 0)
        return _Fit(picks, mixes, errors, float(errors @ self.weights))

    def hopeful(self, fit: _Fit, free: np.ndarray, count: int, together: bool = False) -> np.ndarray:
        """The free atoms that gain most if every target moved straight towards one, as far as helps.

        With `together` they are to complement each other; otherwise they are rivals.
        """
        worst = np.argsort(-fit.errors * self.weights)[:512]
        H, P, weights = fit.mixes[worst], self.P[worst], self.weights[worst]
        rebuilt = H @ self.K[fit.picks]
        own = np.einsum("ij,ij->i", rebuilt[:, fit.picks], H)[:, None]
        toward = np.maximum(P - rebuilt + (own - np.einsum("ij,ij->i", P[:, fit.picks], H)[:, None]), 0)
        lengths = np.maximum(self.K.diagonal() - 2 * rebuilt + own, 1e-300)
        moves = np.minimum(toward, lengths) / lengths
        gains = moves * (2 * toward - moves * lengths)
        hopes = np.where(free, weights @ gains, 0)
        hopes[fit.picks] = 0
        self.work += gains.size
        best = np.argsort(-hopes, kind="stable")[: np.count_nonzero(hopes > 0)]
        if together and 1 < count < len(best):
            return best[cover(-gains.T[best], weights, count, best[:0], exact=True)]
        return best[:count]

    def grow(self, fit: _Fit, k: int, free: np.ndarray) -> _Fit:
        while len(fit.picks) < k and fit.total > 1e-9 * (self.norms @ self.weights):
            count = min(max(len(fit.picks) // 8, 1), k - len(fit.picks))
            if not len(best := self.hopeful(fit, free, count, together=True)):
                break
            fit = self.fit(np.append(fit.picks, best), fit)
        return fit

    def ranked(self, fit: _Fit, n_fixed: int) -> np.ndarray:
        """The picks after the fixed ones, in the order that grows the hull fastest from the most used."""
        by_use = fit.picks[n_fixed + np.argsort(-(self.weights @ fit.mixes)[n_fixed:], kind="stable")]
        first = self.fit(fit.picks[:n_fixed] if n_fixed else by_use[:1], None)
        free = np.isin(np.arange(len(self.K)), by_use)
        order = self.grow(first, min(len(fit.picks) - 1, n_fixed + _EXACT), free).picks[n_fixed:]
        return np.concatenate([order, by_use[~np.isin(by_use, order)]])

    def swap(self, fit: _Fit, n_fixed: int, free: np.ndarray, premium: np.ndarray) -> _Fit:
        """Drop each pick in turn, least used first, and try the most promising newcomers in its place."""
        improved = len(fit.picks) > 1
        while improved and self.work < _WORK:
            improved = False
            outside = self.hopeful(fit, free, 2)
            for pick in fit.picks[n_fixed + np.argsort((self.weights @ fit.mixes)[n_fixed:])]:
                if self.work > _WORK:
                    break
                rest = self.fit(fit.picks[fit.picks != pick], fit)
                hopeful = {*self.hopeful(rest, free, 2), *outside} - {*fit.picks}
                for trial in [self.fit(np.append(rest.picks, atom), rest) for atom in sorted(hopeful)]:
                    if trial.total < fit.total * (1 - 1e-4 - premium[pick] / len(rest.picks)):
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
    K = centring @ gram(picks).astype(np.float64) @ centring
    mixes = np.vstack([centring, np.linalg.pinv(K, rcond=1e-6, hermitian=True)])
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
    fit = hulls.grow(hulls.fit(picks, None), n_fixed + k, free)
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
            fit = hulls.grow(hulls.fit(np.arange(len(kept)), None), n_fixed + k, free)
            fit = hulls.swap(fit, n_fixed, free, loyalty * np.isin(positions, sample.positions[sample.start]))
    return positions[hulls.ranked(fit, n_fixed)]


def hull_errors(picks: Rows, targets: Rows, weights: np.ndarray) -> np.ndarray:
    """The summed squared distance of the targets to the convex hull of the first 1, 2, ... picks."""
    hulls, k = _Hulls(picks, targets, weights), picks.shape[0]
    # Further on the curve is smooth, so it is measured at a few lengths and joined up.
    first = min(k, _EXACT)
    lengths = np.union1d(np.arange(1, first + 1), np.geomspace(first, k, 8).round().astype(int))
    fit, totals = None, []
    for length in lengths:
        fit = hulls.fit(np.arange(length), fit, 1e-5 if length == k else 1e-3)
        totals.append(fit.total)
    return np.interp(np.arange(1, k + 1), lengths, np.minimum.accumulate(totals))
