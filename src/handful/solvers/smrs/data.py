"""From rows or a kernel matrix to a `Space`, with a policy for the few rows that lie far from all others.

One such row would set lam0 for everyone, so far rows take part in the program but not in lam0. A row so far
off that its square drowns the others in rounding is left out of the program, as eq. 16 would isolate it.
"""

from dataclasses import dataclass, replace

import numpy as np

from handful.blocks.ops import product, squared_norms
from handful.blocks.screen import sum_short_rows
from handful.blocks.source import RowSource
from handful.blocks.threads import spans
from handful.solvers.smrs.space import Space, Sums, gram_space, linear_space, with_targets

FAR, LOST = 5, 1000  # times the distance from the centre that nine rows in ten keep within
MAX_SIDE = 10_000  # of the one square matrix that is decomposed


@dataclass(frozen=True)
class Past:
    """The earlier batches of a stream: the sums of their rows, and which of the retained ones are far."""

    ordinary: Sums
    far: Sums
    is_far: np.ndarray


@dataclass(frozen=True)
class Data:
    """Positions count the rows given, except those inside the spaces, which count `kept`."""

    space: Space
    ordinary: Space | None  # without the far rows, if there are any
    kept: np.ndarray | None  # None if no row is left out
    far: np.ndarray
    lost: np.ndarray
    n_distant: int  # rows beyond FAR; when they are many they are a part of the data, and none is `far`
    sums: tuple[Sums, Sums] | None = None  # of the ordinary and the far targets

    def original(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.kept is None else self.kept[positions]


def _reach(squares: np.ndarray) -> float:
    """The squared distance beyond which a row is distant."""
    usual = np.quantile(squares, 0.9, method="lower") if len(squares) >= 10 else 0
    return FAR**2 * usual if usual > 0 else np.finfo(np.float64).max


def _centred(source: RowSource, affine: bool) -> tuple[RowSource, float]:
    """The rows about a sample's median, if they can be shifted, and their reach."""
    n = source.shape[0]
    sample = source.take(np.sort(np.random.default_rng(0).choice(n, min(n, 128), replace=False)))
    with np.errstate(over="ignore", invalid="ignore"):
        if affine and not source.sparse:
            shift = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2]
            source, sample = source.viewed(shift=shift), sample - shift
        squares = squared_norms(sample)
    if not np.isfinite(squares).all():
        source.refuse_non_finite()
    return source, _reach(squares)


def _sort_distant(
    positions: np.ndarray, squares: np.ndarray, reach: float, n: int, may_lose: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The far rows and the lost ones."""
    if len(positions) > max(3, n // 100):
        return positions[:0], positions[:0]
    lost = (squares / (LOST / FAR) ** 2 > reach) & may_lose
    return positions[~lost], positions[lost]


def _sums(source: RowSource, reach: float) -> tuple[Sums, np.ndarray, np.ndarray]:
    scatter, total, positions, squares = sum_short_rows(source, reach)
    count = source.shape[0] - len(positions)
    mean, shift = total / (count or 1), source.view.shift
    sums = Sums(count, mean if shift is None else mean + shift, scatter - count * np.outer(mean, mean))
    return sums, positions, squares


def _without(n: int, positions: np.ndarray) -> np.ndarray:
    return np.delete(np.arange(n), positions)


def tall_data(source: RowSource, affine: bool, may_lose: bool, past: Past | None = None) -> Data:
    """One pass, and m x m memory. With `past`, the source is the retained rows and then the new batch."""
    n, n_old = source.shape[0], 0 if past is None else len(past.is_far)
    shifted, reach = _centred(source, affine)
    if past is not None and n_old == n:  # a merge brings no new rows
        ordinary, distant, squares = replace(past.ordinary, count=0), np.zeros(0, np.intp), np.zeros(0)
    else:
        ordinary, distant, squares = _sums(shifted.subset(np.arange(n_old, n)) if n_old else shifted, reach)
    if not (np.isfinite(squares).all() and np.isfinite(ordinary.scatter).all()):
        source.refuse_non_finite()
    distant += n_old
    far, lost = _sort_distant(distant, squares, reach, n, may_lose)
    summed = np.setdiff1d(distant, lost)
    others = _sums(shifted.subset(summed), np.inf)[0] if len(summed) else replace(ordinary, count=0)
    if not len(far):
        ordinary, others = ordinary + others, replace(others, count=0)
    apart = np.union1d(far, lost)
    if past is not None:
        ordinary, others = past.ordinary + ordinary, past.far + others
        apart = np.union1d(apart, np.flatnonzero(past.is_far))
    kept = _without(n, lost) if len(lost) else None
    space = linear_space(source if kept is None else source.subset(kept), ordinary + others, affine)
    usual = linear_space(source.subset(_without(n, apart)), ordinary, affine) if others.count else None
    return Data(space, usual, kept, far, lost, len(distant), (ordinary, others))


def linear_gram(source: RowSource, affine: bool) -> np.ndarray:
    """The inner products of all rows, for data with more columns than rows."""
    shifted, _ = _centred(source, affine)
    n, m = source.shape
    gram, blocks = np.empty((n, n)), spans(n, n if source.sparse else max(16, (1 << 24) // m))
    with np.errstate(over="ignore", invalid="ignore"):
        for i, span in enumerate(blocks):
            rows = shifted.take(np.arange(n)[span])
            gram[span, span] = product(rows, rows)
            for other in blocks[:i]:
                gram[span, other] = product(rows, shifted.take(np.arange(n)[other]))
                gram[other, span] = gram[span, other].T
    if not np.isfinite(gram).all():
        source.refuse_non_finite()
    return gram


def gram_data(gram: np.ndarray, affine: bool, may_lose: bool) -> Data:
    n, squares = len(gram), np.diag(gram)
    reach = _reach(squares)
    distant = np.flatnonzero(squares > reach)
    far, lost = _sort_distant(distant, squares[distant], reach, n, may_lose)
    kept, usual = _without(n, lost) if len(lost) else None, _without(n, distant)
    space = gram_space(gram if kept is None else gram[np.ix_(kept, kept)], affine)
    ordinary = gram_space(gram[np.ix_(usual, usual)], affine) if len(far) else None
    return Data(space, ordinary, kept, far, lost, len(distant))


def only_targets(data: Data, is_target: np.ndarray) -> Data:
    """The same candidates, of which only some have to be rebuilt."""
    space = with_targets(data.space, np.flatnonzero(np.delete(is_target, data.lost)))
    if data.ordinary is None:
        return replace(data, space=space)
    usual = np.flatnonzero(np.delete(is_target, np.union1d(data.far, data.lost)))
    return replace(data, space=space, ordinary=with_targets(data.ordinary, usual))
