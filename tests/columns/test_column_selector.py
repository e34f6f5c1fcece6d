import pickle
import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from handful import ColumnSelector, HandfulWarning, InputError
from handful.blocks.inputs import as_source
from handful.solvers.columns.scatter import scatter_of, shifted
from handful.solvers.columns.shortlist import shortlist
from handful.solvers.exchange import greedy


def mixed(seed, n=80, m=9, rank=5):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, rank)) @ rng.normal(size=(rank, m)) + 0.3 * rng.normal(size=(n, m)) + 5


def residual(X, columns):
    centred = X - X.mean(axis=0)
    kept = centred[:, list(columns)]
    return centred - kept @ np.linalg.lstsq(kept, centred, rcond=1e-10)[0]


def left(X, columns):
    return np.sum(residual(X, columns) ** 2) / (len(X) * X.var(axis=0).sum())


def table():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 200))
    columns = {"celsius": 3 * a, "flat": 0.1, "b": b, "kelvin": 3 * a + 273.15, "c": c}
    return pd.DataFrame({**columns, "minus_b": -0.5 * b, "near_c": 0.3 * c + 0.1 * rng.normal(size=200)})


@pytest.mark.parametrize("n", [80, 7])
def test_it_finds_the_brute_force_optimum(n):
    ratios = []
    for seed in range(15):
        X = mixed(seed, n)
        best = min(left(X, columns) for columns in combinations(range(9), 3))
        ratios.append(left(X, ColumnSelector(3).fit(X).indices_) / best)
    assert max(ratios) < 1.05
    assert np.mean(np.isclose(ratios, 1)) >= 0.9


@pytest.mark.parametrize("shape", [(200, 60), (40, 300)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_errors_and_rebuilt_shares_match_least_squares(shape, form):
    X = mixed(1, *shape)
    X[:, 10:][np.random.default_rng(0).random((shape[0], shape[1] - 10)) < 0.7] = 0
    fitted = ColumnSelector(8).fit(form(X))
    assert fitted.errors_ == pytest.approx([left(X, fitted.indices_[:k]) for k in range(1, 9)])
    assert fitted.rebuilt_ == pytest.approx(1 - residual(X, fitted.indices_).var(axis=0) / X.var(axis=0))
    assert fitted.errors_[0] == pytest.approx(min(left(X, [j]) for j in fitted.indices_))


def test_each_dropped_column_has_its_reason():
    fitted = ColumnSelector(3).fit(table())
    assert fitted.ranking_ == ["celsius", "b", "c"]
    reasons = {name: str(reason) for name, reason in fitted.reasons_.items()}
    share = table()["c"].corr(table()["near_c"]) ** 2
    assert fitted.reasons_["near_c"].rebuilt == pytest.approx(share, abs=0.005)
    assert reasons.pop("near_c").endswith("% rebuilt, closest to c")
    assert reasons == {"flat": "constant", "kelvin": "a copy of celsius", "minus_b": "a copy of b"}


def test_a_copy_of_a_dropped_column_is_named_too():
    reasons = ColumnSelector(1).fit(table()).reasons_
    assert (reasons["b"].kind, reasons["minus_b"].source) == ("rebuilt", "b")
    assert reasons["minus_b"].rebuilt < 0.1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
def test_include_and_exclude_take_names_or_positions(frame):
    fitted = ColumnSelector(3, include=["near_c"], exclude=[0]).fit(frame(table()))
    assert fitted.ranking_ == ["near_c", "kelvin", "b"]
    assert str(fitted.reasons_["celsius"]) == "a copy of kelvin"
    assert list(fitted.get_feature_names_out()) == ["b", "kelvin", "near_c"]
    assert ColumnSelector(2, include=["flat", -1]).fit(table()).ranking_ == ["flat", "near_c"]
    assert ColumnSelector(2, include="flat").fit(table()).ranking_ == ["flat", "celsius"]


@pytest.mark.parametrize(("factors", "noise"), [(5, 0.0), (5, 0.05), (5, 0.35), (30, 0.01), (45, 0.01)])
def test_auto_finds_the_planted_number(factors, noise):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(1000, factors)), 6, axis=1) + noise * rng.normal(size=(1000, 6 * factors))
    assert sorted(ColumnSelector().fit(X).indices_ // 6) == list(range(factors))


def test_a_share_keeps_the_fewest_that_reach_it():
    errors = ColumnSelector(0.99).fit(mixed(0, 300, 100)).errors_
    assert errors[-1] <= 0.01 < errors[-2]


def test_past_the_rank_it_fills_up_and_says_so():
    with pytest.warns(HandfulWarning, match="first 4 of the 6"):
        fitted = ColumnSelector(6).fit(table())
    assert fitted.ranking_[4:] == ["kelvin", "minus_b"]
    with pytest.warns(HandfulWarning, match="only 7"):
        assert ColumnSelector(9).fit(table()).get_support().all()
    for constant in (np.full((5, 3), 0.1), np.arange(3.0)[None]):
        with pytest.warns(HandfulWarning, match="every column is constant"):
            assert ColumnSelector().fit(constant).ranking_ == [0]


def test_standardize_ignores_units():
    X = mixed(3)
    units = 10.0 ** np.arange(-4, 5)
    expected = ColumnSelector(4).fit(X / X.std(axis=0))
    assert ColumnSelector(4, standardize=True).fit(X * units).ranking_ == expected.ranking_


def test_a_huge_column_does_not_hide_the_order_of_small_ones():
    X = np.random.default_rng(0).normal(size=(300, 6)) * [1, 1e16, 30, 0.01, 1e3, 5]
    assert ColumnSelector(4).fit(X).ranking_ == [1, 4, 2, 5]


def one_hot_table(seed, n):
    rng = np.random.default_rng(seed)
    X = mixed(seed, n, 7, 3)
    parts = [np.eye(3)[np.digitize(x, np.quantile(x, [0.3, 0.7]))] * 3 for x in X.T[:4]]
    groups = np.array([*np.repeat(range(4), 3), 4, 5, 6])
    order = rng.permutation(len(groups))
    return np.column_stack([*parts, X[:, 4:]])[:, order], groups[order]


@pytest.mark.parametrize("n", [100, 12])
def test_groups_are_kept_whole_and_no_swap_improves_them(n):
    for seed in range(10):
        X, groups = one_hot_table(seed, n)
        fitted = ColumnSelector(3, groups=groups).fit(X)
        assert np.array_equal(fitted.get_support(), np.isin(groups, fitted.ranking_))
        values = {c: left(X, np.flatnonzero(np.isin(groups, c))) for c in combinations(range(7), 3)}
        assert fitted.errors_[-1] == pytest.approx(values[tuple(sorted(fitted.ranking_))])
        near = [value for c, value in values.items() if len({*c} & {*fitted.ranking_}) == 2]
        assert fitted.errors_[-1] <= min(near) + 1e-9


def test_groups_have_reasons_and_take_include():
    rng = np.random.default_rng(0)
    level, x = rng.integers(4, size=100), rng.normal(size=100)
    X = np.column_stack([np.eye(4)[level], x, np.eye(4)[3 - level], level, np.ones((100, 2))])
    groups = [*["name"] * 4, "x", *["code"] * 4, "number", "flat", "flat"]
    fitted = ColumnSelector(groups=groups, include="x").fit(X)
    assert fitted.ranking_ == ["x", "name"]
    assert fitted.indices_.tolist() == [4, 0, 1, 2, 3]
    assert {label: str(reason) for label, reason in fitted.reasons_.items()} == {
        "code": "a copy of name",
        "number": "100.0% rebuilt, closest to name",
        "flat": "constant",
    }
    assert pickle.loads(pickle.dumps(fitted)).reasons_ == fitted.reasons_


@pytest.mark.parametrize("groups", [None, np.arange(6000) // 2])
def test_wide_data_never_builds_m_by_m(groups):
    X = mixed(0, 30, 6000)
    tracemalloc.start()
    ColumnSelector(5, groups=groups).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 8 / 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_features_to_select": 0}, "positive integer"),
        ({"n_features_to_select": 2.5}, "positive integer"),
        ({"n_features_to_select": 1, "include": [0, 2]}, "only 1"),
        ({"include": ["nope"]}, "'nope'"),
        ({"exclude": [7]}, "among the 7"),
        ({"exclude": [True, False]}, "True"),
        ({"include": ["b"], "exclude": [2]}, "both"),
        ({"exclude": range(7)}, "no column"),
        ({"groups": [0, 1]}, "one label for each"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        ColumnSelector(**options).fit(table())


def test_the_shortlist_begins_with_the_greedy_picks_or_stands_aside():
    include, allowed = np.array([5]), np.arange(900) % 3 > 0

    def both(X):
        S = scatter_of(shifted(as_source(X)))
        S = S.scaled(np.full(900, S.diagonal.sum() ** -0.5))
        return shortlist(S, 10, include, allowed), greedy(
            S, S.squared(), 10, include=include, allowed=allowed
        )

    X = mixed(0, 40, 900)
    pool, exact = both(X)
    assert pool[:10].tolist() == exact.picks.tolist()
    assert len(set(pool)) == len(pool) < 900
    fitted = ColumnSelector(10, include=include, exclude=np.flatnonzero(~allowed)).fit(X)
    assert fitted.indices_[0] == 5
    assert allowed[fitted.indices_].all()
    assert fitted.errors_[-1] == pytest.approx(left(X, fitted.indices_))
    assert fitted.errors_[-1] <= left(X, exact.picks) + 1e-12
    X[:, 7] *= 1e6  # single precision can no longer tell the other columns apart
    assert both(X)[0] is None
