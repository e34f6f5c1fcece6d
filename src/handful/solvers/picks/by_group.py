"""Picks for each group of rows, joined into one ranking."""

from dataclasses import replace

import numpy as np

from handful.blocks.nearest import Assignment
from handful.blocks.source import RowSource
from handful.blocks.sums import moments
from handful.blocks.threads import parallel_map
from handful.progress import track
from handful.solvers.picks.choose import Choice, Request, choose
from handful.solvers.picks.outliers import Survey


def choose_by_group(
    source: RowSource,
    request: Request,
    groups: list[np.ndarray],
    counts: list[int | None],
    rng: np.random.Generator,
) -> tuple[Choice, list[int]]:
    """The joined choice, and how many picks each group got. A group keeps all its included rows."""
    whole = moments(source, request.weights)  # first, so that an error names the row's place among all rows

    def solve(job: tuple[np.ndarray, int | None, np.random.Generator]) -> Choice:
        rows, k, own_rng = job
        include = np.searchsorted(rows, request.include[np.isin(request.include, rows)])
        allowed, weights = (None if v is None else v[rows] for v in (request.allowed, request.weights))
        if k == 0 or (weights is not None and not weights.any()):
            allowed, weights = np.zeros(len(rows), bool), weights if k == 0 and np.any(weights) else None
        own = replace(
            request, k=k and max(k, len(include)), include=include, allowed=allowed, weights=weights
        )
        return choose(source.subset(rows), own, own_rng)

    jobs = list(zip(groups, counts, rng.spawn(len(groups)), strict=True))
    # Small groups are mostly Python, which threads only slow down.
    run = parallel_map if source.shape[0] * max(source.shape[1], 64) > len(groups) << 15 else map
    parts = list(track(run(solve, jobs), "groups", len(jobs), "group"))

    n = source.shape[0]
    labels, squares, scores = np.empty(n, np.int32), np.empty(n), np.empty(n, np.float32)
    sizes = [len(part.picks) for part in parts]
    picks = np.concatenate([rows[part.picks] for rows, part in zip(groups, parts, strict=True)])
    # Included rows first, then every group's first pick, every group's second, and so on.
    order = np.lexsort(
        (np.concatenate([np.arange(size) for size in sizes]), ~np.isin(picks, request.include))
    )
    places = np.split(np.argsort(order), np.cumsum(sizes)[:-1])
    for rows, part, own in zip(groups, parts, places, strict=True):
        labels[rows] = np.append(own, -1)[part.assignment.labels]
        squares[rows], scores[rows] = part.assignment.squares, part.survey.scores
    outliers = np.sort(
        np.concatenate([rows[p.survey.outliers] for rows, p in zip(groups, parts, strict=True)])
    )
    mass = request.weights
    if len(outliers):
        mass = np.ones(n) if mass is None else mass.copy()
        mass[outliers] = 0
        whole = moments(source, mass)

    # Until its first pick, a group counts with that pick's error plus its share of the spread between groups.
    variance = float(whole.squares.sum())
    between = max(variance - sum(part.assignment.variance for part in parts), 0) / max(
        sum(map(bool, sizes)), 1
    )
    falls = np.concatenate(
        [-np.diff(p.assignment.errors, prepend=p.assignment.errors[:1] + between) for p in parts]
    )
    final = sum(p.assignment.errors[-1] if len(p.picks) else p.assignment.variance for p in parts)
    errors = final + np.append(np.cumsum(falls[order][:0:-1])[::-1], 0)[: len(picks)]
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))[:3]
    assignment = Assignment(labels, squares, errors, variance)
    return Choice(picks[order], assignment, Survey(scores, outliers), mass, notes), sizes
