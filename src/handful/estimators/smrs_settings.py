"""The settings of SMRS: checked, and turned with the data into programs to solve."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from handful.blocks.ops import dense
from handful.blocks.source import RowSource
from handful.blocks.sums import moments
from handful.errors import InputError
from handful.solvers.smrs.data import MAX_SIDE, Data, Past, gram_data, linear_gram, tall_data
from handful.solvers.smrs.pool import Solution
from handful.solvers.smrs.programs import Programs
from handful.solvers.smrs.proximal import MAX_ROWS
from handful.solvers.smrs.row_penalty import Penalty

KERNELS = ("linear", "rbf", "laplacian", "poly", "cosine", "precomputed")
DEFAULT_ALPHA = 5.0


def _is_number(value: Any, low: float, high: float = np.inf, *, closed: bool = False) -> bool:
    """Whether low < value < high, or with `closed` low <= value < high."""
    if not isinstance(value, Real) or isinstance(value, bool):
        return False
    return (low <= float(value) if closed else low < float(value)) and float(value) < high


@dataclass(frozen=True)
class Settings:
    """The parameters of `SMRS`, which documents them."""

    alpha: float
    q: Any
    affine: bool
    nonnegative: bool
    tau: float | None
    epsilon: float | None
    kernel: str | Callable[..., float]
    kernel_params: dict[str, Any] | None
    outlier_threshold: float | str
    favor_old: float
    tol: float
    max_iter: int

    def __post_init__(self) -> None:
        threshold = self.outlier_threshold
        rules = {
            "alpha": (_is_number(self.alpha, 0, 1e9), "a positive number below 1e9"),
            "q": (self.q in (2, np.inf, "inf"), "2 or inf"),
            "affine": (isinstance(self.affine, bool | np.bool_), "True or False"),
            "nonnegative": (isinstance(self.nonnegative, bool | np.bool_), "True or False"),
            "tau": (self.tau is None or _is_number(self.tau, 0), "a positive number or None"),
            "epsilon": (
                self.epsilon is None or _is_number(self.epsilon, 0, closed=True),
                "0, positive or None",
            ),
            "kernel": (callable(self.kernel) or self.kernel in KERNELS, f"a function or one of {KERNELS}"),
            "kernel_params": (isinstance(self.kernel_params, dict | None), "a dict or None"),
            "outlier_threshold": (
                threshold in ("auto", 1) or _is_number(threshold, 0, 1),
                '"auto" or in (0, 1]',
            ),
            "favor_old": (_is_number(self.favor_old, 0, 1, closed=True), "at least 0 and below 1"),
            "tol": (_is_number(self.tol, 0, 1), "between 0 and 1"),
            "max_iter": (isinstance(self.max_iter, Integral) and self.max_iter > 0, "a positive integer"),
        }
        for name, (holds, wanted) in rules.items():
            if not holds:
                raise InputError(f"{name} must be {wanted}, not {getattr(self, name)!r}")
        chosen = {
            "alpha": self.alpha != DEFAULT_ALPHA,
            "tau": self.tau is not None,
            "epsilon": self.epsilon is not None,
        }
        if sum(chosen.values()) > 1:
            names = " and ".join(name for name, given in chosen.items() if given)
            raise InputError(f"{names} each choose a different program; give only one")
        if not self.affine and self.alpha <= 1:
            raise InputError("with affine=False, alpha <= 1 keeps no row at all; use a larger alpha")
        if self.kernel_params and self.kernel in ("linear", "precomputed"):
            raise InputError(f"kernel={self.kernel!r} takes no kernel_params")

    @property
    def penalty(self) -> Penalty:
        return Penalty(float(self.q), bool(self.nonnegative))

    @property
    def penalised(self) -> bool:
        return self.tau is None and self.epsilon is None

    @property
    def summable(self) -> bool:
        """Whether the targets enter only through their count, mean and scatter."""
        return self.kernel == "linear" and self.penalty == Penalty()

    def check_size(self, n: int, m: int) -> None:
        if self.kernel == "precomputed" and n != m:
            raise InputError(f"a precomputed kernel must be square, not {n:,} x {m:,}")
        if self.kernel != "linear" and n > MAX_SIDE:
            limit = f"a kernel takes at most {MAX_SIDE:,} rows, as it needs N x N memory"
        elif self.penalty != Penalty() and n > MAX_ROWS:
            limit = f"q=inf and nonnegative=True take at most {MAX_ROWS:,} rows, as they need N x N time"
        elif min(n, m) > MAX_SIDE:
            limit = f"SMRS needs at most {MAX_SIDE:,} rows or at most {MAX_SIDE:,} columns"
        else:
            return
        raise InputError(f"{limit}, and X is {n:,} x {m:,}; use handful.select, or partial_fit in batches")

    def measure(self, source: RowSource, past: Past | None = None) -> Data:
        n, m = source.shape
        if past is None:
            self.check_size(n, m)
        if past is not None or (self.kernel == "linear" and m <= n):
            data = tall_data(source, self.affine, self.penalised, past)
        else:
            gram = linear_gram(source, self.affine) if self.kernel == "linear" else self._gram(source)
            data = gram_data(gram, self.affine, self.penalised)
        if not self.affine and not data.space.spread.any():
            raise InputError("every row is zero, so with affine=False there is nothing to represent")
        return data

    def _gram(self, source: RowSource) -> np.ndarray:
        from sklearn.metrics import pairwise_kernels

        stats = moments(source)
        if self.kernel in ("rbf", "laplacian") and not source.sparse:
            source = source.viewed(shift=stats.mean)  # keeps the digits of distances
        rows = source.take(np.arange(source.shape[0]))
        variances = stats.squares / stats.count
        scales = {"rbf": variances.sum(), "laplacian": np.sqrt(variances).sum()}
        scales["poly"] = variances.sum() + stats.mean @ stats.mean
        params = {"gamma": 1 / (scales[self.kernel] or 1)} if self.kernel in scales else {}
        if self.kernel == "precomputed":
            gram = dense(rows)
        else:
            try:
                gram = pairwise_kernels(rows, metric=self.kernel, **params | (self.kernel_params or {}))
            except TypeError as error:
                raise InputError(f"the kernel cannot be computed: {error}") from error
        if not np.isfinite(gram).all():
            raise InputError("the kernel has values that are not finite")
        if np.abs(gram - gram.T).max() > 1e-5 * np.abs(gram).max():
            raise InputError("the kernel matrix is not symmetric")
        return gram

    def programs(self, data: Data, costs: np.ndarray | None = None) -> Programs:
        options: dict[str, Any] = {"tol": self.tol, "max_iter": self.max_iter, "ordinary": data.ordinary}
        return Programs(data.space, self.penalty, costs=costs, **options)

    def solve(self, programs: Programs, copies: float = 1.0) -> Solution:
        """`copies` is how many rows each target stands for."""
        if self.tau is not None:
            return programs.within_penalty(self.tau / copies ** (1 / self.penalty.q))
        if self.epsilon is not None:
            return programs.within_error(self.epsilon / np.sqrt(copies))
        return programs.at_alpha(self.alpha)

    def objective(self, error: float, penalty: float, lam: float) -> float:
        if self.penalised:
            return error / 2 + lam * penalty
        return penalty if self.tau is None else error
