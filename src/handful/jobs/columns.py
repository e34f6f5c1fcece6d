"""`handful.rank_columns`: from a table file to its original columns in order of importance."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

import handful
from handful.errors import HandfulWarning, InputError
from handful.jobs.inputs import is_table
from handful.readers.items import Items, ReadOptions
from handful.readers.tables import column_encoders, open_table, table_items
from handful.readers.tabular.encoders import Ignored, Words
from handful.report.columns import write_columns
from handful.report.folder import check_folder

METHODS = ("rebuild", "jspca")
_MOST_COMPONENTS = 20


@dataclass(frozen=True, eq=False, repr=False)
class ColumnRanking:
    """What `rank_columns` found.

    Attributes
    ----------
    names : the kept columns, most important first.
    errors : after each of them, the share of the variance that a linear fit cannot rebuild.
    dropped : for each other column, the reason.
    items : the table as it was read; its `columns` say how each was used.
    manifest : the content of `selection.json`.
    """

    names: list[str]
    errors: np.ndarray
    dropped: dict[str, str]
    items: Items
    manifest: dict[str, Any]

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        lines = [f"  {name}: {error:.1%} left" for name, error in zip(self.names, self.errors, strict=True)]
        title = f"ColumnRanking: {len(self)} of {len(self) + len(self.dropped):,} columns"
        return "\n".join([title, *lines[:10], *["  ..."] * (len(lines) > 10)])


def rank_columns(
    table: str | os.PathLike[str],
    k: int | Literal["auto"] | None = "auto",
    *,
    method: str = "rebuild",
    n_components: int | None = None,
    include: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
) -> ColumnRanking:
    """Rank the original columns of a table file, or of a folder of shards. Each counts the same.

    Parameters
    ----------
    k : how many to keep. By default about as many as rebuild 95% of the variance.
    method : "rebuild" keeps those that best rebuild all the others, by `ColumnSelector`. "jspca" keeps
        those that carry the main components and resists outlying rows, by `JointSparsePCA`.
    n_components : for "jspca". By default half of k, and at most 20.
    include, exclude : for "rebuild", columns to keep first, and columns to rebuild but never keep.
    ignore : columns to leave out altogether.
    out : a folder for `selection.json` and `report.html`. By default nothing is written.
    """
    path, folder = Path(table), None if out is None else Path(out)
    include, exclude, ignore = ((n,) if isinstance(n, str) else tuple(n) for n in (include, exclude, ignore))
    k = "auto" if k is None else k
    _check(path, k, method, n_components, constrained=bool(include or exclude))
    if folder is not None:
        check_folder(folder)
    rows, options = open_table([path]), ReadOptions(ignore=ignore)
    first = [rows.require(name) for name in include]
    # The many features of free text would rebuild a short table's other columns by chance alone.
    encoders = [
        Ignored(e.name, "ignored: free text") if isinstance(e, Words) and e.name not in first else e
        for e in column_encoders(rows, options)
    ]
    items = table_items(rows, encoders, options)
    uses = {column.name: column.use for column in items.columns}
    unused = {column.name: column.use for column in items.columns if not column.features}
    groups = np.empty(items.features.shape[1], dtype=object)
    for column in items.columns:
        groups[column.features] = column.name

    for name in set(first) & unused.keys():
        raise InputError(f"the column {name!r} cannot be included, as it is {unused[name]}")
    never = [name for name in map(rows.require, exclude) if name not in unused]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", HandfulWarning)
        if method == "jspca":
            first = _by_jspca(items.features, groups, k, n_components)
            k = len(first) if k == "auto" else k
        selector = handful.ColumnSelector(k, include=first, exclude=never, groups=groups, standardize=True)
        selector.fit(items.features)
    notes = list(dict.fromkeys([*map(str, items.notes), *(str(warning.message) for warning in caught)]))

    reasons = unused | {name: str(reason) for name, reason in selector.reasons_.items()}
    dropped = {name: reasons[name] for name in uses if name in reasons}
    ranked = zip(selector.ranking_, selector.errors_.tolist(), strict=True)
    manifest = write_columns(
        folder,
        inputs=[path],
        method=method,
        n_rows=len(items),
        columns=[{"name": name, "error": error} for name, error in ranked],
        dropped=[{"name": name, "reason": reason} for name, reason in dropped.items()],
        uses=[{"name": name, "use": use} for name, use in uses.items()],
        errors=selector.errors_,
        notes=notes,
    )
    for note in notes:
        warnings.warn(note, HandfulWarning, stacklevel=2)
    return ColumnRanking(selector.ranking_, selector.errors_, dropped, items, manifest)


def _check(path: Path, k: object, method: str, n_components: int | None, constrained: bool) -> None:
    if k != "auto" and not (isinstance(k, int | np.integer) and k >= 1):
        raise InputError(f"k must be a whole number of at least 1, not {k!r}")
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if method == "jspca" and constrained:
        raise InputError('include and exclude apply only to the method "rebuild"')
    if method == "rebuild" and n_components is not None:
        raise InputError('n_components applies only to the method "jspca"')
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir() and not is_table(path):
        raise InputError(f"{path} is not a table (.csv, .tsv, .parquet, .jsonl or .xlsx)")


def _by_jspca(features: np.ndarray, groups: np.ndarray, k: int | str, n_components: int | None) -> list[str]:
    """The columns that joint sparse PCA keeps, by falling score."""
    if isinstance(k, str):
        k = max(
            len(handful.ColumnSelector(groups=groups, standardize=True).fit(features).ranking_),
            n_components or 1,
        )
    k = min(k, len(set(groups)))
    if n_components is None:
        n_components = min(-(-k // 2), _MOST_COMPONENTS, len(features))
    model = handful.JointSparsePCA(n_components, n_features_to_select=k, groups=groups).fit(features)
    kept = model.get_support()
    scores = {
        name: np.linalg.norm(model.components_[:, groups == name]) for name in dict.fromkeys(groups[kept])
    }
    return sorted(scores, key=lambda name: -scores[name])
