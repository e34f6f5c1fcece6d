"""The exchange engine: the k atoms whose span best holds the targets (eq. 6 of the SMRS paper).

With K the atoms' Gram matrix and G = K_(atoms, targets) K_(targets, atoms), it maximises
trace(K_AA^-1 G_AA), the energy explained, over sets A of k atoms: it adds greedily, then swaps while
that rises. Only the diagonals of K and G and the rows of chosen atoms are read. All is float64.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from handful.blocks.ops import Rows, gram, product, squared_norms

_INDEPENDENT = 1e-9  # an atom is new if this share of its squared length lies outside the span so far
_TINY, _RESTARTS = 40, 8
_NONE = np.empty(0, np.intp)

Positions = Sequence[int] | np.ndarray
Swaps = tuple[np.ndarray, np.ndarray, np.ndarray]  # the slots to refill, their newcomers, the gains expected


class Gram(Protocol):
    """A symmetric matrix that is read a few rows at a time."""

    diagonal: np.ndarray

    def rows(self, positions: np.ndarray) -> np.ndarray: ...


class StoredGram:
    """A Gram matrix held whole."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix
        self.diagonal = matrix.diagonal().astype(np.float64)

    def rows(self, positions: np.ndarray) -> np.ndarray:
        return self.matrix[positions].astype(np.float64, copy=False)


class LazyGram:
    """A Gram matrix of which each row is computed when it is first read."""

    def __init__(self, diagonal: np.ndarray, compute: Callable[[np.ndarray], np.ndarray]) -> None:
        self.diagonal, self.compute = diagonal, compute
        self._known: dict[int, np.ndarray] = {}

    def rows(self, positions: np.ndarray) -> np.ndarray:
        wanted = positions.tolist()
        if new := [position for position in wanted if position not in self._known]:
            self._known.update(zip(new, self.compute(np.array(new)), strict=True))
        return np.array([self._known[position] for position in wanted]).reshape(-1, len(self.diagonal))


class FactoredGram(LazyGram):
    """`factor @ factor.T + constant + ridge * I`.

    Given one constant for each atom, entry (i, j) gets the mean of the two.
    """

    def __init__(self, factor: Rows, constant: float | np.ndarray = 0.0, ridge: float = 0.0) -> None:
        self.factor, self.halves = factor, np.full(factor.shape[0], 0.5) * constant
        diagonal = squared_norms(factor) + 2 * self.halves + ridge
        super().__init__(
            diagonal, _Shifted(lambda new: product(factor[new], factor), self.halves, diagonal).rows
        )

    def stored(self, positions: np.ndarray | slice = slice(None)) -> Gram:
        """Some atoms' rows and columns, in one product. That pays once a fair share of the rows is read."""
        products = gram(self.factor[positions])
        return _Shifted(products.__getitem__, self.halves[positions], self.diagonal[positions])


@dataclass
class _Shifted:
    """Rows of products, to which the constants, which need float64, are added on reading."""

    products: Callable[[np.ndarray], np.ndarray]
    halves: np.ndarray
    diagonal: np.ndarray

    def rows(self, positions: np.ndarray) -> np.ndarray:
        rows = self.products(positions) + self.halves
        rows += self.halves[positions, None]
        rows[np.arange(len(positions)), positions] = self.diagonal[positions]
        return rows


@dataclass(frozen=True)
class Exchange:
    """Chosen atoms, most important first, and the energy that each adds to those before it."""

    picks: np.ndarray
    gains: np.ndarray


def exchange(
    K: Gram,
    G: Gram,
    k: int,
    *,
    include: Positions = (),
    allowed: np.ndarray | None = None,
    start: Positions = (),
    loyalty: float | np.ndarray = 0.0,
    tol: float = 1e-9,
    max_rounds: int = 50,
) -> Exchange:
    """Choose up to `k` atoms; fewer come back only when the others add no new direction.

    `include` are always chosen, count towards `k` and rank first. Others must be `allowed` (a mask).
    The search begins from `start`, whose atoms leave only for a gain of `loyalty` (one number, or one
    for each atom) times what they alone explain.
    Swapping ends when a round gains less than `tol` of the energy explained.
    """
    include, start = np.asarray(include, np.intp), np.asarray(start, np.intp)
    first = greedy(K, G, k, include=include, allowed=allowed, start=start)
    spanning = first.picks[first.gains > 0]
    if len(spanning) + np.isin(first.picks[first.gains == 0], include).sum() < k:
        return first  # the span is complete, or nothing is left to explain
    free = np.ones(len(K.diagonal), bool) if allowed is None else allowed.copy()
    free[include] = False
    premium = np.zeros(len(free))
    premium[start] = np.broadcast_to(loyalty, len(free))[start]
    beginnings = [spanning]
    if len(free) <= _TINY and not len(start):  # few atoms make deep local optima, and restarts are cheap
        others = np.setdiff1d(np.flatnonzero(free), spanning)
        for atom in others[:: max(1, len(others) // _RESTARTS)]:
            again = greedy(K, G, k, include=include, allowed=allowed, start=atom[None])
            beginnings.append(again.picks[again.gains > 0])
    ends = [
        _swap(K, G, picks, np.isin(picks, include), free, premium, tol, max_rounds) for picks in beginnings
    ]
    picks = max((end for end in ends if len(end[1]) == len(spanning)), key=lambda end: end[0])[1]
    return rank(K, G, np.concatenate([include, picks[~np.isin(picks, include)]]), len(include))


def rank(K: Gram, G: Gram, picks: np.ndarray, n_fixed: int = 0) -> Exchange:
    """Put `picks` in greedy order, after the first `n_fixed`, which stay."""
    small_K, small_G = (StoredGram(whole.rows(picks)[:, picks]) for whole in (K, G))
    ranked = greedy(small_K, small_G, len(picks), include=np.arange(n_fixed))
    idle = np.delete(picks, ranked.picks)
    return Exchange(np.concatenate([picks[ranked.picks], idle]), np.append(ranked.gains, np.zeros(len(idle))))


def greedy(
    K: Gram,
    G: Gram,
    k: int,
    *,
    include: np.ndarray = _NONE,
    allowed: np.ndarray | None = None,
    start: np.ndarray = _NONE,
) -> Exchange:
    """Take `include`, then what is new in `start`, then always the atom that gains most.

    This is a pivoted Cholesky factorisation. With q_t the orthonormal direction that step t adds, r_j what
    is left of atom j and S the targets' scatter: L_tj = q_t'a_j, M_tj = q_t'S r_j at that step,
    den_j = r_j'r_j, num_j = r_j'S r_j, and atom j would gain num_j / den_j.
    """
    k = min(k, len(K.diagonal))
    den, num = K.diagonal.copy(), G.diagonal.copy()
    least = _INDEPENDENT * K.diagonal
    needed = least.copy() if allowed is None else np.where(allowed, least, np.inf)
    L, M = np.empty((2, k, len(den)))
    given = [*start[::-1], *include[::-1]]
    for whole in (K, G):
        whole.rows(np.array(given, np.intp))  # in one product rather than one by one
    picks: list[int] = []
    gains: list[float] = []
    t = 0
    while len(picks) < k:
        if given:
            pick = int(given.pop())
            if len(picks) >= len(include) and den[pick] <= needed[pick]:
                continue
        else:
            scores = np.divide(num, den, out=np.full(len(den), -np.inf), where=den > needed)
            pick = int(scores.argmax())
            if scores[pick] == -np.inf:
                break
        picks.append(pick)
        needed[pick] = np.inf
        if den[pick] <= least[pick]:  # an included atom that adds nothing
            gains.append(0.0)
            continue
        gain = max(num[pick] / den[pick], 0.0)
        gains.append(gain)
        row, length = np.array([pick]), np.sqrt(den[pick])
        from_L = np.array([L[:t, pick], M[:t, pick]]) @ L[:t]
        L[t] = (K.rows(row)[0] - from_L[0]) / length
        M[t] = (G.rows(row)[0] - from_L[1] - L[:t, pick] @ M[:t]) / length - gain / 2 * L[t]
        den -= L[t] ** 2
        num -= 2 * L[t] * M[t]  # with the half gain folded into M, G's remainder is G - L'M - M'L
        t += 1
    return Exchange(np.array(picks, np.intp), np.array(gains))


def explained(K_AA: np.ndarray, G_AA: np.ndarray) -> tuple[float, np.ndarray]:
    """The objective and K_AA^-1. Atoms that depend on each other score minus infinity."""
    try:
        J = np.linalg.inv(K_AA)
    except np.linalg.LinAlgError:
        return -np.inf, K_AA
    dependence = J.diagonal() * K_AA.diagonal()
    if dependence.min() <= 0 or dependence.max() > 10 / _INDEPENDENT:
        return -np.inf, J
    return float(np.vdot(J, G_AA)), J


def swap_gains(K: Gram, G: Gram, picks: np.ndarray, J: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What atom j would add once pick i has left (k x atoms), and what pick i's leaving loses.

    With J = K_AA^-1, B = J K_A:, E = J (G_A: - G_AA B), h = diag(J G_AA J) and t = B_ij / J_ii, these are
    (num_j + 2 t E_ij + t^2 h_i) / (den_j + t B_ij) and h_i / J_ii.
    """
    K_A, G_A = K.rows(picks), G.rows(picks)
    G_AA, pivots = G_A[:, picks], J.diagonal()[:, None]
    B = product(J, K_A.T)
    left = G_A - product(G_AA, B.T)
    den = K.diagonal - np.einsum("ij,ij->j", K_A, B)
    num = G.diagonal - np.einsum("ij,ij->j", G_A, B) - np.einsum("ij,ij->j", left, B)
    h = np.einsum("ij,ij->i", J @ G_AA, J)[:, None]
    t = B / pivots
    top = product(2 * J, left.T)
    top += t * h
    top *= t
    top += num
    B *= t
    B += den
    B[_INDEPENDENT * K.diagonal >= B] = np.inf
    top /= B
    return top, (h / pivots)[:, 0]


def best_swaps(K: Gram, G: Gram, picks: np.ndarray) -> np.ndarray:
    """For each atom, the change in the objective if it took the place that suits it best."""
    table, losses = swap_gains(K, G, picks, np.linalg.inv(K.rows(picks)[:, picks]))
    return (table - losses[:, None]).max(axis=0)


def _swap(
    K: Gram,
    G: Gram,
    picks: np.ndarray,
    locked: np.ndarray,
    free: np.ndarray,
    premium: np.ndarray,
    tol: float,
    max_rounds: int,
) -> tuple[float, np.ndarray]:
    def evaluate(atoms: np.ndarray) -> tuple[float, np.ndarray]:
        return explained(K.rows(atoms)[:, atoms], G.rows(atoms)[:, atoms])

    def propose(atoms: np.ndarray, J: np.ndarray) -> Swaps:
        table, losses = swap_gains(K, G, atoms, J)
        table[:, ~free] = -np.inf
        table[:, atoms] = -np.inf
        best = table.argmax(axis=1)
        gains = np.where(locked, 0, table[np.arange(len(atoms)), best] - losses * (1 + premium[atoms]))
        slots = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)]
        slots = slots[np.sort(np.unique(best[slots], return_index=True)[1])]  # each newcomer once
        return slots, best[slots], gains[slots]

    return (0.0, picks) if locked.all() else climb(picks, evaluate, propose, tol, max_rounds)


def climb(
    picks: np.ndarray,
    evaluate: Callable[[np.ndarray], tuple[float, Any]],
    propose: Callable[[np.ndarray, Any], Swaps],
    tol: float,
    max_rounds: int,
) -> tuple[float, np.ndarray]:
    """Make many swaps a round, halving the batch until the objective, computed afresh, has risen.

    `evaluate` gives the objective and whatever `propose` needs besides the picks.
    """
    value, state = evaluate(picks)
    batch = len(picks)
    for _ in range(max_rounds if np.isfinite(value) else 0):
        slots, newcomers, gains = propose(picks, state)
        if gains.sum() <= max(tol, 1e-13) * abs(value):
            break
        batch = min(4 * batch, len(slots))
        while batch:
            trial = picks.copy()
            trial[slots[:batch]] = newcomers[:batch]
            new_value, new_state = evaluate(trial)
            if new_value - value >= 0.3 * gains[:batch].sum():
                break
            batch //= 2
        if not batch:
            break
        picks, value, state = trial, new_value, new_state
    return value, picks
