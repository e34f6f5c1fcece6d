"""What a solution says about its rows: which are outliers (eq. 17), and which rank highest (eq. 8)."""

from collections.abc import Iterator

import numpy as np

from handful.blocks.ops import squared_distances
from handful.blocks.threads import spans
from handful.solvers.smrs.pool import Solution
from handful.solvers.smrs.space import Space

_SHARE = 0.99  # of the summed norms
_GROUP = 5  # rows that make a real group
_FEWEST = 5  # rows of the support from which a usual index can be told
_CLOSE = 0.05  # of the mean squared distance between two rows


def row_sparsity(
    solution: Solution, n: int, columns: np.ndarray, copies: np.ndarray
) -> tuple[np.ndarray, float]:
    """(n |c|_inf - |c|_1) / ((n - 1) |c|_1) for each row c of n entries, and a cut for outliers.

    Each of `columns` stands for `copies` of the n.
    """

    def blocks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for span in spans(len(columns), 4096):
            yield np.abs(solution.coefficients(columns[span])), copies[span]

    largest, total = np.zeros(len(solution.support)), np.zeros(len(solution.support))
    for sizes, weights in blocks():
        largest, total = np.maximum(largest, sizes.max(axis=1)), total + sizes @ weights
    rsi = np.clip((n * largest - total) / np.where(total > 0, max(n - 1, 1) * total, 1), 0, 1)
    cut = _fence(rsi, total)
    if (rsi > cut).any():
        # The rows of a small, real group have a high index too, but each rebuilds several rows about equally.
        peers = sum((sizes > largest[:, None] / 3) @ weights for sizes, weights in blocks())
        cut = float(rsi.max(initial=cut, where=peers >= _GROUP))
    return rsi, cut


def _fence(rsi: np.ndarray, mass: np.ndarray) -> float:
    """Twice the median and six median deviations above it, whichever is more.

    Rows count by how much they rebuild, since outliers can be most of a support but rebuild little.
    """
    if len(rsi) < _FEWEST:
        return 1.0
    usual = np.quantile(rsi, 0.5, weights=mass, method="inverted_cdf")
    spread = np.quantile(np.abs(rsi - usual), 0.5, weights=mass, method="inverted_cdf")
    return float(min(max(2 * usual, usual + 6 * spread), 1.0))


def leading_rows(solution: Solution, space: Space, rejected: np.ndarray, variance: float) -> np.ndarray:
    """The support by falling norm, without `rejected`, the faintest rows and near copies of higher ones."""
    order = np.argsort(-solution.norms, kind="stable")
    order = order[~rejected[order]]
    if not len(order):
        return order
    sums = np.cumsum(solution.norms[order])
    ranked = solution.support[order[: np.searchsorted(sums, _SHARE * sums[-1]) + 1]]
    rows = space.coordinates(ranked)[:, : len(space.spread)]
    close = np.triu(squared_distances(rows, rows) < _CLOSE * 2 * variance, 1)
    kept = np.ones(len(ranked), bool)
    for i in np.flatnonzero(close.any(axis=1)):
        if kept[i]:
            kept &= ~close[i]
    return ranked[kept]
