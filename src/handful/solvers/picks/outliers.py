"""The outlier policy, applied before any mode selects.

A row is an outlier if it is isolated, lies beyond a gap in the tail of either its distance to its
neighbours or what a span of ordinary rows leaves of it, and belongs to no real group. Small data is its
own reference. Large data gets a rough score for every row, and only the worst are examined.
"""

from dataclasses import dataclass

import numpy as np

from handful.blocks.distinct import distinct, fingerprints_among
from handful.blocks.nearest import oddness
from handful.blocks.ops import Rows, product, squared_distances, squared_norms
from handful.blocks.source import RowSource
from handful.blocks.threads import spans
from handful.solvers.picks.far_rows import gap_cut, real_groups
from handful.solvers.sampling import draw

_WHOLE = 1536  # up to this many rows, all are the reference
_REFERENCE = 512
_SUSPECTS = 128  # in the first batch; each further batch is four times the size
_BASIS = 256
_WIDE = 32  # with fewer columns, distance tells all
_NEIGHBOURS = 8
_TOGETHER = 2048  # far rows that are searched for groups at once
_ISOLATED = 1.3  # times the median distance to the neighbours


class Overflow(ArithmeticError):
    """Some row's squared length is not finite in the source's precision."""


@dataclass(frozen=True)
class Survey:
    scores: np.ndarray  # per row; the median is about 1
    outliers: np.ndarray  # increasing positions


class _Span:
    """A ridge regression on a few ordinary rows: what it leaves of a row is high for noise."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        gram = product(rows, rows).astype(np.float64)
        self.ridge = max(0.01 * np.median(gram.diagonal()), 1e-5 * gram.diagonal().max()) or 1.0
        self.whitener = np.linalg.inv(np.linalg.cholesky(gram + self.ridge * np.eye(len(gram))))

    def left(self, rows: Rows) -> np.ndarray:
        inside = squared_norms(product(product(rows, self.rows), self.whitener.astype(rows.dtype)))
        return np.sqrt(np.maximum(squared_norms(rows) - inside, 0))

    def own_left(self) -> np.ndarray:
        """The same for its own rows, each left out in turn."""
        return np.sqrt(np.maximum(1 / squared_norms(self.whitener.T) - self.ridge, 0))


class _Reference:
    """Distinct rows that show what ordinary is."""

    def __init__(self, rows: Rows, rank: int, basis: int, rng: np.random.Generator) -> None:
        self.rows, n = rows, rows.shape[0]
        self.squares = squared_distances(rows, rows)
        np.fill_diagonal(self.squares, np.inf)
        self.rank = min(rank, max(1, (n - 1) // 3))
        self.closest = np.sort(self.squares, axis=1)[:, : max(self.rank, _NEIGHBOURS)].copy()
        self.isolation = np.sqrt(self.closest[:, self.rank - 1])
        self.spacing = float(np.median(self.isolation))
        # Nothing within half the data's radius is far, however dense the rest is.
        self.floor = float(np.sqrt(np.median(self.squares[:: max(1, n // 32)]) / 8))
        self.ordinary = self.isolation + self.floor < gap_cut(self.isolation + self.floor)
        calm = self.ordinary & (self.isolation <= np.quantile(self.isolation, 0.95))
        self.calm = rng.permutation(np.flatnonzero(calm))
        self.span, self.left = None, np.zeros(n)
        if rows.shape[1] >= _WIDE:
            self.span = _Span(rows[self.calm[:basis]])
            self.left = self.span.left(rows)
            self.left[self.calm[:basis]] = self.span.own_left()

    def examine(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The isolation of other rows, and what the span leaves of them.

        They count one neighbour more, as a reference row counts itself, so a group is far as a whole.
        """
        squares = np.partition(squared_distances(rows, self.rows), self.rank, axis=1)[:, self.rank]
        return np.sqrt(squares), self.span.left(rows) if self.span else np.zeros(len(squares))

    def far(self, isolation: np.ndarray, left: np.ndarray, corners: bool) -> tuple[np.ndarray, np.ndarray]:
        """Which rows lie beyond a gap, and which of those are far enough to be outliers.

        The reference comes first, then any suspects. With `corners`, far rows are what the user is after,
        so only those outside the data's span or many radii away count.
        """
        suspects = len(isolation) - len(self.isolation)
        odd = np.zeros(len(left), bool)
        if self.span:
            odd = left + self.floor / 4 > gap_cut(left + self.floor / 4, suspects)
        beyond = odd | (isolation + self.floor > gap_cut(isolation + self.floor, suspects))
        isolated = beyond & (isolation > max(_ISOLATED * self.spacing, self.floor))
        if corners:
            isolated &= (isolation > 12 * self.floor) | (odd & (left > 0.15 * isolation))
        return beyond, isolated

    def unexplained(self) -> np.ndarray:
        """Each row's distance to a damped affine mix of its nearest neighbours."""
        n = len(self.squares)
        count = min(_NEIGHBOURS, n - 1)
        if self.span is None:
            return np.sqrt(self.closest[:, :count].mean(axis=1))
        near = np.argpartition(self.squares, count - 1, axis=1)[:, :count]
        to_row = np.take_along_axis(self.squares, near, axis=1).astype(np.float64)
        gram = (
            to_row[:, :, None] + to_row[:, None, :] - self.squares[near[:, :, None], near[:, None, :]]
        ) / 2
        diagonal = np.arange(count)
        gram[:, diagonal, diagonal] = 1.05 * to_row + 1e-3 * to_row.max(axis=1, keepdims=True) + 1e-300
        return np.abs(np.linalg.solve(gram, np.ones((n, count, 1))).sum(axis=(1, 2))) ** -0.5


def _relative(values: np.ndarray) -> np.ndarray:
    some = values[:: max(1, len(values) // 4096)]
    return values / (np.median(some) or values.mean() or 1)


def survey(
    source: RowSource, counts: np.ndarray | None, min_size: int, corners: bool, rng: np.random.Generator
) -> Survey:
    """Score every row and find the outliers. `counts` is how many items each row stands for."""
    n = source.shape[0]
    positions = np.arange(n) if n <= _WHOLE else draw(None, n, _REFERENCE, rng)[0]
    rows = source.take(positions)
    if not np.isfinite(4 * squared_norms(rows)).all():
        raise Overflow
    firsts, sets = distinct(fingerprints_among(rows))
    if len(firsts) < 4:
        if n > _WHOLE and not np.isfinite(oddness(source, rows[:1], None)[0]).all():
            raise Overflow
        return Survey(np.ones(n, np.float32), np.empty(0, np.intp))
    # Fewer than `min_size` rows must not vouch for each other.
    rank = max(2, -(-(min_size - 1) * len(positions) // n))
    reference = _Reference(rows[firsts], rank, _BASIS, rng)
    if n <= _WHOLE:
        scores = _relative(reference.unexplained())
        if reference.span:
            scores = scores**0.75 * _relative(reference.left) ** 0.25
        beyond, isolated = reference.far(reference.isolation, reference.left, corners)
        scores, far, isolated = scores[sets].astype(np.float32), np.flatnonzero(beyond[sets]), isolated[sets]
        isolated = np.flatnonzero(isolated)
    else:
        scores = _rough_scores(source, reference, positions[firsts])
        examined, beyond, isolated = _examine_worst(source, reference, positions[firsts], scores, corners)
        far, isolated = np.sort(examined[beyond]), examined[isolated]
    if not len(isolated):
        return Survey(scores, isolated)
    ordinary = reference.rows[np.flatnonzero(~beyond[: len(firsts)])]
    alone = _ungrouped(source, far, ordinary, _ISOLATED * reference.spacing, counts, min_size)
    return Survey(scores, np.intersect1d(alone, isolated))


def _rough_scores(source: RowSource, reference: _Reference, positions: np.ndarray) -> np.ndarray:
    """One pass against a few anchors, with more of them while that is cheap."""
    n, m = source.shape
    count = int(np.clip(2e8 // (n * max(m, 256)), 48 if reference.span else 32, _BASIS))
    slots = reference.calm[:count]
    anchors = reference.rows[slots]
    span = _Span(anchors) if reference.span else None
    near, left = oddness(source, anchors, span.whitener if span else None)
    if not np.isfinite(near.max()):
        raise Overflow
    near[positions[slots]] = reference.squares[np.ix_(slots, slots)].min(axis=1, initial=near.max())
    scores = _relative(np.sqrt(near, out=near))
    if span:
        left[positions[slots]] = span.own_left() ** 2
        scores = scores**0.25 * _relative(np.sqrt(left, out=left)) ** 0.75
    return scores.astype(np.float32, copy=False)


def _examine_worst(
    source: RowSource, reference: _Reference, positions: np.ndarray, scores: np.ndarray, corners: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Examine rows from the highest rough score down, until the last batch ends in ordinary ones.

    It gives the rows examined, after the reference's `positions`, and the two verdicts of `far`.
    """
    n = len(scores)
    isolation, left = reference.isolation, reference.left
    size = _SUSPECTS
    # A gap in the rough scores says how far down to look before any verdict.
    at_least = int(np.count_nonzero(scores > gap_cut(scores)))
    while True:
        size = min(n, max(size, at_least + at_least // 8 + _SUSPECTS))
        worst = np.flatnonzero(scores >= np.partition(scores, n - size)[n - size])
        worst = worst[np.argsort(-scores[worst], kind="stable")[:size]]
        batch = worst[~np.isin(worst, positions)]
        step = max(256, (1 << 23) // (_REFERENCE if source.sparse else max(source.shape[1], _REFERENCE)))
        found = [
            reference.examine(source.take(batch[span])) for span in spans(len(batch), step) if len(batch)
        ]
        positions = np.concatenate([positions, batch])
        isolation = np.concatenate([isolation, *(part[0] for part in found)])
        left = np.concatenate([left, *(part[1] for part in found)])
        beyond, isolated = reference.far(isolation, left, corners)
        if size >= 0.4 * n or not len(batch) or isolated[-max(1, len(batch) // 8) :].mean() < 0.02:
            return positions, beyond, isolated
        size *= 4


def _ungrouped(
    source: RowSource,
    far: np.ndarray,
    ordinary: Rows,
    spacing: float,
    counts: np.ndarray | None,
    min_size: int,
) -> np.ndarray:
    """Those of the `far` rows that belong to no real group."""
    if len(far) > _TOGETHER:  # put rows that are close to each other in the same chunk
        pivots = source.take(far[:: len(far) // 64])
        cells = [
            squared_distances(source.take(far[s]), pivots).argmin(axis=1) for s in spans(len(far), 1 << 14)
        ]
        far = far[np.argsort(np.concatenate(cells), kind="stable")]
    alone = np.ones(len(far), bool)
    for span in spans(len(far), _TOGETHER):
        rows = source.take(far[span])
        away = np.sqrt(squared_distances(rows, ordinary).min(axis=1))
        sizes = np.ones(len(away)) if counts is None else counts[far[span]]
        for group in real_groups(rows, away, sizes, spacing, min_size):
            alone[span.start + group] = False
    return far[alone]
