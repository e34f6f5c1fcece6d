"""More rows than the pool holds: the certificate must cover the rows that only a scan has seen."""

import numpy as np
import pytest
from scipy import sparse
from smrs.oracle import attained, blobs

from handful import SMRS
from handful.blocks.source import ArraySource
from handful.solvers.smrs import pool
from handful.solvers.smrs.data import tall_data


@pytest.fixture(autouse=True)
def small_pool(monkeypatch):
    monkeypatch.setattr(pool, "POOL", 64)


def true_gap(X, model):
    """From the residual alone: its products with the rows, plus the sums' multipliers, must be short."""
    Y, C, lam = X - X.mean(axis=0), model.coef_, model.lambda_
    residual = Y - C.T @ Y[model.support_]
    top = np.argmax(model.row_norms_)
    multipliers = lam * C[top] / model.row_norms_[top] - residual @ Y[model.support_[top]]
    r = max(1, np.linalg.norm(Y @ residual.T + multipliers, axis=1).max() / lam)
    bound = (np.vdot(residual, Y) + multipliers.sum()) / r - np.sum(residual**2) / (2 * r**2)
    return 1 - bound / attained(X, model)


def memory_map(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


SOURCES = {
    "uint8": lambda X, _: X.astype(np.uint8),
    "float16": lambda X, _: np.asfortranarray(X, np.float16),
    "memory map": memory_map,
    "sparse": lambda X, _: sparse.csc_matrix(X),
    "strict": lambda X, _: pytest.importorskip("array_api_strict").asarray(X),
    "torch": lambda X, _: pytest.importorskip("torch").asarray(X).float(),
    "dask": lambda X, _: pytest.importorskip("dask.array").from_array(X, chunks=(250, -1)),
}


@pytest.mark.parametrize("shape", [(900, 8), (20, 50)])
@pytest.mark.parametrize("name", SOURCES)
def test_every_source_gives_the_same_certified_objective(name, shape, tmp_path):
    X = np.maximum(np.round(10 * blobs(*shape)), 0)
    model = SMRS().fit(SOURCES[name](X, tmp_path))
    assert model.objective_ == pytest.approx(SMRS().fit(X).objective_, rel=1e-6)
    assert max(model.dual_gap_, true_gap(X, model)) <= 1e-6


@pytest.mark.parametrize("decay", [0, 1])
def test_screening_on_leading_columns_misses_no_row(decay):
    X = blobs(700, 200) / np.arange(1, 201) ** decay
    model = SMRS(3).fit(X)
    assert max(model.dual_gap_, true_gap(X, model)) <= 1e-6


@pytest.mark.parametrize("precision", [0, 1, 2])
def test_a_scan_bounds_every_row_that_it_leaves_out(precision):
    X = (blobs(1200, 200) + 1e4).astype(np.float32)
    space = tall_data(ArraySource(X), True, True).space
    matrix = np.random.default_rng(0).normal(size=(201, 201))
    positions, ceiling = space.scan(matrix, 50, precision)
    scores = np.sum((space.coordinates(np.arange(1200)) @ matrix) ** 2, axis=1)
    assert len(positions) == 50
    assert np.delete(scores, positions).max() <= ceiling * (1 + 1e-12)


def test_many_copies_do_not_crowd_the_pool():
    rows = blobs(300, 4)
    model = SMRS().fit(np.repeat(rows, 100, axis=0))
    once = SMRS().fit(rows)
    assert np.array_equal(model.support_ // 100, once.support_)
    assert model.objective_ == pytest.approx(100 * once.objective_, rel=1e-6)
    assert model.dual_gap_ <= 1e-6
    sizes = np.abs(model.coef_)
    assert model.rsi_ == pytest.approx(
        (30_000 * sizes.max(axis=1) / sizes.sum(axis=1) - 1) / 29_999, rel=0.15
    )


def test_exact_form_finds_a_direction_that_one_row_spans():
    X = np.c_[blobs(900, 3), np.zeros(900)]
    X[500, 3] = 1e-3
    model = SMRS(epsilon=0).fit(X)
    assert model.coef_.T @ X[model.support_] == pytest.approx(X, abs=1e-6)
    assert model.dual_gap_ <= 1e-6
