"""`RepresentativeSelector`: `select` as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from handful.blocks.inputs import take_original
from handful.errors import InputError
from handful.estimators.select import MIN_GROUP_SIZE, select, source_for
from handful.estimators.selection import Selection
from handful.estimators.stream import FAVOR_OLD, Change, Stream
from handful.estimators.validation import check_mergeable, validated_source
from handful.solvers.picks.choose import nearest_of


class RepresentativeSelector(BaseEstimator):
    """Pick the rows that stand for the rest, all at once or batch by batch.

    Parameters
    ----------
    n_representatives : how many rows, or "auto".
    mode, metric, outliers, min_group_size, random_state : as in `select`.
    per_class : pick that many for each label of `y`. By default `fit_resample` does if `y` holds
        classes, and `fit` does not.
    favor_old : in `partial_fit`, an old pick gives way only to a row that gains this share more than the
        pick is worth.

    Attributes
    ----------
    indices_ : the picks' positions among all rows seen, most important first.
    representatives_ : those rows.
    weights_, errors_ : as in `Selection`, over all rows seen.
    labels_, outliers_, outlier_scores_ : as in `Selection`, for the latest batch; empty after `merge`.
    selection_ : the `Selection`, or None after a second batch.
    history_ : for each batch, `n_rows` and the positions `added` to and `removed` from the picks.
    """

    def __init__(
        self,
        n_representatives: int | str = "auto",
        *,
        mode: str = "typical",
        metric: str = "euclidean",
        outliers: str = "exclude",
        min_group_size: int = MIN_GROUP_SIZE,
        per_class: bool | None = None,
        favor_old: float = FAVOR_OLD,
        random_state: Any = 0,
    ) -> None:
        self.n_representatives = n_representatives
        self.mode = mode
        self.metric = metric
        self.outliers = outliers
        self.min_group_size = min_group_size
        self.per_class = per_class
        self.favor_old = favor_old
        self.random_state = random_state

    def _shared(self) -> dict[str, Any]:
        return {
            name: getattr(self, name)
            for name in ("mode", "metric", "outliers", "min_group_size", "random_state")
        }

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, include: Any = None, exclude: Any = None
    ) -> Self:
        """Pick from `X`, forgetting earlier data. `partial_fit` can go on from here."""
        return self._fit(
            X, y, bool(self.per_class), sample_weight=sample_weight, include=include, exclude=exclude
        )

    def _fit(self, X: Any, y: Any, per_class: bool, **rows: Any) -> Self:
        source = validated_source(self, X, reset=True)
        if not per_class:
            stream = Stream(self.n_representatives, favor_old=self.favor_old, **self._shared())
            return self._follow(stream, stream.update(source, **rows))
        if y is None:
            raise InputError("picking per class requires y to be passed, but the target y is None")
        selection = select(source, self.n_representatives, by=y, **self._shared(), **rows)
        self._stream: Stream | None = None
        self.history_: list[Change] = []
        return self._store(selection, source.take(selection.indices))

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, include: Any = None, exclude: Any = None
    ) -> Self:
        """Take in a batch. `include` and `exclude` count within it, and hold from now on."""
        if not self.per_class and not hasattr(self, "indices_"):
            return self.fit(X, None, sample_weight, include=include, exclude=exclude)
        stream = self._current_stream()
        return self._follow(
            stream, stream.update(validated_source(self, X, reset=False), sample_weight, include, exclude)
        )

    def merge(self, other: "RepresentativeSelector") -> Self:
        """Take in a selector that was fitted on other rows, which are numbered after this one's."""
        check_mergeable(self, other)
        stream = self._current_stream()
        return self._follow(stream, stream.merge(other._current_stream()))

    def _current_stream(self) -> Stream:
        if not self.per_class:
            check_is_fitted(self)
        if self.per_class or self._stream is None:
            raise InputError("picks per class cannot be updated; keep one selector for each class")
        for name in ("mode", "metric", "outliers", "min_group_size"):
            if getattr(self, name) != getattr(self._stream, name):
                raise InputError(f"{name} cannot change between batches; call fit to start again")
        self._stream.k, self._stream.favor_old = self.n_representatives, self.favor_old
        return self._stream

    def _follow(self, stream: Stream, selection: Selection) -> Self:
        self._stream, self.history_ = stream, stream.history
        return self._store(selection, stream.rows[np.searchsorted(stream.positions, selection.indices)])

    def _store(self, selection: Selection, rows: Any) -> Self:
        self.selection_ = selection if len(self.history_) < 2 else None
        self.representatives_ = rows
        self.indices_, self.weights_, self.errors_ = selection.indices, selection.weights, selection.errors
        self.labels_, self.outliers_ = selection.labels, selection.outliers
        self.outlier_scores_ = selection.outlier_scores
        return self

    def predict(self, X: Any) -> np.ndarray:
        """For each row, its nearest pick's position in `indices_`."""
        check_is_fitted(self)
        source = source_for(validated_source(self, X, reset=False), self.metric)
        return nearest_of(source, source_for(self.representatives_, self.metric))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        return self.fit(X, y, sample_weight).labels_

    def fit_resample(self, X: Any, y: Any = None, sample_weight: Any = None) -> tuple[Any, Any]:
        """The picked rows of `X` and `y`, in their own types: a sampler for imbalanced-learn's pipeline."""
        per_class = _holds_classes(y) if self.per_class is None else self.per_class
        picks = self._fit(X, y, per_class, sample_weight=sample_weight).indices_
        return take_original(X, picks), None if y is None else take_original(y, picks)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _holds_classes(y: Any) -> bool:
    return y is not None and type_of_target(y) in ("binary", "multiclass")
