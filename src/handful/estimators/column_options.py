"""What the two column estimators share: naming columns and groups, counting them, and taking them."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from handful.blocks.inputs import is_dask
from handful.blocks.ops import namespace
from handful.blocks.source import RowSource
from handful.errors import InputError


@dataclass(frozen=True)
class Labels:
    """What is kept or dropped, and what it is called: groups if there are any, else columns."""

    labels: list[Hashable]  # group labels in order of first appearance, or column names, or positions
    group_of: np.ndarray | None
    names: list[str]
    n_features: int

    @classmethod
    def of(cls, estimator: Any) -> "Labels":
        """From the `groups`, `n_features_in_` and `feature_names_in_` of `estimator`."""
        m, names = estimator.n_features_in_, list(getattr(estimator, "feature_names_in_", []))
        if estimator.groups is None:
            return cls(names or list(range(m)), None, names, m)
        groups = _as_list(estimator.groups)
        if len(groups) != m or not all(isinstance(label, Hashable) for label in groups):
            raise InputError(f"groups must hold one label for each of the {m} columns")
        numbers: dict[Hashable, int] = {}
        group_of = np.array([numbers.setdefault(label, len(numbers)) for label in groups])
        return cls(list(numbers), group_of, names, m)

    def find(self, wanted: Any, option: str) -> np.ndarray:
        """The units, once each, that `wanted` gives as column positions, column names or group labels."""
        if wanted is None:
            return np.empty(0, np.intp)
        units = np.arange(self.n_features) if self.group_of is None else self.group_of
        known: dict[Hashable, Any] = dict(zip(self.names, units, strict=False))
        known.update((label, unit) for unit, label in enumerate(self.labels) if isinstance(label, str))
        found = []
        for entry in _as_list(wanted):
            if isinstance(entry, str) and entry in known:
                found.append(known[entry])
            elif is_count(entry, -self.n_features) and entry < self.n_features:
                found.append(units[entry])
            else:
                raise InputError(
                    f"{option} holds {entry!r}, which is neither a column's name "
                    f"nor a position among the {self.n_features} columns"
                )
        return np.array(list(dict.fromkeys(found)), np.intp)


def _as_list(values: Any) -> list[Any]:
    if isinstance(values, str) or not hasattr(values, "__iter__"):
        values = [values]
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def is_count(value: Any, least: int = 1) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def take_columns(X: Any, positions: np.ndarray) -> Any:
    """Some columns of a row source, or of Dask or device data, which stay where they are."""
    if isinstance(X, RowSource):
        return X.reduce(lambda block, start: (block[:, positions],), [np.concatenate])[0]
    if is_dask(X):
        return X.iloc[:, positions.tolist()] if hasattr(X, "columns") else X[:, positions]
    xp = namespace(X)
    return xp.take(X, xp.asarray(positions, device=X.device), axis=1)
