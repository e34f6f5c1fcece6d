"""Two tests on far-off rows: is there a gap below them, and do they form a group?"""

import numpy as np

from handful.blocks.ops import Rows, is_sparse, squared_distances

_MOST = 0.35  # a larger share of the rows is the data, not a tail
_CONTEXT = 50  # spacings that set the scale of the tail below a gap
_DETAIL = 4096  # a longer tail is thinned


def gap_cut(scores: np.ndarray) -> float:
    """A value that parts the highest of the positive `scores` from the rest, or infinity if no gap does.

    Down any smooth tail, heavy ones included, the i-th spacing of the sorted log scores is about
    exponential with mean s / i. A gap is a spacing, or a short run of them, far beyond that mean, with s
    measured just below it. Of several gaps the lowest counts.
    """
    scores = scores[scores > 0]
    n = len(scores)
    context = min(_CONTEXT, n // 3)
    most = int(_MOST * n)
    if most < 1:
        return np.inf
    size = min(n, most + most // 8 + context + 2)
    top = np.sort(np.partition(scores, n - size)[n - size :])[::-1]
    # Thinning a long tail evenly leaves a tail of the same shape.
    thinned = [(top, min(most, _DETAIL))]
    step = 1
    while most > step * _DETAIL:
        step *= 16
        thinned.append((top[step - 1 :: step], min(most // step, _DETAIL)))
    return min(_lowest_gap(tail[: 2 * _DETAIL], count, context) for tail, count in thinned)


def _lowest_gap(top: np.ndarray, most: int, context: int) -> float:
    logs = np.log(top, dtype=np.float64)
    ranks = np.arange(1, len(logs))
    sums = np.concatenate([[0], np.cumsum(ranks * -np.diff(logs))])
    # Counting ranks from the gap would understate s in a smooth tail and counting from the top would
    # overstate it below a crowd of junk, so s comes from the far part of the context.
    lowest, run = np.inf, 1
    while (above := np.arange(max(1, 8 * (run - 1)), most + 1)).size and run <= 64:
        first = np.minimum(above - 1 + run + np.minimum(above, context) // 4, len(sums) - 2)
        last = np.minimum(first + context, len(sums) - 1)
        scale = (sums[last] - sums[first] + 0.5) / (last - first)
        surprise = 6 + 1.2 * np.log(above)
        needed = (surprise + run - 1 + np.sqrt(2 * (run - 1) * surprise)) * (
            1 + surprise / 2 / (last - first)
        )
        ends = np.minimum(above - 1 + run, len(sums) - 1)
        found = np.flatnonzero(sums[ends] - sums[above - 1] > np.maximum(needed, 3 * run) * scale)
        if len(found):
            window = logs[above[found[-1]] - 1 : ends[found[-1]] + 1]
            widest = np.argmax(-np.diff(window))
            lowest = min(lowest, float(np.exp(window[widest : widest + 2].mean())))
        run *= 4
    return lowest


def _components(linked: np.ndarray) -> np.ndarray:
    """Each node's connected component, named by its first node."""
    labels = np.arange(len(linked))
    np.fill_diagonal(linked, False)
    unseen = linked.any(axis=1)
    for seed in np.flatnonzero(unseen):
        front = np.array([seed])[: int(unseen[seed])]
        while len(front):
            labels[front], unseen[front] = seed, False
            front = np.flatnonzero(linked[front].any(axis=0) & unseen)
    return labels


def real_groups(
    rows: Rows, away: np.ndarray, counts: np.ndarray, spacing: float, min_size: int
) -> list[np.ndarray]:
    """The groups among far-off `rows` that count at least `min_size` members, each with its centre first.

    `away` is each row's distance from the rest of the data. Rows are a group if they are
    - dense: linked by steps of at most `spacing`, as ordinary rows are; or
    - compact: twice as near to each other as to the rest; or
    - structured: nearer to each other than to the rest, at distances more varied than noise has.
    """
    rows = rows.astype(np.float64)
    if not is_sparse(rows):
        rows = rows - np.median(rows[:64], axis=0)
    distances = np.sqrt(squared_distances(rows, rows))
    reach = np.minimum.outer(away, away)

    def compact(pairs: np.ndarray, members: np.ndarray) -> bool:
        return bool(np.median(pairs) < 0.5 * np.median(away[members]))

    def structured(pairs: np.ndarray, members: np.ndarray) -> bool:
        width = rows.nnz / rows.shape[0] if is_sparse(rows) else rows.shape[1]
        return bool(width >= 32 and pairs.std() > 3 * pairs.mean() / np.sqrt(2 * width))

    groups = []
    loose = np.ones(len(away), bool)
    for step, test in (
        (spacing, None),
        (0.15 * reach, compact),
        (0.5 * reach, compact),
        (0.85 * reach, structured),
    ):
        labels = _components((distances <= step) & loose & loose[:, None])
        for label in np.flatnonzero(np.bincount(labels, counts * loose) >= min_size):
            members = np.flatnonzero(labels == label)
            inside = distances[np.ix_(members, members)]
            if test is None or test(inside[np.triu_indices(len(members), 1)], members):
                groups.append(members[np.argsort(inside @ counts[members], kind="stable")])
                loose[members] = False
    return groups
