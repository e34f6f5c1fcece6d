"""`JointSparsePCA`: robust principal components that all use the same few columns."""

import warnings
from numbers import Real
from typing import Any, Literal, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from handful.blocks.inputs import as_source, is_dask, is_device_array
from handful.blocks.ops import beside, dense, namespace
from handful.blocks.source import ArraySource, RowSource
from handful.blocks.sums import multiply
from handful.errors import HandfulWarning, InputError
from handful.estimators.column_options import Labels, is_count, take_columns
from handful.estimators.validation import validated_source
from handful.solvers.columns.jspca import Settings, joint_sparse_pca


class JointSparsePCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Minimise `loss(X - X Q P') + lam |Q|_2,1` on centred X. Zero rows of Q are dropped columns.

    Parameters
    ----------
    n_components : int
    alpha : float or "auto"
        The penalty, which does not depend on the data's scale: 0 keeps every column, and larger values keep
        fewer. Near 1 it would wipe out a component, and is then lowered. "auto" is 0.25, or 0 if the data
        has at most one column more than there are components.
    n_features_to_select : int
        Keep exactly this many columns, or groups. `alpha` is then not used.
    robust : "samples" or "features"
        Resist outlying rows, or follow the paper, whose loss resists badly fitting columns.
    groups : one label per column
        With `n_features_to_select`, a group is kept or dropped whole.
    tol : float
        Stop when a step changes the objective by less than this share, and the Q step's gap is as small.
    max_iter : int
    random_state : int, RandomState or None
        Seeds the start, and the sample on which a fit to many rows begins.

    Attributes
    ----------
    components_ : n_components x n_features
        Q', with rows of unit length: the scores are `(X - mean_) @ components_.T`.
    loadings_ : n_components x n_features
        P': all columns are rebuilt as `scores @ loadings_ + mean_`.
    mean_ : array
        The robust centre; with `robust="features"`, the mean.
    explained_variance_, explained_variance_ratio_ : array
        What each component takes off the squared error, among the rows of nonzero weight.
    feature_scores_ : array
        The length of each column of `components_`.
    sample_weights_, feature_weights_ : array
        The weights that rows and columns ended with. A row of weight 0 is an outlier.
    alpha_, lambda_ : float
        The `alpha` used, and the weight of the penalty in the data's units.
    objective_history_, n_iter_, converged_, dual_gap_
        The objective after each step over all rows, their number, whether `tol` was met, and the relative
        duality gap of the last Q step. The problem is not convex, so none of them claims the optimum.
    """

    def __init__(
        self,
        n_components: int = 2,
        alpha: float | Literal["auto"] = "auto",
        *,
        n_features_to_select: int | None = None,
        robust: Literal["samples", "features"] = "samples",
        groups: Any = None,
        tol: float = 1e-4,
        max_iter: int = 100,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.n_features_to_select = n_features_to_select
        self.robust = robust
        self.groups = groups
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the components and their columns. `y` is ignored."""
        source = validated_source(self, X, reset=True)
        settings = self._settings(*source.shape)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        found = joint_sparse_pca(source, settings, np.random.default_rng(seed))
        descent = found.descent
        self.components_, self.loadings_, self.mean_ = found.Q.T, found.P.T, found.mean
        self.explained_variance_ = found.explained
        self.explained_variance_ratio_ = found.explained / (found.total or 1)
        self.feature_scores_ = np.linalg.norm(found.Q, axis=1)
        self.sample_weights_, self.feature_weights_ = descent.weighing.weights, descent.weighing.t**2
        self.alpha_, self.lambda_ = descent.alpha, descent.lam
        self.objective_history_, self.n_iter_ = np.array(descent.objectives), len(descent.objectives)
        self.converged_, self.dual_gap_ = bool(descent.change <= self.tol), descent.factors.gap
        self._support, self._n_features_out = descent.support, settings.d
        if not self.converged_:
            message = f"after {self.n_iter_} steps the fit still moves by {descent.change:.1e}"
            warnings.warn(
                f"{message}, above tol={self.tol:g}; raise max_iter or tol", ConvergenceWarning, stacklevel=2
            )
        if (rank := np.count_nonzero(found.Q.any(axis=0))) < settings.d:
            message = f"only {rank} of the {settings.d} components vary, outliers aside; the others are zero"
            warnings.warn(message, HandfulWarning, stacklevel=2)
        if self.alpha != "auto" and self.alpha_ < settings.alpha:
            message = f"alpha={self.alpha:g} would wipe out a component, so {self.alpha_:.3g} was used"
            warnings.warn(
                f"{message}; n_features_to_select can keep fewer columns", HandfulWarning, stacklevel=2
            )
        return self

    def _settings(self, n: int, m: int) -> Settings:
        d, k = self.n_components, self.n_features_to_select
        alpha: Any = self.alpha
        for name in ("n_components", "max_iter", *(() if k is None else ["n_features_to_select"])):
            if not is_count(getattr(self, name)):
                raise InputError(f"{name} must be a positive integer, not {getattr(self, name)!r}")
        if d > min(n, m):
            raise InputError(f"n_components={d} is too many for data with n_samples={n} and n_features={m}")
        alpha = 0.25 * (m > d + 1) if isinstance(alpha, str) and alpha == "auto" else alpha
        for name, value in (("alpha", alpha), ("tol", self.tol)):
            if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
                raise InputError(f"{name} must be a number of at least 0, not {value!r}")
        if self.robust not in ("samples", "features"):
            raise InputError(f'robust must be "samples" or "features", not {self.robust!r}')
        labels = Labels.of(self)
        if k is None and self.groups is not None:
            raise InputError("groups needs n_features_to_select, the number of groups to keep")
        if k is not None and k > len(labels.labels):
            raise InputError(
                f"n_features_to_select={k}, but there are only {len(labels.labels)} (n_features={m})"
            )
        if k is not None and k < d and self.groups is None:
            raise InputError(f"{d} components need at least {d} columns, but n_features_to_select={k}")
        by_rows = self.robust == "samples"
        return Settings(d, 0.0 if k else float(alpha), k, labels.group_of, by_rows, self.tol, self.max_iter)

    def get_support(self, indices: bool = False) -> np.ndarray:
        """The mask of the columns in use, or their positions."""
        check_is_fitted(self)
        return self._support.copy() if indices else np.isin(np.arange(self.n_features_in_), self._support)

    def transform(self, X: Any) -> Any:
        """The scores, from the columns in use alone. Dask and device data stay where they are."""
        check_is_fitted(self)
        used = self._support if len(self._support) else np.arange(1)
        if is_dask(X) or is_device_array(X):
            validated_source(self, X, reset=False)
            return _affine(
                take_columns(X, used),
                self.mean_[used],
                self.components_.T[used],
                0 * self.explained_variance_,
            )
        source, used = self._used_columns(X, used)
        Q, mean = self.components_.T[used], self.mean_[used]
        dtype = np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64
        if source.sparse:
            scores = (multiply(source, Q) - mean @ Q).astype(dtype, copy=False)
        else:
            scores = multiply(source.viewed(dtype=dtype, shift=mean), Q)
        if not np.isfinite(scores).all():
            row = int(np.isfinite(scores).all(axis=1).argmin())
            column = used[np.isfinite(dense(source.take([row]))[0]).argmin()]
            raise InputError(f"the data holds NaN or infinity at row {row}, column {column}")
        return scores

    def _used_columns(self, X: Any, used: np.ndarray) -> tuple[RowSource, np.ndarray]:
        """A source with the columns `used`, or with all if it cannot be cut; and the columns that it has."""
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if frame is not X:
            validate_data(self, X, reset=False, skip_check_array=True)
            return as_source(frame[:, used.tolist()].to_native()), used
        source = validated_source(self, X, reset=False)
        if isinstance(X, RowSource) or not isinstance(source, ArraySource) or len(used) == source.shape[1]:
            return source, np.arange(source.shape[1])
        return ArraySource(source.array[:, used]), used

    def inverse_transform(self, X: Any) -> Any:
        """All columns, rebuilt from the scores `X`."""
        check_is_fitted(self)
        if not (is_dask(X) or is_device_array(X)):
            source = as_source(X)
            X = source.take(np.arange(source.shape[0]))
        if X.shape[1] != len(self.loadings_):
            raise InputError(f"X has {X.shape[1]} columns, but there are {len(self.loadings_)} components")
        return _affine(X, 0 * self.explained_variance_, self.loadings_, self.mean_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _affine(X: Any, before: np.ndarray, matrix: np.ndarray, after: np.ndarray) -> Any:
    """`(X - before) @ matrix + after`, where X lives; lazily for Dask."""
    if is_device_array(X):
        xp = namespace(X)
        X = X if X.dtype == xp.float64 else xp.astype(X, xp.float32)
        before, matrix, after = (beside(X, small) for small in (before, matrix, after))
    elif is_dask(X) and hasattr(X, "columns"):
        X = X.astype(np.float64).to_dask_array()
    return (X - before) @ matrix + after
