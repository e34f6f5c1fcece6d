"""`RepresentativeClassifier`: keep a few rows of each class, and classify by them."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from handful.blocks.ops import is_sparse
from handful.blocks.source import ArraySource, RowSource, StackedSource
from handful.blocks.threads import own_threads
from handful.errors import HandfulWarning, InputError
from handful.estimators import options
from handful.estimators.select import select
from handful.estimators.validation import validated_source
from handful.solvers.rules import STRENGTHS, Rule
from handful.solvers.sampling import ranks_within

_HELD_SHARE, _HELD_ROWS = 1 / 3, 4096
_MOST_ATOMS = 8192

Plan = tuple[str, str]  # a mode and a metric


class RepresentativeClassifier(ClassifierMixin, BaseEstimator):
    """Classify by a few representatives of each class.

    What is left as "auto", and the rule's regularisation, are chosen by accuracy on held-out training rows.

    Parameters
    ----------
    n_per_class : how many rows to keep of each class, or "auto".
    rule : "neighbor" (the nearest representative), "subspace" (the class whose span is nearest) or
        "sparse" (the class whose share of a sparse code rebuilds the row best).
    mode : the mode of `select`, or "auto".
    metric : "euclidean", "cosine" or "auto".
    random_state : a seed or a NumPy generator.

    Attributes
    ----------
    classes_ : the labels.
    indices_ : the representatives' row positions, class by class.
    representatives_ : those rows.
    mode_, metric_ : the mode and the metric that were used.
    """

    def __init__(
        self,
        n_per_class: int | str = 10,
        rule: str = "neighbor",
        *,
        mode: str = "auto",
        metric: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.n_per_class = n_per_class
        self.rule = rule
        self.mode = mode
        self.metric = metric
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        options.one_of("rule", self.rule, tuple(STRENGTHS))
        options.one_of("mode", self.mode, ("auto", *options.MODES))
        options.one_of("metric", self.metric, ("auto", *options.METRICS))
        source = validated_source(self, X, reset=True)
        if y is None:
            raise InputError("RepresentativeClassifier requires y to be passed, but the target y is None")
        y = options.per_row("y", column_or_1d(y, warn=True), source.shape[0])
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        count = options.pick_count(self.n_per_class, "typical", source.shape[0])
        if self.rule != "neighbor" and np.minimum(np.bincount(codes), count or 1).sum() > _MOST_ATOMS:
            raise InputError(f"the {self.rule} rule takes at most {_MOST_ATOMS:,} representatives in all")
        with own_threads(), warnings.catch_warnings():
            warnings.simplefilter("ignore", HandfulWarning)  # a small class is simply kept whole
            self._fit(source, codes, options.generator(self.random_state))
        return self

    def _plans(self) -> list[Plan]:
        """What to try. Spans suit the rules that rebuild a row."""
        metrics = options.METRICS if self.metric == "auto" else (self.metric,)
        if self.mode != "auto":
            return [(self.mode, metric) for metric in metrics]
        usual, other = ("typical", "spanning") if self.rule == "neighbor" else ("spanning", "typical")
        return [*((usual, metric) for metric in metrics), (other, metrics[-1])]

    def _picks(
        self, source: RowSource, codes: np.ndarray, weights: np.ndarray, plan: Plan, rng: np.random.Generator
    ) -> np.ndarray:
        """Rows of nonzero weight, class by class."""
        k, n_classes, (mode, metric) = self.n_per_class, len(self.classes_), plan
        picks = np.empty(0, np.intp)
        if plan == ("spanning", "cosine") and not isinstance(k, str):
            # By direction, a class is a linear span: the affine hull of its picks and the origin.
            origins = ArraySource(source.take(np.zeros(n_classes, np.intp)) * 0)
            picks = select(
                StackedSource([source, origins]),
                k + 1,
                mode=mode,
                by=np.append(codes, np.arange(n_classes)),
                include=len(codes) + np.arange(n_classes),
                sample_weight=np.append(weights, np.zeros(n_classes)),
                random_state=rng,
            ).indices[n_classes:]
        if len(np.unique(codes[picks])) < n_classes:  # also if a class holds only zero rows
            picks = select(
                source, k, by=codes, mode=mode, metric=metric, sample_weight=weights, random_state=rng
            ).indices
        return picks[np.argsort(codes[picks], kind="stable")]

    def _use(
        self, source: RowSource, codes: np.ndarray, picks: np.ndarray, plan: Plan, strength: float
    ) -> None:
        atoms, firsts = source.take(picks), np.searchsorted(codes[picks], np.arange(len(self.classes_)))
        self.indices_, self.representatives_, (self.mode_, self.metric_) = picks, atoms, plan
        cosine = self.metric_ == "cosine"
        self._shift = None if cosine or is_sparse(atoms) else atoms.mean(axis=0)
        centred = atoms if self._shift is None else atoms - self._shift
        self._rule = Rule(self.rule, centred, firsts, cosine, strength)

    def _fit(self, source: RowSource, codes: np.ndarray, rng: np.random.Generator) -> None:
        """Picks favour the rows that they were chosen for, so plans are compared on rows held out."""
        plans, strengths, n = self._plans(), STRENGTHS[self.rule], len(codes)
        share = min(_HELD_SHARE, _HELD_ROWS / n)
        held = ranks_within(codes, rng.random(n)) + 1 <= share * np.bincount(codes)[codes]
        best = (-1.0, plans[0], strengths[0])
        if held.any() and len(plans) * len(strengths) > 1:
            rows = ArraySource(source.take(np.flatnonzero(held)))
            for plan in plans:
                picks = self._picks(source, codes, 1.0 - held, plan, rng)
                for strength in strengths:
                    self._use(source, codes, picks, plan, strength)
                    accuracy = np.mean(self._rule.predict(rows.viewed(shift=self._shift)) == codes[held])
                    best = (accuracy, plan, strength) if accuracy > best[0] else best
        self._use(source, codes, self._picks(source, codes, np.ones(n), best[1], rng), *best[1:])

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        source = validated_source(self, X, reset=False)
        if source.sparse and self._shift is not None:  # fitted on dense rows, but these cannot be shifted
            rule = Rule(self.rule, self.representatives_, self._rule.firsts, False, self._rule.strength)
            return self.classes_[rule.predict(source)]
        return self.classes_[self._rule.predict(source.viewed(shift=self._shift))]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
