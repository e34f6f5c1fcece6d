"""SMRS, the convex program of Elhamifar, Sapiro and Vidal, as a scikit-learn estimator."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from handful.blocks.sums import moments
from handful.blocks.threads import own_threads
from handful.errors import HandfulWarning, InputError
from handful.estimators.smrs_settings import DEFAULT_ALPHA, Settings
from handful.estimators.smrs_stream import Held, join
from handful.estimators.stream import Change
from handful.estimators.validation import check_mergeable, validated_source
from handful.solvers.smrs.data import FAR, LOST, Data
from handful.solvers.smrs.pool import Solution
from handful.solvers.smrs.ranking import leading_rows, row_sparsity

_EXACT_RSI_ROWS = 20_000


class SMRS(BaseEstimator):
    """Sparse modeling representative selection: the rows from which all rows are best rebuilt.

    With Y the data, one sample per column as in the paper, and c^i the rows of the N x N matrix C, it solves

        minimise  1/2 |Y - YC|_F^2 + lambda * sum_i |c^i|_q    subject to  every column of C sums to 1

    to a proven optimum, without forming C. The optimum often keeps hundreds of rows; for exactly k of them,
    use `handful.select`.

    Parameters
    ----------
    alpha : lambda is lambda0 / alpha, where lambda0 is the largest dual norm of a row of Y'Y. A larger
        alpha keeps more rows; 2 to 50 is usual.
    q : 2 or inf.
    affine : whether columns sum to 1. If so the data is centred; if not it is used as given.
    nonnegative : whether C >= 0 (eq. 11).
    tau : instead of alpha, minimise |Y - YC|_F^2 with the sum of norms at most tau (eq. 7).
    epsilon : instead of alpha, minimise the sum of norms with |Y - YC|_F at most epsilon (eq. 10).
    kernel : "linear", "rbf", "laplacian", "poly", "cosine", "precomputed" or a function of two rows.
    kernel_params : passed to scikit-learn's kernel. `gamma` follows the data's scale unless given here.
    outlier_threshold : the row-sparsity index above which a row of the support is an outlier. "auto" takes
        it from the data, and 1 rejects none.
    favor_old : in `partial_fit`, the share of the penalty that the rows of the present support are spared.
    tol : the relative duality gap, over all rows, at which to stop.
    max_iter : the most Newton steps for one lambda or, with q=inf or `nonnegative`, rounds of ADMM steps.

    Attributes
    ----------
    support_ : increasing positions of the nonzero rows of C. Of identical rows only one is used.
    row_norms_, rsi_ : their q-norms (eq. 8) and row-sparsity indices (eq. 17). Above 20,000 rows, and after
        a second batch, `rsi_` is estimated from a sample of the columns.
    representatives_ : the support by falling norm, without outliers, near copies and the faintest 1%.
    outliers_, outlier_threshold_ : the rejected rows' positions, and the cut that was used.
    coef_ : those rows of C, built on first use from X, which must not have changed. It has a column for
        every row or, after a second batch, for the positions `sample_`.
    lambda_, objective_, error_ : the penalty's weight, the value minimised, and |Y - YC|_F.
    dual_gap_ : the relative duality gap. It is NaN after a second batch, since old rows were not scanned.
    n_iter_, n_samples_seen_ : the steps taken in the last call, and the rows of all batches.
    history_ : for each batch, the positions `added` to the support and `removed` from it, and `n_rows`.
    """

    def __init__(
        self,
        alpha: float = DEFAULT_ALPHA,
        *,
        q: float = 2,
        affine: bool = True,
        nonnegative: bool = False,
        tau: float | None = None,
        epsilon: float | None = None,
        kernel: str | Callable[..., float] = "linear",
        kernel_params: dict[str, Any] | None = None,
        outlier_threshold: float | str = "auto",
        favor_old: float = 0.0,
        tol: float = 1e-6,
        max_iter: int = 500,
    ) -> None:
        self.alpha = alpha
        self.q = q
        self.affine = affine
        self.nonnegative = nonnegative
        self.tau = tau
        self.epsilon = epsilon
        self.kernel = kernel
        self.kernel_params = kernel_params
        self.outlier_threshold = outlier_threshold
        self.favor_old = favor_old
        self.tol = tol
        self.max_iter = max_iter

    def _settings(self) -> Settings:
        return Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    @own_threads()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Solve on all rows of X: an array, frame, sparse matrix, memory map, Dask or device array."""
        settings, source = self._settings(), validated_source(self, X, reset=True)
        data = settings.measure(source)
        return self._store(settings, Held.of(source), data, settings.solve(settings.programs(data)))

    @own_threads()
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add a batch, whose positions follow those of the rows seen so far (eq. 19)."""
        self._check_streamable()
        if not hasattr(self, "_held"):
            return self.fit(X)
        return self._extend(Held.of(validated_source(self, X, reset=False)), is_batch=True)

    @own_threads()
    def merge(self, other: SMRS) -> Self:
        """Take in a model fitted on other rows, whose positions then follow this one's."""
        check_mergeable(self, other)
        self._check_streamable()
        if self._settings() != other._settings():
            raise InputError("only models with the same parameters can be merged")
        return self._extend(other._held, is_batch=False)

    def _check_streamable(self) -> None:
        if self.kernel == "precomputed":
            raise InputError("a precomputed kernel cannot be extended by new rows; give a kernel function")

    def _extend(self, new: Held, is_batch: bool) -> Self:
        settings = self._settings()
        if is_batch:
            moments(new.source)  # so that an error counts rows within the batch
        both, data = join(self._held, new, settings)
        costs = None
        if settings.favor_old:
            costs = np.ones(both.source.shape[0])
            costs[both.support] -= settings.favor_old
            costs = np.delete(costs, data.lost)
        copies = 1.0 if settings.epsilon == 0 else (both.count - len(data.lost)) / data.space.count
        return self._store(
            settings, both, data, settings.solve(settings.programs(data, costs), copies), copies
        )

    def _store(
        self, settings: Settings, given: Held, data: Data, found: Solution, copies: float = 1.0
    ) -> Self:
        """Nothing is stored until all is worked out, so a batch that fails leaves the model as it was."""
        first, space = given.positions is None, data.space
        held = given.solved(data, found.support)
        sample = held.sample if data.kept is None else np.searchsorted(data.kept, held.sample)
        sample = sample if space.targets is None else np.searchsorted(space.targets, sample)
        rsi, cut = _sparsity(found, data, None if first else sample)
        cut = cut if settings.outlier_threshold == "auto" else float(settings.outlier_threshold)
        usual = data.ordinary or space
        ranked = leading_rows(found, space, rsi > cut, usual.spread.sum() / usual.count)
        support, stretch = held.named(held.support), copies ** (1 / settings.penalty.q)
        before = support[:0] if first else self.support_
        n_rows = held.n_seen - (0 if first else self.n_samples_seen_)
        change = Change(n_rows, np.setdiff1d(support, before), np.setdiff1d(before, support))
        coef = partial(_all_columns, found, data.kept, held.n_seen) if first else found.coefficients(sample)
        thinned = held.thinned(data.original(np.array(found.spares, np.intp)))
        _warn(settings, given, data, found)

        self._held: Held = thinned
        self._coef: Any = coef
        self.history_: list[Change] = [*([] if first else self.history_), change]
        self.support_: np.ndarray = support
        self.n_samples_seen_: int = held.n_seen
        self.sample_, self.row_norms_, self.rsi_ = held.named(held.sample), found.norms * stretch, rsi
        self.outlier_threshold_, self.outliers_ = cut, np.union1d(support[rsi > cut], held.lost)
        self.representatives_ = held.named(data.original(ranked))
        self.lambda_, self.error_ = float(found.lam * copies / stretch), float(np.sqrt(found.error * copies))
        self.objective_ = float(settings.objective(self.error_**2, found.penalty * stretch, self.lambda_))
        self.dual_gap_, self.n_iter_ = found.gap if first else np.nan, max(found.n_iter, 1)
        return self

    @property
    def coef_(self) -> np.ndarray:
        check_is_fitted(self)
        if callable(self._coef):
            self._coef = self._coef()
        return self._coef


def _all_columns(found: Solution, kept: np.ndarray | None, n: int) -> np.ndarray:
    if kept is None:
        return found.coefficients()
    coef = np.zeros((len(found.support), n))
    coef[:, kept] = found.coefficients()
    return coef


def _sparsity(found: Solution, data: Data, sample: np.ndarray | None) -> tuple[np.ndarray, float]:
    """Exact if all targets are at hand and few; else the support's columns and a sample for the rest."""
    n = data.space.count
    if data.space.targets is not None or (n == len(data.space) and n <= _EXACT_RSI_ROWS):
        return row_sparsity(found, n, np.arange(n), np.ones(n))
    if sample is None:
        sample = np.random.default_rng(0).choice(n, _EXACT_RSI_ROWS // 4, replace=False)
    columns = np.union1d(found.support, sample)
    others = (n - len(found.support)) / max(len(columns) - len(found.support), 1)
    return row_sparsity(found, n, columns, np.where(np.isin(columns, found.support), 1.0, others))


def _warn(settings: Settings, held: Held, data: Data, found: Solution) -> None:
    def say(message: str, category: type[Warning] = HandfulWarning) -> None:
        warnings.warn(message, category, stacklevel=6)

    def listed(places: np.ndarray) -> str:
        names = ", ".join(map(str, held.named(places[:5])))
        return (
            f"row {names} lies"
            if len(places) == 1
            else f"{len(places):,} rows ({names}{', ...' * (len(places) > 5)}) lie"
        )

    if len(data.lost):
        say(f"{listed(data.lost)} over {LOST:,} times as far out as most: left out, and listed in outliers_")
    if len(data.far):
        effect = "not used to set lambda" if settings.penalised else "check for a slip of units"
        say(f"{listed(data.far)} over {FAR} times as far out as most: {effect}")
    if data.n_distant > len(data.far) + len(data.lost):
        say(f"{data.n_distant:,} rows lie over {FAR} times as far out as most, and will dominate the result")
    if not found.gap <= settings.tol:
        reached = f"SMRS stopped at a duality gap of {found.gap:.1e}, above tol={settings.tol:g}"
        say(f"{reached}; raise max_iter or tol", ConvergenceWarning)
