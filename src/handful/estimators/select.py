"""`select`: the few rows that stand for the rest."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from handful.blocks.inputs import as_source
from handful.blocks.source import RowSource
from handful.blocks.threads import own_threads
from handful.errors import HandfulWarning, InputError
from handful.estimators import options
from handful.estimators.selection import Selection
from handful.solvers.picks.by_group import choose_by_group
from handful.solvers.picks.choose import Choice, Request, choose, label, settle
from handful.solvers.picks.outliers import Survey

MIN_GROUP_SIZE = 5
_NOTHING = "no row can be picked: all are excluded, outliers or of weight 0"


def select(
    X: Any,
    k: int | str | Mapping[Any, int | str] = "auto",
    *,
    mode: str = "typical",
    metric: str = "euclidean",
    by: Any = None,
    include: Any = None,
    exclude: Any = None,
    sample_weight: Any = None,
    outliers: str = "exclude",
    min_group_size: int = MIN_GROUP_SIZE,
    random_state: Any = 0,
) -> Selection:
    """Pick `k` distinct rows of `X` that stand for the rest, and list the outliers.

    Parameters
    ----------
    X : one row per item: an array, memory map, data frame, SciPy sparse matrix, Dask array or frame,
        PyTorch or CuPy array, or the result of `open_rows`. It is never changed.
    k : how many rows, or "auto". With `by` it counts for each label, and may map labels to counts.
    mode : "typical" (central and varied), "spanning" (the least reconstruction error) or "extreme"
        (the corners of the data).
    metric : "euclidean", or "cosine" to compare directions only.
    by : one label per row. Each label's rows get their own picks and outliers.
    include : positions, or a mask, of rows that must be picks. They rank first and count towards `k`.
    exclude : positions, or a mask, of rows that must not be picks. They are still represented.
    sample_weight : how much each row matters. A row of weight 0 is labelled but otherwise ignored.
    outliers : "exclude" sets them aside before picking; "keep" treats them as ordinary rows.
    min_group_size : this many far-off rows that lie together are a real group, not outliers.
    random_state : a seed or a NumPy generator.
    """
    source = source_for(X, metric)
    n = source.shape[0]
    request = make_request(n, mode, include, exclude, sample_weight, outliers, min_group_size)
    rng = options.generator(random_state)
    with own_threads():
        if by is None:
            choice = run_request(source, request, k, rng)
        else:
            choice = _by_label(source, request, k, options.rows_by_label(by, n), rng)
    return announced(to_selection(choice, mode, metric))


def source_for(X: Any, metric: str) -> RowSource:
    return as_source(X).viewed(unit=options.one_of("metric", metric, options.METRICS) == "cosine")


def make_request(
    n: int, mode: str, include: Any, exclude: Any, sample_weight: Any, outliers: str, min_group_size: int
) -> Request:
    included, allowed = options.included_and_allowed(include, exclude, n)
    return Request(
        k=None,
        mode=options.one_of("mode", mode, options.MODES),
        include=included,
        allowed=allowed,
        weights=options.row_weights(sample_weight, n),
        drop_outliers=options.one_of("outliers", outliers, ("exclude", "keep")) == "exclude",
        min_group_size=options.whole_number("min_group_size", min_group_size, 1),
    )


def run_request(source: RowSource, request: Request, k: Any, rng: np.random.Generator) -> Choice:
    n = source.shape[0]
    request = replace(request, k=options.pick_count(k, request.mode, n, len(request.include)))
    if request.k is not None and len(request.include) > request.k:
        raise InputError(
            f"include names {len(request.include)} rows, which count towards k, but k is {request.k}"
        )
    choice = choose(source, request, rng)
    if not len(choice.picks):
        raise InputError(_NOTHING)
    return replace(choice, notes=choice.notes + _shortfall(choice, request, n))


def _shortfall(choice: Choice, request: Request, n: int) -> tuple[str, ...]:
    """Why there are fewer picks than k, if there are."""
    if request.k is None or len(choice.picks) >= request.k:
        return ()
    aside = {
        "outliers": len(choice.survey.outliers),
        "excluded": 0 if request.allowed is None else np.count_nonzero(~request.allowed),
        "of weight 0": 0 if request.weights is None else np.count_nonzero(request.weights == 0),
    }
    reasons = "".join(f"; {what}: {count:,}" for what, count in aside.items() if count)
    return (
        f"Picked {len(choice.picks):,} rather than {request.k:,}: there are no more distinct rows to pick "
        f"(rows in all: {n:,}{reasons}).",
    )


def _by_label(
    source: RowSource, request: Request, k: Any, groups: dict[Any, np.ndarray], rng: np.random.Generator
) -> Choice:
    if isinstance(k, Mapping) and (missing := [name for name in groups if name not in k]):
        raise InputError(f"k has no count for the label {missing[0]!r}")
    counts = [
        options.pick_count(k[name], request.mode, len(rows), least=0)
        if isinstance(k, Mapping)
        else options.pick_count(k, request.mode, len(rows))
        for name, rows in groups.items()
    ]
    choice, sizes = choose_by_group(source, request, list(groups.values()), counts, rng)
    if not len(choice.picks):
        raise InputError(_NOTHING)
    short = [
        f"{name!r} has {size}"
        for name, size, count in zip(groups, sizes, counts, strict=True)
        if size < (count or 0)
    ]
    if not short:
        return choice
    listed = ", ".join(short[:5]) + (f" and {len(short) - 5:,} more" if len(short) > 5 else "")
    return replace(
        choice,
        notes=(
            *choice.notes,
            f"Some labels have fewer distinct rows than k, apart from outliers and excluded ones: {listed}.",
        ),
    )


def to_selection(choice: Choice, mode: str, metric: str) -> Selection:
    found, scores, outliers = choice.assignment, choice.survey.scores, choice.survey.outliers
    return Selection(
        indices=choice.picks,
        weights=np.bincount(found.labels + 1, choice.mass, len(choice.picks) + 1)[1:].astype(np.float64),
        labels=found.labels,
        distances=np.sqrt(found.squares, out=found.squares),
        outliers=outliers[np.argsort(-scores[outliers], kind="stable")],
        outlier_scores=scores,
        errors=found.errors / found.variance if found.variance > 0 else np.zeros(len(choice.picks)),
        mode=mode,
        metric=metric,
        notes=choice.notes,
    )


def announced(selection: Selection) -> Selection:
    for note in selection.notes:
        warnings.warn(note, HandfulWarning, stacklevel=3)
    return selection


def describe_picks(
    X: Any,
    indices: Any,
    *,
    mode: str = "typical",
    metric: str = "euclidean",
    sample_weight: Any = None,
    outliers: Any = None,
) -> Selection:
    """The weights, labels and errors of picks that were made some other way. No rows are scored."""
    source = source_for(X, metric)
    n = source.shape[0]
    picks, aside = (
        options.row_positions("indices", indices, n),
        options.row_positions("outliers", outliers, n),
    )
    aside, mass = aside[~np.isin(aside, picks)], options.row_weights(sample_weight, n)
    if len(aside):
        mass = np.ones(n, np.float32) if mass is None else mass
        mass[aside] = 0
    with own_threads():
        mode = options.one_of("mode", mode, options.MODES)
        found = label(settle(source), picks, mass, mode, np.random.default_rng(0))
    found.labels[aside] = -1
    return to_selection(Choice(picks, found, Survey(np.zeros(n, np.float32), aside), mass), mode, metric)
