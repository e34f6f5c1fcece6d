"""The columns' scatter S = sum_i w_i (x_i - mean)(x_i - mean)', through which column solvers see the data.

Tall data gives the m x m matrix in one pass. Wide data keeps its rows, which are the smaller form of S.
Both forms are a `Gram` of the exchange engine, in float64. A constant column has an exactly zero row.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from handful.blocks.ops import Rows, dense, is_sparse, product, squared_norms
from handful.blocks.source import ArraySource, RowSource
from handful.blocks.sums import scatter
from handful.blocks.threads import parallel_map, spans
from handful.solvers.exchange import LazyGram

_SPARSE_WIDE = 2048  # a sparse matrix with more columns is smaller than its scatter
_BLOCK_VALUES = 1 << 21


@dataclass(frozen=True)
class Shifted:
    """The rows less `origin`, a point near their centre, so that sums of squares keep their digits."""

    source: RowSource
    origin: np.ndarray
    rows: Rows | None = None  # all of them, if they are held in memory


def is_wide(source: RowSource) -> bool:
    n, m = source.shape
    return n < m or (source.sparse and m > _SPARSE_WIDE)


def shifted(source: RowSource, hold: bool = False) -> Shifted:
    """Move `source` near the origin. Its rows are held if it is wide or sparse, or if `hold` is set."""
    n = source.shape[0]
    hold = hold or source.sparse or is_wide(source)
    rows = source.take(np.arange(n if hold else min(n, 31)))
    if not np.isfinite(rows.data if source.sparse else rows).all():
        source.refuse_non_finite()
    if source.sparse:
        return _shifted_sparse(rows)
    first = rows[:31]
    origin = np.sort(first, axis=0)[len(first) // 2]  # exactly the value of a constant column
    if not hold:
        return Shifted(source.viewed(shift=origin), origin)
    rows -= origin
    return Shifted(ArraySource(rows), origin, rows)


def _shifted_sparse(rows: Rows) -> Shifted:
    """Only a nearly full column can lie far from zero, and shifting it adds few entries."""
    from scipy.sparse import csr_array

    n, m = rows.shape
    full = np.flatnonzero(np.bincount(rows.indices, minlength=m) > 0.9 * n)
    origin = np.zeros(m)
    if len(full):
        origin[full] = np.median(rows[:31][:, full].toarray(), axis=0)
        rows = rows - csr_array(np.ones((n, 1))) @ csr_array(origin[None])
    return Shifted(ArraySource(rows), origin, rows)


class Scatter(ABC):
    """S, with the total weight and the weighted mean of the shifted rows."""

    count: float
    mean: np.ndarray
    diagonal: np.ndarray

    @abstractmethod
    def rows(self, positions: np.ndarray) -> np.ndarray:
        """S[positions]."""

    @abstractmethod
    def entries(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """S[i, j], pair by pair."""

    @abstractmethod
    def block(self, positions: np.ndarray) -> np.ndarray:
        """S[positions][:, positions]."""

    @abstractmethod
    def times(self, vectors: np.ndarray) -> np.ndarray:
        """S @ vectors."""

    @abstractmethod
    def row_squares(self) -> np.ndarray:
        """The diagonal of S @ S."""

    @abstractmethod
    def scaled(self, scale: np.ndarray) -> Scatter:
        """The scatter of the columns, each times its `scale`."""

    def squared_block(self, positions: np.ndarray) -> np.ndarray:
        """(S @ S)[positions][:, positions]."""
        rows = self.rows(positions)
        return rows @ rows.T

    def squared(self) -> LazyGram:
        """S @ S, the exchange engine's G when the targets are the columns themselves."""
        return LazyGram(self.row_squares(), lambda positions: self.times(self.rows(positions).T).T)


class StoredScatter(Scatter):
    """The m x m matrix itself."""

    def __init__(self, matrix: np.ndarray, count: float, mean: np.ndarray) -> None:
        self.matrix, self.count, self.mean = matrix, count, mean
        self.diagonal = matrix.diagonal().copy()

    def rows(self, positions: np.ndarray) -> np.ndarray:
        return self.matrix[positions]

    def entries(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return self.matrix[i, j]

    def block(self, positions: np.ndarray) -> np.ndarray:
        return self.matrix[np.ix_(positions, positions)]

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return product(vectors.T, self.matrix).T

    def row_squares(self) -> np.ndarray:
        return squared_norms(self.matrix)

    def scaled(self, scale: np.ndarray) -> StoredScatter:
        matrix = self.matrix * scale
        matrix *= scale[:, None]
        return StoredScatter(matrix, self.count, self.mean)


class HeldScatter(Scatter):
    """diag(scale) (F' diag(weights) F - count mean mean') diag(scale), from the dense or sparse rows F."""

    def __init__(self, data: Shifted, weights: np.ndarray | None) -> None:
        F: Rows = data.rows
        self.F, self.columns = F, F.T.tocsr() if is_sparse(F) else F.T
        self.weights = np.ones(F.shape[0]) if weights is None else weights
        self.count = float(self.weights.sum())
        self.mean = self.weights @ F / self.count
        raw = self.weights @ F.multiply(F) if is_sparse(F) else np.einsum("i,ij,ij->j", self.weights, F, F)
        self.scale = _varies(data, raw, self.count, self.mean).astype(np.float64)
        self.diagonal = (raw - self.count * self.mean**2) * self.scale
        self._rows = LazyGram(self.diagonal, self._compute_rows)

    def _uncentred_to_scatter(self, raw: np.ndarray, i: np.ndarray, j: np.ndarray | slice) -> np.ndarray:
        return (raw - self.count * self.mean[i] * self.mean[j]) * self.scale[i] * self.scale[j]

    def _compute_rows(self, positions: np.ndarray) -> np.ndarray:
        left = self.columns[positions] * self.weights
        raw = dense(left @ self.F) if is_sparse(left) else product(left, self.columns)
        return self._uncentred_to_scatter(raw, positions[:, None], slice(None))

    def rows(self, positions: np.ndarray) -> np.ndarray:
        return self._rows.rows(positions)

    def entries(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        step = len(i) if is_sparse(self.F) else _BLOCK_VALUES // len(self.weights)
        raw = [(self.columns[i[s]] * self.columns[j[s]]) @ self.weights for s in spans(len(i), step or 1)]
        return self._uncentred_to_scatter(np.concatenate(raw), i, j)

    def block(self, positions: np.ndarray) -> np.ndarray:
        chosen = self.columns[positions] * np.sqrt(self.weights)
        return self._uncentred_to_scatter(dense(chosen @ chosen.T), positions[:, None], positions)

    def times(self, vectors: np.ndarray) -> np.ndarray:
        used = np.flatnonzero(squared_norms(vectors))
        if 8 * len(used) < len(vectors):  # a sparse Q reads only its own columns
            rows, mean, vectors = (
                self.columns[used].T,
                self.mean[used],
                vectors[used] * self.scale[used, None],
            )
        else:
            rows, mean, vectors = self.F, self.mean, vectors * self.scale[:, None]
        scores = (_multiply(rows, vectors) - mean @ vectors) * self.weights[:, None]
        return _multiply(self.columns, scores) * self.scale[:, None]  # the scores sum to 0: no mean to take

    @cached_property
    def _pairs(self) -> float:
        """The multiplications in a sparse F'F."""
        return float(np.sum(np.diff(self.F.indptr).astype(np.float64) ** 2))

    @cached_property
    def kernel(self) -> np.ndarray | None:
        """The N x N matrix B with S @ S = F' B F, up to `scale`; None if sparse products are cheaper."""
        n = self.F.shape[0]
        if is_sparse(self.F) and (n > _SPARSE_WIDE or 20 * self._pairs < n * self.F.nnz):
            return None
        scaled = self.F * self.scale
        kernel = dense(scaled @ scaled.T)
        kernel -= self.weights @ kernel / self.count  # centre one side, then the other
        kernel -= (kernel @ self.weights / self.count)[:, None]
        kernel *= self.weights
        kernel *= self.weights[:, None]
        return kernel

    def squared_block(self, positions: np.ndarray) -> np.ndarray:
        if self.kernel is None:
            rows = self._compute_rows(positions)  # not kept, or all groups together would be m x m
            return rows @ rows.T
        chosen = self.columns[positions] * self.scale[positions, None]
        return chosen @ self.kernel @ chosen.T

    def row_squares(self) -> np.ndarray:
        kernel, m = self.kernel, len(self.scale)
        if kernel is None:
            return self._sparse_row_squares()

        def part(span: slice) -> np.ndarray:
            columns = self.columns[span]
            return (columns * (columns @ kernel)).sum(axis=1)

        jobs = spans(m, min(_BLOCK_VALUES // len(kernel), m // 2) + 1)
        return np.concatenate(list(parallel_map(part, jobs))) * self.scale**2

    def _sparse_row_squares(self) -> np.ndarray:
        scaled, mean = (self.F * self.scale * self.weights[:, None]).tocsr(), self.mean * self.scale

        def part(span: slice) -> np.ndarray:
            raw, own = self.columns[span] @ scaled, self.count * self.mean[span]
            cross = raw @ mean
            raw.data **= 2
            return raw.sum(axis=1) - 2 * own * cross + own**2 * (mean @ mean)

        m = len(mean)
        jobs = spans(m, int(m * _BLOCK_VALUES / max(self._pairs, 1)) + 1)
        return np.concatenate(list(parallel_map(part, jobs))) * self.scale**2

    def scaled(self, scale: np.ndarray) -> Self:
        other = copy.copy(self)
        other.scale, other.diagonal = self.scale * scale, self.diagonal * scale**2
        other._rows = LazyGram(other.diagonal, other._compute_rows)
        vars(other).pop("kernel", None)
        return other


def _multiply(rows: Rows, vectors: np.ndarray) -> np.ndarray:
    return rows @ vectors if is_sparse(rows) else product(rows, vectors.T)


def _varies(data: Shifted, raw: np.ndarray, count: float, mean: np.ndarray) -> np.ndarray:
    """Which columns vary by more than rounding, given their sums of squares `raw`."""
    if not np.isfinite(raw.sum()):
        data.source.refuse_non_finite()
    return raw - count * mean**2 > 1e-13 * raw + count * (4e-16 * data.origin) ** 2


def scatter_of(data: Shifted, weights: np.ndarray | None = None, lazy: bool = False) -> Scatter:
    """The scatter of `data`. With `lazy`, for few products with S, held rows are used even if tall."""
    source = data.source
    with np.errstate(over="ignore", invalid="ignore"):
        if data.rows is not None and (lazy or is_wide(source)):
            return HeldScatter(data, weights)
        matrix, sums = scatter(source, weights)
        count = float(source.shape[0] if weights is None else weights.sum())
        mean = sums / count
        constant = ~_varies(data, matrix.diagonal(), count, mean)
    matrix -= np.outer(sums, mean)
    matrix[constant] = matrix[:, constant] = 0
    return StoredScatter(matrix, count, mean)


def whitener(block: np.ndarray) -> np.ndarray:
    """W with W block W' = I: one row for each independent direction of the columns with this scatter."""
    scale = inverse_lengths(block.diagonal())
    values, vectors = np.linalg.eigh(block * scale * scale[:, None])
    kept = values > 1e-10
    return (vectors[:, kept] / np.sqrt(values[kept])).T * scale


def inverse_lengths(squares: np.ndarray) -> np.ndarray:
    """1 / sqrt(squares), and 0 for a constant column."""
    return 1 / np.sqrt(np.where(squares > 0, squares, np.inf))
