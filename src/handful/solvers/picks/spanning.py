"""Spanning picks: the rows whose affine hull leaves the least variance (eq. 6), by the exchange engine."""

from dataclasses import replace

import numpy as np

from handful.blocks.nearest import Hull
from handful.blocks.ops import Rows, gram, is_sparse, squared_norms
from handful.solvers.exchange import FactoredGram, Gram, best_swaps, exchange, greedy
from handful.solvers.picks.sample import Sample, affine_grams, candidates

_POOL = 768  # candidates that are searched together
_WIDER = 6144  # rows from which the pool is refilled
_WIDER_VALUES = 1 << 23
_REFILLS = 2
_STORED = 4096  # the Gram matrices of a larger pool are read row by row


def _problem(
    sample: Sample, pool: np.ndarray, rng: np.random.Generator, widen: bool = False
) -> tuple[np.ndarray, FactoredGram, FactoredGram, float, float]:
    """Slots of the atoms, their K and G, the energy and the variance.

    The atoms are the fixed slots, then `pool` and, with `widen`, as many other free slots as are affordable.
    """
    targets, weights = sample.targets(max(5120, 2 * len(pool)), rng)
    targets = targets.astype(np.float64)
    if not is_sparse(targets) and 2 * targets.shape[1] < len(targets):
        targets, weights = _same_scatter(targets, weights)
    room = min(_WIDER, max(_WIDER_VALUES // len(weights), 2048)) - len(pool) if widen else 0
    others = rng.permutation(np.setdiff1d(np.flatnonzero(sample.free), pool))[: max(room, 0)]
    slots = np.concatenate([sample.fixed, pool, others])
    return slots, *affine_grams(sample.rows[slots].astype(np.float64), targets, weights)


def _same_scatter(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """m + 1 weighted rows with the same mass, mean and scatter as `rows`, which is all that eq. 6 sees."""
    total, m = weights.sum(), rows.shape[1]
    mean = weights @ rows / total
    scaled = (rows - mean) * np.sqrt(weights / total)[:, None]
    covariance = gram(scaled.T)
    root = np.linalg.cholesky(covariance + (1e-14 * covariance.trace() + 1e-300) * np.eye(m)).T
    # Reflect the m rows of the root into m + 1 that sum to zero.
    axis = np.full(m + 1, (m + 1) ** -0.5)
    axis[-1] += 1
    corners = np.vstack([root, np.zeros(m)]) - np.outer(axis, axis[:-1] @ root) / axis[-1]
    return mean + np.sqrt(m + 1) * corners, np.full(m + 1, total / (m + 1))


def spanning(sample: Sample, k: int, rng: np.random.Generator, loyalty: float = 0.0) -> np.ndarray:
    """Up to `k` free slots, most important first; fewer when they already span the data.

    The search runs on a pool, which is then refilled with the rows that promise the best swaps.
    """
    pool = candidates(sample, max(_POOL, 2 * k), rng)
    n_fixed, size = len(sample.fixed), len(sample.fixed) + len(pool)
    slots, K, G, energy, variance = _problem(sample, pool, rng, widen=size <= _STORED)
    atoms, picks = np.arange(size), np.flatnonzero(np.isin(slots, sample.start))[:k]
    for refill in range(_REFILLS + 1):
        grams: tuple[Gram, Gram] = (K.stored(atoms), G.stored(atoms)) if size <= _STORED else (K, G)
        found = exchange(
            *grams,
            n_fixed + k,
            include=np.arange(n_fixed),
            start=np.searchsorted(atoms, picks),
            loyalty=loyalty * np.isin(slots[atoms], sample.start),
            tol=1e-5 * variance / energy if len(slots) > 256 else 1e-12,
            max_rounds=12 if k <= 256 else 4,
        )
        if len(sample.start) and energy - found.gains.sum() < 1e-6 * variance:
            # Nearly any rows span the data, so the earlier picks would stay however much of it is new.
            return spanning(replace(sample, start=sample.start[:0]), k, rng)
        chosen = atoms[found.picks]
        picks = chosen[n_fixed:]
        if size == len(slots) or refill == _REFILLS or len(picks) < k:
            break
        hopes = best_swaps(K, G, chosen[found.gains > 0])
        atoms = np.union1d(chosen, np.argsort(-hopes)[: size - len(chosen)])
    return slots[picks]


def spanning_curve(sample: Sample, most: int, rng: np.random.Generator) -> np.ndarray:
    """The variance left after 1 to `most` greedy picks, besides the fixed ones."""
    _, K, G, energy, _ = _problem(sample, candidates(sample, 4 * most + 64, rng), rng)
    n_fixed = len(sample.fixed)
    left = (energy - np.cumsum(greedy(K, G, n_fixed + most, include=np.arange(n_fixed)).gains))[n_fixed:]
    return np.maximum(np.pad(left, (0, most - len(left))), 0)


def affine_hull(picks: Rows) -> Hull:
    """Gram-Schmidt on the picks' differences from the first, in order, through their inner products."""
    picks = picks.astype(np.float64)
    products, k = gram(picks), picks.shape[0]
    edges = products - products[0] - products[:, :1] + products[0, 0]
    least = 1e-10 * (products.diagonal() + products[0, 0])
    mix, along = np.zeros((2, k, k))  # each direction as a mix of the edges, and its products with them
    found: list[int] = []
    for i in range(1, k):
        t = len(found)
        left = edges[i, i] - squared_norms(along[None, :t, i])[0]
        if left > least[i] and t < picks.shape[1]:
            mix[t] = -along[:t, i] @ mix[:t]
            mix[t, i] += 1
            mix[t] /= np.sqrt(left)
            along[t] = (edges[i] - along[:t, i] @ along[:t]) / np.sqrt(left)
            found.append(i)
    ordered = np.zeros((k, k))
    ordered[found] = mix[: len(found)]
    ordered[:, 0] = -ordered.sum(axis=1)
    return Hull(ordered, ordered @ products[0])
