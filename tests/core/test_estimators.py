import pickle

import numpy as np
import pandas as pd
import pytest
from core.planted import blobs, hull_error, nearest_error, pictures
from imblearn.pipeline import make_pipeline
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.linear_model import Lasso
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from handful import InputError, RepresentativeClassifier, RepresentativeSelector, select
from handful.estimators.stream import Stream
from handful.solvers.rules import Rule

pytestmark = pytest.mark.filterwarnings("ignore::handful.HandfulWarning")


@parametrize_with_checks(
    [
        RepresentativeSelector(),
        RepresentativeSelector(3, mode="spanning"),
        RepresentativeClassifier(),
        RepresentativeClassifier(5, "subspace"),
        RepresentativeClassifier(5, "sparse"),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_the_selector_agrees_with_select():
    X = pictures(3000, side=8)
    model, found = RepresentativeSelector(12).fit(X), select(X, 12)
    assert model.indices_.tolist() == found.indices.tolist()
    assert np.array_equal(model.representatives_, X[found.indices])
    assert np.mean(model.predict(X) == found.labels) > 0.999


@pytest.mark.parametrize(("mode", "error"), [("typical", nearest_error), ("spanning", hull_error)])
def test_ordered_batches_end_near_one_fit_in_bounded_memory(mode, error):
    X = pictures(20000, side=8)
    X = X[np.argsort(np.arange(len(X)) % 10, kind="stable")]
    model, sizes, picks = RepresentativeSelector(20, mode=mode), [], set()
    for batch in np.array_split(X, 20):
        model.partial_fit(batch)
        sizes.append(len(pickle.dumps(model)))
        picks = (picks - set(model.history_[-1].removed)) | set(model.history_[-1].added)
    assert picks == set(model.indices_)
    assert np.array_equal(model.representatives_, X[model.indices_])
    assert model.weights_.sum() == pytest.approx(len(X), rel=0.01)
    assert error(X, model.indices_) <= 1.03 * error(X, select(X, 20, mode=mode).indices)
    assert sizes[-1] < 1.02 * sizes[10]


def test_favouring_old_picks_lowers_the_churn():
    X = pictures(2000, side=8)
    churn = []
    for favor_old in (0, 0.1, 10):
        model = RepresentativeSelector(15, favor_old=favor_old)
        for batch in np.array_split(X, 8):
            model.partial_fit(batch)
        churn.append(sum(len(change.removed) for change in model.history_))
    assert churn[0] > churn[1] > churn[2] == 0


def test_include_and_exclude_last_across_batches():
    X, y = blobs()
    model = RepresentativeSelector(6).partial_fit(X[:300], include=[4], exclude=range(5, 300))
    model.partial_fit(X[300:], include=[1], sample_weight=np.full(300, 2))
    assert model.indices_[:2].tolist() == [4, 301]
    assert not set(model.indices_) & set(range(5, 300))
    assert sorted(y[model.indices_]) == list(range(6))
    assert model.weights_.sum() == pytest.approx(900)


def test_outliers_that_keep_coming_become_a_group():
    X, _ = blobs(1200)
    X[::200] = 300 + X[::200] / 50
    model = RepresentativeSelector(7).partial_fit(X[:200])
    assert model.outliers_.tolist() == [0]
    for start in range(200, 1200, 200):
        model.partial_fit(X[start : start + 200])
    assert np.count_nonzero(model.indices_ % 200 == 0) == 1


def test_a_bad_batch_leaves_the_state_as_it_was():
    X, _ = blobs()
    stream = Stream(6)
    stream.update(X)
    before = pickle.dumps(stream.to_arrays())
    X[3, 1] = np.nan
    for batch, message in ((X, "row 3, column 1"), (X[:, :2], "2 dense columns")):
        with pytest.raises(InputError, match=message):
            stream.update(batch)
    assert pickle.dumps(stream.to_arrays()) == before


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_a_saved_stream_goes_on_as_the_original_does(kind, tmp_path):
    X, _ = blobs()
    stream = Stream(8)
    stream.update(kind(X[:300]))
    np.savez(tmp_path / "state.npz", **stream.to_arrays())
    loaded = Stream.from_arrays(np.load(tmp_path / "state.npz"))
    assert loaded.update(kind(X[300:])).indices.tolist() == stream.update(kind(X[300:])).indices.tolist()
    assert loaded.history[0].added.tolist() == stream.history[0].added.tolist()


def test_merging_two_selectors():
    X, y = blobs(24000)
    X, y = X[np.argsort(y)], np.sort(y)
    merged = RepresentativeSelector(6).fit(X[:12000]).merge(RepresentativeSelector(6).fit(X[12000:]))
    assert sorted(y[merged.indices_]) == list(range(6))
    assert merged.weights_ == pytest.approx(4000)


def test_fit_resample_puts_a_classifier_behind_the_selector():
    X, y = load_digits(return_X_y=True)
    pipeline = make_pipeline(RepresentativeSelector(10), SVC()).fit(X[::2], y[::2])
    assert pipeline[-1].shape_fit_[0] == 100
    assert pipeline.score(X[1::2], y[1::2]) > 0.92
    rows, labels = RepresentativeSelector(2).fit_resample(pd.DataFrame(X), pd.Series(y))
    assert rows.index.tolist() == labels.index.tolist()
    assert labels.value_counts().eq(2).all()


@pytest.mark.parametrize("rule", ["neighbor", "subspace", "sparse"])
def test_each_rule_classifies_digits_from_ten_per_class(rule):
    X, y = load_digits(return_X_y=True)
    model = RepresentativeClassifier(10, rule).fit(X[::2], y[::2])
    assert np.bincount(y[::2][model.indices_]).tolist() == [10] * 10
    assert model.score(X[1::2], y[1::2]) > 0.94
    assert np.mean(model.predict(sparse.csr_array(X)) == model.predict(X)) > 0.995


@pytest.mark.parametrize("rule", ["subspace", "sparse"])
def test_planted_subspaces(rule):
    rng = np.random.default_rng(0)
    y = np.arange(800) % 4
    X = np.einsum("nd,ndm->nm", rng.normal(size=(800, 5)), rng.normal(size=(4, 5, 40))[y])
    assert RepresentativeClassifier(6, rule).fit(X[:400], y[:400]).score(X[400:], y[400:]) == 1


def test_sparse_codes_solve_the_lasso():
    rows = np.random.default_rng(0).normal(size=(21, 12))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    code = Rule("sparse", rows[1:], np.array([0]), True, 0.05).sparse_codes(rows[:1] @ rows[1:].T, steps=2000)
    lasso = Lasso(0.05 / 12, fit_intercept=False, tol=1e-10, max_iter=10**5).fit(rows[1:].T, rows[0])
    assert code[0] == pytest.approx(lasso.coef_, abs=1e-3)


def test_merging_needs_the_same_columns_and_batches_the_same_metric():
    frame = pd.DataFrame(blobs(m=3)[0], columns=list("abc"))
    model = RepresentativeSelector(3).fit(frame)
    with pytest.raises(ValueError, match="same columns"):
        model.merge(RepresentativeSelector(3).fit(frame[list("cba")]))
    assert len(model.merge(RepresentativeSelector(3).fit(frame)).labels_) == 0
    with pytest.raises(ValueError, match="metric cannot change"):
        model.set_params(metric="cosine").partial_fit(frame)


def test_a_full_hull_does_not_freeze_the_first_batch():
    X, y = blobs(2400, 10, 8)
    model = RepresentativeSelector(11, mode="spanning")
    for label in range(8):
        model.partial_fit(X[y == label])
    assert len(set(model.indices_ // 300)) >= 6
