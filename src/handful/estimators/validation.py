"""The input check that every scikit-learn class shares."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from handful.blocks.inputs import as_source, is_dask, is_device_array
from handful.blocks.source import RowSource
from handful.errors import InputError


def validated_source(estimator: BaseEstimator, X: Any, *, reset: bool) -> RowSource:
    """`X` as a row source, without a copy. `reset` sets `n_features_in_` and `feature_names_in_`;
    otherwise they are checked.

    Values are not read here. The first pass refuses NaN and infinity (`sums.moments` does); a method that
    makes no such pass, such as `transform`, checks its output and calls `source.refuse_non_finite()`.
    """
    is_frame = hasattr(X, "columns")
    try:
        if not (isinstance(X, RowSource | str) or is_dask(X) or is_device_array(X) or np.ma.is_masked(X)):
            # For scikit-learn's own messages on shape and type. A frame's are better said by column.
            options = {"accept_sparse": "csr", "ensure_all_finite": False, "estimator": estimator}
            X = X if is_frame else check_array(X, **options)
        source = as_source(X)
        validate_data(
            estimator,
            X if is_frame and not is_dask(X) else _outline(X, source),
            reset=reset,
            skip_check_array=True,
        )
    except ValueError as error:
        raise error if isinstance(error, InputError) else InputError(_one_line(error)) from None
    return source


def check_mergeable(model: BaseEstimator, other: Any) -> None:
    """Refuse to merge `other` into `model` unless it is of the same class and saw the same columns."""
    if type(other) is not type(model):
        raise InputError(
            f"a {type(model).__name__} merges only with another, not with {type(other).__name__}"
        )
    check_is_fitted(model)
    check_is_fitted(other)
    names = [list(getattr(fitted, "feature_names_in_", ())) for fitted in (model, other)]
    if model.n_features_in_ != other.n_features_in_ or (all(names) and names[0] != names[1]):
        raise InputError("only models fitted on the same columns can be merged")


def _outline(X: Any, source: RowSource) -> Any:
    """Something small with the columns of `X`."""
    if is_dask(X) and hasattr(X, "columns"):
        import pandas as pd

        return pd.DataFrame(np.empty((1, source.shape[1])), columns=X.columns)
    return np.empty((1, source.shape[1]))


def _one_line(error: ValueError) -> str:
    """scikit-learn prints the offending array between its sentences; keep the sentences."""
    lines = str(error).splitlines()
    return " ".join(line for line in lines if line[:1].isupper() or line.startswith("- ")) or lines[0]
