"""Which far-off rows have company: enough others around them to be a real group.

Data with many clusters has many rows that are far from a small reference, yet are not outliers.
"""

from dataclasses import dataclass

import numpy as np

from handful.blocks.nearest import surround
from handful.blocks.ops import Rows, squared_distances
from handful.blocks.source import RowSource
from handful.blocks.threads import spans
from handful.solvers.picks.far_rows import nearer_share, real_groups
from handful.solvers.sampling import draw

TOGETHER = 2048  # far rows that are compared with each other at once
_WITNESSES = 1 << 16


@dataclass(frozen=True)
class Company:
    """All arguments named `rows` are increasing positions in `source`."""

    source: RowSource
    ordinary: Rows
    spacing: float  # a step between ordinary neighbours
    counts: np.ndarray | None  # the items that each row stands for
    min_size: int
    rng: np.random.Generator

    def _away(self, values: Rows) -> np.ndarray:
        return np.sqrt(squared_distances(values, self.ordinary).min(axis=1))

    def _sizes(self, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows)) if self.counts is None else self.counts[rows]

    def _surround(self, anchors: np.ndarray, rows: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, ...]:
        values = self.source.take(anchors)
        radii = np.maximum(self.spacing, nearer_share(values) * self._away(values))
        return surround(self.source.subset(rows), values, radii, sizes)

    def thinned(self, rows: np.ndarray) -> np.ndarray:
        """`rows` without the members of plain groups, which random anchors find, largest first."""
        while len(rows) > TOGETHER // 4:
            count = int(np.clip(np.sqrt(2e9 / len(rows)), 64, 512))
            anchors = rows[draw(None, len(rows), count, self.rng)[0]]
            held, labels = self._surround(anchors, rows, self._sizes(rows))
            grouped = np.append(held >= self.min_size, False)[labels]
            rows = rows[~grouped]
            if grouped.mean() < 0.02:
                break
        return rows

    def ungrouped(self, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` that form no real group among themselves."""
        if not len(rows):
            return rows
        step = TOGETHER if len(rows) <= 4 * TOGETHER else TOGETHER // 4
        if len(rows) > step:  # put rows that are close to each other in the same chunk
            pivots = self.source.take(rows[:: len(rows) // 64])
            parts = (self.source.take(rows[span]) for span in spans(len(rows), 1 << 14))
            cells = np.concatenate([squared_distances(part, pivots).argmin(axis=1) for part in parts])
            rows = rows[np.argsort(cells, kind="stable")]
        alone = np.ones(len(rows), bool)
        for span in spans(len(rows), step):
            values, sizes = self.source.take(rows[span]), self._sizes(rows[span])
            for group in real_groups(values, self._away(values), sizes, self.spacing, self.min_size):
                alone[span.start + group] = False
        return np.sort(rows[alone])

    def unattached(self, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Those of `rows` that are not just the fringe of a group whose other members were not examined.

        Such members have about the same `scores`, so the others are not searched.
        """
        others = scores >= 0.8 * scores[rows].min()
        others[rows] = False
        if not others.any():
            return rows
        doubtful = rows[0.8 * scores[rows] <= scores[others].max()]
        doubtful = np.sort(doubtful[np.argsort(scores[doubtful], kind="stable")[: 4 * TOGETHER]])
        witnesses = np.flatnonzero(others)
        slots, sizes = draw(self._sizes(witnesses), len(witnesses), _WITNESSES, self.rng)
        held = [
            self._surround(doubtful[span], witnesses[slots], sizes)[0] + self._sizes(doubtful[span])
            for span in spans(len(doubtful), TOGETHER // 2)
        ]
        return np.setdiff1d(rows, doubtful[np.concatenate(held) >= self.min_size])
