"""The charts of a selection, from a bounded sample of its rows, for `Selection.plot` and the report."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from handful.blocks.inputs import as_source
from handful.drawing.charts import error_curve, scatter_map, weight_bars
from handful.drawing.figure import Figure, side_by_side
from handful.drawing.layout import lay_out
from handful.errors import InputError

if TYPE_CHECKING:
    from handful.blocks.source import RowSource
    from handful.estimators.selection import Selection

_SAMPLE_ROWS = 1500
_SAMPLE_VALUES = 4_000_000
_MOST_MAPPED = 300  # picks
_MOST_COMPARED = {"typical": 1000, "spanning": 300, "extreme": 50}  # picks, by what the error costs
_MOST_DRAWS = 5


def plot_selection(selection: Selection, X: Any = None) -> Figure:
    """The error curve and the weights; given the data, also a map with the picks marked."""
    charts = [error_curve(selection.errors), weight_bars(selection.weights)]
    if X is not None:
        charts.append(map_chart(X, selection.labels, selection.indices, selection.metric))
    return side_by_side(charts)


def map_chart(X: Any, labels: np.ndarray, picks: np.ndarray, metric: str = "euclidean") -> str:
    """A map of the rows that are not outliers. `picks` has the row of each label's pick."""
    source = as_source(X)
    if source.shape[0] != len(labels):
        raise InputError(f"X has {source.shape[0]:,} rows, but the selection was made from {len(labels):,}")
    picks = picks[:_MOST_MAPPED]
    rows = np.union1d(_draw(labels >= 0, _sample_size(source), np.random.default_rng(0)), picks)
    points = lay_out(source.take(rows), cosine=metric == "cosine")
    return scatter_map(points, labels[rows], points[np.searchsorted(rows, picks)])


def errors_against_random(
    X: Any,
    selection: Selection,
    *,
    metric: str = "euclidean",
    sample_weight: np.ndarray | None = None,
    n_fixed: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """The error curves of the picks and of as many random rows, both measured on the same sample of rows.

    Outliers take no part. The random picks follow the first `n_fixed` real ones, and their curve is the mean
    of a few draws: fewer for many picks, which vary less.
    """
    from handful.estimators.select import describe_picks

    source, rng = as_source(X), np.random.default_rng(0)
    mode = selection.mode if selection.mode in _MOST_COMPARED else "spanning"
    picks = selection.indices[: _MOST_COMPARED[mode]]
    fixed, eligible = picks[:n_fixed], selection.labels >= 0
    counted = eligible if sample_weight is None else eligible & (sample_weight > 0)
    sample = _draw(counted, _sample_size(source), rng)
    eligible[fixed] = False
    n_draws = min(_MOST_DRAWS, max(min(_MOST_COMPARED[mode], 150) // len(picks), 1))
    draws = [np.concatenate([fixed, _draw(eligible, len(picks) - len(fixed), rng)]) for _ in range(n_draws)]

    def errors(picks: np.ndarray) -> np.ndarray:
        rows = np.union1d(sample, picks)
        weights = np.isin(rows, sample) * (1.0 if sample_weight is None else sample_weight[rows])
        X, places = source.take(rows), np.searchsorted(rows, picks)
        return describe_picks(X, places, mode=mode, metric=metric, sample_weight=weights).errors

    return errors(picks), np.mean([errors(draw) for draw in draws], axis=0)


def _sample_size(source: RowSource) -> int:
    return _SAMPLE_ROWS if source.sparse else min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // source.shape[1], 100))


def _draw(eligible: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `size` eligible positions, in random order."""
    positions = np.flatnonzero(eligible)
    return rng.choice(positions, min(size, len(positions)), replace=False)
