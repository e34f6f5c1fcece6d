"""The result of `select`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from handful.errors import InputError

if TYPE_CHECKING:
    from handful.drawing.figure import Figure

_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The picked rows, and how they stand for the rest.

    Attributes
    ----------
    indices : row positions of the picks, most important first.
    weights : the number of rows (or their summed `sample_weight`) that each pick stands for.
    labels : per row, its nearest pick's position in `indices`, or -1 for an outlier.
    distances : per row, the distance to that pick.
    outliers : row positions of the outliers, strangest first.
    outlier_scores : per row, higher is stranger; the median row scores about 1.
    errors : after each pick, the squared error over the total variance. The error is measured to the
        nearest pick, the picks' affine hull or their convex hull, by `mode`.
    mode, metric : what was asked for.
    notes : why the result differs from what was asked, if it does.
    """

    indices: np.ndarray
    weights: np.ndarray
    labels: np.ndarray
    distances: np.ndarray
    outliers: np.ndarray
    outlier_scores: np.ndarray
    errors: np.ndarray
    mode: str
    metric: str
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.indices)

    def take(self, data: Any) -> Any:
        """The picked entries of `data`, which has one per row. A data frame keeps its type and index."""
        from handful.blocks.inputs import take_original

        n = data.shape[0] if hasattr(data, "shape") else len(data)
        if isinstance(n, int) and n != len(self.labels):  # a Dask frame does not know its length
            raise InputError(f"the data has {n:,} rows, but the selection was made from {len(self.labels):,}")
        return take_original(data, self.indices)

    def members(self, pick: int) -> np.ndarray:
        """Row positions that the pick at position `pick` of `indices` stands for, nearest first."""
        if not 0 <= pick < len(self):
            raise InputError(f"pick is a position in indices, from 0 to {len(self) - 1}, not a row: {pick}")
        rows = np.flatnonzero(self.labels == pick)
        return rows[np.argsort(self.distances[rows], kind="stable")]

    def plot(self, X: Any = None) -> Figure:
        """The error curve and the weights; given the data `X`, also a map with the picks marked."""
        from handful.estimators.plotting import plot_selection

        return plot_selection(self, X)

    def __repr__(self) -> str:
        lines = [
            f"Selection: {len(self)} {self.mode} picks from {len(self.labels):,} rows, "
            f"{len(self.outliers):,} outliers",
            f"{'rank':>6} {'row':>10} {'stands for':>12} {'error':>8}",
        ]
        for rank in range(min(len(self), _SHOWN)):
            row, weight, error = self.indices[rank], self.weights[rank], self.errors[rank]
            lines.append(f"{rank + 1:>6} {row:>10} {weight:>12,.10g} {error:>8.3f}")
        if len(self) > _SHOWN:
            lines.append(f"   ... {len(self) - _SHOWN} more, down to an error of {self.errors[-1]:.3f}")
        return "\n".join([*lines, *self.notes])
