import warnings
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from core.planted import blobs, hull_error, nearest_error, pictures
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_info, threadpool_limits

from handful import HandfulWarning, InputError, select
from handful.estimators.select import describe_picks

MODES = ["typical", "spanning", "extreme"]


@pytest.mark.parametrize(("n", "m", "groups"), [(300, 2, 12), (600, 8, 6), (3000, 200, 12), (30000, 5, 40)])
def test_one_pick_in_each_blob_with_k_given_or_automatic(n, m, groups):
    X, y = blobs(n, m, groups, apart=12 + np.sqrt(m))
    for k in (groups, "auto"):
        assert sorted(y[select(X, k).indices]) == list(range(groups))


@pytest.mark.parametrize("n", [400, 7000])
@pytest.mark.parametrize(("mode", "error"), [("typical", nearest_error), ("spanning", hull_error)])
def test_labels_weights_and_errors_match_recomputation(n, mode, error):
    X = pictures(n, side=8)
    found = select(X, 15, mode=mode, outliers="keep")
    distances = cdist(X, X[found.indices])
    assert np.allclose(distances[np.arange(n), found.labels], distances.min(axis=1), atol=1e-3)
    assert np.allclose(found.distances, distances.min(axis=1), atol=1e-2)
    assert found.weights.tolist() == np.bincount(found.labels).tolist()
    assert found.errors == pytest.approx([error(X, found.indices[:j]) for j in range(1, 16)], rel=1e-3)
    assert found.members(3)[0] == found.indices[3]
    assert describe_picks(X, found.indices, mode=mode).errors == pytest.approx(found.errors)


def test_spanning_finds_the_brute_force_optimum_on_tiny_inputs():
    for seed in range(15):
        X = np.random.default_rng(seed).normal(size=(11, 6)) + 50
        best = min(hull_error(X, list(picks)) for picks in combinations(range(11), 3))
        assert hull_error(X, select(X, 3, mode="spanning").indices) <= best * 1.002


def test_typical_is_near_the_brute_force_medoids():
    for seed in range(15):
        X = np.random.default_rng(seed).normal(size=(14, 2))
        D = cdist(X, X)
        best = min(D[list(picks)].min(axis=0).sum() for picks in combinations(range(14), 3))
        assert D[select(X, 3, outliers="keep").indices].min(axis=0).sum() <= best * 1.05


def test_many_picks_are_shared_out_well():
    X, y = blobs(12000, 6, 300, apart=10)
    picks = select(X, 400).indices
    assert len(set(picks)) == 400
    assert len(set(y[picks])) == 300


def test_spanning_past_the_rank_still_gives_k_and_says_so():
    X, y = blobs(m=2)
    with pytest.warns(HandfulWarning, match="hull of 3 picks"):
        found = select(X, 12, mode="spanning")
    assert len(set(found.indices)) == 12
    assert len(set(y[found.indices])) == 6
    assert found.errors[2:] == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("X", "expected"),
    [
        (np.repeat(np.random.default_rng(0).normal(size=(5, 3)), 8, axis=0), 5),
        (np.vstack([np.zeros((40000, 3)), np.eye(3)]), 4),
        (np.ones((30, 4)), 1),
        (np.random.default_rng(0).normal(size=(7, 3)), 7),
        (np.array([[1.0, 2.0]]), 1),
        (np.array([[0.0], [1.0], [-0.0], [3.0]]), 3),
    ],
)
def test_fewer_distinct_rows_than_k(X, expected, mode):
    with pytest.warns(HandfulWarning) as caught:
        found = select(X, 10, mode=mode)
    assert "no more distinct rows" in str(caught[-1].message)
    assert len(found) == len(np.unique(X[found.indices], axis=0)) == expected
    assert found.weights.sum() == len(X)
    assert found.errors[-1] == pytest.approx(0, abs=1e-6)


def read_only(X):
    X.flags.writeable = False
    return X


@pytest.mark.parametrize("n", [300, 4000])
@pytest.mark.parametrize(
    "change",
    [
        lambda X: (X + 1e4).astype(np.float32),
        lambda X: X + 1e11,
        lambda X: (X * 1e-12).astype(np.float32),
        lambda X: (X * 1e12).astype(np.float32),
        lambda X: X * 1e-150,
        lambda X: ((X - X.min()) / np.ptp(X) * 255).astype(np.uint8),
        lambda X: X.astype(np.float16),
        lambda X: X.astype(">f8"),
        np.asfortranarray,
        read_only,
    ],
)
def test_number_formats_do_not_matter_and_the_input_is_unchanged(change, n):
    X, _ = blobs(n, 16)
    given = change(X.copy())
    before = given.copy()
    found = select(given, 6)
    assert nearest_error(X, found.indices) <= 1.08 * select(X, 6).errors[-1]
    assert found.errors[-1] == pytest.approx(nearest_error(X, found.indices), rel=0.05)
    assert np.array_equal(given, before)


@pytest.mark.parametrize("n", [50, 20000])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "-inf")])
@pytest.mark.parametrize("by", [False, True])
def test_the_first_bad_value_is_named(n, value, word, by):
    X, y = blobs(n, 40)
    X[37, 2] = X[37, 5] = X[41, 0] = value
    with pytest.raises(InputError, match=f"{word} at row 37, column 2"):
        select(X, 3, by=y if by else None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "at least 1"),
        ({"k": 2.5}, "whole number"),
        ({"mode": "best"}, "mode must be"),
        ({"include": [1, 2, 3], "k": 2}, "count towards k"),
        ({"include": [1], "exclude": [1]}, "both"),
        ({"include": [600]}, "0 to 599"),
        ({"exclude": range(600)}, "no row can be picked"),
        ({"sample_weight": -np.ones(600)}, "row 0"),
        ({"by": [1, 2]}, "one value for each"),
        ({"X": np.zeros(5)}, "2-D"),
        ({"X": np.zeros((0, 3))}, "empty"),
        ({"X": pd.DataFrame({"a": [1, 2], "name": ["x", "y"]})}, "'name'"),
        ({"X": pd.DataFrame({"a": pd.array([1, None], "Int64"), "b": [1.0, 2]})}, "NaN at row 1, column 0"),
        ({"X": np.zeros((9000, 2)), "k": 9000, "mode": "extreme"}, "at most 1,024"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(InputError, match=message):
        select(**{"X": blobs()[0], "k": 3, **options})


def test_frames_give_positions_and_their_own_rows_back():
    X, _ = blobs()
    names = [f"item {i}" for i in np.random.default_rng(0).permutation(len(X))]
    frame, expected = pd.DataFrame(X, index=names), select(X, 6).indices
    found = select(frame, 6)
    assert found.indices.tolist() == expected.tolist()
    assert found.take(frame).index.tolist() == found.take(names) == [names[i] for i in expected]
    assert np.array_equal(select(pl.DataFrame(X), 6).take(pl.DataFrame(X)).to_numpy(), X[expected])
    assert f"{expected[0]}" in repr(found)


@pytest.mark.parametrize("n", [600, 20000])
def test_picks_complement_the_included_and_avoid_the_excluded(n):
    X, y = blobs(n)
    found = select(X, 6, include=[7, 2], exclude=np.arange(n) >= 60)
    assert found.indices[:2].tolist() == [7, 2]
    assert sorted(y[found.indices]) == list(range(6))
    assert found.indices.max() < 60
    assert found.weights.sum() == n


def test_thousands_of_included_rows():
    X, y = blobs(9000, groups=9)
    known = np.flatnonzero(y < 6)[:2000]
    assert sorted(y[select(X, 2003, include=known).indices[2000:]]) == [6, 7, 8]


@pytest.mark.parametrize("mode", MODES)
def test_all_options_compose(mode):
    X, y = blobs(m=20)
    by, weights = np.where(y < 3, "low", "high"), np.where(y == 5, 0, 2.0)
    found = select(
        X, 4, mode=mode, metric="cosine", by=by, include=[1], exclude=[0, 3], sample_weight=weights
    )
    assert found.indices[0] == 1
    assert sorted(by[found.indices]) == ["high"] * 4 + ["low"] * 4
    assert not {0, 3} & set(found.indices)
    assert 5 not in y[found.indices]
    assert (by[found.indices[found.labels]] == by).all()
    assert found.weights.sum() == weights.sum()
    assert (np.diff(found.errors) <= 1e-12).all()


def test_groups_smaller_than_k():
    X, by = np.random.default_rng(0).normal(size=(552, 5)), np.repeat(["a", "b", None], [500, 50, 2])
    with pytest.warns(HandfulWarning, match="None has 2"):
        found = select(X, 10, by=by)
    assert [list(by[found.indices]).count(name) for name in ("a", "b", None)] == [10, 10, 2]
    own = ((X - X[found.indices[found.labels]]) ** 2).sum() / (len(X) * X.var(axis=0).sum())
    assert found.errors[-1] == pytest.approx(own)
    assert sorted(by[select(X, {"a": 2, "b": 1, None: 0}, by=by).indices]) == ["a", "a", "b"]


def test_weights_move_the_picks():
    X = np.linspace(0, 1, 501)[:, None]
    assert select(X, 1).indices[0] == 250
    assert X[select(X, 1, sample_weight=X[:, 0] ** 3).indices[0], 0] == pytest.approx(0.5**0.25, abs=0.02)


def test_cosine_ignores_length():
    X, y = blobs()
    X *= 10 ** np.random.default_rng(0).uniform(-20, 20, (len(X), 1))
    assert sorted(y[select(X.astype(np.float32), 6, metric="cosine").indices]) == list(range(6))


@pytest.mark.parametrize(("mode", "k"), [("typical", 40), ("typical", 200), ("spanning", 20), ("extreme", 4)])
def test_same_picks_on_any_number_of_threads_and_settings_restored(mode, k):
    X, results = pictures(9000, side=10).astype(np.float32), []
    for threads in (1, 2):
        with threadpool_limits(threads), warnings.catch_warnings():
            before = threadpool_info()
            results.append(select(X, k, mode=mode).indices.tolist())
            assert threadpool_info() == before
    assert results[0] == results[1]


@pytest.mark.parametrize("noise", [0.001, 0.01, 0.1])
def test_an_automatic_k_finds_the_corners_of_a_noisy_simplex(noise):
    rng = np.random.default_rng(0)
    X = rng.dirichlet(np.ones(4), 1000) @ rng.normal(size=(4, 20)) + rng.normal(0, noise, (1000, 20))
    assert len(select(X, mode="spanning")) == 4


def test_a_huge_constant_column_changes_nothing():
    X, y = blobs()
    assert len(set(y[select(np.column_stack([X, np.full(len(X), 1.7e18)]), 6).indices])) == 6


def test_a_mask_of_zeros_and_ones():
    X, y = blobs()
    assert 0 not in y[select(X, 12, exclude=(y == 0).astype(int)).indices]


def test_a_selection_refuses_other_data_and_row_numbers():
    X, _ = blobs()
    found = select(X, 3)
    with pytest.raises(InputError, match="made from 600"):
        found.take(X[1:])
    with pytest.raises(InputError, match="not a row"):
        found.members(9)
