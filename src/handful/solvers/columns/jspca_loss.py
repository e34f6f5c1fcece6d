"""The two robust losses of JSPCA. Each turns a fit into its loss, and into the weights of the next step."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from handful.blocks.ops import Rows, beside, dense, namespace, squared_norms, to_host
from handful.blocks.source import ArraySource
from handful.solvers.columns.jspca_steps import Factors, leading, random_start
from handful.solvers.columns.scatter import Scatter, Shifted, scatter_of

_FAR, _VERY_FAR = 4.0, 8.0  # in robust deviations above the median residual
_TAIL = 0.08  # more far rows than this share are junk; fewer may be the data's own tail
_LEAST_CAP = 1.4  # times the upper quartile of the residuals
_LAZY_COLUMNS = 400  # from here, a step's few products with held rows cost less than forming S


def weighted_scatter(data: Shifted, weights: np.ndarray | None) -> Scatter:
    return scatter_of(data, weights, lazy=data.source.shape[1] >= _LAZY_COLUMNS)


def row_residuals(data: Shifted, Q: np.ndarray, P: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """|y - P Q'y| for each y = row - centre, in one pass. P has orthonormal columns."""
    function = partial(_block_residuals, np.column_stack([Q, Q - 2 * P, -2 * centre]), centre)
    (squares,) = data.source.reduce(function, [np.concatenate], stage="weighing", width=2 * Q.shape[1])
    if not np.isfinite(squares).all():
        data.source.refuse_non_finite()
    return np.sqrt(np.maximum(squares, 0))


def _block_residuals(matrix: np.ndarray, centre: np.ndarray, block: Rows, start: int) -> tuple:
    """|y|^2 + (Q'y).(Q'y - 2 P'y), from products with the uncentred block, which may be sparse."""
    d, xp = matrix.shape[1] // 2, namespace(block)
    products = block @ beside(block, matrix) - beside(block, centre @ matrix)
    rest = xp.sum(products[:, :d] * products[:, d : 2 * d], axis=1)
    squares = squared_norms(block) * (1 - 1e-14)  # so that rounding never passes for a residual
    return (to_host(squares + products[:, -1] + rest) - centre @ centre,)


@dataclass(frozen=True)
class RowLoss:
    """A row's loss: its residual's length, rounded off below `knee` and capped at `cap`, times `knee`.

    It is concave in the squared residual, so weighted least squares with `weights` lowers it.
    """

    knee: float
    cap: float

    @classmethod
    def fitted(cls, residuals: np.ndarray, least: float, least_cap: float = 0.0) -> "RowLoss":
        median, upper = np.quantile(residuals, [0.5, 0.75])
        deviation = 1.4826 * np.median(np.abs(residuals - median))
        far = _FAR if np.mean(residuals > median + _FAR * deviation) > _TAIL else _VERY_FAR
        knee = max(median, upper / 2, least)  # a majority that fits exactly must not outlaw all the rest
        return cls(knee, max(median + far * deviation, _LEAST_CAP * max(knee, upper), least_cap))

    def value(self, residuals: np.ndarray) -> float:
        capped = np.minimum(residuals, self.cap)
        inner = np.minimum(capped, self.knee)
        return float(inner @ (capped - inner / 2))

    def weights(self, residuals: np.ndarray) -> np.ndarray:
        return np.where(residuals > self.cap, 0.0, self.knee / np.maximum(residuals, self.knee))


class RowWeighing:
    """`robust="samples"`: the loss sums over rows, which are weighed anew at every step."""

    def __init__(self, data: Shifted, weights: np.ndarray, loss: RowLoss, judged: np.ndarray | None) -> None:
        """`judged` marks the rows whose residuals after the first step set the loss; None keeps `loss`."""
        self.data, self.weights, self.loss, self.judged = data, weights, loss, judged
        self.t = np.ones(data.source.shape[1])

    def scatter(self) -> Scatter:
        return weighted_scatter(self.data, self.weights)

    def update(self, S: Scatter, factors: Factors) -> float:
        residuals = row_residuals(self.data, factors.Q, factors.P, S.mean)
        if self.judged is not None:
            least = 1e-5 * np.sqrt(S.diagonal.sum() / S.count)
            self.loss, self.judged = RowLoss.fitted(residuals[self.judged], least, self.loss.cap), None
        self.weights = self.loss.weights(residuals)
        return self.loss.value(residuals)


def first_weighing(data: Shifted, d: int, rng: np.random.Generator) -> RowWeighing:
    """Start from weights that no outlier has influenced much. The rows of `data` are held.

    Each half of the rows is judged by a PCA of the other half, in which far rows are pulled in to the median
    distance. So a junk row cannot hide by taking a component for itself.
    """
    rows: Rows = data.rows
    n, m = rows.shape
    some, centre = rows[:: n // 256 + 1], np.zeros(m)
    filled = np.flatnonzero(2 * (some != 0).sum(axis=0) >= some.shape[0])  # the other medians are 0
    centre[filled] = np.median(dense(some[:, filled]), axis=0)
    distances = row_residuals(data, np.empty((m, 0)), np.empty((m, 0)), centre)
    judged = distances > 1e-7 * np.linalg.norm(centre)  # a pile of equal rows says nothing about spread
    if judged.sum() < 8:
        return RowWeighing(data, np.ones(n), RowLoss(1.0, np.inf), np.ones(n, bool))
    radius = np.median(distances[judged])
    pulled = (radius / np.maximum(distances, radius)) ** 2
    residuals = np.empty(n)
    halves = [np.sort(half) for half in np.array_split(rng.permutation(n), 2)]
    parts = [Shifted(ArraySource(part), data.origin, part) for part in (rows[half] for half in halves)]
    for this, other in ((0, 1), (1, 0)):
        S = weighted_scatter(parts[other], pulled[halves[other]])
        P = leading(S, random_start(S, d, rng), depth=1)[1][:, :d]
        residuals[halves[this]] = row_residuals(parts[this], P, P, S.mean)
    loss = RowLoss.fitted(residuals[judged], 1e-5 * radius)
    return RowWeighing(data, loss.weights(residuals), loss, judged)


class ColumnWeighing:
    """`robust="features"`, as published: the loss sums over columns, and t^2 is the paper's D1.

    D1 is scaled so that a column with the first step's mean residual has weight 1.
    """

    def __init__(self, data: Shifted) -> None:
        self.data, self.S = data, weighted_scatter(data, None)
        self.weights, self.t = np.ones(data.source.shape[0]), np.ones(data.source.shape[1])
        self.unit = 0.0

    def scatter(self) -> Scatter:
        return self.S

    def update(self, S: Scatter, factors: Factors) -> float:
        Q, P = factors.Q, factors.P / self.t[:, None]
        SQ = S.times(Q)
        residuals = np.sqrt(np.maximum(S.diagonal + np.sum(P * (P @ (Q.T @ SQ) - 2 * SQ), axis=1), 0))
        varies = S.diagonal > 0
        self.unit = self.unit or max(residuals[varies].mean(), 1e-3 * np.sqrt(S.diagonal[varies].mean()))
        residuals = np.maximum(residuals, 1e-3 * self.unit)  # the paper's zeta
        self.t = np.sqrt(self.unit / residuals)
        return self.unit * float(residuals[varies].sum())
