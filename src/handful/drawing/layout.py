"""Lay a bounded sample of rows out in the plane, so that neighbours stay neighbours.

Principal components give the start. Then each row is pulled towards its nearest neighbours and pushed from
random rows, with the forces of LargeVis and UMAP. Distances between far-apart groups mean little.
"""

from __future__ import annotations

from typing import Any

import numpy as np

_NEIGHBORS = 10
_REPELLERS = 10
_STEPS = 150


def lay_out(rows: Any, *, cosine: bool = False, steps: int = _STEPS) -> np.ndarray:
    """A point for each row of an array or CSR matrix. One or two columns are drawn as they are."""
    n_rows, n_columns = rows.shape
    if n_columns <= 2 and isinstance(rows, np.ndarray):
        return np.column_stack([rows, np.zeros((n_rows, 2 - n_columns))]).astype(float)
    rng = np.random.default_rng(0)
    gram = _gram(rows, cosine)
    points = _principal_plane(gram, rng)
    if n_rows > 3 * _NEIGHBORS:
        gram -= gram.diagonal().copy() / 2  # now largest, along each row, for the nearest rows
        np.fill_diagonal(gram, -np.inf)
        points = _relax(points, np.argpartition(gram, -_NEIGHBORS, axis=1)[:, -_NEIGHBORS:], steps, rng)
    return np.column_stack([points.real, points.imag]).astype(float)


def _gram(rows: Any, cosine: bool) -> np.ndarray:
    """The rows' inner products about their mean, on a scale that float32 holds."""
    rows = rows.astype(np.float64)
    is_dense = isinstance(rows, np.ndarray)
    if is_dense and not cosine:
        rows -= np.median(rows[:: max(len(rows) // 50, 1)], axis=0)
    rows = (rows / (abs(rows).max() or 1.0)).astype(np.float32)
    gram = rows @ rows.T if is_dense else (rows @ rows.T).toarray()
    if cosine:
        lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-30))
        gram /= lengths
        gram /= lengths[:, None]
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    return gram


def _principal_plane(gram: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The first two principal components by subspace iteration, as complex numbers."""
    basis = rng.standard_normal((len(gram), 6), dtype=np.float32)
    for _ in range(6):
        basis = np.linalg.qr(gram @ basis)[0]
    values, vectors = np.linalg.eigh(basis.T @ (gram @ basis))
    scores = (basis @ vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1]
    return scores[:, 0] + 1j * (scores[:, 1] if len(gram) > 1 else 0)


def _relax(points: np.ndarray, neighbors: np.ndarray, steps: int, rng: np.random.Generator) -> np.ndarray:
    n_rows = len(points)
    jitter = 0.05 * (rng.standard_normal(n_rows) + 1j * rng.standard_normal(n_rows))
    points = points - np.median(points.real) - 1j * np.median(points.imag)
    points *= 4 / (np.median(np.abs(points)) or 1.0)
    points /= np.hypot(1, np.abs(points) / 12)  # so that a far-off few do not squeeze the rest into a corner
    points = (points + jitter).astype(np.complex64)
    neighbors = np.ascontiguousarray(neighbors.T)
    for rate in np.linspace(1, 0.05, steps, dtype=np.float32):
        towards = points[neighbors] - points
        pull = towards * (1 / (1 + np.abs(towards) ** 2))
        away = points - points[rng.integers(n_rows, size=(_REPELLERS, n_rows))]
        squared = np.abs(away) ** 2
        force = pull.sum(axis=0) + (away * (5 / ((0.1 + squared) * (1 + squared)))).sum(axis=0)
        np.subtract.at(force, neighbors.ravel(), pull.ravel())
        points += 0.3 * rate * force
    return points
