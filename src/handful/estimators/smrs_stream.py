"""What SMRS remembers between batches (eq. 19), and how two such memories join.

The candidates are thinned to the support, a few spares and a uniform sample.
The targets stay exact where they can be
summed (linear, q = 2, no sign constraint); elsewhere the sample stands for them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from handful.blocks.ops import Rows, dense, is_sparse
from handful.blocks.source import ArraySource, RowSource, StackedSource
from handful.estimators.smrs_settings import Settings
from handful.solvers.smrs.data import MAX_SIDE, Data, Past, only_targets, tall_data
from handful.solvers.smrs.space import Sums

SAMPLE = 2000
SAMPLE_BESIDE_SUMS = 256  # only the row-sparsity index needs it then


@dataclass(frozen=True)
class Held:
    """Rows at hand, and what they stand for. `support`, `sample` and `far` are places in `source`."""

    source: RowSource
    positions: np.ndarray | None  # among all rows seen; None if they are the places themselves
    n_seen: int
    support: np.ndarray
    sample: np.ndarray
    far: np.ndarray
    lost: np.ndarray  # positions of the rows that were left out
    sums: tuple[Sums, Sums] | None = None

    @classmethod
    def of(cls, source: RowSource) -> Held:
        n, none = source.shape[0], np.zeros(0, np.intp)
        sample = np.sort(np.random.default_rng(n).choice(n, min(n, SAMPLE), replace=False))
        return cls(source, None, n, none, sample, none, none)

    @property
    def count(self) -> int:
        return self.n_seen - len(self.lost)

    @property
    def complete(self) -> bool:
        return self.source.shape[0] == self.count

    def named(self, places: np.ndarray) -> np.ndarray:
        return places if self.positions is None else self.positions[places]

    def solved(self, data: Data, support: np.ndarray) -> Held:
        """With the outcome of a solve; `support` counts the rows that it kept."""
        sample = np.setdiff1d(self.sample, data.lost)
        if data.sums is not None and len(sample) > SAMPLE_BESIDE_SUMS:
            sample = np.sort(np.random.default_rng(self.n_seen).permutation(sample)[:SAMPLE_BESIDE_SUMS])
        far, lost = np.union1d(self.far, data.far), np.union1d(self.lost, self.named(data.lost))
        return replace(
            self, support=data.original(support), sample=sample, far=far, lost=lost, sums=data.sums
        )

    def thinned(self, spares: np.ndarray) -> Held:
        """A copy of just the support, the sample and the rows at `spares`."""
        kept = np.unique(np.concatenate([self.support, self.sample, spares]))
        support, sample, far = (
            np.flatnonzero(np.isin(kept, p)) for p in (self.support, self.sample, self.far)
        )
        source = ArraySource(self.source.take(kept))
        return Held(source, self.named(kept), self.n_seen, support, sample, far, self.lost, self.sums)


def join(old: Held, new: Held, settings: Settings) -> tuple[Held, Data]:
    """`old` followed by `new`, which is a batch or another memory, and the data to solve on."""
    n_old, n_new, m = old.source.shape[0], new.source.shape[0], old.source.shape[1]
    rng = np.random.default_rng([old.n_seen, new.n_seen])
    total = old.count + new.count
    drawn = rng.choice(total, min(total, SAMPLE if old.sums is None else SAMPLE_BESIDE_SUMS), replace=False)
    from_old = np.count_nonzero(drawn < old.count)
    sample = [
        rng.permutation(old.sample)[:from_old],
        n_old + rng.permutation(new.sample)[: len(drawn) - from_old],
    ]
    both = Held(
        StackedSource([ArraySource(_like(old.source.take(np.arange(n_old)), new.source)), new.source]),
        np.concatenate([old.named(np.arange(n_old)), old.n_seen + new.named(np.arange(n_new))]),
        old.n_seen + new.n_seen,
        np.concatenate([old.support, n_old + new.support]),
        np.sort(np.concatenate(sample)),
        np.concatenate([old.far, n_old + new.far]),
        np.concatenate([old.lost, old.n_seen + new.lost]),
    )
    known = all(part.sums is not None or part.complete for part in (old, new))
    if settings.summable and known and m <= min(max(SAMPLE, total), MAX_SIDE):
        sums = old.sums or tall_data(old.source, settings.affine, False).sums
        assert sums is not None
        if new.sums is not None:
            sums, n_old = (sums[0] + new.sums[0], sums[1] + new.sums[1]), n_old + n_new
        return both, settings.measure(both.source, Past(*sums, np.isin(np.arange(n_old), both.far)))
    data = replace(settings.measure(both.source), sums=None)
    if settings.epsilon == 0 or len(both.sample) == n_old + n_new:  # the support rebuilds the past exactly
        return both, data
    return both, only_targets(data, np.isin(np.arange(n_old + n_new), both.sample))


def _like(rows: Rows, source: RowSource) -> Rows:
    """The retained rows, sparse if the batch is."""
    if not source.sparse or is_sparse(rows):
        return rows if source.sparse else dense(rows)
    from scipy.sparse import csr_array

    return csr_array(rows)
