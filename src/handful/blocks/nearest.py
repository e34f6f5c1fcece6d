"""Passes that compare every row with a few given rows."""

from dataclasses import dataclass
from functools import partial
from math import isqrt
from typing import Any

import numpy as np

from handful.blocks.ops import Rows, beside, inner, namespace, squared_norms, to_host
from handful.blocks.source import RowSource
from handful.blocks.sums import add, column_sums


@dataclass(frozen=True)
class Hull:
    """An orthonormal basis of the picks' affine hull, grown pick by pick.

    A row's coordinates in it are `mix @ (picks @ row) - offset`.
    """

    mix: np.ndarray
    offset: np.ndarray


@dataclass(frozen=True)
class Assignment:
    """Each row's nearest pick, and weighted sums over the rows."""

    labels: np.ndarray
    squares: np.ndarray  # squared distance to the nearest pick
    errors: np.ndarray  # summed squared error after each pick
    variance: float  # summed squared distance to the mean


def assign(
    source: RowSource, picks: Rows, weights: np.ndarray | None, hull: Hull | None = None
) -> Assignment:
    """Label every row. Errors are to the nearest pick, or given `hull`, to the affine hull."""
    function = partial(_assign_block, -2 * picks, squared_norms(picks)[:, None], hull)
    merges = [np.concatenate, np.concatenate, add, add, sum, sum]
    labels, squares, errors, sums, norms, count = source.reduce(
        function, merges, weights, stage="labelling", width=picks.shape[0] // 2
    )
    return Assignment(labels, squares, np.maximum(errors, 0), max(norms - sums @ sums / (count or 1), 0.0))


def _assign_block(
    doubled: Rows, lengths: np.ndarray, hull: Hull | None, block: Rows, start: int, weights: np.ndarray | None
) -> tuple:
    xp = namespace(block)
    weights = np.ones(block.shape[0]) if weights is None else weights
    w, norms = beside(block, weights), squared_norms(block)
    scores = inner(beside(block, doubled), block)
    if hull is not None:
        coordinates = beside(block, hull.mix / -2) @ scores - beside(block, hull.offset[:, None])
        explained = np.cumsum(to_host((coordinates * coordinates) @ w), dtype=np.float64)
    scores += beside(block, lengths)
    scores = running_minimum(scores)
    best = scores[-1, :]
    # The running minimum stays above its final value exactly until the nearest pick.
    counter = xp.uint8 if scores.shape[0] < 256 else xp.int32
    behind = scores > best
    behind = behind.view(np.uint8) if xp is np else xp.astype(behind, xp.uint8)
    labels = to_host(xp.sum(behind, axis=0, dtype=counter)).astype(np.int32)
    total = float(to_host(norms).astype(np.float64) @ weights)
    errors = total + to_host(scores @ w).astype(np.float64)
    if hull is not None:
        errors = errors[0] - explained
    squares = np.maximum(to_host(best + norms), 0)
    return labels, squares, errors, column_sums(block, weights), total, float(weights.sum())


def running_minimum(scores: Any) -> Any:
    """The cumulative minimum down the rows, in about 2 sqrt(k) vectorised steps. It overwrites `scores`."""
    xp = namespace(scores)

    def lower(rows: slice, by: slice) -> None:
        if xp is np:
            np.minimum(scores[rows], scores[by], out=scores[rows])
        else:
            scores[rows, :] = xp.minimum(scores[rows, :], scores[by, :])

    k = scores.shape[0]
    run = k if k <= 8 else isqrt(k)
    for step in range(1, run):
        lower(slice(step, k, run), slice(step - 1, k - 1, run))
    for first in range(run, k, run):
        lower(slice(first, min(first + run, k)), slice(first - 1, first))
    return scores


def oddness(source: RowSource, anchors: Rows, whitener: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Per row, the squared distance to the nearest anchor, and what the anchors' span leaves of it.

    The second is `|row|^2 - |whitener @ anchors @ row|^2`, over the leading anchors if `whitener` is
    smaller. With no `whitener` it is empty.
    """
    function = partial(_oddness_block, -2 * anchors, squared_norms(anchors)[:, None], whitener)
    near, left = source.reduce(function, [np.concatenate] * 2, stage="surveying", width=anchors.shape[0])
    return near, left


def _oddness_block(
    doubled: Rows, lengths: np.ndarray, whitener: np.ndarray | None, block: Rows, start: int
) -> tuple:
    xp = namespace(block)
    norms = squared_norms(block)
    scores = inner(beside(block, doubled), block)
    left = norms[:0]
    if whitener is not None:
        left = norms - squared_norms((beside(block, whitener / 2) @ scores[: len(whitener), :]).T)
    scores += beside(block, lengths)
    return np.maximum(to_host(xp.min(scores, axis=0) + norms), 0), np.maximum(to_host(left), 0)


def surround(
    source: RowSource, anchors: Rows, radii: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The weight within each anchor's radius; and per row, the first anchor whose radius holds it, or -1."""
    function = partial(_surround_block, -2 * anchors, radii**2 - squared_norms(anchors))
    held, labels = source.reduce(
        function, [add, np.concatenate], weights, stage="finding groups", width=anchors.shape[0]
    )
    return held, labels


def _surround_block(
    doubled: Rows, limits: np.ndarray, block: Rows, start: int, weights: np.ndarray | None
) -> tuple:
    scores = inner(block, beside(block, doubled))
    scores += squared_norms(block)[:, None]
    rows, anchors = np.divmod(np.flatnonzero(to_host(scores <= beside(block, limits))), len(limits))
    labels = np.full(block.shape[0], -1, np.int32)
    labels[rows[::-1]] = anchors[::-1]
    return np.bincount(anchors, None if weights is None else weights[rows], len(limits)), labels
