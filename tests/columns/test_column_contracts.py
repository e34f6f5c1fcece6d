"""Both estimators, through scikit-learn's conventions and on every kind of input."""

import tracemalloc

import array_api_strict
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

from handful import ColumnSelector, InputError, JointSparsePCA
from handful.blocks.inputs import as_source
from handful.blocks.ops import dense, to_host
from handful.solvers.columns import jspca
from handful.solvers.columns.scatter import scatter_of, shifted

ESTIMATORS = [
    ColumnSelector(5),
    JointSparsePCA(3),
    JointSparsePCA(3, n_features_to_select=5, robust="features"),
]


def counts(n, m):
    """Small whole numbers, which every type holds exactly; about half are zero."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n, 6)) @ rng.normal(size=(6, m)) + rng.normal(size=(n, m))
    return np.maximum(np.round(5 * values), 0)


def memory_map(X, folder):
    np.save(folder / "X.npy", X.astype(np.uint8))
    return np.load(folder / "X.npy", mmap_mode="r")


FORMS = {
    "float16 in Fortran order": lambda X, _: np.asfortranarray(X, np.float16),
    "memory map": memory_map,
    "csr": lambda X, _: sparse.csr_array(X),
    "csc matrix": lambda X, _: sparse.csc_matrix(X),
    "polars": lambda X, _: pl.DataFrame(X, orient="row"),
    "strict": lambda X, _: array_api_strict.asarray(X),
    "torch": lambda X, _: pytest.importorskip("torch").tensor(X).float(),
    "dask array": lambda X, _: da.from_array(X, chunks=(len(X) // 3, 15)),
    "dask frame": lambda X, _: dd.from_pandas(pd.DataFrame(X).add_prefix("c"), npartitions=3),
}


def on_host(result):
    result = result.compute() if hasattr(result, "compute") else result
    return result.to_numpy() if hasattr(result, "to_numpy") else dense(to_host(result))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(700, 20), (25, 90)])
def test_every_kind_of_input_gives_the_same_fit(form, shape, tmp_path, monkeypatch):
    monkeypatch.setattr(jspca, "_SAMPLE_LEAST", 200)  # so that the tall data is also read in passes
    monkeypatch.setattr(jspca, "_SAMPLE_MOST", 200)
    X = counts(*shape)
    given = FORMS[form](X, tmp_path)
    for estimator in ESTIMATORS:
        expected, found = (clone(estimator).fit(data) for data in (X, given))
        if sparse.issparse(given) and getattr(estimator, "robust", "") == "samples":
            # Sparse rows start from another centre, so the fit is as good but not the same.
            shares = [fit.explained_variance_ratio_.sum() for fit in (expected, found)]
            assert shares[1] == pytest.approx(shares[0], rel=0.01)
        else:
            assert np.array_equal(found.get_support(), expected.get_support())
            assert np.allclose(on_host(found.transform(given)), expected.transform(X), atol=1e-3)
    scores = found.transform(given)
    assert np.allclose(
        on_host(found.inverse_transform(scores)), on_host(scores) @ found.loadings_ + found.mean_, atol=1e-3
    )


@pytest.mark.parametrize("shape", [(50, 8), (8, 50), (2100, 2200)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_every_form_of_the_scatter_matches_the_matrix(shape, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * (rng.random(shape) < 4 / min(shape))
    X[:, 0], X[:, 1] = 0.1, 1e8 + rng.normal(size=shape[0])
    weights, scale, some = rng.random(shape[0]), rng.random(shape[1]), np.array([5, 0, 1])
    R = (X - np.average(X, axis=0, weights=weights)) * np.sqrt(weights)[:, None] * scale
    rows = R[:, some].T @ R
    S = scatter_of(shifted(as_source(form(X))), weights).scaled(scale)
    assert not S.rows(np.array([0])).any()
    for found, expected in [
        (S.rows(some), rows),
        (S.diagonal[some], rows[:, some].diagonal()),
        (S.block(some), rows[:, some]),
        (S.entries(some, some[::-1]), rows[:, some[::-1]].diagonal()),
        (S.times(rows.T), R.T @ (R @ rows.T)),
        (S.squared_block(some), rows @ rows.T),
        (S.row_squares()[some], np.sum(rows**2, axis=1)),
    ]:
        assert np.allclose(found, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_sparse_input_is_never_made_dense_nor_changed(estimator):
    rng = np.random.default_rng(0)
    rows, columns = np.repeat(np.arange(3000), 8), rng.zipf(1.3, 24_000) % 20_000
    X = sparse.csr_array((np.ones(24_000), (rows, columns)), shape=(3000, 20_000))
    before = X.copy()
    tracemalloc.start()
    clone(estimator).fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 20_000 * 8 / 8
    assert (before != X).nnz == 0


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("shape", [(700, 20), (25, 90)])
def test_nan_is_named_and_the_input_is_left_alone(estimator, shape):
    X = counts(*shape)
    clone(estimator).fit_transform(X)
    assert np.array_equal(X, counts(*shape))
    X[-2, 3] = np.nan
    with pytest.raises(InputError, match=f"NaN at row {len(X) - 2}, column 3"):
        clone(estimator).fit(X)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_number_of_threads_changes_nothing(estimator):
    X, results = counts(9000, 70), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            results.append(clone(estimator).fit_transform(X))
    assert np.array_equal(*results)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [ColumnSelector(), JointSparsePCA(), JointSparsePCA(robust="features")])
def test_scikit_learns_checks(estimator):
    assert len(check_estimator(estimator)) > 30


@pytest.mark.parametrize("estimator", [ColumnSelector(), JointSparsePCA(2)])
def test_grid_search_prefers_more_columns_on_digits(estimator):
    X, y = load_digits(return_X_y=True)
    pipeline = make_pipeline(estimator, KNeighborsClassifier(1))
    name = f"{pipeline.steps[0][0]}__n_features_to_select"
    assert GridSearchCV(pipeline, {name: [2, 20]}, cv=2).fit(X[:600], y[:600]).best_params_ == {name: 20}


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_feature_names_and_set_output(library):
    frame = pd.DataFrame(counts(50, 8), columns=list("abcdefgh"), index=list(range(100, 50, -1)))
    frame = frame if library == "pandas" else pl.from_pandas(frame)
    selector, pca = (clone(estimator).set_output(transform=library) for estimator in ESTIMATORS[:2])
    kept, scores = selector.fit_transform(frame), pca.fit_transform(frame)
    assert kept.equals(frame[sorted(selector.ranking_)])
    assert list(scores.columns) == [f"jointsparsepca{i}" for i in range(3)]
    assert library == "polars" or scores.index.equals(frame.index)
    for fitted in (selector, pca):
        with pytest.raises(ValueError, match="feature names"):
            fitted.transform(frame[list("hgfedcba")])
