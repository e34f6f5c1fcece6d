"""Two tests on far-off rows: is there a gap below them, and do they form a group?"""

import numpy as np

from handful.blocks.ops import Rows, is_sparse, squared_distances

_MOST = 0.35  # a larger share of the rows is the data, not a tail
_CONTEXT = 50  # spacings that set the scale of the tail below a gap
_TIE, _STEP = 1e-5, 0.35  # in logs: what rounding leaves of a tie, and the step from 1 to the root of 2
_DETAIL = 4096  # a longer tail is thinned


def gap_cut(scores: np.ndarray, n_suspects: int = 0) -> float:
    """A value that parts the highest of the positive `scores` from the rest, or infinity if no gap does.

    Down any smooth tail, heavy ones included, the i-th spacing of the sorted log scores is about
    exponential with mean s / i. A gap is a spacing, or a short run of them, far beyond that mean, with s
    measured just below it. Of several gaps, the lowest counts.

    The last `n_suspects` scores were chosen for being high, so more of them may lie above the gap.
    """
    fair = scores[: len(scores) - n_suspects]
    scores = scores[scores > 0]
    n = len(scores)
    most = min(int(_MOST * (n - n_suspects)) + n_suspects, n - 3)
    if n_suspects:
        most = min(most, int(np.count_nonzero(scores > np.median(fair))))
    if most < 1:
        return np.inf
    size = min(n, most + most // 8 + 2 * _CONTEXT)
    top = np.sort(np.partition(scores, n - size)[n - size :])[::-1]
    logs, above = _untied(np.log(top, dtype=np.float64)), 0
    while above < most and (more := _rows_above_gap(logs[above:], most - above, min(_CONTEXT, n // 3))):
        above += more  # then look again, as if those were not there
    return float(np.sqrt(top[above - 1]) * np.sqrt(top[above])) if above else np.inf


def _untied(logs: np.ndarray) -> np.ndarray:
    """Spread each run of equal values down towards the next. Copies and counts make ties, and without this
    every step between two would be a gap."""
    firsts = np.flatnonzero(np.diff(logs, prepend=np.inf) < -_TIE)
    sizes = np.diff(firsts, append=len(logs))
    steps = np.minimum(-np.diff(logs[firsts], append=-np.inf), _STEP) / sizes
    places = np.arange(len(logs)) - np.repeat(firsts, sizes)
    return np.repeat(logs[firsts], sizes) - places * np.repeat(steps, sizes)


def _rows_above_gap(top: np.ndarray, most: int, context: int) -> int:
    """How many of the decreasing logs `top` lie above its clearest gap; 0 if it has none."""
    best, window, step = 1.0, slice(0, 0), 1
    while True:  # a long tail is thinned evenly, which keeps its shape
        logs = top[step - 1 :: step][: 2 * _DETAIL]
        sums = np.concatenate([[0], np.cumsum(np.arange(1, len(logs)) * -np.diff(logs))])
        for run in (1, 4, 16, 64):
            above = np.arange(max(1, 8 * (run - 1)), min(most // step, _DETAIL) + 1)
            if not len(above):
                break
            # Just below a crowd of junk the ranks overstate s, so it is measured a little further down.
            ends = np.minimum(above - 1 + run, len(sums) - 1)
            first = np.minimum(ends + np.minimum(above, context) // 4, len(sums) - 2)
            used = np.minimum(context, len(sums) - 1 - first)
            scale = (sums[first + used] - sums[first] + 0.5) / used
            surprise = 5 + 1.2 * np.log(above)
            needed = (surprise + run - 1 + np.sqrt(2 * (run - 1) * surprise)) * (1 + surprise / 2 / used)
            # A heavy tail is lumpier than that, and the scores above a gap show how heavy it is.
            upper = np.where(above > 1, sums[above - 1] / above, scale / 2)
            scale = np.maximum(scale, upper) * (1 + 3 * np.minimum(upper, 0.5))
            clarity = (sums[ends] - sums[above - 1]) / (np.maximum(needed, 3 * run) * scale)
            if clarity[at := clarity.argmax()] > best:
                best, window = clarity[at], slice(above[at] * step - 1, (ends[at] + 1) * step)
        if most <= step * _DETAIL:
            break
        step *= 16
    return window.start + 1 + int(np.argmin(np.diff(top[window]))) if best > 1 else 0


def _components(linked: np.ndarray) -> np.ndarray:
    """Each node's connected component, named by its first node."""
    labels = np.arange(len(linked))
    np.fill_diagonal(linked, False)
    unseen = linked.sum(axis=1) > 0
    for seed in np.flatnonzero(unseen):
        front = np.array([seed])[: int(unseen[seed])]
        while len(front):
            labels[front], unseen[front] = seed, False
            front = np.flatnonzero(linked[front].any(axis=0) & unseen)
    return labels


def _width(rows: Rows) -> float:
    return rows.nnz / rows.shape[0] if is_sparse(rows) else rows.shape[1]


def nearer_share(rows: Rows) -> float:
    """The share of their distance from the rest within which such rows are clearly nearer to each other."""
    return 0.65 if _width(rows) >= 32 else 0.5  # in few dimensions, scattered rows come close by chance


def _beyond_chance(size: float, total: float, share: float, width: float) -> bool:
    """Whether `size` of `total` scattered rows would seldom lie within `share` of their distance, by the
    Chernoff bound on the Poisson count of one row's neighbours."""
    others, expected = size - 1, max(total * float(share) ** width, 1e-300)
    surprise = others * np.log(max(others, 1) / expected) - others + expected
    return bool(others > expected and surprise > np.log(total) + 4)


def real_groups(
    rows: Rows, away: np.ndarray, counts: np.ndarray, spacing: float, min_size: int
) -> list[np.ndarray]:
    """The groups among far-off `rows` that count at least `min_size` members, each with its centre first.

    `away` is each row's distance from the rest of the data. Rows are a group if they are
    - dense: linked by steps of at most `spacing`, as ordinary rows are; or
    - compact: much nearer to each other than to the rest, and more so than chance would make them; or
    - structured: nearer to each other than to the rest, at distances more varied than noise has.
    """
    rows = rows.astype(np.float64)
    if not is_sparse(rows):
        rows = rows - np.median(rows[:64], axis=0)
    distances = np.sqrt(squared_distances(rows, rows))
    reach = np.minimum.outer(away, away)
    width, nearer = _width(rows), nearer_share(rows)

    def compact(pairs: np.ndarray, members: np.ndarray) -> bool:
        share = np.median(pairs) / np.median(away[members])
        return bool(
            share < nearer and _beyond_chance(counts[members].sum(), counts[loose].sum(), share, width)
        )

    def structured(pairs: np.ndarray, members: np.ndarray) -> bool:
        return bool(width >= 32 and pairs.std() > 3 * pairs.mean() / np.sqrt(2 * width))

    groups = []
    loose = np.ones(len(away), bool)
    for step, test in (
        (spacing, None),
        (0.15 * reach, compact),
        (nearer * reach, compact),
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
