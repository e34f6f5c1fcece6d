"""Joint sparse PCA (Yi et al., 2017): minimise loss(X - X Q P') + lam |Q|_2,1 by reweighting.

Samples are rows, so the paper's X is transposed. Zero rows of Q are dropped columns. The problem is not
convex: the result is where the objective stopped moving, and is not claimed to be the optimum.
"""

import copy
from dataclasses import dataclass, replace

import numpy as np

from handful.blocks.ops import squared_norms
from handful.blocks.source import ArraySource, RowSource
from handful.blocks.sums import multiply
from handful.blocks.threads import own_threads
from handful.progress import track
from handful.solvers.columns.choose import Units
from handful.solvers.columns.jspca_loss import (
    ColumnWeighing,
    RowWeighing,
    first_weighing,
    row_residuals,
    weighted_scatter,
)
from handful.solvers.columns.jspca_steps import (
    Factors,
    count_step,
    dense_step,
    leading,
    penalty_step,
    random_start,
)
from handful.solvers.columns.scatter import Scatter, Shifted, is_wide, shifted, whitener

_SAMPLE_VALUES, _SAMPLE_LEAST, _SAMPLE_MOST = 1 << 22, 4096, 20_000
_RETREAT = [*0.75 ** np.arange(8), 0.05, 0.01, 0.001, 0.0]  # the shares of alpha that are tried in turn

Weighing = RowWeighing | ColumnWeighing


@dataclass(frozen=True)
class Settings:
    """What is asked. A count `k` of columns, or of groups, takes the place of `alpha`."""

    d: int
    alpha: float = 0.0
    k: int | None = None
    group_of: np.ndarray | None = None
    by_rows: bool = True
    tol: float = 1e-4
    max_iter: int = 100


@dataclass(frozen=True)
class Descent:
    """Where the iteration stopped."""

    factors: Factors
    weighing: Weighing
    S: Scatter  # that of the last step
    support: np.ndarray
    alpha: float  # lower than asked if that was needed to keep d components
    lam: float
    objectives: list[float]
    change: float  # the last step's relative change in the objective, or its duality gap if that is larger


@dataclass(frozen=True)
class Components:
    """A row x is rebuilt as `mean + (x - mean) @ Q @ P.T`. Q has unit columns, and P orthogonal ones."""

    Q: np.ndarray
    P: np.ndarray
    mean: np.ndarray
    explained: np.ndarray  # variance, per component, among the rows of nonzero weight
    total: float
    descent: Descent


def joint_sparse_pca(source: RowSource, settings: Settings, rng: np.random.Generator) -> Components:
    """Fit. With many rows it converges on a sample first, so that few passes over all rows remain."""
    n, m = source.shape
    size = n if is_wide(source) else min(n, max(_SAMPLE_LEAST, min(_SAMPLE_VALUES // m, _SAMPLE_MOST)))
    with own_threads():
        data = sample = shifted(source, hold=size == n)
        if not settings.by_rows:
            return _components(_descend(ColumnWeighing(data), settings, rng), settings.d, None)
        if size < n:
            rows = data.source.take(np.sort(rng.choice(n, size, replace=False)))
            if not np.isfinite(rows.sum()):
                source.refuse_non_finite()
            sample = Shifted(ArraySource(rows), data.origin, rows)
        descent = _descend(first_weighing(sample, settings.d, rng), settings, rng)
        if size < n:
            assert isinstance(descent.weighing, RowWeighing)
            loss, factors = descent.weighing.loss, descent.factors
            weights = loss.weights(row_residuals(data, factors.Q, factors.P, descent.S.mean))
            weighing = RowWeighing(data, weights, loss, None)
            descent = _descend(weighing, replace(settings, alpha=descent.alpha), rng, factors)
        return _components(descent, settings.d, sample)


def _descend(
    first: Weighing, settings: Settings, rng: np.random.Generator, warm: Factors | None = None
) -> Descent:
    """Iterate from PCA, or from `warm`. If the penalty wipes out a component, begin again with less of it."""
    S = first.scatter()
    values, basis = leading(S, random_start(S, settings.d, rng))
    values = values[: settings.d][values[: settings.d] > 1e-13 * S.diagonal.sum()]
    d = len(values)
    start = Factors(np.zeros((len(basis), d)), basis[:, :d], basis=basis)
    if not d:
        support = _support(start, Units(S, settings.group_of), settings)
        return Descent(start, first, S, support, settings.alpha, 0.0, [0.0], 0.0)
    start = warm if warm is not None and warm.Q.shape[1] == d else start
    alpha = min(settings.alpha, 0.8 * values[-1] / _lam_unit(S, values))  # no pull exceeds the eigenvalue
    shares = iter(_RETREAT)
    while True:
        weighing, lowered = copy.copy(first), replace(settings, alpha=alpha * next(shares))
        if lowered.alpha and isinstance(weighing, RowWeighing) and weighing.judged is not None:
            descent = _iterate_recalibrated(weighing, S, values, start, basis, lowered)
        else:
            descent = _iterate(weighing, S, values, start, lowered)
        if descent:
            return descent


def _iterate_recalibrated(
    weighing: Weighing, S: Scatter, values: np.ndarray, start: Factors, basis: np.ndarray, settings: Settings
) -> Descent | None:
    """Let one step fix the loss, then set the penalty afresh for the weights that the loss gives.

    Shrinking leaves residuals, which lower the weights. A penalty set before that would shrink ever more.
    """
    if not (trial := _iterate(weighing, S, values, start, replace(settings, max_iter=1))):
        return None
    S = weighing.scatter()
    return _iterate(weighing, S, leading(S, basis, depth=0)[0][: len(values)], trial.factors, settings)


def _lam_unit(S: Scatter, values: np.ndarray) -> float:
    """Roughly the penalty that wipes out the weakest component. Its pull on a column is about its
    eigenvalue over sqrt(m), and the d components share the cost of each column."""
    return float(values[-1] * len(values) / np.sqrt(np.count_nonzero(S.diagonal)))


def _ridge(S: Scatter, values: np.ndarray, k: int) -> float:
    """A little of the variance that PCA leaves per column, and less the more rows there are for each pick.

    Without it, a column that barely varies can fit a few rows with a huge coefficient that fails on new ones.
    """
    left = max(S.diagonal.sum() - values.sum(), 0) / np.count_nonzero(S.diagonal)
    return float(left * min(k / S.count, 1))


def _iterate(
    weighing: Weighing, S: Scatter, values: np.ndarray, factors: Factors, settings: Settings
) -> Descent | None:
    """None if a component vanishes. `values` are the leading eigenvalues of the first scatter, `S`."""
    k, tol = settings.k, settings.tol
    lam = _ridge(S, values, k) if k else settings.alpha * _lam_unit(S, values)
    units = Units(S, settings.group_of) if k else None
    objectives: list[float] = []
    for step in track(range(settings.max_iter), "fitting", unit="step"):
        S = weighing.scatter() if step else S
        if units and k:
            factors = count_step(S, weighing.t, factors, units, k, lam, tol)
            penalty = np.sum(factors.Q**2) / 2
        elif lam:
            factors, weakest = penalty_step(
                S, weighing.t, factors, lam, tol if factors.Q.any() else max(tol, 0.01)
            )
            penalty = np.sqrt(squared_norms(factors.Q)).sum()
            if weakest < 1e-3 * values[-1] * min(4 * settings.alpha, 1):
                return None
        else:
            factors, penalty = dense_step(S, weighing.t, factors), 0.0
        objectives.append(weighing.update(S, factors) + lam * float(penalty))
        moved = abs(objectives[-2] - objectives[-1]) if step else np.inf
        change = max(moved / max(objectives[-1], 1e-9 * values.sum()), factors.gap)
        if change <= tol:
            break
    return Descent(
        factors, weighing, S, _support(factors, units, settings), settings.alpha, lam, objectives, change
    )


def _support(factors: Factors, units: Units | None, settings: Settings) -> np.ndarray:
    if units and settings.k:
        picks = units.filled(factors.picks, settings.k, np.ones(len(units.variance), bool))
        return np.sort(units.columns(picks))
    return np.flatnonzero(factors.Q.any(axis=1))


def _components(descent: Descent, d: int, sample: Shifted | None) -> Components:
    """Regress the weighted rows on their scores to get P, and turn the basis until P is orthogonal.

    The regression undoes the penalty's shrinking. The centre can slide inside the subspace at no cost, so
    with a `sample` it goes to the median score.
    """
    weighing, Q, S = descent.weighing, descent.factors.Q, descent.S
    Q = Q[:, Q.any(axis=0)]
    SQ = S.times(Q)
    apart = np.linalg.eigh(Q.T @ SQ)[1]  # or a giant component would drown the others in rounding
    Q, SQ = Q @ apart, SQ @ apart
    white = whitener(Q.T @ SQ).T  # gives the scores an identity scatter
    turn = white @ np.linalg.eigh(white.T @ (SQ.T @ SQ) @ white)[1]
    Q, P, centre = Q @ turn, SQ @ turn, S.mean
    lengths = np.sqrt(squared_norms(Q.T)) * np.sign(P[np.abs(P).argmax(axis=0), np.arange(P.shape[1])])
    Q, P = Q / lengths, P * lengths
    if sample is not None and Q.size:
        centre = centre + P @ (np.median(multiply(sample.source, Q), axis=0) - centre @ Q)
        S = weighted_scatter(weighing.data, (weighing.weights > 0).astype(np.float64))
    SQ = S.times(Q)
    explained = np.sum(2 * P * SQ, axis=0) - squared_norms(P.T) * np.sum(Q * SQ, axis=0)
    order, missing, freedom = np.argsort(-explained), (0, d - len(explained)), max(S.count - 1, 1)
    Q, P = (np.pad(matrix[:, order], ((0, 0), missing)) for matrix in (Q, P))
    explained, total = np.pad(explained[order], missing) / freedom, S.diagonal.sum() / freedom
    return Components(Q, P, weighing.data.origin + centre, explained, total, descent)
