"""The weighted sample of distinct rows on which picks are chosen, and its shortlist of candidates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from handful.blocks.distinct import all_fingerprints, distinct, fingerprints_among
from handful.blocks.ops import Rows, gather, product, squared_norms
from handful.blocks.source import RowSource
from handful.blocks.threads import parallel_map, spans
from handful.solvers.exchange import FactoredGram
from handful.solvers.sampling import draw, ranks_within, rough_cells, sketch

_AFFINE = 900.0  # a constant feature of 30 times the RMS row length makes a linear span an affine one


@dataclass(frozen=True)
class Sample:
    """Distinct rows that stand for all. Solvers take and return slots in it, not row positions."""

    positions: np.ndarray
    rows: Rows
    weights: np.ndarray  # the mass that each stands for; 0 for a row that is only a candidate
    free: np.ndarray  # whether each may be picked
    fixed: np.ndarray  # slots that are picked already
    start: np.ndarray  # slots of earlier picks, from which the search begins

    def __len__(self) -> int:
        return len(self.positions)

    def targets(self, size: int, rng: np.random.Generator) -> tuple[Rows, np.ndarray]:
        """About `size` rows and their weights."""
        slots, weights = draw(self.weights, len(self), size, rng)
        return (self.rows if len(slots) == len(self) else gather(self.rows, slots)), weights


def sample_rows(
    source: RowSource,
    size: int,
    wanted: int,
    mass: np.ndarray | None,
    allowed: np.ndarray | None,
    include: np.ndarray,
    start: np.ndarray,
    rng: np.random.Generator,
) -> Sample:
    """Draw about `size` rows, among which `wanted` are free to pick if the data has that many."""
    n_rows = source.shape[0]

    def collect(mass: np.ndarray | None, allowed: np.ndarray | None) -> Sample:
        drawn, shares = draw(mass, n_rows, size, rng)
        extra = [include, start]
        if allowed is not None and allowed[drawn].mean() < 0.5:
            extra.append(draw(allowed.astype(np.float32), n_rows, size // 2, rng)[0])
        positions = np.union1d(drawn, np.concatenate(extra))
        weights = np.zeros(len(positions))
        weights[np.searchsorted(positions, drawn)] = shares
        free = np.ones(len(positions), bool) if allowed is None else allowed[positions]
        slots = np.searchsorted(positions, include), np.searchsorted(positions, start)
        return _without_copies(Sample(positions, source.peek(positions), weights, free, *slots))

    sample = collect(mass, allowed)
    if sample.free.sum() >= wanted or n_rows <= size:
        return sample
    # Copies crowded the draw, so draw among the distinct rows.
    firsts, sets = distinct(all_fingerprints(source), None if allowed is None else allowed.astype(np.int8))
    pooled, single = np.zeros(n_rows), np.zeros(n_rows, bool)
    pooled[firsts] = np.bincount(sets, mass)
    single[firsts] = True if allowed is None else allowed[firsts]
    single[start] = True
    return collect(pooled, single)


def _without_copies(sample: Sample) -> Sample:
    preference = sample.free.astype(np.int8)
    preference[sample.start] = 2
    preference[sample.fixed] = 3
    kept, sets = distinct(fingerprints_among(sample.rows), preference)
    free = (preference == 1) | (preference == 2)
    if len(sample) > 2048 and len(kept) > 0.9 * len(sample):
        # Leave a large sample in place; a copy keeps its weight but cannot be picked.
        free &= kept[sets] == np.arange(len(sample))
        start = sample.start[free[sample.start]]
        return Sample(sample.positions, sample.rows, sample.weights, free, sample.fixed, start)
    weights, free, start = np.bincount(sets, sample.weights), free[kept], np.unique(sets[sample.start])
    return Sample(
        sample.positions[kept], sample.rows[kept], weights, free, sets[sample.fixed], start[free[start]]
    )


def shortlist(
    points: np.ndarray,
    left: np.ndarray,
    weights: np.ndarray,
    free: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Up to `count` free points near the centres of small cells: one for each cell, and more for big ones.

    `points` and `left` are a `sketch`.
    """
    slots = np.flatnonzero(free)
    if len(slots) <= count:
        return slots
    labels, squares = rough_cells(points, weights + 1e-6 * weights.mean(), count * 3 // 8, rng)
    ranks = ranks_within(labels[slots], (squares + left)[slots])
    urgency = ranks / (np.bincount(labels, weights)[labels[slots]] + 1e-12 * weights.sum())
    return slots[np.argsort(urgency, kind="stable")[:count]]


def candidates(sample: Sample, count: int, rng: np.random.Generator) -> np.ndarray:
    """The sample's shortlist, with its earlier picks."""
    if sample.free.sum() <= count:
        return np.flatnonzero(sample.free)
    return np.union1d(
        shortlist(*sketch(sample.rows, rng), sample.weights, sample.free, count, rng), sample.start
    )


def affine_grams(
    atoms: Rows, targets: Rows, weights: np.ndarray, products: np.ndarray | None = None, ridge: float = 0.0
) -> tuple[FactoredGram, FactoredGram, float, float]:
    """K and G under which the exchange engine measures affine hulls, the energy in all, and the variance.

    Rows are centred through their products, so sparse ones stay sparse. `products`, which is
    `atoms @ targets.T` if the caller has it, is overwritten. `ridge` is relative to the mean squared length.
    """
    total = weights.sum()
    shares = (weights / total).astype(targets.dtype)
    mean = shares @ targets
    on_atoms, on_targets, on_itself = atoms @ mean, targets @ mean, float(mean @ mean)
    variance = max(float(squared_norms(targets) @ weights) - total * on_itself, 0.0)
    products = product(atoms, targets) if products is None else products
    offsets, roots = on_targets - on_itself, np.sqrt(weights).astype(products.dtype)

    def centre(span: slice) -> None:
        part = products[span]
        part -= on_atoms[span, None]
        part -= offsets
        part *= roots

    list(parallel_map(centre, spans(len(products), (1 << 18) // len(roots) + 1)))
    constant = _AFFINE * variance / total or 1.0
    K = FactoredGram(atoms, constant + on_itself - 2 * on_atoms.astype(np.float64), ridge * variance / total)
    return K, FactoredGram(products, total * constant**2), variance + total * constant, variance
