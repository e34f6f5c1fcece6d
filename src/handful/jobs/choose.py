"""Select from items, with what their reader knows about them."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

import handful
from handful.blocks.inputs import as_source
from handful.errors import HandfulWarning, InputError
from handful.estimators.select import describe_picks, select
from handful.estimators.selection import Selection
from handful.readers.items import Items

MODES = ("typical", "spanning", "extreme", "smrs")


@dataclass(frozen=True)
class Settings:
    """The user's choices on how to select. None leaves the choice to the reader or to `select`."""

    k: int | None = None
    mode: str | None = None
    alpha: float | None = None
    metric: str | None = None
    outliers: str | None = None
    min_group_size: int | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        if self.k is not None and not (isinstance(self.k, Integral) and self.k >= 1):
            raise InputError(f"k must be a whole number of at least 1, not {self.k!r}")
        if self.mode not in (None, *MODES):
            raise InputError(f"mode must be one of {', '.join(MODES)}, not {self.mode!r}")
        if self.seed is not None and self.seed < 0:
            raise InputError(f"--seed must not be negative, but is {self.seed}")
        if self.alpha is not None and self.mode != "smrs":
            raise InputError("--alpha applies only with --mode smrs")
        for name in ("min_group_size", "seed") if self.mode == "smrs" else ():
            if getattr(self, name) is not None:
                raise InputError(f"--{name.replace('_', '-')} does not apply with --mode smrs")

    def arguments(self, items: Items) -> dict[str, Any]:
        """The keywords of `select` that these settings decide."""
        return {
            "mode": self.mode or "typical",
            "metric": self.metric or items.metric,
            "outliers": self.outliers or items.outliers,
            "random_state": self.seed or 0,
            **({} if self.min_group_size is None else {"min_group_size": self.min_group_size}),
        }

    def record(self, items: Items) -> dict[str, Any]:
        """The settings in force, for the manifest."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        plain = {
            name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()
        }
        return {name: self.arguments(items)[name] for name in ("mode", "metric", "outliers")} | plain


def choose(items: Items, settings: Settings, fixed: Sequence[int], scheduler: str | None = None) -> Selection:
    """The items in `fixed`, then `settings.k` new picks, or as many for each group."""
    items.metric = settings.metric or items.metric  # `polish` measures with it too
    with _on_cluster(items.features, scheduler) as features:
        if settings.mode == "smrs":
            return _by_smrs(features, items, settings)
        include = np.asarray(fixed, dtype=np.intp)
        arguments = settings.arguments(items)
        arguments.update(sample_weight=items.sample_weight, by=items.groups)
        k: Any = settings.k or items.suggest_k()
        if not len(include):
            selection = select(features, k, exclude=items.unfit, **arguments)
        else:
            unfit = None if items.unfit is None else np.setdiff1d(items.unfit, include)
            usual = select(features, k, exclude=unfit, **arguments).indices if k == "auto" else None
            k = _with_fixed(k, usual, include, items.groups)
            selection = select(features, k, include=include, exclude=unfit, **arguments)
            if selection.notes and items.groups is None:  # `select` counts the earlier picks too
                note = f"There are only {len(selection) - len(include):,} new picks; nothing is left to pick."
                selection = replace(selection, notes=(note,)) if len(selection) < k else selection
    return items.polish(selection, include)


def _with_fixed(k: int, usual: np.ndarray | None, fixed: np.ndarray, groups: np.ndarray | None) -> Any:
    """The budget that leaves, beside the fixed picks, `k` new ones, or as many as the `usual` picks."""
    if groups is None:
        return len(fixed) + (k if usual is None else len(usual))
    new = dict.fromkeys(groups.tolist(), k) if usual is None else Counter(groups[usual].tolist())
    held = Counter(groups[fixed].tolist())
    return {group: held[group] + max(new[group], 1) for group in set(groups.tolist())}


def _by_smrs(features: Any, items: Items, settings: Settings) -> Selection:
    """The paper's own method: its representatives in order, cut at k."""
    arguments = settings.arguments(items)
    source = as_source(features).viewed(unit=arguments["metric"] == "cosine")
    candidates = None
    if items.unfit is not None and 0 < len(items.unfit) < len(items):
        candidates = np.setdiff1d(np.arange(len(items)), items.unfit)
        source = source.subset(candidates)
    model = handful.SMRS(outlier_threshold=1 if arguments["outliers"] == "keep" else "auto")
    if settings.alpha is not None:
        model.set_params(alpha=settings.alpha)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        model.fit(source)
    notes = [str(warning.message) for warning in caught]
    picks, outliers = model.representatives_[: settings.k], model.outliers_
    if candidates is not None:
        picks, outliers = candidates[picks], candidates[outliers]
    if len(picks) < (settings.k or 0):
        notes.append(f"SMRS keeps only {len(picks):,} representatives; a larger --alpha keeps more.")
    selection = describe_picks(features, picks, mode="spanning", metric=items.metric, outliers=outliers)
    return replace(selection, notes=tuple(notes))


@contextmanager
def notes_not_warnings() -> Iterator[None]:
    """Hold back a selection's warnings. They are also its notes, which `pick` raises once, at the end."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", HandfulWarning)
        yield


@contextmanager
def _on_cluster(features: Any, scheduler: str | None) -> Iterator[Any]:
    """The features, as a Dask array on the cluster at `scheduler` if there is one."""
    if scheduler is None:
        yield features
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError('--scheduler needs Dask; install the extra, as in pip install ".[dask]"') from error
    try:
        client = Client(scheduler)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        yield features.to_dask()
