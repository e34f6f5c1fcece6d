"""New observations (eq. 19) and the hierarchical scheme."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial import ConvexHull
from smrs.oracle import blobs, optimum

from handful import SMRS, HandfulWarning, InputError
from handful.estimators import smrs_stream


def ordered(n, m):
    rng = np.random.default_rng(0)
    return np.vstack([rng.normal(size=(n // 5, m)) + 2 * rng.normal(size=m) for _ in range(5)])


def streamed(X, n_batches, **options):
    model = SMRS(**options)
    for batch in np.array_split(X, n_batches):
        model.partial_fit(batch)
    return model


def test_ordered_batches_end_near_one_fit_and_history_replays():
    X = ordered(3000, 12)
    model, whole = streamed(X, 20), SMRS().fit(X)
    assert model.lambda_ == pytest.approx(whole.lambda_, rel=0.02)
    assert model.objective_ == pytest.approx(whole.objective_, rel=0.02)
    assert np.isnan(model.dual_gap_)
    held = set()
    for change in model.history_:
        assert set(change.removed) <= held
        held = held - set(change.removed) | set(change.added)
    assert held == set(model.support_)
    assert sum(change.n_rows for change in model.history_) == model.n_samples_seen_ == 3000
    assert model.coef_.shape == (len(model.support_), len(model.sample_))


def test_old_rows_still_count_exactly(monkeypatch):
    monkeypatch.setattr(smrs_stream, "SAMPLE_BESIDE_SUMS", 3)
    X = ordered(50, 3)
    model = streamed(X, 5)
    assert model.objective_ == pytest.approx(optimum(X, model, candidates=model.support_), rel=1e-6)


def test_memory_does_not_grow():
    X = blobs(12_000, 10)
    short, long = (len(pickle.dumps(streamed(X[: 600 * k], k))) for k in (3, 20))
    assert long < 1.3 * short


def test_favor_old_is_the_papers_weighted_penalty():
    X = blobs(36, 4)
    model = SMRS(favor_old=0.3).fit(X[:18])
    old = model.support_
    model.partial_fit(X[18:])
    assert model.objective_ == pytest.approx(optimum(X, model, 1 - 0.3 * np.isin(range(36), old)), rel=1e-6)
    assert len(model.history_[-1].added) < len(streamed(X, 2).history_[-1].added)


@pytest.mark.parametrize("options", [{"nonnegative": True}, {"q": np.inf}, {"kernel": "rbf"}])
def test_a_sample_stands_for_targets_that_cannot_be_summed(options, monkeypatch):
    monkeypatch.setattr(smrs_stream, "SAMPLE", 100)
    X = ordered(300, 4)
    model = streamed(X, 5, tol=1e-3, favor_old=0.01, **options)
    assert model.objective_ == pytest.approx(SMRS(tol=1e-3, **options).fit(X).objective_, rel=0.2)
    assert len(set(model.support_ // 60)) >= 3
    assert len(model.sample_) == 100


def test_the_hull_of_a_stream_is_exact(monkeypatch):
    monkeypatch.setattr(smrs_stream, "SAMPLE", 10)
    X = ordered(200, 2)
    assert set(streamed(X, 5, epsilon=0, nonnegative=True).support_) == set(ConvexHull(X).vertices)


@pytest.mark.parametrize("cut", [5, 1000])
def test_merge_is_near_one_fit_and_leaves_the_other_alone(cut):
    X = ordered(2000, 8)
    other = SMRS().fit(X[cut:])
    before = other.support_.copy()
    merged, whole = SMRS().fit(X[:cut]).merge(other), SMRS().fit(X)
    assert merged.objective_ == pytest.approx(whole.objective_, rel=0.02)
    assert np.isin(whole.representatives_[:5], merged.support_).sum() >= 3
    assert np.array_equal(other.support_, before)
    with pytest.raises(InputError, match="same parameters"):
        merged.merge(SMRS(9).fit(X))


def test_single_rows_and_sparse_batches():
    X = blobs(12, 20)
    model = SMRS()
    for i, row in enumerate(X):
        model.partial_fit(sparse.csr_array(row[None]) if i % 2 else row[None])
    assert model.objective_ == pytest.approx(SMRS().fit(X).objective_, rel=1e-6)


@pytest.mark.parametrize("factor", [100, 1e6])
def test_a_huge_row_in_a_batch_does_not_set_lambda_later(factor):
    X = blobs(150, 10)
    clean = SMRS().fit(np.delete(X, 60, axis=0))
    X[60] *= factor
    with pytest.warns(HandfulWarning, match="row 60 "):
        model = streamed(X, 3)
    assert model.lambda_ == pytest.approx(clean.lambda_)
    assert 60 in model.outliers_


def test_a_bad_batch_loses_nothing():
    X = blobs(60, 4)
    model, bad = SMRS().fit(X[:30]), X[30:].copy()
    bad[2, 1] = np.inf
    with pytest.raises(InputError, match="row 2, column 1"):
        model.partial_fit(bad)
    assert np.array_equal(model.partial_fit(X[30:]).support_, streamed(X, 2).support_)
