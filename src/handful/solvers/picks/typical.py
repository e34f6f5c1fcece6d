"""Typical picks: near to every row, and varied enough to rebuild the rows between them.

The loss is the mean distance to the nearest pick, as in k-medoids, plus a little of the variance that the
picks' affine hull leaves (eq. 6). Both have exact swap tables, so one search lowers their sum.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from handful.blocks.ops import Rows, product, squared_distances, squared_norms
from handful.blocks.threads import parallel_map, spans
from handful.solvers.exchange import Gram, Swaps, climb, explained, swap_gains
from handful.solvers.picks.sample import Sample, affine_grams, candidates, shortlist
from handful.solvers.sampling import draw, ranks_within, rough_cells, sketch, spread

_VARIETY = 1.3  # the weight of the variance left, when each term is measured against the nearest-pick error
_REGION = 160  # more picks than this are shared out among regions, which keeps the work linear in k
_TRIES = 4  # newcomers tried for each pick in a round
_ROUNDS = 8
_TARGETS = 4096
_PER_PICK = 8


def typical(sample: Sample, k: int, rng: np.random.Generator, loyalty: float = 0.0) -> np.ndarray:
    """`k` free slots that complement the fixed ones, most important first."""
    if sample.free.sum() <= k:
        picks = np.flatnonzero(sample.free)
    elif k > _REGION:
        picks = _by_region(sample, k, rng, loyalty)
    else:
        picks = _search(sample, candidates(sample, _pool_size(sample, k), rng), k, rng, loyalty)
    return _ranked(sample, picks, rng)


def _pool_size(sample: Sample, k: int) -> int:
    return max(_PER_PICK * k, 512 if len(sample) <= 512 else 128)


def _floor(rows: Rows, fixed: Rows) -> np.ndarray:
    """The squared distance from each of `rows` to the nearest of `fixed`."""
    floor = np.full(rows.shape[0], np.inf, rows.dtype)
    for span in spans(fixed.shape[0], max(16, (1 << 23) // rows.shape[0])) if fixed.shape[0] else []:
        np.minimum(floor, squared_distances(fixed[span], rows).min(axis=0), out=floor)
    return floor


def cover(costs: np.ndarray, weights: np.ndarray, k: int, start: np.ndarray, exact: bool) -> np.ndarray:
    """Greedy cover: after `start`, add the row of `costs` that most lowers the weighted column minima.

    Gains only shrink, so a step looks again only at the best-looking few: until the best is certain if
    `exact`, and otherwise once.
    """
    weights = weights.astype(costs.dtype)
    picks = start.tolist() or [int((costs @ weights).argmin())]
    lowest = costs[picks].min(axis=0)
    hopes = np.full(len(costs), np.inf)
    hopes[picks] = -np.inf
    few = max(12, (1 << 15) // costs.shape[1], 0 if exact else 2 * len(costs) // k)
    while len(picks) < k:
        size = few
        while True:
            size = min(size, len(costs) - len(picks))
            best = np.argpartition(-hopes, size - 1)[:size]
            gains = hopes[best] = np.maximum(lowest - costs[best], 0) @ weights
            if not exact or gains.max() >= hopes.max():
                break
            size *= 4
        picks.append(int(best[gains.argmax()]))
        hopes[picks[-1]] = -np.inf
        np.minimum(lowest, costs[picks[-1]], out=lowest)
    return np.array(picks)


@dataclass
class _Loss:
    """Minus the loss, and the swaps that lower it. Picks are rows of `distances`."""

    distances: np.ndarray  # candidates x targets, no larger than the distance to a fixed pick
    weights: np.ndarray
    premium: np.ndarray  # per candidate, the extra share of its worth that must be gained to push it out
    grams: tuple[Gram, Gram] | None = None  # over the candidates, then the fixed picks
    energy: float = 0.0
    variety: float = 0.0

    def _atoms(self, picks: np.ndarray, K: Gram) -> np.ndarray:
        return np.concatenate([picks, np.arange(len(self.distances), len(K.diagonal))])

    def evaluate(self, picks: np.ndarray) -> tuple[float, np.ndarray | None]:
        value = -float(self.distances[picks].min(axis=0) @ self.weights)
        if self.grams is None:
            return value, None
        K, G = self.grams
        atoms = self._atoms(picks, K)
        held, J = explained(K.rows(atoms)[:, atoms], G.rows(atoms)[:, atoms])
        return value - self.variety * (self.energy - held), J

    def _nearest_table(self, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fall in distance when pick i gives way to candidate j, and what each pick is worth.

        A target matters to a candidate only if that is nearer than its second nearest pick, which is rare.
        """
        D, w = self.distances, self.weights
        (count, width), k = D.shape, len(picks)
        if k == 1:
            return ((D[picks[0]] - D) @ w)[None], np.array([0.1 * D[picks[0]] @ w])
        own = D[picks]
        first = own.min(axis=0)
        labels = np.empty(width, np.intp)
        rows, columns = np.divmod(np.flatnonzero(own == first), width)
        labels[columns] = rows
        own[labels, np.arange(width)] = np.inf
        second = own.min(axis=0)
        close = np.flatnonzero(second > D)
        j, t = np.divmod(close, width)
        d, first_t, w_t = D.ravel()[close], first[t], w[t]
        table = np.bincount(labels[t] * count + j, (second[t] - np.maximum(d, first_t)) * w_t, k * count)
        added = np.bincount(j, np.maximum(first_t - d, 0) * w_t, count)
        worth = np.bincount(labels, (second - first) * w, k)
        return table.reshape(k, count) + (added - worth[:, None]), worth

    def _span_table(self, picks: np.ndarray, J: np.ndarray | None) -> np.ndarray:
        k, count = len(picks), len(self.distances)
        if self.grams is None or J is None:
            return np.zeros((k, count))
        K, G = self.grams
        table, losses = swap_gains(K, G, self._atoms(picks, K), J)
        return self.variety * (table[:k, :count] - losses[:k, None])

    def propose(self, picks: np.ndarray, J: np.ndarray | None) -> Swaps:
        """Go through the picks once, trying each one's best newcomers against the swaps made so far."""
        D, w = self.distances, self.weights.astype(self.distances.dtype)
        jobs: list[Callable[[], Any]] = [
            lambda: self._nearest_table(picks),
            lambda: self._span_table(picks, J),
        ]
        run = parallel_map if D.size > 1 << 19 and J is not None else map
        (table, worth), other = run(lambda job: job(), jobs)
        other -= (self.premium[picks] * worth)[:, None]
        table += other
        table[:, picks] = -np.inf
        best = table.max(axis=1)
        order = np.argsort(-best)[: np.count_nonzero(best > 0)]
        tries = min(_TRIES, len(D) - len(picks))
        options = np.argpartition(-table[order], tries - 1, axis=1)[:, :tries]
        options = np.column_stack([picks[order], options])
        bonuses = other[order[:, None], options]
        bonuses[:, 0] = 0
        waiting = np.full((len(order) + 1, D.shape[1]), np.inf, D.dtype)  # the minimum over later picks
        for step in range(len(order) - 1, 0, -1):
            np.minimum(waiting[step + 1], D[picks[order[step]]], out=waiting[step])
        settled = D[np.delete(picks, order)].min(axis=0, initial=np.inf)
        swaps: dict[int, tuple[int, float]] = {}
        for step, slot in enumerate(order):
            outcomes = np.minimum(D[options[step]], np.minimum(settled, waiting[step + 1]))
            gains = (outcomes[0] - outcomes) @ w + bonuses[step]
            choice = gains.argmax()
            if int(options[step, choice]) in swaps:
                choice = 0
            if choice:
                swaps[int(options[step, choice])] = slot, gains[choice]
            np.minimum(settled, D[options[step, choice]], out=settled)
        made = np.array(list(swaps.values())).reshape(-1, 2)
        return made[:, 0].astype(np.intp), np.array(list(swaps), np.intp), made[:, 1]


def _search(sample: Sample, pool: np.ndarray, k: int, rng: np.random.Generator, loyalty: float) -> np.ndarray:
    """The best `k` of the slots in `pool`."""
    if len(pool) <= k:
        return pool
    size = len(sample) if len(sample) <= 1.25 * _TARGETS else _TARGETS
    targets, weights = sample.targets(size, rng)
    spanned = k + len(sample.fixed) <= min(targets.shape[1], 2 * _REGION)  # else the hull holds everything
    atoms = sample.rows[np.concatenate([pool, sample.fixed]) if spanned else pool]
    products = product(atoms, targets)
    distances = np.empty((len(pool), len(weights)), products.dtype)
    lengths, norms = squared_norms(atoms)[:, None], squared_norms(targets)
    floor = _floor(targets, sample.rows[sample.fixed])

    def fill(span: slice) -> None:
        part = np.multiply(products[span], -2, out=distances[span])
        part += lengths[span]
        part += norms
        np.sqrt(np.minimum(np.abs(part, out=part), floor, out=part), out=part)

    list(parallel_map(fill, spans(len(pool), max(16, (1 << 17) // len(weights)))))
    start = np.flatnonzero(np.isin(pool, sample.start))[:k]
    picks = cover(distances, weights, k, start, exact=False)
    nearest = distances[picks].min(axis=0).astype(np.float64)
    loss = _Loss(distances, weights, np.zeros(len(pool)))
    loss.premium[start] = loyalty
    if spanned and k + len(sample.fixed) > 1 and (error := nearest**2 @ weights) > 0:
        K, G, loss.energy, variance = affine_grams(atoms, targets, weights, products, ridge=1e-4)
        if error > 1e-2 * variance:  # below that, rounding would outweigh what is left
            loss.grams, loss.variety = (K.stored(), G.stored()), _VARIETY * (nearest @ weights) / error
    beginnings = [picks]
    if len(pool) <= 32 and not len(start):  # few rows make deep local optima, and restarts are cheap
        beginnings += [rng.permutation(len(pool))[:k] for _ in range(3)]
    rounds = _ROUNDS if size < len(sample) else _ROUNDS + 4  # on a draw, late rounds only fit its noise
    tol, rounds = (1e-9, 50) if distances.size < 1 << 18 else (3e-4, rounds)
    ends = [climb(picks, loss.evaluate, loss.propose, tol, rounds) for picks in beginnings]
    return pool[max(ends, key=lambda end: end[0])[1]]


def _by_region(sample: Sample, k: int, rng: np.random.Generator, loyalty: float) -> np.ndarray:
    """Solve each region of the sample for as many picks as a spread of k seeds puts in it."""
    points, left = sketch(sample.rows, rng)
    need = sample.weights + 1e-6 * sample.weights.mean()
    regions = rough_cells(points, need, -(-2 * k // _REGION), rng, steps=3)[0]
    order = np.argsort(regions, kind="stable")
    unmet = need
    if len(sample.fixed):
        floor = _floor(sample.rows, sample.rows[sample.fixed])
        unmet = need * (floor / (floor.mean() or 1) + 1e-6)
    seeds = order[spread(points[order], unmet[order], k, rng)[0]]
    # Hand out exactly k places, never more than a region has free rows.
    slots = np.flatnonzero(sample.free)
    claims = np.bincount(regions[seeds], minlength=regions.max() + 1) + 1e-9
    places = ranks_within(regions[slots], slots) / claims[regions[slots]]
    budgets = np.bincount(regions[slots[np.argsort(places, kind="stable")[:k]]], minlength=len(claims))

    def solve(job: tuple[int, np.random.Generator]) -> np.ndarray:
        region, own_rng = job
        own, budget = np.flatnonzero(regions == region), int(budgets[region])
        fixed, start = (np.flatnonzero(np.isin(own, given)) for given in (sample.fixed, sample.start))
        part = Sample(own, sample.rows[own], need[own], sample.free[own], fixed, start)
        pool = shortlist(points[own], left[own], part.weights, part.free, max(5 * budget, 32), own_rng)
        return own[_search(part, np.union1d(pool, start), budget, own_rng, loyalty)]

    used = np.flatnonzero(budgets).tolist()
    return np.concatenate(list(parallel_map(solve, list(zip(used, rng.spawn(len(used)), strict=True)))))


def _ranked(sample: Sample, picks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`picks` in the order of a greedy cover, of the sample or, for many picks, of each other."""
    if len(picks) < 2 or len(picks) > 8192:
        return picks
    if len(picks) <= _REGION:
        slots, weights = draw(sample.weights, len(sample), 512, rng)
    else:
        slots, weights = picks, np.ones(len(picks))
    targets = sample.rows[slots]
    costs = np.minimum(
        squared_distances(sample.rows[picks], targets), _floor(targets, sample.rows[sample.fixed])
    )
    return picks[cover(costs, weights, len(picks), picks[:0], exact=len(picks) <= _REGION)]


def typical_curve(sample: Sample, most: int, rng: np.random.Generator) -> np.ndarray:
    """The squared error to the nearest pick after 1 to `most` greedy picks, besides the fixed ones."""
    targets, weights = sample.targets(2048, rng)
    costs = squared_distances(sample.rows[candidates(sample, 4 * most + 64, rng)], targets)
    np.minimum(costs, _floor(targets, sample.rows[sample.fixed]), out=costs)
    # The best single pick lies between the groups, if there are any, so begin from the second.
    second = cover(costs, weights, 2, np.empty(0, np.intp), exact=True)[1:]
    picks = cover(costs, weights, most, second, exact=True)
    errors = np.minimum.accumulate(costs[picks]) @ weights
    errors[0] = (costs @ weights).min()
    return errors
