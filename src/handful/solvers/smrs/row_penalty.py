"""The penalty on the rows of C: its value, its dual norm and its proximal map."""

from dataclasses import dataclass

import numpy as np

from handful.blocks.ops import inner, squared_norms
from handful.blocks.threads import parallel_map, spans


@dataclass(frozen=True)
class Penalty:
    """The q-norm of each row, for q = 2 or inf. If `nonnegative`, it is infinite below zero."""

    q: float = 2
    nonnegative: bool = False

    def norms(self, rows: np.ndarray) -> np.ndarray:
        return np.sqrt(squared_norms(rows)) if self.q == 2 else np.abs(rows).max(axis=1)

    def _sizes(self, rows: np.ndarray) -> np.ndarray:
        return np.maximum(rows, 0) if self.nonnegative else np.abs(rows)

    def dual_norms(self, rows: np.ndarray) -> np.ndarray:
        sizes = self._sizes(rows)
        return np.sqrt(squared_norms(sizes)) if self.q == 2 else sizes.sum(axis=1)

    def dual_norms_of_products(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """`dual_norms(a @ b.T)`, block by block."""
        blocks = spans(len(a), max(64, (1 << 19) // len(b)))
        return np.concatenate([*parallel_map(lambda span: self.dual_norms(inner(a[span], b)), blocks)])

    def prox(self, rows: np.ndarray, steps: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """For q = inf this clips each row at a level. `levels` holds guesses, and is updated."""
        sizes = self._sizes(rows)
        if self.q == 2:
            shrink = 1 - steps / np.maximum(np.sqrt(squared_norms(sizes)), steps)
            return (sizes if self.nonnegative else rows) * shrink[:, None]
        # Newton's method on the convex, piecewise linear sum((size - level)+) = step ends in a few rounds.
        known, ones = None, np.ones(rows.shape[1], rows.dtype)
        for _ in range(30):
            above = (sizes > levels[:, None]).astype(rows.dtype)
            counts = above @ ones
            if known is not None and np.array_equal(counts, known):
                break
            levels[:], known = np.maximum(np.vecdot(sizes, above) - steps, 0) / np.maximum(counts, 1), counts
        np.minimum(sizes, levels[:, None], out=sizes)
        return sizes if self.nonnegative else np.copysign(sizes, rows, out=sizes)

    def nudged(self, rows: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """For q = inf, bring `gains @ rows` towards 1 without raising any row's norm."""
        if self.q == 2:
            return rows
        top = self.norms(rows)[:, None]
        bottom = 0 if self.nonnegative else -top
        for strict in (True, False):  # entries strictly between their bounds move at the least cost
            owed = 1 - gains @ rows
            up, down = top - rows, rows - bottom
            room = np.minimum(up, down) if strict else np.where(owed > 0, up, down)
            available = np.maximum(gains @ room, np.abs(owed))
            rows = rows + room * (owed / np.where(available > 0, available, 1))
        return rows
