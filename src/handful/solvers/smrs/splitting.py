"""Douglas-Rachford splitting (ADMM) for a fixed set of rows of C, with Anderson acceleration.

It alternates the penalty's proximal map with that of the loss and the affine constraint. The latter uses the
M of `weight_form`, with the step sizes as weights.
"""

from functools import partial

import numpy as np

from handful.blocks.ops import product
from handful.blocks.threads import parallel_map, spans
from handful.solvers.smrs.row_penalty import Penalty
from handful.solvers.weight_form import Problem, inverse_factor

_MEMORY = 6
_RELAXATION = 1.6


class Splitting:
    """`coef` and `slopes`, a subgradient of its row norms, are the start. `steps` has one size per row.

    Row i is held divided by sqrt(steps[i]), which makes plain distance the one that the iteration shrinks.
    """

    def __init__(
        self,
        problem: Problem,
        penalty: Penalty,
        coef: np.ndarray,
        slopes: np.ndarray,
        steps: np.ndarray,
        dtype: type,
    ) -> None:
        self.penalty, self.steps, self.dtype = penalty, steps, dtype
        self.roots = np.sqrt(steps)[:, None]
        self.atoms, self.targets = problem.atoms * self.roots, problem.targets
        self.root = inverse_factor(self.atoms.T @ self.atoms + np.diag(problem.lam * problem.soft))
        half = self.atoms @ self.root.T
        self.half: np.ndarray = half.astype(dtype)
        self.mirror = (half @ half.T).astype(dtype) if len(half) < 2 * half.shape[1] else None
        self.base: np.ndarray = product(half @ self.root, self.targets).astype(dtype)
        self.state: np.ndarray = (coef / self.roots + slopes * self.roots).astype(dtype, order="C")
        self.levels: np.ndarray = (penalty.norms(coef) / self.roots[:, 0]).astype(dtype)
        self.blocks = spans(len(coef), max(1, (1 << 16) // coef.shape[1]))
        self.reflected, self.move = np.empty_like(self.state), np.empty_like(self.state)
        self.values: np.ndarray = np.empty((_MEMORY, *coef.shape), dtype)
        self.moves = np.empty_like(self.values)
        self.overlaps = np.zeros((_MEMORY, _MEMORY))
        self.held = 0

    def _shrink(self, span: slice) -> np.ndarray:
        return self.penalty.prox(self.state[span], self.roots[span, 0].astype(self.dtype), self.levels[span])

    def _reflect(self, span: slice) -> None:
        sparse = self._shrink(span)
        move = np.subtract(sparse, self.state[span], out=self.move[span])
        np.add(sparse, move, out=self.reflected[span])
        move += self.base[span]

    def _record(self, slot: int, known: int, span: slice) -> np.ndarray:
        """Finish the plain step for some rows and remember it. Gives its overlaps with the earlier moves."""
        move = np.subtract(self.move[span], self.pulled[span], out=self.moves[slot, span])
        value = np.multiply(move, _RELAXATION, out=self.values[slot, span])
        value += self.state[span]
        return self.moves[:known, span].reshape(known, -1) @ move.ravel()

    def _mix(self, mix: np.ndarray, span: slice) -> None:
        np.matmul(mix, self.values[: len(mix), span].reshape(len(mix), -1), out=self.state[span].reshape(-1))
        self._reflect(span)

    def advance(self, n_steps: int) -> None:
        """Each step goes to the mix of the last few plain steps that has the shortest move."""
        list(parallel_map(self._reflect, self.blocks))
        for _ in range(n_steps):
            if self.mirror is None:
                self.pulled = product(self.half, product(self.reflected.T, self.half.T))
            else:
                self.pulled = product(self.mirror, self.reflected.T)
            slot, last, k = self.held % _MEMORY, (self.held - 1) % _MEMORY, min(self.held + 1, _MEMORY)
            found = sum(parallel_map(partial(self._record, slot, k), self.blocks), np.zeros(k))
            if self.held > 1 and found[slot] > 4 * self.overlaps[last, last]:  # the mix overshot
                mix, self.held = np.arange(last + 1) == last, 0
            else:
                self.overlaps[slot, :k] = self.overlaps[:k, slot] = found
                mix, self.held = self._shortest(k, slot), self.held + 1
            list(parallel_map(partial(self._mix, mix.astype(self.dtype)), self.blocks))

    def _shortest(self, k: int, slot: int) -> np.ndarray:
        overlaps = self.overlaps[:k, :k] / (np.trace(self.overlaps[:k, :k]) or 1)
        ridge = 1e-8 if self.dtype is np.float64 else 1e-6
        # The ridge pulls towards the latest step alone, so that a steady drift is not averaged away.
        pulls = np.stack([np.ones(k), ridge * (np.arange(k) == slot)], axis=1)
        even, latest = np.linalg.solve(overlaps + ridge * np.eye(k), pulls).T
        return latest + even * (1 - latest.sum()) / even.sum()

    def read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows of C, a subgradient of their norms, and the dual matrix with one row per target."""
        sparse = np.concatenate([*parallel_map(self._shrink, self.blocks)], dtype=np.float64)
        owed = self.targets - product((2 * sparse - self.state).T, self.atoms.T)
        duals = product(product(owed, self.root), self.root.T)
        return sparse * self.roots, (self.state - sparse) / self.roots, duals
