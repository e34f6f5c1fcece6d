"""One step of JSPCA: with the weights held, lower

    1/2 |X diag(t) - X Q P'|_F^2 + lam |Q|_2,1     over Q, and over P with P'P = I.

X is seen through its weighted scatter S, and t holds the square roots of the columns' weights. For a fixed P,
Q regresses the targets X diag(t) P on the columns. For a fixed Q, P solves a Procrustes problem.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import lapack, solve_triangular

from handful.blocks.ops import squared_norms
from handful.solvers.columns.choose import Search, Units
from handful.solvers.columns.scatter import Scatter, inverse_lengths, whitener
from handful.solvers.exchange import FactoredGram, LazyGram
from handful.solvers.weights import group_lasso

_NEWTON_MOST = 1200  # columns in a working set; past this, products with S are cheaper than factoring it
_SPARE = 8  # directions carried beyond d, which speed up the search for the leading ones


@dataclass(frozen=True)
class Factors:
    """The m x d matrices Q and P, with what the next step starts from."""

    Q: np.ndarray
    P: np.ndarray
    gap: float = 0.0  # the Q step's relative duality gap
    picks: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    basis: np.ndarray | None = None


def leading(
    S: Scatter, start: np.ndarray, t: np.ndarray | None = None, depth: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenvalues and vectors of diag(t) S diag(t), as many as `start` has columns.

    They are the best within a block Krylov space that holds `start`, so they never explain less than it.
    """
    m, size = start.shape
    scale = np.ones((m, 1)) if t is None else t[:, None]
    whole = size * (depth + 1) >= m or m <= 64
    blocks, images = [np.eye(m) if whole else np.linalg.qr(start)[0]], []
    while True:
        images.append(scale * S.times(scale * blocks[-1]))
        basis = np.hstack(blocks)
        if whole or len(blocks) > depth:
            break
        new = images[-1] - basis @ (basis.T @ images[-1])
        new = new[:, squared_norms(new.T) > 1e-20 * squared_norms(images[-1].T)]
        for _ in range(2):  # the second round removes what rounding left
            new = new - basis @ (basis.T @ new)
            new = new @ whitener(new.T @ new).T
        if not new.shape[1]:
            break
        blocks.append(new)
    values, vectors = np.linalg.eigh(basis.T @ np.hstack(images))
    return values[: -size - 1 : -1], basis @ vectors[:, : -size - 1 : -1]


def random_start(S: Scatter, d: int, rng: np.random.Generator) -> np.ndarray:
    m = len(S.diagonal)
    return S.times(rng.standard_normal((m, min(d + _SPARE, m))))


def dense_step(S: Scatter, t: np.ndarray, last: Factors) -> Factors:
    """With no penalty, this is PCA."""
    basis = leading(S, last.P if last.basis is None else last.basis, t)[1]
    P = basis[:, : last.P.shape[1]]
    return Factors(P * (t * (S.diagonal > 0))[:, None], P, basis=basis)


def count_step(
    S: Scatter, t: np.ndarray, last: Factors, units: Units, k: int, ridge: float, tol: float
) -> Factors:
    """Exchange columns for the targets of the last P, then find the best Q and P on those columns.

    The penalty is ridge / 2 |Q|_F^2.
    """

    def ridged_rows(positions: np.ndarray) -> np.ndarray:
        rows = S.rows(positions)
        rows[np.arange(len(positions)), positions] += ridge
        return rows

    K, cross = LazyGram(S.diagonal + ridge, ridged_rows), S.times(t[:, None] * last.P)
    blocks = (lambda own: S.block(own) + ridge * np.eye(len(own)), lambda own: cross[own] @ cross[own].T)
    allowed = units.distinct(np.ones(len(units.variance), bool), largest=True)  # it needs the least Q
    search = Search(K, FactoredGram(cross), blocks, units, np.arange(0), allowed)
    start = last.picks if len(last.picks) else search.greedy(k).picks
    picks = search.exchange(k, start, tol, max_rounds=8).picks
    choices = [picks, last.picks] if len(last.picks) and set(picks) != set(last.picks) else [picks]
    fits = [_on_columns(S, t, last.P, ridge, units, choice) for choice in choices]
    return max(fits, key=lambda fit: fit[0])[1]


def _on_columns(
    S: Scatter, t: np.ndarray, P: np.ndarray, ridge: float, units: Units, picks: np.ndarray
) -> tuple[float, Factors]:
    """Reduced-rank regression of X diag(t) on the columns of `picks`, and the energy that it explains."""
    columns = units.columns(picks)
    rows = S.rows(columns)
    white = whitener(rows[:, columns] + ridge * np.eye(len(columns)))
    loadings = white @ rows * t
    values, vectors = np.linalg.eigh(loadings @ loadings.T)
    d = min(P.shape[1], np.count_nonzero(values > 1e-14 * values.max(initial=0)))
    values, vectors = values[::-1][:d], vectors[:, ::-1][:, :d]
    Q, new_P = np.zeros((2, *P.shape))
    Q[columns, :d] = white.T @ vectors * np.sqrt(values)
    new_P[:, :d] = loadings.T @ vectors / np.sqrt(values)
    return float(values.sum()), Factors(Q, new_P, picks=picks)


def penalty_step(S: Scatter, t: np.ndarray, last: Factors, lam: float, tol: float) -> tuple[Factors, float]:
    """Procrustes for the new weights, the group lasso for Q, and Procrustes again.

    Also the least scatter of the scores in any direction.
    """
    P, SQ = last.P, last.Q
    if last.Q.any():
        SQ = S.times(last.Q)
        P = _nearest_orthonormal(t[:, None] * SQ)
    targets = t[:, None] * P
    cross = S.times(targets)
    Q, pull = solve_q(S, targets, last.Q, cross, cross - SQ, lam, tol)
    SQ = cross - pull
    factors = Factors(Q, _nearest_orthonormal(t[:, None] * SQ), _gap(targets, Q, pull, lam))
    return factors, float(np.linalg.eigvalsh(Q.T @ SQ)[0])


def _nearest_orthonormal(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def solve_q(
    S: Scatter,
    targets: np.ndarray,
    Q: np.ndarray,
    cross: np.ndarray,
    pull: np.ndarray,
    lam: float,
    tol: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise 1/2 |X (targets - Q)|_F^2 + lam |Q|_2,1 from `Q`, to a relative duality gap of `tol`.

    `cross` is S targets and `pull` is S (targets - Q); the new Q and pull come back. The weights engine sees
    a working set of columns, as the rows of a Cholesky factor of their scatter.
    """
    working, rough = np.empty(0, np.intp), True
    for _ in range(30):
        if _gap(targets, Q, pull, lam) <= tol:
            break
        norms, scores = np.sqrt(squared_norms(Q)), squared_norms(pull)
        size = int(np.count_nonzero(norms))
        if size > _NEWTON_MOST:
            return _proximal(S, targets, cross, lam, Q, tol)
        if not size:  # begin with the strongest column alone
            best = scores.argmax()
            norms[best] = (np.sqrt(scores[best]) - lam) / S.diagonal[best]
        elif not rough and np.isin(np.flatnonzero(scores > lam**2), working).all():
            break  # the working set was right, so what is left of the gap is rounding
        scores[norms > 0] = np.inf
        near = np.flatnonzero(scores > (0.9 * lam) ** 2)
        working = np.sort(near[np.argsort(-scores[near], kind="stable")[: size + max(200, size)]])
        # While violators wait outside, there is no point in solving the working set well.
        rough = int(np.count_nonzero(scores > lam**2)) > len(working)
        found = _restricted_q(
            S.block(working), cross[working], lam, norms[working], 0.03 if rough else tol / 4
        )
        Q = np.zeros_like(Q)
        Q[working] = found
        pull = cross - S.times(Q)
    return Q, pull


def _restricted_q(
    block: np.ndarray, cross: np.ndarray, lam: float, start: np.ndarray, tol: float
) -> np.ndarray:
    scale = inverse_lengths(block.diagonal())
    factor, pivots, rank, _ = lapack.dpstrf(block * scale * scale[:, None], tol=1e-12, lower=True)
    if not rank:
        return np.zeros_like(cross)
    order, factor = pivots - 1, np.tril(factor[:, :rank])
    atoms = np.empty_like(factor)
    atoms[order] = factor * np.sqrt(block.diagonal()[order, None])
    targets = solve_triangular(atoms[order[:rank]], cross[order[:rank]], lower=True, check_finite=False)
    return group_lasso(atoms, targets.T, lam, start=start, tol=tol).coef


def _gap(targets: np.ndarray, Q: np.ndarray, pull: np.ndarray, lam: float) -> float:
    """With `pull` = S (targets - Q), the residual over r is feasible for the dual."""
    r = max(1.0, np.sqrt(squared_norms(pull).max()) / lam)
    misfit, penalty = max(np.vdot(targets - Q, pull), 0.0), lam * np.sqrt(squared_norms(Q)).sum()
    gap = misfit / 2 * (1 - 1 / r) ** 2 + penalty - np.vdot(Q, pull) / r
    return float(max(gap, 0.0) / (misfit / 2 + penalty or 1.0))


def _proximal(
    S: Scatter, targets: np.ndarray, cross: np.ndarray, lam: float, Q: np.ndarray, tol: float
) -> tuple[np.ndarray, np.ndarray]:
    """The same problem by accelerated proximal steps that only descend, for a very large support."""

    def value(Q: np.ndarray, pull: np.ndarray) -> float:
        return np.vdot(targets - Q, pull) / 2 + lam * np.sqrt(squared_norms(Q)).sum()

    rate = inverse_lengths(S.diagonal)[:, None] ** 2
    ahead, ahead_pull = Q, (pull := cross - S.times(Q))
    run = 0
    for _ in range(100):
        moved = ahead + rate * ahead_pull
        new = moved * np.maximum(1 - lam * rate * inverse_lengths(squared_norms(moved))[:, None], 0)
        new_pull, step = cross - S.times(new), new - ahead
        if np.vdot(step, ahead_pull - new_pull) > np.sum(step**2 / np.where(rate > 0, rate, np.inf)):
            rate = rate / 2
        elif value(new, new_pull) > value(Q, pull):
            ahead, ahead_pull, run = Q, pull, 0
        else:
            push = run / (run + 3)
            ahead, ahead_pull = new + push * (new - Q), new_pull + push * (new_pull - pull)
            Q, pull, run = new, new_pull, run + 1
            if _gap(targets, Q, pull, lam) <= tol:
                break
    return Q, pull
