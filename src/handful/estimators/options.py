"""Checks of the options that `select` and the estimators share."""

from numbers import Integral
from typing import Any

import numpy as np

from handful.blocks.ops import to_host
from handful.errors import InputError

MODES = ("typical", "spanning", "extreme")
METRICS = ("euclidean", "cosine")
MOST_PICKS = {"typical": 1_000_000, "spanning": 8192, "extreme": 1024}


def one_of(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def whole_number(name: str, value: Any, least: int, also: str = "") -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}{also}, not {value!r}")
    return int(value)


def pick_count(k: Any, mode: str, n_rows: int, n_included: int = 0, least: int = 1) -> int | None:
    """`k` as a number, or None for "auto"."""
    count = None if isinstance(k, str) and k == "auto" else whole_number("k", k, least, ' or "auto"')
    if min(max(count or 0, n_included), n_rows) > MOST_PICKS[mode]:
        raise InputError(f"mode {mode!r} takes at most {MOST_PICKS[mode]:,} picks, included rows among them")
    return count


def per_row(name: str, values: Any, n_rows: int) -> np.ndarray:
    array = np.asarray(
        to_host(values) if hasattr(values, "__dlpack__") and hasattr(values, "device") else values
    )
    if array.shape != (n_rows,):
        raise InputError(
            f"{name} needs one value for each of the {n_rows:,} rows, but has shape {array.shape}"
        )
    return array


def row_positions(name: str, rows: Any, n_rows: int) -> np.ndarray:
    """Positions, each once and in the order given, from positions or a mask."""
    array = np.asarray([] if rows is None else sorted(rows) if isinstance(rows, set | frozenset) else rows)
    ones = (
        array.shape == (n_rows,) and n_rows > 2 and array.dtype.kind in "iu" and np.isin(array, (0, 1)).all()
    )
    if array.dtype == bool or ones:
        return np.flatnonzero(per_row(name, array, n_rows))
    if array.ndim > 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"{name} must be row positions (whole numbers) or a mask with one value per row")
    array = array.astype(np.intp).ravel()
    if len(outside := array[(array < 0) | (array >= n_rows)]):
        raise InputError(f"{name} names row {outside[0]}, but the rows are 0 to {n_rows - 1}")
    return array[np.sort(np.unique(array, return_index=True)[1])]


def included_and_allowed(include: Any, exclude: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The included positions, and a mask of the rows that are not excluded, or None for all."""
    included = row_positions("include", include, n_rows)
    excluded = row_positions("exclude", exclude, n_rows)
    if not len(excluded):
        return included, None
    allowed = np.ones(n_rows, bool)
    allowed[excluded] = False
    if not allowed[included].all():
        raise InputError(f"row {included[~allowed[included]][0]} is in both include and exclude")
    return included, allowed


def row_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = per_row("sample_weight", sample_weight, n_rows)
    try:
        weights = weights.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must hold numbers: {error}") from error
    if len(bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        raise InputError(
            f"sample_weight must be finite and not negative, but row {bad[0]} has {weights[bad[0]]}"
        )
    if not weights.any():
        raise InputError("sample_weight is zero for every row; at least one weight must be positive")
    return weights


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"random_state must be a seed of 0 or more, or a generator, not {random_state!r}"
        ) from error


def rows_by_label(by: Any, n_rows: int) -> dict[Any, np.ndarray]:
    """Each label's row positions, in order of first appearance. Missing labels form one group, None."""
    labels = per_row("by", by, n_rows)
    if labels.dtype == object:
        codes: dict[Any, int] = {}
        inverse = np.array([codes.setdefault(_label(value), len(codes)) for value in labels])
        names = list(codes)
    else:
        values, inverse = np.unique(labels, return_inverse=True)
        names = [_label(value) for value in values.tolist()]
    groups = np.split(np.argsort(inverse, kind="stable"), np.cumsum(np.bincount(inverse))[:-1])
    return dict(sorted(zip(names, groups, strict=True), key=lambda group: group[1][0]))


def _label(value: Any) -> Any:
    """None for NaN and pandas' NA, which do not equal themselves."""
    same = value == value
    return value if same is True or same is np.True_ else None
