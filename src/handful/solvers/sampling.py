"""Weighted samples of rows, and rough summaries of a sample that are cheap to cluster."""

import numpy as np

from handful.blocks.ops import Rows, is_sparse, product, squared_norms
from handful.blocks.threads import parallel_map, spans

_SKETCH_WIDTH = 48


def draw(
    mass: np.ndarray | None, n_rows: int, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `size` increasing positions, drawn in proportion to `mass`, and the mass that each stands for.

    There is one draw from each of `size` equal stretches of mass, so sorted data is covered evenly.
    If no more than `size` rows have mass, all of them come back.
    """
    if mass is None:
        if n_rows <= size:
            return np.arange(n_rows), np.ones(n_rows)
        edges = np.arange(size + 1) * n_rows // size
        return rng.integers(edges[:-1], edges[1:]), np.diff(edges).astype(np.float64)
    if np.count_nonzero(mass) <= size:
        positions = np.flatnonzero(mass)
        return positions, mass[positions].astype(np.float64)
    # A row heavier than a stretch is taken for certain, so that it uses up only one draw.
    heavy, rest = np.empty(0, np.intp), mass
    while True:
        edges = np.cumsum(rest, dtype=np.float64)
        draws = size - len(heavy)
        stretch = edges[-1] / draws
        if rest.max() <= 2 * stretch:
            break
        heavy = np.concatenate([heavy, np.flatnonzero(rest > 2 * stretch)])
        rest = mass.copy()
        rest[heavy] = 0
    light = np.searchsorted(
        edges, np.minimum((np.arange(1, draws + 1) - rng.random(draws)) * stretch, edges[-1])
    )
    positions, slots = np.unique(np.concatenate([heavy, light]), return_inverse=True)
    return positions, np.bincount(slots, np.concatenate([mass[heavy], np.full(draws, stretch)]))


def sketch(rows: Rows, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates along roughly the main directions of `rows`, and the squared length that they leave out."""
    if not is_sparse(rows) and rows.shape[1] <= 2 * _SKETCH_WIDTH:
        return rows, np.zeros(len(rows), rows.dtype)
    if is_sparse(rows):
        used, columns = np.unique(rows.indices, return_inverse=True)
        rows = type(rows)((rows.data, columns, rows.indptr), shape=(rows.shape[0], max(len(used), 1)))
    some = rows[:: max(1, rows.shape[0] // (4096 if is_sparse(rows) else 768))]
    mixes = rng.standard_normal((some.shape[0], _SKETCH_WIDTH), np.float32)
    directions = _orthonormal(some.T @ mixes)
    directions = _orthonormal(some.T @ (some @ directions))
    points = product(rows, directions.T)
    return points, np.maximum(squared_norms(rows) - squared_norms(points), 0)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """A basis of the span of `columns`, from their small Gram matrix, which is faster than QR."""
    precise = columns.astype(np.float64)
    values, vectors = np.linalg.eigh(precise.T @ precise)
    scales = np.where(values > 1e-12 * values[-1], values, np.inf) ** -0.5
    return (precise @ (vectors * scales)).astype(columns.dtype)


def nearest_centre(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest centre and squared distance to it."""
    doubled, lengths = -2 * centres.T, squared_norms(centres)

    def search(span: slice) -> tuple[np.ndarray, np.ndarray]:
        scores = points[span] @ doubled
        scores += lengths
        labels = scores.argmin(axis=1)
        return labels, scores[np.arange(len(labels)), labels]

    found = parallel_map(search, spans(len(points), max(256, (1 << 18) // len(centres))))
    labels, scores = map(np.concatenate, zip(*found, strict=True))
    return labels, np.maximum(scores + squared_norms(points), 0)


def spread(
    points: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `count` seeds, drawn in batches by squared distance to earlier ones; and each point's seed."""
    seeds = draw(weights, len(points), max(1, count // 3), rng)[0]
    labels, squares = nearest_centre(points, points[seeds])
    for rounds_left in (4, 3, 2, 1):
        squares[seeds] = 0
        size = (count - len(seeds)) // rounds_left
        if size and squares.any():
            new = draw(weights * squares, len(points), size, rng)[0]
            new_labels, new_squares = nearest_centre(points, points[new])
            labels = np.where(new_squares < squares, new_labels + len(seeds), labels)
            seeds, squares = np.concatenate([seeds, new]), np.minimum(squares, new_squares)
    return seeds, labels


def rough_cells(
    points: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator, steps: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """A few steps of k-means: each point's cell, and its squared distance to the centre."""
    labels = spread(points, weights, count, rng)[1]
    weighted = points * weights[:, None].astype(points.dtype)
    for _ in range(steps):
        order = np.argsort(labels, kind="stable")
        firsts = np.flatnonzero(np.diff(labels[order], prepend=-1))
        centres = np.add.reduceat(weighted[order], firsts) / np.add.reduceat(weights[order], firsts)[:, None]
        labels, squares = nearest_centre(points, centres.astype(points.dtype))
    return labels, squares


def ranks_within(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each entry's rank by `values` among the entries of its label, from 0."""
    order = np.lexsort((values, labels))
    ranks = np.empty(len(labels), np.intp)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks
