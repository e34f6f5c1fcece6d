import numpy as np
import pytest
from core.planted import blobs, pictures
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.metrics import roc_auc_score

from handful import select
from handful.solvers.picks.far_rows import gap_cut

pytestmark = pytest.mark.filterwarnings("ignore::handful.HandfulWarning")
MODES = ["typical", "spanning", "extreme"]


@pytest.mark.parametrize(
    ("n", "junk", "mode"), [(2000, 40, "spanning"), (1000, 200, "typical"), (30000, 900, "typical")]
)
def test_noise_among_pictures_is_listed_and_never_picked(n, junk, mode):
    X, rng = pictures(n), np.random.default_rng(1)
    noise = rng.choice(n, junk, replace=False)
    X[noise] = rng.random((junk, X.shape[1]))
    found = select(X, 100, mode=mode)
    assert set(found.outliers) == set(noise)
    assert not set(found.indices) & set(noise)
    assert (found.labels[noise] == -1).all()
    assert found.weights.sum() == n - junk
    assert roc_auc_score(found.labels == -1, found.outlier_scores) > 0.99


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("n", "row", "factor"), [(60, 17, 1e6), (5000, 17, 1e6), (5000, 0, 1e6), (5000, 17, 1e30)]
)
def test_one_huge_row_changes_nothing(mode, n, row, factor):
    X, y = blobs(n, 40)
    X[row] *= factor
    found = select(X.astype(np.float32), 6, mode=mode)
    assert found.outliers.tolist() == [row]
    assert sorted(y[found.indices]) == list(range(6))
    assert 0.01 < found.errors[-1] < 0.7


def test_keep_and_include_override_the_policy():
    X, _ = blobs()
    X[17] *= 1e3
    kept = select(X, 7, outliers="keep")
    assert not len(kept.outliers)
    assert 17 in kept.indices
    assert kept.outlier_scores.argmax() == 17
    assert select(X, 7, include=[17]).labels[17] == 0


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("n", "m", "size"), [(1000, 10, 10), (1000, 60, 6), (100_000, 8, 200), (50_000, 40, 8)]
)
def test_a_rare_group_gets_a_pick(n, m, size, seed):
    X, y = blobs(n, m, 5, seed)
    rng = np.random.default_rng(seed)
    rare = rng.choice(n, size, replace=False)
    direction = rng.normal(size=m)
    X[rare] = (
        X[y == 0].mean(axis=0) + 25 * direction / np.linalg.norm(direction) + rng.normal(0, 0.3, (size, m))
    )
    y[rare] = 5
    found = select(X, 7, random_state=seed)
    assert not len(found.outliers)
    assert set(y[found.indices]) == set(range(6))


def test_a_rare_group_does_not_displace_a_large_one():
    X, y = blobs(5000, groups=5)
    X[:6], y[:6] = X[0] + 12 + X[:6] / 100, 5
    assert set(y[select(X, 5).indices]) == set(range(5))


@pytest.mark.parametrize("n", [800, 8000])
def test_min_group_size_parts_outliers_from_groups(n):
    X, _ = blobs(n)
    X[:4] = 200 + X[:4] / 100
    X[4:12] = -200
    assert sorted(select(X, 9).outliers) == [0, 1, 2, 3]
    assert not len(select(X, 9, min_group_size=3).outliers)
    assert sorted(select(X, 9, min_group_size=20).outliers) == list(range(12))


def test_scattered_junk_in_few_dimensions_is_no_group():
    rng = np.random.default_rng(0)
    junk = rng.normal(size=(30, 2))
    junk *= rng.uniform(40, 120, (30, 1)) / np.linalg.norm(junk, axis=1, keepdims=True)
    found = select(np.vstack([junk, rng.normal(size=(1000, 2))]), 10)
    assert len(found.outliers) >= 25
    assert found.outliers.max() < 30


@pytest.mark.parametrize("n", [40, 1000, 20000])
@pytest.mark.parametrize("m", [1, 3, 50])
def test_smooth_and_heavy_tails_are_not_junk(n, m):
    rng = np.random.default_rng(n + m)
    tails = [
        rng.normal(size=(n, m)),
        rng.standard_t(2, (n, m)),
        rng.lognormal(size=(n, m)),
        rng.random((n, m)),
    ]
    assert all(len(select(X, 3).outliers) <= max(1, n // 200) for X in tails)


def test_clusters_of_very_different_spread_are_not_junk():
    X, y = blobs(1200, 50, 4, apart=100)
    X[y == 0] += np.random.default_rng(0).normal(0, 5, (300, 50))
    assert not len(select(X, 8).outliers)


@pytest.mark.parametrize("load", [load_digits, load_iris, load_wine, load_breast_cancer])
def test_real_clean_data_is_left_alone(load):
    X = load().data
    assert len(select(X, 5).outliers) <= 0.01 * len(X)


def test_gap_cut_has_few_false_alarms_and_finds_a_planted_gap():
    rng = np.random.default_rng(0)
    assert np.mean([np.isfinite(gap_cut(rng.pareto(2, 500) + 1)) for _ in range(300)]) < 0.03
    assert 1.5 < gap_cut(np.concatenate([rng.normal(1, 0.1, 100_000), rng.normal(2.5, 0.1, 20_000)])) < 2.3


@pytest.mark.parametrize("groups", [150, 300])
def test_many_clusters_are_not_junk_but_junk_among_them_is(groups):
    X, _ = blobs(60_000, 48, groups, apart=25)
    junk = np.arange(0, len(X), 3001)
    X[junk] = np.random.default_rng(1).normal(0, 3 * X.std(), (len(junk), 48))
    assert sorted(select(X, 20).outliers) == junk.tolist()


def test_small_clusters_in_a_long_tail_of_sizes_are_real():
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(400), 8 + (40_000 / np.arange(1, 401) ** 1.5).astype(int))
    X = rng.normal(0, 4, (400, 40))[y] + rng.normal(size=(len(y), 40))
    assert len(select(X, 20).outliers) <= 8


@pytest.mark.parametrize(("distinct", "copies"), [(40, 100), (150, 20), (600, 4), (500, 40)])
def test_copies_make_no_outliers(distinct, copies):
    assert not len(select(np.tile(load_digits().data[:distinct], (copies, 1)), 10).outliers)


@pytest.mark.parametrize("n", [300, 5000])
@pytest.mark.parametrize("m", [3, 12, 40])
def test_counts_make_no_outliers_but_a_huge_row_among_them_is_one(n, m):
    rng = np.random.default_rng(m)
    for X in (rng.integers(5, size=(n, m)), rng.poisson(0.2, (n, m))):
        assert len(select(X, 5).outliers) <= n // 300
        X[7] = 1000
        assert select(X, 5).outliers[0] == 7


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("n", [900, 3000])
def test_a_loose_cluster_beside_a_tight_one_is_real(n, seed):
    rng = np.random.default_rng(seed)
    X = np.vstack([rng.normal(size=(n, 3)), rng.normal(80, 10, (n // 4, 3))])
    assert select(X, 2, random_state=seed).weights.min() >= n // 4 - 5


@pytest.mark.parametrize("seed", range(8))
def test_junk_that_lies_close_by_chance_takes_no_pick(seed):
    rng = np.random.default_rng(seed)
    X = np.vstack([rng.normal(size=(2000, 2)), rng.uniform(-1000, 1000, (30, 2))])
    assert select(X, 10).indices.max() < 2000


@pytest.mark.parametrize(("n", "m"), [(500, 1), (5000, 2), (5000, 4)])
def test_a_huge_row_among_a_few_repeated_ones(n, m):
    X = np.random.default_rng(0).integers(2, size=(n, m)).astype(float)
    X[9, 0] = 1e6
    assert select(X, 2).outliers.tolist() == [9]


def test_a_heavy_row_is_a_group():
    X, weights = np.random.default_rng(0).normal(size=(500, 4)), np.full(500, 0.1)
    X[0], X[1], weights[0] = 30, -30, 20
    found = select(X, 2, sample_weight=weights)
    assert (0 in found.indices, found.outliers.tolist()) == (True, [1])
