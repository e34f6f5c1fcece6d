"""The outlier policy, applied before any mode selects.

A row is an outlier if it is isolated, lies beyond a gap in the tail of either its distance to its
neighbours or what a span of ordinary rows leaves of it, and belongs to no real group. Small data is its
own reference. Large data gets a rough score for every row, and only the worst are examined.
"""

from dataclasses import dataclass, replace

import numpy as np

from handful.blocks.distinct import distinct, fingerprints, fingerprints_among
from handful.blocks.nearest import oddness
from handful.blocks.ops import Rows, gram, product, squared_distances, squared_norms
from handful.blocks.source import RowSource
from handful.blocks.threads import spans
from handful.solvers.picks.company import TOGETHER, Company
from handful.solvers.picks.far_rows import gap_cut
from handful.solvers.sampling import draw

_WHOLE = 1536  # up to this many rows, all are the reference
_REFERENCE = 512
_SUSPECTS = 128  # in the first batch; each further batch is four times the size
_BASIS = 256
_WIDE = 32  # with fewer columns, distance tells all
_NEIGHBOURS = 8
_FEW = 24  # distinct rows
_ISOLATED = 1.3  # times the median distance to the neighbours


class Overflow(ArithmeticError):
    """Some row's squared length is not finite in the source's precision."""


@dataclass(frozen=True)
class Survey:
    scores: np.ndarray  # per row; the median is about 1
    outliers: np.ndarray  # increasing positions


def _inverse_lower(L: np.ndarray) -> np.ndarray:
    """By halves. NumPy has no triangular inverse, and importing SciPy's would outlast a small job."""
    half = len(L) // 2
    if half < 24:
        return np.linalg.inv(L)
    top, bottom = _inverse_lower(L[:half, :half]), _inverse_lower(L[half:, half:])
    return np.block([[top, np.zeros((half, len(L) - half))], [-bottom @ L[half:, :half] @ top, bottom]])


class _Span:
    """A ridge regression on a few ordinary rows: what it leaves of a row is high for noise."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        K = gram(rows).astype(np.float64)
        self.ridge = max(0.01 * np.median(K.diagonal()), 1e-5 * K.diagonal().max()) or 1.0
        self.whitener = _inverse_lower(np.linalg.cholesky(K + self.ridge * np.eye(len(K))))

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

    def apart_from(self, far: np.ndarray) -> Rows:
        """The rows that are neither `far` nor among far ones, as the middle of a loose cluster is."""
        reach = self.closest[:, : min(_NEIGHBOURS, len(far) // 4 + 1)][:, -1]
        clear = ~far & (self.squares[far].min(axis=0, initial=np.inf) > reach)
        return self.rows[np.flatnonzero(clear if 2 * clear.sum() > len(far) else ~far)]

    def anchors(self, count: int) -> np.ndarray:
        """Calm rows: one from each cluster that is far from those so far, then random ones."""
        chosen, gaps = [0], self.squares[self.calm[0], self.calm]
        gaps[0] = 0
        while len(chosen) < count and gaps[far := int(gaps.argmax())] > (2 * self.spacing) ** 2:
            chosen.append(far)
            gaps = np.minimum(gaps, self.squares[self.calm[far], self.calm])
            gaps[far] = 0
        return np.concatenate([self.calm[chosen], np.delete(self.calm, chosen)])[:count]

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
        K = (to_row[:, :, None] + to_row[:, None, :] - self.squares[near[:, :, None], near[:, None, :]]) / 2
        diagonal = np.arange(count)
        rounding = 100 * float(np.finfo(self.squares.dtype).eps) * self.floor**2 + 1e-300
        K[:, diagonal, diagonal] = 1.05 * to_row + 1e-3 * to_row.max(axis=1, keepdims=True) + rounding
        return np.abs(np.linalg.solve(K, np.ones((n, count, 1))).sum(axis=(1, 2))) ** -0.5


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
    copies = np.bincount(sets)
    common = copies >= max(2, min_size * len(positions) / n)
    if len(firsts) < _FEW and common.sum() > 1 and copies[common].sum() > 0.9 * len(positions):
        return _among_few_values(Company(source, rows[firsts[common]], 0.0, counts, min_size, rng))
    if len(firsts) < 4:
        if n > _WHOLE and not np.isfinite(oddness(source, rows[:1], None)[0]).all():
            raise Overflow
        return Survey(np.ones(n, np.float32), np.empty(0, np.intp))
    # Fewer than `min_size` rows must not vouch for each other.
    rank = max(2, -(-(min_size - 1) * len(positions) // n))
    reference = _Reference(rows[firsts], rank, _BASIS, rng)

    def company_apart_from(far: np.ndarray) -> Company:
        # An anchor must be as close as ordinary neighbours, or it would vouch for borderline noise.
        return Company(source, reference.apart_from(far), reference.spacing, counts, min_size, rng)

    if n <= _WHOLE:
        scores = _relative(reference.unexplained())
        if reference.span:
            scores = scores**0.75 * _relative(reference.left) ** 0.25
        beyond, isolated = reference.far(reference.isolation, reference.left, corners)
        scores = scores[sets].astype(np.float32)
        far, isolated = np.flatnonzero(beyond[sets]), np.flatnonzero(isolated[sets])
    else:
        scores = _rough_scores(source, reference, positions[firsts])
        examined, beyond, isolated, grouped = _examine_worst(
            company_apart_from(~reference.ordinary), reference, positions[firsts], scores, corners
        )
        far, isolated = np.sort(examined[beyond & ~grouped]), examined[isolated & ~grouped]
    if not len(isolated):
        return Survey(scores, isolated)
    company = company_apart_from(beyond[: len(firsts)])
    alone = np.intersect1d(replace(company, spacing=_ISOLATED * company.spacing).ungrouped(far), isolated)
    if n > _WHOLE and len(alone):
        alone = company.unattached(alone, scores)
    return Survey(scores, alone)


def _among_few_values(company: Company) -> Survey:
    """Data that mostly repeats a few rows has no tail to judge by, so far means ten times their width."""
    width = float(np.sqrt(squared_distances(company.ordinary, company.ordinary).max())) or 1.0
    distances = np.sqrt(oddness(company.source, company.ordinary, None)[0])
    if not np.isfinite(distances.max()):
        raise Overflow
    far, company = np.flatnonzero(distances > 10 * width), replace(company, spacing=width)
    return Survey((1 + distances / width).astype(np.float32), company.ungrouped(company.thinned(far)))


def _rough_scores(source: RowSource, reference: _Reference, positions: np.ndarray) -> np.ndarray:
    """One pass against a few anchors, with more of them while that is cheap."""
    n, m = source.shape
    count = int(np.clip(2e8 // (n * max(m, 256)), 48 if reference.span else 32, _BASIS))
    slots = reference.anchors(count)
    anchors = reference.rows[slots]
    # About as many rows as columns would leave only one or two directions, and so a noisy measure.
    basis = slots if len(slots) >= 2 * m else slots[: m // 2]
    span = _Span(anchors[: len(basis)]) if reference.span else None
    near, left = oddness(source, anchors, span.whitener if span else None)
    if not np.isfinite(near.max()):
        raise Overflow
    near[positions[slots]] = reference.squares[np.ix_(slots, slots)].min(axis=1, initial=near.max())
    scores = _relative(np.sqrt(near, out=near))
    if span:
        left[positions[basis]] = span.own_left() ** 2
        scores = scores**0.25 * _relative(np.sqrt(left, out=left)) ** 0.75
    return scores.astype(np.float32, copy=False)


def _examine_worst(
    company: Company, reference: _Reference, positions: np.ndarray, scores: np.ndarray, corners: bool
) -> tuple[np.ndarray, ...]:
    """Examine rows from the highest rough score down, until the last batch ends in ordinary ones.

    It gives the rows examined, after the reference's `positions`; the two verdicts of `far`; and which of
    them are already known to have company. Ever fewer of those are examined further down;
    a sudden change would look like a gap.
    """
    source, n = company.source, len(scores)
    measures = [(reference.isolation, reference.left, fingerprints(reference.rows))]
    seen, grouped = np.zeros((2, n), bool)
    seen[positions] = True
    size = _SUSPECTS
    # A gap in the rough scores says how far down to look before any verdict.
    at_least = int(np.count_nonzero(scores > gap_cut(scores)))
    step = max(256, (1 << 23) // (_REFERENCE if source.sparse else max(source.shape[1], _REFERENCE)))
    while True:
        size = min(n, max(size, at_least + at_least // 8 + _SUSPECTS))
        batch = tail = np.flatnonzero((scores >= np.partition(scores, n - size)[n - size]) & ~seen)
        seen[batch] = True
        if len(batch):
            tail = batch[np.argpartition(scores[batch], len(batch) // 8)[: len(batch) // 8 + 1]]
        if len(batch) > TOGETHER // 2:
            grouped[batch] = True
            grouped[company.thinned(batch)] = False
            ranks = np.arange(size - len(batch), size)
            sampled = ranks * company.rng.random(len(batch)) < max(n // 128, TOGETHER // 2)
            batch = batch[np.argsort(-scores[batch])]
            batch = np.sort(batch[sampled | ~grouped[batch]])
        for span in spans(len(batch), step) if len(batch) else []:
            rows = source.take(batch[span])
            measures.append((*reference.examine(rows), fingerprints(rows)))
        positions = np.concatenate([positions, batch])
        isolation, left, prints = map(np.concatenate, zip(*measures, strict=True))
        firsts, sets = distinct(prints)
        once = np.sort(firsts)  # copies are judged as one
        verdicts = reference.far(isolation[once], left[once], corners)
        beyond, isolated = (verdict[np.searchsorted(once, firsts)[sets]] for verdict in verdicts)
        last = isolated[np.isin(positions, tail)]
        if size >= 0.4 * n or last.sum() <= 0.02 * len(last):
            return positions, beyond, isolated, grouped[positions]
        size *= 4
