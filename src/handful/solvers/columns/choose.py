"""The k columns, or groups of columns, that best rebuild all the others, and what becomes of the rest.

This is the exchange engine with columns as both atoms and targets: K = S and G = S S. Below, a unit is what
is kept or dropped: a column, or a group.
"""

from dataclasses import dataclass

import numpy as np

from handful.solvers.columns.groups import Block, GroupExchange, atoms_of, members_of
from handful.solvers.columns.scatter import Scatter, inverse_lengths, whitener
from handful.solvers.columns.shortlist import shortlist
from handful.solvers.exchange import Exchange, Gram, StoredGram, exchange, greedy

AUTO_SHARE = 0.95
_AUTO_MOST, _AUTO_VALUES = 1000, 1 << 23  # bounds on an automatic k, and on k times m
_CLIFF = 10.0
_COPY = 1e-7  # a copy leaves less than this share of its variance
_TOL = 1e-2  # swapping ends when a round gains less than this share of the variance left


class Units:
    """The columns, or their groups, with each unit's variance and its first copy."""

    def __init__(self, S: Scatter, group_of: np.ndarray | None) -> None:
        m = len(S.diagonal)
        self.group_of = np.arange(m) if group_of is None else group_of
        self.variance = self.total(S.diagonal)
        self.members = None if len(self.variance) == m else members_of(self.group_of)
        self.original = _first_copies(S)
        if self.members is not None:
            seen: dict[frozenset, int] = {}
            keys = (frozenset(self.original[own[S.diagonal[own] > 0]].tolist()) for own in self.members)
            self.original = np.array([seen.setdefault(key, unit) for unit, key in enumerate(keys)])

    def total(self, per_column: np.ndarray) -> np.ndarray:
        return np.bincount(self.group_of, per_column)

    def columns(self, units: np.ndarray) -> np.ndarray:
        return units if self.members is None else atoms_of(self.members, units)

    def distinct(self, allowed: np.ndarray, largest: bool = False) -> np.ndarray:
        """Of the `allowed` units that vary, the first of each set of copies, or else the `largest`."""
        usable = np.flatnonzero(allowed & (self.variance > 0))
        if largest:  # in single precision, so that rounding does not decide between equals
            usable = usable[
                np.argsort(-(self.variance / self.variance.sum())[usable].astype(np.float32), kind="stable")
            ]
        mask = np.zeros(len(allowed), bool)
        mask[usable[np.unique(self.original[usable], return_index=True)[1]]] = True
        return mask

    def filled(self, picks: np.ndarray, k: int, allowed: np.ndarray) -> np.ndarray:
        """`picks`, made up to `k` with units that add nothing: copies late, and constants last."""
        if len(picks) >= k:
            return picks
        spare = np.setdiff1d(np.flatnonzero(allowed), picks)
        is_copy = ~self.distinct(allowed)[spare] | np.isin(self.original[spare], self.original[picks])
        return np.append(picks, spare[np.lexsort((-self.variance[spare], is_copy))][: k - len(picks)])


def _first_copies(S: Scatter) -> np.ndarray:
    """For each column, the first that equals it up to scale and offset.

    Copies have the same correlation with a random mix of the columns, so sorting by that makes them
    neighbours, and only neighbours are compared.
    """
    scale = inverse_lengths(S.diagonal)
    mix = np.random.default_rng(0).standard_normal(len(scale)) * scale
    varying = np.flatnonzero(scale)
    signature = np.abs(S.times(mix[:, None])[varying, 0] * scale[varying])
    ranks = np.argsort(signature, kind="stable")
    order, signature = varying[ranks], signature[ranks]
    original = np.arange(len(scale))
    if len(order) < 2:
        return original
    near = np.flatnonzero(np.diff(signature) <= 1e-4 * signature[-1])
    i, j = order[near], order[near + 1]
    begins = np.ones(len(order), bool)
    begins[near + 1] = (S.entries(i, j) * scale[i] * scale[j]) ** 2 < 1 - _COPY
    original[order] = np.minimum.reduceat(order, np.flatnonzero(begins))[np.cumsum(begins) - 1]
    return original


class Search:
    """The exchange engine over `units`, where `blocks` give a group's diagonal blocks of K and of G."""

    def __init__(
        self,
        K: Gram,
        G: Gram,
        blocks: tuple[Block, Block],
        units: Units,
        include: np.ndarray,
        allowed: np.ndarray,
    ) -> None:
        self.K, self.G, self.include, self.allowed = K, G, include, units.distinct(allowed)
        self.groups = None if units.members is None else GroupExchange(K, G, units.members, *blocks)

    def greedy(self, k: int) -> Exchange:
        if self.groups:
            return self.groups.greedy(k, self.include, self.allowed)
        return greedy(self.K, self.G, k, include=self.include, allowed=self.allowed)

    def exchange(self, k: int, start: np.ndarray, tol: float, max_rounds: int = 50) -> Exchange:
        if self.groups:
            return self.groups.exchange(k, self.include, self.allowed, start, tol, max_rounds)
        start = start if len(self.allowed) > 40 else start[:0]  # few columns get the engine's restarts
        return exchange(
            self.K,
            self.G,
            k,
            include=self.include,
            allowed=self.allowed,
            start=start,
            tol=tol,
            max_rounds=max_rounds,
        )


@dataclass(frozen=True)
class ColumnChoice:
    """The kept units, most important first, and for every unit how it relates to them."""

    picks: np.ndarray
    columns: np.ndarray  # theirs, in the same order
    errors: np.ndarray  # the share of all variance left after each pick
    n_useful: int  # the picks after these add nothing, and only make up the number
    constant: np.ndarray
    copy_of: np.ndarray  # a kept or earlier unit that it copies, or -1
    rebuilt: np.ndarray  # the share of its variance that the kept units rebuild
    closest: np.ndarray  # the kept unit that alone rebuilds most of it


def choose_columns(
    S: Scatter,
    k: int | None,
    *,
    share: float | None = None,
    group_of: np.ndarray | None = None,
    include: np.ndarray,
    allowed: np.ndarray,
    standardize: bool = False,
) -> ColumnChoice:
    """Keep `k` units, or the fewest that rebuild `share` of the variance, or with neither an automatic k."""
    variance = S.diagonal if group_of is None else np.bincount(group_of, S.diagonal)[group_of]
    scale = inverse_lengths(variance) if standardize else np.ones(len(variance))
    S = S.scaled(scale * inverse_lengths(S.diagonal @ scale**2))  # the variances now sum to 1
    units, least = Units(S, group_of), max(len(include), 1)
    found = _search_shortlist(S, units, k, include, allowed) or _search_all(
        S, units, k, share, include, allowed
    )
    picks = found.picks[: max(_fewest(found.gains, share), least)] if share else found.picks
    if k and found.gains.sum() > 1 - 1e-9:
        picks = _past_giants(S, units, found, k, include, allowed)
    n_useful = len(picks)
    picks = units.filled(picks, k or least, allowed)
    gains = np.append(found.gains, np.zeros(len(picks)))[: len(picks)]
    errors = np.maximum(S.diagonal.sum() - np.cumsum(gains), 0)
    rebuilt, closest = _rebuilt(S, units, picks[: max(n_useful, 1)])
    return ColumnChoice(
        picks,
        units.columns(picks),
        errors,
        n_useful,
        units.variance == 0,
        _copy_of(units, picks),
        rebuilt,
        closest,
    )


def _search_shortlist(
    S: Scatter, units: Units, k: int | None, include: np.ndarray, allowed: np.ndarray
) -> Exchange | None:
    if k is None or units.members is not None:
        return None
    allowed = units.distinct(allowed)
    if (pool := shortlist(S, k, include, allowed)) is None:
        return None
    K, G, first = StoredGram(S.block(pool)), StoredGram(S.squared_block(pool)), np.arange(k)
    found = exchange(K, G, k, include=first[: len(include)], allowed=allowed[pool], start=first, tol=_TOL / 5)
    return Exchange(pool[found.picks], found.gains)


def _search_all(
    S: Scatter, units: Units, k: int | None, share: float | None, include: np.ndarray, allowed: np.ndarray
) -> Exchange:
    m, least = len(S.diagonal), max(len(include), 1)
    search = Search(S, S.squared(), (S.block, S.squared_block), units, include, allowed)
    if k is None:
        first = _greedy_until(search, 1 - (share or AUTO_SHARE), least, max(least, auto_limit(m)))
        count = max(_fewest(first.gains, share) if share else _automatic(first.gains), least)
        first = Exchange(first.picks[:count], first.gains[:count])
    else:
        first = search.greedy(k)
    left = 1 - first.gains.sum()
    if len(first.picks) <= len(include) or left <= 1e-12:
        return first
    return search.exchange(len(first.picks), first.picks, tol=_TOL * left if m > 200 else 1e-9)


def _past_giants(
    S: Scatter, units: Units, found: Exchange, k: int, include: np.ndarray, allowed: np.ndarray
) -> np.ndarray:
    """The picks, redone from where columns in huge units left the gains of the others below rounding.

    What is wholly rebuilt leaves no error at any scale, so shrinking it does not change the problem.
    """
    sure = found.picks[: max(_fewest(found.gains, 1 - 1e-9), len(include))]
    if not 0 < len(sure) < k:
        return found.picks
    done = _rebuilt(S, units, sure)[0] > 1 - 1e-9
    rest = units.variance[~done].sum()
    if not 0 < rest < 1e-6:
        return found.picks
    scale = np.where(done, inverse_lengths(units.variance * done.sum() / rest), 1)[units.group_of]
    again = choose_columns(S.scaled(scale), k, group_of=units.group_of, include=sure, allowed=allowed)
    return again.picks[: again.n_useful]


def auto_limit(m: int) -> int:
    """The most units that are kept without being asked for by number."""
    return max(32, min(_AUTO_MOST, _AUTO_VALUES // m))


def _greedy_until(search: Search, error: float, least: int, most: int) -> Exchange:
    """The greedy order, to a little past `error`. The rows of K and G that it read are kept."""
    k = min(least + 31, most)
    while True:
        found = search.greedy(k)
        if len(found.picks) < k or k == most or 1 - found.gains[: k - 1 - k // 10].sum() <= error:
            return found
        k = min(3 * k, most)


def _fewest(gains: np.ndarray, share: float) -> int:
    return min(int(np.searchsorted(np.cumsum(gains), share - 1e-12)) + 1, len(gains))


def _automatic(gains: np.ndarray) -> int:
    """The fewest picks that rebuild `AUTO_SHARE`, unless the gains fall off a cliff that fits better.

    A cliff counts if it lies just beyond that number, or far before it with most of the variance rebuilt:
    then the long tail is noise.
    """
    k = _fewest(gains, AUTO_SHARE)
    counts = np.arange(1, len(gains) + 1)
    rest = np.maximum(1 - np.cumsum(gains), 0)
    falls = gains >= _CLIFF * np.append(gains[1:], rest[-1:])
    beyond = (counts >= k) & (counts <= k + 1 + k // 10)
    cliffs = counts[falls & (beyond | ((2 * counts < k) & (rest <= 0.25)))]
    return int(cliffs[0]) if len(cliffs) else k


def _copy_of(units: Units, picks: np.ndarray) -> np.ndarray:
    """The unit that stands for each unit's copies: a kept one if there is one, else the first."""
    everyone = np.arange(len(units.original))
    stands_for = everyone.copy()
    stands_for[units.original[picks[::-1]]] = picks[::-1]
    copy_of = stands_for[units.original]
    return np.where((copy_of == everyone) | (units.variance == 0), -1, copy_of)


def _rebuilt(S: Scatter, units: Units, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    def explained(kept: np.ndarray) -> np.ndarray:
        columns = units.columns(kept)
        rows = S.rows(columns)
        projected = whitener(rows[:, columns]) @ rows
        return units.total(np.einsum("ij,ij->j", projected, projected))

    if units.members is None:
        alone = np.abs(S.rows(picks)) * inverse_lengths(S.diagonal[picks])[:, None]
    else:
        alone = np.array([explained(pick[None]) for pick in picks])
    shares = np.divide(
        explained(picks), units.variance, out=np.ones(len(units.variance)), where=units.variance > 0
    )
    return np.minimum(shares, 1), picks[alone.argmax(axis=0)]
