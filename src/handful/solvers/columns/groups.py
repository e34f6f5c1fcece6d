"""The exchange engine's problem when atoms come in groups that are kept or dropped whole.

It maximises the same trace(K_AA^+ G_AA), over unions A of k groups. A group gains trace(K_gg^+ G_gg), on
what is left of K and G outside the span so far, so only those diagonal blocks are kept up to date. The
atoms of a group may depend on each other, as one-hot columns do.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from handful.solvers.columns.scatter import inverse_lengths, whitener
from handful.solvers.exchange import Exchange, Gram

_INDEPENDENT = 1e-9

Block = Callable[[np.ndarray], np.ndarray]


def members_of(group_of: np.ndarray) -> list[np.ndarray]:
    """The atoms of each group, given each atom's group number."""
    return np.split(np.argsort(group_of, kind="stable"), np.cumsum(np.bincount(group_of))[:-1])


def atoms_of(members: list[np.ndarray], groups: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.concatenate([np.empty(0, np.intp), *(members[group] for group in groups)])


@dataclass(frozen=True)
class _Batch:
    """The groups of one size, with their blocks of K and G for atoms scaled to unit length."""

    groups: np.ndarray
    atoms: np.ndarray
    scale: np.ndarray
    K: np.ndarray
    G: np.ndarray

    def moved(self, L: np.ndarray, M: np.ndarray, sign: int) -> "_Batch":
        """With `sign` times L'L added to K, and L'M + M'L to G."""
        left, right = ((rows.T[self.atoms] * self.scale[..., None]) for rows in (L, M))
        cross = left @ right.mT
        K, G = self.K + sign * (left @ left.mT), self.G + sign * (cross + cross.mT)
        return _Batch(self.groups, self.atoms, self.scale, K, G)

    def gains(self) -> np.ndarray:
        if self.atoms.shape[1] == 1:
            values, energies = self.K[:, 0], self.G[:, 0]
        else:
            values, vectors = np.linalg.eigh(self.K)
            energies = np.sum(vectors * (self.G @ vectors), axis=1)
        new = values > _INDEPENDENT
        gains = np.sum(np.maximum(energies, 0) / np.where(new, values, np.inf), axis=1)
        return np.where(new.any(axis=1), gains, -np.inf)


class GroupExchange:
    """Greedy choice and swaps of groups. `K_block` and `G_block` give a group's diagonal blocks."""

    def __init__(self, K: Gram, G: Gram, members: list[np.ndarray], K_block: Block, G_block: Block) -> None:
        self.K, self.G, self.members = K, G, members
        self.scale = inverse_lengths(K.diagonal)
        self.batches = []
        sizes = np.array([len(atoms) for atoms in members])
        for size in np.unique(sizes):
            groups = np.flatnonzero(sizes == size)
            atoms = atoms_of(members, groups).reshape(-1, size)
            scale = self.scale[atoms]
            blocks = [
                gram.diagonal[atoms][..., None] if size == 1 else np.array([block(own) for own in atoms])
                for gram, block in ((K, K_block), (G, G_block))
            ]
            unit = scale[:, None] * scale[..., None]
            self.batches.append(_Batch(groups, atoms, scale, blocks[0] * unit, blocks[1] * unit))

    def _moved(self, L: np.ndarray, M: np.ndarray, sign: int) -> "GroupExchange":
        other = copy.copy(self)
        other.batches = [batch.moved(L, M, sign) for batch in self.batches]
        return other

    def _gains(self, free: np.ndarray) -> np.ndarray:
        gains = np.empty(len(self.members))
        for batch in self.batches:
            gains[batch.groups] = batch.gains()
        return np.where(free, gains, -np.inf)

    def greedy(self, k: int, include: np.ndarray, allowed: np.ndarray) -> Exchange:
        """Take `include`, then always the allowed group that gains most, as the engine's `greedy` does."""
        left, free = self, allowed.copy()
        L = M = np.empty((0, len(self.scale)))
        picks: list[int] = []
        gains: list[float] = []
        while len(picks) < k:
            if len(picks) < len(include):
                pick = int(include[len(picks)])
            else:
                scores = left._gains(free)
                pick = int(scores.argmax())
                if scores[pick] == -np.inf:
                    break
            atoms, free[pick] = self.members[pick], False
            scale, K_rows = self.scale[atoms], self.K.rows(atoms) - L[:, atoms].T @ L
            values, vectors = np.linalg.eigh(K_rows[:, atoms] * scale * scale[:, None])
            white = (vectors[:, values > _INDEPENDENT] / np.sqrt(values[values > _INDEPENDENT])).T * scale
            new_L = white @ K_rows
            new_M = white @ (self.G.rows(atoms) - L[:, atoms].T @ M - M[:, atoms].T @ L)
            energy = new_M[:, atoms] @ white.T
            new_M -= energy @ new_L / 2
            left, L, M = left._moved(new_L, new_M, -1), np.vstack([L, new_L]), np.vstack([M, new_M])
            picks.append(pick)
            gains.append(max(float(energy.trace()), 0.0))
        return Exchange(np.array(picks, np.intp), np.array(gains))

    def exchange(
        self,
        k: int,
        include: np.ndarray,
        allowed: np.ndarray,
        start: np.ndarray | None = None,
        tol: float = 1e-9,
        max_rounds: int = 50,
    ) -> Exchange:
        """Up to `k` groups, ranked. Swaps begin from `start`, or else from the greedy choice."""
        picks = self.greedy(k, include, allowed).picks if start is None else start
        value = self._explained(picks)
        for _ in range(max_rounds if len(include) < len(picks) == k else 0):
            before = value
            for slot, newcomer in self._swaps(picks, np.isin(picks, include), allowed, 1e-12 * value):
                trial = picks.copy()
                trial[slot] = newcomer
                if newcomer not in picks and (new_value := self._explained(trial)) > value * (1 + 1e-12):
                    picks, value = trial, new_value
            if value - before <= tol * value:
                break
        return self.greedy(len(picks), include, np.isin(np.arange(len(allowed)), picks))

    def _explained(self, picks: np.ndarray) -> float:
        atoms = atoms_of(self.members, picks)
        white = whitener(self.K.rows(atoms)[:, atoms])
        return float(np.vdot(white @ self.G.rows(atoms)[:, atoms], white))

    def _swaps(
        self, picks: np.ndarray, locked: np.ndarray, allowed: np.ndarray, least: float
    ) -> list[tuple[int, int]]:
        """For each slot that gains more than `least` by it, its best replacement; best first."""
        atoms = atoms_of(self.members, picks)
        K_rows = self.K.rows(atoms)
        white = whitener(K_rows[:, atoms])
        L, H = white @ K_rows, white @ self.G.rows(atoms)
        energy = H[:, atoms] @ white.T
        held = energy @ L
        left, outside = self._moved(L, H - held / 2, -1), H - held
        free = allowed.copy()
        free[picks] = False
        ends = np.cumsum([0, *(len(self.members[pick]) for pick in picks)])
        found = []
        for slot in np.flatnonzero(~locked):
            # The directions that leave with this group are those that no other pick holds.
            own = atoms[ends[slot] : ends[slot + 1]]
            dual = white[:, ends[slot] : ends[slot + 1]] * np.sqrt(self.K.diagonal[own])
            shares, vectors = np.linalg.eigh(dual.T @ (L[:, own] * self.scale[own]))
            V = np.linalg.qr(dual @ vectors[:, shares > 1 - 1e-6])[0]
            lost, back = V.T @ energy @ V, V.T @ L
            gains = left._moved(back, V.T @ outside + lost @ back / 2, 1)._gains(free) - lost.trace()
            if gains.max() > least:
                found.append((-gains.max(), int(slot), int(gains.argmax())))
        return [(slot, newcomer) for _, slot, newcomer in sorted(found)]
