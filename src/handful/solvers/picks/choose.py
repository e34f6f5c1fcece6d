"""From a row source to ranked picks: settle the numbers, set outliers aside, sample, solve, label."""

from dataclasses import dataclass, field, replace

import numpy as np

from handful.blocks.nearest import Assignment, assign
from handful.blocks.ops import is_sparse, squared_distances, squared_norms
from handful.blocks.source import RowSource
from handful.blocks.threads import own_threads
from handful.solvers.picks import auto_k
from handful.solvers.picks.extreme import extreme, hull_errors
from handful.solvers.picks.far_rows import gap_cut, real_groups
from handful.solvers.picks.outliers import Overflow, Survey, survey
from handful.solvers.picks.sample import Sample, sample_rows
from handful.solvers.picks.spanning import affine_hull, spanning, spanning_curve
from handful.solvers.picks.typical import typical, typical_curve
from handful.solvers.sampling import draw

SAMPLE_ROWS = 12288
_SAMPLE_VALUES = 1 << 27


def _none() -> np.ndarray:
    return np.empty(0, np.intp)


@dataclass(frozen=True)
class Request:
    """What to pick. The per-row arrays are None when all rows are alike."""

    k: int | None  # None: choose it
    mode: str = "typical"
    include: np.ndarray = field(default_factory=_none)
    allowed: np.ndarray | None = None
    weights: np.ndarray | None = None
    drop_outliers: bool = True
    min_group_size: int = 5
    counts: np.ndarray | None = None  # items that each row stands for, when sizing groups
    start: np.ndarray = field(default_factory=_none)  # earlier picks
    loyalty: float = 0.0  # how strongly to keep them


@dataclass(frozen=True)
class Choice:
    picks: np.ndarray
    assignment: Assignment  # in the source's own units, with -1 as the outliers' label
    survey: Survey
    mass: np.ndarray | None  # the weights, with 0 for outliers
    notes: tuple[str, ...] = ()


def settle(source: RowSource) -> RowSource:
    """The view that keeps distances accurate: centred, of moderate size, and float32 if that suffices."""
    n, m = source.shape
    rows = source.take(np.arange(0, n, -(-n // 128)))
    values = rows.data if is_sparse(rows) else rows
    if not np.isfinite(values).all():
        source.refuse_non_finite()
    shift = None
    if not is_sparse(rows):
        middle = np.sort(rows[:: max(1, len(rows) // 32)], axis=0)
        middle = middle[len(middle) // 4 : len(middle) - len(middle) // 4]
        shift = np.clip(middle.mean(axis=0), middle[0], middle[-1])  # exact for a constant column
        values = rows = rows - shift
    size = float(np.abs(values).max(initial=0))
    scale = 1.0 if not size or 2**-20 < size < 2**20 else 2.0 ** -max(np.frexp(size)[1], -1000)
    single = False
    if m >= 8 and n > 256:
        rows = rows * scale
        squares = squared_distances(rows, rows)
        longest = squared_norms(rows).max()
        squares[squares <= 1e-12 * longest] = np.inf
        single = 1e-3 * longest < np.median(squares.min(axis=1)) < np.inf
        if single and shift is not None and squared_norms(shift[None])[0] * scale**2 < 2 * longest:
            shift = None  # near enough to the origin; this saves a copy of every block
    return source.viewed(dtype=np.float32 if single else np.float64, shift=shift, scale=scale)


def choose(source: RowSource, request: Request, rng: np.random.Generator) -> Choice:
    source = settle(source)
    try:
        found = _survey(source, request, rng)
    except Overflow:
        source = source.viewed(dtype=np.float64)
        try:
            found = _survey(source, request, rng)
        except Overflow:
            source.refuse_non_finite()
    mass, allowed = request.weights, request.allowed
    if len(found.outliers):
        mass = np.ones(source.shape[0], np.float32) if mass is None else mass.copy()
        mass[found.outliers] = 0
    if mass is not None:
        allowed = mass > 0 if allowed is None else allowed & (mass > 0)
    start = request.start if allowed is None else request.start[allowed[request.start]]
    request = replace(request, weights=mass, allowed=allowed, start=start)

    picks, notes = _pick(source, request, rng)
    if not len(picks):
        return Choice(picks, _unassigned(source, mass), found, mass, notes)
    assignment = label(source, picks, mass, request.mode, rng)
    missed, reach = _missed_groups(source, picks, assignment, request)
    while len(missed):  # k allows them picks if that leaves fewer rows out of reach
        trial, trial_notes = _pick(source, replace(request, k=len(picks)), rng, missed)
        outcome = label(source, trial, mass, request.mode, rng)
        before, after = (
            np.sum((a.squares > reach)[... if mass is None else mass > 0]) for a in (assignment, outcome)
        )
        if after < before:
            picks, notes, assignment = trial, trial_notes, outcome
            break
        missed = missed[: len(missed) // 2]
    assignment.labels[found.outliers] = -1
    return Choice(picks, assignment, found, mass, notes)


def _survey(source: RowSource, request: Request, rng: np.random.Generator) -> Survey:
    """Rows of no weight are left out, and score 0."""
    weights, counts, corners = request.weights, request.counts, request.mode == "extreme"
    if weights is not None:  # a heavy row counts as many
        counts = np.maximum(1 if counts is None else counts, weights / np.median(weights[weights > 0]))
    with np.errstate(over="ignore", invalid="ignore"):
        if weights is None or weights.all():
            found = survey(source, counts, request.min_group_size, corners, rng)
        else:
            present, scores = np.flatnonzero(weights), np.zeros(len(weights), np.float32)
            counts = None if counts is None else counts[present]
            part = survey(source.subset(present), counts, request.min_group_size, corners, rng)
            scores[present] = part.scores
            found = Survey(scores, present[part.outliers])
    outliers = found.outliers[~np.isin(found.outliers, request.include)] if request.drop_outliers else _none()
    return Survey(found.scores, outliers)


def _pick(
    source: RowSource, request: Request, rng: np.random.Generator, required: np.ndarray | None = None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """The included rows, the solver's picks, then the `required` rows; and notes for the user."""
    required = _none() if required is None else required
    given = np.concatenate([request.include, required])

    def sample_for(k: int, given: np.ndarray) -> Sample:
        size = max(SAMPLE_ROWS, 32 * k)
        if not source.sparse:
            size = min(size, max(_SAMPLE_VALUES // source.shape[1], 1024, 6 * k))
        start = request.start[~np.isin(request.start, given)]
        return sample_rows(source, size, k - len(given), request.weights, request.allowed, given, start, rng)

    sample = sample_for(request.k or len(given) + auto_k.MOST, given)
    k = _automatic_k(sample, request, rng) if request.k is None else request.k - len(given)
    k = min(k, int(sample.free.sum()))
    picks = _none()
    notes: tuple[str, ...] = ()
    if k > 0 and request.mode == "spanning":
        picks = sample.positions[spanning(sample, k, rng, request.loyalty)]
    elif k > 0 and request.mode == "extreme":
        picks = extreme(source, request.allowed, sample, k, rng, request.loyalty)
    if len(picks) < k:
        if request.mode != "typical":
            held = len(given) + len(picks)
            hull = "affine" if request.mode == "spanning" else "convex"
            notes = (
                f"The {hull} hull of {held} picks already holds the data, so the others are typical rows.",
            )
            sample = sample_for(len(given) + k, np.concatenate([given, picks]))
        picks = np.concatenate(
            [picks, sample.positions[typical(sample, k - len(picks), rng, request.loyalty)]]
        )
    return np.concatenate([request.include, picks, required]), notes


def _automatic_k(sample: Sample, request: Request, rng: np.random.Generator) -> int:
    """A summary holds at most about half of the distinct rows, unless they repeat."""
    n_free = int(sample.free.sum())
    repeated = sample.weights.sum() >= 2 * len(sample)
    most = min(auto_k.MOST, n_free, n_free if repeated else len(sample) // 2 + 1)
    if most < 2:
        return most
    # A hull holds all of the noise once it reaches the rank, and that last step is no structure.
    curve, noise = (typical_curve, 1e-9) if request.mode == "typical" else (spanning_curve, 5e-3)
    errors = curve(sample, most, rng)
    return auto_k.knee(np.append(errors, errors[-1]) if repeated and most == n_free else errors, noise)


def label(
    source: RowSource, picks: np.ndarray, mass: np.ndarray | None, mode: str, rng: np.random.Generator
) -> Assignment:
    """Each row's nearest pick and the mode's error curve, from a settled source."""
    hull = None
    if mode == "spanning":
        rows = source.take(picks)
        hull = affine_hull(rows)
        if np.abs(hull.mix).max() * np.sqrt(squared_norms(rows).max()) > 30:  # it would magnify rounding
            source = source.viewed(dtype=np.float64)
            hull = affine_hull(source.take(picks))
    rows = source.take(picks)
    found = assign(source, rows, mass, hull)
    if not np.isfinite(found.variance):
        source.refuse_non_finite()
    found.labels[picks], found.squares[picks] = np.arange(len(picks)), 0
    errors = found.errors
    if mode == "extreme":
        positions, weights = draw(mass, source.shape[0], 4096 if len(picks) <= 32 else 1024, rng)
        errors = hull_errors(rows, source.take(positions), weights)
        errors *= found.errors[0] / (errors[0] or 1)  # the first is known for all rows
    unit = source.view.scale**-2
    if unit != 1:
        found = replace(found, squares=found.squares.astype(np.float64) * unit)
    return replace(found, errors=np.minimum.accumulate(errors) * unit, variance=found.variance * unit)


@own_threads()
def nearest_of(source: RowSource, picks: RowSource) -> np.ndarray:
    """For each row of `source`, the position of its nearest row in `picks`."""
    view = vars(settle(picks).view) | ({"shift": None} if source.sparse else {})
    rows = picks.viewed(**view).take(np.arange(picks.shape[0]))
    with np.errstate(invalid="ignore"):
        found = assign(source.viewed(**view), rows, None)
    if not np.isfinite(found.variance):
        source.refuse_non_finite()
    return found.labels


def _unassigned(source: RowSource, mass: np.ndarray | None) -> Assignment:
    n = source.shape[0]
    variance = assign(source, source.take([0]), mass).variance / source.view.scale**2
    return Assignment(np.full(n, -1, np.int32), np.full(n, np.inf), np.empty(0), variance)


def _missed_groups(
    source: RowSource, picks: np.ndarray, assignment: Assignment, request: Request
) -> tuple[np.ndarray, float]:
    """A central row of each real group that lies far from all picks, and the squared distance that is far.

    There is at most one for each pick that is closer to another pick than the group is to any.
    """
    squares, mass = assignment.squares, request.weights
    present = squares if mass is None else squares[mass > 0]
    usual = np.median(present[:: max(1, len(present) // 4096)])
    if request.mode == "extreme" or present.max() < 4 * usual or len(picks) > 8192:
        return _none(), np.inf
    cut = gap_cut(present + usual) - usual
    far = np.flatnonzero(squares > cut if request.allowed is None else (squares > cut) & request.allowed)
    if not len(far):
        return far, np.inf
    counts = None if request.counts is None else request.counts[far]
    slots, sizes = draw(counts, len(far), 1024, np.random.default_rng(0))
    far, away = far[slots], np.sqrt(squares[far[slots]]) * source.view.scale
    spacing = np.sqrt(usual) * source.view.scale
    groups = real_groups(source.take(far), away, sizes, spacing, request.min_group_size)
    groups.sort(key=lambda group: -(sizes[group] @ away[group]))
    rows = source.take(picks)
    between = squared_distances(rows, rows)
    between[np.triu_indices(len(picks))] = np.inf  # each pick looks at those ranked before it
    spare = np.sort(np.sqrt(between[len(request.include) :].min(axis=1)))
    centres = [far[group[0]] for group, gap in zip(groups, spare, strict=False) if gap < 0.7 * away[group[0]]]
    return np.array(centres, np.intp), min(cut, 3 * present[present <= cut].max())
