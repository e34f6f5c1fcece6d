"""`ColumnSelector`: the few original columns that rebuild all the others."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from handful.blocks.inputs import is_dask, is_device_array
from handful.blocks.source import RowSource
from handful.blocks.threads import own_threads
from handful.errors import HandfulWarning, InputError
from handful.estimators.column_options import Labels, is_count, take_columns
from handful.estimators.validation import validated_source
from handful.solvers.columns.choose import AUTO_SHARE, ColumnChoice, auto_limit, choose_columns
from handful.solvers.columns.scatter import scatter_of, shifted


@dataclass(frozen=True)
class Reason:
    """Why a column or group could be dropped."""

    kind: Literal["constant", "copy", "rebuilt"]
    rebuilt: float  # the share of its variance that the kept columns rebuild
    source: Hashable | None = None  # what it copies, or the kept one that alone rebuilds most of it

    def __str__(self) -> str:
        source = self.source if isinstance(self.source, str) else f"column {self.source}"
        if self.kind == "rebuilt":
            return f"{self.rebuilt:.1%} rebuilt" + ("" if self.source is None else f", closest to {source}")
        return "constant" if self.kind == "constant" else f"a copy of {source}"


class ColumnSelector(SelectorMixin, BaseEstimator):
    """Keep the columns from which a linear fit, with an intercept, rebuilds all columns best.

    Parameters
    ----------
    n_features_to_select : int, float or "auto"
        How many to keep. A float below 1 keeps the fewest that rebuild that share of the variance.
        "auto" aims at 95%, and moves to a sharp bend in the error curve if there is one.
    include, exclude : column positions, column names or text labels of groups
        Included columns rank first and count towards the number. Excluded ones are never kept, but are
        still rebuilt.
    groups : one label per column
        A group is kept or dropped whole. The number, the ranking, the errors and the reasons are by group.
    standardize : bool
        Give each column, or group, the same weight. Otherwise they count by their variance, as in PCA.

    Attributes
    ----------
    ranking_ : list
        What is kept, most important first: group labels, or column names, or for an array positions.
    indices_ : array
        The positions of the kept columns, in that order. `transform` keeps the order of the input.
    errors_ : array
        The share of all variance that is left after each entry of `ranking_`.
    reasons_ : dict
        A `Reason` for all that is dropped, under its label, name or position.
    rebuilt_ : array
        For each column, or group in order of appearance, the share of its variance that is rebuilt.
    """

    def __init__(
        self,
        n_features_to_select: int | float | Literal["auto"] = "auto",
        *,
        include: Any = None,
        exclude: Any = None,
        groups: Any = None,
        standardize: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.include = include
        self.exclude = exclude
        self.groups = groups
        self.standardize = standardize

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the columns, in one pass over the rows. `y` is ignored."""
        source = validated_source(self, X, reset=True)
        labels = Labels.of(self)
        include, allowed = self._limits(labels)
        k, share = self._budget(len(include))
        with own_threads():
            choice = choose_columns(
                scatter_of(shifted(source)),
                k,
                share=share,
                group_of=labels.group_of,
                include=include,
                allowed=allowed,
                standardize=self.standardize,
            )
        self.ranking_ = [labels.labels[pick] for pick in choice.picks]
        self.indices_, self.errors_, self.rebuilt_ = choice.columns, choice.errors, choice.rebuilt
        self._choice, self._labels = choice, labels.labels
        if note := self._note(choice, k, share):
            warnings.warn(note, HandfulWarning, stacklevel=2)
        return self

    def _limits(self, labels: Labels) -> tuple[np.ndarray, np.ndarray]:
        include = labels.find(self.include, "include")
        allowed = np.ones(len(labels.labels), bool)
        allowed[labels.find(self.exclude, "exclude")] = False
        if len(both := include[~allowed[include]]):
            raise InputError(f"{labels.labels[both[0]]!r} is in both include and exclude")
        if not allowed.any():
            raise InputError("exclude leaves no column to keep")
        return include, allowed

    def _budget(self, n_included: int) -> tuple[int | None, float | None]:
        wanted: Any = self.n_features_to_select
        if is_count(wanted):
            if wanted < n_included:
                raise InputError(f"include holds {n_included} columns, but only {wanted} are to be kept")
            return int(wanted), None
        if isinstance(wanted, Real) and 0 < float(wanted) < 1:
            return None, float(wanted)
        if isinstance(wanted, str) and wanted == "auto":
            return None, None
        raise InputError(
            f'n_features_to_select must be a positive integer, a share below 1 or "auto", not {wanted!r}'
        )

    def _note(self, choice: ColumnChoice, k: int | None, share: float | None) -> str | None:
        kept, left = len(choice.picks), choice.errors[-1]
        if k is not None and kept < k:
            return f"{k} columns were asked for, but there are only {kept} to choose from"
        if choice.constant.all():
            return "every column is constant"
        if choice.n_useful < kept:
            return f"only the first {choice.n_useful} of the {kept} columns kept add anything"
        if k is None and kept >= auto_limit(self.n_features_in_) and left > 1 - (share or AUTO_SHARE):
            return (
                f"stopped at {kept} columns with {left:.0%} of the variance left; give a number to keep more"
            )
        return None

    @property
    def reasons_(self) -> dict[Hashable, Reason]:
        """Built when it is read, since wide data drops very many columns."""
        check_is_fitted(self)
        choice, labels = self._choice, self._labels

        def reason(unit: int) -> Reason:
            rebuilt = float(choice.rebuilt[unit])
            if choice.constant[unit]:
                return Reason("constant", rebuilt)
            if choice.copy_of[unit] >= 0:
                return Reason("copy", rebuilt, labels[choice.copy_of[unit]])
            return Reason("rebuilt", rebuilt, labels[choice.closest[unit]] if rebuilt >= 0.01 else None)

        return {
            labels[unit]: reason(unit) for unit in np.delete(np.arange(len(labels)), choice.picks).tolist()
        }

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.indices_)

    def transform(self, X: Any) -> Any:
        """The kept columns, in the order of the input. Dask and device data stay where they are."""
        if not (is_dask(X) or is_device_array(X) or isinstance(X, RowSource)):
            return super().transform(X)
        positions = self.get_support(indices=True)
        validated_source(self, X, reset=False)
        return take_columns(X, positions)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
