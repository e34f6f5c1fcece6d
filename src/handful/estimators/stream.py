"""Picks that stay current as batches arrive (eq. 19 of the SMRS paper), in memory that does not grow.

The paper solves again on the old representatives and the new rows. Here a bounded, weighted sample of the
past stands beside the old picks, so earlier batches keep their say.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from handful.blocks.ops import Rows, is_sparse
from handful.blocks.source import ArraySource, RowSource, StackedSource
from handful.blocks.sums import moments
from handful.blocks.threads import own_threads
from handful.errors import InputError
from handful.estimators import options
from handful.estimators.select import (
    MIN_GROUP_SIZE,
    announced,
    make_request,
    run_request,
    source_for,
    to_selection,
)
from handful.estimators.selection import Selection
from handful.solvers.picks.choose import Choice, Request

FAVOR_OLD = 0.03
_KEPT_ROWS = 8192
_KEPT_VALUES = 1 << 24
_KEPT_OUTLIERS = 512  # the latest ones, in case more like them arrive and they turn out to be a group


@dataclass(frozen=True)
class Change:
    """What one batch did to the picks, in positions among all rows seen."""

    n_rows: int
    added: np.ndarray
    removed: np.ndarray


@dataclass(frozen=True)
class _Ledger:
    """What is known of each row besides its values."""

    positions: np.ndarray
    weights: np.ndarray
    counts: np.ndarray
    allowed: np.ndarray

    def joined(self, other: _Ledger) -> _Ledger:
        return _Ledger(
            *(np.concatenate(pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True))
        )


class Stream:
    """The state behind `RepresentativeSelector.partial_fit`. The options are those of `select`.

    An old pick gives way only to a row that gains `favor_old` times more than the pick is worth.
    """

    def __init__(
        self,
        k: int | str = "auto",
        *,
        mode: str = "typical",
        metric: str = "euclidean",
        outliers: str = "exclude",
        min_group_size: int = MIN_GROUP_SIZE,
        favor_old: float = FAVOR_OLD,
        random_state: Any = 0,
    ) -> None:
        if not isinstance(favor_old, int | float | np.number) or not 0 <= favor_old < np.inf:
            raise InputError(f"favor_old must be a number of 0 or more, not {favor_old!r}")
        self.k, self.mode, self.metric, self.outliers = k, mode, metric, outliers
        self.min_group_size, self.favor_old = min_group_size, float(favor_old)
        whole = isinstance(random_state, int) and random_state >= 0
        self.seed = random_state if whole else int(options.generator(random_state).integers(2**31))
        self.n_seen = 0
        self.history: list[Change] = []
        self.picks = self.included = np.empty(0, np.intp)
        self.rows: Rows = None  # the retained rows, as they were given
        self._ledger = _Ledger(self.picks, np.empty(0), np.empty(0), np.empty(0, bool))

    @property
    def positions(self) -> np.ndarray:
        """The retained rows' positions among all rows seen, increasing."""
        return self._ledger.positions

    def update(
        self, X: Any, sample_weight: Any = None, include: Any = None, exclude: Any = None
    ) -> Selection:
        """Take in a batch. `include` and `exclude` count within it, and hold from now on.

        The result's `indices`, `weights` and `errors` cover all rows seen; its other fields cover the batch.
        """
        batch = source_for(X, self.metric)
        n = batch.shape[0]
        request = make_request(
            n, self.mode, include, exclude, sample_weight, self.outliers, self.min_group_size
        )
        weights = np.ones(n) if request.weights is None else request.weights
        allowed = np.ones(n, bool) if request.allowed is None else request.allowed
        ledger = _Ledger(np.arange(n), weights, np.ones(n), allowed)
        return announced(self._absorb(batch, n, ledger, request, np.empty(0, np.intp)))

    def merge(self, other: Stream) -> Selection:
        """Take in another stream, whose rows are numbered after this one's. `other` is left as it is."""
        if (other.mode, other.metric) != (self.mode, self.metric):
            raise InputError("only streams of the same mode and metric can be merged")
        request = make_request(1, self.mode, None, None, None, self.outliers, self.min_group_size)
        include, picks = (np.searchsorted(other.positions, rows) for rows in (other.included, other.picks))
        batch = source_for(other.rows, self.metric)
        found = self._absorb(batch, other.n_seen, other._ledger, replace(request, include=include), picks)
        per_row = ("labels", "distances", "outliers", "outlier_scores")  # they cover only its retained rows
        return announced(replace(found, **{name: getattr(found, name)[:0] for name in per_row}))

    def _absorb(
        self, batch: RowSource, n_new: int, ledger: _Ledger, request: Request, start: np.ndarray
    ) -> Selection:
        old = len(self.positions)
        ledger = self._ledger.joined(replace(ledger, positions=ledger.positions + self.n_seen))
        source = batch
        if old:
            if (batch.shape[1], batch.sparse) != (self.rows.shape[1], is_sparse(self.rows)):
                kinds = ["sparse" if sparse else "dense" for sparse in (batch.sparse, is_sparse(self.rows))]
                raise InputError(
                    f"this batch has {batch.shape[1]} {kinds[0]} columns, "
                    f"but the earlier ones had {self.rows.shape[1]} {kinds[1]} columns"
                )
            moments(batch)  # so that an error names a bad row by its place in the batch
            source = StackedSource([ArraySource(self.rows), batch]).viewed(unit=batch.view.unit)
            request = replace(
                request,
                include=np.concatenate(
                    [np.searchsorted(self.positions, self.included), request.include + old]
                ),
                start=np.concatenate([np.searchsorted(self.positions, self.picks), start + old]),
                allowed=None if ledger.allowed.all() else ledger.allowed,
                weights=ledger.weights,
                counts=ledger.counts,
                loyalty=self.favor_old,
            )
        rng = np.random.default_rng([self.seed, len(self.history)] if old else self.seed)
        with own_threads():
            choice = run_request(source, request, self.k, rng)
            kept, self._ledger = _thinned(ledger, choice, source.shape[1] if not source.sparse else 1, rng)
            self.rows = source.fetch(kept)
        picks = ledger.positions[choice.picks]
        self.history.append(
            Change(n_new, picks[~np.isin(picks, self.picks)], self.picks[~np.isin(self.picks, picks)])
        )
        self.picks, self.included, self.n_seen = picks, ledger.positions[request.include], self.n_seen + n_new
        whole = to_selection(choice, self.mode, self.metric)
        return replace(
            whole,
            indices=picks,
            labels=whole.labels[old:],
            distances=whole.distances[old:],
            outliers=whole.outliers[whole.outliers >= old] - old,
            outlier_scores=whole.outlier_scores[old:],
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The whole state as plain arrays, fit for `np.savez`."""
        names = ("k", "mode", "metric", "outliers", "min_group_size", "favor_old", "seed", "n_seen")
        arrays = {
            "settings": np.array(json.dumps({name: getattr(self, name) for name in names}, default=int)),
            "picks": self.picks,
            "included": self.included,
            "batches": np.array([[c.n_rows, len(c.added), len(c.removed)] for c in self.history]),
            "changes": np.concatenate([rows for c in self.history for rows in (c.added, c.removed)]),
            **vars(self._ledger),
        }
        if not is_sparse(self.rows):
            return {**arrays, "rows": self.rows}
        parts = ("data", "indices", "indptr", "shape")
        return {**arrays, **{f"rows_{part}": np.asarray(getattr(self.rows, part)) for part in parts}}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Stream:
        settings = json.loads(str(arrays["settings"]))
        n_seen, seed = settings.pop("n_seen"), settings.pop("seed")
        stream = cls(**settings, random_state=seed)
        stream.n_seen, stream.picks, stream.included = n_seen, arrays["picks"], arrays["included"]
        stream._ledger = _Ledger(*(arrays[field.name] for field in fields(_Ledger)))
        pieces = np.split(arrays["changes"], np.cumsum(arrays["batches"][:, 1:]))
        stream.history = [
            Change(int(n), *pieces[2 * i : 2 * i + 2]) for i, n in enumerate(arrays["batches"][:, 0])
        ]
        if "rows" in arrays:
            stream.rows = arrays["rows"]
        else:
            from scipy.sparse import csr_array

            parts = tuple(arrays[f"rows_{part}"] for part in ("data", "indices", "indptr"))
            stream.rows = csr_array(parts, shape=tuple(arrays["rows_shape"]))
        return stream


def _thinned(
    ledger: _Ledger, choice: Choice, width: int, rng: np.random.Generator
) -> tuple[np.ndarray, _Ledger]:
    """The rows to retain, by priority sampling, reweighted so that each pick's members keep their totals.

    Rows far from their pick, and the members of small picks, are likelier to stay.
    """
    k, labels = len(choice.picks), choice.assignment.labels + 1
    capacity = max(min(_KEPT_ROWS, max(_KEPT_VALUES // width, 1024)), 16 * k)
    mass = np.where(labels > 0, ledger.weights, 0)
    totals = np.bincount(labels, mass, k + 1)
    squares = np.where(mass > 0, choice.assignment.squares, 0)
    need = mass * (
        2 + squares / (squares @ mass / mass.sum() or 1) + mass.sum() / k / np.maximum(totals, 1e-300)[labels]
    )
    priorities = need / (1 - rng.random(len(need)))
    bar = np.partition(priorities, -capacity - 1)[-capacity - 1] if len(need) > capacity else 0.0
    certain = np.concatenate([choice.picks, choice.survey.outliers[-_KEPT_OUTLIERS:]])
    need[certain] = priorities[certain] = np.inf
    kept = np.flatnonzero(priorities > bar)
    factors = np.maximum(bar / need[kept], 1)
    found = np.bincount(labels[kept], mass[kept] * factors, k + 1)
    factors *= np.divide(totals, found, out=np.ones(k + 1), where=found > 0)[labels[kept]]
    weights, counts = ledger.weights[kept] * factors, ledger.counts[kept] * factors
    return kept, _Ledger(ledger.positions[kept], weights, counts, ledger.allowed[kept])
