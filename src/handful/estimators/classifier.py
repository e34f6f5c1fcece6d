"""`RepresentativeClassifier`: keep a few rows of each class, and classify by them."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from handful.blocks.ops import is_sparse
from handful.blocks.source import ArraySource, RowSource
from handful.blocks.threads import own_threads
from handful.errors import HandfulWarning, InputError
from handful.estimators import options
from handful.estimators.select import select
from handful.estimators.validation import validated_source
from handful.solvers.rules import STRENGTHS, Rule
from handful.solvers.sampling import draw

_CHECKED_ROWS = 2048
_MOST_ATOMS = 8192


class RepresentativeClassifier(ClassifierMixin, BaseEstimator):
    """Classify by a few representatives of each class.

    What is left as "auto", and the rule's regularisation, are chosen by accuracy on training rows that
    were not picked.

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
    mode_, metric_ : the mode that picked them, and the metric by which rows are classified.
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

    def _fit(self, source: RowSource, codes: np.ndarray, rng: np.random.Generator) -> None:
        metrics = options.METRICS if self.metric == "auto" else (self.metric,)
        # Spans suit the rules that rebuild a row, unless only directions matter.
        usual = {"euclidean": "typical" if self.rule == "neighbor" else "spanning", "cosine": "typical"}
        modes = [usual[metric] if self.mode == "auto" else self.mode for metric in metrics]
        selections = [
            select(source, self.n_per_class, by=codes, mode=mode, metric=metric, random_state=rng).indices
            for mode, metric in zip(modes, metrics, strict=True)
        ]
        rest = np.ones(len(codes))
        rest[np.concatenate(selections)] = 0
        checked = draw(rest if rest.any() else None, len(codes), _CHECKED_ROWS, rng)[0]
        rows, best = ArraySource(source.take(checked)), -1.0
        for mode, picks in zip(modes, selections, strict=True):
            picks = picks[np.argsort(codes[picks], kind="stable")]
            atoms, firsts = source.take(picks), np.searchsorted(codes[picks], np.arange(len(self.classes_)))
            for metric in metrics:
                shift = None if metric == "cosine" or is_sparse(atoms) else atoms.mean(axis=0)
                for strength in STRENGTHS[self.rule]:
                    rule = Rule(
                        self.rule,
                        atoms if shift is None else atoms - shift,
                        firsts,
                        metric == "cosine",
                        strength,
                    )
                    accuracy = np.mean(rule.predict(rows.viewed(shift=shift)) == codes[checked])
                    if accuracy > best:
                        best, self._rule, self._shift = accuracy, rule, shift
                        self.indices_, self.representatives_, self.mode_, self.metric_ = (
                            picks,
                            atoms,
                            mode,
                            metric,
                        )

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
