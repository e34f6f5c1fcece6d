"""Passes that sum over rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from handful.blocks.ops import Rows, beside, dense, is_sparse, namespace, to_host
from handful.blocks.source import RowSource


@dataclass(frozen=True)
class Moments:
    """Weighted sums over all rows, in float64."""

    count: float
    mean: np.ndarray
    squares: np.ndarray  # per column, about the mean


def add(parts: list[Any]) -> Any:
    """The merge that sums, in float64."""
    total = np.array(parts[0], dtype=np.float64)
    for part in parts[1:]:
        total += part
    return total


def column_sums(block: Rows, weights: np.ndarray | None) -> np.ndarray:
    weights = np.ones(block.shape[0]) if weights is None else weights
    return to_host(beside(block, weights) @ block).astype(np.float64)


def moments(source: RowSource, weights: np.ndarray | None = None) -> Moments:
    """Count, mean and spread in one pass, which also refuses NaN and infinity."""
    (result,) = source.reduce(_block_moments, [merge_moments], weights, stage="measuring")
    if not np.isfinite(result.squares).all():
        source.refuse_non_finite()
    return result


def _block_moments(block: Rows, start: int, weights: np.ndarray | None) -> tuple:
    count = float(block.shape[0] if weights is None else weights.sum())
    mean = column_sums(block, weights) / (count or 1)
    if is_sparse(block):
        squares = np.maximum(column_sums(block.multiply(block), weights) - count * mean**2, 0)
        return (Moments(count, mean, squares),)
    centred = block - beside(block, mean)
    rest = column_sums(centred, weights) / (count or 1)  # what rounding left in the mean
    centred *= centred
    return (Moments(count, mean + rest, np.maximum(column_sums(centred, weights) - count * rest**2, 0)),)


def merge_moments(parts: list[Moments]) -> Moments:
    with np.errstate(over="ignore", invalid="ignore"):
        count = sum(part.count for part in parts)
        mean = add([part.count * part.mean for part in parts]) / (count or 1)
        squares = add([part.squares + part.count * (part.mean - mean) ** 2 for part in parts])
    return Moments(count, mean, squares)


def scatter(source: RowSource, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The m x m sum of `weight * outer(row, row)`, and the sum of `weight * row`. Neither is centred."""
    rows = scatter_block_rows(source)
    return source.reduce(block_scatter, [add, add], weights, stage="summing", block_rows=rows)


def scatter_block_rows(source: RowSource) -> int:
    """Enough work to pay for adding up m x m, but at least two blocks."""
    n, m = source.shape
    return max(source.block_rows(0), min(4 * m, n // 2 + 1, 8192))


def block_scatter(block: Rows, start: int, weights: np.ndarray | None) -> tuple:
    sums = column_sums(block, weights)
    if weights is not None:
        block = block * beside(block, np.sqrt(weights))[:, None]
    return to_host(dense(block.T @ block)), sums


def multiply(source: RowSource, matrix: np.ndarray) -> np.ndarray:
    """All rows times the m x d `matrix`, as an N x d host array."""
    function = partial(_block_multiply, matrix.astype(source.view.dtype))
    return source.reduce(function, [np.concatenate], stage="projecting", width=matrix.shape[1])[0]


def _block_multiply(matrix: np.ndarray, block: Rows, start: int) -> tuple:
    return (to_host(namespace(block).asarray(block @ beside(block, matrix))),)
