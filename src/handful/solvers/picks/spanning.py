"""Spanning picks: the rows whose affine hull leaves the least variance (eq. 6), by the exchange engine."""

import numpy as np

from handful.blocks.nearest import Hull
from handful.blocks.ops import Rows, is_sparse, product, squared_norms
from handful.solvers.exchange import FactoredGram, Gram, StoredGram, exchange, greedy
from handful.solvers.picks.sample import Sample, affine_grams, candidates

_POOL = 2048


def _problem(
    sample: Sample, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, Gram, Gram, float, float]:
    """Slots of the atoms (the fixed ones first), their K and G, the energy and the variance."""
    slots = np.concatenate([sample.fixed, candidates(sample, count, rng)])
    atoms = sample.rows[slots].astype(np.float64)
    targets, weights = sample.targets(max(5120, 2 * count), rng)
    targets = targets.astype(np.float64)
    if not is_sparse(targets) and 2 * targets.shape[1] < len(targets):
        targets, weights = _same_scatter(targets, weights)
    K, G, energy, variance = affine_grams(atoms, targets, weights)
    return slots, _stored(K), _stored(G), energy, variance


def _same_scatter(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """m + 1 weighted rows with the same mass, mean and scatter as `rows`, which is all that eq. 6 sees."""
    total, m = weights.sum(), rows.shape[1]
    mean = weights @ rows / total
    scaled = (rows - mean) * np.sqrt(weights / total)[:, None]
    covariance = scaled.T @ scaled
    root = np.linalg.cholesky(covariance + (1e-14 * covariance.trace() + 1e-300) * np.eye(m)).T
    # Reflect the m rows of the root into m + 1 that sum to zero.
    axis = np.full(m + 1, (m + 1) ** -0.5)
    axis[-1] += 1
    corners = np.vstack([root, np.zeros(m)]) - np.outer(axis, axis[:-1] @ root) / axis[-1]
    return mean + np.sqrt(m + 1) * corners, np.full(m + 1, total / (m + 1))


def _stored(gram: FactoredGram) -> Gram:
    """Compute all rows in one product when that is cheaper than reading the factor at every step."""
    n = len(gram.diagonal)
    if n > 4096 or (not is_sparse(gram.factor) and gram.factor.size < 1 << 18):
        return gram
    matrix = product(gram.factor, gram.factor)
    matrix += gram.halves
    matrix += gram.halves[:, None]
    return StoredGram(matrix)


def spanning(sample: Sample, k: int, rng: np.random.Generator, loyalty: float = 0.0) -> np.ndarray:
    """Up to `k` free slots, most important first; fewer when they already span the data."""
    slots, K, G, energy, variance = _problem(sample, max(_POOL, 2 * k), rng)
    n_fixed = len(sample.fixed)
    found = exchange(
        K,
        G,
        n_fixed + k,
        include=np.arange(n_fixed),
        start=np.flatnonzero(np.isin(slots, sample.start))[:k],
        loyalty=loyalty,
        tol=1e-5 * variance / energy if len(slots) > 256 else 1e-12,
        max_rounds=30 if k <= 256 else 6,
    )
    return slots[found.picks[n_fixed:]]


def spanning_curve(sample: Sample, most: int, rng: np.random.Generator) -> np.ndarray:
    """The variance left after 1 to `most` greedy picks, besides the fixed ones."""
    _, K, G, energy, _ = _problem(sample, 4 * most + 64, rng)
    n_fixed = len(sample.fixed)
    left = (energy - np.cumsum(greedy(K, G, n_fixed + most, include=np.arange(n_fixed)).gains))[n_fixed:]
    return np.maximum(np.pad(left, (0, most - len(left))), 0)


def affine_hull(picks: Rows) -> Hull:
    """Gram-Schmidt on the picks' differences from the first, in order, through their inner products."""
    picks = picks.astype(np.float64)
    gram, k = product(picks, picks), picks.shape[0]
    edges = gram - gram[0] - gram[:, :1] + gram[0, 0]
    least = 1e-10 * (gram.diagonal() + gram[0, 0])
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
    return Hull(ordered, ordered @ gram[0])
